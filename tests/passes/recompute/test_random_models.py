from random import Random

import numpy as np
import pytest

from graphwright.analysis.sized import SizedModel
from graphwright.passes.recompute.megengine import SearchOptions
from graphwright.passes.recompute.study import plan_for_tensors, study_model
from graphwright.tests.models import model_from, run

STATEMENTS = (
    "{y} = Sin({a})",
    "{y} = Relu({a})",
    "{y} = Tanh({a})",
    "{y} = HardSwish({a})",
    "{y} = Identity({a})",
    "{y} = Add({a}, {b})",
    "{y} = Mul({a}, {a})",
    "{y}f = Flatten<axis = 0>({a}) {y}s = Shape({b}) {y} = Reshape({y}f, {y}s)",
    "{y}w = Concat<axis = 0>({a}, {b}) {y}, {y}r = Split<num_outputs = 2>({y}w)",
    "{y}m = ReduceMax({a}) {y} = Sub({b}, {y}m)",
    """{y} = If(flag) <then_branch = t () => (float[4,4] {y}t) {{ {y}t = Neg({a}) }},
                       else_branch = e () => (float[4,4] {y}e) {{ {y}e = Cos({b}) }}>""",
)


def random_model(seed):
    """A tangle forward, and then a chain that reads much of it backwards."""
    random, names, lines = Random(seed), ["x"], []
    for index in range(12):
        a, b = random.choice(names[-2:]), random.choice(names)
        lines.append(random.choice(STATEMENTS).format(y=f"t{index}", a=a, b=b))
        names += [f"t{index}", *[f"t{index}r"] * ("Split" in lines[-1])]
    last = names[-1]
    for name in (name for name in names[::-1] if random.random() < 0.7):
        lines.append(f"g{name} = Add({last}, {name})")
        last = f"g{name}"
    outputs = ", ".join(f"float[4,4] {name}" for name in {last: 0, random.choice(names[1:]): 0})
    return model_from(f"g (float[4,4] x, bool flag) => ({outputs}) {{ {' '.join(lines)} }}")


@pytest.mark.parametrize("seed", range(12))
def test_every_export_passes_its_checker_and_gives_the_same_bits(seed):
    model = random_model(seed)
    study = study_model(SizedModel(model), SearchOptions(generations=3))
    x = np.random.default_rng(seed).standard_normal((4, 4), np.float32)
    for result in (
        plan_for_tensors(study, "megengine"),
        plan_for_tensors(study, extra_compute=9, anchors=bool(seed % 2)),
    ):
        assert result.peak_after_bytes <= result.peak_before_bytes
        for flag in (True, False):
            feed = {"x": x, "flag": np.array(flag)}
            np.testing.assert_array_equal(run(result.model, feed), run(model, feed))
