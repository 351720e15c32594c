"""Runs a model a few nodes at a time, and keeps its inner tensors on disk."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from graphwright.analysis.layerwise.values import as_real, quantizations
from graphwright.core import dtypes
from graphwright.core.dag import Dag
from graphwright.core.dtypes import Array
from graphwright.core.model import Model, Node, NodeId, Port
from graphwright.core.names import Namer
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.order import graphs_used_by
from graphwright.core.progress import listening, report_progress
from graphwright.core.tensor import Tensor
from graphwright.runtime.compare.interface import feed_for
from graphwright.runtime.compare.reference import Start
from graphwright.runtime.concrete import concrete_shapes
from graphwright.runtime.inputs.seeds import seeded, seeded_like
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.runtime.inputs.supplied import Feed, Trial
from graphwright.runtime.probe import whole_value, with_probes

STAGE_BYTES = 128 << 20
"""The tensors and weights of one stage, unless a single node needs more."""

Given = Mapping[str, Callable[[], Array]]
"""Tensors that are fed in instead of being computed. Each is read when a stage needs it."""


class Recording:
    """One run of a model, up to some of its outputs."""

    def __init__(self, model: Model, feed: Feed, outputs: Sequence[str], start: Start) -> None:
        self.model, self.feed, self.outputs, self._start = model, feed, outputs, start
        self.dag = Dag.of(model)
        self.values: dict[str, Tensor] = {}
        """Each tensor of numbers that follows from the inputs, in running order."""
        self.scales = quantizations(model)
        self._namer = Namer(model.defined_names())
        self._bytes: dict[str, int] = {}

    def record(self, stage: str) -> Iterator[tuple[str, Array]]:
        """Run the model, and yield each tensor as it joins `values`."""
        sizes = given_sizes(self.model, None, None, [self.feed])
        tensors = concrete_shapes(self.model, sizes, [self.feed])
        self._bytes = {name: tensor.bytes or 0 for name, tensor in tensors.items()}
        names = self._activations()
        given: dict[str, Callable[[], Array]] = {}
        for batch in self.stages(names, set(names)):
            report_progress(stage, len(self.values), len(names))
            for name, value in self.run(batch, given).items():
                self.values[name] = Tensor.of(value)
                given[name] = self.values[name].numpy
                yield name, value

    def _activations(self) -> list[str]:
        """What is computed from weights alone is a weight."""
        dag = self.dag
        names: list[str] = []
        varying = {*self.feed, *self.outputs}
        for node in self.region(self.outputs, ()):
            if not varying.isdisjoint((*dag.reads[node.id], *node.outputs)):
                varying.update(node.outputs)
                names += dag.writes[node.id]
        return names

    def real(self, name: str, values: Array | None = None) -> Array:
        """A tensor as real numbers: from the recorded run, or from the `values` of another."""
        stored = self.values[name].numpy() if values is None else values
        return as_real(stored, self.scales.get(name))

    def producer(self, name: str) -> Node:
        return self.model.nodes[self.dag.producer[name]]

    def data_inputs(self, node: Node) -> tuple[str, ...]:
        """The tensors whose values the node reads, and not only their shapes."""
        return () if node.op in SHAPE_READERS else self.dag.reads[node.id]

    def region(
        self, ends: Iterable[str], starts: Collection[str], *, data_only: bool = False
    ) -> list[Node]:
        """The nodes that compute `ends` from `starts`, in running order."""
        found: set[NodeId] = set()
        pending = list(ends)
        while pending:
            node_id = self.dag.producer.get(pending.pop())
            if node_id is not None and node_id not in found:
                found.add(node_id)
                node = self.model.nodes[node_id]
                read = self.data_inputs(node) if data_only else self.dag.reads[node_id]
                pending += (name for name in read if name not in starts)
        return [self.model.nodes[n] for n in sorted(found, key=self.dag.position.__getitem__)]

    def stages(self, ends: Iterable[str], starts: Collection[str]) -> Iterator[list[str]]:
        """`ends` in batches, each of which can be computed from `starts` within `STAGE_BYTES`."""
        batch: list[str] = []
        held: set[str] = set()
        total = 0
        for end in ends:
            nodes = self.region([end], starts)
            touched = {name for node in nodes for name in (*self.dag.reads[node.id], *node.outputs)}
            if batch and total + self._total_bytes(touched - held) > STAGE_BYTES:
                yield batch
                batch, held, total = [], set(), 0
            batch.append(end)
            total += self._total_bytes(touched - held)
            held |= touched
        if batch:
            yield batch

    def _total_bytes(self, names: Iterable[str]) -> int:
        return sum(self._bytes.get(name, 0) for name in names)

    def run(
        self,
        ends: Sequence[str],
        given: Given,
        *,
        feed: Feed | None = None,
        change_weight: Callable[[Tensor], Tensor] = lambda weight: weight,
    ) -> dict[str, Array]:
        """Compute `ends`. Where one is also `given`, its readers get the given value instead."""
        graph = self.model.graph
        nodes = self.region(ends, given)
        read = dict.fromkeys(name for node in nodes for name in self.dag.reads[node.id])
        fed = {name: given[name]() for name in read if name in given}
        shown_as = {name: self._namer.fresh(name) for name in fed}
        part = graph.with_nodes(
            tuple(
                replace(node, outputs=tuple(shown_as.get(name, name) for name in node.outputs))
                for node in nodes
            ),
            inputs=(
                *(port for port in graph.inputs if port.name in read and port.name in self.feed),
                *(Port.of(name, dtypes.onnx_type(v.dtype), None) for name, v in fed.items()),
            ),
            outputs=(Port(shown_as.get(ends[0], ends[0])),),
            initializers={n: change_weight(t) for n, t in graph.initializers.items() if n in read},
            sparse_initializers={n: t for n, t in graph.sparse_initializers.items() if n in read},
            value_info={},
            ir3_inputs=(),
        )
        # Before version 4, every weight must be listed as an input.
        version = max(self.model.ir_version, 4)
        model = self.model.changed(graphs=graphs_used_by(part, self.model), ir_version=version)
        probed = with_probes(model, {shown_as.get(name, name): whole_value for name in ends})
        fed |= {name: value for name, value in (feed or self.feed).items() if name in read}
        with listening(lambda _: None), self._start(probed.model) as session:
            found = probed.read(session.run(fed))
        values = {name: found[shown_as.get(name, name)] for name in ends}
        return {name: value for name, value in values.items() if _holds_numbers(value)}


def recordings(
    a: Model, b: Model, trial: Trial, outputs: Mapping[str, str], start_a: Start, start_b: Start
) -> tuple[Recording, Recording]:
    """Of two models on the same inputs and the same noise. Neither has run yet."""
    first = Recording(seeded(a), trial.feed, list(outputs), start_a)
    feed = feed_for(b, a, trial.feed)
    return first, Recording(next(seeded_like(a, b)), feed, list(outputs.values()), start_b)


def _holds_numbers(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind not in "OSUc"
