"""Compares two models layer by layer.

1. Both run on one set of inputs, and their tensors are paired by value (`pairing`).
2. Each layer of B runs on A's values, which gives its own error (`replay`). What it computes then
   is free of inherited error, so the tensors are paired once more.
3. An error is real if rounding cannot explain it (`rounding`), and no later layer undoes it. A
   scale that was moved from one layer to the next changes the tensor between them, but no result.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import median
from typing import Literal

from graphwright.analysis.depth import measure_depths
from graphwright.analysis.layerwise.non_finite import non_finite_in
from graphwright.analysis.layerwise.pairing import Partner, ValueMatcher, likely_partners
from graphwright.analysis.layerwise.recording import Recording, recordings
from graphwright.analysis.layerwise.replay import OwnError, Pairs, Replayer
from graphwright.analysis.layerwise.result import (
    LayerComparison,
    LayerError,
    NodeReference,
    NonFinite,
)
from graphwright.analysis.layerwise.rounding import LEAST_ALLOWED, format_of
from graphwright.analysis.layerwise.values import as_real, is_float
from graphwright.core import operators
from graphwright.core.dtypes import Array
from graphwright.core.history import History
from graphwright.core.model import Model, Node
from graphwright.runtime.compare.interface import paired_outputs
from graphwright.runtime.compare.reference import Start
from graphwright.runtime.inputs.supplied import Trial
from graphwright.runtime.session import Session

_ROUNDS = 3
_MOST_EXPERIMENTS = 48
_FARTHEST_UNDOING = 8
"""In layers."""
_LEAST_INTEGERS = 9
"""Fewer are likely to be a shape."""
_SAME_GRID = 0.05
"""If quantized layers add this little of what they may, both models are quantized alike."""
_CONVERSIONS = operators.QUANTIZING | operators.RESHAPING | {"Cast", "Identity", "Transpose"}


def compare_layers(
    a: Model,
    b: Model,
    trial: Trial,
    *,
    outputs: Mapping[str, str] | None = None,
    history: History | None = None,
    start_a: Start = Session,
    start_b: Start = Session,
) -> LayerComparison:
    """`outputs` maps those of A to those of B, and `history` leads from A to B.

    Raises RunError if either model does not run.
    """
    outputs = outputs or paired_outputs(a, b)
    first, second = recordings(a, b, trial, outputs, start_a, start_b)
    search = _LayerSearch(first, second, likely_partners(a, b, history))
    non_finite = tuple(search.record())
    pairs, own = search.settle(outputs)
    return LayerComparison(tuple(_layers(search.replayer, pairs, own)), trial, non_finite)


class _LayerSearch:
    def __init__(self, first: Recording, second: Recording, likely: Mapping[str, str]) -> None:
        self._first, self._second, self._likely = first, second, likely
        self._matcher = ValueMatcher(likely)
        self.replayer = Replayer(first, second, partial(self._observe, second))
        self._experiments = 0

    def record(self) -> Iterator[NonFinite]:
        sides: dict[Literal["A", "B"], Recording] = {"A": self._first, "B": self._second}
        for letter, side in sides.items():
            found = None
            for name, values in side.record(f"Recording the tensors of {letter}"):
                self._observe(side, name, values)
                if found is None and is_float(side.values[name].dtype):
                    found = non_finite_in(side, name, as_real(values), letter)
            if found:
                yield found

    def _observe(
        self, side: Recording, name: str, values: Array, fed: Collection[str] = ()
    ) -> None:
        if values.size and self._is_real_valued(side, name):
            place = side.dag.position[side.dag.producer[name]] / len(side.dag)
            if side is self._first:
                self._matcher.add_first(name, side.real(name, values), place)
            else:
                self._matcher.add_second(name, side.real(name, values), place, fed)

    def _is_real_valued(self, side: Recording, name: str) -> bool:
        return is_float(side.values[name].dtype) or name in side.scales

    def settle(self, outputs: Mapping[str, str]) -> tuple[Pairs, dict[str, OwnError]]:
        ends = {
            ours: Partner(theirs)
            for theirs, ours in outputs.items()
            if ours in self._second.values and theirs in self._first.values
        }
        pairs: Pairs = {}
        own: dict[str, OwnError] = {}
        for _ in range(_ROUNDS):
            matched = self._matcher.pairs({**dict(self._integer_pairs()), **ends})
            found = self._without_harmless(matched)
            if found == pairs:
                break
            pairs, own = found, self.replayer.own_errors(list(found), found)
        while undone := self._undone(pairs, own):
            pairs = {name: partner for name, partner in pairs.items() if name not in undone}
            own = self.replayer.own_errors(list(pairs), pairs)
        return pairs, _with_shared_quantization(own)

    def _integer_pairs(self) -> Iterator[tuple[str, Partner]]:
        """Indices and masks are alike by chance too often for their values to pair them."""
        for name, ours in self._second.values.items():
            other = self._likely.get(name, "")
            theirs = self._first.values.get(other)
            if theirs and ours.size >= _LEAST_INTEGERS and not is_float(ours.dtype):
                is_alike = (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
                if is_alike and name not in self._second.scales:
                    yield name, Partner(other)

    def _without_harmless(self, pairs: Pairs) -> Pairs:
        """In running order, less those that differ although all that follows from them agrees."""
        second, kept = self._second, {}
        reaching_error = set(second.outputs)
        for node in reversed(second.model.graph.nodes):
            for name in node.outputs:
                spreads = name in reaching_error
                if name in pairs:
                    error = self.replayer.total_error(name, pairs[name])
                    differs = error > LEAST_ALLOWED["float32"]
                    if spreads or not differs:
                        kept[name] = pairs[name]
                    spreads = spreads and differs
                if spreads:
                    reaching_error.update(second.data_inputs(node))
        return dict(reversed(kept.items()))

    def _undone(self, pairs: Pairs, own: Mapping[str, OwnError]) -> set[str]:
        """False pairs: those that a later layer is right without, and wrong with."""
        wrong = {name for name, found in own.items() if found.is_real}
        undone: set[str] = set()
        for name in (name for name in pairs if name in wrong):
            kept = {n: partner for n, partner in pairs.items() if n not in undone}
            for released in self._paths_from(wrong - undone, name, kept):
                if self._experiments == _MOST_EXPERIMENTS:
                    return undone
                self._experiments += 1
                without = {n: partner for n, partner in kept.items() if n not in released}
                found = self.replayer.own_errors([name], without).get(name)
                if found and not found.is_real and found.error < own[name].error:
                    undone |= released
                    wrong.remove(name)
                    break
        return undone

    def _paths_from(self, starts: set[str], end: str, pairs: Pairs) -> list[set[str]]:
        """The pairs on the way to `end` from each of `starts` that is near, and then from all."""
        sources: dict[str, list[str]] = {}
        level = [end]
        for _ in range(_FARTHEST_UNDOING):
            sources.update((name, self.replayer.sources(name, pairs)) for name in level)
            level = [*{n: None for name in level for n in sources[name] if n not in sources}]
        order = [name for name in pairs if name in sources and name != end]
        paths = []
        for start in (name for name in reversed(order) if name in starts):
            path = {start}
            for name in order:
                if not path.isdisjoint(sources[name]):
                    path.add(name)
            if path.isdisjoint(self._second.outputs):
                paths.append(path)
        together = set().union(*paths)
        return paths if together in paths or not paths else [*paths, together]


def _with_shared_quantization(own: Mapping[str, OwnError]) -> dict[str, OwnError]:
    """Rounding that both models do alike explains no difference between them."""
    quantized = {n: found for n, found in own.items() if found.number_format.startswith("quant")}
    if not quantized or median(f.error for f in quantized.values()) > LEAST_ALLOWED["float32"]:
        return dict(own)
    return {**own, **{n: replace(f, allowed=f.allowed * _SAME_GRID) for n, f in quantized.items()}}


def _layers(replayer: Replayer, pairs: Pairs, own: Mapping[str, OwnError]) -> Iterator[LayerError]:
    first, second = replayer.first, replayer.second
    depths = measure_depths(second.dag).level
    partners = {partner.name for partner in pairs.values()}
    for name, partner in pairs.items():
        ours = replayer.layer(name, pairs)
        theirs = first.region([partner.name], partners, data_only=True)
        sources = replayer.sources(name, pairs)
        found = own.get(name)
        yield LayerError(
            partner=partner,
            tensor_b=name,
            node_a=NodeReference.of(first.model, _main_node(first, theirs, partners).id),
            node=NodeReference.of(second.model, _main_node(second, ours, pairs).id),
            nodes_a=tuple(node.id for node in theirs),
            nodes_b=tuple(node.id for node in ours),
            depth=depths.get(ours[-1].id, 0),
            error=replayer.total_error(name, partner),
            inherited_error=max((replayer.total_error(n, pairs[n]) for n in sources), default=0.0),
            own_error=found.error if found else None,
            allowed_error=found.allowed if found else None,
            number_format=found.number_format if found else "float32",
            clipped_share=found.clipped_share if found else 0.0,
            differs=bool(found and found.is_real),
        )


def _main_node(recording: Recording, layer: Sequence[Node], paired: Collection[str]) -> Node:
    """The node that starts the longest chain of work in a layer."""
    chains: dict[str, tuple[int, Node]] = {}
    for node in layer:
        above = (chains[name] for name in recording.data_inputs(node) if name in chains)
        length, start = max(above, key=lambda chain: chain[0], default=(0, node))
        data = [name for name in node.outputs if _is_data(recording, node, name)]
        if data and node.op_type not in _CONVERSIONS:
            length += 1
        if length:
            chains.update((name, (length, start)) for name in data if name not in paired)
    return start


def _is_data(recording: Recording, node: Node, name: str) -> bool:
    """Whether a node's result is neither a weight, nor a scale, nor an index."""
    result = recording.values.get(name)
    if not result or result.size <= 1:
        return False
    return is_float(result.dtype) or format_of(recording, node) == "quantized"
