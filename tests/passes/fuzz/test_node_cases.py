"""A sample of ONNX's node test cases. `benchmarks/soundness.py` runs them all."""

from random import Random

from graphwright.tests.passes.fuzz.node_cases import all_cases, try_cases


def test_node_cases_still_give_their_expected_outputs():
    tally = try_cases(Random(0).sample(all_cases(), 120))
    assert not tally.findings
    assert tally.passed["as they are"] > 60
    assert tally.changed["with constant inputs"] > 60


def test_cases_that_once_failed():
    """An empty list of strings, Swish in a late opset, and a float16 sum before a logarithm."""
    names = (
        "test_string_split_empty_tensor",
        "test_causal_conv_with_state_silu_expanded",
        "test_logsoftmax_small_log_probability_float16_axis_0_expanded",
    )
    tally = try_cases([case for case in all_cases() if case.name in names])
    assert not tally.findings
    assert tally.passed["with constant inputs"] == len(names)
