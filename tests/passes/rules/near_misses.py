"""For each rule, variants of its example on which it must not fire. See `variants.py`."""
# ruff: noqa: E501 (A variant is one line.)

_CLEANUP = {
    "store-constants": "Constant<value = float[2] {1, 2}>() -> Neg(stored)",
    "drop-unused-constants": """
        given float[2] spare
        then z = Neg(spare) | export z""",
    "merge-duplicate-constants": """
        b = {1, 2} -> b = {1, 3}
        float[2] b -> float[1,2] b
        a = {1, 2} -> a = {0.0, 2} | b = {1, 2} -> b = {-0.0, 2}
        given float[2] b""",
    "remove-dead-node": "export unused",
    "merge-duplicate-nodes": """
        Add -> Sub
        Add(a, b) -> Elu<alpha = 0.5>(a) | Add(b, a) -> Elu(a)
        Add(a, b) -> RandomUniformLike(a) | Add(b, a) -> RandomUniformLike(a)""",
    "drop-identity": "t = Identity(x)  y = Neg(t) -> y = Identity(x)",
    "drop-dropout": """
        t = Dropout(x) -> t, mask = Dropout(x) | export mask
        Dropout(x) -> Dropout(x, ratio, on) | with float ratio = {0} | given bool on""",
    "drop-same-type-cast": "to = 1 -> to = 11",
    "drop-same-shape": """
        {-1, 4} -> {4, -1}
        {-1, 4} -> {1, 4} | [N,4] -> [N,1] | Reshape -> Expand""",
    "drop-idle-transpose": """
        [0, 1] -> [1, 0] | [2,3] -> [3,3]
        <perm = [0, 1]>(x) -> (x)""",
    "drop-whole-selection": """
        {9223372036854775807} -> {1000}
        start = {0} -> start = {1}
        Slice(x, start, end) -> Slice(x, back, far, start, back) | with int64[1] back = {-1}, int64[1] far = {-9223372036854775807}
        Slice(x, start, end) -> Gather<axis = 1>(x, at) | with int64[4] at = {0, 2, 1, 3}
        Slice(x, start, end) -> Pad(x, pads) | with int64[4] pads = {0, 1, 0, -1}""",
    "drop-single-operand": "(x) -> (x, x)",
    "drop-neutral-operand": """
        {1} -> {1.0000001}
        Mul(x, one) -> Div(one, x)
        Mul(x, one) -> Sub(one, x) | {1} -> {0}
        Mul -> Add | {1} -> {1e-30}
        Mul -> Add | {1} -> {0} | Neg -> Reciprocal
        float one -> float[1,1] one
        float[2] x -> float[N] x | float one = {1} -> float[2] one = {1, 1}
        given float one""",
    "drop-decided-where": """
        {1, 1} -> {1, 0}
        float[2] b -> float[3,2] b""",
    "drop-unit-pool": """
        [1]> -> [1], strides = [2]>
        [1]> -> [2]>""",
    "drop-empty-concat-inputs": "float[0] -> float[N]",
    "drop-overwritten-data": """
        {0, 1} -> {1, 0}
        ScatterND -> ScatterND<reduction = "add">""",
    "cast-like-to-cast": "CastLike(x, like) -> Cast<to = 1>(x)",
    "merge-casts": """
        bool[N] -> float[N]
        bool[N] -> float[N] | to = 7 -> to = 10
        bool[N] -> int32[N] | to = 7 -> to = 2
        bool[N] -> int64[N] | to = 7 -> to = 11""",
    "cancel-dequantize-quantize": """
        QuantizeLinear(f, scale, -> QuantizeLinear(f, other, | with float other = {0.2}
        (f, scale, zero) -> (f, scale, other) | with uint8 other = {127}
        (f, scale, zero) -> (f, scale)""",
    "drop-explicit-broadcast": """
        Add(x, wide) -> Add(row, wide)
        Add(x, wide) -> Add(other, wide) | given float[M,4] other
        Add(x, wide) -> Concat<axis = 0>(x, wide)
        export wide""",
    "merge-expands": "all = {3, 4} -> all = {1, 4}",
    "fold-into-fill": """
        float three = {3} -> float[1,1,1] three = {3}
        given float three""",
    "fold-constants": """
        given float[2] a
        Mul(a, b) -> RandomNormalLike(a)
        float -> float16 | Mul(a, b) -> Log(sum) | then sum = Add(a, b)
        Mul(a, b) -> DequantizeLinear(q, s) | with int8[2] q = {1, 2}, float s = {0.5}
        Mul(a, b) -> ConstantOfShape(big) | with int64[2] big = {500000, 2}""",
    "inline-constant-if": "given bool yes",
    "pick-from-sequence": "given int64 last",
    "concat-without-sequence": "float[3] -> float[2] | axis = 0 -> axis = 0, new_axis = 1",
    "split-without-sequence": """
        given int64 second
        axis = 1 -> axis = 1, keepdims = 0 | three = {3} -> three = {1}
        then count = SequenceLength(parts) | export count""",
    "inline-function": "local.Double(x) -> Add(x, x)",
    "drop-unused-functions": "Neg(x) -> local.Double(x)",
}

