"""Does once, before a Split, what is done to each of its pieces afterwards."""

from collections import Counter

from graphwright.core.model import Node
from graphwright.core.shapes.call import known
from graphwright.core.shapes.dims import product
from graphwright.passes.rewrite.proposal import Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.reshaping import reshaped_by_constant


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
    readers = [known(graph.only_reader(name, "Reshape")) for name in node.outputs]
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
    """If every piece of a Split is transposed, the whole is transposed first, as most of them are."""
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
