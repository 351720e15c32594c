"""The page's controls, and the search that they ask for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

import streamlit as st

from graphwright.core.model import Model, NodeId
from graphwright.pages.shared.data import data_options, data_popover
from graphwright.pages.shared.providers import choose_provider
from graphwright.pages.shared.settings import setting
from graphwright.passes.metric_options import METRIC_CHOICES
from graphwright.passes.precision import goal
from graphwright.passes.precision.quantize import Quantize
from graphwright.runtime.data.files import StampedPath
from graphwright.workspace.workspace import Workspace

PINS = "precision.pins"

_MIXES = {
    "8-bit and float": {"low": "int8", "high": "float"},
    "8-bit and int16": {"low": "int8", "high": "int16"},
    "float16 and float": {"low": "float16", "high": "float"},
}
_SIDES = {"auto": "Whichever is cheaper", "front": "The front", "back": "The back"}
_REACHES = {"nodes": "To single layers", "depth": "To the best depth cut"}
_NODES_TO_SCAN = 40


@dataclass(frozen=True)
class SearchRequest:
    model: Model
    step: Quantize

    @property
    def has_current_data(self) -> bool:
        """False once a file of its data has changed."""
        paths = (self.step.data, *cast(tuple[StampedPath, ...], self.step.inputs))
        return all(p == StampedPath.of(p.path) for p in paths if isinstance(p, StampedPath))


def ask(space: Workspace) -> SearchRequest:
    """Draws the controls, side by side in the caller's row."""
    data_popover(space)
    mix = st.selectbox(
        "Precisions",
        _MIXES,
        label_visibility="collapsed",
        width=175,
        **setting(space, "precision.mix", next(iter(_MIXES))),
    )
    is_half = _MIXES[mix]["low"] == "float16"
    options = {**_MIXES[mix], **_budget(space, is_half), **_more_options(space, is_half)}
    step = Quantize(**options, **_source(space), target=space.target_source)
    return SearchRequest(space.model, step)


def _source(space: Workspace) -> dict[str, Any]:
    if options := data_options(space):
        return options
    if space.inputs:
        return {"inputs": tuple(map(StampedPath.of, space.inputs))}
    return {"generated_data": True, "dims": space.sizes["dims"]}


def _budget(space: Workspace, is_half: bool) -> dict[str, float]:
    kind = st.selectbox(
        "Kind of target",
        ["Ratio", "Maximum error"],
        label_visibility="collapsed",
        width=160,
        **setting(space, f"precision.budget.{is_half}", "Maximum error" if is_half else "Ratio"),
    )
    shared: dict[str, Any] = {"label_visibility": "collapsed", "width": 130, "format": "%g"}
    if kind == "Ratio":
        linked = setting(space, "precision.ratio", goal.DEFAULT_RATIO)
        return {"ratio": round(st.number_input(kind, 0.0, 1.0, step=0.1, **shared, **linked), 9)}
    linked = setting(space, "precision.max_error", goal.DEFAULT_FLOAT16_ERROR)
    return {"max_error": round(st.number_input(kind, 0.0, step=0.01, **shared, **linked), 12)}


def _more_options(space: Workspace, is_half: bool) -> dict[str, Any]:
    def choice(label: str, name: str, titles: Mapping[Any, str]) -> Any:
        linked = setting(space, f"precision.{name}", getattr(Quantize, name))
        return st.radio(label, titles, format_func=titles.__getitem__, horizontal=True, **linked)

    def count(label: str, name: str, least: int) -> int:
        linked = setting(space, f"precision.{name}", getattr(Quantize, name))
        return int(st.number_input(label, min_value=least, max_value=100_000, step=8, **linked))

    usual, other = ("size", "latency") if is_half else ("latency", "size")
    with st.popover("Options", icon=":material/settings:", key="precision-options"):
        wants_other = st.toggle(
            f"Aim for the least {other}, not {usual}",
            **setting(space, f"precision.objective.{is_half}", False),
        )
        options = {
            "objective": other if wants_other else None,
            "metric": choice("The error is", "metric", METRIC_CHOICES),
            "search": choice("How far to search", "search", _REACHES),
            "side": choice("The precise side of a cut", "side", _SIDES),
        }
        is_small = space.model.node_count <= _NODES_TO_SCAN
        options["scan"] = st.toggle(
            "Also measure the other cuts, for the whole curve",
            **setting(space, "precision.scan", is_small),
        )
        if len(space.model.required_inputs) < len(space.model.graph.inputs):
            options["freeze_weights"] = st.toggle(
                "Make the weights that a caller may override constants",
                **setting(space, "precision.freeze_weights", False),
            )
        with st.container(horizontal=True):
            options["max_evaluations"] = count("Most evaluations", "max_evaluations", 2)
            options["max_samples"] = count("Most samples", "max_samples", 1)
        options["provider"] = choose_provider(space, "Measure on")
    return {**options, "pin_high": _pinned(space, "high"), "pin_low": _pinned(space, "low")}


def _pinned(space: Workspace, precision: str) -> tuple[object, ...]:
    """As places in the file, which every node has, unlike a name."""
    model = space.model
    return tuple(model.address(node) for node, kind in pins(space).items() if kind == precision)


def pins(space: Workspace) -> dict[NodeId, str]:
    """Those of the chosen version's main graph, each "high" or "low"."""
    saved = space.settings.get(PINS, {})
    return {node.id: saved[node.id] for node in space.model.graph.nodes if node.id in saved}
