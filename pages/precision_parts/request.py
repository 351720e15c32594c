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
from graphwright.passes.precision.goal import Goal
from graphwright.passes.precision.quantize import Quantize
from graphwright.runtime.data.files import StampedPath
from graphwright.workspace.workspace import Workspace

PINS = "precision.pins"

_MIXES = {
    "8-bit and float": Goal(low="int8"),
    "4-bit and 8-bit weights": Goal(low="int4"),
    "8-bit and int16": Goal(low="int8", high="int16"),
    "float16 and float": Goal(low="float16"),
    "No search: 4-bit weights": Goal(scheme="weights4"),
    "No search: 8-bit weights": Goal(scheme="weights8"),
    "No search: static 8-bit": Goal(scheme="static"),
    "No search: dynamic 8-bit": Goal(scheme="dynamic"),
    "No search: rowwise 8-bit": Goal(scheme="rowwise"),
    "No search: float16": Goal(scheme="float16"),
}
_RATIO, _ERROR, _SIZE = "Ratio", "Maximum error", "Maximum size"
_ANY_ERROR, _UNMEASURED = "Any error", "Do not measure"
_SIDES = {"auto": "Whichever is cheaper", "front": "The front", "back": "The back"}
_REACHES = {"nodes": "To single layers", "depth": "To the best depth cut"}
_NODES_TO_SCAN = 40
_SIZE_HINT = "As 100MB or 25%"


@dataclass(frozen=True)
class SearchRequest:
    model: Model
    step: Quantize
    is_decoder: bool

    @property
    def has_current_data(self) -> bool:
        """False once a file of its data has changed."""
        paths = (self.step.data, *cast(tuple[StampedPath, ...], self.step.inputs))
        return all(p == StampedPath.of(p.path) for p in paths if isinstance(p, StampedPath))

    @property
    def writes_own_text(self) -> bool:
        step = self.step
        is_run = step.scheme not in goal.WEIGHT_SCHEMES or step.has_error_target
        return self.is_decoder and is_run and step.data is None and not step.inputs


def ask(space: Workspace, *, is_decoder: bool) -> SearchRequest:
    """Draws the controls, side by side in the caller's row."""
    data_popover(space)
    name = st.selectbox(
        "Precisions",
        _MIXES,
        label_visibility="collapsed",
        width=225,
        **setting(space, "precision.mix", next(iter(_MIXES))),
    )
    mix = _MIXES[name]
    kinds = _kinds_of_target(mix, is_decoder)
    kind = st.selectbox(
        "Kind of target",
        kinds,
        label_visibility="collapsed",
        width=160,
        **setting(space, f"precision.budget.{name}", kinds[0]),
    )
    options = _target(space, mix, kind)
    with st.popover("Options", icon=":material/settings:", key="precision-options"):
        if kind != _SIZE:
            linked = setting(space, "precision.also_max_size", "")
            written = st.text_input("Also within a size", placeholder=_SIZE_HINT, **linked)
            options["max_size"] = written.strip() or None
        if mix.scheme is None:
            options |= _search_options(space, mix, is_decoder, has_size=bool(options["max_size"]))
        options |= _common_options(space)
    if kind != _UNMEASURED:
        options |= _source(space, is_decoder)
    step = Quantize(
        low=mix.low, high=mix.high, scheme=mix.scheme, target=space.target_source, **options
    )
    return SearchRequest(space.model, step, is_decoder)


def _source(space: Workspace, is_decoder: bool) -> dict[str, Any]:
    if options := data_options(space):
        return options
    if space.inputs:
        return {"inputs": tuple(map(StampedPath.of, space.inputs))}
    return {"generated_data": not is_decoder, "dims": space.sizes["dims"]}


def _kinds_of_target(mix: Goal, is_decoder: bool) -> list[str]:
    """The first is the default, as it is the library's."""
    if mix.scheme:
        return [_ANY_ERROR, _ERROR, *([_UNMEASURED] if mix.asks_for_weights else [])]
    if mix.low == "float16" or (is_decoder and (mix.low, mix.high) == ("int8", "float")):
        return [_ERROR, _RATIO, _SIZE]
    return [_RATIO, _ERROR, _SIZE]


