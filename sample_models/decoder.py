"""A two-layer language model with a cache, as an exporter leaves one of the Llama family."""

from math import sqrt
from string import ascii_lowercase, digits

import numpy as np
from onnx import TensorProto
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers

from graphwright.sample_models.exporter import Exporter

_TOKENS = ("<unk>", *ascii_lowercase, *digits, *" \n.,;:!?'\"-()")
_WIDTH = 32
_HEADS, _SHARED_HEADS, _HEAD_SIZE = 4, 2, 16
_LAYERS = 2


def decoder() -> str:
    graph = Exporter()
    with graph.scope("embed_tokens"):
        table = graph.weight("weight", [len(_TOKENS), _WIDTH], spread=0.6)
        x = graph.node("Gather", table, "input_ids")
    with graph.scope("mask"):
        mask = _causal_mask(graph)
    with graph.scope("rotary_emb"):
        angles = _rotary_angles(graph)
    for number in range(_LAYERS):
        with graph.scope(f"layers.{number}"):
            with graph.scope("self_attn"):
                y = _attention(graph, _rms_norm(graph, x), mask, angles, number)
            x = graph.node("Add", x, y)
            with graph.scope("mlp"):
                y = _gated_perceptron(graph, _rms_norm(graph, x))
            x = graph.node("Add", x, y)
    with graph.scope("lm_head"):
        head = graph.node("Transpose", table, perm=[1, 0])
        graph.node("MatMul", _rms_norm(graph, x), head, output="logits")
    description = "An untrained language model with a cache, grouped queries and a tied head."
    return graph.text(description, _signature(), opset=17)


def decoder_tokenizer() -> str:
    """The `tokenizer.json`, with a token for each character."""
    ids = {token: number for number, token in enumerate(_TOKENS)}
    tokenizer = Tokenizer(models.WordLevel(ids, unk_token=_TOKENS[0]))
    tokenizer.normalizer = normalizers.Lowercase()
    tokenizer.pre_tokenizer = pre_tokenizers.Split(Regex(r"[\s\S]"), "isolated")
    tokenizer.decoder = decoders.Fuse()
    return f"{tokenizer.to_str()}\n"


def _signature() -> str:
    def cache(name: str, length: str) -> list[str]:
        kind = f"float[batch, {_SHARED_HEADS}, {length}, {_HEAD_SIZE}]"
        return [f'{kind} "{name}.{n}.{part}"' for n in range(_LAYERS) for part in ("key", "value")]

    inputs = [
        "int64[batch, sequence] input_ids",
        "int64[batch, total_sequence] attention_mask",
        "int64[batch, sequence] position_ids",
        *cache("past_key_values", "past_sequence"),
    ]
    outputs = [f"float[batch, sequence, {len(_TOKENS)}] logits"]
    outputs += cache("present", "total_sequence")
    return "decoder (\n  {}\n) => (\n  {}\n)".format(",\n  ".join(inputs), ",\n  ".join(outputs))


def _unsqueeze(graph: Exporter, x: str, *axes: int) -> str:
    return graph.node("Unsqueeze", x, graph.constant(list(axes)))


def _causal_mask(graph: Exporter) -> str:
    """0 where a token may look at another, and the lowest float at later ones and at padding."""
    past, new = (
        graph.node("Gather", graph.node("Shape", name), graph.constant(axis), axis=0)
        for name, axis in (("past_key_values.0.key", 2), ("input_ids", 1))
    )
    total, one = graph.node("Add", past, new), graph.constant(1)
    keys = _unsqueeze(graph, graph.node("Range", graph.constant(0), total, one), 0, 1, 2)
    queries = _unsqueeze(graph, graph.node("Range", past, total, one), 0, 1, 3)
    is_text = _unsqueeze(graph, graph.node("Cast", "attention_mask", to=TensorProto.BOOL), 1, 2)
    is_seen = graph.node("And", graph.node("LessOrEqual", keys, queries), is_text)
    lowest = graph.constant(float(np.finfo(np.float32).min))
    return graph.node("Where", is_seen, graph.constant(0.0), lowest)


