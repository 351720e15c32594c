import pytest

import graphwright
from graphwright.views.grouped_history import GroupedHistory
from graphwright.views.rewrite import facts_of_steps, node_count_chart, step_close_up, step_marks


def pictures(result):
    history = result.history
    facts = facts_of_steps(history.original, result.model)
    for number, step in enumerate(history.steps, start=1):
        after = history.model_at(number)
        yield step, after, step_close_up(step, history.model_at(number - 1), after, facts)


@pytest.mark.parametrize("sample", ["transformer", "control_flow", "residual_cnn", "redundant"])
def test_every_step_is_drawn_small_and_marked_on_nodes_that_exist(sample):
    result = graphwright.optimize(f"sample:{sample}", opset=23, dims={"batch": 2}, verify=False)
    for step, after, sides in pictures(result):
        assert bool(sides.before) >= bool(step.removed)
        assert bool(sides.after) >= bool(step.added)
        assert sides.before.count('"− ') <= 24
        marks, focus = step_marks(step, after)
        assert {*focus, *(node for mark in marks for node in mark.nodes)} <= after.nodes.keys()


def test_a_close_up_shows_what_goes_what_comes_and_small_constants():
    *_, (_, _, sides) = pictures(graphwright.optimize("sample:hard_swish", verify=False))
    assert all(text in sides.before for text in ("− Clip", r"− Add\n3.0"))
    assert "+ HardSwish" in sides.after


def test_the_chart_has_a_point_for_the_start_and_each_step():
    result = graphwright.optimize("sample:redundant", verify=False)
    grouped = GroupedHistory(result.history)
    (line,) = node_count_chart(grouped).data
    assert len(line.x) == len(grouped.groups) + 1
    assert (line.y[0], line.y[-1]) == (result.nodes_before, result.nodes_after)


def test_a_lone_step_falls_between_the_chart_s_two_points():
    result = graphwright.optimize("sample:redundant", stop_after=1, verify=False)
    (line,) = node_count_chart(GroupedHistory(result.history)).data
    assert (line.x, line.line.shape) == ((0, 1), "hvh")
