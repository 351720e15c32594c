"""Dissolves branches and sequences that hide plain nodes from the other rules."""

from graphwright.core.model import Node
from graphwright.core.shapes.call import known
from graphwright.passes.rewrite.proposal import Decline, Inline, Proposal, Replace, op
from graphwright.passes.rewrite.rule import Example, Priority, rule
from graphwright.passes.rewrite.view import MAX_SIBLINGS, GraphView


@rule(
    root="If",
    priority=Priority.FRONT,
    example=Example(
        inputs="float[2] x",
        constants="bool yes = {1}",
        before="""y = If(yes) <then_branch = a () => (float[2] t) { t = Sin(x) },
             else_branch = b () => (float[2] e) { e = Cos(x) }>""",
        after="y = Sin(x)",
    ),
)
def inline_constant_if(node: Node, graph: GraphView) -> Proposal:
    """An If whose condition is known is the branch that it takes."""
    condition = graph.fact(node.inputs[0]).ints
    if condition is None or len(condition) != 1:
        return None
    branch = "then_branch" if condition[0] else "else_branch"
    graphs = graph.snapshot(node.bodies[branch])
    body = graphs[node.bodies[branch]]
    if body.inputs or len(body.outputs) != len(node.outputs):
        return None
    why = f"The condition of {node.label} is always {bool(condition[0])}, so its {branch} remains."
    return Inline(node, body, graphs, why=why)


@rule(
    root="SequenceAt",
    example=Example(
        inputs="float[2] a, float[2] b",
        constants="int64 last = {-1}",
        before="both = SequenceConstruct(a, b)  t = SequenceAt(both, last)  y = Neg(t)",
        after="y = Neg(b)",
    ),
)
def pick_from_sequence(node: Node, graph: GraphView) -> Proposal:
    """A known element of a sequence that was just built is the tensor that was put there."""
    built = graph.producer(node.inputs[0], "SequenceConstruct")
    position = graph.fact(node.inputs[1]).ints
    if built is None or not position or not -len(built.inputs) <= position[0] < len(built.inputs):
        return None
    return Replace(node, by=built.inputs[position[0]])


@rule(
    root="ConcatFromSequence",
    example=Example(
        inputs="float[2] a, float[3] b",
        before="both = SequenceConstruct(a, b)  y = ConcatFromSequence<axis = 0>(both)",
        after="y = Concat<axis = 0>(a, b)",
    ),
)
def concat_without_sequence(node: Node, graph: GraphView) -> Proposal:
    """Joining a sequence that was just built is a plain Concat."""
    built = graph.producer(node.inputs[0], "SequenceConstruct")
    if built is None or node.attributes.get("new_axis"):
        return None
    return Replace(node, by=op.Concat(*built.inputs, axis=node.attributes["axis"]))


@rule(
    root="SplitToSequence",
    example=Example(
        inputs="float[N,5] x",
        constants="""int64 three = {3}, int64 first = {0}, int64 second = {1},
            int64[2] sizes = {3, 2}""",
        before="""parts = SplitToSequence<axis = 1>(x, three)
            y = SequenceAt(parts, first)  z = SequenceAt(parts, second)""",
        after="y, z = Split<axis = 1>(x, sizes)",
        outputs="y, z",
    ),
)
def split_without_sequence(node: Node, graph: GraphView) -> Proposal:
    """A sequence of pieces that is only read at known positions is a plain Split."""
    picks = graph.readers(node.output, "SequenceAt")
    if not picks or len(picks) != graph.use_count(node.output):
        return None
    drops_axis = not node.attributes.get("keepdims", 1)
    if drops_axis and node.input(1):
        return Decline("ONNX and its runtimes disagree on keepdims=0 beside stated sizes")
    axis = graph.call(node).axis(0)
    sizes = _piece_sizes(node, graph, axis)
    positions = [known(graph.fact(pick.inputs[1]).ints)[0] for pick in picks]
    if not sizes or not all(-len(sizes) <= position < len(sizes) for position in positions):
        return None
    pieces = op.Split(node.inputs[0], axis=axis, split=sizes, outputs=len(sizes)).outputs
    if drops_axis:
        return Replace(picks, by=[op.Squeeze(pieces[at], axes=[axis]) for at in positions])
    return Replace(picks, by=[pieces[position] for position in positions])


def _piece_sizes(node: Node, graph: GraphView, axis: int) -> list[int] | None:
    stated = known(graph.fact(node.inputs[1]).ints) if node.input(1) else (1,)
    if node.input(1) and graph.rank(node.inputs[1]):
        return list(stated)
    length, piece = graph.shape(node.inputs[0])[axis], stated[0]
    if not isinstance(length, int) or piece <= 0 or length > piece * MAX_SIBLINGS:
        return None
    return [min(piece, length - start) for start in range(0, length, piece)]
