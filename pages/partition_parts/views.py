"""The views of a partition. Each fills the side panel, and says what the canvas should show."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Literal

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from graphwright.analysis.partition.explain import Edge, splits_of
from graphwright.analysis.partition.scope import labels_of
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.pages.shared.charts import is_dark
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.settings import linked
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import linked_table, node_table
from graphwright.pages.shared.text import escape, shortened
from graphwright.passes.partition.partition import partition_steps
from graphwright.passes.partition.result import PartitionResult
from graphwright.views.amounts import as_number
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.partition.diagram import boxes_of, group_diagram
from graphwright.views.partition.overlays import partition_overlay, with_explanation, with_proof
from graphwright.views.partition.replay import replay, step_overlay
from graphwright.views.partition.words import combination_sentence, contents, group_name, proof_line
from graphwright.workspace.workspace import Workspace

_KIB = st.column_config.NumberColumn(format="%,.1f KiB")
_NARROW_NAMES = {"Node": st.column_config.TextColumn(width=130)}
_ROW_PIXELS = 32
_MOST_PAIRS = 300
_MOST_BOXES = 30
_PROOF_IN_VIEW = 6
_MOST_SETS = 100


@dataclass(frozen=True)
class Picture:
    overlay: Overlay | None
    """None if the view has drawn a picture of its own."""
    focus: tuple[NodeId, ...] = ()
    flags: tuple[str, ...] = ()
    """What the command needs besides, to show the same."""


def _height(rows: int, most: int) -> int | Literal["content"]:
    return "content" if rows <= most else (most + 1) * _ROW_PIXELS


def _kib(count: int) -> float:
    return (as_number(count) or 0) / 1024


def _numbers(groups: Iterable[int | None]) -> list[object]:
    return ["" if group is None else str(group) for group in groups]


def outlines(space: Workspace, found: PartitionResult) -> Overlay:
    return space.cached(partition_overlay, found.layouts)


def groups_view(space: Workspace, found: PartitionResult, _above: DeltaGenerator) -> Picture:
    noun = found.layouts[MAIN].noun
    if found.summaries:
        linked_table(
            space,
            [summary.nodes for summary in found.summaries],
            space.cached(_group_table, found),
            key="partition-groups",
            height=_height(len(found.summaries), 8),
            column_config=dict.fromkeys(("In", "Out", "Saved"), _KIB),
        )
        st.caption(f"Choose a row to find its {noun}. **Fold groups** makes each one box.")
    else:
        st.info("The device takes no node." if found.device else "No two neighbours can fuse.")
    return Picture(outlines(space, found))


def _group_table(found: PartitionResult) -> dict[str, list[object]]:
    model, groups = found.original, found.summaries
    table: dict[str, list[object]] = {
        found.layouts[MAIN].noun.title(): [group_name(model, group) for group in groups],
        "Nodes": [len(group.nodes) for group in groups],
    }
    if found.fusion:
        table["Saved"] = [_kib(group.saved_bytes) for group in groups]
    else:
        table["In"] = [_kib(group.input_bytes) for group in groups]
        table["Out"] = [_kib(group.output_bytes) for group in groups]
    return table | {"Operators": [contents(model, group.nodes) for group in groups]}


def blame_view(space: Workspace, found: PartitionResult, _above: DeltaGenerator) -> Picture:
    device = found.device
    assert device is not None
    if not device.rejections:
        st.success("The device takes every node.")
        return Picture(outlines(space, found))
    if len(found.groups) > 1:
        path = proof_line(found.original, found.layouts[MAIN])
        st.caption(f"No fewer will do, since one path runs {escape(path.replace('->', '→'))}.")
    culprits = device.culprits
    linked_table(
        space,
        [culprit.nodes for culprit in culprits],
        {
            "If it had": [culprit.op for culprit in culprits],
            "Regions saved": [culprit.regions_saved for culprit in culprits],
            "Nodes": [len(culprit.nodes) for culprit in culprits],
        },
        key="partition-culprits",
        height=_height(len(culprits), 4),
    )
    if device.combination:
        st.markdown(escape(combination_sentence(device.combination)))
    chosen = [node for node in space.selection if node in device.rejections]
    nodes = list(device.rejections)
    if chosen:
        label = labels_of(found.original)(chosen[0])
        st.warning(escape(f"{label}: {device.rejections[chosen[0]].sentence}."))
    node_table(
        space,
        nodes,
        {"Why it is rejected": [device.rejections[node].sentence for node in nodes]},
        key="partition-rejected",
        height=_height(len(nodes), 4),
        column_config=_NARROW_NAMES,
    )
    return Picture(with_proof(outlines(space, found), device.proof), device.proof[:_PROOF_IN_VIEW])


def prediction_view(space: Workspace, found: PartitionResult, _above: DeltaGenerator) -> Picture:
    """Each node that is on the CPU by the measurement or by the prediction; the misses first."""
    device = found.device
    assert device is not None
    assert device.prediction is not None
    sides = {"Measured": device.rejections, "Predicted": device.prediction.rejections}
    missed = sorted(device.mispredicted)
    nodes = list(dict.fromkeys([*missed, *device.rejections]))
    if not nodes:
        st.success("The provider takes every node, as predicted.")
        return Picture(outlines(space, found))
    node_table(
        space,
        nodes,
        {
            title: ["CPU" if node in rejected else device.provider for node in nodes]
            for title, rejected in sides.items()
        },
        key="partition-predicted",
        height=_height(len(nodes), 8),
        column_config=_NARROW_NAMES,
    )
    return Picture(outlines(space, found), tuple(missed[:_PROOF_IN_VIEW]))


def apart_view(space: Workspace, found: PartitionResult, _above: DeltaGenerator) -> Picture:
    overlay = outlines(space, found)
    pairs = _pairs_at(found, space.selection) or space.cached(_splits, found)
    st.caption("Select a node, or two neighbours, on the canvas to ask about them instead.")
    if not pairs:
        st.info("Any two neighbours that could be together are together.")
        return Picture(overlay)
    nodes, remembered = found.original.nodes, space.settings.get("partition.pair")
    pair = st.selectbox(
        "Why are these apart?",
        pairs,
        format_func=lambda edge: " → ".join(shortened(nodes[node].label, 28) for node in edge),
        **linked(
            "partition-pair",
            remembered if remembered in pairs else pairs[0],
            lambda edge: space.settings.update({"partition.pair": edge}),
        ),
    )
    explanation = space.cached(PartitionResult.explain, found, *pair)
    st.info(escape(explanation.sentence))
    way = tuple(dict.fromkeys(node for edge in explanation.path for node in edge))
    layout = found.layouts[nodes[pair[0]].graph]
    if way:
        column = {layout.noun.title(): _numbers(map(layout.group_of.get, way))}
        height = _height(len(way), 4)
        node_table(
            space, way, column, key="partition-way", height=height, column_config=_NARROW_NAMES
        )
    flags = ("--explain", *(_argument_for(found.original, node) for node in pair))
    return Picture(with_explanation(overlay, layout, explanation), (*pair, *way), flags)


def _argument_for(model: Model, node: NodeId) -> str:
    address = model.address(node)
    return model.nodes[node].output if isinstance(address, tuple) else str(address)


def _splits(found: PartitionResult) -> list[Edge]:
    every = (edge for layout in found.layouts.values() for edge in splits_of(layout))
    return list(islice(every, _MOST_PAIRS))


def _pairs_at(found: PartitionResult, selection: tuple[NodeId, ...]) -> list[Edge]:
    """The edges between the selected nodes if there are any, and else those that leave them."""
    chosen, edges = set(selection[:_MOST_PAIRS]), []
    for layout in found.layouts.values():
        dag, group_of = layout.dag, layout.group_of
        for node in sorted(chosen.intersection(dag.reads)):
            touching = [(producer, node) for producer in dag.predecessors[node]]
            touching += [(node, reader) for reader in dag.successors[node]]
            edges += [(a, b) for a, b in touching if group_of.get(a, -1) != group_of.get(b, -2)]
    between = [edge for edge in edges if chosen.issuperset(edge)]
    return list(dict.fromkeys(between or edges))[:_MOST_PAIRS]


def diagram_view(space: Workspace, found: PartitionResult, above: DeltaGenerator) -> Picture:
    layout = found.layouts[MAIN]
    boxes = space.cached(boxes_of, layout)
    first = 0
    if len(boxes) > _MOST_BOXES:
        st.caption(
            f"The graph has {len(boxes):,} boxes. {_MOST_BOXES} are drawn, in running order."
        )
        first = st.slider("Start at box", 0, len(boxes) - _MOST_BOXES, key=f"boxes-{len(boxes)}")
    shown = boxes[first : first + _MOST_BOXES]
    dot = group_diagram(found.original, layout, shown, found.tensor_bytes, dark=is_dark())
    st.caption(
        f"Each {layout.noun} is one box, and an arrow carries the bytes that pass along it. "
        "The picture has no cycle, so the boxes can run one after another."
    )
    with above.container(border=True, horizontal_alignment="center", key="partition-diagram"):
        st.graphviz_chart(dot)
    st.download_button("Download as DOT", dot, "groups.dot", icon=":material/download:")
    return Picture(None)


def steps_view(space: Workspace, found: PartitionResult, above: DeltaGenerator) -> Picture:
    layout = found.layouts[MAIN]
    steps = run_job("Recording the steps", partition_steps, found)
    if not steps:
        return Picture(outlines(space, found))
    with above:
        done = stepper(space, steps, key="partition", noun="decision", title_of=str.capitalize)
    state, step = replay(steps, done), steps[done - 1] if done else None
    st.caption(
        "A node joins its producers' groups unless they are in its **excluded set**: the groups "
        "that reach it by way of a node outside them. The set is held as intervals of group "
        "numbers. At the end, groups of one are dissolved and the rest renumbered."
        if layout.problem
        else "The CPU and the device take turns. Each node runs in the first turn of its own "
        "side that is no earlier than any of its producers."
    )
    latest = list(islice(reversed(state.group_of), _MOST_SETS))
    columns = {layout.noun.title(): _numbers(map(state.group_of.get, latest))}
    if layout.problem:
        columns["Excluded set"] = [str(state.excluded(node)) for node in latest]
    if latest:
        node_table(
            space,
            latest,
            columns,
            key="partition-sets",
            height=_height(len(latest), 7),
            column_config=_NARROW_NAMES,
        )
    return Picture(step_overlay(layout, state, step), step.nodes if step else ())
