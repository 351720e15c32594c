"""`graphwright.diff`."""

import os
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

from graphwright.analysis.diff import Difference, check_difference, find_difference
from graphwright.analysis.violations import require_none
from graphwright.core.errors import InputError
from graphwright.core.io.load import Source, load
from graphwright.core.io.staging import write_file
from graphwright.core.model import Address, Model, NodeId


@dataclass(frozen=True)
class DiffResult:
    difference: Difference
    addresses: tuple[Mapping[NodeId, Address], Mapping[NodeId, Address]] = field(repr=False)

    @property
    def identical(self) -> bool:
        """But for the names of nodes and inner tensors, their order, and metadata."""
        return self.difference.is_empty

    def to_json(self) -> dict[str, object]:
        found, (in_a, in_b) = self.difference, self.addresses
        return {
            "identical": self.identical,
            "matched": [[in_a[a], in_b[b]] for a, b in found.pairs.items()],
            "removed": [in_a[node] for node in found.removed],
            "added": [in_b[node] for node in found.added],
            "changed": [
                {"a": in_a[node], "b": in_b[found.pairs[node]], "changes": list(map(asdict, each))}
                for node, each in found.changed.items()
            ],
            "interface": list(map(asdict, found.interface)),
        }


def diff(a: Source, b: Source, *, report: str | os.PathLike[str] | None = None) -> DiffResult:
    """What differs from `a` to `b`, with nodes matched by structure. `verify` compares results.

    `report` is where to write all this as one HTML file, for which the two are also run.
    """
    if report is not None and Path(report).suffix.lower() not in (".html", ".htm"):
        raise InputError(f"the report's name must end in .html, and {Path(report).name!r} does not")
    first, second = load(a), load(b)
    found = find_difference(first, second)
    require_none(check_difference(first, second, found), "the difference")
    if report is not None:
        from graphwright.views.reporting import make_report

        write_file(report, make_report(first, second))
    return DiffResult(found, (_addresses(first), _addresses(second)))


def _addresses(model: Model) -> dict[NodeId, Address]:
    return {node: model.address(node) for node in model.nodes}
