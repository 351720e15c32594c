from graphwright.tests.models import model_from
from graphwright.views import palette
from graphwright.views.dot import Diagram, close_up
from graphwright.views.text import visible


def test_a_label_is_never_html_an_entity_or_an_escape():
    diagram = Diagram()
    diagram.node("a:b", '<b>"\\N&lt;</b>')
    assert 'n0 [label="<b>\\"\\\\N&amp;lt;</b>"' in diagram.source


def test_a_close_up_shows_what_enters_and_leaves_and_marks_the_change():
    model = model_from("g (float[2] x) => (float[2] y) { t = Relu(x)  y = Softmax<axis=0>(t) }")
    source = close_up(model.graph.nodes, removed=[0], added=[1], notes={"x": "float[2]"})
    for part in ("− Relu", "+ Softmax\\naxis = 0", "x\\nfloat[2]", palette.REMOVED.light):
        assert part in source
    assert source.count("->") == 3


def test_unprintable_and_long_names_become_visible():
    assert visible("a\n\x00\u202eb") == "a\\n\\x00\\u202eb"
    assert visible("/encoder/layer.11/output", 13) == "/enc…1/output"
