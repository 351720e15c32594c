"""Stream ancestry: which streams feed which."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from graphwright.analysis.sized import SizedModel
from graphwright.analysis.streams.ancestry import find_ancestry, name_streams
from graphwright.analysis.streams.check import check_ancestors
from graphwright.analysis.streams.schedule import Schedule
from graphwright.analysis.streams.scheduling import Scheduler
from graphwright.core.dag import Dag
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.core.units import counted
from graphwright.lessons.lesson import (
    MAX_QUESTIONS,
    Answers,
    Exercise,
    Lesson,
    Marking,
    Several,
    in_words,
)
from graphwright.lessons.prediction import Decision
from graphwright.views.ancestry import ancestry_graph
from graphwright.views.animation import Animation, Frame, Table
from graphwright.views.streams import streams_overlay

_FEW_STREAMS = 8
_HEADERS = ("Stream", "Ancestors, level by level")


def _on_streams(sized: SizedModel) -> tuple[Schedule, Frame]:
    """As many streams as the graph can use, unless they are too many to follow."""
    scheduler = Scheduler(sized)
    schedule = scheduler.schedule(None)
    if len(schedule.streams) > MAX_QUESTIONS:
        schedule = scheduler.schedule(_FEW_STREAMS)
    notes = {node: str(stream) for node, stream in schedule.stream_of.items()}
    overlay = replace(streams_overlay(schedule), notes=notes)
    return schedule, Frame(sized.model, overlay=overlay)


def play(sized: SizedModel) -> Animation:
    schedule, bare = _on_streams(sized)
    steps: list[Step] = []
    ancestry = find_ancestry(sized.dag, schedule.stream_of, steps)
    frames = [replace(bare, table=Table(_HEADERS, []), diagram=partial(ancestry_graph, ancestry))]
    found: dict[int, str] = {}
    for step in steps:
        state: dict[str, Any] = dict(step.state)
        stream, levels = state["stream"], state["levels"]
        lit = {other: number for number, level in enumerate(levels, 1) for other in level}
        found[stream] = ", then ".join(map(name_streams, levels)) or "none"
        frames.append(
            replace(
                bare,
                overlay=streams_overlay(schedule, {stream, *lit}),
                table=Table.log(_HEADERS, list(found.items())),
                nodes=schedule.streams[stream][:1],
                diagram=partial(ancestry_graph, ancestry, stream, lit, frontier=state["frontier"]),
            )
        )
    cycles = [f"{name_streams(cycle).capitalize()} form a cycle." for cycle in ancestry.cycles]
    size = f"{counted(len(schedule.streams), 'stream')}."
    outcome = " ".join([size, *(cycles or ["There is no cycle."])])
    caveat = "" if schedule.streams[1:] else "No two nodes of this model can run at once."
    return Animation(steps, frames, outcome, caveat)


def decide(animation: Animation, done: int) -> Decision | None:
    if animation.steps[done].action == "cycle":
        return None
    state: dict[str, Any] = dict(animation.steps[done].state)
    stream, found = state["stream"], set(state["found"])
    seen = {other for level in state["levels"] for other in level} - found
    everyone = {cast(int, step.state["stream"]) for step in animation.steps}

    def named(streams: Collection[int]) -> str:
        return name_streams(sorted(streams)).capitalize() if streams else "None"

    rivals = {named(found | {stream}): "A stream is never its own ancestor."}
    if seen:
        rivals[named(found | seen)] = "What an earlier level found is not new."
    if found:
        rivals[named(sorted(found)[1:])] = f"An arrow comes from stream {min(found)}."
    for other in everyone - found - seen - {stream}:
        rivals[named(found | {other})] = f"No arrow leads straight there from stream {other}."
    question = (
        f"The search for the ancestors of stream {stream} is at "
        f"{name_streams(state['frontier'])}. Which new ancestors does it find one arrow back?"
    )
    return Decision(question, named(found), rivals)


def _judge(model: Model, ancestors: Sequence[Collection[int]]) -> Marking:
    (schedule, bare), dag = _on_streams(SizedModel(model)), Dag.of(model)
    rows = [(s, ", ".join(map(str, sorted(each))) or "none") for s, each in enumerate(ancestors)]
    frame = replace(
        bare,
        table=Table(("Stream", "Ancestors claimed"), rows),
        diagram=partial(ancestry_graph, find_ancestry(dag, schedule.stream_of)),
    )
    faults = in_words(model, check_ancestors(dag, schedule.streams, ancestors))
    return Marking(faults, frame, "Data reaches each stream from just those others.")


def by_transitive_closure() -> Marking:
    import networkx as nx

    model = load("sample:relay")
    schedule, _ = _on_streams(SizedModel(model))
    of = schedule.stream_of
    feeding = nx.DiGraph((of[a], of[b]) for a, b in Dag.of(model).edges() if of[a] != of[b])
    closure = nx.transitive_closure(feeding)
    return _judge(model, [list(closure.predecessors(s)) for s in range(len(schedule.streams))])


def exercise(model: Model) -> Exercise:
    schedule, frame = _on_streams(SizedModel(model))
    numbers = [str(stream) for stream in range(len(schedule.streams))]
    questions = [Several(f"Ancestors of stream {number}", numbers) for number in numbers]
    task = "The number on a node is its stream. For each stream, pick those that are its ancestors."
    return Exercise(task, frame, questions, partial(_mark, model))


def _mark(model: Model, answers: Answers) -> Marking:
    """Only the first fault is told, since all of them together would spell out the answer."""
    judged = _judge(model, [list(map(int, picked)) for picked in answers])
    return replace(judged, faults=judged.faults[:1])


LESSON = Lesson(
    name="ancestry",
    title="Stream ancestry",
    question="Which streams does a stream depend on?",
    builds_on={"depth": "breadth-first search", "partitioning": "cycles between groups of nodes"},
    problem="""
