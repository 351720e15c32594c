import io
import pickle
import re
import zipfile
from importlib import import_module
from xml.etree import ElementTree

import numpy as np
import pytest

from graphwright import InputError
from graphwright.core.io.load import load
from graphwright.core.shapes.infer import Inference
from graphwright.lessons import precision
from graphwright.lessons.catalogue import (
    LESSONS,
    lesson_exercise,
    own_animation,
    realistic_animation,
    sample_animation,
    wrong_way,
)
from graphwright.lessons.folding import DELETE, FOLD, KEEP
from graphwright.lessons.prediction import prediction
from graphwright.lessons.reading import read_graph
from graphwright.lessons.subexpressions import NEW
from graphwright.runtime.compare.models import compare_models
from graphwright.views.animation_export import offline_page, svg_frames

CHAIN = read_graph("a -> b -> c")
ALONE, A, B = "alone", "group A", "group B"
FOLDED = [FOLD, KEEP, DELETE, FOLD, FOLD, DELETE, DELETE, KEEP, KEEP, KEEP]
MERGED = ["repeats c", NEW, "repeats e", NEW, "repeats h", NEW]
SHAPES = ["[3, m]", "[n₁, m]", "[m+n₁, 3]", "[1, 3*m+3*n₁]", "[max(n₁,n₂), 3]", "[2, ?]"]


def but(answers, index, other):
    return [*answers[:index], other, *answers[index + 1 :]]


ANSWERS = {
    "folding": (FOLDED, but(FOLDED, 7, FOLD), "Node h is no constant: one run gives"),
    "subexpressions": (MERGED, but(MERGED, 1, "repeats e"), "Node f does not repeat e: in a run"),
    "shapes": (SHAPES, but(SHAPES, 4, "[n₁, 3]"), "n₁ = 1, n₂ = "),
    "checking": ([2.0], [6.0], "the two models give the same result"),
    "depth": ([1, 1, 2, 3, 2, 4, 3, 5], [1, 1, 2, 2, 2, 1, 2, 2], "Node d must be deeper than"),
    "rewriting": (["front", "high", "low"], ["low", "front", "high"], "leaves 4 nodes"),
    "ancestry": ([[], ["0", "2"], ["0", "1"]], [[], ["0", "2"], ["1"]], "lacks stream 0"),
    "memory": ([4, 7, 0, 9, 11, 4, 0], [4, 7, 0, 9, 7, 4, 0], "may overwrite"),
    "partitioning": ([A, A, B, B, A, ALONE, B], [A, A, A, A, A, ALONE, A], "waits on itself"),
    "recomputation": ([["a2", "a5", "a6"]], [["a4"]], "MiB over the budget"),
}
OBJECTIONS = {
    "folding": "in the output 'y'",
    "subexpressions": "in the output 'y'",
    "shapes": "in the output 'total'",
    "checking": "equal up to rounding on 1,000 sets",
    "depth": "Node y must be deeper than",
    "rewriting": "undo each other",
    "ancestry": "its own ancestor",
    "memory": "'b' may overwrite 'd'",
    "partitioning": "waits on itself",
    "recomputation": "peak of 9.0 MiB",
    "precision": "above",
}
OUTCOMES = {
    "folding": "From 11 nodes to 4",
    "subexpressions": "From 9 nodes to 6",
    "shapes": "Of 7 tensors, 6",
    "checking": "by the rule not-above, is to blame",
    "depth": "6 layers",
    "rewriting": "From 9 nodes to 5",
    "ancestry": "4 streams. Streams 1 and 2 form a cycle",
    "memory": "14.0 KiB of tensors fit in 12.0 KiB",
    "partitioning": "5 of 8 nodes",
    "recomputation": "From 9.0 MiB to a peak of 5.0 MiB",
    "precision": "2 of 5 layers",
}


def predictions(name, animation):
    decide, count = LESSONS[name].decide, len(animation.frames)
    return list(filter(None, (prediction(decide, animation, done) for done in range(count))))


def test_a_lesson_builds_only_on_earlier_ones():
    names = list(LESSONS)
    for number, lesson in enumerate(LESSONS.values()):
        assert set(lesson.builds_on) <= set(names[:number])
        assert lesson.builds_on or not number


