"""The views of a partition. Each fills the side panel, and says what the canvas should show."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import Any

import streamlit as st

from graphwright.analysis.partition.explain import Edge, splits_of
from graphwright.analysis.partition.order import Turn, turns_of
from graphwright.analysis.partition.scope import labels_of
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.names import shortened
from graphwright.pages.shared.charts import is_dark
from graphwright.pages.shared.downloads import download_button
from graphwright.pages.shared.finding import Shown, show_model_chart
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.settings import one_of
from graphwright.pages.shared.stepper import stepper
from graphwright.pages.shared.tables import BYTES, node_names, show_rows
from graphwright.pages.shared.text import escape
from graphwright.passes.partition.partition import partition_steps
from graphwright.passes.partition.result import PartitionResult
from graphwright.views.amounts import as_number
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.partition.diagram import boxes_of, group_diagram
from graphwright.views.partition.lanes import partition_chart
from graphwright.views.partition.overlays import partition_overlay, with_explanation, with_proof
from graphwright.views.partition.replay import replay, step_overlay
from graphwright.views.partition.words import (
    REASONS,
    blame_of,
    combination_sentence,
    contents,
    group_name,
    proof_line,
)
from graphwright.workspace.workspace import Workspace

_MOST_PAIRS = 300
_MOST_BOXES = 30
_PROOF_IN_VIEW = 6
_MOST_SETS = 100


def _numbers(groups: Iterable[int | None]) -> list[object]:
    return ["" if group is None else str(group) for group in groups]


def outlines(space: Workspace, found: PartitionResult) -> Overlay:
    return space.cached(partition_overlay, found.layouts)


def _show_nodes(
    space: Workspace,
    nodes: Sequence[NodeId],
    columns: Mapping[str, Sequence[object]],
    key: str,
    most: int,
) -> None:
    named = {**node_names(space.model, nodes), "Operator": [space.model.nodes[n].op for n in nodes]}
    show_rows(space, [(node,) for node in nodes], {**named, **columns}, key=key, most=most)


def groups_view(space: Workspace, found: PartitionResult) -> Shown:
    turns = space.cached(_turns, found)
    chart = partition_chart(space.model, found.layouts[MAIN], turns, dark=is_dark())
    show_model_chart(space, chart, key="partition-lanes")
    rows, columns = space.cached(_group_table, found, turns if found.device else ())
    if rows:
        formats = dict.fromkeys(("Bytes in", "Bytes out", "Bytes saved"), BYTES)
        show_rows(space, rows, columns, key="partition-groups", most=4, formats=formats)
    return Shown(replace(outlines(space, found), whole=True))


def _turns(found: PartitionResult) -> tuple[Turn, ...]:
    return tuple(turns_of(found.layouts[MAIN]))


def _group_table(
    found: PartitionResult, turns: Sequence[Turn]
) -> tuple[list[Sequence[NodeId]], dict[str, list[Any]]]:
    """With `turns`, the CPU's work stands between the regions. Groups in bodies come last."""
    model, noun = found.original, found.layouts[MAIN].noun.title()
    listed = [(None if at is None else found.summaries[at], nodes) for at, nodes in turns]
    rest = found.summaries[len(found.groups) :] if turns else found.summaries
    listed += [(group, group.nodes) for group in rest]
    table: dict[str, list[Any]] = {
        "Runs on" if found.device else noun: [
            f"{noun} {group_name(model, group)}" if group else "CPU" for group, _ in listed
        ],
        "Nodes": [len(nodes) for _, nodes in listed],
        "Operators": [contents(model, nodes, 4) for _, nodes in listed],
    }
    if found.fusion:
        table["Bytes saved"] = [group and as_number(group.saved_bytes) for group, _ in listed]
    else:
        table["Bytes in"] = [group and as_number(group.input_bytes) for group, _ in listed]
        table["Bytes out"] = [group and as_number(group.output_bytes) for group, _ in listed]
    return [nodes for _, nodes in listed], table


