"""Finds the outermost blocks among a set of nodes."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby, pairwise

from graphwright.analysis.repeats.flow import Flow, PathCuts
from graphwright.analysis.repeats.runs import Repetition, find_runs
from graphwright.analysis.repeats.template import Template, complete
from graphwright.core.folding import acyclic_parts
from graphwright.core.model import NodeId
from graphwright.core.steps import Recorder, Step
from graphwright.core.units import counted

Copies = list[list[NodeId]]
"""While they are searched for, each starts with its last node."""
_Match = tuple[list[NodeId], list[NodeId]]
"""A copy and its detour."""

_WORK_PER_NODE = 60
"""The search compares each node this often at most, which keeps its time linear."""
_LEAST_WORK = 200_000
_MOST_WORDS = 100
_MOST_PHASES = 8
_SHORTEST_GAP = 3
_LONGEST_PROJECTION = 2
_LETTERS = 0x10FFFF


@dataclass(eq=False)
class _Word:
    """Operators that follow themselves along a path, and every place where they do."""

    period: int
    has_skip: bool
    runs: list[tuple[int, Repetition]] = field(default_factory=list)
    """Each with the index of its path."""

    def runs_within(self, other: "_Word") -> list[tuple[int, Repetition]]:
        """Those whose middle lies in a run of the other word, if that is the longer one."""
        runs = self.runs if other.period > self.period else []
        return [(path, run) for path, run in runs if (path, run.middle) in other.places]

    @cached_property
    def places(self) -> set[tuple[int, int]]:
        return {(path, place) for path, run in self.runs for place in range(run.start, run.stop)}


def _saving(size: int, count: int) -> int:
    """How many boxes fewer it takes to draw one copy in full, and a box for each."""
    return size * count - size - count


class Search:
    """First what follows itself along a path, then what recurs in the gaps that this leaves."""

    def __init__(self, flow: Flow, steps: Recorder) -> None:
        self._flow, self._steps = flow, steps
        self._taken: set[NodeId] = set()
        self._found: list[Copies] = []
        self._detours: dict[NodeId, list[NodeId]] = {}
        """For a copy's last node, what lies on paths that leave the copy and come back."""
        self._letters: dict[tuple[str, int], str] = {}
        self._texts = [self._spell(path) for path in flow.paths]
        self._cuts: dict[int, PathCuts] = {}
        self._by_op = defaultdict[str, list[NodeId]](list)
        for node in sorted(flow.parent, key=flow.depth.__getitem__):
            self._by_op[flow.op[node]].append(node)

    def blocks(self) -> list[tuple[Copies, Copies]]:
        """Each block's copies, and their extras."""
        for word in self._words():
            known = len(self._found)
            for path, run in word.runs:
                self._try_run(path, run)
            if len(self._found) > known:
                self._try_gaps(only_between_blocks=True)
        self._try_gaps(only_between_blocks=False)
        return [self._finished(copies) for copies in self._without_cycles()]

    @property
    def _is_spent(self) -> bool:
        return self._flow.work > _LEAST_WORK + _WORK_PER_NODE * len(self._flow.op)

    def _spell(self, path: Sequence[NodeId]) -> str:
        """A letter for each node: its operator, and how many skip connections end in it."""
        place = {node: index for index, node in enumerate(path)}
        letters = []
        for index, node in enumerate(path):
            above = self._flow.above[node]
            starts = [self._branch_start(source, place) for source in above] if above[1:] else ()
            skips = len([start for start in starts if place.get(start, index) < index - 1])
            token = self._flow.op[node], skips
            if token not in self._letters:
                self._letters[token] = chr(len(self._letters) % _LETTERS)
            letters.append(self._letters[token])
        return "".join(letters)

    def _branch_start(self, node: NodeId, path: Container[NodeId]) -> NodeId:
        """A skip connection may pass through a projection, where a block changes the width."""
        for _ in range(_LONGEST_PROJECTION):
            if node not in path:
                node = self._flow.parent.get(node, node)
        return node

    def _cuts_along(self, path: int) -> PathCuts:
        if path not in self._cuts:
            self._cuts[path] = self._flow.cuts_along(self._flow.paths[path])
        return self._cuts[path]

    def _words(self) -> list[_Word]:
        """In the order in which to try them."""
        runs = [(path, run) for path, text in enumerate(self._texts) for run in find_runs(text)]
        skips = {letter for (_, count), letter in self._letters.items() if count}
        by_letters: dict[str, _Word] = {}
        for path, run in sorted(runs, key=lambda found: found[1].start - found[1].stop):
            letters = "".join(sorted(self._texts[path][run.start : run.start + run.period]))
            word = _Word(run.period, not skips.isdisjoint(letters))
            by_letters.setdefault(letters, word).runs.append((path, run))
        words = list(by_letters.values())[:_MOST_WORDS]
        # A plain chain may lie within a residual block, and never the other way round.
        words.sort(key=lambda word: (word.has_skip, self._promise(word)), reverse=True)
        ordered: list[_Word] = []
        while words:
            ordered.append(self._next_word(words))
            words.remove(ordered[-1])
        return ordered

    def _next_word(self, words: Sequence[_Word]) -> _Word:
        """The one that saves most, with two exceptions for words within words.

        A word that holds all of its runs goes first, as a stage does before its layers. So does a
        residual block that makes up most of it, but also runs elsewhere or for unequal lengths:
        then the longer word only says that some stages happen to be equally deep.
        """
        best = next((w for w in words if words[0].runs_within(w) == words[0].runs), words[0])
        half = self._nodes_in(best.runs) / 2
        for other in sorted(words, key=lambda word: word.period):
            inner = other.runs_within(best)
            is_irregular = inner != other.runs or len({run.repetitions for _, run in inner}) > 1
            if other.has_skip and is_irregular and self._nodes_in(inner) > half:
                return other
        return best

    def _nodes_in(self, runs: Iterable[tuple[int, Repetition]]) -> int:
        spans = ((self._cuts_along(path).totals, run) for path, run in runs)
        return sum(totals[run.stop - 1] - totals[run.start] for totals, run in spans)

    def _promise(self, word: _Word) -> int:
        path, run = word.runs[0]
        totals = self._cuts_along(path).totals
        # The smaller of the first and the last period, since either may hold shared work.
        first = totals[run.start + run.period - 1] - totals[run.start] + 1
        size = min(first, totals[run.stop - 1] - totals[run.stop - 1 - run.period])
        count = sum(run.repetitions for _, run in word.runs)
        return _saving(size, count)

    def _try_run(self, index: int, run: Repetition) -> None:
        """A run does not say where a copy starts: that is decided by how many copies result."""
        path = self._flow.paths[index]
        free = sum(node not in self._taken for node in path[run.start : run.stop])
        if free <= run.period or self._is_spent:
            return
        choices = [
            path[run.start + (end - run.start) % run.period : run.stop : run.period]
            for end in self._phases(index, run)
        ]
        ends = max(choices, key=self._count_copies) if len(choices) > 1 else choices[0]
        for first, last in _middle_out(list(pairwise(ends))):
            if template := self._template(first, last):
                self._claim(template, ends, "follow one another along a path")

    def _phases(self, path: int, run: Repetition) -> list[int]:
        """The places of one period where the fewest results are in use, the likeliest first.

        A block tends to start with its largest part, as a layer does with its attention.
        """
        along = self._cuts_along(path)
        start = (run.start + run.stop - run.period) // 2
        totals, widths = along.totals, along.widths(start, run.period)
        narrowest = min(widths)
        cuts = [place for place, width in enumerate(widths, start) if width == narrowest]
        # A cast prepares a tensor for what reads it, so it starts a block and ends none.
        cuts = [cut for cut in cuts if self._flow.op[self._flow.paths[path][cut]] != "Cast"] or cuts
        bounds = [*cuts, min(cuts[0] + run.period, run.stop - 1)]
        sizes = {cut: totals[following] - totals[cut] for cut, following in pairwise(bounds)}

        def likelihood(cut: int) -> tuple[int, int]:
            return sizes[cut], -((run.stop - 1 - cut) % run.period)

        return sorted(cuts, key=likelihood, reverse=True)[:_MOST_PHASES]

    def _count_copies(self, ends: Sequence[NodeId]) -> int:
        middle = len(ends) // 2
        template = self._template(ends[middle - 1], ends[middle])
        return len(self._matches(template, ends)) if template else 0

    def _template(self, first: NodeId, last: NodeId) -> Template | None:
        if last in self._taken or self._is_spent:
            return None
        nodes = self._flow.between(first, last)
        if len(nodes) < 2 or not self._taken.isdisjoint(nodes):
            return None
        return Template(self._flow, nodes, last)

    def _matches(self, template: Template, ends: Iterable[NodeId]) -> list[_Match]:
        """Only the first may have a detour: that is where a layer works for those after it."""
        matches, used = list[_Match](), set[NodeId]()
        for number, end in enumerate(ends):
            copy = None if end in used or self._is_spent else template.match(end, self._taken)
            if copy is None:
                continue
            detour = self._flow.detour(copy)
            is_first = not matches and number <= 1  # A run may start a little before its copies.
            if detour and not (is_first and 2 * len(self._leading_to(detour, copy)) <= len(copy)):
                continue
            if used.isdisjoint(copy) and self._taken.isdisjoint(detour):
                matches.append((copy, detour))
                used.update(copy, detour)
        return matches

    def _leading_to(self, detour: Sequence[NodeId], copy: Sequence[NodeId]) -> set[int]:
        """The positions in a copy of the nodes that its detour needs."""
        above = self._flow.ancestors(detour, min(map(self._flow.depth.__getitem__, copy)))
        return {position for position, node in enumerate(copy) if node in above}

    def _claim(self, template: Template, ends: Sequence[NodeId], how_found: str) -> None:
        """Match a template, first where it is expected and then everywhere else."""
        size = len(template.ops)
        matches = self._matches(template, [*ends, *self._by_op[template.ops[0]]])
        if _saving(size, len(matches)) <= 0:
            return
        self._found.append([copy for copy, _ in matches])
        self._detours.update((copy[0], detour) for copy, detour in matches)
        nodes = [node for copy, detour in matches for node in copy + detour]
        self._taken.update(nodes)
        sentence = f"{len(matches):,} sets of {size:,} nodes are wired alike, and {how_found}."
        self._record("match", sentence, nodes)

    def _try_gaps(self, *, only_between_blocks: bool) -> None:
        """Each free stretch of a path is tried as a template, if another has its operators."""
        flow, gaps = self._flow, []
        for path in () if self._is_spent else flow.paths:
            flow.work += len(path)
            for is_taken, stretch in groupby(path, self._taken.__contains__):
                nodes = list(stretch)
                is_between = nodes[0] != path[0] and nodes[-1] != path[-1]
                if is_taken or len(nodes) < _SHORTEST_GAP or nodes[0] not in flow.parent:
                    continue
                if is_between or not only_between_blocks:
                    gaps.append((tuple(map(flow.op.__getitem__, nodes)), nodes))
        counts = Counter(ops for ops, _ in gaps)
        for ops, nodes in sorted(gaps, key=lambda gap: -len(gap[0]) * counts[gap[0]]):
            if counts[ops] > 1 and (template := self._template(flow.parent[nodes[0]], nodes[-1])):
                self._claim(template, nodes[-1:], "lie between other blocks or on side branches")

    def _without_cycles(self) -> list[Copies]:
        """Copies can read from one another in a ring, although no path returns to any one."""
        wholes = {c[0]: c + self._detours[c[0]] for copies in self._found for c in copies}
        unit = {node: ("copy", last) for last, whole in wholes.items() for node in whole}
        parts = acyclic_parts(self._flow.above, unit) if unit else ()
        size_of = {node: len(part) for part in parts for node in part}
        split = {last for last, whole in wholes.items() if size_of[last] != len(whole)}
        for last in sorted(split):
            self._record("drop", "Folding this copy would make a cycle, so it goes.", wholes[last])
        kept = [[copy for copy in copies if copy[0] not in split] for copies in self._found]
        return [copies for copies in kept if len(copies) > 1]

    def _finished(self, copies: Copies) -> tuple[Copies, Copies]:
        """Complete the copies, sort them and their nodes, and set the extras apart."""
        depth, size = self._flow.depth, len(copies[0])
        copies.sort(key=lambda copy: depth[copy[0]])
        complete(self._flow, copies, self._taken)
        if more := len(copies[0]) - size:
            sentence = f"Each copy has {counted(more, 'more node')} to itself, and takes that in."
            self._record("complete", sentence, (node for copy in copies for node in copy[size:]))
        detours = [self._detours[copy[0]] for copy in copies]
        early = set[int]().union(*map(self._leading_to, detours, copies))
        order = sorted(range(len(copies[0])), key=lambda position: depth[copies[0][position]])
        extras = [
            [copy[position] for position in order if position in early] + detour
            for copy, detour in zip(copies, detours, strict=True)
        ]
        if early:
            sentence = "A path leaves the first copy and comes back, so all start after it leaves."
            self._record("shorten", sentence, (node for extra in extras for node in extra))
        return [[copy[at] for at in order if at not in early] for copy in copies], extras

    def _record(self, action: str, sentence: str, nodes: Iterable[NodeId]) -> None:
        if self._steps is not None:
            self._steps.append(Step(action, sentence, tuple(nodes)))


def _middle_out(pairs: list[tuple[NodeId, NodeId]]) -> Iterator[tuple[NodeId, NodeId]]:
    """The first and the last layer are the likeliest to differ, so neither sets the pattern."""
    middle = len(pairs) // 2
    yield from pairs[middle:]
    yield from reversed(pairs[:middle])
