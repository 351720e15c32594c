"""ONNX Runtime's `MatMulNBitsQuantizer`, for an interpreter that also has onnx-ir.

python decoder_rivals.py MODEL OUT BITS symmetric|asymmetric
"""

import logging
import sys

from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer

_MOST_IN_ONE_FILE = 2 << 30


def main() -> None:
    source, target, bits, grid = sys.argv[1:]
    logging.disable(logging.INFO)
    quantizer = MatMulNBitsQuantizer(
        source,
        bits=int(bits),
        block_size=32,
        is_symmetric=grid == "symmetric",
        accuracy_level=4,  # Its integer kernels, which are the fastest.
        # It quantizes an embedding table only to 4 bits.
        op_types_to_quantize=("MatMul", "Gather") if bits == "4" else ("MatMul",),
    )
    opsets = {each.domain: each.version for each in quantizer.model.model.opset_import}
    quantizer.process()
    # It raises the opset without converting any node, and an older model then does not load.
    for each in quantizer.model.model.opset_import:
        each.version = opsets.get(each.domain, each.version)
    weights = sum(len(each.raw_data) for each in quantizer.model.model.graph.initializer)
    quantizer.model.save_model_to_file(target, weights > _MOST_IN_ONE_FILE)


if __name__ == "__main__":
    main()
