"""Ways to damage a ModelProto. One that finds nothing to damage raises IndexError."""

import math

import numpy as np
from onnx import AttributeProto, NodeProto, TensorProto, defs, helper, numpy_helper

from graphwright.core.operators import schema_of, standard_operators

SIZES = [0, -1, -7, 3, 1 << 31, 1 << 40, (1 << 63) - 1]
INTEGERS = [*SIZES, 1, 2, 99, -(1 << 63)]
FLOATS = [0.0, -1.0, 1e38, math.inf, -math.inf, math.nan]
NAMES = [
    *("", " ", "a\nb", "\x1b[2J", "\0", "<script>&\"'", "=1+1", "../../x", "{0}%s\\", "[/b]"),
    *("名前🙂", "\u202e", "a::b", "x" * 5000, "/" * 300, "s/" * 300, "-1", "*/"),
]
_TYPES = [*range(27), 99, -1]
_VALUES = [
    *INTEGERS,
    *FLOATS,
    *("", "nonsense", b"\xff\xfe", ["a"], [0.5], [0], [-1, -1], [0] * 70, [1 << 62] * 2, [5, 9]),
    helper.make_tensor("", TensorProto.FLOAT, [0], []),
    helper.make_tensor("", TensorProto.STRING, [1], [b"a"]),
    helper.make_graph([], "empty", [], []),
]


def _graphs(model):
    found = [model.graph]
    for graph in found:
        found.extend(a.g for node in graph.node for a in node.attribute if a.HasField("g"))
    return found


def _nodes(model):
    return [node for graph in _graphs(model) for node in graph.node]


def _tensors(model):
    held = [a.t for node in _nodes(model) for a in node.attribute if a.HasField("t")]
    return held + [tensor for graph in _graphs(model) for tensor in graph.initializer]


def _ports(model):
    return [port for g in _graphs(model) for port in (*g.input, *g.output, *g.value_info)]


def remove_field(model, random):
    messages = [model]
    for message in messages:
        for field, value in message.ListFields():
            if field.message_type:
                messages.extend([value] if hasattr(value, "ListFields") else value)
    kind = random.choice(sorted({type(message).__name__ for message in messages}))
    message = random.choice([m for m in messages if type(m).__name__ == kind])
    field, _ = random.choice(message.ListFields())
    message.ClearField(field.name)


def remove_item(model, random):
    graph = random.choice(_graphs(model))
    items = random.choice([graph.node, graph.input, graph.output, graph.initializer])
    del items[random.choice(range(len(items)))]


def repeat_item(model, random):
    graph = random.choice(_graphs(model))
    items = random.choice([graph.node, graph.input, graph.output, graph.initializer])
    items.add().CopyFrom(random.choice(items))


def attribute_of_any_type(model, random):
    node = random.choice(_nodes(model))
    schema = schema_of(node.op_type, 18)
    name = random.choice(sorted(schema.attributes) if schema else ["axis"])
    kept = [attribute for attribute in node.attribute if attribute.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, helper.make_attribute(name, random.choice(_VALUES))])


def attribute_value(model, random):
    attribute = random.choice([a for node in _nodes(model) for a in node.attribute])
    if attribute.type == AttributeProto.INT:
        attribute.i = random.choice(INTEGERS)
    elif attribute.type == AttributeProto.FLOAT:
        attribute.f = random.choice(FLOATS)
    elif attribute.type == AttributeProto.INTS:
        attribute.ints[:] = [random.choice(INTEGERS)] * random.choice([0, 1, len(attribute.ints)])
    else:
        attribute.ref_attr_name = "missing"


def wrong_arity(model, random):
    node = random.choice(_nodes(model))
    names = random.choice([node.input, node.input, node.output])
    more = random.choice(node.input) if names is node.input else "extra"
    names[:] = random.choice([[], names[:-1], [*names, more], [*names, ""], ["", *names[1:]]])


def no_outputs(model, random):
    node = random.choice(_nodes(model))
    twin = model.graph.node.add(op_type=node.op_type, input=node.input, attribute=node.attribute)
    twin.output.extend(random.choice([[], [""], ["", "second"]]))


def other_operator(model, random):
    node = random.choice(_nodes(model))
    node.op_type = random.choice(sorted(standard_operators()))


def rewire(model, random):
    names = [name for node in _nodes(model) for name in (*node.input, *node.output)]
    node = random.choice(_nodes(model))
    node.input[random.choice(range(len(node.input)))] = random.choice(names)


def absurd_dimension(model, random):
    port = random.choice([*model.graph.input, random.choice(_ports(model))])
    dims = port.type.tensor_type.shape.dim
    for _ in range(random.choice([0, 0, 0, 1, 40, 100])):
        dims.add(dim_value=1)
    size = random.choice(SIZES)
    for dim in random.choice([dims, [random.choice(dims)]]):
        dim.dim_value = size


