"""The graph canvas as a Streamlit widget. views/canvas/web/streamlit.js is the other end.

A rerun sends only what the browser lacks, so a click costs the same on a graph of any size.
"""

import json
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from secrets import token_hex
from typing import Any
from weakref import WeakKeyDictionary

import streamlit as st

from graphwright.core.collector import collection_paused
from graphwright.core.errors import InputError
from graphwright.core.model import Model, NodeId
from graphwright.core.shapes.dims import symbol
from graphwright.core.shapes.infer import infer_shapes, input_dims
from graphwright.pages.shared.components import component
from graphwright.runtime.inputs.sizes import given_sizes
from graphwright.views.canvas import web
from graphwright.views.canvas.architecture import architecture_of
from graphwright.views.canvas.folding import ARCHITECTURE
from graphwright.views.canvas.labels import Facts
from graphwright.views.canvas.navigation import Navigation
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.canvas.paint import paint_scene
from graphwright.views.canvas.scene import Scene, build_scene
from graphwright.views.canvas.wiring import View
from graphwright.workspace.memo import Memo
from graphwright.workspace.workspace import Workspace

SELECTED_TENSOR = "canvas.tensor"
"""The key in `Workspace.transient` of the tensor that every page shows as selected."""

_LEAST_SCENES, _MOST_SCENES, _NODES_IN_SCENES = 4, 64, 20_000
"""A small model keeps more scenes, since a class steps through the same ones at different times."""
_AHEAD_SECONDS = 0.12
"""No further picture is begun after this long, since the reader's next request has to wait."""
_SMALL_SCENE = 500
NO_FACTS: Facts = {}
_texts = WeakKeyDictionary[Scene, Memo[tuple[Overlay | None, bytes]]]()
_scenes = WeakKeyDictionary[Model, Memo[tuple[Facts | None, Scene]]]()


@dataclass(frozen=True)
class Selection:
    nodes: tuple[NodeId, ...] = ()
    tensor: str | None = None
    """The edge, graph input, graph output or weight that was clicked."""


@dataclass(frozen=True)
class Twin:
    """Another canvas on the page, which moves with this one."""

    key: str
    partners: Mapping[NodeId, NodeId]
    """From this canvas's nodes to the other's."""
    on_view: Callable[[], None]
    """Called when the reader has folded or opened something here."""


@dataclass(frozen=True)
class StepPicture:
    """What the canvas shows at one place of a stepper."""

    step: str
    """The stepper's key, a space, and how many steps are done."""
    model: Model
    overlay: Overlay
    focus: tuple[NodeId, ...]


def workspace_canvas(
    space: Workspace,
    *,
    key: str,
    model: Model | None = None,
    on_select: Callable[[Selection], None] | None = None,
    **options: Any,
) -> Selection:
    """Draw the chosen version, with the selection that every page shares."""

    def share(selection: Selection) -> None:
        space.select(selection.nodes)
        space.transient[SELECTED_TENSOR] = selection.tensor
        space.transient["canvas.tensor-chosen-with"] = space.selection
        if on_select:
            on_select(selection)

    # Nodes that a table or a chart has selected since then take the tensor's place.
    if space.transient.get("canvas.tensor-chosen-with", space.selection) != space.selection:
        space.transient[SELECTED_TENSOR] = None
    space.transient["canvas.tensor-chosen-with"] = space.selection
    model = model or space.model
    if not options.get("stepping") and options.get("facts") is None:
        options["facts"] = facts_at_sizes(space, model)
    return graph_canvas(
        model,
        key=key,
        selected=space.selection,
        tensor=space.transient.get(SELECTED_TENSOR),
        on_select=share,
        navigation=navigation_of(space, key),
        **options,
    )


def select_tensor(space: Workspace, name: str | None) -> None:
    """As a click on it would."""
    space.select(())
    space.transient.update({SELECTED_TENSOR: name, "canvas.tensor-chosen-with": ()})


def shown_view(space: Workspace, key: str, overlay: Overlay | None) -> View:
    """What the workspace's canvas with this key shows now, for a saved picture to match."""
    return navigation_of(space, key).view(space.model, overlay or Overlay())


def navigation_of(space: Workspace, key: str) -> Navigation:
    opening = Navigation(folding=ARCHITECTURE)
    navigation: Navigation = space.transient.setdefault(f"{key}.navigation", opening)
    return navigation


def facts_at_sizes(space: Workspace, model: Model) -> Facts:
    """Types and shapes, with a number for each axis that has been given a size."""
    sizes = space.sizes_for(model)
    if not any(sizes.values()):
        return space.cached(infer_shapes, model)
    return space.cached(_infer_at, model, **sizes)


