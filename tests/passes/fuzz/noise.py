"""Measures how far a model's own rounding can move its outputs (Monte Carlo arithmetic).

A copy of the model disturbs the last bits wherever the original rounds. Inputs and constants are
taken as exact, so a subtraction that keeps its digits keeps them in the copy too. A step or a pole
reads an undisturbed copy of the arithmetic before it: a rewrite must not change what it sees.
"""

from contextlib import suppress

import numpy as np
import onnx
from onnx import helper, numpy_helper

from graphwright.tests.passes.fuzz.runs import distance, session_for

_SUMMING = {
    *("AveragePool", "BatchNormalization", "Conv", "ConvTranspose", "Einsum", "Gemm", "MatMul"),
    *("InstanceNormalization", "LayerNormalization", "LogSoftmax", "Softmax", "Attention"),
    *("ReduceL2", "ReduceMean", "ReduceSum", "Resize", "Upsample", "CumSum", "Mean"),
    *("LpNormalization", "ReduceL1", "ReduceLogSumExp", "ReduceProd", "ReduceSumSquare"),
}
"""Their terms may cancel, so their error is that of operands with other last bits."""
_MEANS = {"GlobalAveragePool", "ReduceMean"}
_ARITHMETIC = {"Add", "Div", "Mul", "Sub", "Sum"}
_FUNCTIONS = {
    *("Atan", "Celu", "Cos", "Elu", "Erf", "Exp", "HardSigmoid", "Log", "Pow", "Reciprocal"),
    *("Selu", "Sigmoid", "Sin", "Softplus", "Softsign", "Sqrt", "Tanh"),
}
_ROUNDING = _SUMMING | _ARITHMETIC | _FUNCTIONS
_STEPS = {
    *("Ceil", "Floor", "Mod", "QuantizeLinear", "Round", "Sign", "Log", "Reciprocal", "Sqrt"),
    *("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual"),
    *("ArgMax", "ArgMin", "Hardmax", "Shrink", "ThresholdedRelu"),
}
_SAMPLES = 16
_LAST_PLACES = 2


def noise_of(proto, tensors, generator):
    """For each output, the farthest that each element moved. `tensors` are all of one run."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in proto.graph.initializer}
    floats = {name: a for name, a in (stored | tensors).items() if a.dtype.kind == "f"}
    noisy, disturbed = _with_factors(proto, floats)
    session = session_for(noisy, reuse_memory=False)
    feed = {port.name: tensors[port.name] for port in proto.graph.input if port.name in tensors}

    def run(last_places):
        factors = {}
        for name, like in disturbed.items():
            steps = generator.integers(-last_places, last_places + 1, like.shape)
            factors[name] = np.asarray(1 + steps * np.finfo(like.dtype).eps, like.dtype)
        return session.run(None, feed | factors)

    # The runtime itself has more than one answer: by its kernels, and by what is an output.
    samples = [session_for(proto, pack_weights=packs).run(None, feed) for packs in (True, False)]
    outputs = zip(proto.graph.output, samples[0], strict=True)
    samples.append([tensors.get(port.name, result) for port, result in outputs])
    results = run(0)
    for _ in range(_SAMPLES):
        with suppress(Exception):  # A size that was computed from a float has changed.
            samples.append(run(_LAST_PLACES))
    return [
        np.max([distance(drawn[0], got) for got in drawn], axis=0)
        for drawn in zip(results, *samples, strict=True)
    ]


def _with_factors(proto, floats):
    """A copy with a new input for each factor, and the tensor that each multiplies."""
    # The runtime computes float16 in float32 or not, by which nodes are neighbours.
    has_halves = any(array.dtype == np.float16 for array in floats.values())
    undisturbed = set() if has_halves else _before_steps(proto.graph, floats)
    noisy, disturbed, exact_names = onnx.ModelProto(), {}, set()
    noisy.CopyFrom(proto)
    nodes, centred = list(noisy.graph.node), _centred(proto.graph)
    del noisy.graph.node[:]

    def product(source, result, like):
        factor, dtype = f"{result}_factor", helper.np_dtype_to_tensor_dtype(like.dtype)
        noisy.graph.input.append(helper.make_tensor_value_info(factor, dtype, None))
        disturbed[factor] = like
        return helper.make_node("Mul", [source, factor], [result])

    def exact(name):
        return f"{name}_exact" if name in exact_names else name

    for node in nodes:
        result, before, after = node.output[0], [], []
        for index in _sensitive_inputs(node, floats):
            node.input[index] = exact(node.input[index])
        # The runtime's Attention rounds in another order from one opset to the next.
        if undisturbed.intersection(node.output) and node.op_type != "Attention":
            twin = noisy.graph.node.add()
            twin.CopyFrom(node)
            exact_names.update(filter(None, node.output))
            twin.name, twin.output[:] = "", map(exact, node.output)
            if _carries(node):
                twin.input[:] = map(exact, node.input)
        if node.op_type in _ROUNDING and result in floats:
            operands = 3 if node.op_type == "Attention" else 1
            for index in range(operands) if node.op_type in _SUMMING or result in centred else ():
                operand, node.input[index] = node.input[index], f"{result}_operand{index}"
                before.append(product(operand, node.input[index], floats[operand]))
            node.output[0] = f"{result}_plain"
            after = [product(node.output[0], result, floats[result])]
        noisy.graph.node.extend([*before, node, *after])
    return noisy, disturbed


def _centred(graph):
    """Each `x - mean(x)`, which is one sum over x, as it is inside a normalization."""
    means = {(n.input[0], n.output[0]) for n in graph.node if n.op_type in _MEANS}
    return {n.output[0] for n in graph.node if n.op_type == "Sub" and tuple(n.input) in means}


def _before_steps(graph, floats):
    """The tensors that reach a step or a pole through arithmetic and nodes that move values."""
    found = set()
    for node in reversed(graph.node):
        if _carries(node) and found.intersection(node.output):
            found.update(node.input)
        found.update(node.input[index] for index in _sensitive_inputs(node, floats))
    return found - {""}


def _carries(node):
    return node.op_type in _ARITHMETIC or node.op_type not in _ROUNDING | {"Shape"}


def _sensitive_inputs(node, floats):
    """The positions at which the node has a step or a pole."""
    if node.op_type in _STEPS or (node.op_type == "Cast" and node.output[0] not in floats):
        return range(len(node.input))
    return [1] if node.op_type == "Div" else []
