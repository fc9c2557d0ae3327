"""Reading an ONNX model into a module of our own ops. See docs/onnx.md."""
