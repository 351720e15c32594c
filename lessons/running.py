"""Judges claims about a graph by running it on the verifier's own inputs."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import cast

import numpy as np

from graphwright.core.errors import one_line
from graphwright.core.model import Model
from graphwright.core.steps import Step
from graphwright.lessons.lesson import Marking
from graphwright.runtime.compare.models import compare_models
from graphwright.runtime.inputs.seeds import random_nodes
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.runtime.inputs.supplied import Feed, Trial
from graphwright.runtime.inputs.trials import Run, find_runs
from graphwright.runtime.probe import whole_value, with_probes
from graphwright.runtime.session import RunError, Session
from graphwright.views import palette
from graphwright.views.animation import Frame, Table
from graphwright.views.canvas.overlay import Mark, Overlay

_SHOWN_VALUES = 8


def observe(model: Model) -> Sequence[Run]:
    """Runs on ordinary inputs and on edge cases, whose outputs are all the tensors of the graph."""
    model.require_onnx("run")
    names = [name for node in model.graph.nodes for name in node.outputs if name]
    probed = with_probes(model, dict.fromkeys(names, whole_value)).model
    with Session(probed) as session:
        return find_runs(session, probed, given_sizes(probed, None, None), []).accepted


def first_difference(before: Model, after: Model) -> Step | None:
    """The verifier's first step that tells the models apart, and so the one of plainest inputs."""
    steps: list[Step] = []
    compare_models(before, after, steps=steps)
    return next((step for step in steps if step.action == "different"), None)


def trial_of(step: Step) -> Trial:
    return cast(Trial, step.state["trial"])


def verified(before: Model, after: Model) -> Marking:
    """What the verifier says of a rewritten model."""
    changed = [node.id for node in after.nodes.values() if before.nodes.get(node.id) != node]
    frame = Frame(after, overlay=Overlay(marks=[Mark("Rewritten", palette.RED, changed)]))
    if step := first_difference(before, after):
        table = both_outputs(before, after, trial_of(step).feed, [str(step.state["output"])])
        return Marking([step.sentence], replace(frame, table=table))
    return Marking([], frame, "The verifier finds no difference.")


def both_outputs(before: Model, after: Model, feed: Feed, names: Collection[str] = ()) -> Table:
    """The inputs, and what each model makes of them: the named outputs, or else all."""
    rows = [(name, shown(value)) for name, value in feed.items()]
    turns = (", first run", ", second run") if random_nodes(before) else ("",)
    for side, model in (("before", before), ("after", after)):
        try:
            with Session(model) as session:
                for turn in turns:
                    outputs = session.run(feed)
                    rows += [(f"{n} {side}{turn}", shown(outputs[n])) for n in names or outputs]
        except RunError as error:
            rows.append((side, f"fails: {error}"))
    return Table(("Tensor", "Values"), rows)


def shown(value: object) -> str:
    """With all digits, since the last one may be what exposes a fault."""
    if not isinstance(value, np.ndarray):
        return one_line(str(value), 80)
    text = np.array2string(value, threshold=_SHOWN_VALUES, separator=", ")
    return "".join(text.split()).replace(",", ", ")
