"""A row of the op table as a graph, in headrace or in TensorFlow."""

import numpy as np

from tests.op_table.row import COMPLEX, FLOATS, Draw

TOLERANCES = {
    "float16": 4e-3,
    "bfloat16": 3e-2,
    "float32": 2e-5,
    "complex64": 2e-5,
    "float64": 1e-11,
    "complex128": 1e-11,
}
KNOWLEDGE = {
    "shape": lambda shape: shape,
    "rank": lambda shape: [None] * len(shape),
    "": lambda shape: None,
}
"""The static shape of a placeholder, by how much is known of it."""


def is_inexact(dtype):
    return getattr(dtype, "name", dtype) in (*FLOATS, *COMPLEX)


def noise(rng, like):
    return Draw(np.shape(like), -1.0, 1.0).array(rng, like.dtype)


def static_shape(tensor):
    return None if tensor.shape.rank is None else tensor.shape.as_list()


class RowGraph:
    """`outputs` as functions of placeholders, of which `variables` may be differentiated."""

    def __init__(self, tf, row, dtype, known="shape"):
        self.tf, self.graph, self.feeds = tf, tf.Graph(), {}
        self._known = known
        self._rng = np.random.default_rng(0)
        with self.graph.as_default():
            inputs = [self._placeholder(array) for array in row.arrays(dtype)]
            outputs = row.build(tf, *inputs)
            outputs = outputs if isinstance(outputs, (list, tuple)) else [outputs]
            self.outputs = [tf.convert_to_tensor(output) for output in outputs]
        drawn = [x for x, given in zip(inputs, row.inputs, strict=True) if isinstance(given, Draw)]
        self.variables = drawn if is_inexact(dtype) and row.gradient_order else []

    def _placeholder(self, array):
        dtype = self.tf.string if array.dtype.kind in "OSU" else array.dtype
        tensor = self.tf.placeholder(dtype, KNOWLEDGE[self._known](array.shape))
        self.feeds[tensor] = array
        return tensor

    def session(self):
        return self.tf.Session(graph=self.graph)

    def run(self, tensors, changes=None):
        """Each run has its own session, so that seeded random ops repeat."""
        with self.session() as session:
            return session.run(tensors, self.feeds | (changes or {}))

    def differentiate(self, ys, xs):
        """A random weight for each of `ys`, and the dense gradients of the weighted sum."""
        with self.graph.as_default():
            weights = [self._placeholder(noise(self._rng, value)) for value in self.run(ys)]
            grads = self.tf.gradients(ys, xs, weights, unconnected_gradients="zero")
            return weights, [self.tf.convert_to_tensor(grad) for grad in grads]

    def gradients(self):
        ys = [y for y in self.outputs if is_inexact(y.dtype)]
        return self.differentiate(ys, self.variables)[1] if ys and self.variables else []


def assert_close(actual, expected, row, dtype, what):
    """Floats must agree to the coarser of their own precision and the row's inputs'."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape, what
    if not is_inexact(expected.dtype):
        np.testing.assert_array_equal(actual, expected, what)
        return
    tolerance = row.tolerance * max(TOLERANCES[expected.dtype.name], TOLERANCES.get(dtype, 0))
    wide = np.complex128 if expected.dtype.kind == "c" else np.float64
    actual, expected = actual.astype(wide), expected.astype(wide)
    scale = np.max(np.abs(expected[np.isfinite(expected)]), initial=1.0)
    np.testing.assert_allclose(actual, expected, tolerance, tolerance * scale, err_msg=what)
