"""What every pass promises, because of the contract that they share."""

import inspect
import pickle
import shlex

import onnx
import pytest

import graphwright
from graphwright.cli.main import commands
from graphwright.core.errors import InputError
from graphwright.passes.driver import run_pass
from graphwright.passes.options import options_of
from graphwright.passes.registry import PASSES, step_named

CASES = {
    "optimize": ("transformer", {"opset": 23, "skip": ["fuse-gelu"], "dims": {"batch": 2}}),
    "quantize": ("sensitive_layer", {"generated_data": True, "objective": "size", "ratio": 0.9}),
    "edit": ("transformer", {"edits": ["metadata a=1", "--RENAME batch=n", "metadata a=2"]}),
    "extract": ("conv_batch_norm", {"ends": []}),
    "partition": ("control_flow", {"unsupported": ["Relu"]}),
    "training-step": ("sensitive_layer", {"loss": "l1", "verify": False}),
    "recompute": ("checkpoints", {"anchors": True, "extra_compute": 5.0}),
}


@pytest.fixture(scope="module", params=PASSES)
def done(request):
    sample, options = CASES[request.param]
    model = graphwright.load(f"sample:{sample}")
    if request.param == "extract":
        options = {"ends": [model.graph.nodes[0].output]}
    step = step_named(request.param)(**options)
    return step, model, run_pass(step, model)


def test_the_history_leads_from_the_model_to_the_result_through_valid_models(done):
    _, model, result = done
    history = result.history
    assert history.original is model
    assert history.model_at(len(history)).to_proto() == result.model.to_proto()
    assert history.node_counts[-1] == result.nodes_after
    for number in range(1, len(history) + 1, 1 + len(history) // 25):
        onnx.checker.check_model(history.model_at(number).to_proto())
    assert history.steps


def test_every_node_says_where_it_came_from(done):
    _, model, result = done
    for node in result.model.nodes:
        origin = result.history.origin(node)
        assert set(origin.nodes) == result.history.sources[node]
        assert origin.nodes == (node,) if node in model.nodes else origin.steps


def test_a_copy_comes_from_the_node_that_it_repeats():
    result = graphwright.recompute("sample:checkpoints", verify=False)
    assert result.copies
    for copy, repeated in result.copies.items():
        assert result.history.origin(copy).nodes == (repeated,)


def test_the_flags_of_some_options_give_those_options_back(done):
    step, _, _ = done
    command = commands.get_command(None, step.command_name())
    words = shlex.split(shlex.join(["m.onnx", "-o", "out.onnx", *step.flags()]))
    parsed = command.make_context("test", words).params
    assert type(step)(**{name: parsed[name] for name in options_of(type(step))}) == step


def test_options_and_results_can_be_sent_to_another_process(done):
    step, _, result = done
    assert pickle.loads(pickle.dumps(step)) == step
    assert pickle.loads(pickle.dumps(result)).to_json() == result.to_json()


@pytest.mark.parametrize("name", PASSES)
def test_a_pass_has_a_function_whose_keywords_are_its_options(name):
    function = getattr(graphwright, name.replace("-", "_"))
    expected = ["model", "output", *options_of(step_named(name))]
    assert list(inspect.signature(function).parameters) == expected
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize("name", ["quantize", "recompute", "partition"])
def test_the_report_of_any_pass_lists_its_steps(name, tmp_path):
    sample, options = CASES[name]
    report = tmp_path / "report.html"
    result = getattr(graphwright, name)(
        f"sample:{sample}", tmp_path / "out.onnx", report=report, **options
    )
    page = report.read_text("utf-8")
    assert f'data-status="{result.verdict.status}"' in page
    assert all(f">{rule}<" in page for rule in result.history.counts)


def test_a_choice_that_does_not_exist_is_refused():
    with pytest.raises(InputError, match="strategy must be graphwright or megengine"):
        graphwright.recompute("sample:checkpoints", strategy="best")
