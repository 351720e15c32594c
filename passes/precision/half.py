"""float16: which nodes may have it, and the form that they then take.

float16 ends at 65,504, and has no whole numbers to spare beyond 2,048. A processor without
float16 kernels computes in float32 and hides both faults, so measuring the error is not enough.
The nodes that could meet them on a GPU are ruled out beforehand, by what flows through them.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import chain

import numpy as np
from onnx import defs

from graphwright.core import dtypes, operators
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.shapes.fact import Fact
from graphwright.core.tensor import Tensor
from graphwright.passes.precision.branches import probe_branches
from graphwright.passes.precision.drafts import PieceDraft
from graphwright.passes.precision.scope import HEAVY, ONLY_SMALLER, Scope
from graphwright.passes.precision.stitch import LoweredUnit, Stitcher
from graphwright.passes.precision.stored import StoredWeight, by_name, layer_nodes, stored_weights
from graphwright.runtime.inputs.supplied import Feed
from graphwright.runtime.probe import largest_magnitude

LARGEST_SAFE = 65504 / 2
"""Other inputs may give larger values than the samples did."""
_MASK = 1e4
"""Models mask scores with -10,000, or with something larger still."""
_POSITIVE_MASK = 1e6
_EPSILON = 1e-6
"""Below this, float16 keeps four bits of a number or fewer."""
_SMALLEST_WEIGHTS = 256

_MOVING = operators.RESHAPING | {
    *("Cast", "CastLike", "Concat", "Expand", "Gather", "Identity", "Pad", "Slice", "Split"),
    *("Tile", "Transpose", "Trilu", "ScatterND", "Where"),
}
_ARITHMETIC = _MOVING | {"Add", "Div", "Max", "Min", "Mul", "Neg", "Sub", "Sum"}
_CARRY_MASK = _MOVING | {"Add", "Mul", "Neg", "Sub", "Sum"}
_CARRY_EPSILON = frozenset({"Add", "Clip", "Expand", "Max", "Sqrt"})
_ROUNDING = frozenset({"Ceil", "Clip", "CumSum", "Floor", "ReduceSum", "Round"})
_NEVER = operators.CONTROL_FLOW | operators.RANDOM | {"Range", "Dropout"}


def float16_weights(model: Model) -> list[StoredWeight]:
    """Those that float16 can hold."""
    weights = stored_weights(model, convolutions=True)
    floats = (weight for weight in weights if weight.tensor.dtype == dtypes.FLOAT)
    return [weight for weight in floats if _largest_magnitude(weight.tensor) < _MASK]


def float16_scope(
    model: Model, facts: Mapping[str, Fact], weights: Iterable[StoredWeight]
) -> Scope:
    data, stored = _data_tensors(model, facts), by_name(weights)
    hazards = {**_index_arithmetic(model), **_extreme_constants(model)}
    units, reasons = {}, {}
    for node in layer_nodes(model):
        if data.isdisjoint(node.outputs) or node.output in stored:
            continue
        if is_in_loop(model, node):
            reasons[node.id] = "it lies in a Loop or Scan, where overflow cannot be looked for"
        elif node.id in hazards:
            reasons[node.id] = hazards[node.id]
        elif narrowed(node, model, facts)[1]:
            units[node.id] = (node,)
        else:
            reasons[node.id] = "it has no float16 form"
    return Scope(units, {unit: unit for unit in units}, reasons)


def is_in_loop(model: Model, node: Node) -> bool:
    while owner := model.owners.get(node.graph):
        if owner.op != "If":
            return True
        node = owner
    return False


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
    for node in layer_nodes(model):
        weights = (model.constants[name] for name in node.inputs if name in model.constants)
        is_layer = node.op in HEAVY | ONLY_SMALLER | {"Transpose"} and any(
            tensor.rank >= 2 and tensor.size >= _SMALLEST_WEIGHTS for tensor in weights
        )
        if is_layer or node.bodies or not data.isdisjoint(node.inputs):
            data.update(n for n in node.outputs if n and facts[n].dtype == dtypes.FLOAT)
    return data


def _stored_values(model: Model) -> dict[str, Tensor]:
    fills = {
        node.output: node.attributes["value"]
        for node in layer_nodes(model)
        if node.op == "ConstantOfShape" and "value" in node.attributes
    }
    return {**model.constants, **fills}


def _returned(model: Model, node: Node) -> Iterator[tuple[str, str]]:
    """Each result of the branches of an If, with the output that it becomes."""
    if node.op == "If":
        for body in node.bodies.values():
            results = (port.name for port in model.graphs[body].outputs)
            yield from zip(results, node.outputs, strict=False)


def masked_tensors(model: Model) -> set[str]:
    """Those that a mask's constant can reach at full size, whether or not some sample shows it."""
    masked = set()
    operands = {name for n in layer_nodes(model) if n.op in _CARRY_MASK for name in n.inputs}
    for name, tensor in _stored_values(model).items():
        if name in operands and tensor.dtype in dtypes.FLOATS and _holds_a_mask(tensor):
            masked.add(name)
    for node in layer_nodes(model):
        masked.update(outer for inner, outer in _returned(model, node) if inner in masked)
        is_to_integers = node.op == "Cast" and node.attributes.get("to") not in dtypes.FLOATS
        values = node.inputs[:1] if node.op == "CastLike" else node.inputs
        if node.op in _CARRY_MASK and not is_to_integers and not masked.isdisjoint(values):
            masked.update(filter(None, node.outputs))
    return masked


