"""The Hypothesis strategy. It draws a recipe, which is short and rebuilds one graph exactly."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from random import Random

import numpy as np
from hypothesis import strategies as st
from onnx import helper, shape_inference

from graphwright.core import dtypes
from graphwright.core.io.load import load
from graphwright.core.run.kernels import newest_runtime_opset
from graphwright.core.shapes.fact import NOTHING_KNOWN
from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.tests.models import model_from
from graphwright.tests.passes.fuzz import attention_patterns, layout_patterns, numeric_patterns
from graphwright.tests.passes.fuzz.mutations import MUTATIONS, SETTINGS
from graphwright.tests.passes.fuzz.sketch import Sketch

_ANY_TYPE = (*layout_patterns.PATTERNS, *numeric_patterns.FOR_ANY_TYPE * 2)
_PATTERNS = (*_ANY_TYPE, *numeric_patterns.FOR_FLOATS * 2, *attention_patterns.PATTERNS * 3)
_BY_NAME = {function.__name__: function for function in (*_PATTERNS, *MUTATIONS, *SETTINGS)}
_EXAMPLES = {rule.name: rule.example for rule in BUILT_IN}
_TYPES = (*[dtypes.FLOAT] * 12, dtypes.FLOAT16, dtypes.DOUBLE, dtypes.INT32, dtypes.INT64)
_OPSETS = (*range(7, newest_runtime_opset() + 1), 11, 13, 13, 17, 18, 18, 21, 23, 23, 23, 23, 24)


@dataclass(frozen=True)
class Recipe:
    seed: int
    example: str = ""
    """The rule whose example the graph starts with, if any."""
    patterns: tuple[str, ...] = ()
    mutations: tuple[str, ...] = ()
    setting: str = ""

    def build(self):
        """The ModelProto, or None if the mutations broke it beyond typing its outputs."""
        random = Random(repr(self))
        with np.errstate(all="ignore"):
            model = self._sketch(random).proto()
            for name in self.mutations:
                with suppress(IndexError, ValueError, OverflowError):  # It found nothing to change.
                    _BY_NAME[name](model, random)
        if not declare_outputs(model):
            return None
        if self.setting:
            _BY_NAME[self.setting](model, random)
        return model

    def _sketch(self, random):
        if self.example:
            sketch = Sketch(_example(self.example), dtypes.FLOAT, random)
            x = sketch.outputs.pop()
            sketch.dtype = sketch.facts[x].dtype or dtypes.FLOAT
        else:
            wants_attention = _BY_NAME[self.patterns[0]] in attention_patterns.PATTERNS
            empty = _empty(random.choice((17, 23, 23, 24) if wants_attention else _OPSETS))
            sketch = Sketch(empty, random.choice(_TYPES), random)
            x = sketch.input()
        for pattern in map(_BY_NAME.get, self.patterns):
            if pattern in _ANY_TYPE or sketch.dtype in dtypes.FLOATS:
                x = sketch.attempt(pattern, x)
        sketch.outputs.append(x)
        return sketch


@cache
def _example(name):
    return _EXAMPLES[name].model()


@cache
def _empty(opset):
    return model_from("g () => () {}", opset)


def declare_outputs(model):
    """The checker wants a type and a rank. Returns whether every output got them."""
    graph = model.graph
    if not graph.node or not graph.output:
        return False
    facts = infer_shapes(load(model))
    for index, port in enumerate(list(graph.output)):
        fact = facts.get(port.name, NOTHING_KNOWN)
        dtype = fact.dtype or _type_by_onnx(model, index)
        if fact.rank is None:
            _hand_out_flat(graph, port)
        rank = 2 if fact.rank is None else fact.rank
        port.type.CopyFrom(helper.make_tensor_type_proto(dtype, [None] * rank))
    return all(port.type.tensor_type.elem_type for port in graph.output)


def _hand_out_flat(graph, port):
    """For a tensor of unknown rank: its elements as one row, and its shape."""
    name, port.name = port.name, f"{port.name}_flat"
    graph.node.append(helper.make_node("Flatten", [name], [port.name], axis=0))
    graph.node.append(helper.make_node("Shape", [name], [f"{name}_shape"]))
    graph.output.append(helper.make_tensor_value_info(f"{name}_shape", dtypes.INT64, [None]))


def _type_by_onnx(model, index):
    """Only ONNX follows tensors through sequences."""
    with suppress(shape_inference.InferenceError):
        return shape_inference.infer_shapes(model).graph.output[index].type.tensor_type.elem_type
    return dtypes.UNKNOWN


def _names(functions):
    return st.sampled_from([function.__name__ for function in functions])


def _some(functions, least, most):
    return st.lists(_names(functions), min_size=least, max_size=most).map(tuple)


_seeds = st.integers(0, 1 << 32)
_settings = st.just("") | _names(SETTINGS)
recipes = st.one_of(
    st.builds(Recipe, _seeds, patterns=_some(_PATTERNS, 1, 3)),
    st.builds(
        Recipe,
        _seeds,
        patterns=_some(_PATTERNS, 1, 4),
        mutations=_some(MUTATIONS, 0, 2),
        setting=_settings,
    ),
    st.builds(
        Recipe,
        _seeds,
        example=st.sampled_from(list(_EXAMPLES)),
        patterns=_some(_PATTERNS, 0, 1),
        mutations=_some(MUTATIONS, 0, 3),
        setting=_settings,
    ),
)
