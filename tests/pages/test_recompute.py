from graphwright.core.io.load import load
from graphwright.core.model import MAIN
from graphwright.tests.models import model_from
from graphwright.views.canvas.architecture import architecture_of, carry_architecture


def figures(run):
    return {metric.label: metric.value for metric in run.app.metric}


def view(run, name):
    run.space.settings["recompute.view"] = name
    return run.settle()


def press(run, label):
    next(button for button in run.app.button if button.label == label).click()
    return run.settle()


def test_the_slider_the_views_and_the_kept_version(run_page):
    run = run_page("recompute", "sample:checkpoints")
    assert figures(run)["Tensors at the peak, predicted"] == "9.0 MiB → 5.0 MiB"
    run.app.select_slider[0].set_value("7.0 MiB")
    assert figures(run.settle())["Copies"] == "2"
    assert f"--tensor-budget {7 << 20}" in run.app.code[-1].value
    assert len(view(run, "Peak").app.dataframe[0].value) == 7
    run.space.settings["recompute.strategy"] = "megengine"
    assert "--strategy megengine" in view(run, "Search").app.code[-1].value
    press(view(run, "Measure"), "Measure now")
    assert all(run.app.table[0].value["Measured time"])
    press(view(run, "Save"), "Keep as a version")
    assert run.space.version.verification.equal
    assert len(run.space.model.graph.nodes) == 18


def test_an_inference_model_is_told_why_and_offered_a_training_step(run_page):
    run = run_page("recompute", "sample:conv_batch_norm")
    assert "No gain" in run.app.info[0].value
    press(run, "Make the step")
    assert run.space.model.graph.outputs[0].name == "loss"
    assert "finite differences" in run.space.version.verdict.summary
    assert "Make the step" not in [button.label for button in run.app.button]
    assert not any("inference" in note.value for note in run.app.info)


def test_a_typed_budget_is_measured(run_page):
    run = run_page("recompute", "sample:checkpoints")
    run.app.number_input(key="recompute.mebibytes").set_value(9.0)
    assert "ONNX Runtime peaked at" in run.settle().app.success[0].value
    assert f"--budget {9 << 20}" in run.app.code[-1].value


def test_a_gradient_that_is_always_zero_is_noted(run_page):
    model = model_from("""g (float[2,2] x) => (float[2,2] y)
        <float[2,2] v = {1, 2, 3, 4}, float[2,2] w = {4, 3, 2, 1}> {
        a = MatMul(x, v)  b = Round(a)  y = MatMul(b, w) }""")
    run = press(run_page("recompute", model), "Make the step")
    assert any("always zero" in caption.value for caption in run.app.caption)


def test_a_plan_is_drawn_in_the_blocks_of_the_version(run_page, monkeypatch):
    drawn = []
    for module in ("recompute", "recompute_parts.search"):
        monkeypatch.setattr(
            f"graphwright.pages.{module}.workspace_canvas",
            lambda space, model, **options: drawn.append(model),
        )
    model = load("sample:transformer")
    carry_architecture(load("sample:checkpoints"), model)  # No blocks, though a search finds some.
    view(run_page("recompute", model), "Search")
    assert [architecture_of(each, MAIN) for each in drawn] == [None, None]
