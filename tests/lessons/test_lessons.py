import io
import pickle
import re
import zipfile
from importlib import import_module
from xml.etree import ElementTree

import pytest

from graphwright.core.io.load import load
from graphwright.lessons import precision
from graphwright.lessons.catalogue import (
    LESSONS,
    lesson_exercise,
    realistic_animation,
    sample_animation,
    wrong_way,
)
from graphwright.views.animation_export import offline_page, svg_frames

ALONE, A, B = "alone", "group A", "group B"
ANSWERS = {
    "depth": ([1, 1, 2, 3, 2, 4, 3, 5], [1, 1, 2, 2, 2, 1, 2, 2], "Node d must be deeper than"),
    "rewriting": (["front", "high", "high"], ["low", "front", "high"], "leaves 4 nodes"),
    "ancestry": ([[], ["0", "2"], ["0", "1"]], [[], ["0", "2"], ["1"]], "lacks stream 0"),
    "memory": ([4, 7, 0, 9, 11, 4, 0], [4, 7, 0, 9, 7, 4, 0], "may overwrite"),
    "partitioning": ([A, A, B, B, A, ALONE, B], [A, A, A, A, A, ALONE, A], "waits on itself"),
    "recomputation": ([["a2", "a5", "a6"]], [["a4"]], "over the"),
}
OBJECTIONS = {
    "depth": "Node y must be deeper than",
    "rewriting": "undo each other",
    "ancestry": "its own ancestor",
    "memory": "'b' may overwrite 'd'",
    "partitioning": "waits on itself",
    "recomputation": "peak of 9.0 MiB",
    "precision": "above",
}
OUTCOMES = {
    "depth": "6 layers",
    "rewriting": "From 9 nodes to 5",
    "ancestry": "4 streams. Streams 1 and 2 form a cycle",
    "memory": "14.0 KiB of tensors fit in 12.0 KiB",
    "partitioning": "5 of 8 nodes",
    "recomputation": "From 9.0 MiB to a peak of 5.0 MiB",
    "precision": "2 of 5 layers",
}


@pytest.mark.parametrize("name", LESSONS)
def test_a_lesson_comes_to_what_its_prose_says(name):
    animation = pickle.loads(pickle.dumps(sample_animation(name)))
    assert OUTCOMES[name] in animation.outcome
    assert len(animation.frames) == len(animation.steps) + 1
    assert all(frame.table for frame in animation.frames[1:])
    assert animation.frames[-1].chart is None or animation.frames[-1].chart(dark=True).data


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
        ("rewriting", "fixed point"),
        ("ancestry", "cycle"),
        ("memory", "gap"),
        ("partitioning", "refuse"),
        ("recomputation", "threshold"),
        ("precision", "cut"),
    ],
)
def test_the_realistic_model_has_the_steps_that_its_note_points_to(name, action):
    assert action in {step.action for step in realistic_animation(name).steps}


@pytest.mark.parametrize("name", ANSWERS)
def test_an_exercise_is_marked_with_a_reason(name):
    right, wrong, reason = ANSWERS[name]
    exercise = pickle.loads(pickle.dumps(lesson_exercise(name)))
    assert not exercise.mark(right).faults
    assert reason in " ".join(exercise.mark(wrong).faults)


@pytest.mark.parametrize("lesson", LESSONS.values(), ids=LESSONS)
def test_the_command_that_a_lesson_shows_is_well_formed(lesson):
    name, *flags = lesson.command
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
