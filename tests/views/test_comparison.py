import pytest

from graphwright.runtime.timing import BUSY, Spread, Timing
from graphwright.views.comparison import timed_figures, timing_doubts


@pytest.mark.parametrize(("waiting", "change", "doubts"), [(0, "-50.0%", []), (0.5, "?", [BUSY])])
def test_times_from_a_busy_machine_show_no_gain(waiting, change, doubts):
    timings = [Timing(Spread.of([s]), Spread.of([s], waiting), "inputs") for s in (2, 1)]
    assert [figure.change for figure in timed_figures(timings)] == [change, change]
    assert timing_doubts(timings) == doubts
