"""Proof by execution: a model runs node by node out of one real buffer, in random interleavings."""

import random
from collections import Counter
from dataclasses import replace

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from graphwright.api.memory import memory
from graphwright.core import dtypes
from graphwright.core.io.encode import encode
from graphwright.core.io.load import load
from graphwright.runtime.concrete import concrete_shapes
from graphwright.tests.models import model_from, run


class Machine:
    """It knows only the streams, the synchronisations and the offsets."""

    def __init__(self, model, result, feed):
        self.model, self.plan = model, result.plan
        self.facts = concrete_shapes(model, result.sizes, feed)
        self.outside = {name: w.numpy() for name, w in model.constants.items()} | feed
        self.kernels = {}
        for node, proto in zip(model.graph.nodes, encode(model).graph.node, strict=True):
            reads, writes = (
                [onnx.ValueInfoProto(name=name) for name in names if name]
                for names in (self.plan.dag.reads[node.id], node.outputs)
            )
            graph = onnx.helper.make_graph([proto], "one", reads, writes)
            self.kernels[node.id] = ReferenceEvaluator(graph, opsets=dict(model.opsets))

    def tensor(self, name):
        if name not in self.plan.slots:
            return self.outside[name]
        fact, offset = self.facts[name], self.plan.slots[name].offset
        return np.ndarray(fact.shape, dtypes.numpy_type(fact.dtype), self.arena, offset)

    def run(self, chance):
        """Starting and ending are separate events, so nodes on different streams overlap."""
        self.arena = bytearray(chance.randbytes(self.plan.arena))
        schedule, running, ended = self.plan.schedule, set(), set()
        queues = [list(stream) for stream in schedule.streams]
        pace = [chance.random() ** 4 + 0.001 for _ in queues]
        while any(queues):
            ready = [
                index
                for index, queue in enumerate(queues)
                if queue and all(a in ended for a, b in schedule.syncs if b == queue[0])
            ]
            queue = queues[chance.choices(ready, [pace[index] for index in ready])[0]]
            if queue[0] in running:
                self.end(queue[0])
                ended.add(queue.pop(0))
            else:
                self.scribble(queue[0], chance)
                running.add(queue[0])
        return [self.tensor(port.name) for port in self.model.graph.outputs]

    def scribble(self, node, chance):
        """A kernel may write to its outputs and its workspace from the moment that it starts."""
        for name in self.plan.dag.writes[node]:
            slot = self.plan.slots.get(name)
            if slot and not slot.alias:
                self.arena[slot.offset : slot.end] = chance.randbytes(slot.size)

    def end(self, node):
        feed = {name: self.tensor(name).copy() for name in self.plan.dag.reads[node]}
        names = filter(None, self.model.nodes[node].outputs)
        for name, value in zip(names, self.kernels[node].run(None, feed), strict=True):
            slot = self.plan.slots.get(name)
            if slot is None:
                self.outside[name] = value
            elif not slot.alias or slot.alias.kind == "in place":
                # Other aliases must be right with no copy.
                self.tensor(name)[...] = value.reshape(self.facts[name].shape)


def feed_for(model, result):
    chance = np.random.default_rng(0)
    return {
        port.name: chance.uniform(0, 2, result.sizes.shapes[port.name]).astype(
            dtypes.numpy_type(port.dtype)
        )
        for port in model.required_inputs
    }


def agrees(model, result, runs):
    feed = feed_for(model, result)
    expected, machine = run(model, feed), Machine(model, result, feed)
    with np.errstate(all="ignore"):
        return all(
            np.allclose(got, want, rtol=1e-3, atol=1e-4)
            for seed in range(runs)
            for got, want in zip(machine.run(random.Random(seed)), expected, strict=True)
        )


def random_model(chance):
    """Rows of various lengths, with every kind of alias on offer."""
    length, lines = {"x": 8}, []
    for step in range(chance.randint(4, 22)):
        name, a = f"t{step}", chance.choice(list(length)[-5:])
        alike = chance.choice([other for other in length if length[other] == length[a]])
        parts = chance.choices(list(length)[-4:], k=chance.randint(2, 3))
        kind = chance.choice(["Tanh", "Neg", "Softmax", "Identity", "Sub", "Concat", "Split"])
        if kind == "Concat" and sum(length[part] for part in parts) <= 64:
            lines.append(f"{name} = Concat<axis = 1>({', '.join(parts)})")
            length[name] = sum(length[part] for part in parts)
        elif kind == "Split" and length[a] % 2 == 0:
            lines.append(f"{name}, {name}b = Split<axis = 1, num_outputs = 2>({a})")
            length[name] = length[f"{name}b"] = length[a] // 2
        else:
            is_unary = kind not in ("Sub", "Concat", "Split")
            lines.append(f"{name} = {kind}({a})" if is_unary else f"{name} = Sub({a}, {alike})")
            length[name] = length[a]
    outputs = {name, *chance.choices(list(length)[1:], k=2)}
    ports = ", ".join(f"float[1,{length[output]}] {output}" for output in sorted(outputs))
    return model_from(f"g (float[1,8] x) => ({ports}) {{ {'  '.join(lines)} }}")


def test_random_models_equal_onnx_runtime():
    seen = Counter()
    for seed in range(80):
        model = random_model(chance := random.Random(seed))
        options = {"streams": chance.choice([1, 2, 3, None]), "alignment": chance.choice([4, 16])}
        result = memory(model, alias=seed % 8 != 0, **options)
        assert agrees(model, result, runs=5), seed
        seen.update(entry.alias.kind for entry in result.tensors.values() if entry.alias)
    assert min(seen[kind] for kind in ("view", "in place", "concat", "split")) >= 15


@pytest.mark.parametrize("name", ["two_streams", "branchy", "transformer", "control_flow"])
def test_samples_equal_onnx_runtime(name):
    model = load(f"sample:{name}")
    assert agrees(model, memory(model, streams=4), runs=3)


def test_the_one_stream_layout_really_fails_on_two_streams():
    model = load("sample:two_streams")
    one, two = memory(model), memory(model, streams=2)
    assert (one.arena_bytes, two.arena_bytes) == (7 * 1024, 12 * 1024)
    unsafe = replace(one, plan=replace(one.plan, schedule=two.plan.schedule))
    assert agrees(model, one, runs=10)
    assert not agrees(model, unsafe, runs=10)
