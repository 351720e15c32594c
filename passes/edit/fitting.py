"""Finds, without running anything, the first node at which an edit breaks types or shapes."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from graphwright.core.errors import InputError
from graphwright.core.model import Model, NodeId, Port
from graphwright.core.shapes.call import Call, UnprovedError
from graphwright.core.shapes.dims import Dim
from graphwright.core.shapes.equalities import demands
from graphwright.core.shapes.fact import NOTHING_KNOWN, Fact, contradict
from graphwright.core.shapes.fallback import ask_onnx
from graphwright.passes.edit.facts import facts_of, share_facts
from graphwright.passes.edit.surgery import declared_shape
from graphwright.passes.rewrite.validity import fault_in, signature_of


class MisfitError(InputError):
    """An edit breaks types or shapes."""

    node: NodeId


def refitted(before: Model, after: Model) -> Model:
    """The model, declaring the shapes that follow from the edit."""
    old, new = facts_of(before), facts_of(after)
    moved = {name for name, fact in new.items() if old.get(name) != fact}
    for node in after.graph.nodes:
        was = before.nodes.get(node.id)
        if was is not node or not moved.isdisjoint(node.inputs):
            fault = _fault(Call(node, after.opset, new, set()))
            if fault and not (was and _fault(Call(was, before.opset, old, set()))):
                error = MisfitError(f"it breaks the {node.op} at {node.label}: {fault}")
                error.node = node.id
                raise error
    graphs = {}
    for graph in after.graphs.values():
        inner = {name: port for name, port in graph.value_info.items() if name not in moved}
        outputs = (
            _following(p, old.get(p.name), new.get(p.name, NOTHING_KNOWN)) for p in graph.outputs
        )
        graphs[graph.id] = replace(graph, outputs=tuple(outputs), value_info=inner)
    fitted = after.changed(graphs=graphs)
    share_facts(after, fitted)
    return fitted


def _following(port: Port, old: Fact | None, new: Fact) -> Port:
    if not port.dtype or old is None or (old.dtype, old.shape) == (new.dtype, new.shape):
        return port
    if new.shape is None or port.shape is None or contradict(old, new):
        shape = port.shape if new.shape is None else declared_shape(new.shape)
        return Port.of(port.name, new.dtype or port.dtype, shape)
    sizes = zip(
        port.shape, old.shape or new.shape, new.shape, declared_shape(new.shape) or (), strict=False
    )
    return port.with_shape(
        tuple(stated if was == now else follows for stated, was, now, follows in sizes)
    )


def _fault(call: Call) -> str | None:
    node = call.node
    if not node.is_standard or node.op == "Constant":
        return None
    signature = signature_of(node.op, call.opset)
    if signature is None:
        return f"opset {call.opset} has no such operator"
    if fault := fault_in(node, signature):
        return fault
    given = [call.facts.get(name, NOTHING_KNOWN) for name in node.inputs if name]
    is_known = all(fact.dtype for fact in given) and not node.bodies
    if (is_known and not ask_onnx(call)) or _sizes_clash(call):
        settings = " with these attributes" if node.attributes else ""
        return f"it cannot take {' and '.join(fact.describe() for fact in given)}{settings}"
    return None


def _sizes_clash(call: Call) -> bool:
    with suppress(UnprovedError, LookupError, ValueError):
        return any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in _demands(call))
    return False


def _demands(call: Call) -> Iterator[tuple[Dim, Dim]]:
    """ONNX's own inference overlooks the channels."""
    yield from demands(call)
    node = call.node
    if node.op == "Conv":
        yield call.shape(0)[1], call.shape(1)[1] * call.attribute("group", 1)
        yield from zip(call.attribute("kernel_shape", ()), call.shape(1)[2:], strict=False)
        if node.input(2):
            yield call.shape(1)[0], call.shape(2)[0]
    elif node.op == "ConvTranspose":
        yield call.shape(0)[1], call.shape(1)[0]
    elif node.op in ("BatchNormalization", "InstanceNormalization"):
        yield from ((call.shape(0)[1], call.shape(i)[0]) for i in range(1, len(node.inputs)))