_SHAPES = {
    "fold-known-sizes": """
        one = {1} -> one = {0}
        [N,4] -> [N,M]""",
    "reuse-equal-sizes": """
        Relu(x) -> Relu(z) | given float[M,4] z
        Relu(x) -> Add(x, z) | given float[M,4] z""",
    "fix-reshape-target": """
        Shape<end = 2>(x) -> Shape(z) | given float[S,B] z
        given int64[2] heads""",
    "fix-slice-bounds": "Shape<end = 1>(x) -> Shape(z) | given float[M] z",
    "fix-expand-target": "Shape<end = 1>(x) -> Shape(z) | given float[M] z",
    "read-sizes-directly": "Gather(shape, one) -> Mul(b, b)",
    "assemble-sizes": "Shape<end = 1>(x) -> Neg(k) | given int64[1] k",
    "measure-without-computing": """
        Exp(x) -> Concat<axis = 0>(x, x)
        export t""",
}

_LAYOUT = {
    "merge-transposes": "export t",
    "merge-reshapes": "Unsqueeze(t, axes) -> Transpose(t)",
    "transpose-to-reshape": """
        [N,1,1,8] -> [N,2,1,8]
        [N,1,1,8] -> [N,M,1,8]""",
    "shorten-layout-chain": """
        {6, 4, 5} -> {4, 6, 5} | [0, 2, 1] -> [1, 0, 2]
        export a | export b""",
    "join-reshapes-around-pointwise": """
        Relu(a) -> Softmax(a)
        Relu(a) -> Add(a, k) | given float[6] k
        export b""",
    "merge-slices": """
        export t
        [4,6] -> [N,6] | Slice(t, zero, three, one) -> Slice(t, last, three, zero) | with int64[1] last = {-1}""",
    "slices-to-split": """
        Slice(x, two, six -> Slice(x, one, six
        six = {6} -> six = {5}
        [N,6] -> [N,M]
        two, six, one) -> two, six, one, two)""",
    "merge-concats": """
        export t
        float[2] a, float[2] b, float[2] c -> float[1,2] a, float[1,2] b, float[2,2] c | y = Concat<axis = 0> -> y = Concat<axis = 1>""",
    "rejoin-pieces": """
        (a, b) -> (b, a)
        {2, 4} -> {3, 3} | Concat<axis = 1> -> Concat<axis = 0>""",
    "take-from-concat": """
        five = {5} -> five = {4}
        [4,2] a -> [4,M] a
        five, one) -> five, one, two)""",
    "reshape-gather-indices": """
        axes = {1} -> axes = {0}
        export t""",
    "merge-gathers": """
        Gather(t -> Gather<axis = 1>(t | [4,N] -> [4,3]
        export t""",
    "sink-transposes": """
        Relu(sum) -> GlobalMaxPool(sum) | q = Transpose<perm = [0, 3, 1, 2]>(b) -> q = Sin(c) | given float[1,3,4,4] c
        Relu(sum) -> ReduceMax(sum) | Add(p, q) -> Neg(p)
        export p | export q | export sum | export r""",
    "unpack-projections": """
        export t
        k = Gather(t, one) -> k = Gather<axis = 1>(t, one)""",
    "reshape-before-split": """
        one = {0, 1, 4} -> one = {0, 2, 2}
        export a""",
    "transpose-before-split": "export a",
}