def _rotary_angles(graph: Exporter) -> tuple[str, str]:
    """The cosines and the sines, as [batch, 1, sequence, head size]."""
    half = _HEAD_SIZE // 2
    listed = ", ".join(f"{1000 ** (-n / half):.6f}" for n in range(half))
    frequencies = graph.node("Constant", value=f"float[{half}] {{{listed}}}")
    positions = graph.node("Cast", _unsqueeze(graph, "position_ids", 2), to=TensorProto.FLOAT)
    angles = graph.node("Mul", positions, frequencies)
    angles = graph.node("Concat", angles, angles, axis=-1)
    cosines, sines = (_unsqueeze(graph, graph.node(op, angles), 1) for op in ("Cos", "Sin"))
    return cosines, sines


def _rotated(graph: Exporter, x: str, angles: tuple[str, str]) -> str:
    half = _HEAD_SIZE // 2
    front, back = (
        graph.node("Slice", x, *(graph.constant([n]) for n in (start, start + half, 3)))
        for start in (0, half)
    )
    turned = graph.node("Concat", graph.node("Neg", back), front, axis=-1)
    return graph.node("Add", graph.node("Mul", x, angles[0]), graph.node("Mul", turned, angles[1]))


def _attention(graph: Exporter, x: str, mask: str, angles: tuple[str, str], layer: int) -> str:
    def heads(name: str, count: int) -> str:
        flat = _linear(graph, name, x, _WIDTH, count * _HEAD_SIZE)
        split = graph.node("Reshape", flat, graph.constant([0, 0, count, _HEAD_SIZE]))
        return graph.node("Transpose", split, perm=[0, 2, 1, 3])

    def with_past(new: str, part: str) -> str:
        past, present = f"past_key_values.{layer}.{part}", f"present.{layer}.{part}"
        whole = _unsqueeze(graph, graph.node("Concat", past, new, axis=2, output=present), 2)
        copies = graph.node("Expand", whole, graph.constant([1, 1, _HEADS // _SHARED_HEADS, 1, 1]))
        return graph.node("Reshape", copies, graph.constant([0, _HEADS, -1, _HEAD_SIZE]))

    query = _rotated(graph, heads("q_proj", _HEADS), angles)
    key = with_past(_rotated(graph, heads("k_proj", _SHARED_HEADS), angles), "key")
    value = with_past(heads("v_proj", _SHARED_HEADS), "value")
    scores = graph.node("MatMul", query, graph.node("Transpose", key, perm=[0, 1, 3, 2]))
    scores = graph.node("Mul", scores, graph.constant(1 / sqrt(_HEAD_SIZE)))
    shares = graph.node("Softmax", graph.node("Add", scores, mask), axis=-1)
    context = graph.node("Transpose", graph.node("MatMul", shares, value), perm=[0, 2, 1, 3])
    context = graph.node("Reshape", context, graph.constant([0, 0, _HEADS * _HEAD_SIZE]))
    return _linear(graph, "o_proj", context, _HEADS * _HEAD_SIZE, _WIDTH)


def _gated_perceptron(graph: Exporter, x: str) -> str:
    gate, up = (_linear(graph, name, x, _WIDTH, _WIDTH) for name in ("gate_proj", "up_proj"))
    gated = graph.node("Mul", graph.node("Mul", gate, graph.node("Sigmoid", gate)), up)
    return _linear(graph, "down_proj", gated, _WIDTH, _WIDTH)


def _linear(graph: Exporter, name: str, x: str, before: int, after: int) -> str:
    with graph.scope(name):
        weight = graph.weight("weight", [before, after], spread=sqrt(6 / before))
        return graph.node("MatMul", x, weight)


def _rms_norm(graph: Exporter, x: str) -> str:
    with graph.scope("norm"):
        mean = graph.node("ReduceMean", graph.node("Pow", x, graph.constant(2.0)), axes=[-1])
        root = graph.node("Sqrt", graph.node("Add", mean, graph.constant(1e-5)))
        normal = graph.node("Mul", x, graph.node("Div", graph.constant(1.0), root))
        return graph.node("Mul", graph.weight("weight", [_WIDTH], spread=0.2, centre=1), normal)
