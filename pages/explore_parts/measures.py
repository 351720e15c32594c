"""The amounts that can colour the canvas, and the tables that list them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import streamlit as st

from graphwright.api.profile import ProfileResult
from graphwright.core.model import Model, NodeId
from graphwright.core.names import shortened
from graphwright.pages.shared.tables import linked_table
from graphwright.views.amounts import as_number
from graphwright.views.canvas.overlay import Numbers, Overlay
from graphwright.workspace.workspace import Workspace

_FORMATS = {"count": "compact", "bytes": "%,.1f KiB", "seconds": "%.3f ms", "plain": "localized"}
_SCALES = {"bytes": 1 / 1024, "seconds": 1000}


@dataclass(frozen=True)
class Measure:
    title: str
    unit: Literal["count", "bytes", "seconds", "plain"]
    of: Callable[[ProfileResult, NodeId], float | None]


TIME = "Time"
MEASURES = {
    "FLOPs": Measure("FLOPs", "count", lambda p, n: as_number(p.costs.nodes[n].flops)),
    "Parameters": Measure("Parameters", "count", lambda p, n: p.costs.nodes[n].parameters),
    "Bytes": Measure(
        "Output bytes", "bytes", lambda p, n: as_number(p.costs.nodes[n].output_bytes)
    ),
    TIME: Measure("Measured time", "seconds", lambda p, n: p.seconds.get(n)),
}
PLAIN_MEASURES = {
    "Cost": Measure("Cost", "plain", lambda p, n: p.costs.time[n]),
    "Bytes": Measure("Bytes", "plain", lambda p, n: p.costs.nodes[n].output_bytes),
}


def overlay_of(measure: Measure, found: ProfileResult) -> Overlay | None:
    amounts = {node: amount for node in found.costs.nodes if (amount := measure.of(found, node))}
    if measure.unit == "seconds" and not amounts:
        return None
    return Overlay(measure.title, Numbers(amounts, measure.unit, log=measure.unit != "plain"))


def _rows(
    model: Model,
    found: ProfileResult,
    measures: Mapping[str, Measure],
    lead: Measure | None,
    by_operator: bool,
) -> tuple[list[Sequence[NodeId]], dict[str, list[Any]]]:
    """The nodes and the cells of each row. The `lead` measure comes first, and sorts the rows."""
    shown = [(name, each) for name, each in measures.items() if name != TIME or found.times]
    shown.sort(key=lambda item: item[1] != lead)
    groups = list(found.operators.values()) if by_operator else [(n,) for n in found.addresses]
    groups.sort(key=lambda group: -(_amount(shown[0][1], found, group) or 0))
    first = [model.nodes[group[0]] for group in groups]
    amounts = {name: [_amount(each, found, group) for group in groups] for name, each in shown}
    operators = [node.op for node in first]
    if by_operator:
        return [*groups], {"Operator": operators, "Nodes": list(map(len, groups)), **amounts}
    labels = [shortened(node.label, 30) for node in first]
    return [*groups], {"Node": labels, **amounts, "Operator": operators}


def _amount(measure: Measure, found: ProfileResult, group: Sequence[NodeId]) -> float | None:
    known = [amount for node in group if (amount := measure.of(found, node)) is not None]
    return sum(known) * _SCALES.get(measure.unit, 1) if known else None


def show_table(
    space: Workspace,
    found: ProfileResult,
    measures: Mapping[str, Measure],
    chosen: Measure | None,
    *,
    by_operator: bool,
) -> None:
    groups, columns = space.cached(_rows, space.model, found, measures, chosen, by_operator)
    lead, *others = (name for name in columns if name in measures)
    config = {
        name: st.column_config.NumberColumn(format=_FORMATS[measures[name].unit]) for name in others
    }
    config[lead] = st.column_config.ProgressColumn(
        format=_FORMATS[measures[lead].unit],
        max_value=max(filter(None, columns[lead]), default=1),
        width=140,
    )
    linked_table(
        space,
        groups,
        columns,
        key=f"explore-{'operators' if by_operator else 'nodes'}-{lead}",
        height="stretch",
        column_config=config,
        placeholder="?",
    )
