"""A history as it is played: steps that repeat across the copies of a block make one step."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate

from graphwright.core.grouping import group_steps
from graphwright.core.history import Edit, History
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.views.canvas.architecture import Part, architecture_of, carry_architecture

_CopyPlace = tuple[Part, int]
"""A stack, and the number of one of its copies."""
_MOST_PLACES = 24
"""A step that changes more nodes than this is not said to lie in any one copy."""


@dataclass(frozen=True)
class StepGroup:
    """The steps `history.steps[start:stop]`, which are all of one kind."""

    rule: str
    start: int
    stop: int
    example: int
    """The index of the step that is shown for them all."""
    where: str
    """Such as "in all 30 blocks". It is empty for a single step."""

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def title(self) -> str:
        return f"{self.rule}, {self.where}" if self.where else self.rule


class GroupedHistory:
    def __init__(self, recorded: History, like: Model | None = None) -> None:
        """`like` is a copy of the original whose architecture may be known already."""
        order = group_steps(recorded)
        self.recorded = [index for group in order for index in group]
        """For each step, its index in the order in which the pass made them."""
        self.history = History(recorded.original, [recorded.steps[i] for i in self.recorded])
        self._homes = _homes_of(self.history)
        if like:
            carry_architecture(like, recorded.original)
        whole = architecture_of(recorded.original, MAIN)
        self._copies = dict(_copies_in(whole)) if whole else {}
        stops = list(accumulate(map(len, order)))
        self.groups = list(map(self._group, [0, *stops], stops))

    def _group(self, start: int, stop: int) -> StepGroup:
        steps = self.history.steps[start:stop]
        # The first copy is the likeliest to differ from the rest, so the second is shown.
        places = enumerate(map(self._copy_of, steps), start)
        example = next((index for index, place in places if place and place[1]), start)
        return StepGroup(steps[0].rule, start, stop, example, self.where(steps))

    def _home_of(self, step: Edit) -> NodeId | None:
        nodes = (*step.removed, *step.rewired, *step.added)
        return self._homes.get(nodes[0].id) if nodes else None

    def _copy_of(self, step: Edit) -> _CopyPlace | None:
        home = self._home_of(step)
        return None if home is None or step.rewired[_MOST_PLACES:] else self._copies.get(home)

    def place_of(self, step: Edit) -> Hashable:
        """By which a step is known again in another run on the same model."""
        return step.rule, self._home_of(step)

    def where(self, steps: Sequence[Edit]) -> str:
        if len(steps) == 1:
            return ""
        counts = Counter(filter(None, map(self._copy_of, steps)))
        if len(counts) < 2:
            return f"in {len(steps):,} places"
        copies = sum(stack.copies for stack in {stack for stack, _ in counts})
        blocks = f"{len(counts):,} of {copies:,} blocks"
        if len(counts) == copies:
            blocks = "both blocks" if copies == 2 else f"all {copies:,} blocks"
        times = set(counts.values())
        text = f"in {blocks}"
        if times != {1}:
            text = f"{counts.total():,} times {text}"
        if outside := len(steps) - counts.total():
            text += f" and {counted(outside, 'other place')}"
        return text

    def made_after(self, groups: int) -> int:
        """How many single steps so many groups hold."""
        return self.groups[groups - 1].stop if groups else 0

    def group_of(self, number: int) -> int:
        """The number of the group that holds a single step. Both count from 1."""
        return bisect_left(self.groups, number, key=lambda group: group.stop) + 1

    def group_of_recorded(self, number: int) -> int:
        """The same for a step that is counted in the order in which the pass made them."""
        return self.group_of(self.recorded.index(number - 1) + 1)

    def steps_of(self, group: StepGroup) -> Sequence[Edit]:
        return self.history.steps[group.start : group.stop]

    def model_at(self, number: int) -> Model:
        """After so many single steps. It is drawn in the same blocks as the original."""
        model = self.history.model_at(number)
        carry_architecture(self.history.original, model, self._homes)
        return model

    @cached_property
    def played(self) -> Sequence[Step]:
        """One for each group. Its `state` has `where` it applies, and its single `steps`."""
        singles = self.history.played
        return [
            Step(
                group.rule,
                singles[group.example].sentence,
                singles[group.example].nodes,
                state={"where": group.where, "steps": singles[group.start : group.stop]},
            )
            for group in self.groups
        ]


def single_steps(step: Step) -> Sequence[Step]:
    """Those that a played group stands for."""
    singles = step.state.get("steps")
    return singles if isinstance(singles, Sequence) else [step]


def inherit_blocks(before: Model, history: History, after: Model) -> None:
    """Have a pass's result drawn in the blocks of the model that it was given."""
    carry_architecture(before, after, _homes_of(history))


def _homes_of(history: History) -> Mapping[NodeId, NodeId]:
    """For the nodes of all steps, the original's node in whose place each stands, if any."""
    homes = {node: node for node in history.original.nodes}
    for step in history.steps:
        replaced = next((node.id for node in step.removed if node.op != "Constant"), None)
        # One step may replace nodes all over the model, so each new one is traced by its results.
        place_of = {name: node.id for node in step.removed for name in node.outputs if name}
        for node in reversed(step.added):
            traced = next((place_of[name] for name in node.outputs if name in place_of), replaced)
            source = step.sources.get(node.id, traced)
            if source is not None and source in homes:
                homes[node.id] = homes[source]
                place_of.update((name, source) for name in node.inputs if name not in place_of)
    return homes


def _copies_in(part: Part) -> Iterator[tuple[NodeId, _CopyPlace]]:
    """Only the outermost stacks count."""
    if part.kind == "stack":
        copies = part.parts
        while any(copy.kind == "stack" for copy in copies):  # A very long stack holds shorter ones.
            copies = tuple(c for p in copies for c in (p.parts if p.kind == "stack" else [p]))
        yield from ((node, (part, n)) for n, copy in enumerate(copies) for node in copy.nodes)
    else:
        for inner in part.parts:
            yield from _copies_in(inner)