def blame_view(space: Workspace, found: PartitionResult) -> Shown:
    device = found.device
    assert device is not None
    if not device.rejections:
        st.success("The device takes every node.")
        return Shown(outlines(space, found))
    if len(found.groups) > 1:
        path = proof_line(found.original, found.layouts[MAIN])
        st.caption(f"No fewer will do, since one path runs {escape(path.replace('->', '→'))}.")
    blamed = blame_of(device)
    show_rows(
        space,
        [each.nodes for each in blamed],
        {
            "Kept off the device by": [each.cause for each in blamed],
            "Nodes": [len(each.nodes) for each in blamed],
            "Regions now": [device.regions] * len(blamed),
            "If it took them": [each.regions for each in blamed],
        },
        key="partition-culprits",
        most=4,
    )
    if device.combination:
        st.markdown(escape(combination_sentence(device.combination)))
    chosen = [node for node in space.selection if node in device.rejections]
    nodes = list(device.rejections)
    if chosen:
        label = labels_of(found.original)(chosen[0])
        st.warning(escape(f"{label}: {device.rejections[chosen[0]].sentence}."))
    reasons = {
        "Reason": [REASONS[device.rejections[node].kind] for node in nodes],
        "In full": [device.rejections[node].sentence for node in nodes],
    }
    _show_nodes(space, nodes, reasons, "partition-rejected", most=5)
    return Shown(with_proof(outlines(space, found), device.proof), device.proof[:_PROOF_IN_VIEW])


def prediction_view(space: Workspace, found: PartitionResult) -> Shown:
    """Each node that is on the CPU by the measurement or by the prediction; the misses first."""
    device = found.device
    assert device is not None
    assert device.prediction is not None
    sides = {"Measured": device.rejections, "Predicted": device.prediction.rejections}
    missed = sorted(device.mispredicted)
    nodes = list(dict.fromkeys([*missed, *device.rejections]))
    if not nodes:
        st.success("The provider takes every node, as predicted.")
        return Shown(outlines(space, found))
    places = {
        title: ["CPU" if node in rejected else device.provider for node in nodes]
        for title, rejected in sides.items()
    }
    _show_nodes(space, nodes, places, "partition-predicted", most=8)
    return Shown(outlines(space, found), tuple(missed[:_PROOF_IN_VIEW]))


def apart_view(space: Workspace, found: PartitionResult) -> Shown:
    overlay = outlines(space, found)
    pairs = _pairs_at(found, space.selection) or space.cached(_splits, found)
    st.caption("Select a node, or two neighbours, on the canvas to ask about them instead.")
    if not pairs:
        st.info("Any two neighbours that could be together are together.")
        return Shown(overlay)
    nodes = found.original.nodes
    pair = st.selectbox(
        "Why are these apart?",
        pairs,
        format_func=lambda edge: " → ".join(shortened(nodes[node].label, 28) for node in edge),
        **one_of(space, "partition.pair", pairs, pairs[0]),
    )
    explanation = space.cached(PartitionResult.explain, found, *pair)
    st.info(escape(explanation.sentence))
    way = tuple(dict.fromkeys(node for edge in explanation.path for node in edge))
    layout = found.layouts[nodes[pair[0]].graph]
    if way:
        column = {layout.noun.title(): _numbers(map(layout.group_of.get, way))}
        _show_nodes(space, way, column, "partition-way", most=4)
    flags = ("--explain", *(_argument_for(found.original, node) for node in pair))
    return Shown(with_explanation(overlay, layout, explanation), (*pair, *way), flags)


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


def diagram_view(space: Workspace, found: PartitionResult) -> Shown:
    layout = found.layouts[MAIN]
    boxes = space.cached(boxes_of, layout)
    diagram = partial(group_diagram, found.original, layout, tensor_bytes=found.tensor_bytes)
    first = 0
    with st.container(horizontal=True, vertical_alignment="center", gap="medium"):
        if len(boxes) > _MOST_BOXES:
            label = f"{_MOST_BOXES} of {len(boxes):,} boxes are drawn here, from box"
            first = st.slider(label, 0, len(boxes) - _MOST_BOXES, key=f"boxes-{len(boxes)}")
        download_button("Download all as DOT", partial(diagram, boxes), "groups.dot")
    with st.container(height=360, horizontal_alignment="center", key="partition-diagram"):
        st.graphviz_chart(diagram(boxes[first : first + _MOST_BOXES], dark=is_dark()))
    st.caption(
        f"Each {layout.noun} is one box, and an arrow carries the bytes that pass along it. "
        "The picture has no cycle, so the boxes can run one after another."
    )
    return Shown(outlines(space, found))


def steps_view(space: Workspace, found: PartitionResult) -> Shown:
    layout = found.layouts[MAIN]
    steps = run_job("Recording the steps", partition_steps, found)
    if not steps:
        return Shown(outlines(space, found))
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
        _show_nodes(space, latest, columns, "partition-sets", most=7)
    return Shown(step_overlay(layout, state, step), step.nodes if step else ())
