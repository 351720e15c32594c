"""How two runs on one model differ, after a rule or an option has changed."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass

from graphwright.core.history import Edit
from graphwright.views.grouped_history import GroupedHistory


@dataclass(frozen=True)
class RuleChange:
    """A rule that now makes more single steps, or fewer."""

    rule: str
    steps: int
    """How many more; negative for fewer."""
    where: str
    """Of those that came or went."""
    nodes: int
    """How many nodes the result gains by it; negative for a loss."""
    group: int | None
    """The number of a group to look at, if the rule still has one."""


def rule_changes(old: GroupedHistory, new: GroupedHistory) -> list[RuleChange]:
    """Those that change the count of nodes most come first."""
    before, after = _by_rule(old), _by_rule(new)
    changes = []
    for rule in dict.fromkeys([*after, *before]):
        steps = len(after[rule]) - len(before[rule])
        nodes = _node_change(after[rule]) - _node_change(before[rule])
        if not steps:
            continue
        came = list(_unmatched(new, after[rule], old, before[rule]))
        went = list(_unmatched(old, before[rule], new, after[rule]))
        where = new.where(came) if steps > 0 else old.where(went)
        if came and went:  # It works in other places now, so only the balance can be told.
            where = f"{abs(steps):,} {'more' if steps > 0 else 'fewer'}"
        shown = (came or after[rule])[:1]
        numbers = (n for n, step in enumerate(new.history.steps, 1) if shown and step is shown[0])
        group = next(map(new.group_of, numbers), None)
        changes.append(RuleChange(rule, steps, where, nodes, group))
    return sorted(changes, key=lambda change: -abs(change.nodes))


def _by_rule(grouped: GroupedHistory) -> defaultdict[str, list[Edit]]:
    steps = defaultdict[str, list[Edit]](list)
    for step in grouped.history.steps:
        steps[step.rule].append(step)
    return steps


def _node_change(steps: list[Edit]) -> int:
    return sum(step.node_change for step in steps)


def _unmatched(
    grouped: GroupedHistory, steps: list[Edit], other: GroupedHistory, others: list[Edit]
) -> Iterator[Edit]:
    places = Counter(map(other.place_of, others))
    for step in steps:
        places[grouped.place_of(step)] -= 1
        if places[grouped.place_of(step)] < 0:
            yield step


def same_place(old: GroupedHistory, done: int, new: GroupedHistory) -> int:
    """The number of the new group that stands where the old group `done` did.

    That is the one that has most of its steps, or else a new one of its rule. If there is none, the
    same is asked of the groups after it.
    """
    if not done:
        return 0
    known = set(map(old.place_of, old.history.steps))
    groups_at = defaultdict[Hashable, list[int]](list)
    new_groups = defaultdict[str, list[int]](list)
    for number, group in enumerate(new.groups, start=1):
        places = list(map(new.place_of, new.steps_of(group)))
        for place in places:
            groups_at[place].append(number)
        if known.isdisjoint(places):
            new_groups[group.rule].append(number)
    for group in old.groups[done - 1 :]:
        shared = Counter(n for step in old.steps_of(group) for n in groups_at[old.place_of(step)])
        if candidates := list(shared) or new_groups[group.rule]:
            return min(candidates, key=lambda number: (-shared[number], abs(number - done)))
    return len(new.groups)
