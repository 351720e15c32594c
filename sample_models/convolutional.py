"""Two small image classifiers: one with residual blocks, and one with parallel branches."""

from math import sqrt

from graphwright.sample_models.exporter import Exporter

_CLASSES = 10
_SIGNATURE = f"(float[batch, 3, 32, 32] image) => (float[batch, {_CLASSES}] logits)"


def residual_cnn() -> str:
    graph = Exporter()
    with graph.scope("stem"):
        x = _conv(graph, "conv", "image", 3, 8, kernel=3, bias=False)
        x = graph.node("Relu", _batch_norm(graph, "bn", x, 8))
    for number, (before, after) in enumerate([(8, 8), (8, 8), (8, 16), (16, 16)], start=1):
        with graph.scope(f"block{number}"):
            x = _residual_block(graph, x, before, after)
    _classifier(graph, x, 16)
    description = "An image classifier with residual blocks and BatchNormalization."
    return graph.text(description, f"residual_cnn {_SIGNATURE}", opset=17)


def branchy() -> str:
    graph = Exporter()
    x = graph.node("Relu", _conv(graph, "stem", "image", 3, 16, kernel=3))
    for number in (1, 2, 3):
        with graph.scope(f"mixed{number}"):
            x = _parallel_block(graph, x, 16)
        if number == 1:
            x = graph.node("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    _classifier(graph, x, 16)
    description = "An image classifier whose blocks have four branches that can run at once."
    return graph.text(description, f"branchy {_SIGNATURE}", opset=17)


def _residual_block(graph: Exporter, x: str, before: int, after: int) -> str:
    stride = after // before
    y = _conv(graph, "conv1", x, before, after, kernel=3, stride=stride, bias=False)
    y = graph.node("Relu", _batch_norm(graph, "bn1", y, after))
    y = _conv(graph, "conv2", y, after, after, kernel=3, bias=False)
    y = _batch_norm(graph, "bn2", y, after)
    if stride > 1:
        with graph.scope("downsample"):
            x = _conv(graph, "conv", x, before, after, kernel=1, stride=stride, bias=False)
            x = _batch_norm(graph, "bn", x, after)
    return graph.node("Relu", graph.node("Add", y, x))


def _parallel_block(graph: Exporter, x: str, channels: int) -> str:
    width = channels // 4
    ends = []
    for name, kernels in {"point": [1], "near": [1, 3], "far": [1, 3, 3], "pool": [1]}.items():
        with graph.scope(name):
            y = x
            if name == "pool":
                y = graph.node("MaxPool", y, kernel_shape=[3, 3], pads=[1] * 4)
            for index, kernel in enumerate(kernels):
                before = width if index else channels
                y = graph.node("Relu", _conv(graph, f"conv{index}", y, before, width, kernel))
            ends.append(y)
    return graph.node("Concat", *ends, axis=1)


def _conv(
    graph: Exporter,
    name: str,
    x: str,
    before: int,
    after: int,
    kernel: int,
    *,
    stride: int = 1,
    bias: bool = True,
) -> str:
    with graph.scope(name):
        spread = sqrt(6 / before) / kernel  # It keeps activations about the same size.
        weights = [graph.weight("weight", [after, before, kernel, kernel], spread=spread)]
        if bias:
            weights.append(graph.weight("bias", [after], spread=0.1))
        window, pads = [kernel] * 2, [kernel // 2] * 4
        return graph.node("Conv", x, *weights, kernel_shape=window, pads=pads, strides=[stride] * 2)


def _batch_norm(graph: Exporter, name: str, x: str, channels: int) -> str:
    centres = {"weight": 0.8, "bias": 0, "running_mean": 0, "running_var": 1.2}
    with graph.scope(name):
        weights = [graph.weight(k, [channels], spread=0.2, centre=c) for k, c in centres.items()]
        return graph.node("BatchNormalization", x, *weights, epsilon=1e-5, momentum=0.9)


def _classifier(graph: Exporter, x: str, channels: int) -> None:
    with graph.scope("head"):
        x = graph.node("Flatten", graph.node("GlobalAveragePool", x), axis=1)
        weight = graph.weight("weight", [_CLASSES, channels], spread=0.5)
        bias = graph.weight("bias", [_CLASSES], spread=0.1)
        graph.node("Gemm", x, weight, bias, transB=1, output="logits")
