import pytest

from graphwright.runtime.timing import BUSY, Spread, Timing
from graphwright.views.comparison import describe_timing, timed_figures, timing_doubts


@pytest.mark.parametrize(("waiting", "change", "doubts"), [(0, "-50.0%", []), (0.5, "?", [BUSY])])
def test_times_from_a_busy_machine_show_no_gain(waiting, change, doubts):
    timings = [Timing(Spread.of([s]), Spread.of([s], waiting), "inputs") for s in (2, 1)]
    assert [figure.change for figure in timed_figures(timings)] == [change, change]
    assert timing_doubts(timings) == doubts


def test_a_time_says_on_how_many_threads_it_was_measured():
    spread = Spread.of([1])
    assert "on 1 thread " in describe_timing(Timing(spread, spread, "inputs", threads=1))
    assert "thread" not in describe_timing(Timing(spread, spread, "inputs"))
