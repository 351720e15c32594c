"""ONNX Runtime's quantizer: signed weights with a scale for each channel, unsigned activations.

It is imported on first use, which takes a second. Every type in `model` must be declared.
"""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
from onnx import ModelProto, TensorProto

from graphwright.core.dtypes import Array


def quantize_static(
    model: ModelProto,
    bounds: Mapping[str, tuple[float, float]],
    float_outputs: Collection[str],
    *,
    wide: bool,
    reduce_range: bool,
) -> ModelProto:
    """Every node, in QDQ form. Operators in `float_outputs` keep their results in float."""
    from onnxruntime.quantization import CalibrationMethod, QDQQuantizer, TensorData, TensorsData

    ranges = {name: TensorData(lowest=low, highest=high) for name, (low, high) in bounds.items()}
    quantized: ModelProto = QDQQuantizer(
        **_arguments(model, wide, reduce_range),
        tensors_range=TensorsData(CalibrationMethod.MinMax, ranges),
        op_types_to_quantize=[node.op_type for node in model.graph.node],
        extra_options={
            "ForceQuantizeNoInputCheck": True,
            "OpTypesToExcludeOutputQuantization": sorted(float_outputs),
        },
    ).quantize_model()
    return quantized


def activation_grid(lowest: float, highest: float, *, wide: bool) -> tuple[Array, Array]:
    """The scale and the zero point that `quantize_static` gives a tensor of this range."""
    from onnxruntime.quantization.quant_utils import compute_scale_zp, get_qmin_qmax_for_qType

    levels = get_qmin_qmax_for_qType(TensorProto.INT16 if wide else TensorProto.UINT8)
    bounds = np.asarray(lowest, np.float32), np.asarray(highest, np.float32)
    zero_point, scale = compute_scale_zp(*bounds, *levels)
    return scale, zero_point


def _arguments(model: ModelProto, wide: bool, reduce_range: bool) -> dict[str, Any]:
    from onnxruntime.quantization.quant_utils import QuantType, add_infer_metadata

    add_infer_metadata(model)  # Tells the quantizer that no inference is needed.
    return {
        "model": model,
        "per_channel": True,
        "reduce_range": reduce_range,
        "weight_qType": QuantType.QInt16 if wide else QuantType.QInt8,
        "activation_qType": QuantType.QInt16 if wide else QuantType.QUInt8,
        "nodes_to_quantize": [],
        "nodes_to_exclude": [],
    }
