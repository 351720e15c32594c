"""Builds and runs the small models that tests write as ONNX text."""

import onnxruntime

from graphwright.core.io.encode import encode
from graphwright.core.io.load import parse_text


def model_from(graph, opset=18, ir_version=10):
    """`graph` reads like "g (float[N] x) => (float[N] y) { y = Relu(x) }"."""
    return parse_text(f'<ir_version: {ir_version}, opset_import: ["" : {opset}]>\n{graph}')


def ops(model):
    return [node.op for node in model.graph.nodes]


def session_for(model):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    return onnxruntime.InferenceSession(encode(model).SerializeToString(), options)


def run(model, feed):
    """The outputs in ONNX Runtime, in this process."""
    return session_for(model).run(None, feed)