_FUSION = {
    "fuse-layer-norm": """
        (x, -> (far, | then far = Add(x, offset) | with float offset = {1.7e6}
        two = {2} -> two = {4}
        last = {-1} -> last = {0}
        ReduceMean(square, last) -> ReduceMean(square)
        ReduceMean(x, last) -> ReduceMax(x, last)
        Sub(x, mean) -> Sub(mean, x)
        Sub(x, mean) -> Sub(z, mean) | given float[N,4] z
        Div(d, spread) -> Div(spread, d)
        Div(d, spread) -> Div(x, spread)
        float epsilon -> float[1,1,1] epsilon
        Add(variance, epsilon) -> Sub(variance, epsilon)
        Sqrt(v) -> Sqrt(variance) | Div(d, spread) -> Div(d, wider) | then wider = Add(spread, epsilon)
        float -> double
        [N,4] x, float[4] gain, float[4] -> [N,M] x, float[M] gain, float[M]
        export spread
        ReduceMean( -> ReduceMean<axes = [-1]>( | , last) -> ) | opset 16""",
    "fuse-expanded-layer-norm": """
        Sub(bias, m) -> Sub(m, bias)
        Mul(mean, k) -> Mul(mean, gain)
        Mul(r, gain) -> Mul(r, bias)
        last = {-1} -> last = {0}""",
    "fuse-rms-norm": """
        Reciprocal(root) -> Div(two, root)
        Mul(x, r) -> Mul(z, r) | given float[N,4] z
        last = {-1} -> last = {0}
        ReduceMean -> ReduceSum
        opset 22""",
    "fuse-instance-norm": """
        last = {2} -> last = {1}
        float[2,1,3] w -> float[C,1,3] w
        Conv<pads = [1, 1]>(sound, w) -> Abs(sound)
        Mul(d, d) -> Mul(x, x)
        export spread""",
    "fuse-group-norm": """
        ones = {1, 1} -> ones = {1, 2}
        zeros = {0, 0} -> zeros = {0, 1}
        back = {2, 4, 3} -> back = {2, 3, 4}
        [2,4,3] x -> [2,3,4] x | back = {2, 4, 3} -> back = {2, 3, 4}
        groups = {0, 2, -1} -> groups = {1, 2, -1}
        [2,4,3] x -> [N,4,3] x | {0, 2, -1} -> {0, 2, 6} | {2, 4, 3} -> {0, 4, 3}
        opset 20""",
    "fuse-gelu": """
        {1.4142135} -> {1.41}
        one = {1} -> one = {1.01}
        half = {0.5} -> half = {0.51}
        Erf -> Tanh
        Mul(x, g) -> Mul(a, g)
        float one -> float[1,1] one
        float -> double | Erf -> Tanh
        export e
        opset 19""",
    "approximate-gelu": 'Gelu(x) -> Gelu<approximate = "tanh">(x)',
    "fuse-hard-swish": """
        three = {3} -> three = {2}
        zero = {0} -> zero = {-1}
        Div(m, six) -> Div(m, three)
        Clip(p, zero, six) -> Clip(p, zero)
        Mul(x, c) -> Mul(p, c)
        Add(x, three) -> Sub(up, less) | then up = Add(x, big) | with float big = {12582912}, float less = {12582909}
        export c
        opset 13""",
    "fuse-hard-sigmoid": """
        Div(c, four) -> Div(c, two)
        two = {2} -> two = {-47.6} | four = {4} -> four = {0.001}
        zero = {0} -> zero = {1}
        export c""",
    "fuse-swish": """
        Sigmoid(x) -> Sigmoid(p) | then p = Add(x, k) | with float k = {1}
        Sigmoid(x) -> Sigmoid(z) | given float[N] z
        export s
        opset 25
        opset 23""",
    "fuse-mish": """
        Softplus -> Softsign
        Mul(x, t) -> Mul(s, t)
        opset 17""",
    "fuse-prelu": """
        Neg(x) -> Abs(x)
        float[2] c -> float[1,1,2] c
        Add(up, t) -> Max(x, steep) | then steep = Mul(x, c)
        Add(up, t) -> Sub(t, up)""",
    "fuse-softmax": """
        then z = Log(y) | export z
        ReduceSum(e, last) -> ReduceSum(e)
        ReduceSum(e, last) -> ReduceSum(d, last)
        ReduceMax(x, last) -> ReduceMax(x)
        [N,4] -> [4,4] | ReduceSum( -> ReduceSum<keepdims = 0>(
        export e""",
    "fuse-attention": """
        axis = -1 -> axis = 2
        [B,2,T,4] v -> [1,2,T,4] v
        two = {2} -> two = {-2}
        float -> float16 | {2} -> {16384}
        [B,2,T,4] k -> [B,2,1,4] k | Div(raw, two) -> Add(raw, mask) | given float[T] mask
        export weights
        opset 22""",
    "share-attention-heads": "axes = {2} -> axes = {1}",
    "let-attention-split-heads": """
        t = Transpose<perm = [0, 2, 1, 3]> -> t = Transpose<perm = [0, 2, 3, 1]>
        export a""",
    "fuse-rotary-embedding": """
        (c, c) -> (c, s)
        (n, a) -> (a, n)
        Neg(b) -> Abs(b)
        opset 22""",
    "fuse-rotary-halves": """
        (first, second) -> (second, first)
        Sub(ac, bs) -> Sub(bs, ac)
        [2,2,3,4] -> [2,3,0,4] | [2,1,3,2] -> [2,3,1,2]
        Mul(a, s) -> Mul(a, c)""",
}

