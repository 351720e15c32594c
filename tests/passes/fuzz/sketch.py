"""A graph under construction: `s.Slice(x, starts=[1], ends=[3])` adds a node in any opset."""

import math
from functools import partial

import numpy as np

from graphwright.core import dtypes
from graphwright.core.io.encode import encode
from graphwright.core.model import MAIN, Node, Port
from graphwright.core.shapes.dims import symbol
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import Inference
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.validity import signature_of

SYMBOLS = tuple(map(symbol, "NMS"))
_SIZES = (1, 1, 2, 2, 3, 3, 4, 4, 6, *SYMBOLS, *SYMBOLS)
_NUMBERS = (0, 1, 1, -1, 2, 0.5, 3, -2, 6, 0.1, 4, 1.5)


class UnfitError(Exception):
    """The pattern does not suit this tensor or this opset."""


def need(condition):
    if not condition:
        raise UnfitError


class Sketch:
    """Inferred shapes only steer the choices here. What is true is asked of the runtime."""

    def __init__(self, start, dtype, random):
        self.opset, self.dtype, self.random = start.opset, dtype, random
        self._start, self._inference = start, Inference(start)
        self._inputs, self._weights = list(start.graph.inputs), dict(start.graph.initializers)
        self._nodes = list(start.graph.nodes)
        self.outputs = [port.name for port in start.graph.outputs]
        self.facts = self._inference.facts

    # Choices

    def pick(self, *options):
        return self.random.choice(options)

    def maybe(self, chance=0.5):
        return self.random.random() < chance

    def size(self, *, static=False):
        return self.pick(1, 2, 2, 3, 4, 6) if static else self.pick(*_SIZES)

    def spelt(self, axis, rank):
        """The axis, sometimes counted from the end."""
        return axis - rank if self.opset >= 11 and self.maybe(0.4) else axis

    def axis(self, x):
        need(self.rank(x))
        return self.random.randrange(self.rank(x))

    def either_way(self, op, a, b):
        return self.node(op, *((a, b) if self.maybe() else (b, a)))

    def order(self, count):
        return self.random.sample(range(count), count)

    # Tensors

    def shape(self, x):
        need(self.facts[x].shape is not None)
        return self.facts[x].shape

    def rank(self, x):
        return len(self.shape(x))

    def input(self, shape=None, dtype=None):
        if shape is None:
            shape = [self.size() for _ in range(self.pick(0, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 5))]
            if self.maybe(0.03):
                shape.insert(self.random.randint(0, len(shape)), 0)
        need(all(isinstance(size, int) or size in SYMBOLS for size in shape))
        name = self._name(Fact(dtype or self.dtype, tuple(shape)))
        declared = [size if isinstance(size, int) else str(size) for size in shape]
        self._inputs.append(Port.of(name, dtype or self.dtype, declared))
        return name

    def fitting(self, x, ranks, static=()):
        """x if it has one of these ranks and those axes are fixed, or else such a new input."""
        fact = self.facts[x]
        if fact.rank in ranks and all(fact.shape[axis] in range(1, 40) for axis in static):
            return x
        self.outputs.append(x)
        shape = [self.size() for _ in range(self.pick(*ranks))]
        for axis in static:
            shape[axis] = self.size(static=True)
        return self.input(shape)

    def constant(self, values, dtype=None):
        kind = dtypes.numpy_type(dtype or self.dtype)
        tensor = Tensor.of(np.asarray(values).astype(kind))
        name = self._name(Fact.of(tensor))
        self._weights[name] = tensor
        return name

    def ints(self, values):
        return self.constant(values, dtypes.INT64)

    def weight(self, *shape):
        need(all(isinstance(size, int) for size in shape) and math.prod(shape) < 2000)
        values = [self.random.gauss(0, 1) for _ in range(math.prod(shape))]
        return self.constant(np.reshape(values, shape) * (1 if self.dtype in dtypes.FLOATS else 3))

    def broadcasting_shape(self, x, *, static):
        """One that broadcasts with x, and now and then stretches it."""
        shape = []
        for size in self.shape(x)[self.random.randint(0, self.rank(x)) :]:
            is_usable = isinstance(size, int) or (size in SYMBOLS and not static)
            stretches = size == 1 and self.maybe(0.15)
            shape.append(3 if stretches else size if is_usable and self.maybe(0.6) else 1)
        return [1] * self.maybe(0.1) + shape

    def operand(self, x):
        """A constant for an element-wise node on x."""
        if self.maybe():
            return self.constant(self.pick(*_NUMBERS))
        shape = self.broadcasting_shape(x, static=True)
        if self.maybe(0.3):
            return self.constant(np.full(shape, self.pick(*_NUMBERS)))
        return self.weight(*shape)

    # Nodes

    def __getattr__(self, op):
        if not op[0].isupper():
            raise AttributeError(op)
        return partial(self.node, op)

    def node(self, op, *inputs, outputs=None, **settings):
        """Numbers among the inputs become constants. With `outputs`, it returns a list of names."""
        signature = signature_of(op, self.opset)
        need(signature)
        names = [name if isinstance(name, str) else self.constant(name) for name in inputs]
        attributes = {}
        for key, value in settings.items():
            if value is None:
                continue
            if key in signature.attributes:
                need(not (isinstance(value, str) and value in self.facts))
                attributes[key] = tuple(value) if isinstance(value, list) else value
            else:
                need(key in signature.input_names)
                index = signature.input_names.index(key)
                names += [""] * (index + 1 - len(names))
                names[index] = value if isinstance(value, str) else self._setting(value)
        need(len(names) in signature.input_counts)
        results = tuple(self._name(Fact()) for _ in range(outputs or 1))
        node = Node(self._start.next_id + len(self.facts), op, tuple(names), results, attributes)
        for index, name in enumerate(names):
            dtype = self.facts[name].dtype if name else 0
            need(not dtype or signature.admits(index, dtype))
        self._nodes.append(node)
        self.facts.update(self._inference.infer(node))
        return list(results) if outputs else results[0]

    def _setting(self, value):
        return self.constant(value) if isinstance(value, float) else self.ints(value)

    def _name(self, fact):
        name = f"t{len(self.facts)}"
        self.facts[name] = fact
        return name

    def attempt(self, pattern, x):
        """The pattern's result, or x if it does not fit."""
        nodes, outputs = len(self._nodes), len(self.outputs)
        try:
            return pattern(self, x)
        except UnfitError:
            del self._nodes[nodes:], self.outputs[outputs:]
            return x

    def proto(self):
        """Its outputs are untyped."""
        made = {name for node in self._nodes for name in node.outputs}
        graph = self._start.graph.with_nodes(
            tuple(self._nodes),
            id=MAIN,
            inputs=tuple(self._inputs),
            outputs=tuple(Port(name) for name in dict.fromkeys(self.outputs) if name in made),
            initializers=self._weights,
        )
        return encode(self._start.with_graph(graph))
