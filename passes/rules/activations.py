"""Fuses spelt-out activation functions into their standard operators."""

import math
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from graphwright.core.dtypes import Array
from graphwright.core.model import Node
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.compute import reduced_axes
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.affine import SMALL_TERM, require_no_cancellation
from graphwright.passes.rules.expressions import (
    Product,
    is_polynomial,
    plus_number,
    polynomial,
    product_at,
)
from graphwright.passes.rules.matching import (
    SOFTMAX_ON_ONE_AXIS,
    can_fuse,
    clip_limits,
    either_way,
    is_close,
    with_constant,
)
from graphwright.runtime.kernels import runtime_can_run

_TANH_SCALE = math.sqrt(2 / math.pi)
_GELU_FORMS = {
    "Erf": ("none", {1: math.sqrt(0.5)}),
    "Tanh": ("tanh", {1: _TANH_SCALE, 3: _TANH_SCALE * 0.044715}),
}


def _gated(graph: GraphView, node: Node) -> Iterator[tuple[Product, str, str]]:
    """Each way of reading the node as x times a gate times something else."""
    if can_fuse(graph, node.output):
        product = product_at(graph, node)
        for x, gate in permutations(dict.fromkeys(product.factors), 2):
            yield product, x, gate


@rule(
    root=["Mul", "Div"],
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N] x",
        constants="float root = {1.4142135}, float one = {1}, float half = {0.5}",
        before="a = Div(x, root)  e = Erf(a)  g = Add(e, one)  m = Mul(x, g)  y = Mul(m, half)",
        after="y = Gelu(x)",
        opset=20,
    ),
)
def fuse_gelu(node: Node, graph: GraphView) -> Proposal:
    """`x/2 * (1 + erf(x/√2))` is Gelu, and so is its form with tanh, which keeps that form.

    The factors may come in any order, and every constant is checked.
    """
    for product, x, gate in _gated(graph, node):
        inner, one = plus_number(graph, gate)
        curve = graph.producer(inner, *_GELU_FORMS)
        if curve is None or one != 1 or polynomial(graph, curve.inputs[0], x) is None:
            continue
        form, argument = _GELU_FORMS[curve.op]
        if not is_polynomial(graph, curve.inputs[0], x, argument):
            return Decline("it looks like GELU, but its constants are not those of GELU")
        if product.coefficient == 0.5:
            gelu = op.Gelu(x, approximate=None if form == "none" else form)
            return Replace(node, by=product.times_the_rest(gelu, x, gate), absorbing=[curve])
    return None


@rule(
    root="Gelu",
    priority=Priority.FINAL,
    accuracy="approximate",
    example=Example(
        inputs="float[N] x",
        before="y = Gelu(x)",
        after='y = Gelu<approximate = "tanh">(x)',
        opset=20,
    ),
)
def approximate_gelu(node: Node, graph: GraphView) -> Proposal:
    """Exact GELU becomes its tanh form, for devices without erf. Values move by up to 0.0005."""
    is_exact = node.attributes.get("approximate", "none") == "none"
    return Replace(node, by=rebuilt(node, *node.inputs, approximate="tanh")) if is_exact else None


@rule(
    root=["Mul", "Div"],
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N] x",
        constants="float three = {3}, float zero = {0}, float six = {6}",
        before="p = Add(x, three)  c = Clip(p, zero, six)  m = Mul(x, c)  y = Div(m, six)",
        after="y = HardSwish(x)",
    ),
)
def fuse_hard_swish(node: Node, graph: GraphView) -> Proposal:
    """`x * clip(x + 3, 0, 6) / 6` is HardSwish, and so is x times the matching HardSigmoid."""
    for product, x, gate in _gated(graph, node):
        ramp = graph.producer(gate, "Clip", "HardSigmoid")
        line = polynomial(graph, ramp.inputs[0], x) if ramp else None
        if ramp is None or line is None or not line.keys() <= {0, 1}:
            continue
        height, slope, middle = _ramp(graph, ramp, line.get(1, 0), line.get(0, 0))
        dtype = graph.dtype(x)
        if not (is_close(slope, 1 / 6, dtype) and is_close(middle, 0.5, dtype)):
            return Decline("it looks like HardSwish, but its constants are not 3, 0, 6 and 1/6")
        if is_close(product.coefficient * height, 1, dtype):
            if ramp.op == "Clip":  # Near -3, x + 3 is exact, and x / 6 + 1 / 2 is not.
                graph.sensitivity.require_offset_hidden(gate)
            fused = product.times_the_rest(op.HardSwish(x), x, gate)
            return Replace(node, by=fused, absorbing=[ramp])
    return None