@pytest.mark.parametrize(
    ("name", "answers"),
    [
        ("shapes", ["[n₁, 2]", "[2*n₁, 2]", "[2, 2*n₁]", "[2, ?]", "[1]", "[max(n₁,n₂)]", "[1]"]),
        ("rewriting", ["cancel", "factor", "subtract", "Nothing more changes"]),
    ],
)
def test_the_right_prediction_is_the_step_that_follows(name, answers):
    asked = predictions(name, sample_animation(name))
    assert [each.decision.taken.partition(":")[0] for each in asked] == answers
    assert len({each.options.index(each.decision.taken) for each in asked}) > 1


def test_inference_finds_the_same_whether_or_not_it_records():
    model, steps = load("sample:control_flow"), []
    assert Inference(model, steps=steps).facts == Inference(model).facts
    assert [step.nodes[0] for step in steps] == [node.id for node in model.graph.nodes]


@pytest.mark.parametrize(
    ("name", "answers", "reason"),
    [
        ("folding", but(FOLDED, 0, DELETE), "you keep i, which reads it"),
        ("folding", but(FOLDED, 2, FOLD), "Node c is no constant"),
        ("folding", but(FOLDED, 5, KEEP), "Node f need not stay"),
        ("folding", but(FOLDED, 9, DELETE), "it makes an output"),
        ("subexpressions", but(MERGED, 5, "repeats k"), "Node m does not repeat k"),
        ("subexpressions", but(MERGED, 4, NEW), "Node j need not stay"),
        ("shapes", but(SHAPES, 4, "[n₂, 3]"), "n₂ = 1, s had the shape"),
        ("shapes", but(SHAPES, 5, "[?, ?]"), "more can be proved"),
        ("checking", [4.0 * (2**23 + 1)], "no more than rounding"),
    ],
)
def test_each_kind_of_mistake_has_its_own_reason(name, answers, reason):
    assert reason in " ".join(lesson_exercise(name).mark(answers).faults)


def test_an_answer_other_than_the_optimizers_can_be_right():
    assert not lesson_exercise("folding").mark(but(FOLDED, 3, DELETE)).faults


def test_random_inputs_do_not_expose_the_rule_of_the_exercise():
    model, rewritten, _ = lesson_exercise("checking").mark.args
    values = np.random.default_rng(0).normal(0, 10, (200, 1)).astype(np.float32)
    assert compare_models(model, rewritten, inputs=[{"x": x} for x in values], in_process=True)


@pytest.mark.parametrize("name", ["folding", "subexpressions", "ancestry", "recomputation"])
def test_a_lesson_says_when_a_model_does_not_suit_it(name):
    assert own_animation(name, load("sample:hard_swish") if name != "ancestry" else CHAIN).caveat


@pytest.mark.parametrize("name", ["folding", "memory", "recomputation"])
def test_a_lesson_runs_at_the_sizes_that_were_chosen(name):
    model = load("sample:transformer")
    chosen = own_animation(name, model, dims={"batch": 3, "sequence": 5})
    assert chosen.outcome != own_animation(name, model).outcome


def test_checking_asks_for_predictions_only_where_their_answers_differ():
    animation = realistic_animation("checking")
    assert "by the rule expand-softmax, is to blame" in animation.outcome
    assert len({each.decision.taken for each in predictions("checking", animation)}) == 4
    assert not predictions("checking", own_animation("checking", load("sample:hard_swish")))


def test_one_priority_for_all_rules_is_no_answer():
    assert "share a priority" in lesson_exercise("rewriting").mark(["final"] * 3).faults[0]


def test_a_lesson_that_cannot_run_on_a_model_says_why():
    with pytest.raises(InputError, match=r"cannot run on your model.*plain graph"):
        own_animation("shapes", CHAIN)


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_comes_to_what_its_prose_says(name):
    animation = pickle.loads(pickle.dumps(sample_animation(name)))
    assert OUTCOMES[name] in animation.outcome
    assert len(animation.frames) == len(animation.steps) + 1
    assert all(frame.table for frame in animation.frames[1:])
    assert animation.frames[-1].chart is None or animation.frames[-1].chart(dark=True).data
    asked = predictions(name, animation)
    assert len({each.decision.taken for each in asked}) > 1 or name == "precision"
    for each in asked:
        assert len(set(each.options)) == len(each.options) > 1
        assert [not each.objection(option) for option in each.options].count(True) == 1


