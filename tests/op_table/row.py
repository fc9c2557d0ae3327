"""A row of the op table, and seeded inputs for it. Nothing here imports headrace or TensorFlow."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass

import ml_dtypes  # noqa: F401  (gives NumPy the name "bfloat16")
import numpy as np

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int32", "int64", "int8", "int16", "uint8", "uint16", "uint32", "uint64")
COMPLEX = ("complex64", "complex128")


@dataclass(frozen=True)
class Draw:
    """An input of the row's dtype. Its elements are spread evenly, so that ties are unlikely."""

    shape: tuple
    low: float = -2.0
    high: float = 2.0

    def array(self, rng, dtype):
        dtype, size = np.dtype(dtype), int(np.prod(self.shape))
        if dtype.kind == "b":
            return rng.random(self.shape) < 0.5
        if dtype.kind in "iu":
            low = max(int(np.ceil(4 * self.low)), 0 if dtype.kind == "u" else -128)
            return np.asarray(rng.integers(low, int(4 * self.high) + 1, self.shape), dtype)
        spread = (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
        values = self.low + (self.high - self.low) * spread
        if dtype.kind == "c":
            values = values + 1j * rng.uniform(-1, 1, size)
        return values.reshape(self.shape).astype(dtype)


def draw(*shape, low=-2.0, high=2.0):
    return Draw(shape, low, high)


def positive(*shape):
    return Draw(shape, 0.25, 3.0)


@dataclass(frozen=True)
class Row:
    name: str
    build: Callable
    """(tf, *tensors) to a tensor or a list of them. `tf` is a compat.v1 module."""
    inputs: tuple
    """Draws, and arrays that are fed as they are."""
    dtypes: tuple = ("float32", "float64")
    gradient_order: int = 2
    """How many orders of gradient are checked, with respect to the Draws."""
    native: bool = True
    """Whether the step must be one compiled call, for dtypes that compile."""
    tolerance: float = 1.0
    """A factor on the usual tolerances."""
    needs_static: str = ""
    """What the op or its gradient must know of the inputs to be built: "", "rank" or "shape"."""

    def arrays(self, dtype):
        rng = np.random.default_rng(zlib.crc32(self.name.encode()))
        return [x.array(rng, dtype) if isinstance(x, Draw) else np.asarray(x) for x in self.inputs]
