import graphwright
from graphwright.runtime.decoding.continuation import Continuation, Continuations, TokenChoice
from graphwright.views.continuation import continuations_html
from graphwright.views.precision import step_overlay
from graphwright.views.precision_layers import describe_shares, layers_of, layers_overlay


def test_folded_shape_nodes_take_on_no_precision():
    result = graphwright.quantize("sample:transformer", scheme="float16", max_samples=2)
    nodes = result.original.nodes
    overlay = layers_overlay(result, result.chosen, layers_of(result, result.chosen))
    low = {nodes[node].op for node, kind in overlay.colors.of.items() if kind == "float16"}
    assert "Shape" in {node.op for node in nodes.values()}
    assert {"MatMul", "Reshape"} <= low
    assert "Shape" not in low


def test_the_steps_end_at_the_bits_of_the_result():
    result = graphwright.quantize("sample:decoder", low="int4", ratio=0.3, max_samples=8)
    layers = layers_of(result, result.chosen)
    shown = layers_overlay(result, result.chosen, layers)
    last = [step for step in result.outcome.steps if step.action == "upgrade"][-1]
    assert step_overlay(result, last).colors == shown.colors
    assert set(step_overlay(result, None).colors.of.values()) == {"float32"}

    weights = result.weights()
    assert shown.marks[0].nodes == max(weights, key=lambda weight: weight.sensitivity).nodes
    narrow = sum(weight.bits == 4 for weight in weights)
    assert describe_shares(result, result.chosen, layers).startswith(f"{narrow} of {len(weights)} ")


def test_continuations_are_marked_where_they_part_and_stay_text():
    a = Continuation(" it <img>\nx", (1, 2), (TokenChoice("<img>", 0.5),))
    b = Continuation(" it &lt;", (1, 3), (TokenChoice("&", 0.25),))
    page = continuations_html(Continuations("<a>", a, b, 1, " it "), ("<u>", "B"))
    assert "<i>&lt;a&gt;</i> it <mark>&lt;img&gt;<br>x</mark>" in page
    assert " it <mark>&amp;lt;</mark>" in page
    assert not [tag for tag in ("<a>", "<img>", "<u>") if tag in page]


def test_layers_are_in_running_order_after_rules_have_made_new_nodes():
    optimized = graphwright.optimize("sample:decoder", verify=False).model
    result = graphwright.quantize(optimized, scheme="weights8")
    order = list(result.original.nodes)
    firsts = [layer.nodes[0] for layer in layers_of(result, result.chosen)]
    assert firsts != sorted(firsts)
    assert firsts == sorted(firsts, key=order.index)
