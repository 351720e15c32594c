import io
import re
from collections import Counter
from xml.etree import ElementTree

import pytest
from PIL import Image

from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.core.io.plain import parse_plain
from graphwright.tests.views.canvas.graphs import HOSTILE, chain, hostile, scoped
from graphwright.views import palette
from graphwright.views.canvas import export, web
from graphwright.views.canvas.export import to_dot, to_html, to_png, to_svg
from graphwright.views.canvas.overlay import Bands, Group, Mark, Numbers, Overlay
from graphwright.views.text import visible

EVERYTHING = Overlay(
    HOSTILE,
    Numbers({0: 1, 1: 10}),
    groups=[Group(HOSTILE, [0, 1])],
    marks=[Mark(HOSTILE, nodes=[1], tensors=["x"], edges=[(0, 2)])],
    dimmed=[2],
    notes={2: HOSTILE},
    bands=Bands((1, 2), 2, {1: HOSTILE}),
)


def texts(svg):
    return [text.text for text in ElementTree.fromstring(svg).findall(".//{*}text")]


def test_names_stay_text_in_svg():
    root = ElementTree.fromstring(to_svg(hostile(), EVERYTHING))
    tags = {element.tag.partition("}")[2] for element in root.iter()}
    assert tags == {"svg", "title", "g", "rect", "path", "text"}
    assert visible(HOSTILE) in [title.text for title in root.findall(".//{*}title")]
    assert not any("id" in element.attrib for element in root.iter())


def test_wrapping_loses_no_node_and_focus_leaves_most_out():
    model = chain(300)
    assert texts(to_svg(model)).count("Relu") == 300
    assert texts(to_svg(model, wrap=False)).count("Relu") == 300
    assert texts(to_svg(model, focus=[150])).count("Relu") == 40
    assert texts(to_svg(model, fold=1)).count("10 nodes") == 30


@pytest.mark.parametrize("dark", [False, True])
def test_a_png_has_the_theme_s_colours(dark):
    image = Image.open(io.BytesIO(to_png(scoped(), dark=dark))).convert("RGB")
    colors = ["#" + bytes(color).hex() for _, color in sorted(image.getcolors(1 << 20))]
    assert colors[-1] == palette.BACKGROUND.on(dark)
    assert palette.RED.on(dark) in colors[-6:]


def test_a_picture_too_large_to_read_is_refused_with_a_way_out(monkeypatch):
    monkeypatch.setattr(export, "MAX_PICTURE_NODES", 50)
    with pytest.raises(InputError, match="html"):
        to_png(chain(60))
    assert to_png(chain(60), fold=1)


def test_graphviz_reads_the_dot_file_back():
    assert parse_plain(to_dot(hostile(), EVERYTHING), ".dot").node_count == 5
    assert "<img" not in re.sub(r'"(?:[^"\\]|\\.)*"', "", to_dot(hostile()))


def test_the_page_holds_no_markup_from_the_model_and_asks_for_nothing():
    page = to_html(hostile(), EVERYTHING)
    assert page.count("</script>") == 2
    assert "<img" not in page
    assert set(re.findall(r"https?://[^\"'\s]+", page)) == {"http://www.w3.org/2000/svg"}


def test_the_page_holds_every_body():
    model = load("sample:control_flow")
    assert to_html(model).count('"trail"') == len(model.graphs)


@pytest.mark.parametrize("entry", ["streamlit.js", "standalone.js"])
def test_the_joined_modules_share_no_name_and_never_write_html(entry):
    script = web.script(entry)
    names = re.findall(r"^(?:export )?(?:const|let|class|function) (\w+)", script, re.MULTILINE)
    assert [name for name, count in Counter(names).items() if count > 1] == []
    assert not re.search(r"^import |innerHTML|outerHTML|insertAdjacentHTML", script, re.MULTILINE)
