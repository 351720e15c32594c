"""Merges and cancels Slice, Split, Concat and Gather."""

from itertools import accumulate, pairwise

from graphwright.core import dtypes
from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import UnprovedError, known, require
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.layout import split_sizes
from graphwright.core.shapes.slices import FAR, INT32_END, AxisSlice, slice_cuts
from graphwright.core.tensor import Tensor
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import MAX_SIBLINGS, GraphView
from graphwright.passes.rules.matching import fixed_size
from graphwright.passes.rules.reshaping import sliced


@rule(
    root="Slice",
    example=Example(
        inputs="float[4,6] x",
        constants="""int64[1] zero = {0}, int64[1] one = {1}, int64[1] three = {3},
            int64[2] starts = {1, 0}, int64[2] ends = {3, 3}, int64[2] axes = {0, 1}""",
        before="t = Slice(x, one, three, zero)  y = Slice(t, zero, three, one)",
        after="y = Slice(x, starts, ends, axes)",
    ),
)
def merge_slices(outer: Node, graph: GraphView) -> Proposal:
    """Two slices in a row are one slice. Where both cut the same axis, the cuts are composed."""
    inner = graph.producer(outer.inputs[0], "Slice")
    if inner is None:
        return None
    data, cuts = inner.inputs[0], slice_cuts(graph.call(inner))
    for axis, cut in slice_cuts(graph.call(outer)).items():
        cuts[axis] = _composed(cuts[axis], cut, graph.shape(data)[axis]) if axis in cuts else cut
    starts = [fixed_size(cut.start) for cut in cuts.values()]
    ends = [fixed_size(cut.end) for cut in cuts.values()]
    merged = sliced(data, starts, ends, cuts, [cut.step for cut in cuts.values()])
    return Replace(outer, by=merged, absorbing=[inner])


def _composed(first: AxisSlice, second: AxisSlice, length: Dim) -> AxisSlice:
    if isinstance(length, int):
        kept = known(first.indices(length))
        within = known(second.indices(len(kept)))
        picked = known([kept[index] for index in (*within[:1], *within[-1:])] or None)
        step = first.step * second.step if len(within) > 1 else 1
        end = picked[-1] + (1 if step > 0 else -1)
        return AxisSlice(picked[0], end if end >= 0 else -FAR, step)
    bounds = [fixed_size(bound) for bound in (first.start, first.end, second.start, second.end)]
    if min(bounds) < 0 or first.step != 1 or second.step != 1:
        raise UnprovedError("these cuts compose differently for different lengths")
    end = min(bounds[1], bounds[0] + bounds[3])
    require(end != INT32_END)
    return AxisSlice(min(bounds[0] + bounds[2], FAR), end, 1)


def window_of(graph: GraphView, name: str) -> tuple[str, int, Dim, Dim] | None:
    """For a stretch of one axis of another tensor: that tensor, the axis, the start and the end."""
    node = graph.producer(name, "Slice", "Split")
    if node is None:
        return None
    call, data = graph.call(node), node.inputs[0]
    try:
        if node.op == "Split":
            ends = [0, *accumulate(map(known, split_sizes(call)), lambda a, b: a + b)]
            index = node.outputs.index(name)
            return data, call.axis(0), ends[index], ends[index + 1]
        (axis, cut), *others = known(slice_cuts(call) or None).items()
        start, end = known(cut.bounds(graph.shape(data)[axis]))
    except UnprovedError:
        return None
    is_plain = not others and cut.step == 1 and graph.at_least(end, start)
    return (data, axis, start, end) if is_plain else None


@rule(
    root="Slice",
    priority=Priority.LOW,
    example=Example(
        inputs="float[N,6] x",
        constants="""int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2},
            int64[1] six = {6}, int64[2] sizes = {2, 4}""",
        before="y = Slice(x, zero, two, one)  z = Slice(x, two, six, one)",
        after="y, z = Split<axis = 1>(x, sizes)",
        outputs="y, z",
    ),
)
def slices_to_split(node: Node, graph: GraphView) -> Proposal:
    """Slices that share out an axis of one tensor, with no gap or overlap, are one Split."""
    data, axis, start, _ = known(window_of(graph, node.output))
    length = graph.shape(data)[axis]
    if start != 0 or not isinstance(length, int):
        return None
    by_start: dict[Dim, list[tuple[int, Node]]] = {}
    for sibling in graph.readers(data, "Slice"):
        window = window_of(graph, sibling.output)
        if window and window[:2] == (data, axis) and isinstance(window[3], int):
            by_start.setdefault(window[2], []).append((window[3], sibling))
    pieces, ends = [], [0]
    while ends[-1] < length:
        following = [entry for entry in by_start.get(ends[-1], ()) if entry[0] > ends[-1]]
        end, piece = min(known(following or None), key=lambda entry: entry[0])
        pieces.append(piece)
        ends.append(end)
    if len(pieces) < 2:
        return None
    sizes = [end - begin for begin, end in pairwise(ends)]
    return Replace(pieces, by=op.Split(data, axis=axis, split=sizes, outputs=len(sizes)).outputs)


