"""Toy decoders, under whatever names a test gives them."""

import re

import numpy as np
import onnx.parser
from onnx import numpy_helper

from graphwright.core.io.load import load
from graphwright.core.samples import sample_path
from graphwright.tests.models import model_from

TOKENIZER = sample_path("decoder").with_suffix(".tokenizer.json")


def decoder(*, total="total", past="past", cache="past_key", mask="attention_mask", opaque=False):
    """With `opaque`, shape inference cannot see that the mask meets the keys."""
    keys = "Compress<axis=1>(present, every)" if opaque else "Identity(present)"
    return model_from(f"""
        g (float[batch,new,4] input, float[batch,{past},4] {cache}, float[batch,"{total}"] {mask})
          => (float[?,?,?] y, float[?,?,?] present) <int64[1] one = {{1}}> {{
            present = Concat<axis=1>({cache}, input)
            count = Shape<start=1, end=2>(present)
            every = ConstantOfShape<value = bool[1] {{1}}>(count)
            keys = {keys}
            turned = Transpose<perm=[0,2,1]>(keys)
            scores = MatMul(input, turned)
            row = Unsqueeze({mask}, one)
            y = Mul(scores, row)
        }}""")


def sample_decoder(*changes):
    """`sample:decoder`, with each pair of a pattern and its replacement applied to its text."""
    text = sample_path("decoder").read_text(encoding="utf-8")
    for pattern, replacement in changes:
        text, count = re.subn(pattern, replacement, text)
        assert count, pattern
    return load(onnx.parser.parse_model(text))


def with_noise(model, scale):
    proto, random = model.to_proto(), np.random.default_rng(0)
    for weight in proto.graph.initializer:
        values = numpy_helper.to_array(weight)
        noise = random.normal(0, scale, values.shape).astype(values.dtype)
        weight.CopyFrom(numpy_helper.from_array(values + noise, weight.name))
    return load(proto)


def _weights(**shapes):
    random = np.random.default_rng(0)
    return ", ".join(
        f"float{list(shape)} {name} = "
        f"{{{', '.join(f'{n:.2f}' for n in random.normal(0, 0.5, shape).ravel())}}}"
        for name, shape in shapes.items()
    )


def uncached(*, causal=True, width=50, output="logits", batch="N", length="T"):
    """Each token sees the sum of those before it, or else of all."""
    mixed = "CumSum(x, one)" if causal else "ReduceSum(x, ones)"
    return model_from(f"""
        g (int64[{batch},{length}] input_ids) => (float[{batch},{length},{width}] {output})
          <{_weights(table=(50, 8), head=(8, width))}, int64 one = {{1}}, int64[1] ones = {{1}}> {{
            x = Gather(table, input_ids)
            mixed = {mixed}
            both = Add(x, mixed)
            y = Tanh(both)
            {output} = MatMul(y, head)
        }}""")


def merged(*, ids="int32", cache="float16", other=""):
    """As Optimum merges two graphs: an If chooses whether to use the stacked cache."""
    past, present = (f"{cache}[2,N,1,{length},8]" for length in ("P", "Q"))
    kind = {"float": 1, "float16": 10}[cache]
    return model_from(f"""
        g ({ids}[N,T] input_ids, {past} past_0, bool[1] use_cache_branch{other})
          => (float[N,T,50] logits, {present} present_0)
          <{_weights(table=(50, 8), head=(8, 50))}, int64 one = {{1}}, int64 zero = {{0}},
           int64[2] axes = {{0, 2}}, int64[1] two = {{2}}> {{
            x = Gather(table, input_ids)
            wide = Unsqueeze(x, axes)
            pair = Concat<axis=0>(wide, wide)
            new = Cast<to={kind}>(pair)
            present_0, before = If(use_cache_branch) <
              then_branch = with_past () => ({present} p1, float[N,1,8] b1) {{
                p1 = Concat<axis=3>(past_0, new)
                keys = Gather(past_0, zero)
                exact = Cast<to=1>(keys)
                b1 = ReduceSum<keepdims=0>(exact, two)
              }},
              else_branch = no_past () => ({present} p2, float[?,?,?] b2) {{
                p2 = Identity(new)
                b2 = Constant<value = float[1,1,1] {{0}}>()
              }}>
            sums = CumSum(x, one)
            mixed = Add(sums, before)
            y = Tanh(mixed)
            logits = MatMul(y, head)
        }}""")


def fused(*, head_size=16, reads_shape=False):
    """As onnxruntime-genai builds one: GroupQueryAttention, and no positions."""

    def cache(name, length):
        kind = f"float[N,1,{length},{head_size}]"
        return f'{kind} "{name}.0.key", {kind} "{name}.0.value"'

    total = "Shape<start=1>(attention_mask)"
    if reads_shape:
        total = "Add(past, new)"
    text = f"""<ir_version: 10, opset_import: ["" : 21, "com.microsoft" : 1]>
        g (int64[N,T] input_ids, int64[N,Q] attention_mask, {cache("past_key_values", "P")})
          => (float[N,T,50] logits, {cache("present", "Q")})
          <{_weights(table=(50, 64), head=(32, 50))}, int64[1] one = {{1}}> {{
            packed = Gather(table, input_ids)
            counts = ReduceSum<keepdims=0>(attention_mask, one)
            last = Sub(counts, one)
            lengths = Cast<to=6>(last)
            past = Shape<start=2, end=3>({'"past_key_values.0.key"' if reads_shape else "packed"})
            new = Shape<start=1>(input_ids)
            total = {total}
            total32 = Cast<to=6>(total)
            y, "present.0.key", "present.0.value" =
              com.microsoft.GroupQueryAttention<num_heads=2, kv_num_heads=1>(
                packed, "", "", "past_key_values.0.key", "past_key_values.0.value",
                lengths, total32)
            logits = MatMul(y, head)
        }}"""
    return load(onnx.parser.parse_model(text))
