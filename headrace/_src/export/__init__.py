"""Taking a trained model to other runtimes, and bringing ONNX models in."""