_WEIGHTS = {
    "fold-into-conv": """
        export c
        given float[2,1,1] w
        given float[2] gain
        BatchNormalization<epsilon = 0.0>(c, gain, bias, mean, variance) -> Mul(c, gain) | [N,1,4] -> [N,1,2]
        BatchNormalization<epsilon = 0.0>(c, gain, bias, mean, variance) -> Div(k, c) | with float k = {2}
        y = BatchNormalization< -> y, m, v = BatchNormalization<training_mode = 1,
        then z = Floor(y) | export z""",
    "fold-into-gemm": """
        [N,2] x -> [2,2] x | float[2] gain -> float[2,1] gain
        float[2] gain -> float[1,1,2] gain
        given float[2] b
        Mul(t, gain) -> Add(t, k) | with float k = {12582912}
        Mul(t, gain) -> Add(t, k) | with float k = {1e-10}
        gain = {2, 3} -> gain = {1e-30, 1e-30}
        export t""",
    "fold-into-matmul": """
        [B,S,2] x -> [B,2,2] x | float[2] gain -> float[2,1] gain
        float[2] gain -> float[1,1,1,2] gain
        export m""",
    "fold-into-normalization": """
        [N,2] x -> [2,2] x | float[2] bias -> float[2,1] bias
        LayerNormalization -> RMSNormalization | opset 23
        export t""",
    "fold-into-next-layer": """
        [N,2,4] x -> [N,2,2] x | float[2,1] gain -> float[2] gain
        [N,2,4] x -> [N,1,4] x
        Mul(x, gain) -> Add(x, gain) | Conv( -> Conv<pads = [1, 1]>(
        export t""",
    "matmul-add-to-gemm": """
        float[2] b -> float[1,1,2] b
        float[2] b -> float[3,2] b
        [N,3] x -> [M,N,3] x
        float -> int32
        export t""",
    "transpose-into-gemm": """
        Transpose(b) -> Transpose<perm = [0, 1]>(b) | [4,3] -> [3,3]
        [2,3] a -> [5,2,3] a
        float -> int64
        opset 10""",
    "unflatten-product": """
        Gemm( -> Gemm<alpha = 2.0>(
        float[4] b -> float[10,4] b
        [2,5,3] x -> [2,3,5] x
        export t""",
    "fold-pad": """
        Pad( -> Pad<mode = "edge">(
        Pad(x, pads) -> Pad(x, pads, k) | with float k = {1}
        {0, 0, 1, 0, 0, 2} -> {1, 0, 1, 0, 0, 2}
        {0, 0, 1, 0, 0, 2} -> {0, 0, -1, 0, 0, 2}
        Conv( -> Conv<auto_pad = "SAME_UPPER">(
        [N,1,4] x -> [N,1,T] x | Conv(t, w) -> AveragePool<kernel_shape = [3]>(t)
        Conv(t, w) -> MaxPool<kernel_shape = [3]>(t)
        Conv(t, w) -> AveragePool<kernel_shape = [4], pads = [1, 1]>(t)""",
    "carry-scale-to-weights": """
        Div(scores, two) -> Div(two, scores)
        Transpose<perm = [1, 0]>(q) -> Transpose(r) | then r = Sin(q)
        two = {2} -> two = {1e20}
        export q""",
    "merge-sibling-layers": """
        MatMul(x, wv) -> MatMul(z, wv) | given float[B,S,2] z
        given float[2,1] wq""",
    "tie-transposed-weights": """
        {1, 3, 5, 2, 4, 6} -> {1, 3, 5, 2, 4, 7}
        {1, 3, 5, 2, 4, 6} -> {1, 2, 3, 4, 5, 6}
        given float[2,3] head""",
}

