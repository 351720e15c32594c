"""Collapses the arithmetic with which exporters compute shapes. Dynamic axes stay dynamic."""

from graphwright.core.model import Node
from graphwright.core.shapes.call import known
from graphwright.core.shapes.dims import Dim, Expr
from graphwright.core.shapes.slices import FAR, slice_cuts
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Proposal, Replace, op
from graphwright.passes.rewrite.rule import ANY_NODE, Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.reshaping import reshaped_by_constant, sliced


@rule(
    root=ANY_NODE,
    priority=Priority.FRONT,
    example=Example(
        inputs="float[N,4] x, int64 count",
        constants="int64 one = {1}, int64 four = {4}",
        before="shape = Shape(x)  width = Gather(shape, one)  y = Mul(width, count)",
        after="y = Mul(four, count)",
    ),
)
def fold_known_sizes(node: Node, graph: GraphView) -> Proposal:
    """A size that is the same for every input is a constant, even if its tensor is dynamic."""
    fact = graph.fact(node.outputs[0])
    if fact.values is None or fact.constant or (numbers := fact.ints) is None:
        return None
    if all(graph.constant(name) for name in node.inputs if name):
        return None  # That is for fold-constants, which a user may have switched off.
    return Replace(node, by=Tensor.of(numbers, fact.dtype).reshaped(known(fact.static_shape)))


@rule(
    root=ANY_NODE,
    example=Example(
        inputs="float[N,4] x",
        constants="int64 zero = {0}",
        before="""a = Shape(x)  first = Gather(a, zero)
            r = Relu(x)  b = Shape(r)  second = Gather(b, zero)  y = Add(first, second)""",
        after="a = Shape(x)  first = Gather(a, zero)  y = Add(first, first)",
    ),
)
def reuse_equal_sizes(node: Node, graph: GraphView) -> Proposal:
    """Sizes that are proved equal are computed once, however differently they were reached.

    Each is followed as a polynomial in the inputs' dimensions, such as `2*length-1`.
    """
    fact = graph.fact(node.outputs[0])
    holder = graph.holder_of(fact, before=node) if fact.values else None
    if holder is None:
        return None
    why = f"{node.output} holds {list(fact.values or ())}, and so does {holder}."
    return Replace(node, by=holder, why=why)


@rule(
    root="Reshape",
    example=Example(
        inputs="float[B,S,8] x",
        constants="int64[2] heads = {2, 4}, int64[4] fixed = {0, 0, 2, 4}",
        before="""leading = Shape<end = 2>(x)  target = Concat<axis = 0>(leading, heads)
            y = Reshape(x, target)""",
        after="y = Reshape(x, fixed)",
    ),
)
def fix_reshape_target(node: Node, graph: GraphView) -> Proposal:
    """A computed Reshape target becomes a constant, with 0 for "same" and -1 for "the rest".

    A -1 is ambiguous beside a size of 0, so it is used only where no other size can be 0.
    """
    data, target = node.inputs
    if graph.constant(target):
        return None
    source, wanted = graph.shape(data), graph.shape(node.output)
    simpler = reshaped_by_constant(graph, data, source, wanted)
    return None if simpler is None else Replace(node, by=simpler)


@rule(
    root="Slice",
    example=Example(
        inputs="float[N,4] x",
        constants="int64[1] one = {1}, int64[1] zero = {0}, int64[1] far = {9223372036854775807}",
        before="rows = Shape<end = 1>(x)  y = Slice(x, one, rows, zero)",
        after="y = Slice(x, one, far, zero)",
    ),
)
def fix_slice_bounds(node: Node, graph: GraphView) -> Proposal:
    """A computed bound at a fixed distance from the end of its axis becomes a constant."""
    if all(graph.constant(name) for name in node.inputs[1:] if name):
        return None
    shape, cuts = graph.shape(node.inputs[0]), slice_cuts(graph.call(node))
    if any(cut.step < 0 for cut in cuts.values()):
        return None
    starts = [_fixed_bound(graph, cut.start, shape[axis]) for axis, cut in cuts.items()]
    ends = [_fixed_bound(graph, cut.end, shape[axis]) for axis, cut in cuts.items()]
    steps = [cut.step for cut in cuts.values()]
    return Replace(node, by=sliced(node.inputs[0], starts, ends, cuts, steps))


def _fixed_bound(graph: GraphView, bound: Dim | None, length: Dim) -> int:
    bound = known(bound)
    if isinstance(bound, int):
        return bound
    if graph.at_least(bound, length):
        return FAR
    from_end = bound - length
    # A bound that could be negative would count from the end a second time.
    return known(from_end if isinstance(from_end, int) and graph.at_least(bound, 0) else None)


@rule(
    root="Expand",
    example=Example(
        inputs="float[N,1] x",
        constants="int64[1] four = {4}, int64[2] fixed = {1, 4}",
        before="""rows = Shape<end = 1>(x)  target = Concat<axis = 0>(rows, four)
            y = Expand(x, target)""",
        after="y = Expand(x, fixed)",
    ),
)
def fix_expand_target(node: Node, graph: GraphView) -> Proposal:
    """An Expand need not state the sizes that its input has already: 1 leaves an axis as it is."""
    data, target = node.inputs
    if graph.constant(target):
        return None
    wanted = graph.shape(node.output)
    source = (1,) * (len(wanted) - graph.rank(data)) + graph.shape(data)
    sizes = [1 if old == new else new for old, new in zip(source, wanted, strict=True)]
    if any(isinstance(size, Expr) for size in sizes):
        return None
    return Replace(node, by=op.Expand(data, shape=sizes))