def _ramp(graph: GraphView, node: Node, slope: float, start: float) -> tuple[float, float, float]:
    """The node on `slope * x + start`, as `height * HardSigmoid(x)`: height, alpha and beta."""
    if node.op == "HardSigmoid":
        alpha = node.attributes.get("alpha", 0.2)
        return 1, alpha * slope, alpha * start + node.attributes.get("beta", 0.5)
    low, high = known(clip_limits(graph, node))
    require(low == 0 < high < math.inf)
    return high, slope / high, start / high


@rule(
    root=["Mul", "Div"],
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[N] x",
        constants="float two = {2}, float zero = {0}, float four = {4}",
        before="p = Add(x, two)  c = Clip(p, zero, four)  y = Div(c, four)",
        after="y = HardSigmoid<alpha = 0.25, beta = 0.5>(x)",
    ),
)
def fuse_hard_sigmoid(node: Node, graph: GraphView) -> Proposal:
    """A line that is clipped from 0 to some height, and divided by that height, is HardSigmoid.

    Before opset 14 this is also the shortest form of a hard swish.
    """
    if not can_fuse(graph, node.output):
        return None
    product = product_at(graph, node)
    for gate in product.factors:
        if (clip := graph.producer(gate, "Clip")) is None or product.factors.count(gate) > 1:
            continue
        x, start = plus_number(graph, clip.inputs[0])
        height, alpha, beta = _ramp(graph, clip, 1, start)
        if is_close(product.coefficient * height, 1, graph.dtype(x)):
            require_no_cancellation(graph, node.output, np.array([start, beta]), SMALL_TERM)
            if start:
                graph.sensitivity.require_offset_hidden(gate)
            fused = product.times_the_rest(op.HardSigmoid(x, alpha=alpha, beta=beta), gate)
            return Replace(node, by=fused, absorbing=[clip], only_if_smaller=True)
    return None


@rule(
    root="Mul",
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N] x", before="s = Sigmoid(x)  y = Mul(x, s)", after="y = Swish(x)", opset=24
    ),
)
def fuse_swish(node: Node, graph: GraphView) -> Proposal:
    """`x * sigmoid(alpha * x)` is Swish, also known as SiLU."""
    for x, gate in either_way(node):
        sigmoid = graph.producer(gate, "Sigmoid")
        line = polynomial(graph, sigmoid.inputs[0], x) if sigmoid else None
        if sigmoid and line and line.keys() == {1} and can_fuse(graph, x):
            if runtime_can_run("Swish", graph.opset) is False:
                return Decline(f"ONNX Runtime cannot load Swish in opset {graph.opset}")
            swish = op.Swish(x, alpha=None if line[1] == 1 else line[1])
            return Replace(node, by=swish, absorbing=[sigmoid])
    return None


@rule(
    root="Mul",
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N] x",
        before="s = Softplus(x)  t = Tanh(s)  y = Mul(x, t)",
        after="y = Mish(x)",
    ),
)
def fuse_mish(node: Node, graph: GraphView) -> Proposal:
    """`x * tanh(softplus(x))` is Mish."""
    for x, gate in either_way(node):
        tanh = graph.producer(gate, "Tanh")
        softplus = graph.producer(tanh.inputs[0], "Softplus") if tanh else None
        if tanh and softplus and softplus.inputs[0] == x and can_fuse(graph, x):
            return Replace(node, by=op.Mish(x), absorbing=[tanh, softplus])
    return None


