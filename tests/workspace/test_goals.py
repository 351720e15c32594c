import pytest

import graphwright
from graphwright.core.errors import InputError
from graphwright.runtime.timing import Spread, Timing
from graphwright.workspace.gains import DeviceFit, StageFigures, best_stage, measure_gains
from graphwright.workspace.goals import has_only_generated_inputs, recipe_for, why_exact_only
from graphwright.workspace.recipe import read_recipe, recipe_text

MODEL = graphwright.load("sample:residual_cnn")


def stage(size=100, seconds=(1.0,), fit=None):
    spread = Spread.of(seconds)
    return StageFigures(size, Timing(spread, spread, ""), fit and DeviceFit(*fit, {}))


@pytest.mark.parametrize("aim", ["smaller", "faster", "device"])
def test_a_goals_recipe_is_an_ordinary_one(aim, tmp_path):
    (tmp_path / "data").mkdir()
    options = {"target": "nnapi", "dims": {"N": 2}, "data": tmp_path / "data"}
    (exact,) = recipe_for(MODEL, aim, **options)
    assert exact.keeps_results
    assert exact.dims == ({"N": 2} if aim == "device" else None)

    steps = recipe_for(MODEL, aim, max_error=0.02, **options)
    (tmp_path / "recipe.toml").write_text(recipe_text(steps))
    assert read_recipe(tmp_path / "recipe.toml") == steps
    assert steps[1].minimizes == ("latency" if aim == "faster" else "size")
    assert not has_only_generated_inputs(steps[1])


def test_nothing_is_calibrated_on_generated_inputs():
    assert len(recipe_for(MODEL, "faster", max_error=0.1)) == 1
    assert "real samples" in why_exact_only(MODEL, "faster")
    _, lossy = recipe_for(MODEL, "smaller", max_error=0.1)
    assert has_only_generated_inputs(lossy)
    assert not lossy.generated_data


@pytest.mark.parametrize("aim", ["smaller", "faster"])
def test_a_decoder_needs_no_data_and_gets_low_weights(aim):
    assert recipe_for(MODEL, aim, max_error=0.1, is_decoder=True)[1].low == "int4"


def test_a_device_must_be_named():
    with pytest.raises(InputError, match="name the device"):
        recipe_for(MODEL, "device")


@pytest.mark.parametrize(
    ("aim", "stages", "leaders"),
    [
        ("smaller", [stage(1000), stage(995), stage(500)], (0, 0, 2)),
        ("smaller", [stage(1000), stage(900), stage(950)], (0, 1, 1)),
        ("faster", [stage(), stage(seconds=(0.5, 0.9, 1.4)), stage(seconds=(0.6,))], (0, 0, 2)),
        ("faster", [stage(), stage(size=10, seconds=(2.0,))], (0, 0)),
        ("device", [stage(fit=(9, 3)), stage(fit=(0, 1)), stage(25, fit=(2, 2))], (0, 1, 1)),
        ("faster", [stage(seconds=(2.0, 4.0, 9.0)), stage()], (0, 0)),
        ("device", [stage(fit=(9, 0)), stage(fit=(5, 0))], (0, 0)),
    ],
)
def test_a_stage_leads_only_by_a_gain_that_the_goal_asks_for(aim, stages, leaders):
    assert tuple(best_stage(stages[: n + 1], aim) for n in range(len(stages))) == leaders


@pytest.mark.parametrize(("processors", "threads"), [(1, 1), (2, 1), (4, 2)])
def test_the_stages_are_timed_on_half_of_the_processors(processors, threads, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(processors)), raising=False)
    monkeypatch.setattr("os.cpu_count", lambda: processors)
    monkeypatch.setattr("graphwright.workspace.gains._TIMING_SECONDS", 0)
    (measured,) = measure_gains([MODEL], "faster", None).stages
    assert measured.timing.threads == threads
