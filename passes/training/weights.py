"""Which weights a training step differentiates, and how a training loop feeds them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

from onnx import defs

from graphwright.core import dtypes, operators
from graphwright.core.dag import Dag
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, unknown_name
from graphwright.core.model import Model, Node, Port
from graphwright.core.operators import SHAPE_READERS
from graphwright.core.order import captures
from graphwright.core.tensor import Tensor

_NOT_LEARNED = {"BatchNormalization": (3, 4), "Pow": (1,)}
"""Inputs that have a gradient, but are statistics of the data or part of a formula."""
_MASKED = -1e4
_STEPWISE = frozenset(
    """And ArgMax ArgMin Bernoulli Ceil DynamicQuantizeLinear Equal Floor Greater GreaterOrEqual
    Hardmax IsInf IsNaN Less LessOrEqual Multinomial NonMaxSuppression NonZero Not OneHot Or
    QuantizeLinear Round Sign Xor""".split()  # noqa: SIM905
)
"""Their results move only in jumps, so their gradient is zero wherever they have one."""
_FIRST_IR_WITH_DEFAULTS = 4


def float_constants(model: Model) -> dict[str, Tensor]:
    """The floating-point initializers and Constant nodes of the main graph."""
    literals = [node.output for node in model.graph.nodes if node.op == "Constant"]
    stored = {name: model.constants[name] for name in literals if name in model.constants}
    stored = {**model.graph.initializers, **stored}
    return {name: tensor for name, tensor in stored.items() if tensor.dtype in dtypes.FLOATS}


def choose_weights(
    model: Model, output: str, train: Sequence[str] = (), freeze: Sequence[str] = ()
) -> tuple[str, ...]:
    """`train` and `freeze` hold names or patterns such as `encoder.*`."""
    stored, feeding = float_constants(model), _tensors_feeding(model, output)
    usual = _usual_weights(model, stored, feeding)
    chosen = _matching(train, stored, usual) if train else usual
    chosen -= _matching(freeze, stored, stored)
    if idle := sorted(chosen - feeding):
        raise InputError(f"{idle[0]!r} cannot be trained: no gradient of {output!r} reaches it")
    weights = tuple(name for name in stored if name in chosen and name in feeding)
    if not weights:
        raise InputError(f"there is nothing to train: no chosen float weight leads to {output!r}")
    return weights


def _usual_weights(model: Model, stored: Mapping[str, Tensor], feeding: set[str]) -> set[str]:
    """Most exporters keep weights in initializers and literals in Constant nodes.

    A few keep both in Constant nodes. A number with no axes is a literal in either place.
    """
    found = [n for n, tensor in stored.items() if n in feeding and tensor.rank and tensor.size]
    initializers = [name for name in found if name in model.graph.initializers]
    likely = initializers or [name for name in found if stored[name].size > 1]
    return {name for name in likely if not _is_mask(stored[name])}


def _is_mask(tensor: Tensor) -> bool:
    """Attention masks hold minus infinity, or a number that stands for it."""
    return any(tensor.rows(*rows).min() <= _MASKED for rows in tensor.row_blocks())


def _matching(patterns: Iterable[str], names: Collection[str], usual: Collection[str]) -> set[str]:
    """A pattern finds only usual weights. Any other has to be named in full."""
    found = set()
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        matches = [pattern] if pattern in names else [n for n in usual if fnmatchcase(n, pattern)]
        if not matches:
            raise unknown_name("float weight", pattern, names)
        found.update(matches)
    return found


def _tensors_feeding(model: Model, output: str) -> set[str]:
    feeding = {output}
    for node in reversed(model.graph.nodes):
        if not feeding.isdisjoint(node.outputs):
            feeding.update(_learned_reads(model, node))
    return feeding


def _learned_reads(model: Model, node: Node) -> list[str]:
    """The tensors to which a gradient of the node's outputs may go."""
    if node.op in SHAPE_READERS:
        return []
    inputs = (name for at, name in enumerate(node.inputs) if name and _is_learned(model, node, at))
    return [*inputs, *captures(node, model.graphs)]


def _is_learned(model: Model, node: Node, index: int) -> bool:
    """False for a setting, such as the scales of a Resize or the bounds of a Clip."""
    schema = operators.schema_of(node.op, max(model.opset, 13))
    if schema is None or not schema.inputs or index == 0:
        return True
    category = schema.inputs[min(index, len(schema.inputs) - 1)].differentiation_category
    is_setting = category == defs.OpSchema.DifferentiationCategory.NonDifferentiable
    return not is_setting and index not in _NOT_LEARNED.get(node.op, ())


def stopped_weights(model: Model, weights: Iterable[str], output: str) -> dict[str, Node]:
    """The weights whose every way to `output` leads through a stepwise node, and such a node."""
    reached: set[str] = {output}
    stopped: dict[str, Node] = {}
    for node in reversed(model.graph.nodes):
        read = _learned_reads(model, node)
        if reached.isdisjoint(node.outputs):
            if stop := next((stopped[name] for name in node.outputs if name in stopped), None):
                stopped.update(dict.fromkeys(read, stop))
        elif _is_stepwise(node):
            stopped.update(dict.fromkeys(read, node))
        else:
            reached.update(read)
    return {name: stopped[name] for name in weights if name in stopped and name not in reached}


def _is_stepwise(node: Node) -> bool:
    if node.op == "Cast":
        return node.attributes.get("to") in dtypes.INTEGERS | {dtypes.BOOL}
    return node.op in _STEPWISE


def nodes_on_gradient_path(model: Model, weights: Iterable[str], output: str) -> list[Node]:
    dag, feeding, moved = Dag.of(model), _tensors_feeding(model, output), set(weights)
    found = []
    for node in model.graph.nodes:
        if node.op not in SHAPE_READERS and not moved.isdisjoint(dag.reads[node.id]):
            moved.update(dag.writes[node.id])
            if not feeding.isdisjoint(node.outputs):
                found.append(node)
    return found


def make_feedable(editor: Editor, weights: Sequence[str]) -> None:
    """Each weight becomes an input whose default is its stored value."""
    model = editor.model()
    graph, stored, chosen = model.graph, float_constants(model), set(weights)
    listed = {port.name for port in graph.inputs}
    ports = [Port.of(n, stored[n].dtype, stored[n].shape) for n in weights if n not in listed]
    editor.remove(*(node for node in graph.nodes if not chosen.isdisjoint(node.outputs)))
    for name in weights:
        editor.store(name, stored[name])
    editor.set_interface(inputs=(*graph.inputs, *ports), ir3_inputs=())
    editor.set_header(ir_version=max(model.ir_version, _FIRST_IR_WITH_DEFAULTS))
    why = "The trained weights become inputs, with their stored values as defaults."
    editor.commit("feed-weights", why)