def _holds_a_mask(tensor: Tensor) -> bool:
    """A large positive number is as likely to be a unit, such as 32,768 for sound."""
    blocks = (block.astype(np.float64) for block in _blocks(tensor))
    return any(((block <= -_MASK) | (block >= _POSITIVE_MASK)).any() for block in blocks)


def _extreme_constants(model: Model) -> dict[NodeId, str]:
    """Follows each mask and each epsilon to the node that uses it up, such as a Softmax."""
    huge: set[str] = set()
    tiny: set[str] = set()
    for name, tensor in _stored_values(model).items():
        if tensor.dtype in dtypes.FLOATS and tensor.size:
            largest = _largest_magnitude(tensor)
            if not largest < _MASK:
                huge.add(name)
            elif 0 < largest < _EPSILON and tensor.size == 1:
                tiny.add(name)
    found = {}
    for node in layer_nodes(model):
        for inner, outer in _returned(model, node):
            for kind in (huge, tiny):
                if inner in kind:
                    kind.add(outer)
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
    for node in reversed(list(layer_nodes(model))):
        exact.update(inner for inner, outer in _returned(model, node) if outer in exact)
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
    probes = dict.fromkeys(names, largest_magnitude)
    peaks = dict.fromkeys(probes, 0.0)
    for found in probe_branches(model, probes, feeds, "Looking for values too large for float16"):
        peaks.update({name: peak.max(initial=peaks[name]) for name, peak in found.items()})
    return peaks


class Float16Forms:
    def __init__(
        self,
        stitcher: Stitcher,
        facts: Mapping[str, Fact],
        weights: Mapping[str, StoredWeight],
        weight_only: Collection[NodeId],
    ) -> None:
        self._stitcher, self._facts = stitcher, facts
        self._weights, self._weight_only = weights, weight_only
        self._narrow = cache(_in_float16)

    def make(self, node: Node) -> LoweredUnit:
        """The node between Casts, with its weights stored in float16."""
        model, draft = self._stitcher.model, PieceDraft(self._stitcher, node)
        narrow_inputs, narrow_outputs = narrowed(node, model, self._facts)
        if node.id in self._weight_only:
            narrow_inputs, narrow_outputs = [], []
        inputs = list(node.inputs)
        for place, name in enumerate(node.inputs):
            if weight := self._weights.get(name):
                stored = draft.store(f"{weight.name}_float16", self._narrow(weight.tensor))
                inputs[place] = draft.turned(stored, weight.names[weight.name], weight.names[name])
                if place not in narrow_inputs:
                    inputs[place] = draft.add("Cast", inputs[place], to=dtypes.FLOAT)
            elif place in narrow_inputs and name in model.constants:
                inputs[place] = draft.store(f"{name}_float16", self._narrow(model.constants[name]))
            elif place in narrow_inputs:
                inputs[place] = draft.add("Cast", name, to=dtypes.FLOAT16)
        outputs = draft.repeat(inputs, narrow_outputs)
        for place in narrow_outputs:
            draft.add("Cast", outputs[place], to=dtypes.FLOAT)
            draft.deliver(place)
        return draft.piece()


def _in_float16(tensor: Tensor) -> Tensor:
    return Tensor.of_blocks(dtypes.FLOAT16, tensor.shape, _blocks(tensor))
