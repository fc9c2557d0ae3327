"""What is built from ops: optimizers, initializers, layers of the API."""
