"""From ops to GraphDefs and FunctionDefs that TensorFlow can run."""
