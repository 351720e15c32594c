import zipfile
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from graphwright.lessons.catalogue import LESSONS
from graphwright.lessons.links import PARTS, Bookmark, Sketch, to_parameters
from graphwright.pages.shared import visitors
from graphwright.pages.shared.navigation import LESSON_OF, PAGES


def press(run, label):
    next(button for button in run.app.button if button.label == label).click()
    return run.settle()


def test_a_lesson_needs_no_model_and_marks_its_exercise(run_page):
    run = run_page("learn")
    learner = run.app.session_state["learn.learner"]
    for learner.part in PARTS:
        assert not run.settle().app.error
    assert "must be deeper than" in press(run, "Check my answer").app.warning[0].value
    for box, depth in zip(run.app.number_input, [1, 1, 2, 3, 2, 4, 3, 5], strict=True):
        box.set_value(depth)
    assert press(run, "Check my answer").app.success
    visitors.close_all()
    later = run_page("learn", "sample:branchy", run.token)
    assert later.app.button("learn-go-depth").icon == ":material/check_circle:"


def opened_at(run, **parameters):
    run.app.query_params.update(parameters)
    return run.settle()


@pytest.mark.parametrize(
    ("lesson", "kind", "answer"),
    [
        ("depth", "number_input", 7),
        ("checking", "number_input", 0.25),
        ("folding", "selectbox", "Fold"),
        ("ancestry", "multiselect", ["1", "2"]),
    ],
)
def test_an_answer_that_was_not_handed_in_survives_a_restart(run_page, lesson, kind, answer):
    run = opened_at(run_page("learn"), lesson=lesson, part="exercise")
    getattr(run.app, kind)[0].set_value(answer)
    run.settle()
    visitors.close_all()
    later = opened_at(run_page("learn", token=run.token), lesson=lesson, part="exercise")
    assert getattr(later.app, kind)[0].value == answer


def test_a_step_is_shown_only_after_it_is_predicted(run_page):
    run = opened_at(run_page("learn"), lesson="rewriting", step="0", predict="1")
    assert not run.app.selectbox  # The stepper's list would name the rules that fire.
    assert any("Step 0 of 5" in text.value for text in run.app.markdown)
    factor = "factor\\: A common factor is multiplied once"
    assert "The answer is “cancel" in press(run, factor).app.warning[0].value
    assert "Right" in press(run, factor).app.success[0].value
    assert any("1 of 2 predicted right" in text.value for text in run.app.markdown)


def test_a_lesson_runs_on_the_open_model(run_page):
    run = opened_at(
        run_page("learn", "sample:redundant"), lesson="subexpressions", part="realistic"
    )
    run.app.button_group(key="learn-own").set_value(True)
    assert "No node of this model repeats" in run.settle().app.info[0].value


def test_every_page_has_a_lesson():
    assert LESSON_OF.keys() == PAGES.keys() - {"learn"}
    assert set(LESSON_OF.values()) <= LESSONS.keys()


def test_a_damaged_link_costs_a_message_and_not_the_page(run_page):
    run = run_page("learn")
    run.app.query_params.update({"lesson": "playground", "graph": "AAAA"})
    assert "damaged" in run.settle().app.error[0].value
    assert not press(run, "Write a rule").app.error
    assert any("20 lines" in text.value for text in run.app.markdown)


def test_the_gallery_opens_an_example_in_the_playground(run_page):
    run = press(run_page("learn"), "Rule gallery")
    run.app.radio[0].set_value("drop-identity")
    press(run.settle(), "Edit the example")
    assert "Identity" in run.app.text_area[0].value
    assert not run.app.error


def test_moving_a_rule_to_another_priority_changes_the_result(run_page):
    run = press(run_page("learn"), "Playground")
    run.app.selectbox(key="learn-example").set_value("Rules whose order matters")
    run.settle()

    def fired():
        return [step.action for step in run.space.transient["learn-playground.playhead"].steps]

    assert fired() == ["cancel", "factor", "fixed point"]
    run.app.button_group(key="learn-priority-cancel").set_value("final")
    run.settle()
    assert fired() == ["subtract", "fixed point"]


