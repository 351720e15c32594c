"""Says in a sentence what a rewrite did, for rules that do not say it themselves."""

from collections import Counter
from collections.abc import Iterable

from graphwright.core.model import Node
from graphwright.core.units import counted
from graphwright.passes.rewrite.draft import Draft

_MAX_LISTED = 5


def describe_change(draft: Draft, root: Node | None) -> str:
    removed = list(reversed(draft.removed.values()))
    if not removed:
        return f"Nothing needs {counted(len(draft.dropped), 'initializer')} any longer."
    old = _listed(removed)
    where = f" at {root.label}" if root else ""
    many = len(removed) > 1
    if draft.added:
        return f"{old}{where} {'become' if many else 'becomes'} {_listed(draft.added.values())}."
    if draft.stored:
        return f"{old}{where} {'become' if many else 'becomes'} a constant."
    instead = next((f"; {new} serves instead" for new in draft.renamed.values()), "")
    return f"{old}{where} {'go' if many else 'goes'}{instead}."


def _listed(nodes: Iterable[Node]) -> str:
    """As "Conv, 2 Mul and Add"."""
    counts = Counter(node.op_type for node in nodes)
    if len(counts) > _MAX_LISTED:
        return f"{counts.total()} nodes"
    *first, last = (op if count == 1 else f"{count} {op}" for op, count in counts.items())
    return f"{', '.join(first)} and {last}" if first else last
