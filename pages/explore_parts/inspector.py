"""Says all that is known of the selected node, nodes or tensor."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import streamlit as st

from graphwright.analysis.describe import describe_attribute, describe_tensor
from graphwright.analysis.documentation import Documentation, documentation_of
from graphwright.analysis.weights import weight_statistics
from graphwright.api.profile import ProfileResult
from graphwright.core.dag import Dag
from graphwright.core.model import Model, Node, Port
from graphwright.core.names import shortened
from graphwright.core.shapes.fact import NOTHING_KNOWN
from graphwright.core.shapes.infer import infer_shapes
from graphwright.core.tensor import Tensor
from graphwright.core.units import counted, format_bytes, format_count, format_seconds
from graphwright.pages.shared.canvas import SELECTED_TENSOR, facts_at_sizes
from graphwright.pages.shared.charts import is_dark, show_chart
from graphwright.pages.shared.figures import show_figures
from graphwright.pages.shared.jobs import run_job
from graphwright.pages.shared.text import escape
from graphwright.pages.shared.wording import worded
from graphwright.views import html
from graphwright.views.amounts import format_time, or_unknown
from graphwright.views.counts import count_computing, describe_uncounted
from graphwright.views.weights import histogram
from graphwright.workspace.version import describe_origin
from graphwright.workspace.workspace import Workspace

_STYLE = Path(__file__).with_name("inspector.css")
_MOST_ROWS = 60
_QUICK_VALUES = 1 << 20
"""The statistics of a weight up to this size take less time than starting a job."""
_MOST_ALIKE = 3


def inspect_selection(space: Workspace, found: ProfileResult | None) -> None:
    st.html(_STYLE)
    model = space.model
    nodes = [model.nodes[node] for node in space.selection if node in model.nodes]
    tensor = space.transient.get(SELECTED_TENSOR)
    if tensor and tensor in space.cached(infer_shapes, model):
        _inspect_tensor(space, tensor)
    elif len(nodes) == 1:
        _inspect_node(space, nodes[0], found)
    elif nodes:
        _inspect_several(space, nodes, found)
    else:
        _inspect_model(space, found)


def _inspect_model(space: Workspace, found: ProfileResult | None) -> None:
    model = space.model
    _heading(model.name, "Click a node, a weight or an edge. Shift-click selects several nodes.")
    _figures(model, model.graph.nodes, found, whole=True)
    if not model.is_plain:
        rows = [
            *_port_rows(space, "in", model.graph.inputs),
            *_port_rows(space, "out", model.graph.outputs),
        ]
        _table(rows, [], kind="facts tensors")


def _port_rows(
    space: Workspace, side: str, ports: Iterable[Port]
) -> Iterator[tuple[str, str, str]]:
    """Numbered ports share a row, or a decoder's cache would push its logits out of sight."""
    alike = defaultdict[tuple[str, str], list[str]](list)
    for port in ports:
        alike[_type_of(space, port.name), re.sub(r"\d+", "", port.name)].append(port.name)
    for (kind, _), names in alike.items():
        shown = [f"{len(names):,} like {names[0]}"] if len(names) > _MOST_ALIKE else names
        yield from ((side, kind, name) for name in shown)


def _inspect_several(space: Workspace, nodes: Sequence[Node], found: ProfileResult | None) -> None:
    def fill_in() -> None:
        dag = space.cached(Dag.of, space.model, nodes[0].graph)
        ends = [node.id for node in nodes if node.id in dag.position]
        space.select([*ends, *(dag.descendants(ends) & dag.ancestors(ends))])

    ids = [node.id for node in nodes]
    about = f"{describe_uncounted(space.model, ids)} A shared weight counts for each reader."
    _heading(counted(count_computing(space.model, ids), "node"), about)
    _figures(space.model, nodes, found)
    st.button("Select what lies between them", icon=":material/route:", on_click=fill_in)
    _table(Counter(node.op for node in nodes).most_common(), ["Operator", "Nodes"])


def _heading(title: str, caption: str) -> None:
    with st.container(gap=None):
        st.subheader(escape(shortened(title)), anchor=False)
        st.caption(escape(shortened(caption, 300)))


def _table(rows: Iterable[Sequence[object]], headers: Sequence[str], kind: str = "facts") -> None:
    if listed := list(rows):
        rest = [["…", f"{len(listed) - _MOST_ROWS:,} more"]] if len(listed) > _MOST_ROWS else []
        st.html(html.table([*listed[:_MOST_ROWS], *rest], headers, kind=kind))


