"""The graph of groups, as a Graphviz picture."""

from collections.abc import Sequence

from graphwright.analysis.partition.layout import Partitioning
from graphwright.analysis.partition.order import Turn, turns_of
from graphwright.analysis.partition.traffic import TensorBytes, known_bytes
from graphwright.core.model import Model
from graphwright.core.units import counted, format_bytes
from graphwright.views import palette
from graphwright.views.dot import Diagram
from graphwright.views.partition.words import contents


def boxes_of(layout: Partitioning) -> list[Turn]:
    """In running order. The CPU's work between two regions is one box; each kernel is its own."""
    boxes: list[Turn] = []
    for group, nodes in turns_of(layout):
        is_kernels = group is None and layout.problem is not None
        boxes += [(None, (node,)) for node in nodes] if is_kernels else [(group, nodes)]
    return boxes


def group_diagram(
    model: Model,
    layout: Partitioning,
    boxes: Sequence[Turn],
    tensor_bytes: TensorBytes,
    *,
    dark: bool = False,
) -> str:
    """Some of `boxes_of`, and the bytes that pass between them, as DOT."""
    diagram, dag = Diagram(dark=dark), layout.dag
    box_of = {node: index for index, (_, nodes) in enumerate(boxes) for node in nodes}
    for index, (group, nodes) in enumerate(boxes):
        size, inside = counted(len(nodes), "node"), contents(model, nodes, 3)
        if group is not None:
            title = f"{layout.noun.title()} {group} · {size}"
            diagram.node(index, [title, inside], fill=palette.series_color(group))
        else:
            diagram.node(index, inside if layout.problem else [f"CPU · {size}", inside])
    passed: dict[tuple[int, int], dict[str, None]] = {}
    for node, target in box_of.items():
        for name in dag.reads[node]:
            source = box_of.get(dag.producer[name], target) if name in dag.producer else target
            if source != target:
                passed.setdefault((source, target), {})[name] = None
    for (source, target), names in passed.items():
        is_known = all(tensor_bytes.get(name) is not None for name in names)
        label = format_bytes(known_bytes(names, tensor_bytes)) if is_known else "?"
        diagram.edge(source, target, f" {label}")
    return diagram.source
