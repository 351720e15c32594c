"""Nodes whose precision the user has fixed."""

from collections.abc import Mapping, Sequence

from graphwright.core.errors import InputError
from graphwright.passes.precision.bisection import Nodes
from graphwright.passes.precision.lineage import Lineage, NodeName
from graphwright.passes.precision.menu import Menu

Pins = Mapping[NodeName, Nodes]


def pinned_nodes(lineage: Lineage, names: Sequence[NodeName]) -> Pins:
    return {name: lineage.find(name) for name in ([names] if isinstance(names, str) else names)}


def pinned_units(menu: Menu, high: Pins, low: Pins) -> tuple[Nodes, Nodes]:
    """The units that are pinned high, and those pinned low."""
    unit_of = menu.scope.unit_of
    pinned_high = {unit_of[node] for nodes in high.values() for node in nodes if node in unit_of}
    pinned_low = set()
    for name, nodes in low.items():
        units = {unit_of[node] for node in nodes if node in unit_of}
        if not units:
            reasons = (menu.scope.reasons[node] for node in nodes if node in menu.scope.reasons)
            why = next(reasons, "it is neither a layer with weights nor a step between two of them")
            raise InputError(f"cannot pin {name!r} to the low precision: {why}")
        if units & pinned_high:
            raise InputError(f"{name!r}, or a node that is fused with it, is pinned both ways")
        if any(not units <= pieces.keys() for pieces in menu.low.values()):
            raise InputError(f"cannot pin {name!r} to the low precision: the target lacks a form")
        pinned_low |= units
    return frozenset(pinned_high), frozenset(pinned_low)
