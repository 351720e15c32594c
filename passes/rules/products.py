"""Chooses between MatMul and Gemm, and folds padding into the layer that can do it itself."""

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.layout import pad_widths
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.matching import either_way, is_float, on_other_input, pointwise_input
from graphwright.passes.rules.reshaping import reshaped

_OPTIONAL_ADDEND_OPSET = 11
_MAX_POINTWISE = 4


@rule(
    root="Add",
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[N,3] x, float[3,2] w, float[2] b",
        before="t = MatMul(x, w)  y = Add(t, b)",
        after="y = Gemm(x, w, b)",
    ),
)
def matmul_add_to_gemm(node: Node, graph: GraphView) -> Proposal:
    """A product of two matrices plus a bias is a Gemm.

    Gemm broadcasts its addend to the product, and never the other way.
    """
    for name, addend in either_way(node):
        product = graph.producer(name, "MatMul", "Gemm")
        if product is None or product.input(2) or addend == name or not is_float(graph, name):
            continue
        if any(graph.rank(operand) != 2 for operand in product.inputs[:2]):
            continue
        if graph.shape(name) != graph.shape(node.output):
            return Decline("the addend stretches the product, which Gemm does not allow")
        settings = {**product.attributes, "beta": None}
        gemm = op.Gemm(*product.inputs[:2], addend, **settings)
        return Replace(node, by=gemm, absorbing=[product])
    return None


@rule(
    root=["Gemm", "MatMul"],
    priority=Priority.LOW,
    accuracy="rounding",
    example=Example(
        inputs="float[2,3] a, float[4,3] b",
        before="t = Transpose(b)  y = MatMul(a, t)",
        after="y = Gemm<transB = 1>(a, b)",
    ),
)
def transpose_into_gemm(node: Node, graph: GraphView) -> Proposal:
    """Gemm can read either matrix transposed, so no copy need be made."""
    if node.op == "MatMul" and graph.opset < _OPTIONAL_ADDEND_OPSET:
        return None
    for index, flag in enumerate(("transA", "transB")):
        turned = graph.producer(node.inputs[index], "Transpose")
        if turned is None or graph.call(turned).permutation() != (1, 0):
            continue
        if graph.rank(node.inputs[1 - index]) == 2 and is_float(graph, node.output):
            inputs = [*node.inputs[:index], turned.inputs[0], *node.inputs[index + 1 :]]
            settings = {**node.attributes, flag: int(not node.attributes.get(flag))}
            return Replace(node, by=op.Gemm(*inputs, **settings))
    return None


@rule(
    root=RESHAPING,
    accuracy="rounding",
    example=Example(
        inputs="float[2,5,3] x, float[3,4] w, float[4] b",
        constants="int64[2] rows = {-1, 3}, int64[3] back = {2, 5, 4}",
        before="flat = Reshape(x, rows)  t = Gemm(flat, w, b)  y = Reshape(t, back)",
        after="t = MatMul(x, w)  y = Add(t, b)",
    ),
)
def unflatten_product(node: Node, graph: GraphView) -> Proposal:
    """MatMul takes any leading axes, so they need not be flattened for a Gemm and restored.

    The shape arithmetic for restoring them goes too.
    """
    product, steps = _product_above(graph, node.inputs[0])
    flat = known(graph.producer(product.inputs[0], *RESHAPING))
    data, wanted = flat.inputs[0], graph.shape(node.output)
    source = graph.shape(data)
    require(len(source) > 2 and graph.rank(product.inputs[1]) == 2)
    require(graph.shape(flat.output)[-1:] == source[-1:] and graph.at_least(source[-1], 1))
    value = _as_matmul(graph, product, data)
    for step, varying in steps:
        value = on_other_input(step, varying, value)
    result = (*source[:-1], *graph.shape(product.output)[-1:])
    # A Transpose of the weight is folded at once, so it does not count.
    is_turned = product.attributes.get("transB")
    gains_anyway = is_turned and result == wanted and graph.is_private(flat.output)
    restored = reshaped(graph, value, result, wanted, node)
    return Replace(node, by=restored, only_if_smaller=not gains_anyway, rounds=[product.output])


