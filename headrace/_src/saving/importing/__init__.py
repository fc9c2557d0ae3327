"""From GraphDefs and FunctionDefs to ops."""
