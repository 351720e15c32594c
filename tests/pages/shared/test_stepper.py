from graphwright.core.steps import Step
from graphwright.pages.shared.stepper import Playhead

STEPS = [Step(action, "") for action in "abab"]


def test_the_playhead_stays_between_the_start_and_the_last_step():
    head = Playhead(STEPS)
    head.go_to(99)
    assert head.done == 4
    head.go_to(-1)
    assert head.done == 0


def test_the_next_step_of_an_action_wraps_around():
    head, visited = Playhead(STEPS), []
    for _ in range(3):
        head.next_of("b")
        visited.append(head.done)
    assert visited == [2, 4, 2]


def test_a_filter_moves_only_from_a_step_that_it_hides():
    head = Playhead(STEPS, done=3)
    head.filter_by("a")
    assert head.done == 3
    head.filter_by("b")
    assert head.done == 4
