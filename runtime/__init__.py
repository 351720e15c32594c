"""Running models: ONNX Runtime in child processes, inputs for it, comparing and timing."""
