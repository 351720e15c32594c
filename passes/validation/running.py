"""Runs one side of a region in ONNX Runtime, plainly or with rounding errors put in."""

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from graphwright.core import dtypes
from graphwright.core.dtypes import Array
from graphwright.core.io.encode import encode
from graphwright.core.model import Model, Node, Port
from graphwright.core.operators import RESHAPING
from graphwright.core.storage import Span
from graphwright.core.tensor import Tensor
from graphwright.runtime import host
from graphwright.runtime.errors import RunError
from graphwright.runtime.inputs.seeds import seeded

Values = Mapping[str, Any]

_FED_FROM_BYTES = 4096
_NOISE = {"float16": 1e-3, "float32": 1e-6, "float64": 1e-12}
_NOISY_RUNS = 6
_EXACT = RESHAPING | frozenset(
    """Abs ArgMax ArgMin Cast CastLike Ceil Clip Compress Concat Constant ConstantOfShape
    DepthToSpace Dropout Equal Expand Floor Gather GatherElements GatherND Greater GreaterOrEqual
    Identity IsInf IsNaN Less LessOrEqual Max MaxPool Min Neg NonZero OneHot Pad ReduceMax ReduceMin
    Relu Round ScatterElements ScatterND Shape Sign Size Slice SpaceToDepth Split Tile TopK
    Transpose Trilu Where""".split()  # noqa: SIM905
)
"""Operators that move, pick or compare values, in which no kernel may round differently."""


class LoadError(RunError):
    """ONNX Runtime does not accept the nodes at all."""


class RegionRunner:
    """Loads a model when it first gets inputs, and takes their types and ranks from them."""

    def __init__(self, model: Model, weights: Values | None = None) -> None:
        graph = model.graph
        # Fed as inputs, weights are never copied into a protobuf.
        large = {
            name: _mapped(tensor)
            for name, tensor in graph.initializers.items()
            if tensor.nbytes >= _FED_FROM_BYTES and tensor.dtype in dtypes.NATIVE
        }
        small = {name: t for name, t in graph.initializers.items() if name not in large}
        self._model = model.with_graph(replace(graph, initializers=small))
        self._weights = {**(weights or {}), **large}
        self._recipes: dict[tuple[Any, ...], host.SessionSpec | LoadError] = {}
        self._helpers: dict[Any, RegionRunner] = {}

    def close(self) -> None:
        for recipe in self._recipes.values():
            if isinstance(recipe, host.SessionSpec):
                host.release(recipe)
        for runner in self._helpers.values():
            runner.close()

    def run(self, values: Values) -> list[Any]:
        graph = self._model.graph
        feed = {**{port.name: values[port.name] for port in graph.inputs}, **self._weights}
        found = {**feed, **host.run(self._loaded(feed), feed)} if self._computed() else feed
        return [
            found[port.name] if port.name in found else graph.initializers[port.name].numpy()
            for port in graph.outputs
        ]

    def noisy_runs(self, values: Values) -> Iterator[list[Any]]:
        """The outputs when each operator that rounds is off by a few bits, in and out.

        This is Monte Carlo arithmetic. It shows where digits cancel inside the region, which
        moving only its inputs would not.
        """
        graph = self._model.graph
        rounding = [node for node in graph.nodes if node.op not in _EXACT]
        names = dict.fromkeys(name for n in rounding for name in (n.input(0), n.output) if name)
        if not names:
            return
        watching = replace(graph, outputs=tuple(map(Port, names)))
        inside = self._helper("watching", self._model.with_graph(watching)).run(values)
        floats = {
            name: value
            for name, value in zip(names, inside, strict=True)
            if isinstance(value, np.ndarray) and value.dtype.name in _NOISE
        }
        noisy = self._helper(tuple(floats), _with_factors(self._model, floats))
        random = np.random.default_rng(0)
        for _ in range(_NOISY_RUNS):
            factors = {_factor(name): _near_one(value, random) for name, value in floats.items()}
            yield noisy.run({**values, **factors})

    def _computed(self) -> tuple[Port, ...]:
        """The outputs that are neither inputs nor weights."""
        graph = self._model.graph
        made = {name for node in graph.nodes for name in node.outputs}
        return tuple(dict.fromkeys(port for port in graph.outputs if port.name in made))

    def _helper(self, key: Any, model: Model) -> "RegionRunner":
        return self._helpers.setdefault(key, RegionRunner(model, self._weights))

    def _loaded(self, feed: Values) -> host.SessionSpec:
        """Sizes are left open, so that one load serves all, unless the model then does not load.

        ONNX's inference of Attention takes a size that it does not know for 0.
        """
        types = tuple(map(_type_of, feed.values()))
        ports = tuple(map(_port, feed, types))
        recipe = self._recipe(types, ports)
        if isinstance(recipe, LoadError) and all(rank is not None for _, rank in types):
            shapes = tuple(value.shape for value in feed.values())
            sized = (
                Port.of(p.name, p.dtype, shape) for p, shape in zip(ports, shapes, strict=True)
            )
            recipe = self._recipe((types, shapes), tuple(sized))
        if isinstance(recipe, LoadError):
            raise recipe
        return recipe

    def _recipe(
        self, key: tuple[Any, ...], ports: tuple[Port, ...]
    ) -> host.SessionSpec | LoadError:
        if key not in self._recipes:
            self._recipes[key] = self._load(ports)
        return self._recipes[key]

    def _load(self, inputs: tuple[Port, ...]) -> host.SessionSpec | LoadError:
        graph = self._model.graph
        outputs = self._computed()
        typed = seeded(self._model.with_graph(replace(graph, inputs=inputs, outputs=outputs)))
        proto = encode(typed).SerializeToString()
        recipe = host.SessionSpec(uuid.uuid4().hex, proto, optimized=False, threads=1)
        try:
            host.load(recipe)
        except RunError as error:
            return LoadError(str(error))
        return recipe