def _figures(
    model: Model, nodes: Sequence[Node], found: ProfileResult | None, *, whole: bool = False
) -> None:
    if found is None:
        return
    totals = found.totals(node.id for node in nodes)
    parameters = found.costs.parameters if whole else totals.parameters
    figures = {
        "FLOPs": found.costs.flops_text if whole else or_unknown(totals.flops, format_count),
        "Parameters": or_unknown(parameters, format_count),
    }
    if model.is_plain:
        figures = {"Cost": format_time(sum(found.costs.time[node.id] for node in nodes), model)}
    figures["Writes"] = or_unknown(totals.output_bytes, format_bytes)
    if totals.seconds is not None:
        figures["Measured"] = format_seconds(totals.seconds)
    show_figures(figures)
    if sizes := found.sizes.describe():
        st.caption(worded(f"For one run at {sizes}."))


def _inspect_node(space: Workspace, node: Node, found: ProfileResult | None) -> None:
    model = space.model
    if model.is_plain:
        _heading(node.name, node.op)
        _figures(model, [node], found)
        dag = space.cached(Dag.of, model)
        sides = {"Waits for": dag.predecessors[node.id], "Feeds": dag.successors[node.id]}
        _table([(side, model.nodes[other].name) for side in sides for other in sides[side]], [])
        return
    _heading(node.op, node.name or f"Node {model.address(node.id)}, which has no name")
    _figures(model, [node], found)
    if space.version.parent:
        st.caption(escape(describe_origin(space.version, node.id)))
    manual = documentation_of(model, node)
    roles = (manual.input_roles, manual.output_roles) if manual else ((), ())
    outputs = [(f"→ {role}", name) for role, name in _with_roles(node.outputs, roles[1])]
    _tensors(space, [*_with_roles(node.inputs, roles[0]), *outputs])
    attributes = [(name, describe_attribute(value)) for name, value in node.attributes.items()]
    _table(attributes, [])
    stored = model.stored_values
    weights = {name: stored[name] for name in node.inputs if name in stored}
    weights |= {name: v for name, v in node.attributes.items() if isinstance(v, Tensor)}
    _choose_weight({name: tensor for name, tensor in weights.items() if tensor.size > 8})
    if manual:
        _document(node, manual)
    if metadata := node.metadata:
        with st.expander("What the exporter noted"):
            _table(metadata.items(), [])


def _with_roles(names: Sequence[str], roles: Sequence[str]) -> list[tuple[str, str]]:
    pairs = zip(roles or map(str, range(len(names))), names, strict=True)
    return [(role, name) for role, name in pairs if name]


def _tensors(space: Workspace, listed: Sequence[tuple[str, str]]) -> None:
    rows = [(role, _type_of(space, name), name) for role, name in listed]
    _table(rows, [], kind="facts tensors")


def _type_of(space: Workspace, name: str) -> str:
    if tensor := space.model.stored_values.get(name):
        return describe_tensor(tensor)
    return facts_at_sizes(space, space.model).get(name, NOTHING_KNOWN).describe()


def _inspect_tensor(space: Workspace, name: str) -> None:
    model = space.model
    tensor = model.stored_values.get(name)
    _heading("Weight" if tensor else "Tensor", name)
    rows = [("Type", _type_of(space, name))]
    if tensor:
        rows.append(("Size", format_bytes(tensor.nbytes)))
    for node in model.nodes.values():
        if name in node.outputs or name in node.inputs:
            rows.append(
                ("Made by" if name in node.outputs else "Read by", f"{node.op} {node.name}")
            )
    _table(rows, [])
    if tensor:
        _show_statistics(tensor)


def _choose_weight(weights: Mapping[str, Tensor]) -> None:
    if weights:
        name = next(iter(weights))
        if len(weights) > 1:
            name = st.selectbox(
                "Weight", weights, format_func=shortened, label_visibility="collapsed"
            )
        _show_statistics(weights[name])


def _show_statistics(tensor: Tensor) -> None:
    if tensor.size <= _QUICK_VALUES:
        found = weight_statistics(tensor)
    else:
        found = run_job("Reading the weight", weight_statistics, tensor)
    if found is None:
        return
    show_chart(histogram(found, dark=is_dark()), key="explore-histogram", height=130)
    numbers = [f"{n:.4g}" for n in (found.minimum, found.maximum, found.mean, found.deviation)]
    headers = ["Least", "Greatest", "Mean", "Deviation", "Zeros"]
    _table([[*numbers, f"{found.zeros / found.count:.1%}"]], headers, kind="facts numbers")
    if found.not_finite:
        st.warning(f"It also holds {counted(found.not_finite, 'NaN or infinite value')}.")


def _document(node: Node, manual: Documentation) -> None:
    with st.expander(f"About {escape(node.op_type)}, as defined since opset {manual.since_opset}"):
        st.markdown(manual.markdown)
        st.markdown("\n".join(f"- **{name}**: {text}" for name, text in manual.parameters.items()))
