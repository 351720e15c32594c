"""Small Graphviz pictures, in which a name of any kind stays text.

`Diagram.source` goes to `st.graphviz_chart` or into a .dot file; neither needs the `dot` program.
"""

from collections.abc import Collection, Hashable, Iterable, Mapping

import graphviz

from graphwright.core.model import Node, NodeId
from graphwright.views import palette
from graphwright.views.palette import Color
from graphwright.views.text import visible

_LINE_LIMIT = 60
_NAME_LIMIT = 28
Label = str | Iterable[str]
"""One line, or several."""


class Diagram:
    """A directed graph in our colours. Nodes are known by any key, which is never written out."""

    def __init__(self, *, dark: bool = False, across: bool = False) -> None:
        self._dark = dark
        self._ids: dict[Hashable, str] = {}
        font = {"fontname": "Helvetica", "fontcolor": palette.TEXT.on(dark)}
        self._graph = graphviz.Digraph(
            graph_attr={
                "bgcolor": "transparent",
                "rankdir": "LR" if across else "TB",
                "nodesep": "0.25",
                "ranksep": "0.3",
            },
            node_attr={
                **font,
                "fontsize": "11",
                "shape": "box",
                "style": "rounded,filled",
                "height": "0.3",
                "margin": "0.14,0.05",
            },
            edge_attr={
                **font,
                "fontsize": "9",
                "fontcolor": palette.MUTED.on(dark),
                "color": palette.EDGE.on(dark),
                "arrowsize": "0.6",
            },
        )

    def node(
        self,
        key: Hashable,
        label: Label,
        *,
        fill: Color = palette.GREY,
        outline: Color | None = None,
        dashed: bool = False,
        tooltip: str = "",
    ) -> None:
        shade = fill.on(self._dark)
        self._graph.node(
            self._id(key),
            _literal(label),
            fillcolor=shade,
            fontcolor=palette.text_on(shade),
            color=(outline or fill).on(self._dark),
            penwidth="2" if outline else None,
            style="rounded,filled,dashed" if dashed else None,
            tooltip=_literal(tooltip) or None,
        )

    def text(self, key: Hashable, label: Label) -> None:
        """A node without a box, such as a tensor that comes from elsewhere."""
        muted = palette.MUTED.on(self._dark)
        self._graph.node(
            self._id(key), _literal(label), shape="plain", style="", fontcolor=muted, fontsize="10"
        )

    def edge(
        self,
        source: Hashable,
        target: Hashable,
        label: Label = "",
        *,
        color: Color | None = None,
        dashed: bool = False,
    ) -> None:
        self._graph.edge(
            self._id(source),
            self._id(target),
            _literal(label) or None,
            color=color.on(self._dark) if color else None,
            penwidth="2" if color else None,
            style="dashed" if dashed else None,
        )

    def caption(self, label: Label) -> None:
        """Text below the picture."""
        muted = palette.MUTED.on(self._dark)
        self._graph.attr(label=_literal(label), fontname="Helvetica", fontsize="9", fontcolor=muted)

    @property
    def source(self) -> str:
        return str(self._graph.source)

    def _id(self, key: Hashable) -> str:
        return self._ids.setdefault(key, f"n{len(self._ids)}")


def _literal(label: Label) -> str:
    """Graphviz reads backslashes, entities and <...> in a label, even inside quotes."""
    lines = [label] if isinstance(label, str) else label
    plain = (visible(line, _LINE_LIMIT).replace("&", "&amp;") for line in lines if line)
    text: str = graphviz.nohtml("\\n".join(map(graphviz.escape, plain)))
    return text


def close_up(
    nodes: Iterable[Node],
    *,
    removed: Collection[NodeId] = (),
    added: Collection[NodeId] = (),
    notes: Mapping[str, str] | None = None,
    weights: Collection[str] = (),
    dark: bool = False,
) -> str:
    """A few nodes with the tensors that enter and leave them, as DOT: one side of a rewrite.

    Nodes that are neither removed nor added are drawn grey, as context. `notes` gives a tensor a
    line of text, such as its type or its value. For `weights`, that line stands inside the reader.
    """
    listed, notes = list(nodes), notes or {}
    diagram = Diagram(dark=dark)
    producer = {name: node.id for node in listed for name in node.outputs if name}
    read = dict.fromkeys(name for node in listed for name in node.inputs if name)
    inside = set(weights) - producer.keys()
    for name in (*read, *producer):
        if (name in read) != (name in producer) and name not in inside:
            diagram.text(name, [visible(name, _NAME_LIMIT), notes.get(name, "")])
    for node in listed:
        held = [notes.get(name, name) for name in node.inputs if name in inside]
        if node.id in removed:
            diagram.node(node.id, [*_lines(node, "− "), *held], fill=palette.REMOVED)
        elif node.id in added:
            diagram.node(node.id, [*_lines(node, "+ "), *held], fill=palette.ADDED)
        else:
            diagram.node(node.id, [*_lines(node, ""), *held])
        for name in (name for name in node.inputs if name and name not in inside):
            note = notes.get(name, "") if name in producer else ""
            diagram.edge(producer.get(name, name), node.id, note and f" {note}")
        for name in node.outputs:
            if name and name not in read:
                diagram.edge(node.id, name)
    return diagram.source


def _lines(node: Node, sign: str) -> list[str]:
    """The operator, then the first few attributes that are short enough to read."""
    settings = [
        f"{name} = {_setting(value)}"
        for name, value in node.attributes.items()
        if isinstance(value, int | float | str)
        or (isinstance(value, tuple) and all(isinstance(item, int) for item in value))
    ]
    return [sign + node.op_type, *(visible(line, _NAME_LIMIT) for line in settings[:3])]


def _setting(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(list(value) if isinstance(value, tuple) else value)
