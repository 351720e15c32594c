"""A two-layer text encoder, spelled out in small operators as an exporter leaves it."""

from math import sqrt

import numpy as np
from onnx import TensorProto

from graphwright.sample_models.exporter import Exporter

_VOCABULARY = 64
_POSITIONS = 128
_WIDTH = 16
_HEADS = 2
_LAYERS = 2
_SIGNATURE = (
    "transformer (int64[batch, sequence] input_ids, int64[batch, sequence] attention_mask)"
    f" => (float[batch, sequence, {_WIDTH}] last_hidden_state)"
)


def transformer() -> str:
    graph = Exporter()
    with graph.scope("embeddings"):
        x = _layer_norm(graph, _embed(graph))
    with graph.scope("mask"):
        mask = _additive_mask(graph)
    for number in range(_LAYERS):
        with graph.scope(f"layer.{number}"):
            with graph.scope("attention"):
                x = _layer_norm(graph, graph.node("Add", _attention(graph, x, mask), x))
            with graph.scope("feed_forward"):
                y = _gelu(graph, _linear(graph, "up", x, _WIDTH, 2 * _WIDTH))
                y = _linear(graph, "down", y, 2 * _WIDTH, _WIDTH)
                x = _layer_norm(graph, graph.node("Add", y, x))
    graph.node("Identity", x, output="last_hidden_state")
    description = "A text encoder with dynamic axes, and decomposed LayerNorm, GELU and attention."
    return graph.text(description, _SIGNATURE, opset=14)


def _size(graph: Exporter, x: str, axis: int) -> str:
    return graph.node("Gather", graph.node("Shape", x), graph.constant(axis), axis=0)


def _reshape(graph: Exporter, x: str, trailing: list[int]) -> str:
    """`x.view(x.size(0), x.size(1), *trailing)`, which is traced into arithmetic on shapes."""
    leading = [graph.node("Unsqueeze", _size(graph, x, a), graph.constant([0])) for a in (0, 1)]
    target = graph.node("Concat", *leading, *(graph.constant([n]) for n in trailing), axis=0)
    return graph.node("Reshape", x, target)


def _embed(graph: Exporter) -> str:
    words = graph.weight("words", [_VOCABULARY, _WIDTH], spread=1)
    places = graph.weight("positions", [_POSITIONS, _WIDTH], spread=0.5)
    length = _size(graph, "input_ids", 1)
    positions = graph.node("Range", graph.constant(0), length, graph.constant(1))
    embedded = graph.node("Gather", words, "input_ids")
    return graph.node("Add", embedded, graph.node("Gather", places, positions))


def _additive_mask(graph: Exporter) -> str:
    """0 where a token may be looked at, and the lowest float where it is padding."""
    mask = graph.node("Unsqueeze", "attention_mask", graph.constant([1]))
    mask = graph.node("Unsqueeze", mask, graph.constant([2]))
    padding = graph.node("Sub", graph.constant(1.0), graph.node("Cast", mask, to=TensorProto.FLOAT))
    return graph.node("Mul", padding, graph.constant(float(np.finfo(np.float32).min)))


def _attention(graph: Exporter, x: str, mask: str) -> str:
    head_size = _WIDTH // _HEADS

    def heads(name: str) -> str:
        split = _reshape(graph, _linear(graph, name, x, _WIDTH, _WIDTH), [_HEADS, head_size])
        return graph.node("Transpose", split, perm=[0, 2, 1, 3])

    query, key, value = heads("query"), heads("key"), heads("value")
    scores = graph.node("MatMul", query, graph.node("Transpose", key, perm=[0, 1, 3, 2]))
    scores = graph.node("Div", scores, graph.constant(sqrt(head_size)))
    shares = graph.node("Softmax", graph.node("Add", scores, mask), axis=-1)
    context = graph.node("Transpose", graph.node("MatMul", shares, value), perm=[0, 2, 1, 3])
    return _linear(graph, "output", _reshape(graph, context, [_WIDTH]), _WIDTH, _WIDTH)


def _linear(graph: Exporter, name: str, x: str, before: int, after: int) -> str:
    with graph.scope(name):
        weight = graph.weight("weight", [before, after], spread=sqrt(3 / before))
        bias = graph.weight("bias", [after], spread=0.1)
        return graph.node("Add", bias, graph.node("MatMul", x, weight))


def _layer_norm(graph: Exporter, x: str) -> str:
    with graph.scope("LayerNorm"):
        centred = graph.node("Sub", x, graph.node("ReduceMean", x, axes=[-1]))
        squares = graph.node("Pow", centred, graph.constant(2.0))
        variance = graph.node("ReduceMean", squares, axes=[-1])
        deviation = graph.node("Sqrt", graph.node("Add", variance, graph.constant(1e-5)))
        normal = graph.node("Div", centred, deviation)
        scaled = graph.node("Mul", normal, graph.weight("weight", [_WIDTH], spread=0.2, centre=1))
        return graph.node("Add", scaled, graph.weight("bias", [_WIDTH], spread=0.1))


def _gelu(graph: Exporter, x: str) -> str:
    with graph.scope("gelu"):
        erf = graph.node("Erf", graph.node("Div", x, graph.constant(sqrt(2))))
        gated = graph.node("Mul", x, graph.node("Add", erf, graph.constant(1.0)))
        return graph.node("Mul", gated, graph.constant(0.5))
