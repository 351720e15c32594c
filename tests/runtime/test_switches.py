import pytest

from graphwright.runtime.compare.models import compare_models
from graphwright.tests.models import model_from


@pytest.mark.parametrize(
    ("switches", "condition"),
    [
        ("bool a, bool b, bool c", "both = And(a, b)  off = Not(c)  taken = And(both, off)"),
        ("int64 mode", "wanted = Constant<value_int = 77>()  taken = Equal(wanted, mode)"),
    ],
)
def test_a_fault_behind_one_setting_of_the_switches_is_found(switches, condition):
    def with_branch(op):
        nodes = f"{condition}  rare = {op}(x)  y = Where(taken, rare, x)"
        return model_from(f"g (float[2] x, {switches}) => (float[2] y) {{ {nodes} }}")

    found = compare_models(with_branch("Neg"), with_branch("Exp"), in_process=True)
    assert found.status == "different"
    assert found.counterexample.label.startswith("the first set with")