@rule(
    root=["Add", "Sub", "Where", "Max"],
    priority=Priority.MIDDLE,
    example=Example(
        inputs="float[N,2] x",
        constants="float[2] c = {-0.1, -0.2}, float[2] slope = {0.1, 0.2}",
        before="up = Relu(x)  n = Neg(x)  down = Relu(n)  t = Mul(c, down)  y = Add(up, t)",
        after="y = PRelu(x, slope)",
    ),
)
def fuse_prelu(node: Node, graph: GraphView) -> Proposal:
    """`relu(x) + c * relu(-x)` is PRelu with the slope -c, or LeakyRelu if that is one number.

    So are `where(x > 0, x, slope * x)`, and `max(x, slope * x)` for slopes from 0 to 1.
    """
    if len(node.inputs) < 2 or not any(graph.producer(name, "Mul") for name in node.inputs[-2:]):
        return None
    read = _slope_of_sum if node.op in ("Add", "Sub") else _slope_of_choice
    x, slope = known(read(graph, node))
    require(can_fuse(graph, x) and bool(np.isfinite(slope).all()))
    if graph.shape(x) != graph.shape(node.output):
        return Decline("the slope stretches the tensor, which PRelu does not allow")
    graph.sensitivity.require_zero_sign_hidden(node.output)
    if slope.size == 1:
        return Replace(node, by=op.LeakyRelu(x, alpha=slope.item()), only_if_smaller=True)
    return Replace(node, by=op.PRelu(x, Tensor.of(slope)), only_if_smaller=True)


def _slope_of_sum(graph: GraphView, node: Node) -> tuple[str, Array] | None:
    for up, down in either_way(node):
        relu, scaled = graph.producer(up, "Relu"), graph.producer(down, "Mul")
        if relu and scaled and (found := with_constant(graph, scaled)):
            x, sign = relu.inputs[0], -1 if node.op == "Add" else 1
            part = known(graph.producer(found[0], "Relu"))
            if polynomial(graph, part.inputs[0], x, depth=1) == {1: -1}:
                return x, np.asarray(found[1].numpy() * sign)
    return None


def _slope_of_choice(graph: GraphView, node: Node) -> tuple[str, Array] | None:
    for x, other in permutations(node.inputs[-2:]):
        found = with_constant(graph, scaled) if (scaled := graph.producer(other, "Mul")) else None
        if found is None or found[0] != x:
            continue
        slope = found[1].numpy()
        if node.op == "Max":
            is_gentle = np.all((slope > 0) & (slope <= 1))
            return (x, slope) if len(node.inputs) == 2 and is_gentle else None
        tests = ("Greater", "GreaterOrEqual") if node.inputs[1] == x else ("Less", "LessOrEqual")
        test = known(graph.producer(node.inputs[0], *tests))
        return (x, slope) if test.inputs[0] == x and graph.scalar(test.inputs[1]) == 0 else None
    return None


@rule(
    root="Div",
    priority=Priority.MIDDLE,
    accuracy="rounding",
    example=Example(
        inputs="float[N,4] x",
        constants="int64[1] last = {-1}",
        before="""top = ReduceMax(x, last)  d = Sub(x, top)  e = Exp(d)
            sum = ReduceSum(e, last)  y = Div(e, sum)""",
        after="y = Softmax<axis = 1>(x)",
    ),
)
def fuse_softmax(node: Node, graph: GraphView) -> Proposal:
    """`exp(x - max) / sum(exp(x - max))` along one axis is Softmax."""
    exp, total = graph.producer(node.inputs[0], "Exp"), graph.producer(node.inputs[1], "ReduceSum")
    if exp is None or total is None or total.inputs[0] != exp.output:
        return None
    require(can_fuse(graph, exp.output))
    centred = known(graph.producer(exp.inputs[0], "Sub"))
    x, top = centred.inputs[0], known(graph.producer(centred.inputs[1], "ReduceMax"))
    axes = reduced_axes(graph.call(total))
    require(top.inputs[0] == x and reduced_axes(graph.call(top)) == axes and len(axes) == 1)
    require(all(reduction.attributes.get("keepdims", 1) for reduction in (top, total)))
    require(graph.opset >= SOFTMAX_ON_ONE_AXIS or axes[0] == graph.rank(x) - 1)
    return Replace(node, by=op.Softmax(x, axis=axes[0]), absorbing=[exp])