def _infer_at(model: Model, **sizes: Any) -> Facts:
    try:
        given = given_sizes(model, **sizes)
    except InputError:  # The page says what is wrong with them.
        return infer_shapes(model)
    shapes = {
        name: [given.symbols.get(dim, symbol(dim)) if isinstance(dim, str) else dim for dim in dims]
        for name, dims in input_dims(model).items()
        if dims is not None
    }
    return infer_shapes(model, {**shapes, **given.shapes})


def graph_canvas(
    model: Model,
    *,
    key: str,
    overlay: Overlay | None = None,
    selected: Iterable[NodeId] | None = None,
    tensor: str | None = None,
    focus: Iterable[NodeId] = (),
    facts: Facts | None = None,
    stepping: bool = False,
    step: str | None = None,
    height: int | None = None,
    on_select: Callable[[Selection], None] | None = None,
    navigation: Navigation | None = None,
    twin: Twin | None = None,
) -> Selection:
    """Draw a model, and return what is selected.

    The view moves to `focus`, and to `selected` or `tensor`, whenever one of them changes. With
    `stepping`, each run may bring another model, so of a large one only the part around `focus`
    is drawn. Pass the same `model` and `facts` objects for as long as they do not change.
    `step` names the picture as a `StepPicture` does, if its neighbours are sent ahead.
    """
    if key not in st.session_state:  # The widget is new to the page, so its browser half is too.
        st.session_state[f"{key}-link"] = _Link()
    link: _Link = st.session_state[f"{key}-link"]
    link.navigation = navigation or link.navigation
    overlay = overlay or Overlay()
    link.begin_step(model, step)
    link.follow(model, Selection(tuple(selected or ()), tensor), tuple(focus), overlay.whole)
    view = link.navigation.view(model, overlay, stepping=stepping)
    is_large = stepping and link.navigation.is_large(model, link.navigation.folding)
    if is_large and facts is None:
        facts = NO_FACTS

    def select() -> None:
        link.receive_click(model, st.session_state[key]["select"])
        if on_select:
            on_select(link.selection)
        if on_select and selected is not None:  # The page has the last word.
            link.given = link.selection

    def change_view() -> None:
        link.navigation.apply(st.session_state[key]["view"], overlay)
        if twin:
            twin.on_view()

    with collection_paused():
        message = link.message(
            _scene(model, view, facts, link.scene if stepping else None), overlay
        )
        message |= {"name": key, "height": height, "canNarrow": is_large and view.around is None}
        can_fold = not view.by_depth and (step is not None or not stepping)
        message["hasArchitecture"] = can_fold and architecture_of(model, view.graph) is not None
        if twin and "paint" in message:
            message["twin"] = {"name": key, "other": twin.key, "partners": [*twin.partners.items()]}
        data = _encoded(message)
    component("canvas", web.script("streamlit.js"), web.stylesheet())(
        key=key,
        data=data,
        on_select_change=select,
        on_view_change=change_view,
        on_resend_change=link.forget_browser,
    )
    return link.selection


def send_ahead(key: str, pictures: Mapping[str, Callable[[], StepPicture]], facts: Facts) -> None:
    """Send a canvas the steps that may come next, the likeliest first, for it to draw at once."""
    link: _Link = st.session_state[f"{key}-link"]
    link.sent = {step: sent for step, sent in link.sent.items() if step in (*pictures, link.step)}
    frames, deadline = {}, time.perf_counter() + _AHEAD_SECONDS
    with collection_paused():
        for step, make in pictures.items():
            if step not in link.sent and time.perf_counter() < deadline:
                frames[step] = link.frame_ahead(make(), facts)
        parcel = {"canvas": key, "base": link.paint_id, "keep": [*link.sent]}
        data = _encoded(parcel | {"frames": _encoded(frames)})
    with st.container(key=f"ahead-{key}"):
        component("ahead", web.script("ahead.js"))(key=f"{key}-ahead", data=data)


def _encoded(message: Mapping[str, Any]) -> bytes:
    """As JSON. A value that is bytes has been encoded already."""
    parts = (
        b"%b:%b" % (_json(name), value if isinstance(value, bytes) else _json(value))
        for name, value in message.items()
    )
    return b"{%b}" % b",".join(parts)


def _json(value: object) -> bytes:
    return json.dumps(value, separators=(",", ":"), check_circular=False).encode()


def _shared_json(scene: Scene, overlay: Overlay | None = None) -> bytes:
    """The scene or, with an overlay, its paint. A class asks for the same small ones many times."""

    def encode() -> tuple[Overlay | None, bytes]:
        return overlay, _json(paint_scene(scene, overlay).to_json() if overlay else scene.to_json())

    if len(scene.wiring.box_of) > _SMALL_SCENE:
        return encode()[1]
    # An entry keeps its overlay's id in use.
    return _texts.setdefault(scene, Memo(_MOST_SCENES)).get(id(overlay), encode)[1]