def _product_above(graph: GraphView, name: str) -> tuple[Node, list[tuple[Node, str]]]:
    """The Gemm or MatMul, and the row-by-row nodes from it to `name`, each with what it reads."""
    steps: list[tuple[Node, str]] = []
    while (node := known(graph.producer(name))).op not in ("Gemm", "MatMul"):
        require(len(steps) < _MAX_POINTWISE and graph.is_private(name))
        name = known(pointwise_input(graph, node) or _biased(graph, node))
        steps.insert(0, (node, name))
    require(graph.is_private(name))
    return node, steps


def _as_matmul(graph: GraphView, product: Node, data: str) -> Value:
    """The same product, of data that has more than two axes."""
    settings, weight, bias = product.attributes, product.inputs[1], product.input(2)
    require(not settings.get("transA") and settings.get("alpha", 1) == 1)
    require(not bias or (settings.get("beta", 1) == 1 and _is_row(graph, bias)))
    if settings.get("transB"):
        require(graph.constant(weight) is not None and graph.is_private(weight))
        value = op.MatMul(data, op.Transpose(weight, perm=[1, 0]))
    else:
        value = op.MatMul(data, weight)
    return op.Add(value, bias) if bias else value


def _is_row(graph: GraphView, name: str) -> bool:
    return graph.shape(name)[:-1] in ((), (1,))


def _biased(graph: GraphView, node: Node) -> str | None:
    """For a tensor plus or times a constant row: the tensor."""
    for variable, other in either_way(node) if node.op in ("Add", "Mul") else ():
        is_row = graph.constant(other) and _is_row(graph, other)
        if is_row and graph.shape(variable) == graph.shape(node.output):
            return variable
    return None


@rule(
    root=["Conv", "AveragePool"],
    accuracy="rounding",
    example=Example(
        inputs="float[N,1,4] x, float[1,1,3] w",
        constants="int64[6] pads = {0, 0, 1, 0, 0, 2}",
        before="t = Pad(x, pads)  y = Conv(t, w)",
        after="y = Conv<pads = [1, 2]>(x, w)",
    ),
)
def fold_pad(node: Node, graph: GraphView) -> Proposal:
    """A convolution, or an average that counts its padding, can add a border of zeros itself.

    MaxPool cannot: its own padding never wins, and a zero would.
    """
    pad = graph.producer(node.inputs[0], "Pad")
    if pad is None:
        return None
    fill = graph.scalar(pad.inputs[2]) if pad.input(2) else pad.attributes.get("value", 0)
    if pad.attributes.get("mode", "constant") != "constant" or fill != 0:
        return Decline("the Pad does not fill with zeros")
    batch, channels, *spatial = pad_widths(graph.call(pad))
    added = [pair[side] for side in (0, 1) for pair in spatial]
    widths = [width for width in added if isinstance(width, int) and width >= 0]
    if (batch, channels) != ((0, 0), (0, 0)) or len(widths) != len(added):
        return Decline("the Pad crops, is computed, or is not on the spatial axes alone")
    auto_pad = node.attributes.get("auto_pad", "NOTSET")
    if auto_pad.startswith("SAME"):
        return Decline("the layer works out its own padding")
    own = (auto_pad != "VALID" and node.attributes.get("pads")) or [0] * len(widths)
    settings = {"pads": [a + b for a, b in zip(own, widths, strict=True)], "auto_pad": None}
    if node.op == "AveragePool":
        reach = node.attributes["kernel_shape"] * 2
        require(not node.attributes.get("ceil_mode") and graph.dtype(node.output) == dtypes.FLOAT)
        require(node.attributes.get("count_include_pad") or not any(own))
        require(all(a + b < size for a, b, size in zip(own, widths, reach, strict=True)))
        if not all(graph.at_least(size, 1) for size in graph.shape(pad.inputs[0])[2:]):
            return Decline("the image may be empty before it is padded, which no pool accepts")
        return Replace(node, by=rebuilt(node, pad.inputs[0], count_include_pad=1, **settings))
    return Replace(node, by=rebuilt(node, pad.inputs[0], *node.inputs[1:], **settings))
