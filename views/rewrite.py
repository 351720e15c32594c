"""Pictures of a rewrite history: one step close up and on the canvas, and nodes over steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import plotly.graph_objects as go

from graphwright.analysis.describe import describe_tensor
from graphwright.core.dtypes import type_name
from graphwright.core.history import Edit
from graphwright.core.model import Model, Node, NodeId
from graphwright.core.names import Namer
from graphwright.core.shapes.fact import Fact
from graphwright.core.shapes.infer import infer_shapes
from graphwright.core.units import counted
from graphwright.views import palette
from graphwright.views.canvas.overlay import Mark
from graphwright.views.canvas.symbols import Symbols
from graphwright.views.dot import close_up
from graphwright.views.grouped_history import GroupedHistory
from graphwright.views.model_chart import chart_text
from graphwright.views.text import visible

_MOST_DRAWN = 24
_FEW = 4
"""With more nodes than this, there is no room for the types of the tensors between them."""
_EXAMPLES = 2
"""Of a step that does the same thing in many places."""
_MOST_POINTS = 300
_NAME_LIMIT = 14
_NOTE_LIMIT = 24


@dataclass(frozen=True)
class CloseUp:
    """Both sides of a step as DOT. A side that has no node is empty."""

    before: str
    after: str
    left_out: int
    """Nodes of a large step that are not drawn."""


def facts_of_steps(original: Model, final: Model) -> dict[str, Fact]:
    """Shapes for every step at once: a tensor that keeps its name keeps its value."""
    facts = {**infer_shapes(final), **infer_shapes(original)}
    return {name: Fact(fact.dtype, fact.shape) for name, fact in facts.items()}


def step_close_up(
    step: Edit, before: Model, after: Model, facts: Mapping[str, Fact], *, dark: bool = False
) -> CloseUp:
    """A step that adds no node is shown by what a reader of its result reads before and after."""
    readers = [] if step.added else _readers(step, after)[:1]
    old_readers = [before.nodes[node.id] for node in readers]
    removed, added = _without_constants(step.removed), _without_constants(step.added)
    count = len(removed) + len(added)
    are_constants = {node.op for node in removed} == {"Constant"}
    if are_constants or max(len(removed), len(added)) > _MOST_DRAWN:
        added = added[:_EXAMPLES]
        results = [name for node in added for name in node.outputs]
        results += (name for node in old_readers for name in node.inputs)
        removed = _makers_of(results, removed) or removed[:_EXAMPLES]
    short = _short_names([*removed, *old_readers, *added, *readers])

    symbols = Symbols(after)

    def draw(model: Model, nodes: Sequence[Node]) -> str:
        inner = {name for node in nodes for name in node.outputs} if nodes[_FEW:] else set()
        noted = [name for name in short if name not in inner or name in model.constants]
        source = close_up(
            (_renamed(node, short) for node in nodes),
            removed={node.id for node in removed},
            added={node.id for node in added},
            notes={short[name]: _note(name, model, facts, symbols) for name in noted},
            weights=[short[name] for name in short if name in model.constants and nodes[2:]],
            dark=dark,
        )
        return source if nodes else ""

    sides = draw(before, [*removed, *old_readers]), draw(after, [*added, *readers])
    return CloseUp(*sides, left_out=count - len(removed) - len(added))


def _without_constants(nodes: Sequence[Node]) -> Sequence[Node]:
    """A Constant's value is written beside its reader, so it needs a box only if it is alone."""
    return [node for node in nodes if node.op != "Constant"] or nodes


def _makers_of(tensors: Sequence[str], among: Sequence[Node]) -> list[Node]:
    """The nearest of these nodes that the tensors depend on."""
    producers = {name: node for node in among for name in node.outputs if name}
    found: list[Node] = []
    wanted = list(tensors)
    for name in wanted:  # The list grows as we go.
        if name in producers and producers[name] not in found and len(found) < _MOST_DRAWN:
            found.append(producers[name])
            wanted += producers[name].inputs
    return found


def _short_names(nodes: Sequence[Node]) -> dict[str, str]:
    """Whole names are so wide that the picture would shrink until it could not be read."""
    namer = Namer(())
    short = {}
    for name in dict.fromkeys(n for node in nodes for n in (*node.inputs, *node.outputs) if n):
        last = name.removesuffix("_output_0").rpartition("/")[2] or name
        short[name] = namer.fresh(visible(last, _NAME_LIMIT))
    return short


