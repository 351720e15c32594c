"""A few dozen of the mutants that `benchmarks.bad_input` runs by the thousand."""

import pytest

from graphwright.cli.main import COMMANDS
from graphwright.tests.bad_input.mutants import Mutant, make_mutant
from graphwright.tests.bad_input.trial import FAULT, REFUSAL, RESULT, start_worker, try_mutant

pytestmark = pytest.mark.xdist_group("mutants")

HEADER = '<ir_version: 10, opset_import: ["" : 18]>\n'


@pytest.fixture(scope="module")
def worker():
    with start_worker() as child:
        yield child


def try_text(worker, text):
    return try_mutant(worker, Mutant(1, "", "", "mutant.onnxtxt", text.encode()))


def test_each_ends_in_a_result_or_one_line(worker):
    endings = [ending for seed in range(48) for ending in try_mutant(worker, make_mutant(seed))]
    assert [ending for ending in endings if ending.outcome == FAULT] == []
    assert {RESULT, REFUSAL} <= {ending.outcome for ending in endings}
    assert {ending.command for ending in endings} == set(COMMANDS) - {"app", "rules"}


def test_no_command_recurses_on_depth(worker):
    depth = 1200  # Python allows 1,000 frames.
    chain = " ".join(f"t{index + 1} = Sin(t{index})" for index in range(depth))
    graph = f"""g (float[N, 2] x) => (float[N, 2] t{depth}) <float[2, 2] w = {{1, 2, 3, 4}}>
        {{ t0 = MatMul(x, w) {chain} }}"""
    assert [end for end in try_text(worker, HEADER + graph) if end.outcome != RESULT] == []
