"""`tf.estimator.inputs`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    numpy_input_fn="estimator.array_inputs",
    pandas_input_fn="estimator.array_inputs",
)
