"""Checkers, which restate what a cut and a mixed model are. They share no logic with the search."""

from collections.abc import Collection, Iterator, Mapping

from onnx import TensorProto

from graphwright.analysis.violations import Violation
from graphwright.core import dtypes
from graphwright.core.model import Model, NodeId
from graphwright.core.shapes.infer import infer_shapes
from graphwright.passes.precision.stored import layer_nodes

_NARROW = frozenset({dtypes.FLOAT16, TensorProto.UINT8, TensorProto.INT8, TensorProto.INT16})
_CODES = frozenset({TensorProto.UINT4, TensorProto.UINT8, TensorProto.INT8})


def check_split(
    depths: Mapping[NodeId, int], side: str, depth: int, low: Collection[NodeId]
) -> Iterator[Violation]:
    """A front cut keeps precise exactly the nodes up to its depth; a back cut, those from it on."""
    for node, own in depths.items():
        is_precise = own == depth or (own < depth) == (side == "front")
        if is_precise and node in low:
            yield Violation(node, f"lies at depth {own}, on the precise side, but is lowered")
        if not is_precise and node not in low:
            yield Violation(node, f"lies at depth {own}, beyond the cut, but is kept precise")


def check_best_cut(
    errors: Mapping[int, float], limit: float, side: str, depth: int
) -> Iterator[Violation]:
    """A cut must be measured and be within the limit, and none that keeps less precise may be.

    `errors` has the error of each measured cut on that side, by depth.
    """
    subject = f"the {side} cut at {depth}"
    if depth not in errors:
        yield Violation(subject, "was never measured")
    elif errors[depth] > limit:
        yield Violation(subject, f"has the error {errors[depth]:.3g}, above {limit:.3g}")
    for other, error in sorted(errors.items()):
        keeps_less = other < depth if side == "front" else other > depth
        if keeps_less and error <= limit:
            yield Violation(subject, f"keeps too much precise: the cut at {other} is enough")


def check_rounded_model(
    before: Model, after: Model, changed: Collection[NodeId]
) -> Iterator[Violation]:
    """The interface is the same, the `changed` nodes read integer weights, and no other differs."""
    yield from _check_interface(before, after)
    new_weights = after.constants.keys() - before.constants.keys()
    rounded = {name for name in new_weights if after.constants[name].dtype in _CODES}
    for node in layer_nodes(after):
        old, is_rounded = before.nodes.get(node.id), not rounded.isdisjoint(node.inputs)
        if old is None:
            rounded.update(node.outputs if is_rounded else ())
        elif node.id not in changed:
            if (node.op, node.inputs, node.outputs) != (old.op, old.inputs, old.outputs):
                yield Violation(node.id, "was to keep its precision, but has changed")
        elif not is_rounded or node.outputs != old.outputs:
            yield Violation(node.id, "was to compute the same tensor from rounded weights")


def check_mixed_model(
    before: Model, after: Model, changed: Collection[NodeId]
) -> Iterator[Violation]:
    """The interface is the same, the `changed` nodes lost their float form, and no other did."""
    yield from _check_interface(before, after)
    facts = infer_shapes(after)
    narrow = {name for name, fact in facts.items() if fact.dtype in _NARROW}
    for node in layer_nodes(after):
        is_widening = node.op in ("Cast", "Mul") and node.id not in before.nodes
        if node.op == "DequantizeLinear" or (is_widening and node.inputs[0] in narrow):
            narrow.add(node.output)
        is_rounding = node.op in ("QuantizeLinear", "DynamicQuantizeLinear")
        if is_rounding and facts[node.inputs[0]].dtype not in (dtypes.FLOAT, dtypes.UNKNOWN):
            yield Violation(node.id, "quantizes something other than floats")
    for old in layer_nodes(before):
        new = after.nodes.get(old.id)
        if new is None:
            continue  # Integer operators took its place, or nothing reads it any more.
        weights = [
            (before.constants[name], after.constants.get(now))
            for name, now in zip(old.inputs, new.inputs, strict=True)
            if name in before.constants
        ]
        keeps_weights = all(now is was for was, now in weights)
        if old.id not in changed and not (keeps_weights and new.outputs == old.outputs):
            yield Violation(old.id, "was to keep its precision, but has changed")
        if old.id in changed and narrow.isdisjoint(new.inputs):
            yield Violation(old.id, "was to be lowered, but reads only floats")


def _check_interface(before: Model, after: Model) -> Iterator[Violation]:
    for kind in ("inputs", "outputs"):
        if getattr(before.graph, kind) != getattr(after.graph, kind):
            yield Violation(f"the model's {kind}", "are not what they were")
