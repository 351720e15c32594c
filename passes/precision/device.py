"""Which low-precision forms a device is predicted to refuse."""

from collections.abc import Mapping

from graphwright.core.model import Model, NodeId
from graphwright.core.shapes.infer import Inference
from graphwright.core.targets import Target
from graphwright.passes.precision.stitch import LoweredUnit, Stitcher
from graphwright.passes.precision.stored import layer_nodes


def rejected_nodes(device: Target, model: Model) -> dict[NodeId, str]:
    inference = Inference(model, believe_declared=True)
    # A device reads a dequantized weight as the constant that it is.
    nodes = list(layer_nodes(model))
    weights: set[str] = set()
    for node in nodes:
        is_stored = node.input(0) in model.constants or node.input(0) in weights
        if node.op in ("DequantizeLinear", "Transpose") and is_stored:
            weights.add(node.output)
    rejections = {n.id: device.rejection(inference.call(n), weights) for n in nodes}
    return {node: rejection.sentence for node, rejection in rejections.items() if rejection}


def rejected_pieces(
    device: Target, stitcher: Stitcher, pieces: Mapping[NodeId, LoweredUnit]
) -> dict[NodeId, str]:
    """A piece is judged with all its conversions, since some candidate may need any of them."""
    rejected = rejected_nodes(device, stitcher.place(pieces.values()))
    return {
        unit: rejected[node.id]
        for unit, piece in pieces.items()
        for node in reversed(piece.nodes)
        if node.id in rejected
    }
