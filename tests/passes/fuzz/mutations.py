"""Small changes to a ModelProto. Most turn a match into a near miss; some make it unrunnable."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.shape_inference import InferenceError, infer_shapes

_LOOKALIKES = (
    ("Add", "Sub", "Mul", "Max", "Min"),
    ("Relu", "Neg", "Abs", "Tanh", "Erf", "Sigmoid", "Identity"),
    ("ReduceMean", "ReduceMax", "ReduceMin"),
    ("Squeeze", "Unsqueeze"),
    ("Greater", "Less", "Equal"),
    ("AveragePool", "MaxPool"),
)
_OTHER_TYPES = (TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.INT32, TensorProto.INT64)


def _made(graph):
    return [name for node in graph.node for name in node.output if name]


def _constants(model):
    read = {name for node in model.graph.node for name in node.input}
    return [tensor for tensor in model.graph.initializer if tensor.name in read]


def _store(tensor, values):
    tensor.CopyFrom(numpy_helper.from_array(np.asarray(values), tensor.name))


def _port_of(tensor):
    return helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)


def change_constant(model, random):
    tensor = random.choice(_constants(model))
    values = numpy_helper.to_array(tensor).copy()
    at = random.randrange(values.size)
    old = values.flat[at].item()
    if abs(old) < 100:
        values.flat[at] = np.asarray(random.choice([old + 1, old - 1, -old, old * 1.01, 1]))
    _store(tensor, values)


def stretch_constant(model, random):
    tensor = random.choice([t for t in _constants(model) if t.data_type != TensorProto.INT64])
    values = numpy_helper.to_array(tensor)
    shapes = [values[None], values[..., None], values[None, None, None], np.stack([values] * 2)]
    _store(tensor, random.choice(shapes))


def change_attribute(model, random):
    attribute = random.choice([a for node in model.graph.node for a in node.attribute])
    if attribute.name == "perm":
        attribute.ints[:] = random.sample(list(attribute.ints), len(attribute.ints))
    elif attribute.name in ("axis", "start", "end"):
        attribute.i += random.choice([-1, 1])
    elif attribute.name in ("keepdims", "transB", "allowzero"):
        attribute.i = 1 - attribute.i


def change_operator(model, random):
    options = [(n, group) for n in model.graph.node for group in _LOOKALIKES if n.op_type in group]
    node, group = random.choice(options)
    node.op_type = random.choice(group)


def swap_operands(model, random):
    swappable = {*_LOOKALIKES[0], "Concat", "MatMul", "Where", "Greater", "Less"}
    node = random.choice([n for n in model.graph.node if n.op_type in swappable and n.input[1:]])
    node.input[-2], node.input[-1] = node.input[-1], node.input[-2]


def rewire(model, random):
    index = random.randrange(len(model.graph.node))
    earlier = [node.output[0] for node in model.graph.node[:index]]
    model.graph.node[index].input[0] = random.choice([*earlier, model.graph.input[0].name])


def export_middle(model, random):
    name = random.choice(_made(model.graph))
    if all(port.name != name for port in model.graph.output):
        model.graph.output.add(name=name)


def share_middle(model, random):
    name = f"shared{len(model.graph.node)}"
    op = random.choice(["Abs", "Shape", "Identity", "Transpose"])
    model.graph.node.append(helper.make_node(op, [random.choice(_made(model.graph))], [name]))
    model.graph.output.add(name=name)


def repeat_node(model, random):
    model.graph.node.append(random.choice(model.graph.node))
    twin = model.graph.node[-1]
    twin.output[:] = [f"{name}_{len(model.graph.node)}" for name in twin.output]
    model.graph.output.add(name=twin.output[0])


def change_input_axis(model, random):
    dim = random.choice([d for port in model.graph.input for d in port.type.tensor_type.shape.dim])
    size = random.choice(["N", "Other", None, 1, 3])
    dim.Clear()
    if size:
        setattr(dim, "dim_value" if isinstance(size, int) else "dim_param", size)


def make_overridable(model, random):
    tensor = random.choice(_constants(model))
    if all(port.name != tensor.name for port in model.graph.input):
        model.graph.input.append(_port_of(tensor))


def make_input_constant(model, random):
    stored = {tensor.name for tensor in model.graph.initializer}
    port = random.choice([port for port in model.graph.input if port.name not in stored])
    kind = port.type.tensor_type
    shape = [dim.dim_value if dim.HasField("dim_value") else 3 for dim in kind.shape.dim]
    values = np.random.default_rng(random.getrandbits(32)).normal(size=shape)
    values = np.asarray(values).astype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
    model.graph.initializer.append(numpy_helper.from_array(values, port.name))
    model.graph.input.remove(port)


def change_type(model, random):
    dtype = random.choice(_OTHER_TYPES)
    for port in model.graph.input:
        if port.type.tensor_type.elem_type == TensorProto.FLOAT:
            port.type.tensor_type.elem_type = dtype
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT:
            kind = helper.tensor_dtype_to_np_dtype(dtype)
            _store(tensor, numpy_helper.to_array(tensor).astype(kind))


def change_opset(model, random):
    model.opset_import[0].version = random.choice([11, 13, 14, 17, 18, 20, 21, 23, 24])


MUTATIONS = (
    *(change_constant, export_middle, share_middle, change_input_axis) * 2,
    *(stretch_constant, change_attribute, change_operator, swap_operands, rewire, repeat_node),
    *(make_overridable, make_input_constant, change_type, change_opset),
)


# The same computation in another setting. These need typed outputs.


def as_constant_nodes(model, random):
    graph = model.graph
    given = {port.name for port in graph.input}
    moved = [tensor for tensor in graph.initializer if tensor.name not in given]
    for tensor in moved:
        graph.node.insert(0, helper.make_node("Constant", [], [tensor.name], value=tensor))
        graph.initializer.remove(tensor)


def as_ir_3(model, random):
    given = {port.name for port in model.graph.input}
    model.graph.input.extend(_port_of(t) for t in model.graph.initializer if t.name not in given)
    model.ir_version = 3


def with_stale_shapes(model, random):
    """As after someone made a fixed model dynamic by editing only its inputs."""
    try:
        declared = infer_shapes(model).graph.value_info
    except InferenceError:
        return
    for port in declared:
        model.graph.value_info.append(port)
        for dim in model.graph.value_info[-1].type.tensor_type.shape.dim:
            if dim.dim_param and random.random() < 0.5:
                dim.dim_param = "N"


def _tail_as_body(model, random, inputs=()):
    """Moves the last nodes into a graph, and gives the outputs that they made."""
    graph = model.graph
    start = random.randrange(len(graph.node))
    body = helper.make_graph(graph.node[start:], "body", inputs, [])
    del graph.node[start:]
    ports = [port for port in graph.output if port.name in _made(body)]
    body.output.extend(ports)
    for port in ports:
        port.name += "_outside"
    return body, ports


def in_branch(model, random):
    body, ports = _tail_as_body(model, random)
    names = [port.name for port in ports]
    model.graph.node.append(
        helper.make_node("If", ["flag"], names, then_branch=body, else_branch=body)
    )
    flag = numpy_helper.from_array(np.array(random.random() < 0.5), "flag")
    if random.random() < 0.5:
        model.graph.initializer.append(flag)
    else:
        model.graph.input.append(_port_of(flag))


def in_loop(model, random):
    turn = helper.make_tensor_value_info("turn", TensorProto.INT64, [])
    going = helper.make_tensor_value_info("going", TensorProto.BOOL, [])
    body, ports = _tail_as_body(model, random, [turn, going])
    body.node.append(helper.make_node("Identity", ["going"], ["still"]))
    body.output.insert(0, helper.make_tensor_value_info("still", TensorProto.BOOL, []))
    for port in ports:
        port.type.tensor_type.shape.dim.add()
    model.graph.initializer.append(numpy_helper.from_array(np.array(2, np.int64), "turns"))
    names = [port.name for port in ports]
    model.graph.node.append(helper.make_node("Loop", ["turns", ""], names, body=body))


def in_function(model, random):
    as_constant_nodes(model, random)
    body, ports = _tail_as_body(model, random)
    reads = {name for node in body.node for name in node.input} - {"", *_made(body)}
    results = [port.name for port in body.output]
    model.functions.append(
        helper.make_function("own", "Tail", sorted(reads), results, body.node, model.opset_import)
    )
    model.opset_import.append(helper.make_opsetid("own", 1))
    names = [port.name for port in ports]
    model.graph.node.append(helper.make_node("Tail", sorted(reads), names, domain="own"))


SETTINGS = (as_constant_nodes, as_ir_3, with_stale_shapes, in_branch, in_loop, in_function)
