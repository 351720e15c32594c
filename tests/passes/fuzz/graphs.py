"""Generates a graph from a number. The same number always gives the same graph."""

from contextlib import suppress
from functools import cache
from random import Random

import numpy as np
from onnx import ModelProto, helper, shape_inference

from graphwright.core import dtypes
from graphwright.core.io.load import load
from graphwright.core.shapes.fact import NOTHING_KNOWN
from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.rules.catalogue import BUILT_IN
from graphwright.runtime.kernels import newest_runtime_opset
from graphwright.tests.models import model_from
from graphwright.tests.passes.fuzz import (
    attention_patterns,
    delicate_patterns,
    layout_patterns,
    numeric_patterns,
)
from graphwright.tests.passes.fuzz.mutations import MUTATIONS, SETTINGS
from graphwright.tests.passes.fuzz.sketch import Sketch

_ANY_TYPE = (
    *layout_patterns.PATTERNS,
    *numeric_patterns.FOR_ANY_TYPE * 2,
    *delicate_patterns.FOR_ANY_TYPE * 2,
)
_PATTERNS = (
    *_ANY_TYPE,
    *numeric_patterns.FOR_FLOATS * 2,
    *delicate_patterns.FOR_FLOATS * 3,
    *attention_patterns.PATTERNS * 3,
)
_EXAMPLES = {rule.name: rule.example for rule in BUILT_IN}
_TYPES = (*[dtypes.FLOAT] * 12, dtypes.FLOAT16, dtypes.DOUBLE, dtypes.INT32, dtypes.INT64)
_OPSETS = (*range(7, newest_runtime_opset() + 1), 11, 13, 13, 17, 18, 18, 21, 23, 23, 23, 23, 24)
_SHARE_IN_A_SETTING = 0.3
_SHARE_BEFORE_A_STEP = 0.1


def generate(number):
    """A plain graph, and the same computation in the setting in which it is optimized.

    Both are ModelProtos. None means that the mutations left an output without a type.
    """
    random = Random(number)
    example, patterns, mutations = random.choice(
        [("", (1, 3), 0), ("", (1, 4), 2), (random.choice(list(_EXAMPLES)), (0, 1), 3)]
    )
    with np.errstate(all="ignore"):
        chosen = random.choices(_PATTERNS, k=random.randint(*patterns))
        plain = _sketch(example, chosen, random).proto()
        for mutate in random.choices(MUTATIONS, k=random.randint(0, mutations)):
            with suppress(IndexError, ValueError, OverflowError):  # It found nothing to change.
                mutate(plain, random)
    if not declare_outputs(plain):
        return None
    if random.random() > _SHARE_IN_A_SETTING:
        return plain, plain
    placed = ModelProto()
    placed.CopyFrom(plain)
    random.choice(SETTINGS)(placed, random)
    return plain, placed


def _sketch(example, patterns, random):
    """`example` names the rule whose example the graph starts with, if any."""
    if example:
        sketch = Sketch(_example(example), dtypes.FLOAT, random)
        x = sketch.outputs.pop()
        sketch.dtype = sketch.facts[x].dtype or dtypes.FLOAT
    else:
        wants_attention = patterns[0] in attention_patterns.PATTERNS
        empty = _empty(random.choice((17, 23, 23, 24, 25) if wants_attention else _OPSETS))
        dtype = random.choice(_TYPES)
        is_fit = patterns[0] in _ANY_TYPE or dtype in dtypes.FLOATS
        sketch = Sketch(empty, dtype if is_fit else dtypes.FLOAT, random)
        x = sketch.input()
    if random.random() < _SHARE_BEFORE_A_STEP:
        patterns = [*patterns, delicate_patterns.step]
    for pattern in patterns:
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
