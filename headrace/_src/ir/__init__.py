"""The array IR: a dozen primitives, and the tracer that turns NumPy code into them."""
