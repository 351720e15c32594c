"""Does once, before a Split, what is done to each of its pieces afterwards."""

from collections import Counter

from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import known, require
from graphwright.core.shapes.dims import exact_quotient, product
from graphwright.passes.rewrite.proposal import Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.reshaping import reshaped_by_constant


@rule(
    root="Transpose",
    example=Example(
        inputs="float[N,12] x",
        constants="""int64[4] packed = {0, 2, 2, 3}, int64 zero = {0}, int64 one = {1},
            int64[2] sizes = {6, 6}, int64[3] heads = {0, 2, 3}""",
        before="""r = Reshape(x, packed)  t = Transpose<perm = [1, 2, 0, 3]>(r)
            q = Gather(t, zero)  k = Gather(t, one)""",
        after="""a, b = Split<axis = 1>(x, sizes)
            ah = Reshape(a, heads)  q = Transpose<perm = [1, 0, 2]>(ah)
            bh = Reshape(b, heads)  k = Transpose<perm = [1, 0, 2]>(bh)""",
        outputs="q, k",
    ),
)
def unpack_projections(node: Node, graph: GraphView) -> Proposal:
    """Q, K and V that are picked out of one reshaped and transposed tensor are pieces of a Split.

    That is longer at first. But the rules for scales and attention know this form, and what
    they leave of the layout nodes moves back before the Split.
    """
    packing = known(graph.producer(node.inputs[0], "Reshape"))
    axis, picks = _picks(graph, node.output)
    data, perm = packing.inputs[0], graph.call(node).permutation()
    source, packed, last = graph.shape(data), graph.shape(packing.output), perm[axis]
    require(graph.is_private(packing.output) and packed[: last + 1] == (*source[:-1], len(picks)))
    width = known(exact_quotient(source[-1], len(picks)))
    require(isinstance(width, int) and len(picks) > 1)
    remaining = [other - 1 if other > last else other for other in perm if other != last]
    results: list[Value] = []
    for piece in op.Split(data, axis=last, split=[width] * len(picks), outputs=len(picks)).outputs:
        apart = (*packed[:last], *packed[last + 1 :])
        cut = known(reshaped_by_constant(graph, piece, (*source[:-1], width), apart))
        results.append(cut if remaining == sorted(remaining) else op.Transpose(cut, perm=remaining))
    return Replace(picks, by=results, absorbing=[node, packing])


def _picks(graph: GraphView, name: str) -> tuple[int, list[Node]]:
    """For a tensor that is only ever taken apart along one axis: the axis and the parts."""
    shape = graph.shape(name)
    if split := graph.only_reader(name, "Split"):
        axis = graph.call(split).axis(0)
        parts = [known(graph.only_reader(piece, *RESHAPING)) for piece in split.outputs]
        require(all(graph.shape(piece)[axis] == 1 for piece in split.outputs))
    else:
        gathers = graph.readers(name, "Gather")
        require(0 < len(gathers) == graph.use_count(name))
        axis = graph.call(gathers[0]).axis(0)
        require(all(g.inputs[0] == name and graph.call(g).axis(0) == axis for g in gathers))
        by_index = {graph.fact(gather.inputs[1]).ints: gather for gather in gathers}
        parts = [known(by_index.get((index,))) for index in range(len(gathers))]
    without_axis = (*shape[:axis], *shape[axis + 1 :])
    require(shape[axis] == len(parts) and all(graph.shape(p.output) == without_axis for p in parts))
    return axis, parts


@rule(
    root="Split",
    priority=Priority.FINAL,
    example=Example(
        inputs="float[N,12] x",
        constants="""int64[2] sizes = {8, 4}, int64[3] two = {0, 2, 4}, int64[3] one = {0, 1, 4},
            int64[3] three = {0, 3, 4}, int64[2] heads = {2, 1}""",
        before="a, b = Split<axis = 1>(x, sizes)  y = Reshape(a, two)  z = Reshape(b, one)",
        after="all = Reshape(x, three)  y, z = Split<axis = 1>(all, heads)",
        outputs="y, z",
    ),
)
def reshape_before_split(node: Node, graph: GraphView) -> Proposal:
    """If every piece of a Split is cut into heads of the same size, the whole is cut first."""
    readers = [known(graph.only_reader(name, *RESHAPING)) for name in node.outputs]
    data, axis = node.inputs[0], graph.call(node).axis(0)
    source, shapes = graph.shape(data), [graph.shape(reader.output) for reader in readers]
    head = shapes[0][axis + 1 : len(shapes[0]) - len(source[axis + 1 :])]
    heads = []
    for name, reader, shape in zip(node.outputs, readers, shapes, strict=True):
        count = shape[axis] if axis < len(shape) else None
        if not isinstance(count, int) or reader.inputs[0] != name:
            return None
        is_cut = count * product(head) == graph.shape(name)[axis]
        if not is_cut or shape != (*source[:axis], count, *head, *source[axis + 1 :]):
            return None
        heads.append(count)
    wanted = (*source[:axis], sum(heads), *head, *source[axis + 1 :])
    whole = known(reshaped_by_constant(graph, data, source, wanted))
    pieces = op.Split(whole, axis=axis, split=heads, outputs=len(heads))
    return Replace(readers, by=pieces.outputs, only_if_smaller=True)


@rule(
    root="Split",
    priority=Priority.FINAL,
    example=Example(
        inputs="float[3,4] x",
        constants="int64[2] sizes = {1, 3}",
        before="""a, b = Split<axis = 1>(x, sizes)
            y = Transpose<perm = [1, 0]>(a)  z = Transpose<perm = [1, 0]>(b)""",
        after="t = Transpose<perm = [1, 0]>(x)  y, z = Split<axis = 0>(t, sizes)",
        outputs="y, z",
    ),
)
def transpose_before_split(node: Node, graph: GraphView) -> Proposal:
    """If every piece of a Split is transposed, the whole is transposed first."""
    readers = [known(graph.only_reader(name, "Transpose")) for name in node.outputs]
    perms = [graph.call(reader).permutation() for reader in readers]
    common = Counter(perms).most_common(1)[0][0]
    whole = op.Transpose(node.inputs[0], perm=common)
    pieces = rebuilt(node, whole, *node.inputs[1:], axis=common.index(graph.call(node).axis(0)))
    results: list[Value] = [
        piece if perm == common else op.Transpose(piece, perm=[common.index(axis) for axis in perm])
        for piece, perm in zip(pieces.outputs, perms, strict=True)
    ]
    return Replace(readers, by=results, only_if_smaller=True)
