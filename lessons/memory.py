"""Memory planning: an offset for every tensor, safe on several streams."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, cast

from plotly import graph_objects as go

from graphwright.analysis.memory.check import check_sharing
from graphwright.analysis.memory.plan import MemoryPlan, Slot, describe_gap
from graphwright.analysis.memory.result import MemoryResult
from graphwright.analysis.sized import SizedModel
from graphwright.api.memory import memory
from graphwright.core.io.load import load
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.core.units import counted, format_bytes
from graphwright.lessons.lesson import Answers, Exercise, Lesson, Marking, Number, in_words
from graphwright.lessons.listing import short_name
from graphwright.lessons.prediction import Decision
from graphwright.views import palette
from graphwright.views.animation import Animation, Frame, Frames, Table
from graphwright.views.canvas.overlay import Mark
from graphwright.views.memory import arena_chart
from graphwright.views.streams import streams_overlay

_STREAMS = 2
_HEADERS = ("Tensor", "Stream", "Bytes", "Offset")


def _plan(sized: SizedModel, streams: int = _STREAMS) -> MemoryResult:
    """Without aliases, so that a rectangle is one tensor."""
    return memory(
        sized.model,
        streams=streams,
        alias=False,
        dims=sized.dims,
        inputs=sized.inputs,
        record_steps=True,
    )


def _on_streams(model: Model, plan: MemoryPlan) -> Frame:
    sizes = {plan.dag.producer[name]: f"{s.size:,} B" for name, s in plan.slots.items()}
    return Frame(model, overlay=replace(streams_overlay(plan.schedule), notes=sizes))


def _row(plan: MemoryPlan, name: str) -> tuple[object, ...]:
    slot, stream = plan.slots[name], plan.schedule.stream_of[plan.dag.producer[name]]
    return short_name(name), stream, f"{slot.size:,}", f"{slot.offset:,}"


def play(sized: SizedModel) -> Animation:
    found = _plan(sized)
    plan, steps = found.plan, found.steps
    frames = Frames(len(steps) + 1, partial(_frame, plan, steps, _on_streams(sized.model, plan)))
    outcome = (
        f"{format_bytes(plan.upper_bound)} of tensors fit in {format_bytes(plan.arena)} on "
        f"{counted(len(plan.schedule.streams), 'stream')}, "
        f"which is {describe_gap(plan.arena, plan.lower_bound)}."
    )
    return Animation(steps, frames, outcome)


def _frame(plan: MemoryPlan, steps: Sequence[Step], bare: Frame, done: int) -> Frame:
    placed = tuple(n for step in steps[:done] for n in cast(tuple[int, ...], step.state["buffers"]))
    chart = partial(arena_chart, bare.model, plan, placed=placed)
    if not done:
        return replace(bare, chart=chart)
    step = steps[done - 1]
    overlay = replace(
        bare.overlay,
        marks=[Mark("Placed now", palette.TEXT, step.nodes, step.tensors)],
        dimmed=[node for later in steps[done:] for node in later.nodes],
    )
    table = Table.log(_HEADERS, [_row(plan, each.tensors[0]) for each in steps[:done][-6:]])
    return Frame(bare.model, {}, overlay, table, step.nodes, partial(chart, marked=step.tensors))


def decide(animation: Animation, done: int) -> Decision | None:
    """The other offsets on offer are the bottom, and the ends of the tensors placed so far."""
    step = animation.steps[done]
    if step.action in ("search", "lifelong"):
        return None
    *earlier, (offset, size) = (
        (cast(int, each.state["offset"]), cast(int, each.state["size"]))
        for each in animation.steps[: done + 1]
    )
    edges = sorted(
        {0, *(start + length for start, length in earlier)}, key=lambda e: abs(e - offset)
    )
    too_low = "There it would overlap a tensor that it conflicts with, or waste a larger gap."
    rivals = {_bytes(e): too_low if e < offset else "There is room further down." for e in edges}
    name = short_name(step.tensors[0])
    question = f"Next is the tensor {name}, of {_bytes(size)}. Which offset does it get?"
    return Decision(question, _bytes(offset), rivals, step.nodes)


def _bytes(count: int) -> str:
    """Offsets are exact numbers of bytes, but the chart's axis has larger units."""
    return f"{count:,} B" if count < 1024 else f"{count:,} B ({format_bytes(count)})"


