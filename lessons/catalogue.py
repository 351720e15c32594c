"""The lessons, in the order of a course."""

from graphwright.analysis.sized import SizedModel
from graphwright.core.errors import InputError
from graphwright.core.io.load import SAMPLE_PREFIX, load
from graphwright.core.model import Model
from graphwright.lessons import (
    ancestry,
    checking,
    depth,
    folding,
    memory,
    partitioning,
    precision,
    recomputation,
    rewriting,
    shapes,
    subexpressions,
)
from graphwright.lessons.lesson import Exercise, Lesson, Marking
from graphwright.lessons.reading import read_graph
from graphwright.runtime.inputs.sizes import Dims
from graphwright.runtime.inputs.supplied import Inputs
from graphwright.runtime.session import RunError
from graphwright.views.animation import Animation

_UNITS = {
    "Simplify a graph": (depth, folding, subexpressions, shapes, rewriting, checking),
    "Plan how it runs": (partitioning, ancestry, memory, recomputation, precision),
}
COURSE = {unit: [module.LESSON for module in modules] for unit, modules in _UNITS.items()}
LESSONS: dict[str, Lesson] = {lesson.name: lesson for unit in COURSE.values() for lesson in unit}


def _sample(name: str) -> SizedModel:
    return SizedModel(load(SAMPLE_PREFIX + name))


def sample_animation(name: str) -> Animation:
    lesson = LESSONS[name]
    return (lesson.play_sample or lesson.play)(_sample(lesson.sample))


def realistic_animation(name: str) -> Animation:
    lesson = LESSONS[name]
    return (lesson.play_realistic or lesson.play)(_sample(lesson.realistic_sample))


def own_animation(name: str, model: Model, dims: Dims = None, inputs: Inputs = ()) -> Animation:
    """The lesson's algorithm on a user's model, at the sizes that they chose."""
    try:
        return LESSONS[name].play(SizedModel(model, dims, inputs=inputs))
    except (InputError, RunError) as error:
        raise InputError(f"This lesson cannot run on your model: {error}") from error


def wrong_way(name: str) -> Marking:
    return LESSONS[name].give_in()


def lesson_exercise(name: str) -> Exercise:
    graph = LESSONS[name].exercise_graph
    model = load(graph) if graph.startswith(SAMPLE_PREFIX) else read_graph(graph)
    return LESSONS[name].exercise(model)
