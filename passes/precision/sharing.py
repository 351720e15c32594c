"""Nodes that read one weight are lowered together, or a float copy would stay in the file."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace

from graphwright.core.model import NodeId
from graphwright.passes.precision.scope import Scope
from graphwright.passes.precision.stored import StoredWeight

UNREACHED = "no sample is known to take the branch that needs it, so its error cannot be measured"
_SHARED = (
    "it shares its weights with a branch that no sample is known to take, where the error cannot "
    "be measured"
)


def unmeasurable(readers: Collection[NodeId], reached: Collection[NodeId]) -> dict[NodeId, str]:
    """Why each reader of a weight keeps its precision, unless the samples reach them all."""
    if all(node in reached for node in readers):
        return {}
    return {node: _SHARED if node in reached else UNREACHED for node in readers}


def with_all_readers(
    scope: Scope,
    weights: Iterable[StoredWeight],
    reached: Collection[NodeId],
    worth_storing: Collection[NodeId],
) -> Scope:
    """The scope with every reader of each weight that is lowered, and none of any other weight.

    A weight is lowered if the samples reach all its readers, and one is in the scope or
    `worth_storing`.
    A reader that has no low form of its own computes in float, on the rounded weight.
    """
    units, reasons = dict(scope.units), dict(scope.reasons)
    weight_only: set[NodeId] = set()
    for group in _linked(weights):
        nodes = {r.node.id: r.node for w in group for r in w.all_readers}
        if any(weight.is_output for weight in group):
            for node in nodes.keys() & units.keys():
                del units[node]
                reasons[node] = "its weights are also an output, so they have to stay in float"
        elif unmeasured := unmeasurable(nodes, reached):
            for node in nodes.keys() & units.keys():
                del units[node]
                reasons[node] = unmeasured[node]
        elif any(n in scope.units or n in worth_storing for n in nodes):
            for node in nodes.keys() - units.keys():
                units[node] = (nodes[node],)
                weight_only.add(node)
                reasons.pop(node, None)
    leaders = {**scope.leaders, **{node: node for node in weight_only}}
    widened = Scope(units, leaders, reasons, frozenset(weight_only))
    return widened.without({u: UNREACHED for u in units if u not in reached})


def shared_units(scope: Scope, weights: Iterable[StoredWeight]) -> dict[NodeId, list[NodeId]]:
    """The units that are lowered together, under the first of each group. Most are alone."""
    groups = {unit: [unit] for unit in scope.units}
    for group in _linked(weights):
        readers = (r.node.id for w in group for r in w.all_readers)
        members = list(dict.fromkeys(node for node in readers if node in groups))
        for member in members[1:]:
            groups[members[0]] += groups.pop(member)
    return groups


def joined(scope: Scope, groups: Mapping[NodeId, list[NodeId]]) -> Scope:
    """The scope with one unit for each group."""
    first_of = {member: first for first, members in groups.items() for member in members}
    units = {
        first: tuple(node for member in members for node in scope.units[member])
        for first, members in groups.items()
    }
    leaders = {unit: first_of.get(scope.leaders[unit], scope.leaders[unit]) for unit in units}
    return replace(scope, units=units, leaders=leaders)


def _linked(weights: Iterable[StoredWeight]) -> list[list[StoredWeight]]:
    """The weights in groups, where two that one node reads are in the same group."""
    group_of: dict[StoredWeight, list[StoredWeight]] = {}
    read_by: dict[NodeId, StoredWeight] = {}
    for weight in weights:
        group = group_of[weight] = [weight]
        for reader in weight.all_readers:
            other = group_of[read_by.setdefault(reader.node.id, weight)]
            if other is not group:
                group += other
                group_of.update(dict.fromkeys(other, group))
    return list({id(group): group for group in group_of.values()}.values())
