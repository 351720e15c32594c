"""Shortens chains of Reshape and Transpose."""

from collections.abc import Sequence

from graphwright.core.model import Node
from graphwright.core.operators import RESHAPING
from graphwright.core.shapes.call import UnprovedError, known
from graphwright.passes.rewrite.proposal import Decline, Proposal, Replace, Value, op, rebuilt
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import GraphView
from graphwright.passes.rules.factoring import Factored
from graphwright.passes.rules.matching import on_other_input, pointwise_input
from graphwright.passes.rules.reshaping import reshaped, reshaped_by_constant

_MAX_CHAIN = 8


@rule(
    root="Transpose",
    example=Example(
        inputs="float[2,3,4] x",
        before="t = Transpose<perm = [1, 0, 2]>(x)  y = Transpose<perm = [0, 2, 1]>(t)",
        after="y = Transpose<perm = [1, 2, 0]>(x)",
    ),
)
def merge_transposes(outer: Node, graph: GraphView) -> Proposal:
    """Two transposes in a row are one transpose, or none.

    Output axis i is axis `outer[i]` of the middle tensor, which is axis `inner[outer[i]]` of
    the input. Composing the two saves a copy of the data.
    """
    inner = graph.producer(outer.inputs[0], "Transpose")
    if inner is None:
        return None
    first, second = graph.call(inner).permutation(), graph.call(outer).permutation()
    if len(first) != len(second):
        return None
    merged = [first[axis] for axis in second]
    if merged == sorted(merged):
        return Replace(outer, by=inner.inputs[0])
    if len(graph.readers(inner.output, "Transpose")) < graph.use_count(inner.output):
        return Decline("the middle tensor is needed elsewhere, so no copy is saved")
    return Replace(outer, by=op.Transpose(inner.inputs[0], perm=merged))


@rule(
    root=RESHAPING,
    example=Example(
        inputs="float[N,6] x",
        constants="int64[3] first = {0, 2, 3}, int64[1] axes = {3}, int64[4] both = {0, 2, 3, 1}",
        before="t = Reshape(x, first)  y = Unsqueeze(t, axes)",
        after="y = Reshape(x, both)",
    ),
)
def merge_reshapes(outer: Node, graph: GraphView) -> Proposal:
    """Reshape, Flatten, Squeeze and Unsqueeze keep the order of elements, so two are one, or none.

    A 0 in a target copies an axis of the node's own input, so targets are written anew.
    """
    inner = graph.producer(outer.inputs[0], *RESHAPING)
    if inner is None:
        return None
    data = inner.inputs[0]
    source, wanted = graph.fact(data).shape, graph.fact(outer.output).shape
    are_known = source is not None and wanted is not None
    if are_known and (direct := reshaped_by_constant(graph, data, known(source), known(wanted))):
        return Replace(outer, by=direct)
    if outer.op == "Reshape" and _copies_no_axis(graph, outer):
        return Replace(outer, by=rebuilt(outer, data, outer.inputs[1]))
    return Replace(outer, by=reshaped(graph, data, known(source), known(wanted), outer))


def _copies_no_axis(graph: GraphView, reshape: Node) -> bool:
    sizes = graph.fact(reshape.inputs[1]).values
    if reshape.attributes.get("allowzero"):
        return True
    return sizes is not None and all(
        size is not None and (size == -1 or graph.at_least(size, 1)) for size in sizes
    )


@rule(
    root="Transpose",
    priority=Priority.LOW,
    example=Example(
        inputs="float[N,1,1,8] x",
        constants="int64[4] shape = {0, 8, 1, 1}",
        before="y = Transpose<perm = [0, 3, 1, 2]>(x)",
        after="y = Reshape(x, shape)",
    ),
)
def transpose_to_reshape(node: Node, graph: GraphView) -> Proposal:
    """A Transpose that moves only axes of size 1 moves no data, and a Reshape says so."""
    data = node.inputs[0]
    source, perm = graph.shape(data), graph.call(node).permutation()
    moved = [axis for axis in perm if source[axis] != 1]
    if moved != sorted(moved):
        return None
    result = reshaped_by_constant(graph, data, source, graph.shape(node.output))
    return None if result is None else Replace(node, by=result)


@rule(
    root=[*RESHAPING, "Transpose"],
    example=Example(
        inputs="float[2,3,4,5] x",
        constants="int64[3] merged = {6, 4, 5}, int64[4] apart = {2, 3, 5, 4}",
        before="a = Reshape(x, merged)  b = Transpose<perm = [0, 2, 1]>(a)  y = Reshape(b, apart)",
        after="y = Transpose<perm = [0, 1, 3, 2]>(x)",
    ),
)
def shorten_layout_chain(node: Node, graph: GraphView) -> Proposal:
    """A chain of reshapes and transposes is at most a Reshape, a Transpose and a Reshape.

    Each axis is cut into the factors that the chain ever separates. Reshapes then only regroup
    the factors and transposes only reorder them, so the whole chain is one permutation.
    """
    chain = [node]
    while len(chain) < _MAX_CHAIN and graph.is_private(chain[0].inputs[0]):
        if (above := graph.producer(chain[0].inputs[0], *RESHAPING, "Transpose")) is None:
            break
        chain.insert(0, above)
    for start in range(len(chain) - 1):
        part = chain[start:]
        if any(link.op == "Transpose" for link in part) and (result := _shortest(graph, part)):
            return Replace(node, by=result, only_if_smaller=True)
    return None


def _shortest(graph: GraphView, chain: Sequence[Node]) -> Value | None:
    data, last = chain[0].inputs[0], chain[-1]
    try:
        source, wanted = graph.shape(data), graph.shape(last.output)
        layout = Factored(source)
        for link in chain:
            if link.op == "Transpose":
                layout.transpose(graph.call(link).permutation())
            else:
                layout.reshape(graph.shape(link.output))
    except UnprovedError:
        return None
    for before, perm in layout.plans():
        after = tuple(before[axis] for axis in perm)
        is_moved = list(perm) != sorted(perm)
        needs_node = [before != source, is_moved, after != wanted]
        if needs_node.count(True) < len(chain):
            try:
                value = reshaped(graph, data, source, before, last)
                value = op.Transpose(value, perm=perm) if is_moved else value
                return reshaped(graph, value, after, wanted, last)
            except UnprovedError:
                continue
    return None


@rule(
    root=RESHAPING,
    priority=Priority.LOW,
    example=Example(
        inputs="float[2,3] x",
        constants="int64[1] flat = {6}, int64[2] back = {2, 3}",
        before="a = Reshape(x, flat)  b = Relu(a)  y = Reshape(b, back)",
        after="y = Relu(x)",
    ),
)
def join_reshapes_around_pointwise(node: Node, graph: GraphView) -> Proposal:
    """Nodes that treat each element alone work in any shape, so reshapes pass through them."""
    between: list[tuple[Node, str]] = []
    name = node.inputs[0]
    while len(between) < _MAX_CHAIN and graph.is_private(name):
        above = graph.producer(name)
        if above is None or (name := pointwise_input(graph, above) or "") == "":
            return None
        between.insert(0, (above, name))
        first = graph.producer(name, *RESHAPING)
        if first and graph.is_private(name):
            value: Value = first.inputs[0]
            for step, varying in between:
                value = on_other_input(step, varying, value)
            shapes = graph.shape(first.inputs[0]), graph.shape(node.output)
            return Replace(node, by=reshaped(graph, value, *shapes, node), only_if_smaller=True)
    return None
