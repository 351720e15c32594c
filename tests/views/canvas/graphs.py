"""Graphs that the canvas's tests draw."""

import random

from onnx import TensorProto, helper

from graphwright.core.io.load import load
from graphwright.core.io.plain import parse_plain

HOSTILE = '</script><img src=x onerror=window.hacked=1>**"\\N & ]]> 模型\x01'


def plain(edges):
    return parse_plain("source,target\n" + "\n".join(f"{a},{b}" for a, b in edges), ".csv")


def random_edges(seed, count=60, reach=12):
    chance = random.Random(seed)
    return [
        (f"n{chance.randrange(max(0, target - reach), target)}", f"n{target}")
        for target in range(1, count)
        for _ in range(chance.choice((1, 1, 2, 3)))
    ]


def named(*nodes):
    """Each node is (name, operator, inputs) and writes a tensor of its name. "x" is the input."""
    made = [helper.make_node(op, inputs, [name], name=name) for name, op, inputs in nodes]
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, [HOSTILE, 4])
    y = helper.make_tensor_value_info(nodes[-1][0], TensorProto.FLOAT, None)
    graph = helper.make_graph(made, "g", [x], [y])
    return load(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)]))


def chain(count):
    names = ["x", *(f"/part{index // 10}/n{index}" for index in range(count))]
    return named(*((name, "Relu", [names[index]]) for index, name in enumerate(names[1:])))


def scoped():
    return named(
        ("/encoder/first/a", "Relu", ["x"]),
        ("/encoder/first/b", "Neg", ["/encoder/first/a"]),
        ("/encoder/second/a", "Tanh", ["/encoder/first/b"]),
        ("/encoder/second/b", "Neg", ["/encoder/second/a"]),
        ("/head/a", "Abs", ["/encoder/second/b"]),
        ("/head/b", "Add", ["/head/a", "x"]),
    )


def hostile():
    return named(
        (f"/{HOSTILE}/a", "Relu", ["x"]),
        (f"/{HOSTILE}/b", "Neg", [f"/{HOSTILE}/a"]),
        (HOSTILE, "<b>Op</b>", [f"/{HOSTILE}/b"]),
    )