def port_type(model, random):
    port = random.choice([*model.graph.input, random.choice(_ports(model))])
    tensor = helper.make_tensor_type_proto(random.choice(_TYPES), random.choice([None, [], [2]]))
    sequence = helper.make_sequence_type_proto(tensor)
    others = [helper.make_optional_type_proto(sequence), helper.make_map_type_proto(8, tensor)]
    if random.random() < 0.6:
        port.type.tensor_type.elem_type = tensor.tensor_type.elem_type
    else:
        port.type.CopyFrom(random.choice([tensor, sequence, *others]))


def data_against_shape(model, random):
    tensor = random.choice(_tensors(model))
    match random.randrange(4):
        case 0:
            tensor.dims[:] = random.choices(SIZES, k=random.randrange(4))
        case 1:
            tensor.raw_data = random.randbytes(random.choice([1, 4, 8, 2000]))
        case 2:
            tensor.data_type = random.choice(_TYPES)
        case 3:
            tensor.data_location = TensorProto.EXTERNAL
            tensor.external_data.add(key="location", value=random.choice(["mutant.onnx", *NAMES]))
            tensor.external_data.add(key="offset", value=str(random.choice(INTEGERS)))


def tensor_values(model, random):
    tensor = random.choice(_tensors(model))
    shape = random.choice([tensor.dims, tensor.dims, tensor.dims, [], [0], [1, 1], [2, 0]])
    is_integer = (tensor.data_type == TensorProto.INT64) != (random.random() < 0.2)
    value = random.choice(INTEGERS if is_integer else FLOATS)
    values = np.full(tuple(shape), value, np.int64 if is_integer else np.float32)
    tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))


def deep_nesting(model, random):
    graph, levels = model.graph, random.choice([5, 29, 31, 40, 200])
    inner = random.choice(graph.input).name
    graph.initializer.append(helper.make_tensor("yes", TensorProto.BOOL, [], [True]))
    graph.output.add(name="nested0")
    for level in range(levels):
        node = graph.node.add(op_type="If", input=["yes"], output=[f"nested{level}"])
        other = node.attribute.add(name="else_branch", type=AttributeProto.GRAPH).g
        other.node.add(op_type="Identity", input=[inner], output=[f"other{level}"])
        other.output.add(name=f"other{level}")
        graph = node.attribute.add(name="then_branch", type=AttributeProto.GRAPH).g
        graph.output.add(name=f"nested{level + 1}")
        graph.name = other.name = "branch"
    graph.node.add(op_type="Identity", input=[inner], output=[f"nested{levels}"])


def functions(model, random):
    """A chain of calls that may be a ring, and in which each may call the next twice."""
    length, calls = random.choice([(1, 1), (2, 1), (40, 1), (400, 1), (3, 2), (28, 2)])
    last = random.choice([("Relu", ""), ("F0", "local")])
    model.opset_import.add(domain="local", version=1)
    model.ir_version = 10
    for index in range(length):
        op, domain = last if index == length - 1 else (f"F{index + 1}", "local")
        nodes = [
            helper.make_node(op, [f"t{n}"], [f"t{n + 1}"], domain=domain) for n in range(calls)
        ]
        model.functions.append(
            helper.make_function(
                "local", f"F{index}", ["t0"], [f"t{calls}"], nodes, model.opset_import
            )
        )
    node = random.choice(_nodes(model))
    inputs = node.input[: random.choice([1, 1, 1, 0, 2])]
    node.CopyFrom(NodeProto(op_type="F0", domain="local", input=inputs, output=node.output))


def odd_tensor_name(model, random):
    old, new = random.choice(random.choice(_nodes(model)).input), random.choice(NAMES)
    for node in _nodes(model):
        for names in (node.input, node.output):
            names[:] = [new if name == old else name for name in names]
    for named in (*_ports(model), *_tensors(model)):
        named.name = new if named.name == old else named.name


def odd_label(model, random):
    name, node = random.choice(NAMES), random.choice(_nodes(model))
    dims = [dim for port in model.graph.input for dim in port.type.tensor_type.shape.dim]
    places = [
        ([node], random.choice(["op_type", "domain", "overload", "doc_string"])),
        (_nodes(model), "name"),
        (dims[:1], "dim_param"),
        ([model], "producer_name"),
    ]
    messages, field = random.choice(places)
    for message in messages:
        setattr(message, field, name)


def bad_version(model, random):
    version = random.choice([*INTEGERS, 6, 9, 11, defs.onnx_opset_version()])
    match random.randrange(5):
        case 0:
            model.ir_version = version
        case 1:
            model.opset_import.add(domain=random.choice(["ai.onnx", "ai.onnx.ml"]), version=version)
        case 2:
            random.choice(model.opset_import).domain = "elsewhere"
        case _:
            random.choice(model.opset_import).version = version


MODEL_EDITS = (
    *(remove_field, remove_item, repeat_item, attribute_of_any_type, attribute_value),
    *(wrong_arity, no_outputs, other_operator, rewire, absurd_dimension, port_type),
    *(data_against_shape, tensor_values, deep_nesting, functions, odd_tensor_name, odd_label),
    bad_version,
)