_ARITHMETIC = {
    "gather-constants": """
        Mul(b, three) -> Div(three, b)
        float -> float16
        Mul(x, two) -> Add(x, big) | Add(a, three) -> Sub(a, big) | with float big = {12582912}
        Mul(b, three) -> Sub(b, three) | three = {3} -> three = {500} | export a
        then z = Floor(y) | export z
        export a | export b""",
    "gather-integer-constants": """
        Add(x, two) -> Div(x, two) | Add(t, three) -> Mul(t, two)
        Add(x, two) -> Mul(x, two)
        export t""",
    "multiply-by-reciprocal": """
        Sqrt -> Abs
        float[4] v -> float[1] v
        Reciprocal(b) -> Div(two, b) | with float two = {2}
        Reciprocal(b) -> Div(one, b) | with float[1,1] one = {1}
        export t""",
    "divide-by-power-of-two": """
        two = {2} -> two = {3}
        float -> int32 | {0.5} -> {0}
        Div(x, two) -> Div(two, x)""",
    "divide-to-multiply": """
        two = {2} -> two = {0}
        then z = Floor(y) | export z""",
    "cancel-double-negation": "a = Neg -> a = Abs",
    "absorb-negation": """
        Add(a, t) -> Sub(t, a)
        export t""",
    "merge-clips": """
        float six -> float[1,1] six
        given float six
        float -> double
        export t""",
    "fold-into-where": """
        given float one
        float big = {-10000} -> float[2,1] big = {1, 2}
        export t""",
    "drop-unit-reduction": """
        [N,1] -> [N,M]
        last = {1} -> last = {0}
        ReduceMean -> ReduceL2""",
    "reshape-into-reduction": """
        Unsqueeze(t, last) -> Unsqueeze(t, first) | with int64[1] first = {0}
        export t""",
    "sum-to-mean": """
        four = {4} -> four = {3}
        last = {1} -> last = {0}
        Div(t, four) -> Div(four, t)
        float -> int32
        export t""",
    "expand-for-target": "HardSwish -> Softsign",
}

_DECODING = {
    "measure-model-inputs": """
        Transpose(x) -> Concat<axis = 0>(x, x) | start = 1 -> end = 1""",
    "widen-rotary-embedding": """
        Concat<axis = -1>(r, b) -> Concat<axis = -1>(b, r)
        Concat<axis = -1>(r, b) -> Concat<axis = -1>(r, a)
        {4, 2} -> {2, 4} | a, b = Split -> b, a = Split
        export r""",
    "let-attention-extend-cache": """
        Attention( -> Attention<is_causal = 1>(
        float[1,2,3,4] v -> float[1,2,L,4] v
        axis = 2 -> axis = 1 | [1,2,P,4] -> [1,2,3,4] | [1,2,3,4] q -> [1,4,3,4] q
        [1,2,P,4] -> [C,2,P,4] | [1,2,3,4] -> [B,2,3,4]
        opset 25""",
    "stack-query-groups": """
        given float[1,4] wq
        export a
        export q
        kv_num_heads = 2 -> kv_num_heads = 2, is_causal = 1
        "" -> mask | given float[1,4,3,8] mask
        q = MatMul(x, wq) -> p = MatMul(x, wq)  q = Softmax(p)""",
    "multiply-by-shared-heads": """
        axes = {2} -> axes = {1}
        export c
        [1,4,3,5] -> [1,1,3,5]""",
    "fuse-skip-rms-norm": """
        float[2,3,4] skip -> float[2,1,4] skip
        Add -> Sub
        RMSNormalization( -> RMSNormalization<axis = 1>(
        Concat<axis = 2>(past, k) -> Abs(k)
        float -> double""",
}

NEAR_MISSES = _CLEANUP | _SHAPES | _LAYOUT | _FUSION | _WEIGHTS | _ARITHMETIC | _DECODING
