"""A model's picture as a file: SVG, PNG, Graphviz's DOT, or a page that works offline."""

from collections.abc import Iterable
from html import escape
from math import sqrt
from typing import Any, Literal, get_args

from graphwright.core.collector import collection_paused
from graphwright.core.errors import InputError
from graphwright.core.model import MAIN, Model, NodeId
from graphwright.core.shapes.infer import infer_shapes
from graphwright.views.canvas import web
from graphwright.views.canvas.architecture import architecture_of
from graphwright.views.canvas.folding import ARCHITECTURE, Folding
from graphwright.views.canvas.labels import Facts
from graphwright.views.canvas.layout.sheets import extent
from graphwright.views.canvas.overlay import Overlay
from graphwright.views.canvas.paint import paint_scene
from graphwright.views.canvas.scene import build_scene
from graphwright.views.canvas.svg import draw_svg
from graphwright.views.canvas.wiring import View
from graphwright.views.dot import Diagram
from graphwright.views.html import script_json
from graphwright.views.text import visible

Format = Literal["svg", "png", "dot", "html"]
FORMATS: tuple[Format, ...] = get_args(Format)
Fold = int | View | None
"""A level of scopes, 0 for no folding, a canvas's view, or None for the architecture."""

MAX_PICTURE_NODES = 20_000
"""In a PNG of more boxes than this, none could be made out."""
_FOCUS_NODES = 40
_MOST_PIXELS = 48_000_000
_LONGEST_SIDE = 16_000
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>{title}</title>
<style>
{style}
body {{ margin: 0; }}
body .gw-canvas {{ height: 100dvh; border: 0; border-radius: 0; }}
</style>
<body>
<script type="application/json" id="graph">{data}</script>
<script type="module">
{script}
</script>
</html>
"""


def render(model: Model, kind: Format, overlay: Overlay | None = None, **options: Any) -> bytes:
    """The bytes of a file. `options` are those of the function for that kind."""
    if kind == "png":
        return to_png(model, overlay, **options)
    if kind == "svg":
        return to_svg(model, overlay, **options).encode()
    return (to_dot if kind == "dot" else to_html)(model, overlay, **options).encode()


def to_svg(
    model: Model,
    overlay: Overlay | None = None,
    *,
    dark: bool = False,
    focus: Iterable[NodeId] = (),
    fold: Fold = None,
    wrap: bool = True,
    facts: Facts | None = None,
) -> str:
    """With `focus`, only the nodes around those. `wrap` sets a long graph in columns."""
    scene = build_scene(model, _view(model, overlay, fold, tuple(focus)), facts)
    sheets = scene.sheets if wrap else [scene.whole]
    with collection_paused():
        return draw_svg(scene, paint_scene(scene, overlay), sheets, dark)


def to_png(
    model: Model,
    overlay: Overlay | None = None,
    *,
    dark: bool = False,
    fold: Fold = None,
    wrap: bool = True,
    facts: Facts | None = None,
) -> bytes:
    """At twice the screen's size, or less if an image viewer could not open that."""
    import resvg_py

    scene = build_scene(model, _view(model, overlay, fold), facts)
    if len(scene.wiring.boxes) > MAX_PICTURE_NODES:
        raise InputError(
            f"a PNG holds at most {MAX_PICTURE_NODES:,} nodes; fold scopes, or use .svg or .html"
        )
    sheets = scene.sheets if wrap else [scene.whole]
    width, height = extent(sheets)
    zoom = min(2, sqrt(_MOST_PIXELS / (width * height)), _LONGEST_SIDE / max(width, height))
    svg = draw_svg(scene, paint_scene(scene, overlay), sheets, dark)
    return bytes(resvg_py.svg_to_bytes(svg_string=svg, zoom=zoom))


def to_dot(
    model: Model,
    overlay: Overlay | None = None,
    *,
    dark: bool = False,
    fold: Fold = None,
    facts: Facts | None = None,
) -> str:
    """The same boxes, colours and labels, for Graphviz to lay out."""
    scene = build_scene(model, _view(model, overlay, fold), facts)
    paint = paint_scene(scene, overlay)
    strokes = [*paint.groups, *paint.marks]
    outlines = {box: stroke.color for stroke in strokes for box in stroke.boxes}
    heavy = {edge: mark.color for mark in paint.marks for edge in mark.edges}
    diagram = Diagram(dark=dark)
    for index, box in enumerate(scene.wiring.boxes):
        lines = [f"{box.title} {box.aside}".strip(), paint.notes.get(index, "")]
        lines += [f"{line.label} {line.value}" for line in box.lines]
        fill, outline = paint.fills[index], outlines.get(index)
        diagram.node(index, lines, fill=fill, outline=outline, tooltip=box.name)
    for index, edge in enumerate(scene.layout.edges):
        label = scene.wiring.wires[edge.wire].label
        diagram.edge(edge.source, edge.target, label and f" {label}", color=heavy.get(index))
    for mark in paint.marks:
        for source, target in mark.arrows:
            diagram.edge(source, target, color=mark.color, dashed=True)
    if scene.key:
        diagram.caption([f"{symbol} = {meaning}" for symbol, meaning in scene.key])
    return diagram.source


def to_html(
    model: Model,
    overlay: Overlay | None = None,
    *,
    dark: bool = False,
    fold: Fold = None,
    facts: Facts | None = None,
) -> str:
    """The app's canvas in one file, with every body and every level of folding laid out."""
    facts = infer_shapes(model) if facts is None else facts
    first = _view(model, overlay, fold)
    scenes = [build_scene(model, first, facts)]
    for graph in model.graphs:
        unfolded = build_scene(model, View(graph, by_depth=first.by_depth), facts)
        foldings = [Folding(level + 1) for level in range(unfolded.wiring.scope_depth)]
        if architecture_of(model, graph):
            foldings.append(ARCHITECTURE)
        views = [] if first.by_depth else [View(graph, folding) for folding in foldings]
        scenes += [build_scene(model, view, facts) for view in views if view != first]
        if unfolded.view != first:
            scenes.append(unfolded)
    content = {
        "views": [
            {"scene": s.to_json(), "paint": paint_scene(s, overlay).to_json()} for s in scenes
        ],
        "graphOfNode": {node.id: node.graph for node in model.nodes.values() if node.graph != MAIN},
        "dark": dark,
    }
    data = script_json(content)
    title, script = escape(visible(model.name)), web.script("standalone.js")
    return _PAGE.format(title=title, style=web.stylesheet(), data=data, script=script)


def _view(
    model: Model, overlay: Overlay | None, fold: Fold, focus: tuple[NodeId, ...] = ()
) -> View:
    if isinstance(fold, View):
        return fold
    graph = next((model.nodes[node].graph for node in focus if node in model.nodes), MAIN)
    if overlay and overlay.bands:
        return View(graph, by_depth=True)
    if focus:
        return View(
            graph, Folding(fold or 0), around=focus, reach=max(_FOCUS_NODES, 2 * len(focus))
        )
    if fold is None and architecture_of(model, graph):
        return View(graph, ARCHITECTURE)
    return View(graph, Folding(fold or 0))
