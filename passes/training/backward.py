"""Adds the backward pass. Only this module and `gradient_rules` know onnx-ad.

onnx-ad differentiates along many directions at once, held in one more axis at the end of every
gradient. A training step has one direction, so we fix that axis to 1 and squeeze it away.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import onnx
import onnx_ad

from graphwright.core import dtypes
from graphwright.core.editor import Editor
from graphwright.core.errors import InputError, one_line
from graphwright.core.io.decode import decode
from graphwright.core.io.encode import encode
from graphwright.core.model import MAIN, Model, Port
from graphwright.core.order import nested_graphs
from graphwright.core.shapes.proved import ranked_shapes
from graphwright.core.tensor import Tensor
from graphwright.passes.training import gradient_rules
from graphwright.passes.training.weights import nodes_on_gradient_path

LEAST_OPSET = 16
"""The gradient of a Gather is a ScatterND that adds."""
GRADIENT_SUFFIX = ".grad"
_TAKEN_FOR_CONSTANT = frozenset({"Det"})
"""onnx-ad gives these a gradient of zero, which is wrong."""
_PREFIX = "graphwright_adjoint_"
_LARGEST_COPIED_BYTES = 4096
"""onnx-ad reads small constants, such as axes. Larger ones stay on disk."""


class NoGradientError(InputError):
    """The backward pass cannot be written."""


def add_gradients(editor: Editor, weights: Sequence[str]) -> dict[str, str]:
    """The model's one output is the loss. Returns the name of each weight's gradient."""
    model = editor.model()
    (loss,) = model.graph.outputs
    _refuse_unknown_operators(model, weights, loss.name)
    trained = set(weights)
    held_back = {
        name: tensor
        for name, tensor in model.graph.initializers.items()
        if name in trained or tensor.nbytes > _LARGEST_COPIED_BYTES
    }
    try:
        skeleton = _skeleton(model, held_back)
        with gradient_rules.installed():
            proto = onnx_ad.reverse(skeleton, list(weights), [loss.name], _PREFIX, layout="onnx")
    except onnx_ad.UnsupportedOperator as error:
        cause = one_line(str(error).partition("; an operation only needs")[0])
        raise NoGradientError(f"cannot differentiate {model.name}: {cause}") from error
    except (LookupError, TypeError, ValueError, AttributeError) as error:
        cause = f"onnx-ad failed with {type(error).__name__}: {one_line(error)}"
        raise NoGradientError(f"cannot differentiate {model.name}: {cause}") from error
    derived = _as_version_of(model, decode(proto, model.name))
    stored = {**derived.graph.initializers, **held_back}
    stored[_PREFIX + loss.name] = Tensor.of([1], loss.dtype)
    whole = replace(derived.graph, initializers=stored, inputs=model.graph.inputs, outputs=(loss,))
    why = "The backward pass applies the chain rule, from the loss back to each weight."
    editor.become(derived.with_graph(whole), "add-backward-pass", why)
    last_axis = editor.constant("last_axis", [-1])
    gradients = {
        name: editor.add("Squeeze", name + GRADIENT_SUFFIX, _PREFIX + name, last_axis)
        for name in weights
    }
    ports = (Port.of(gradients[n], held_back[n].dtype, held_back[n].shape) for n in weights)
    editor.set_interface(outputs=(loss, *ports))
    editor.commit("expose-gradients", "Each weight's gradient becomes an output.")
    return gradients


def _refuse_unknown_operators(model: Model, weights: Sequence[str], loss: str) -> None:
    """onnx-ad ignores domains, and would take a vendor's Relu for the standard one."""
    for outer in nodes_on_gradient_path(model, weights, loss):
        inner = (node for body in nested_graphs(outer, model.graphs) for node in body.nodes)
        for node in (outer, *inner):
            if not node.is_standard or node.op in _TAKEN_FOR_CONSTANT:
                raise NoGradientError(
                    f"cannot differentiate {model.name}: the operator {node.op} "
                    f"(node {node.label!r}) has no gradient"
                )


def _skeleton(model: Model, held_back: Mapping[str, Tensor]) -> onnx.ModelProto:
    """The model with its weights as bare inputs, and with every shape that we can prove."""
    graph, facts = model.graph, ranked_shapes(model)
    listed = {port.name for port in graph.inputs}
    weights = [Port.of(n, t.dtype, t.shape) for n, t in held_back.items() if n not in listed]
    shapes = {}
    for name in (name for node in graph.nodes for name in node.outputs if name):
        fact = facts[name]
        if fact.dtype in dtypes.KNOWN and fact.shape is not None:
            shape = tuple(dim if isinstance(dim, int) else None for dim in fact.shape)
            shapes[name] = Port.of(name, fact.dtype, shape)
    bare = replace(
        graph,
        inputs=(*graph.inputs, *weights),
        initializers={n: t for n, t in graph.initializers.items() if n not in held_back},
        value_info=shapes,
    )
    return encode(model.with_graph(bare, spellings={}))


def _as_version_of(model: Model, derived: Model) -> Model:
    """Forward nodes keep their ids, and no other node takes one that has been used."""
    known = {(node.op, node.outputs): node.id for node in model.graph.nodes}
    graphs = {}
    for graph in derived.graphs.values():
        own = known if graph.id == MAIN else {}
        nodes = (
            replace(node, id=own.get((node.op, node.outputs), model.next_id + node.id))
            for node in graph.nodes
        )
        graphs[graph.id] = graph.with_nodes(tuple(nodes))
    return model.changed(
        graphs=graphs,
        opsets=derived.opsets,
        spellings=derived.spellings,
        next_id=model.next_id + derived.next_id,
    )
