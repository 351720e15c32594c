"""Inputs for a generated graph. They share no logic with those that `verify` chooses."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from onnx import helper, numpy_helper

_PLAIN_SIZES = ((2, 3, 5), (1,), (4,), (1, 4), (3, 1))
"""A row for each run: the k-th axis name takes the k-th size."""
_EMPTY_SIZES = ((0, 2, 3, 2, 2, 2, 2, 2), (0, 0, 2), (0,))
_ROOMY_SIZES = (6, 4, 8)
_GRIDS = np.array(
    [(256, 255, 0), (256, 127.5, -1), (256, 1, 0), (41, 10, -2), (7, 1, -3), (13, 3, -2)]
)
"""How many points, what they are divided by, and what is then added."""
_SPECIAL = (0.0, -0.0, np.nan, np.inf, -np.inf)
_LARGE_INTEGER = (1 << 24) + 1
"""The first that a float32 cannot hold."""
_HUGE = (1e30, -1e30)


@dataclass(frozen=True)
class Feed:
    kind: str
    arrays: dict
    sizes_by_name: dict
    """The sizes that the axes of each name have."""

    @property
    def has_unequal_names(self):
        return any(len(sizes) > 1 for sizes in self.sizes_by_name.values())

    @property
    def stretches_a_name(self):
        """Whether a size of 1 meets another size under one name."""
        return any(len(sizes) > 1 and 1 in sizes for sizes in self.sizes_by_name.values())

    @property
    def shapes(self):
        return {name: array.shape for name, array in self.arrays.items()}


class Feeds:
    def __init__(self, proto, generator):
        self._generator = generator
        graph = proto.graph
        stored = {tensor.name for tensor in graph.initializer}
        self._required = [port for port in graph.input if port.name not in stored]
        self._overridable = [
            port
            for port in graph.input
            if port.name in stored and proto.ir_version > 3 and _dtype(port).kind == "f"
        ]
        self._constants = _constants(graph)
        self._nodes = graph.node

    def of_many_sizes(self):
        """Ordinary values. Every other feed overrides the float defaults."""
        for number, row in enumerate(_PLAIN_SIZES):
            is_odd = number % 2 == 1
            ports = self._required + self._overridable if is_odd else self._required
            values = self._signed if is_odd else self._unsigned
            yield self._feed("ordinary", ports, _sizes(ports, row), values)
        for row in _EMPTY_SIZES:
            turned = np.roll(row, self._generator.integers(3))
            yield self._feed("empty", self._required, _sizes(self._required, turned), self._signed)
        for sizes in self._unequal_sizes():
            yield self._feed("unequal", self._required, sizes, self._signed)

    def _unequal_sizes(self):
        """Axes of one name differ: all of them, from input to input, or one from the rest."""
        equal, names = _sizes(self._required, (2, 3, 4)), _names(self._required)
        repeated = [axis for axis, name in names.items() if list(names.values()).count(name) > 1]
        if not repeated:
            return
        yield equal | {axis: int(self._generator.integers(2, 7)) for axis in repeated}
        more = {port.name: int(self._generator.integers(3)) for port in self._required}
        yield equal | {axis: equal[axis] + more[axis[0]] for axis in repeated}
        for size in (6, 1, 1, 0):
            yield equal | {self._pick(repeated): size}
        yield equal | dict.fromkeys(repeated, 1) | {self._pick(repeated): 3}
        for sizes in ((0, 2, 3), (0, 1, 2), (1, 2)):
            yield {axis: self._pick(sizes) for axis in equal}

    def roomy(self):
        """With more elements, so that more of them lie at a step."""
        sizes = _sizes(self._required, _ROOMY_SIZES)
        return self._feed("ordinary", self._required, sizes, self._signed)

    def of_delicate_values(self, like):
        """Of the sizes of a feed that ran."""
        makers = [
            *[("on a grid", self._on_a_grid)] * 3,
            *[("near a constant", self._near_a_constant)] * 3,
            ("zeros", lambda _, a: self._mixed(a, (0.0, -0.0, -0.0), 0.7)),
            ("of any magnitude", lambda _, a: a * 10 ** self._generator.uniform(-6, 4, a.shape)),
            ("NaN", lambda _, a: self._mixed(a, (np.nan,), 0.3)),
            ("special", lambda _, a: self._mixed(a, _SPECIAL, 0.2)),
            ("huge", lambda _, a: self._mixed(a, _SPECIAL + _HUGE, 0.3)),
        ]
        floats = [name for name, array in like.arrays.items() if array.dtype.kind == "f"]
        masks = {name: array for name, array in like.arrays.items() if array.dtype.kind == "b"}
        for kind, make in makers if floats else ():
            with np.errstate(over="ignore"):
                made = {
                    n: np.asarray(make(n, like.arrays[n]), like.arrays[n].dtype) for n in floats
                }
            made |= {n: np.asarray(self._unsigned(a.shape, a.dtype)) for n, a in masks.items()}
            yield Feed(kind, like.arrays | made, like.sizes_by_name)
        if integers := [name for name, array in like.arrays.items() if array.dtype.kind == "i"]:
            large = {name: np.asarray(like.arrays[name] * _LARGE_INTEGER) for name in integers}
            yield Feed("large integers", like.arrays | large, like.sizes_by_name)
        for name in floats[:4]:
            array = like.arrays[name].copy()
            if array.size:
                array.flat[self._generator.integers(array.size)] = np.nan
                yield Feed("one NaN", like.arrays | {name: array}, like.sizes_by_name)

    def _feed(self, kind, ports, sizes, values):
        arrays, by_name = {}, defaultdict(set)
        for port in ports:
            shape = [sizes.get((port.name, i), dim.dim_value) for i, dim in enumerate(_dims(port))]
            arrays[port.name] = np.asarray(values(shape, _dtype(port)), _dtype(port))
        for axis, name in _names(ports).items():
            by_name[name].add(sizes[axis])
        return Feed(kind, arrays, by_name)

    def _pick(self, options):
        return options[self._generator.integers(len(options))]

    def _unsigned(self, shape, dtype, least=0):
        if dtype.kind == "f":
            return self._generator.normal(0, 2, shape)
        if dtype.kind == "b":
            return self._generator.random(shape) < 0.5
        if dtype == np.uint8:
            return self._generator.integers(0, 256, shape)
        return self._generator.integers(least, 4, shape)

    def _signed(self, shape, dtype):
        return self._unsigned(shape, dtype, -3 if dtype.kind == "i" else 0)

    def _on_a_grid(self, name, array):
        """Pixels, prices and counts: what arithmetic turns into whole numbers again."""
        grids = _GRIDS[self._generator.integers(len(_GRIDS), size=array.shape)]
        count, divisor, shift = np.moveaxis(grids, -1, 0)
        return np.floor(self._generator.random(array.shape) * count) / divisor + shift

    def _near_a_constant(self, name, array):
        """A large offset with a small spread, or with none. Mostly one that the input meets."""
        met = {other for node in self._nodes if name in node.input for other in node.input}
        centres = [values for other, values in self._constants.items() if other in met]
        if not centres or self._generator.random() < 0.3:
            centres = [*self._constants.values(), np.array(1000.0)]
        centre = self._pick(centres)
        try:
            centre = np.broadcast_to(centre, array.shape)
        except ValueError:
            centre = self._pick(centre.ravel())
        spread = self._pick((0, 2e-6, 2e-6, 1e-4, 1e-2))
        return self._pick((1, 1, 1, -1)) * centre * self._generator.normal(1, spread, array.shape)

    def _mixed(self, array, numbers, share):
        is_replaced = self._generator.random(array.shape) < share
        return np.where(is_replaced, self._generator.choice(numbers, array.shape), array)


def _constants(graph):
    """The floats, without masks and missing limits, which no data is near."""
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        if node.op_type == "Constant" and node.attribute[0].HasField("t"):
            tensors[node.output[0]] = node.attribute[0].t
    arrays = {name: numpy_helper.to_array(tensor) for name, tensor in tensors.items()}
    floats = {n: a.astype(np.float64) for n, a in arrays.items() if a.dtype.kind == "f" and a.size}
    return {name: array for name, array in floats.items() if np.all(np.abs(array) < 1e9)}


def _dtype(port):
    return helper.tensor_dtype_to_np_dtype(port.type.tensor_type.elem_type)


def _dims(port):
    return port.type.tensor_type.shape.dim


def _names(ports):
    """The name of each dynamic axis. One without a name is named by its place."""
    return {
        (port.name, index): dim.dim_param or (port.name, index)
        for port in ports
        for index, dim in enumerate(_dims(port))
        if not dim.HasField("dim_value")
    }


def _sizes(ports, row):
    by_name = {}
    return {
        axis: by_name.setdefault(name, int(row[len(by_name) % len(row)]))
        for axis, name in _names(ports).items()
    }