@rule(
    root="Concat",
    example=Example(
        inputs="float[2] a, float[2] b, float[2] c",
        before="t = Concat<axis = 0>(a, b)  y = Concat<axis = 0>(t, c)",
        after="y = Concat<axis = 0>(a, b, c)",
    ),
)
def merge_concats(node: Node, graph: GraphView) -> Proposal:
    """A Concat that only feeds another along the same axis hands over its inputs."""
    axis = graph.call(node).axis(0)
    inputs: list[str] = []
    for name in node.inputs:
        inner = graph.producer(name, "Concat")
        is_inner = inner and graph.is_private(name) and graph.call(inner).axis(0) == axis
        # Past that many inputs, copying the list again and again would take quadratic time.
        fits = inner and len(inner.inputs) <= MAX_SIBLINGS and node.inputs.count(name) == 1
        inputs.extend(inner.inputs if inner and is_inner and fits else [name])
    return Replace(node, by=rebuilt(node, *inputs)) if inputs != list(node.inputs) else None


@rule(
    root="Concat",
    example=Example(
        inputs="float[N,6] x",
        constants="int64[2] sizes = {2, 4}",
        before="a, b = Split<axis = 1>(x, sizes)  t = Concat<axis = 1>(a, b)  y = Neg(t)",
        after="y = Neg(x)",
    ),
)
def rejoin_pieces(node: Node, graph: GraphView) -> Proposal:
    """Joining all the pieces of a tensor in their order gives that tensor."""
    if not graph.producer(node.inputs[0], "Slice", "Split") and len(node.inputs) < 3:
        return None
    axis = graph.call(node).axis(0)
    windows = [window_of(graph, name) for name in node.inputs]
    for first, window in enumerate(windows):
        if window is None or window[1:3] != (axis, 0):
            continue
        data, reached = window[0], window[2]
        for last, piece in enumerate(windows[first:], first):
            if piece is None or piece[:3] != (data, axis, reached):
                break
            reached = piece[3]
            if reached == graph.shape(data)[axis]:
                inputs = [*node.inputs[:first], data, *node.inputs[last + 1 :]]
                return Replace(node, by=rebuilt(node, *inputs) if inputs[1:] else data)
    return None


@rule(
    root=["Slice", "Split"],
    example=Example(
        inputs="float[4,2] a, float[4,3] b",
        constants="int64[1] one = {1}, int64[1] two = {2}, int64[1] five = {5}",
        before="both = Concat<axis = 1>(a, b)  t = Slice(both, two, five, one)  y = Neg(t)",
        after="y = Neg(b)",
    ),
)
def take_from_concat(node: Node, graph: GraphView) -> Proposal:
    """Cutting a Concat exactly at its seams gives back its inputs."""
    joined = graph.producer(node.inputs[0], "Concat")
    if joined is None:
        return None
    axis = graph.call(joined).axis(0)
    seams: list[Dim] = [0]
    for name in joined.inputs:
        seams.append(seams[-1] + graph.shape(name)[axis])
    parts = dict(zip(pairwise(seams), joined.inputs, strict=True))
    results = []
    for name in node.outputs:
        _, cut_axis, start, end = known(window_of(graph, name))
        part = known(parts.get((start, end)) if cut_axis == axis else None)
        if graph.shape(part) != graph.shape(name):
            return None
        results.append(part)
    return Replace(node, by=results)


@rule(
    root=RESHAPING,
    example=Example(
        inputs="float[N,4] x",
        constants="int64 two = {2}, int64[1] axes = {1}, int64[1] list = {2}",
        before="t = Gather<axis = 1>(x, two)  y = Unsqueeze(t, axes)",
        after="y = Gather<axis = 1>(x, list)",
    ),
)
def reshape_gather_indices(node: Node, graph: GraphView) -> Proposal:
    """A Gather's indices set the shape of its result, so a reshape of those axes moves into them.

    A Slice of one element whose axis is then dropped is a Gather too.
    """
    name = node.inputs[0]
    picking = graph.producer(name, "Gather", "Slice")
    if picking is None or not graph.is_private(name):
        return None
    data, wanted = picking.inputs[0], graph.shape(node.output)
    if picking.op == "Gather":
        axis, indices = graph.call(picking).axis(0), known(graph.constant(picking.inputs[1]))
    else:
        _, axis, start, end = known(window_of(graph, name))
        indices = Tensor.of(fixed_size(start if end - start == 1 else None), dtypes.INT64)
    source = graph.shape(data)
    middle = wanted[axis : len(wanted) - len(source[axis + 1 :])]
    if wanted != (*source[:axis], *middle, *source[axis + 1 :]):
        return None
    shaped = indices.reshaped(map(fixed_size, middle))
    require(shaped.size == indices.size)
    return Replace(node, by=op.Gather(data, shaped, axis=axis))


@rule(
    root="Gather",
    example=Example(
        inputs="float[4,N] x",
        constants="int64[3] first = {3, 1, 0}, int64[2] second = {2, 0}, int64[2] both = {0, 3}",
        before="t = Gather(x, first)  y = Gather(t, second)",
        after="y = Gather<axis = 0>(x, both)",
    ),
)
def merge_gathers(outer: Node, graph: GraphView) -> Proposal:
    """Picking from what was picked along the same axis is picking once."""
    inner = graph.producer(outer.inputs[0], "Gather")
    if inner is None:
        return None
    first, second = (known(graph.constant(node.inputs[1])).numpy() for node in (inner, outer))
    axis = graph.call(inner).axis(0)
    if first.ndim != 1 or graph.call(outer).axis(0) != axis or not second.size:
        return None
    if not -first.size <= second.min() <= second.max() < first.size:
        return Decline("an index is out of range")
    once = op.Gather(inner.inputs[0], Tensor.of(first[second]), axis=axis)
    return Replace(outer, by=once, absorbing=[inner])
