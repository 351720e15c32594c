from dataclasses import replace
from urllib.parse import parse_qsl

import pytest

from graphwright import InputError
from graphwright.lessons.gallery import demonstrate
from graphwright.lessons.links import Bookmark, Sketch, from_parameters, to_parameters, to_query
from graphwright.lessons.playground import examples, sketch_of_lesson, try_sketch
from graphwright.lessons.reading import MAX_LETTERS, read_graph
from graphwright.views.animation_export import offline_page

ONNX = "g (float[4] x) => (float[4] y) {\n  t = Neg(x)\n  y = Relu(t)\n}"


@pytest.mark.parametrize(
    "text",
    [
        ONNX,
        '\ufeff# A comment\r\n<ir_version: 10, opset_import: ["" : 18]>\r\n' + ONNX,
        "// A comment\ndigraph g { t -> y }",
        "t -> y",
        "source,target\nt,y",
        '{"nodes": [{"id": "t"}, {"id": "y"}], "edges": [{"source": "t", "target": "y"}]}',
    ],
)
def test_every_format_is_recognised(text):
    assert [node.label for node in read_graph(text).graph.nodes] == ["t", "y"]


@pytest.mark.parametrize(
    ("text", "line"),
    [
        (ONNX.replace("Neg(x)", "Neg x"), 2),
        (ONNX.replace("Relu", "Rellu"), 3),
        (ONNX.replace("Relu(t)", "Relu(u)"), 3),
        (ONNX.replace("Relu(t)", "Relu(t, t)"), 3),
        ("# A comment\n" + ONNX.replace("float", "flot"), 2),
        (ONNX.rstrip("}"), 3),
        ("digraph {\n a -> b\n b -> -> c\n}", 3),
        ('{\n"nodes": [,]}', 2),
    ],
)
def test_a_syntax_error_points_to_its_line(text, line):
    assert try_sketch(Sketch(text)).graph_fault.line == line


@pytest.mark.parametrize("name", ["depth", "ancestry", "memory", "partitioning"])
def test_analyses_and_their_exercises_take_a_plain_graph(name):
    sketch = Sketch("a -> b -> d; a -> c -> d", name)
    assert try_sketch(sketch).animation.steps
    assert try_sketch(replace(sketch, is_exercise=True)).exercise.questions


@pytest.mark.parametrize(
    "name",
    ["folding", "subexpressions", "shapes", "rewriting", "checking", "recomputation", "precision"],
)
def test_a_pass_that_needs_a_model_says_so_and_still_draws(name):
    outcome = try_sketch(Sketch("a -> b", name))
    assert "plain graph" in outcome.pass_fault.message
    assert outcome.drawing


def test_a_wrong_rule_shows_the_verifiers_counterexample():
    outcome = try_sketch(examples()["A rule that is wrong"])
    (fault,) = outcome.rule_faults
    values = dict(fault.counterexample.rows)
    assert "-" in values["x"]
    assert values["y after"] == values["x"] != values["y before"]
    assert "step is 1, by the rule root-of-square" in outcome.pass_fault.message


def test_priorities_change_the_order_of_the_steps():
    sketch = sketch_of_lesson("rewriting")
    moved = replace(sketch, priorities={"cancel": "final"})
    assert try_sketch(sketch).animation.steps[0].action == "cancel"
    assert try_sketch(moved).animation.steps[0].action == "factor"


@pytest.mark.parametrize(
    "name", ["folding", "subexpressions", "rewriting", "checking", "recomputation", "ancestry"]
)
def test_an_exercise_that_cannot_be_got_wrong_is_refused(name):
    sketch = replace(sketch_of_lesson(name), graph=ONNX, is_exercise=True)
    assert "no exercise" in try_sketch(sketch).pass_fault.message


def test_a_teachers_wrong_rule_becomes_an_exercise_only_if_chance_misses_it():
    exercise = try_sketch(replace(sketch_of_lesson("checking"), is_exercise=True)).exercise
    assert not exercise.mark([0.0, 1.5, 0.0, 0.0]).faults
    assert exercise.mark([0.0, 1.0, 2.0, 3.0]).faults
    obvious = replace(examples()["A rule that is wrong"], chosen_pass="checking", is_exercise=True)
    assert "starts from is right" in try_sketch(obvious).pass_fault.message


def test_a_gallery_example_can_be_edited():
    shown = demonstrate("merge-transposes")
    assert (len(shown.before.model.nodes), len(shown.after.model.nodes)) == (2, 1)
    assert try_sketch(shown.sketch).priorities == {"merge-transposes": "high"}


def test_names_stay_text_in_an_offline_page():
    animation = try_sketch(Sketch('digraph { "</script><b>" -> "<img src=x>" }', "depth")).animation
    page = offline_page(animation, "<b>")
    assert "<b>" not in page
    assert "<img" not in page


def test_a_link_restores_everything():
    sketch = Sketch("größe -> b & c", "rewriting", "# rules", ("cleanup",), {"r": "low"}, True)
    place = Bookmark("playground", "algorithm", 3, sketch, is_predicting=True)
    assert from_parameters(dict(parse_qsl(to_query(place)))) == place


def test_links_that_were_handed_out_keep_working():
    lesson = from_parameters(dict(parse_qsl("v=1&lesson=memory&part=realistic&step=3&utm=x")))
    assert lesson == Bookmark("memory", "realistic", 3)
    assert from_parameters({"v": "1", "step": "2"}) == Bookmark("depth", "algorithm", 2)
    given = dict(parse_qsl("v=1&lesson=playground&pass=depth&graph=eNpLVNC1U0gCAAT8AW8"))
    assert from_parameters(given).sketch == Sketch("a -> b", "depth")


def packed(text):
    return to_parameters(Bookmark("playground", sketch=Sketch(text)))["graph"]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"v": "2"}, "later Graphwright"),
        ({"lesson": "dept"}, "did you mean 'depth'"),
        ({"step": "-1"}, "not a number"),
        ({"graph": packed(ONNX)[:-6]}, "damaged"),
        ({"graph": "ü"}, "damaged"),
        ({"graph": packed("a" * 30 * MAX_LETTERS)}, "more than 40,000"),
        ({"graph": "a" * 7000}, "at most 6,000"),
    ],
)
def test_a_bad_link_is_refused_with_its_cause(given, message):
    with pytest.raises(InputError, match=message):
        from_parameters(given)


def test_a_graph_too_large_for_a_link_is_refused():
    with pytest.raises(InputError, match="hand out the text"):
        to_query(Bookmark("playground", sketch=sketch_of_lesson("precision")))


def test_a_name_in_a_list_of_arrows_may_have_spaces():
    model = read_graph("load data -> train model -> {a b}  # two more\ntrain model [cost=2]")
    assert [node.name for node in model.graph.nodes] == ["load data", "train model", "a", "b"]
    assert "line 1: " in try_sketch(Sketch("a -> b, c -> d")).graph_fault.message
