"""Why two tensors may share bytes, or why they may not."""

from dataclasses import dataclass

from graphwright.analysis.memory.plan import MemoryPlan
from graphwright.analysis.streams.schedule import Sync
from graphwright.core.model import Model, NodeId
from graphwright.core.units import capitalized


@dataclass(frozen=True)
class Sharing:
    may_share: bool
    verdict: str
    reason: str
    nodes: tuple[NodeId, ...] = ()
    """Those that the reason names."""
    syncs: tuple[Sync, ...] = ()
    """Those that make it safe."""


def explain_sharing(model: Model, plan: MemoryPlan, one: str, other: str) -> Sharing:
    """Both must have a slot. All the sentences are plain text."""
    if one == other:
        return Sharing(True, "The same tensor", "Choose two different ones.")
    for name in (one, other):
        if not plan.slots[name].size:
            return Sharing(True, "Nothing to share", f"{name!r} has no elements.")
        if name in plan.lifelong:
            return Sharing(
                False, "May not share", f"{name!r} is lifelong, and shares with nothing."
            )
    producer, position = plan.dag.producer, plan.schedule.position
    early, late = sorted((one, other), key=lambda name: position[producer[name]])
    if late in (family := _same_bytes(plan, early)):
        return _aliases(model, plan, early, late)
    if conflict := _conflict(model, plan, early, late):
        return conflict
    # Each may be ordered after the other, and yet their bytes are held for longer by aliases.
    first = min(_same_bytes(plan, late), key=lambda name: position[producer[name]])
    towards = _paths_to(plan, producer[first])
    for heir in family:
        if conflict := _conflict(model, plan, heir, first, towards):
            ties = [
                f"{a!r} lies in the bytes of {b!r}"
                for a, b in ((heir, early), (late, first))
                if a != b
            ]
            reason = f"On their own they could. But {' and '.join(ties)}. {conflict.reason}"
            return Sharing(False, "May not share, because of an alias", reason, conflict.nodes)
    return _ordered(model, plan, early, late)


def _same_bytes(plan: MemoryPlan, name: str) -> dict[str, None]:
    holding = (buffer.tensors for buffer in plan.buffers if name in buffer.tensors)
    return dict.fromkeys(other for tensors in holding for other in tensors)


def _users(plan: MemoryPlan, name: str) -> tuple[NodeId, ...]:
    return plan.dag.readers.get(name) or (plan.dag.producer[name],)


def _paths_to(plan: MemoryPlan, goal: NodeId) -> dict[NodeId, NodeId]:
    """For every node that happens before the goal, the next node on a shortest way there."""
    following: dict[NodeId, NodeId] = {}
    queue = [goal]
    for node in queue:  # The list grows as we go.
        for earlier in plan.schedule.waits_for[node]:
            if earlier not in following:
                following[earlier] = node
                queue.append(earlier)
    return following


def _aliases(model: Model, plan: MemoryPlan, early: str, late: str) -> Sharing:
    alias, node = plan.slots[late].alias, plan.dag.producer[late]
    maker = model.nodes[node].label
    how = {
        "view": f"{late!r} is its input under another shape or name, so {maker!r} copies nothing",
        "in place": f"{maker!r} writes {late!r} over its input, which nobody else still needs",
        "concat": f"the inputs of {maker!r} are made end to end, so {late!r} needs no copy",
        "split": f"{late!r} is one run of the bytes that {maker!r} reads, so it needs no copy",
    }[alias.kind if alias else "view"]
    chain = "" if alias and early in alias.of else f" That leads back to {early!r}."
    return Sharing(True, "Share bytes as aliases", f"{capitalized(how)}.{chain}", (node,))


def _conflict(
    model: Model,
    plan: MemoryPlan,
    early: str,
    late: str,
    before: dict[NodeId, NodeId] | None = None,
) -> Sharing | None:
    """Names a user of the earlier tensor that is not ordered before the later one's producer."""
    schedule, maker = plan.schedule, plan.dag.producer[late]
    if early in plan.dag.outputs:
        reason = (
            f"{early!r} is an output of the model, so it is still needed when {late!r} is made."
        )
        return Sharing(False, "May not share", reason, (maker,))
    before = _paths_to(plan, maker) if before is None else before
    unordered = [node for node in _users(plan, early) if node not in before]
    if not unordered:
        return None
    user = maker if maker in unordered else unordered[-1]
    uses = "reads" if early in plan.dag.readers else "writes"
    user_name, maker_name = (model.nodes[node].label for node in (user, maker))
    if user == maker:
        reason = f"The node {maker_name!r} {uses} {early!r} while it writes {late!r}."
    elif maker in _paths_to(plan, user):
        reason = f"The node {user_name!r} {uses} {early!r} after {maker_name!r} has made {late!r}."
    else:
        reason = (
            f"The node {user_name!r} {uses} {early!r} on stream {schedule.stream_of[user]}, and "
            f"{maker_name!r} makes {late!r} on stream {schedule.stream_of[maker]}. "
            "Neither waits for the other, so they may run at the same time."
        )
    return Sharing(False, "May not share", reason, (user, maker))


def _ordered(model: Model, plan: MemoryPlan, early: str, late: str) -> Sharing:
    schedule, maker = plan.schedule, plan.dag.producer[late]
    following = _paths_to(plan, maker)
    last_users = {
        schedule.stream_of[user]: user
        for user in sorted(_users(plan, early), key=schedule.position.__getitem__)
    }
    syncs: dict[Sync, None] = {}
    for node in last_users.values():
        while schedule.stream_of[node] != schedule.stream_of[maker]:
            if schedule.stream_of[node] != schedule.stream_of[following[node]]:
                syncs[node, following[node]] = None
            node = following[node]
    names = ", ".join(repr(model.nodes[user].label) for user in last_users.values())
    means = "The marked synchronisations see to that." if syncs else "They are on one stream."
    first, second = plan.slots[early], plan.slots[late]
    overlap = first.offset < second.end and second.offset < first.end
    reason = (
        f"{early!r} is last used by {names}, which always ends before "
        f"{model.nodes[maker].label!r} starts to make {late!r}. {means}"
    )
    verdict = "May share, and do" if overlap else "May share, but lie apart in this plan"
    return Sharing(True, verdict, reason, (*last_users.values(), maker), tuple(syncs))