def shared_links(visitor):
    visitor.click("Share")
    links = visitor.page.get_by_test_id("stPopoverBody").locator("code")
    expect(links.first).to_be_visible()
    return links.all_inner_texts()


def follow(visitor, link):
    visitor.page.goto(link)
    return visitor.settle()


def test_a_teacher_hands_out_a_step_and_takes_the_run_away(visit, classroom):
    teacher = follow(visit(classroom), f"{classroom}/learn?v=1&lesson=memory&step=2")
    teacher.expect_step(2)
    teacher.click("Next step").expect_step(3)
    (link,) = shared_links(teacher)
    with zipfile.ZipFile(teacher.download("SVG frames")) as frames:
        assert len(frames.namelist()) == 7
    offline = teacher.download("One offline page")

    student = follow(visit(classroom), link)
    student.expect_step(3)
    menu = student.page.get_by_label("Stop only at one kind of step")
    menu.select_option(index=1)
    expect(student.page.locator(".ticks")).not_to_have_attribute("d", "")
    menu.select_option(label="Every kind of step")
    expect(student.page.locator(".ticks")).to_have_attribute("d", "")
    student.page.set_viewport_size({"width": 700, "height": 768})
    assert student.page.locator(".track").bounding_box()["width"] > 90
    student.requests.clear()
    student.page.goto(offline.as_uri())
    student.page.get_by_label("Next step").click()
    expect(student.page.locator("#sentence")).to_contain_text("goes to the bottom")
    expect(student.page.locator("#chart .bars .point").first).to_be_visible()
    assert not [url for url in student.requests if url.startswith("http")]


def test_a_typed_graph_becomes_an_exercise(visit, classroom):
    teacher = follow(visit(classroom), f"{classroom}/learn?lesson=playground")
    editor = teacher.keyed("learn-graph").locator("textarea")
    editor.fill("digraph {\n  first -> -> second\n}")
    assert teacher.click("Run").errors[0].count("Line 2")
    editor.fill("first -> second")
    teacher.click("Run").choose("learn-pass", "Depth")
    _, task = shared_links(teacher)
    teacher.page.keyboard.press("Escape")
    teacher.choose("learn-pass", "Stream ancestry")
    assert len(shared_links(teacher)) == 1
    expect(teacher.page.get_by_text("There is no link to an exercise")).to_be_visible()

    student = follow(visit(classroom), task)
    student.page.get_by_label("second", exact=True).fill("1")
    assert "Right." in student.click("Check my answer").text
    expect(student.reload().page.get_by_label("second", exact=True)).to_have_value("1")


def test_a_page_leads_to_its_lesson(visit):
    visitor = visit().go("memory")
    visitor.page.get_by_role("link", name="Lesson").click()
    expect(visitor.keyed("learn-heading")).to_contain_text("Memory planning")


def test_typed_text_survives_a_link_in_a_second_tab_a_model_and_an_example(visit, server):
    visitor = follow(visit(), f"{server}/learn?lesson=playground")
    editor = visitor.keyed("learn-graph").locator("textarea")
    editor.fill("my work -> yours")
    visitor.click("Run")

    link = urlencode(to_parameters(Bookmark("playground", sketch=Sketch("sent -> link"))))
    second = visitor.context.new_page()
    second.goto(f"{server}/learn?{link}")
    expect(second.locator(".st-key-learn-graph textarea")).to_have_value("sent -> link")
    second.close()
    visitor.click("Run").open("sample:branchy", then="learn").reload()
    expect(editor).to_have_value("my work -> yours")

    visitor.choose("learn-example", "A plain graph in DOT")
    expect(editor).not_to_have_value("my work -> yours")
    visitor.choose("learn-example", "Draft 1")
    expect(editor).to_have_value("my work -> yours")
