"""Nodes whose precision the user has fixed."""

from collections.abc import Mapping, Sequence

from graphwright.core.errors import InputError
from graphwright.core.history import History
from graphwright.core.lookup import nodes_named
from graphwright.core.model import Model
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.lowerings import Lowerings
from graphwright.passes.precision.stored import layer_nodes

NodeName = int | str
"""An index in the file's list of nodes, a node's name or output, or an operator such as "Gemm"."""
Pins = Mapping[NodeName, Nodes]


def pinned_nodes(history: History, prepared: Model, names: Sequence[NodeName]) -> Pins:
    """For each name in the original file, the nodes of the prepared model that stand for it."""
    model, layers = history.original, list(layer_nodes(history.original))
    pins = {}
    for name in names:
        named = nodes_named(model, str(name).strip(), layers, by_index=True, by_op=True)
        ids = {node.id for node in named}
        pins[name] = frozenset(n.id for n in layer_nodes(prepared) if ids & history.sources[n.id])
    return pins


def pinned_units(lowerings: Lowerings, high: Pins, low: Pins) -> tuple[Nodes, Nodes]:
    """The units that are pinned high, and those pinned low."""
    unit_of = lowerings.scope.unit_of
    pinned_high = {unit_of[node] for nodes in high.values() for node in nodes if node in unit_of}
    pinned_low = set()
    for name, nodes in low.items():
        units = {unit_of[node] for node in nodes if node in unit_of}
        if not units:
            reasons = (
                lowerings.scope.reasons[node] for node in nodes if node in lowerings.scope.reasons
            )
            why = next(reasons, "it is neither a layer with weights nor a step between two of them")
            raise InputError(f"cannot pin {name!r} to the low precision: {why}")
        if units & pinned_high:
            raise InputError(f"{name!r}, or a node that is lowered with it, is pinned both ways")
        if any(not units <= pieces.keys() for pieces in lowerings.low.values()):
            raise InputError(f"cannot pin {name!r} to the low precision: the target lacks a form")
        pinned_low |= units
    return frozenset(pinned_high), frozenset(pinned_low)