def _mapped(tensor: Tensor) -> Array:
    """A weight straight from its file, where its place there allows that."""
    span, kind = tensor.data, dtypes.numpy_type(tensor.dtype)
    if not (isinstance(span, Span) and tensor.raw) or span.offset % kind.itemsize:
        return tensor.numpy()
    with span.file.open() as stream:
        return np.asarray(np.memmap(stream, kind, "r", span.offset, tensor.shape))


def _type_of(value: Any) -> tuple[int, int | None]:
    """The element type, and the rank or else None for a sequence."""
    if isinstance(value, np.ndarray):
        return dtypes.onnx_type(value.dtype), value.ndim
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        return dtypes.onnx_type(value[0].dtype), None
    raise RunError("an input is neither a tensor nor a sequence of tensors")


def _port(name: str, kind: tuple[int, int | None]) -> Port:
    dtype, rank = kind
    if rank is None:
        return Port.from_proto(helper.make_tensor_sequence_value_info(name, dtype, None))
    return Port.of(name, dtype, (None,) * rank)


def _factor(name: str) -> str:
    return f"{name} (rounding error)"


def _near_one(like: Array, random: np.random.Generator) -> Array:
    signs = random.integers(0, 2, like.shape, np.int8) * 2 - 1
    return np.asarray(1 + signs * _NOISE[like.dtype.name], like.dtype)


def _with_factors(model: Model, floats: Values) -> Model:
    """The model with a further input for each of `floats`, by which that tensor is multiplied."""
    nodes: list[Node] = []
    lowest_id = min(0, *model.nodes)

    def multiply(source: str, name: str, result: str) -> None:
        nodes.append(Node(lowest_id - len(nodes) - 1, "Mul", (source, _factor(name)), (result,)))

    for node in model.graph.nodes:
        first, result = node.input(0), node.output
        if node.op not in _EXACT and first in floats:
            moved = f"{first} (as node {node.id} reads it)"
            multiply(first, first, moved)
            node = replace(node, inputs=(moved, *node.inputs[1:]))
        if node.op not in _EXACT and result in floats:
            exact = f"{result} (before rounding)"
            nodes.append(replace(node, outputs=(exact, *node.outputs[1:])))
            multiply(exact, result, result)
        else:
            nodes.append(node)
    inputs = (*model.graph.inputs, *(Port(_factor(name)) for name in floats))
    return model.with_graph(model.graph.with_nodes(tuple(nodes), inputs=inputs))
