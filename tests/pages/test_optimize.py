import re

import pytest
from playwright.sync_api import expect

from graphwright.core.errors import InputError
from graphwright.core.io.load import load
from graphwright.pages.optimize_parts.choices import choices_of
from graphwright.pages.optimize_parts.options import add_rule_files
from graphwright.pages.shared import safety
from graphwright.pages.shared.text import escape
from graphwright.tests.models import model_from, ops
from graphwright.tests.pages.versions import reproduced

WRONG_RULE = '''
from graphwright.passes.rewrite.proposal import Replace, op
from graphwright.passes.rewrite.rule import Example, rule

@rule(root="Tanh", example=Example(inputs="float[2] x", before="y = Tanh(x)", after="y = Sin(x)"))
def tanh_is_sine(node, graph):
    """They agree near zero."""
    return Replace(node, by=op.Sin(node.inputs[0]))
'''


def click(run, key):
    run.app.button(key).click()
    return run.settle()


def playhead(run):
    return run.space.transient["optimize.playhead"]


def show(run, *, step=None, tab=None, node=None):
    if step is not None:
        playhead(run).go_to(step)
    if tab:
        run.space.settings["optimize.tab"] = tab
    if node:
        run.space.select(n.id for n in run.space.model.nodes.values() if n.name == node)
    return run.settle()


@pytest.mark.parametrize("sample", ["control_flow", "redundant"])
def test_every_step_and_every_tab_can_be_shown(run_page, sample):
    run = run_page("optimize", f"sample:{sample}")
    for number, step in enumerate(playhead(run).steps, start=1):
        shown = "".join(text.value for text in show(run, step=number).app.markdown)
        assert escape(step.sentence) in shown
    assert sum(show(run, tab="Rules that fired").app.dataframe[0].value["Steps"]) == number
    assert show(run, tab="Verification").app.success[0].value.startswith("Verified")


def test_the_kept_result_is_what_its_command_makes(run_page, tmp_path, monkeypatch):
    run = run_page("optimize", "sample:redundant")
    run.space.dims["batch"] = 3
    run.app.toggle("optimize.fixes-axes.original").set_value(True)
    run.app.selectbox("optimize-opset").set_value(20)
    show(run.settle(), step=0, node="cast")
    version = click(click(run, "optimize-protect-keep"), "optimize-keep-result").space.version

    assert version.verification.equal
    assert "same" in version.model.graph.defined_names()
    monkeypatch.chdir(tmp_path)
    written = reproduced(run.space, version)
    assert ops(written) == ops(version.model)
    assert (written.opset, written.graph.inputs[0].shape) == (20, (3, 8))
    assert playhead(run).steps  # The page stays on the history that made the version.


def test_the_opset_can_be_lowered(run_page):
    run = run_page("optimize", "sample:redundant")
    run.app.selectbox("optimize-opset").set_value(11)
    version = click(run.settle(), "optimize-keep-result").space.version
    assert version.verification.equal
    assert version.model.opset == 11


def test_the_model_at_a_step_becomes_a_version(run_page, tmp_path, monkeypatch):
    run = run_page("optimize", "sample:redundant")
    version = click(show(run, step=2), "optimize-keep-step").space.version
    assert (version.name, version.verification.equal) == ("step 2", True)
    monkeypatch.chdir(tmp_path)
    assert ops(reproduced(run.space, version)) == ops(version.model)
    final = click(run, "optimize-keep-result").space.version
    assert final.parent is version.parent
    assert final.model.node_count < version.model.node_count < final.parent.model.node_count


def test_one_place_of_an_opened_group_becomes_a_version(run_page, tmp_path, monkeypatch):
    run = run_page("optimize", "sample:decoder")
    steps = playhead(run).steps
    number = max(n for n, step in enumerate(steps, 1) if len(step.state["steps"]) > 1)
    click(show(run, step=number), "optimize-open-group")
    run.space.transient["optimize-single.playhead"].go_to(1)
    version = click(run.settle(), "optimize-keep-step").space.version
    assert (version.name, version.verification.equal) == (f"step {number}, place 1", True)
    before = [single for step in steps[: number - 1] for single in step.state["steps"]]
    assert version.history.played == [*before, steps[number - 1].state["steps"][0]]
    monkeypatch.chdir(tmp_path)
    assert ops(reproduced(run.space, version)) == ops(version.model)


def test_a_choice_keeps_the_place_and_says_what_it_did(run_page):
    run = run_page("optimize", "sample:transformer")
    rule = "merge-sibling-layers"
    show(run, step=playhead(run).stops[rule][0])
    run.app.selectbox("optimize-opset").set_value(23)
    head = playhead(run.settle())
    assert head.steps[head.done - 1].action == rule
    assert any("came" in t.value and escape("fuse-attention") in t.value for t in run.app.markdown)
    head = playhead(click(run, "optimize-change-fuse-attention"))
    assert head.steps[head.done - 1].action == "fuse-attention"
    assert any("went" in text.value for text in click(run, "optimize-off").app.markdown)
    assert not any(
        "Your change" in t.value for t in click(run, "optimize-hide-change").app.markdown
    )


def test_a_kept_tensor_is_not_said_to_be_removed(run_page):
    run = show(run_page("optimize", "sample:conv_batch_norm"), step=0, node="normalize")
    captions = [text.value for text in click(run, "optimize-protect-keep").app.caption]
    assert "Removed by" not in captions
    assert any("tensor stays to the end" in caption for caption in captions)


