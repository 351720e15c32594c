import re
import runpy
from pathlib import Path

import pytest

import graphwright
from graphwright import CheckError, Example, InputError, Priority, Replace, check_rule, op, rule
from graphwright.passes.rewrite.text_rules import parse_rules
from graphwright.passes.rewrite.typed import parse_typed
from graphwright.tests.passes.rewriting import checked

GUIDE = (Path(graphwright.__file__).parent / "docs" / "writing-rules.md").read_text("utf-8")
DOUBLE = """\
# Doubling is adding.
# Priority: low
double_up (float[4] x) => (float[4] y) <float two = {2}>
before { y = Mul(x, two) }
after  { y = Add(x, x) }
"""
FACTOR = """\
factor (float[4] a, float[4] b, float[4] c) => (float[4] y)
before { s = Mul(a, b)  t = Mul(a, c)  y = Add(s, t) }
after  { t = Add(b, c)  y = Mul(a, t) }
"""
LEAKY = """\
leaky (float[4] x) => (float[4] y)
before { t = LeakyRelu(x)  y = Relu(t) }
after  { y = Relu(x) }
"""


def operators_after(rule_text, nodes, kind="float", outputs="y"):
    model = parse_typed(
        f"g ({kind}[2,3] u, {kind}[2,3] v, {kind}[2,3] w) => ({outputs})"
        f"<{kind} k2 = {{2}}, {kind} k3 = {{3}}> {{ {nodes} }}",
        "g",
    )
    (own,) = parse_rules(rule_text)
    return [node.op for node in checked(model, rules=[own], only=[own.name]).model.graph.nodes]


@pytest.mark.parametrize(
    ("rule_text", "nodes", "expected"),
    [
        (DOUBLE, "y = Mul(u, k2)", ["Add"]),
        (DOUBLE, "y = Mul(k2, u)", ["Add"]),
        (DOUBLE, "y = Mul(u, k3)", ["Mul"]),
        (DOUBLE, "y = Mul(u, v)", ["Mul"]),
        (FACTOR, "s = Mul(v, u)  t = Mul(u, w)  y = Add(t, s)", ["Add", "Mul"]),
        (FACTOR, "s = Mul(u, u)  t = Mul(v, w)  y = Add(s, t)", ["Mul", "Mul", "Add"]),
        (LEAKY, "t = LeakyRelu<alpha = 0.01>(u)  y = Relu(t)", ["Relu"]),
        (LEAKY, "t = LeakyRelu<alpha = -1.0>(u)  y = Relu(t)", ["LeakyRelu", "Relu"]),
    ],
)
def test_a_pattern_matches_only_what_it_says(rule_text, nodes, expected):
    assert operators_after(rule_text, nodes) == expected


def test_a_rule_keeps_to_the_type_on_which_it_was_tested():
    nodes = "s = Mul(u, v)  t = Mul(u, w)  y = Add(s, t)"
    assert operators_after(FACTOR, nodes, kind="int32") == ["Mul", "Mul", "Add"]


def test_a_middle_tensor_that_is_needed_stops_the_rule():
    nodes = "s = Mul(u, v)  t = Mul(u, w)  y = Add(s, t)"
    assert operators_after(FACTOR, nodes, outputs="y, s") == ["Mul", "Mul", "Add"]


def test_comments_give_the_explanation_and_the_priority():
    first, second = parse_rules(DOUBLE + FACTOR)
    assert (first.name, first.summary) == ("double-up", "Doubling is adding.")
    assert (first.priority, second.priority) == (Priority.LOW, Priority.HIGH)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("Add(x, x)", "Add(x, x", "line 5: Expected"),
        ("Add(x, x)", "add(x, x)", "line 5: .*did you mean 'Add'"),
        ("Add(x, x)", "Add(x, q)", "line 5: .*'q'"),
        ("Add(x, x)", "Add(x)", "line 5: Add does not take 1 inputs"),
        ("after ", "later ", "line 5: expected after"),
        ("=>", "->", "line 3: expected the output"),
        ("low", "lowest", "line 3: there is no priority"),
        ("# Doubling is adding.", "<format: 2>", "line 1: .*later Graphwright"),
        ("y = Mul(x, two)", "t = Neg(x)  y = Mul(x, two)", "line 3: t does not lead"),
        ("Mul(x, two)", "Mul(two, two)", "line 3: the graph after reads x"),
    ],
)
def test_an_error_names_its_line(old, new, message):
    with pytest.raises(InputError, match=message):
        parse_rules(DOUBLE.replace(old, new))


def test_a_wrong_rule_gets_a_counterexample():
    (wrong,) = parse_rules(DOUBLE.replace("Add(x, x)", "Mul(x, x)"))
    with pytest.raises(CheckError, match="changes values") as caught:
        check_rule(wrong)
    x = caught.value.verification.counterexample.feed["x"]
    assert (2 * x != x * x).any()


@pytest.mark.parametrize(
    ("propose", "message"),
    [
        (lambda node: None, "does not fire"),
        (lambda node: Replace(node, by=op.Sum(*node.inputs, *node.inputs)), "makes .*Sum.*not"),
    ],
)
def test_a_rule_must_do_what_its_example_says(propose, message):
    @rule(root="Add", example=Example(inputs="float[2] x", before="y=Add(x,x)", after="y=Sum(x,x)"))
    def to_sum(node, graph):
        """Adding is summing."""
        return propose(node)

    with pytest.raises(CheckError, match=message):
        check_rule(to_sum)


def test_the_guide_has_a_tested_rule_in_twenty_lines(tmp_path):
    (code,) = re.findall(r"```python\n(.*?)```", GUIDE, re.DOTALL)
    assert len(code.splitlines()) <= 20
    path = tmp_path / "my_rules.py"
    path.write_text(code)
    runpy.run_path(str(path))
    model = parse_typed("g (float[5] a) => (float[5] y) { n = Neg(a)  y = Max(a, n) }", "g")
    assert checked(model, rules=[path]).history.counts == {"max-to-abs": 1}
    path.write_text(code.replace("Abs", "Relu"))
    with pytest.raises(CheckError, match="changes values"):
        runpy.run_path(str(path))


def test_the_guides_text_rule_works_from_a_file_saved_on_windows(tmp_path):
    (text,) = re.findall(r"```text\n(.*?)```", GUIDE, re.DOTALL)
    path = tmp_path / "my_rules.ONNXTXT"
    path.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    check_rule(path)
    model = parse_typed("g (float[5] a) => (float[5] y) <float k = {2}> { y = Mul(a, k) }", "g")
    assert checked(model, rules=[path]).history.counts == {"double-by-adding": 1}
