"""Takes the names out of a model, and spoils one of its layers."""

from dataclasses import replace

import numpy as np

from graphwright.analysis.depth import measure_depths
from graphwright.core.dag import Dag
from graphwright.core.editor import Editor
from graphwright.core.operators import QUANTIZING
from graphwright.core.tensor import Tensor

OTHER_OPERATOR = {
    "Add": "Sub",
    "Sub": "Add",
    "Mul": "Add",
    "Erf": "Tanh",
    "Relu": "Abs",
    "Sigmoid": "Tanh",
    "Softmax": "Sigmoid",
    "Sqrt": "Abs",
    "Tanh": "Softsign",
    "com.microsoft::BiasGelu": "Add",
}


def nameless(model):
    """The main graph's tensors are numbered, but for its interface and what bodies may read."""
    graph = model.graph
    kept = {"", *(port.name for port in (*graph.inputs, *graph.outputs))}
    for body in model.graphs.values():
        if body is not graph:
            kept.update(name for node in body.nodes for name in node.inputs)
            kept.update(port.name for port in body.outputs)
    names = {n: n if n in kept else f"#{i}" for i, n in enumerate(("", *graph.defined_names()))}
    nodes = tuple(
        replace(
            node,
            name="",
            extras=b"",
            inputs=tuple(names[name] for name in node.inputs),
            outputs=tuple(names[name] for name in node.outputs),
        )
        for node in graph.nodes
    )
    weights = {names[name]: tensor for name, tensor in graph.initializers.items()}
    return model.with_graph(graph.with_nodes(nodes, initializers=weights, value_info={}))


def scaled(values, size, random):
    return values * (1 + size)


def noisy(values, size, random):
    spread = np.sqrt(np.mean(np.square(values)))
    return values + size * spread * random.standard_normal(values.shape, np.float32)


def shifted(values, size, random):
    return values + size * np.sqrt(np.mean(np.square(values)))


def partly_zero(values, size, random):
    flat = values.flatten()
    flat[: max(1, int(size * flat.size))] = 0
    return flat.reshape(values.shape)


def out_of_order(values, size, random):
    return np.flip(values, 0) if values.ndim else -values


def with_nan(values, size, random):
    flat = values.flatten()
    flat[random.integers(flat.size)] = np.nan
    return flat.reshape(values.shape)


WEIGHT_DAMAGE = (scaled, noisy, shifted, partly_zero, out_of_order, with_nan)


def with_weight(model, node, slot, change):
    """Only `node` reads the changed weight, also where it is dequantized on the way."""
    editor = Editor(model)
    reader = _dequantizer(model, node.inputs[slot])
    old = model.constants[reader.inputs[0] if reader else node.inputs[slot]].numpy()
    values = np.asarray(change(old.astype(np.float32)))
    if old.dtype.kind in "iu":
        limits = np.iinfo(old.dtype)
        values = np.clip(np.rint(np.nan_to_num(values)), limits.min, limits.max)
    name = editor.names.fresh("spoilt")
    editor.store(name, Tensor.of(values.astype(old.dtype)))
    if reader:
        name = editor.add(reader.op, "spoilt", name, *reader.inputs[1:], **reader.attributes)
    editor.put(replace(node, inputs=(*node.inputs[:slot], name, *node.inputs[slot + 1 :])))
    editor.commit("spoil", "")
    return editor.model()


def with_operator(model, node, op):
    editor = Editor(model)
    editor.put(replace(node, op=op, attributes={}))
    editor.commit("spoil", "")
    return editor.model()


def _dequantizer(model, name):
    made = (n for n in model.graph.nodes if n.op == "DequantizeLinear" and n.output == name)
    return next((node for node in made if node.inputs[0] in model.constants), None)


def _weight_slot(model, node):
    """Where the node reads its largest weight, if it has one."""
    sizes = {}
    for slot, name in enumerate(node.inputs):
        reader = _dequantizer(model, name)
        weight = model.constants.get(reader.inputs[0] if reader else name)
        if weight and weight.size:
            kind = weight.header().DataType.Name(weight.dtype)
            if kind == "FLOAT" or (kind in ("INT8", "UINT8") and weight.rank > 1):
                sizes[slot] = weight.size
    return max(sizes, key=sizes.get, default=None)


def spoilt(model, random, sizes):
    """The model with one random node spoilt, that node, and what was done to it.

    `sizes` is the least and the largest damage, as a share of the weight.
    """
    computed = measure_depths(Dag.of(model)).level
    nodes = [n for n in model.graph.nodes if n.id in computed and n.op not in QUANTIZING]
    while True:
        node = nodes[random.integers(len(nodes))]
        slot = _weight_slot(model, node)
        if node.op in OTHER_OPERATOR and random.random() < 0.3:
            other = OTHER_OPERATOR[node.op]
            return with_operator(model, node, other), node, f"{node.op} became {other}"
        if slot is not None:
            damage = WEIGHT_DAMAGE[random.integers(len(WEIGHT_DAMAGE))]
            size = float(np.exp(random.uniform(*np.log(sizes))))
            changed = with_weight(model, node, slot, lambda w: damage(w, size, random))  # noqa: B023
            return changed, node, f"{node.op}: weight {damage.__name__}, {size:.2g}"