def test_the_arrow_keys_outlast_a_click_and_draw_without_the_server(visit):
    visitor = visit()
    is_connected = True

    def relay(socket):
        server = socket.connect_to_server()
        socket.on_message(lambda message: is_connected and server.send(message))

    visitor.page.route_web_socket("**/_stcore/stream", relay)
    visitor.open("sample:transformer", then="optimize")
    page, canvas = visitor.page, visitor.page.locator(".gw-canvas")
    page.get_by_role("tab", name="Verification").click()
    visitor.settle().page.keyboard.press("ArrowRight")
    visitor.expect_step(2)
    expect(page.get_by_role("tab", name="Verification", selected=True)).to_be_visible()
    expect(canvas).to_have_attribute("data-ahead", re.compile('"optimize 3"'))
    is_connected = False
    for key, step in (("ArrowRight", 3), ("ArrowLeft", 2), ("ArrowLeft", 1)):
        page.keyboard.press(key)
        expect(canvas).to_have_attribute("data-step", f"optimize {step}")
    visitor.expect_step(2)  # The server has heard of none of it.


def test_each_step_shows_its_own_check(run_page):
    run = show(run_page("optimize", "sample:conv_batch_norm"), step=1)
    assert any(text.value.startswith("Checked alone") for text in run.app.caption)
    assert "checked alone" in show(run, tab="Verification").app.success[0].value


def test_the_figures_and_the_command_follow_the_chosen_version(run_page):
    def shown():
        return run.app.metric[0].value, run.app.code[0].value

    def is_said_to_differ():
        return any("are not those of" in text.value for text in run.app.caption)

    run = run_page("optimize", "sample:transformer")
    first = click(run, "optimize-keep-result").space.version
    of_first = shown()
    run.app.selectbox("optimize-opset").set_value(23)
    run.settle()
    assert is_said_to_differ()
    second = click(run, "optimize-keep-result").space.version
    of_second = shown()
    assert of_first[0] != of_second[0]
    for version, expected in ((first, of_first), (second, of_second)):
        run.app.selectbox("version").set_value(version.name)
        run.settle()
        assert shown() == expected
        assert shown()[0].endswith(f"{version.model.node_count:,}")
        assert not is_said_to_differ()


def test_a_rule_can_be_followed_and_switched_off(run_page):
    run = run_page("optimize", "sample:redundant")
    rule = max(playhead(run).stops, key=lambda name: len(playhead(run).stops[name]))
    stops = playhead(run).stops[rule]
    playhead(run).filter_by(rule)
    assert playhead(run.settle()).done == stops[0]
    assert playhead(click(run, "optimize-next-of-rule")).done == stops[1]
    assert rule not in playhead(click(run, "optimize-off")).stops
    assert run.app.code[0].value.endswith(f"--skip {rule}")


def test_a_node_leads_to_the_step_that_removes_it_and_can_be_a_boundary(run_page):
    run = show(run_page("optimize", "sample:conv_batch_norm"), step=0, node="normalize")
    (story,) = [button for button in run.app.button if button.key.startswith("optimize-story")]
    assert story.label == f"step {playhead(click(run, story.key)).done}"
    click(show(run, step=0), "optimize-protect-boundary")
    assert not playhead(run).steps
    assert run.app.code[0].value.endswith("--boundary normal")


def test_one_click_unlocks_a_near_miss(run_page):
    hard_swish = load("sample:hard_swish").changed(opsets={"": 13})
    run = show(run_page("optimize", hard_swish), tab="Near misses")
    assert click(run, "optimize-miss-0-show").space.selection
    assert run.app.button("optimize-miss-0-unlock").label == "Raise the opset to 14"
    click(click(run, "optimize-miss-0-unlock"), "optimize-keep-result")
    assert ops(run.space.model) == ["HardSwish"]


def test_a_wrong_rule_of_ones_own_is_named_and_its_result_cannot_be_kept(run_page):
    run = run_page("optimize", "sample:redundant")
    (zone,) = [zone for zone in run.app.file_uploader if zone.key.startswith("rules-file")]
    zone.set_value([("mine.py", WRONG_RULE.encode(), "text/x-python")])
    assert "tanh-is-sine" in run.settle().app.error[0].value.replace("\\", "")
    assert run.app.button("optimize-keep-result").disabled

    click(show(run, step=playhead(run).stops["tanh-is-sine"][0]), "optimize-off")
    assert not run.app.error
    click(run, "remove-rules-0")
    assert not run.app.error
    assert choices_of(run.space).flags() == []


def test_a_classroom_loads_no_python_even_if_asked(monkeypatch):
    monkeypatch.setattr(safety.options, "classroom", True)
    with pytest.raises(InputError, match="cannot load Python rules"):
        add_rule_files(None, [])


def test_a_model_that_cannot_run_is_kept_as_not_verified(run_page):
    graph = "g (float[2] x) => (float[2] y) { same = Identity(x)  y = acme.Magic(same) }"
    run = run_page("optimize", model_from(graph).changed(opsets={"": 18, "acme": 1}))
    click(run, "optimize-keep-result")
    assert ops(run.space.model) == ["acme::Magic"]
    assert any("Not verified" in text.value for text in run.app.markdown)


def test_a_target_reaches_the_command_and_a_bad_one_is_refused(run_page):
    run = run_page("optimize", "sample:hard_swish")
    run.app.radio("target-choice").set_value("nnapi")
    assert run.settle().app.code[0].value.endswith("--target nnapi")
    (zone,) = [zone for zone in run.app.file_uploader if zone.key.startswith("target-file")]
    zone.set_value([("npu.toml", b"supported = 3", "text/plain")])
    assert run.settle().app.error[0].value.startswith("npu")
    assert run.app.code[0].value.endswith("--target nnapi")