@pytest.mark.parametrize("name", LESSONS)
def test_the_wrong_way_really_fails(name):
    assert OBJECTIONS[name] in " ".join(wrong_way(name).faults)


def test_rewriting_shows_priorities_a_boundary_and_a_fixed_point():
    actions = [step.action for step in sample_animation("rewriting").steps]
    assert actions == ["cancel", "factor", "subtract", "refused", "fixed point"]


@pytest.mark.parametrize(
    ("name", "action"),
    [
        ("depth", "join"),
        ("folding", "fold-constants"),
        ("subexpressions", "merge-duplicate-constants"),
        ("shapes", "elements"),
        ("checking", "bisect"),
        ("rewriting", "fixed point"),
        ("ancestry", "cycle"),
        ("memory", "gap"),
        ("partitioning", "refuse"),
        ("recomputation", "threshold"),
        ("precision", "cut"),
    ],
)
def test_the_realistic_model_has_the_steps_that_its_note_points_to(name, action):
    animation = realistic_animation(name)
    assert action in {step.action for step in animation.steps}
    assert not animation.caveat
    assert predictions(name, animation)


@pytest.mark.parametrize("name", ANSWERS)
def test_an_exercise_is_marked_with_a_reason(name):
    right, wrong, reason = ANSWERS[name]
    exercise = pickle.loads(pickle.dumps(lesson_exercise(name)))
    exercise.require_choice()
    assert all(q.allows(a) for q, a in zip(exercise.questions, wrong, strict=True))
    assert not exercise.mark(right).faults
    assert reason in " ".join(exercise.mark(wrong).faults)


@pytest.mark.parametrize("lesson", LESSONS.values(), ids=LESSONS)
def test_the_command_that_a_lesson_shows_is_well_formed(lesson):
    name, *flags = *lesson.command, *lesson.realistic_flags
    command = import_module(f"graphwright.cli.{name}").command
    sample = f"sample:{lesson.realistic_sample}"
    assert sample in command.make_context(name, [sample, *flags]).params.values()


def test_a_safe_layout_that_wastes_room_is_not_right():
    (fault,) = lesson_exercise("memory").mark([0, 10, 20, 30, 40, 50, 60]).faults
    assert "safe, but takes 62 bytes" in fault


def test_exactly_one_cut_is_right():
    exercise = precision.exercise(load("sample:sensitive_layer"))
    verdicts = {option: exercise.mark([option]).faults for option in exercise.questions[0].options}
    assert [option for option, faults in verdicts.items() if not faults] == ["5"]
    assert "keeps too much" in verdicts["7"][0]


def test_the_precision_lesson_lowers_some_layers_and_keeps_others():
    animation = realistic_animation("precision")
    assert re.match(r"With [3-9] of 14 layers.* is met", animation.outcome)
    exercise = lesson_exercise("precision")
    options = exercise.questions[0].options
    (answer,) = [option for option in options if not exercise.mark([option]).faults]
    assert answer in options[4:-4]
    assert "above" in exercise.mark([exercise.questions[0].initial]).faults[0]


def test_svg_frames_have_one_size_and_say_their_step():
    animation = sample_animation("rewriting")
    with zipfile.ZipFile(io.BytesIO(svg_frames(animation, "<A & B>"))) as archive:
        pictures = [ElementTree.fromstring(archive.read(name)) for name in archive.namelist()]
    assert len(pictures) == len(animation.frames)
    assert len({picture.get("viewBox") for picture in pictures}) == 1
    words = " ".join(pictures[4].itertext())
    assert "<A & B> · step 4 of 5" in words
    assert "bypass the boundary" in words


def test_an_offline_page_brings_plotly_only_for_charts():
    assert len(offline_page(sample_animation("depth"), "Depth")) < 500_000
    assert "plotly.js v" in offline_page(sample_animation("memory"), "Memory")