def _scene(model: Model, view: View, facts: Facts | None, like: Scene | None) -> Scene:
    """Pages share a layout for as long as its model lives. An entry keeps its facts' id in use."""
    room = min(_MOST_SCENES, _NODES_IN_SCENES // max(1, len(model.nodes)))
    remembered = _scenes.setdefault(model, Memo(max(_LEAST_SCENES, room)))
    key = view, id(facts)
    return remembered.get(key, lambda: (facts, build_scene(model, view, facts, like=like)))[1]


@dataclass
class _Link:
    """What the server knows of one canvas in one browser tab."""

    navigation: Navigation = field(default_factory=Navigation)
    selection: Selection = Selection()
    given: Selection = Selection()
    focus: tuple[NodeId, ...] = ()
    """What the page passed last time. Only a change of these moves the view."""
    asks_for_whole: bool = False
    goal: Selection | None = Selection()
    """What to bring into view; None for the whole model."""
    goal_id: str = ""
    click: float | None = None
    scene: Scene | None = None
    overlay: Overlay | None = None
    paint_id: str = ""
    step: str | None = None
    stepped_to: Model | None = None
    sent: dict[str, tuple[Scene, Overlay, str]] = field(default_factory=dict)
    """The steps whose pictures the browser holds, each with the id of its paint."""

    def forget_browser(self) -> None:
        self.scene = None
        self.sent.clear()

    def begin_step(self, model: Model, step: str | None) -> None:
        """Each step opens the part that it changes, and no other."""
        if step is not None and (step != self.step or model is not self.stepped_to):
            self.navigation.close_parts()
            self.focus, self.stepped_to = (), model
        self.step = step

    def frame_ahead(self, picture: StepPicture, facts: Facts) -> bytes:
        navigation = replace(self.navigation)
        navigation.close_parts()
        navigation.go_to(picture.model, picture.focus)
        view = navigation.view(picture.model, picture.overlay, stepping=True)
        scene, paint_id = _scene(picture.model, view, facts, self.scene), token_hex(4)
        self.sent[picture.step] = scene, picture.overlay, paint_id
        frame = {"scene": self._scene_json(scene), "paint": _shared_json(scene, picture.overlay)}
        return _encoded(frame | {"paintId": paint_id, "focus": picture.focus})

    def _scene_json(self, scene: Scene) -> bytes:
        if self.scene and (self.step or (self.scene.wiring.left_out and scene.wiring.left_out)):
            return _json(scene.to_json() | scene.hidden_since(self.scene))
        return _shared_json(scene)

    def follow(
        self, model: Model, given: Selection, focus: tuple[NodeId, ...], whole: bool
    ) -> None:
        if given != self.given and given != self.selection:
            is_same_place = set(given.nodes) == set(self.selection.nodes) and not given.tensor
            self.selection = given
            if not is_same_place:
                self._aim_at(model, given)
        if focus != self.focus and focus:
            self._aim_at(model, Selection(focus))
        if whole and not self.asks_for_whole:
            self.navigation.show_whole()
            self.goal, self.goal_id = None, token_hex(4)
        self.given, self.focus, self.asks_for_whole = given, focus, whole

    def receive_click(self, model: Model, click: dict[str, Any]) -> None:
        nodes = tuple(node for node in click["nodes"] if node in model.nodes)
        self.selection = Selection(nodes, click["tensor"])
        self.click = click["number"]
        if click["reveal"]:
            self._aim_at(model, self.selection)

    def _aim_at(self, model: Model, goal: Selection) -> None:
        self.navigation.go_to(model, goal.nodes, goal.tensor)
        self.goal = goal
        self.goal_id = token_hex(4)

    def message(self, scene: Scene, overlay: Overlay) -> dict[str, Any]:
        message: dict[str, Any] = {}
        sent = self.sent.get(self.step or "")
        if sent and sent[:2] == (scene, overlay):
            self.paint_id = sent[2]
        elif scene is not self.scene or overlay != self.overlay:
            if scene is not self.scene:
                message["scene"] = self._scene_json(scene)
            message["paint"] = _shared_json(scene, overlay)
            self.paint_id = token_hex(4)
            self.sent.clear()  # As the browser does.
        self.scene, self.overlay = scene, overlay
        if self.step:
            self.sent[self.step] = scene, overlay, self.paint_id
        return message | {
            "step": self.step,
            "focus": self.focus if self.step else (),
            "sceneId": scene.id,
            "paintId": self.paint_id,
            "selection": vars(self.selection),
            "goal": {**vars(self.goal or Selection()), "whole": not self.goal, "id": self.goal_id},
            "click": self.click,
        }
