from dataclasses import replace

import pytest

import graphwright
from graphwright.core.editor import Editor
from graphwright.core.grouping import group_steps
from graphwright.core.history import History
from graphwright.passes.rewrite.declarations import with_true_declarations
from graphwright.tests.models import model_from
from graphwright.tests.passes.rewriting import assert_equivalent, assert_valid


def regrouped(history):
    groups = group_steps(history)
    return groups, History(history.original, [history.steps[i] for group in groups for i in group])


def contents(model):
    nodes = {n.id: (n.op, n.inputs, n.outputs, n.graph) for n in model.nodes.values()}
    return nodes, {name for graph in model.graphs.values() for name in graph.initializers}


@pytest.mark.parametrize("sample", ["transformer", "control_flow", "residual_cnn", "redundant"])
def test_every_group_leaves_a_model_that_computes_the_same(sample):
    result = graphwright.optimize(f"sample:{sample}", opset=23, verify=False)
    groups, history = regrouped(result.history)
    assert sorted(index for group in groups for index in group) == list(range(len(history)))
    made = 0
    for group in groups:
        made += len(group)
        assert len({result.history.steps[index].rule for index in group}) == 1
        model = with_true_declarations(history.model_at(made))
        assert_valid(model)
        assert_equivalent(result.original, model, may_refuse_empty=True)  # As with any new opset.
    assert contents(history.model_at(made)) == contents(result.model)


def test_more_layers_make_no_more_groups():
    def groups(layers):
        layer = "a{0} = Identity(x{0})  b{0} = Neg(a{0})  c{0} = Neg(b{0})  x{1} = Tanh(c{0})"
        body = " ".join(layer.format(n, n + 1) for n in range(layers))
        model = model_from(f"g (float[2] x0) => (float[2] x{layers}) {{ {body} }}")
        history = graphwright.optimize(model, verify=False).history
        assert len(history) >= 2 * layers
        return len(group_steps(history))

    assert groups(20) == groups(3)


def rewire(editor, rule, output, *inputs):
    (node,) = (node for node in editor.model().nodes.values() if node.output == output)
    editor.put(replace(node, inputs=inputs))
    editor.commit(rule, "")


def test_a_step_waits_for_the_one_that_makes_what_it_reads():
    editor = Editor(model_from("g (float[2] x) => (float[2] a, float[2] b) { a=Neg(x) b=Neg(x) }"))
    rewire(editor, "read", "a", "x", "")
    made = editor.add("Relu", "made", "x")
    editor.commit("make", "")
    rewire(editor, "read", "b", made)
    assert group_steps(editor.history()) == [[0], [1], [2]]


def test_a_step_waits_for_a_distant_one_without_which_it_would_close_a_cycle():
    nodes = "y=Neg(x) a=Neg(x) b=Abs(a) c=Abs(b) d=Abs(c) e=Abs(d)"
    editor = Editor(model_from(f"g (float[2] x) => (float[2] y, float[2] e) {{ {nodes} }}"))
    rewire(editor, "join", "y", "x", "")
    rewire(editor, "cut", "c", "x")
    rewire(editor, "join", "a", "e")
    assert group_steps(editor.history()) == [[0], [1], [2]]