def _target(space: Workspace, mix: Goal, kind: str) -> dict[str, Any]:
    shared: dict[str, Any] = {"label_visibility": "collapsed", "width": 130}
    if kind == _RATIO:
        linked = setting(space, "precision.ratio", goal.DEFAULT_RATIO)
        ratio = st.number_input(kind, 0.0, 1.0, step=0.1, format="%g", **shared, **linked)
        return {"ratio": round(ratio, 9)}
    if kind == _ERROR:
        is_half = mix.low == "float16"
        usual = goal.DEFAULT_FLOAT16_ERROR if is_half else goal.DEFAULT_WEIGHTS8_ERROR
        linked = setting(space, "precision.max_error", usual)
        error = st.number_input(kind, 0.0, step=0.01, format="%g", **shared, **linked)
        return {"max_error": round(error, 12)}
    if kind == _SIZE:
        linked = setting(space, "precision.max_size", "25%")
        return {"max_size": st.text_input(kind, placeholder=_SIZE_HINT, **shared, **linked) or None}
    # The ratio 1 accepts a scheme's own error, and has it measured even without data.
    return {"ratio": 1.0} if kind == _ANY_ERROR else {}


def _search_options(
    space: Workspace, mix: Goal, is_decoder: bool, *, has_size: bool
) -> dict[str, Any]:
    options: dict[str, Any] = {}
    if not mix.asks_for_weights:
        usual = "size" if has_size else mix.minimizes
        other = "latency" if usual == "size" else "size"
        wants_other = st.toggle(
            f"Aim for the least {other}, not {usual}",
            **setting(space, f"precision.objective.{usual}", False),
        )
        options["objective"] = other if wants_other else None
        options["search"] = _choice(space, "How far to search", "search", _REACHES)
        options["side"] = _choice(space, "The precise side of a cut", "side", _SIDES)
        is_small = space.model.node_count <= _NODES_TO_SCAN and not is_decoder
        options["scan"] = st.toggle(
            "Also measure the other cuts, for the whole curve",
            **setting(space, "precision.scan", is_small),
        )
    return options | {"max_evaluations": _count(space, "Most evaluations", "max_evaluations", 2)}


def _common_options(space: Workspace) -> dict[str, Any]:
    options = {
        "max_samples": _count(space, "Most samples", "max_samples", 1),
        "metric": _choice(space, "The error is", "metric", METRIC_CHOICES),
        "provider": choose_provider(space, "Measure on"),
    }
    if len(space.model.required_inputs) < len(space.model.graph.inputs):
        options["freeze_weights"] = st.toggle(
            "Make the weights that a caller may override constants",
            **setting(space, "precision.freeze_weights", False),
        )
    return {**options, "pin_high": _pinned(space, "high"), "pin_low": _pinned(space, "low")}


def _choice(space: Workspace, label: str, name: str, titles: Mapping[Any, str]) -> Any:
    linked = setting(space, f"precision.{name}", getattr(Quantize, name))
    return st.radio(label, titles, format_func=titles.__getitem__, horizontal=True, **linked)


def _count(space: Workspace, label: str, name: str, least: int) -> int:
    linked = setting(space, f"precision.{name}", getattr(Quantize, name))
    return int(st.number_input(label, min_value=least, max_value=100_000, step=8, **linked))


def _pinned(space: Workspace, precision: str) -> tuple[object, ...]:
    """As places in the file, which every node has, unlike a name."""
    model = space.model
    return tuple(model.address(node) for node, kind in pins(space).items() if kind == precision)


def pins(space: Workspace) -> dict[NodeId, str]:
    """Those of the chosen version's main graph, each "high" or "low"."""
    saved = space.settings.get(PINS, {})
    return {node.id: saved[node.id] for node in space.model.graph.nodes if node.id in saved}