def _renamed(node: Node, names: Mapping[str, str]) -> Node:
    inputs = tuple(names.get(name, "") for name in node.inputs)
    return replace(node, inputs=inputs, outputs=tuple(names.get(n, "") for n in node.outputs))


def _note(name: str, model: Model, facts: Mapping[str, Fact], symbols: Symbols) -> str:
    """A small constant's value, or else the tensor's type as the canvas writes it."""
    if name in model.constants:
        return visible(describe_tensor(model.constants[name]).rpartition(" = ")[2], _NOTE_LIMIT)
    if name not in facts or not facts[name].dtype:
        return ""
    shape = facts[name].shape
    # Only the inputs' axes have the same symbol in every picture.
    sizes = "" if shape is None else f"[{','.join(map(symbols.with_short_names, shape))}]"
    return visible(type_name(facts[name].dtype) + sizes, _NOTE_LIMIT)


def _readers(step: Edit, after: Model) -> list[Node]:
    """The nodes that stay, and now get a value from somewhere else."""
    if step.rewired:
        return list(step.rewired)
    return [node for node in after.nodes.values() if not step.stored.keys().isdisjoint(node.inputs)]


def step_marks(step: Edit, after: Model) -> tuple[list[Mark], list[NodeId]]:
    """What to mark in the model after a step, and the nodes to look at."""
    added = [node.id for node in step.added]
    if added:
        focus = added if len(added) <= _MOST_DRAWN else added[:1]
        return [Mark("Added", palette.ADDED, added)], focus
    if readers := [node.id for node in _readers(step, after)]:
        return [Mark("Rewired", palette.CHANGED, readers)], readers[:1]
    read = {name for node in step.removed for name in node.inputs if name}
    neighbours = [
        node.id
        for node in after.nodes.values()
        if not (read.isdisjoint(node.outputs) and read.isdisjoint(node.inputs))
    ][:1]
    return [Mark("Beside what went", palette.REMOVED, neighbours)] if neighbours else [], neighbours


def group_marks(
    steps: Sequence[Edit], example: Edit, after: Model
) -> tuple[list[Mark], list[NodeId]]:
    """The same for several steps: all are marked, and one is looked at.

    A step that changes the model all over has no one place to look at.
    """
    marks, focus = step_marks(_as_one(steps, after), after)
    shown = _as_one([example], after)
    if max(len(shown.added), len(shown.rewired), len(shown.stored)) > _MOST_DRAWN:
        return marks, []
    return marks, step_marks(shown, after)[1] or focus


def _as_one(steps: Sequence[Edit], after: Model) -> Edit:
    """Without the nodes that one of the steps made and another removed again."""
    return replace(
        steps[0],
        removed=tuple(node for step in steps for node in step.removed),
        added=tuple(node for step in steps for node in step.added if node.id in after.nodes),
        rewired=tuple(node for step in steps for node in step.rewired if node.id in after.nodes),
        stored={name: stored for step in steps for name, stored in step.stored.items()},
    )


def describe_node_change(change: int) -> str:
    return f"{counted(abs(change), 'node')} {'more' if change > 0 else 'fewer'}"


def node_count_chart(grouped: GroupedHistory, *, dark: bool = False) -> go.Figure:
    """A point's `x` is the number of its step."""
    color = palette.BLUE.on(dark)
    groups, counts = grouped.groups, grouped.history.node_counts
    numbers = [*range(0, len(groups), 1 + len(groups) // _MOST_POINTS), len(groups)]
    trace = go.Scatter(
        x=numbers,
        y=[counts[grouped.made_after(number)] for number in numbers],
        text=[chart_text(groups[n - 1].title, 120) if n else "the start" for n in numbers],
        mode="lines+markers",  # Only a marker can be clicked.
        marker={"color": "rgba(0,0,0,0)"},
        # It falls between two points. At the last one, the fall would lie on the chart's edge.
        line={"shape": "hvh", "color": color, "width": 1.5},
        fill="tozeroy",
        fillcolor=palette.mix(palette.BACKGROUND.on(dark), color, 0.15),
        hovertemplate="Step %{x}, %{text}: %{y:,} nodes<extra></extra>",
    )
    room = max(1, (max(counts) - min(counts)) / 8)
    layout = {
        "xaxis": {"visible": False, "fixedrange": True},
        "yaxis": {
            "tickvals": [counts[0], counts[-1]],
            "tickformat": ",d",
            "range": [min(counts) - room, max(counts) + room],
            "fixedrange": True,
        },
        "hovermode": "x",
        "margin": {"l": 0, "r": 0, "t": 6, "b": 6},
    }
    return go.Figure(trace, layout)
