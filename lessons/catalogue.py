"""The lessons, in the order of a course."""

from graphwright.core.io.load import SAMPLE_PREFIX, load
from graphwright.lessons import (
    ancestry,
    depth,
    memory,
    partitioning,
    precision,
    recomputation,
    rewriting,
)
from graphwright.lessons.lesson import Exercise, Lesson, Marking
from graphwright.lessons.reading import read_graph
from graphwright.views.animation import Animation

_MODULES = (depth, rewriting, ancestry, memory, partitioning, recomputation, precision)
LESSONS: dict[str, Lesson] = {module.LESSON.name: module.LESSON for module in _MODULES}


def sample_animation(name: str) -> Animation:
    lesson = LESSONS[name]
    return (lesson.play_sample or lesson.play)(load(SAMPLE_PREFIX + lesson.sample))


def realistic_animation(name: str) -> Animation:
    lesson = LESSONS[name]
    return lesson.play(load(SAMPLE_PREFIX + lesson.realistic_sample))


def wrong_way(name: str) -> Marking:
    return LESSONS[name].give_in()


def lesson_exercise(name: str) -> Exercise:
    graph = LESSONS[name].exercise_graph
    model = load(graph) if graph.startswith(SAMPLE_PREFIX) else read_graph(graph)
    return LESSONS[name].exercise(model)
