"""Checks a memory plan against the definitions. `check_sharing` takes offsets made by hand too."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise

from graphwright.analysis.memory.plan import MemoryPlan, Slot
from graphwright.analysis.streams.check import Precedence, Streams, check_streams, stream_edges
from graphwright.analysis.violations import Violation
from graphwright.core import dtypes, operators
from graphwright.core.dag import Dag
from graphwright.core.model import Model, Node, NodeId
from graphwright.runtime.concrete import ConcreteTensor

_ELEMENTWISE = operators.UNARY | operators.BROADCASTING | {"BatchNormalization", "Clip", "PRelu"}


class _Occupants:
    """For every address, the tensors that it holds now."""

    def __init__(self) -> None:
        self._starts = [0]
        self._names: list[list[str]] = [[]]

    def _segments(self, slot: Slot) -> slice:
        for address in (slot.offset, slot.end):
            index = bisect_right(self._starts, address)
            if self._starts[index - 1] != address:
                self._starts.insert(index, address)
                self._names.insert(index, list(self._names[index - 1]))
        return slice(bisect_left(self._starts, slot.offset), bisect_left(self._starts, slot.end))

    def join(self, name: str, slot: Slot) -> None:
        for names in self._names[self._segments(slot)]:
            names.append(name)

    def overwrite(self, name: str, slot: Slot) -> list[str]:
        """Returns the tensors that are lost."""
        segments = self._segments(slot)
        lost = dict.fromkeys(old for names in self._names[segments] for old in names)
        self._starts[segments], self._names[segments] = [slot.offset], [[name]]
        return list(lost)


def check_sharing(dag: Dag, streams: Streams, slots: Mapping[str, Slot]) -> Iterator[Violation]:
    """Whenever a node writes, everybody must have finished with the old bytes in any interleaving.

    Happens-before is transitive, so each write need only be held against the bytes' last tenants.
    """
    broken = list(check_streams(dag, streams))
    broken += [
        Violation(name, "has a negative offset") for name, s in slots.items() if s.offset < 0
    ]
    yield from broken
    if not broken:
        yield from _check_writes(dag, _closure(dag, streams), slots, lifelong=())


def _closure(dag: Dag, streams: Streams) -> Precedence:
    return Precedence(dag.order, [*dag.edges(), *stream_edges(streams)])


def _users(dag: Dag, name: str) -> Sequence[NodeId]:
    return dag.readers.get(name) or (dag.producer[name],)


def _check_writes(
    dag: Dag, closure: Precedence, slots: Mapping[str, Slot], lifelong: Collection[str]
) -> Iterator[Violation]:
    occupants, kept = _Occupants(), {*lifelong, *dag.outputs}
    writes: list[tuple[NodeId | None, str]] = [(None, name) for name in sorted(lifelong)]
    writes += [(n, name) for n in closure.order for name in dag.writes[n] if name not in lifelong]
    for node, name in writes:
        slot = slots.get(name)
        if slot is None or not slot.size:
            continue
        if slot.alias and slot.alias.kind != "in place":
            occupants.join(name, slot)
            continue
        for old in occupants.overwrite(name, slot):
            if node is None or old in kept:
                yield Violation(name, f"overwrites {old!r}, which must last to the end")
                continue
            users = set(_users(dag, old))
            if slot.alias and (slots[old].offset, slots[old].size) == (slot.offset, slot.size):
                users.discard(node)  # In place: each element is read before it is written.
            if node in users:
                yield Violation(name, f"overwrites {old!r}, which its own node uses")
            elif not all(closure.holds(user, node) for user in users):
                yield Violation(name, f"may overwrite {old!r} while that is still in use")


def check_plan(
    model: Model, tensors: Mapping[str, ConcreteTensor], plan: MemoryPlan
) -> Iterator[Violation]:
    for _, each in plan.nested_plans():
        broken = list(check_streams(each.dag, each.schedule.streams))
        yield from broken
        if broken:
            continue
        closure = _closure(each.dag, each.schedule.streams)
        yield from _check_slots(model, tensors, each)
        yield from _check_writes(each.dag, closure, each.slots, each.lifelong)
        yield from _check_bound(closure, each)
        for name, slot in each.slots.items():
            if slot.alias and not _is_alias(
                model.nodes[each.dag.producer[name]], name, each, tensors
            ):
                yield Violation(name, f"is no true alias of the kind {slot.alias.kind!r}")


def _check_slots(
    model: Model, tensors: Mapping[str, ConcreteTensor], plan: MemoryPlan
) -> Iterator[Violation]:
    for name, node in plan.dag.producer.items():
        is_weight = model.nodes[node].op == "Constant" and not model.is_plain
        accounts = (plan.slots, plan.unplanned, plan.weight_views)
        if not is_weight and not any(name in account for account in accounts):
            yield Violation(name, "has no place, and no reason is given")
    needed = {name: tensor.bytes or 0 for name in plan.slots if (tensor := tensors.get(name))}
    for node, bodies in plan.bodies.items():
        needed[plan.workspaces[node]] = max(body.arena for body in bodies)
    for name, slot in plan.slots.items():
        if slot.offset < 0 or slot.offset % plan.alignment:
            yield Violation(name, f"is not aligned to {plan.alignment} bytes")
        if slot.size < needed[name]:
            yield Violation(name, f"needs {needed[name]} bytes and has {slot.size}")
    if plan.arena != max((slot.end for slot in plan.slots.values()), default=0):
        yield Violation("the arena", "does not end where its highest tensor does")
    if not plan.lower_bound <= plan.arena <= min([plan.upper_bound, *plan.baseline.values()]):
        yield Violation("the arena", "is below its lower bound, or above its baseline")


def _is_alias(
    node: Node, name: str, plan: MemoryPlan, tensors: Mapping[str, ConcreteTensor]
) -> bool:
    """Whether the node, done the ordinary way, would put just these bytes there."""
    slots, alias = plan.slots, plan.slots[name].alias
    if alias is None or not all(source in node.inputs and source in slots for source in alias.of):
        return False
    if alias.kind in ("view", "in place"):
        allowed = _ELEMENTWISE if alias.kind == "in place" else operators.RESHAPING | {"Identity"}
        ends = (name, alias.of[0])
        forms = {
            (slots[n].offset, tensors[n].bytes, math.prod(tensors[n].shape or ())) for n in ends
        }
        return node.op in allowed and len(forms) == 1
    is_concat = alias.kind == "concat"
    whole, listed = (name, node.inputs) if is_concat else (node.inputs[0], node.outputs)
    parts = [part for part in listed if part not in tensors or tensors[part].bytes != 0]
    if node.op != alias.kind.capitalize() or not all(part in slots for part in parts):
        return False
    before_axis = (tensors[whole].shape or ())[: node.attributes.get("axis", int(is_concat))]
    return (
        math.prod(before_axis) == 1
        and dtypes.bit_width(tensors[whole].dtype) >= 8
        and slots[parts[0]].offset == slots[whole].offset
        and all(slots[b].offset - slots[a].offset == tensors[a].bytes for a, b in pairwise(parts))
    )


def _check_bound(closure: Precedence, plan: MemoryPlan) -> Iterator[Violation]:
    """The bound's buffers are bytes of real tensors, and none is dead before another is made."""
    dag, kept = plan.dag, {*plan.lifelong, *plan.dag.outputs}
    buffers = [plan.buffers[index] for index in plan.bound_buffers]
    births = 0
    for buffer in buffers:
        for name in buffer.tensors:
            slot = plan.slots[name]
            if not slot.offset <= buffer.offset <= slot.end - buffer.size:
                yield Violation(name, "does not cover the bytes that the bound counts for it")
        if buffer.tensors[0] not in plan.lifelong:
            births |= 1 << closure.bit[dag.producer[buffer.tensors[0]]]
    for buffer in buffers:
        if kept.isdisjoint(buffer.tensors):
            later = births
            for user in {user for name in buffer.tensors for user in _users(dag, name)}:
                later &= closure.after[user]
            if later:
                yield Violation(buffer.tensors[0], "is in the bound, yet could share with another")
