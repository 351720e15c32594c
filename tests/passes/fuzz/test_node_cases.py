"""A sample of ONNX's node test cases. `benchmarks/soundness.py` runs them all."""

from random import Random

from graphwright.tests.passes.fuzz.node_cases import all_cases, try_cases


def test_node_cases_still_give_their_expected_outputs():
    tally = try_cases(Random(0).sample(all_cases(), 120))
    assert not tally.findings
    assert tally.passed["as they are"] > 60
    assert tally.changed["with constant inputs"] > 60
