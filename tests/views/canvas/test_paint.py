import json
import math

import pytest

from graphwright.tests.views.canvas.graphs import scoped
from graphwright.views import palette
from graphwright.views.canvas.folding import Folding
from graphwright.views.canvas.overlay import Categories, Group, Mark, Numbers, Overlay
from graphwright.views.canvas.paint import paint_scene
from graphwright.views.canvas.scene import build_scene
from graphwright.views.canvas.wiring import View


def painted(overlay, level=0):
    return paint_scene(build_scene(scoped(), View(folding=Folding(level))), overlay)


def test_categories_take_given_colours_first_and_leave_other_nodes_grey():
    paint = painted(Overlay(colors=Categories({0: "b", 1: "a"}, {"a": palette.BLUE})))
    assert paint.kinds == {"a": palette.BLUE, "b": palette.ORANGE}
    assert paint.fills[1:4] == [palette.ORANGE, palette.BLUE, palette.GREY]


def test_a_kind_without_a_colour_gets_one_that_is_still_free():
    paint = painted(Overlay(colors=Categories({0: "b", 1: "a"}, {"a": palette.ORANGE})))
    assert paint.kinds["b"] != palette.ORANGE


def test_a_folded_box_sums_its_numbers():
    paint = painted(Overlay(colors=Numbers(dict.fromkeys(range(6), 1024), "bytes")), level=1)
    assert paint.notes == {1: "4.0 KiB", 2: "2.0 KiB"}
    assert paint.fills[1:3] == [palette.RAMP[-1], palette.RAMP[0]]
    assert paint.ramp == ("2.0 KiB", "4.0 KiB")


def test_a_folded_scope_is_outlined_only_if_all_of_it_is_in_the_group():
    paint = painted(Overlay(groups=[Group("part", [0, 1]), Group("all", [4, 5])]), level=1)
    assert [group.boxes for group in paint.groups] == [[], [2]]


@pytest.mark.parametrize("log", [False, True])
@pytest.mark.parametrize("amounts", [{}, {0: 0}, {0: 5, 1: 5}, {0: math.nan, 1: math.inf, 2: -1}])
def test_any_numbers_make_valid_json(amounts, log):
    content = painted(Overlay(colors=Numbers(amounts, log=log))).to_json()
    assert len(json.loads(json.dumps(content, allow_nan=False))["fills"]) == 8


def test_marks_follow_wires_or_become_arrows_and_ignore_what_is_gone():
    mark = Mark("waits", nodes=[0, 99], tensors=["x", "gone"], edges=[(0, 1), (0, 3), (0, 99)])
    (stroke,) = painted(Overlay(marks=[mark])).marks
    assert (stroke.boxes, len(stroke.edges), stroke.arrows) == ([1], 3, [(1, 4)])


@pytest.mark.parametrize("dark", [False, True])
def test_text_can_be_read_on_every_fill(dark):
    def luminance(color):
        channels = (((c / 255 + 0.055) / 1.055) ** 2.4 for c in bytes.fromhex(color[1:]))
        return sum(c * w for c, w in zip(channels, (0.2126, 0.7152, 0.0722), strict=True)) + 0.05

    ramp = [palette.ramp_color(step / 20) for step in range(21)]
    for color in (*palette.SERIES, *palette.CATEGORY_COLORS.values(), *ramp):
        low, high = sorted(map(luminance, (color.on(dark), palette.text_on(color.on(dark)))))
        assert high / low > 4.2
