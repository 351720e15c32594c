"""float16: which nodes may have it, and the form that they then take.

float16 ends at 65,504, and has no whole numbers to spare beyond 2,048. A processor without
float16 kernels computes in float32 and hides both faults, so measuring the error is not enough.
The nodes that could meet them on a GPU are ruled out beforehand, by what flows through them.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np
from onnx import defs

from graphwright.core import dtypes, operators
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.names import Namer
from graphwright.core.shapes.fact import Fact
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.scope import HEAVY, ONLY_SMALLER, Scope
from graphwright.passes.precision.stitch import LoweredUnit, Stitcher
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.probe import largest_magnitude, with_probes

LARGEST_SAFE = 65504 / 2
"""Other inputs may give larger values than the samples did."""
_MASK = 1e4
"""Models mask scores with -10,000, or with something larger still."""
_EPSILON = 1e-6
"""Below this, float16 keeps four bits of a number or fewer."""
_SMALLEST_WEIGHTS = 256

_MOVING = operators.RESHAPING | {
    *("Cast", "CastLike", "Concat", "Expand", "Gather", "Identity", "Pad", "Slice", "Split"),
    *("Tile", "Transpose", "Trilu", "ScatterND", "Where"),
}
_ARITHMETIC = _MOVING | {"Add", "Div", "Max", "Min", "Mul", "Neg", "Sub", "Sum"}
_CARRY_EPSILON = frozenset({"Add", "Clip", "Expand", "Max", "Sqrt"})
_ROUNDING = frozenset({"Ceil", "Clip", "CumSum", "Floor", "ReduceSum", "Round"})
_NEVER = operators.CONTROL_FLOW | operators.RANDOM | {"Range", "Dropout"}


def float16_scope(model: Model, facts: Mapping[str, Fact]) -> Scope:
    data = _data_tensors(model, facts)
    hazards = {**_index_arithmetic(model), **_extreme_constants(model)}
    units, reasons = {}, {}
    for node in model.graph.nodes:
        if data.isdisjoint(node.outputs):
            continue
        if node.id in hazards:
            reasons[node.id] = hazards[node.id]
        elif narrowed(node, model, facts)[1]:
            units[node.id] = (node,)
        else:
            reasons[node.id] = "it has no float16 form"
    return Scope(units, {unit: unit for unit in units}, reasons)


def narrowed(node: Node, model: Model, facts: Mapping[str, Fact]) -> tuple[list[int], list[int]]:
    """The places of the inputs, and of the outputs, that would be float16."""
    schema = operators.schema_of(node.op, model.opset) if node.is_standard else None
    if schema is None or node.op in _NEVER:
        return [], []
    allowing = {
        constraint.type_param_str
        for constraint in schema.type_constraints
        if "tensor(float16)" in constraint.allowed_type_strs
    }
    inputs = dict(_float_places(node.inputs, schema.inputs, facts))
    outputs = dict(_float_places(node.outputs, schema.outputs, facts))
    kinds = allowing.intersection(inputs.values(), outputs.values())
    if node.op == "BatchNormalization":  # Its kernels want the statistics in the data's type.
        kinds = allowing
    return (
        [place for place, kind in inputs.items() if kind in kinds],
        [place for place, kind in outputs.items() if kind in kinds],
    )


def _float_places(
    names: tuple[str, ...],
    formals: Sequence[defs.OpSchema.FormalParameter],
    facts: Mapping[str, Fact],
) -> Iterator[tuple[int, str]]:
    for place, name in enumerate(names):
        if name and facts[name].dtype == dtypes.FLOAT:
            yield place, formals[min(place, len(formals) - 1)].type_str


def _data_tensors(model: Model, facts: Mapping[str, Fact]) -> set[str]:
    """Floats that come of a float input or of weights. Others hold masks, sizes or positions."""
    data = {port.name for port in model.required_inputs if port.dtype == dtypes.FLOAT}
    for node in model.graph.nodes:
        weights = (model.constants[name] for name in node.inputs if name in model.constants)
        is_layer = node.op in HEAVY | ONLY_SMALLER | {"Transpose"} and any(
            tensor.rank >= 2 and tensor.size >= _SMALLEST_WEIGHTS for tensor in weights
        )
        if is_layer or node.bodies or not data.isdisjoint(node.inputs):
            data.update(n for n in node.outputs if n and facts[n].dtype == dtypes.FLOAT)
    return data


def _extreme_constants(model: Model) -> dict[NodeId, str]:
    """Follows each mask and each epsilon to the node that uses it up, such as a Softmax."""
    huge: set[str] = set()
    tiny: set[str] = set()
    fills = {
        node.output: node.attributes["value"]
        for node in model.graph.nodes
        if node.op == "ConstantOfShape" and "value" in node.attributes
    }
    for name, tensor in {**model.constants, **fills}.items():
        if tensor.dtype in dtypes.FLOATS and tensor.size:
            largest = _largest_magnitude(tensor)
            if not largest < _MASK:
                huge.add(name)
            elif 0 < largest < _EPSILON and tensor.size == 1:
                tiny.add(name)
    found = {}
    for node in model.graph.nodes:
        if not huge.isdisjoint(node.inputs):
            found[node.id] = "it meets a mask, or another constant too large for float16"
            if node.op in _ARITHMETIC and node.op != "Div":
                huge.update(filter(None, node.outputs))
        elif not tiny.isdisjoint(node.inputs):
            found[node.id] = "it relies on a constant too small for float16"
            if node.op in _CARRY_EPSILON:
                tiny.update(filter(None, node.outputs))
    return found


def _largest_magnitude(tensor: Tensor) -> float:
    return float(np.max([np.abs(block).max() for block in _blocks(tensor)]))


def _blocks(tensor: Tensor) -> Iterator[dtypes.Array]:
    if tensor.rank and tensor.size:
        return (tensor.rows(start, stop) for start, stop in tensor.row_blocks())
    return iter([tensor.numpy()])


def _index_arithmetic(model: Model) -> dict[NodeId, str]:
    """Works back from where a float becomes an integer, a count or a scale of Resize."""
    exact: set[str] = set()
    found = {}
    for node in reversed(model.graph.nodes):
        if node.op in _ARITHMETIC | _ROUNDING and not exact.isdisjoint(node.outputs):
            found[node.id] = "it computes an index or a size"
            exact.update(filter(None, node.inputs))
        elif node.op == "Cast" and node.attributes.get("to") in (dtypes.INT32, dtypes.INT64):
            exact.add(node.inputs[0])
        elif node.op == "Range":
            exact.update(filter(None, node.inputs))
        elif node.op == "Resize":
            exact.update(filter(None, node.inputs[1:]))
    return found


def overflowing(
    model: Model, scope: Scope, facts: Mapping[str, Fact], feeds: Sequence[Feed]
) -> dict[NodeId, str]:
    """The nodes that read or write a value too large for float16, on some of these inputs."""
    watched = {}
    for unit, (node,) in scope.units.items():
        inputs, outputs = narrowed(node, model, facts)
        names = [node.inputs[place] for place in inputs] + [node.outputs[p] for p in outputs]
        watched[unit] = [name for name in names if name not in model.constants]
    peaks = _peaks(model, dict.fromkeys(chain(*watched.values())), feeds)
    return {
        unit: f"{name!r} reaches {peaks[name]:.3g}, which is too near the end of float16"
        for unit, names in watched.items()
        for name in names
        if peaks[name] > LARGEST_SAFE
    }


def _peaks(model: Model, names: Iterable[str], feeds: Sequence[Feed]) -> dict[str, float]:
    probed = with_probes(model, dict.fromkeys(names, largest_magnitude))
    peaks = dict.fromkeys(probed.output_of, 0.0)
    for found in probed.run(feeds, "Looking for values too large for float16"):
        peaks = {name: found[name].max(initial=peak) for name, peak in peaks.items()}
    return peaks


def float16_form(stitcher: Stitcher, node: Node, facts: Mapping[str, Fact]) -> LoweredUnit:
    """The node between Casts, with its weights stored in float16."""
    model = stitcher.model
    narrow_inputs, narrow_outputs = narrowed(node, model, facts)
    names = Namer((*node.inputs, *node.outputs))
    inputs, outputs = list(node.inputs), list(node.outputs)
    before, after, weights = [], [], {}
    for place in narrow_inputs:
        name = node.inputs[place]
        inputs[place] = names.fresh(f"{name}_float16")
        if tensor := model.constants.get(name):
            weights[inputs[place]] = Tensor.of_blocks(dtypes.FLOAT16, tensor.shape, _blocks(tensor))
        else:
            before.append(_cast(name, inputs[place], dtypes.FLOAT16))
    for place in narrow_outputs:
        outputs[place] = names.fresh(f"{node.outputs[place]}_float16")
        after.append(_cast(outputs[place], node.outputs[place], dtypes.FLOAT))
    narrow = replace(node, inputs=tuple(inputs), outputs=tuple(outputs))
    return stitcher.adopt((node,), [*before, narrow, *after], weights)


def _cast(source: str, result: str, dtype: int) -> Node:
    return Node(-1, "Cast", (source,), (result,), {"to": dtype})