def _judge(model: Model, plan: MemoryPlan, offsets: Mapping[str, int]) -> Marking:
    """`plan` supplies the streams and the sizes, and is the arena to match."""
    slots = {name: Slot(offset, plan.slots[name].size) for name, offset in offsets.items()}
    violations = list(check_sharing(plan.dag, plan.schedule.streams, slots))
    faults, arena = in_words(model, violations), max(slot.end for slot in slots.values())
    if not faults and arena > plan.arena:
        faults = [f"This is safe, but takes {arena:,} bytes where {plan.arena:,} are enough."]
    buffers = tuple(replace(each, offset=offsets[each.tensors[0]]) for each in plan.buffers)
    laid_out = replace(plan, slots=slots, buffers=buffers, arena=max(arena, plan.arena))
    harmful = [str(each.subject) for each in violations]
    frame = replace(
        _on_streams(model, plan),
        table=Table(_HEADERS, [_row(laid_out, name) for name in slots]),
        chart=partial(_see_through_chart, model, laid_out, marked=harmful),
    )
    praise = f"No interleaving overwrites a tensor that is still in use, in {arena:,} bytes."
    return Marking(faults, frame, praise)


def _see_through_chart(model: Model, plan: MemoryPlan, **options: Any) -> go.Figure:
    """In a wrong layout rectangles overlap, and one must not hide the other."""
    return arena_chart(model, plan, **options).update_traces(marker_opacity=0.65)


def by_one_timeline() -> Marking:
    sized = SizedModel(load("sample:two_streams"))
    offsets = {name: slot.offset for name, slot in _plan(sized, streams=1).plan.slots.items()}
    return _judge(sized.model, _plan(sized).plan, offsets)


def exercise(model: Model) -> Exercise:
    plan = _plan(SizedModel(model)).plan
    sizes = {name: slot.size for name, slot in plan.slots.items() if slot.size}
    task = (
        f"Give each tensor an offset in bytes, so that all fit in {plan.arena:,} bytes and none is "
        "overwritten while in use, whichever stream runs ahead. Colours are streams. A node's "
        "inputs and its result are in use together."
    )
    grain = math.gcd(*sizes.values())
    questions = [Number(f"{name} ({size:,} B)", grain) for name, size in sizes.items()]
    mark = partial(_mark, model, plan, list(sizes))
    return Exercise(task, _on_streams(model, plan), questions, mark)


def _mark(model: Model, plan: MemoryPlan, names: list[str], answers: Answers) -> Marking:
    return _judge(model, plan, dict(zip(names, answers, strict=True)))


LESSON = Lesson(
    name="memory",
    title="Memory planning",
    question="Which tensors can share the same bytes?",
    builds_on={"shapes": "the size of each tensor", "ancestry": "streams that run at once"},
    problem="""
A small device cannot afford to ask for memory as it goes. It takes one block, the **arena**, and
the compiler gives every tensor a fixed place in it: an **offset**, in bytes from the start.

Two tensors may share bytes if the last reader of one has finished before the other is made. On one
stream, that is plain to see. On two, either stream may run ahead, so it must hold in **every
interleaving**: for every way in which their nodes could take turns. Two tensors for which it does
not hold **conflict**.

These six tensors add up to 14 KiB, where a KiB is 1,024 bytes. The colours are two streams. How
small can the arena be?
""",
    sample="two_streams",
    method="""
Place the **largest tensor first**. Its bytes, its *buffer*, go into a gap between those that it
conflicts with, or else above them. Tensors that all conflict with each other give a **lower bound**
on the arena, and a plan that meets it is optimal. In the chart, time runs to the right and offsets
upwards. A pale tail shows for how long a slower stream may still need the bytes.
""",
    play=play,
    decide=decide,
    credit="""
From **SOMAS**, the memory planner of MindSpore: Lamprou and others, *Safe Optimized Static Memory
Allocation for Parallel Deep Learning*, MLSys 2023.
""",
    temptation="""
**Plan along one running order**, a b c d e f, and use that plan on two streams. In that order `b`
is no longer needed when `d` is made, so they share bytes, and the arena is only 7 KiB.

But `b` and `d` are on different streams, and nothing makes one wait for the other. If `d` is
written while `c` is still reading `b`, the result is silently wrong, and only in some runs.
""",
    give_in=by_one_timeline,
    realistic_sample="branchy",
    in_practice="""
This network has parallel branches. The large tensors settle the size of the arena in the first few
steps, and the small ones fill the gaps.
""",
    command=("memory", "--streams", str(_STREAMS), "--no-alias"),
    exercise=exercise,
    exercise_graph="""
digraph {
  a [bytes=3]  b [bytes=2]  c [bytes=4]  d [bytes=2]  e [bytes=1]  f [bytes=3]  g [bytes=2]
  a -> b -> c -> f -> g
  a -> d -> e -> f
}
""",
)