A **stream** is a queue of nodes that run one after another. Several streams run at once, and a
node that reads from another stream must wait for it.

Draw an arrow from one stream to another if any tensor passes that way. The **ancestors** of a
stream are the *other* streams from which arrows lead to it, directly or by way of others. If one
of them is slow, this stream may have to wait.

The nodes here are dealt out to four streams. The graph of nodes has no cycle. Does the graph of
streams have one?
""",
    sample="relay",
    method="""
From each stream, search **breadth first against the arrows**. Level 1 holds the streams that feed
it, level 2 those that feed level 1, and so on until nothing is new. The stream itself counts as
seen from the start, so a cycle neither keeps the search going nor makes it its own ancestor.
""",
    play=play,
    decide=decide,
    credit="""
From the framework **MindSpore**, whose memory planner, SOMAS, began with this search for each
stream's ancestors.
""",
    temptation="""
**List whatever you can reach** by going back along the arrows. This is called the *transitive
closure*, and on a graph of nodes it is just right.

But streams can take turns, so that data leaves a stream and comes back to it. The closure then
makes a stream its own ancestor, as if it had to finish before it could start. An early search in
MindSpore had this very fault.

Cycles are also why ancestry cannot say which tensors may share memory. That is the next lesson.
""",
    give_in=by_transitive_closure,
    realistic_sample="branchy",
    in_practice="""
Each block of this network fans out into four branches and joins them again. Data goes back and
forth between the streams, so cycles are the rule and not the exception.
""",
    command=("streams",),
    exercise=exercise,
    exercise_graph="""
handover (float[4] x) => (float[4] c, float[4] h, float[4] i) {
  [a] a = Relu(x)
  [b] b = Tanh(a)
  [c] c = Sigmoid(b)
  [d] d = Neg(x)
  [e] e = Add(d, a)
  [f] f = Abs(e)
  [g] g = Exp(e)
  [h] h = Mul(f, g)
  [i] i = Cos(g)
}
""",
)
