"""ONNX files into models and back, without bringing the weights into memory."""
