"""Finds the first NaN or overflow of a run."""

from typing import Literal

import numpy as np

from graphwright.analysis.layerwise.recording import Recording
from graphwright.analysis.layerwise.result import NodeReference, NonFinite
from graphwright.analysis.layerwise.values import as_real, is_float
from graphwright.core.dtypes import Array
from graphwright.core.model import Node
from graphwright.core.tensor import Tensor
from graphwright.runtime.compare.metrics import MASKED


def non_finite_in(
    recording: Recording, name: str, values: Array, model: Literal["A", "B"]
) -> NonFinite | None:
    """An infinity counts only where the node has made it, and not where a mask is handed on."""
    if np.isfinite(values).all():
        return None
    node = recording.producer(name)
    place = NodeReference.of(recording.model, node.id)
    read = _float_inputs(recording, node)
    if np.isnan(values).any():
        return NonFinite("NaN", model, name, place)
    is_new_high = np.isposinf(values).any() and not any(np.isposinf(v).any() for v in read)
    is_new_low = np.isneginf(values).any() and not any((v <= MASKED).any() for v in read)
    return NonFinite("overflow", model, name, place) if is_new_high or is_new_low else None


def _float_inputs(recording: Recording, node: Node) -> list[Array]:
    stored = [recording.values.get(n) or recording.model.constants.get(n) for n in node.inputs]
    tensors = (t for t in (*stored, *node.attributes.values()) if isinstance(t, Tensor))
    fed = (recording.feed.get(name) for name in node.inputs)
    return [
        *(as_real(tensor.numpy()) for tensor in tensors if is_float(tensor.dtype)),
        *(value for value in fed if isinstance(value, np.ndarray) and value.dtype.kind == "f"),
    ]
