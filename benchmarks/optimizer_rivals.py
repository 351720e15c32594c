"""Runs one rival with its defaults: `python optimizer_rivals.py RIVAL MODEL OUT`.

It runs in the rivals' own environment, and imports only the one that it needs.
"""

import sys


def _onnxslim(source: str, output: str) -> None:
    import onnxslim

    onnxslim.slim(source, output)


def _onnxsim(source: str, output: str) -> None:
    import onnx
    import onnxsim

    onnx.save(onnxsim.simplify(source)[0], output)


def _onnxoptimizer(source: str, output: str) -> None:
    import onnx
    import onnxoptimizer

    onnx.save(onnxoptimizer.optimize(onnx.load(source)), output)


def _onnxscript(source: str, output: str) -> None:
    import onnx
    import onnxscript.optimizer

    onnx.save(onnxscript.optimizer.optimize(onnx.load(source)), output)


def _ort_basic(source: str, output: str) -> None:
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = output
    onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])


RIVALS = {
    "onnxslim": _onnxslim,
    "onnxsim": _onnxsim,
    "onnxoptimizer": _onnxoptimizer,
    "onnxscript": _onnxscript,
    "ort_basic": _ort_basic,
}

if __name__ == "__main__":
    RIVALS[sys.argv[1]](*sys.argv[2:])
