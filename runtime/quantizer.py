"""ONNX Runtime's quantizers: signed weights with a scale for each channel, unsigned activations.

They are imported on first use, which takes a second. Every type in `model` must be declared.
"""

from collections.abc import Collection, Mapping
from typing import Any

from onnx import ModelProto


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


def quantize_dynamic(model: ModelProto, *, wide: bool, reduce_range: bool) -> ModelProto:
    """Each Gather and MatMul, with the activations' scales computed as the model runs."""
    from onnxruntime.quantization.onnx_quantizer import ONNXQuantizer, QuantizationMode

    quantized: ModelProto = ONNXQuantizer(
        **_arguments(model, wide, reduce_range),
        mode=QuantizationMode.IntegerOps,
        static=False,
        tensors_range=None,
        op_types_to_quantize=["Gather", "MatMul"],
    ).quantize_model()
    return quantized


def _arguments(model: ModelProto, wide: bool, reduce_range: bool) -> dict[str, Any]:
    from onnxruntime.quantization.quant_utils import QuantType, add_infer_metadata

    add_infer_metadata(model)  # Tells the quantizers that no inference is needed.
    return {
        "model": model,
        "per_channel": True,
        "reduce_range": reduce_range,
        "weight_qType": QuantType.QInt16 if wide else QuantType.QInt8,
        "activation_qType": QuantType.QInt16 if wide else QuantType.QUInt8,
        "nodes_to_quantize": [],
        "nodes_to_exclude": [],
    }
