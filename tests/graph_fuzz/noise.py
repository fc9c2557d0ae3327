"""How far rounding may move each element of a result.

The interpreter runs again with every op's rounding exaggerated, in a random direction. An element
may differ by a few times what those runs move it. So the allowance is wide after a cancellation or
beside a discontinuity, and elsewhere a few units in the last place, or nothing.
"""

import contextlib
import functools
import math
from unittest import mock

import ml_dtypes
import numpy as np

from headrace._src.compiler.instruction import Instruction
from headrace._src.runtime import replay
from tests.graph_fuzz.catalog import FLOATS

MARGIN = 6
_PUSHES = np.array([-2.0, -1.0, 1.0, 2.0])
EXACT = set(
    "Neg Abs Sign Floor Ceil Rint Round Select SelectV2 Cast ZerosLike OnesLike StopGradient "
    "ReadVariableOp AssignVariableOp Equal NotEqual Less LessEqual Greater GreaterEqual IsNan "
    "IsInf IsFinite Complex ArgMax ArgMin Unique FloorMod TruncateMod".split()
)
CHOOSING = set(
    "Maximum Minimum Max Min Relu Relu6 ReluGrad Relu6Grad ClipByValue MaxPool TopKV2 "
    "UnsortedSegmentMax UnsortedSegmentMin TensorScatterMax TensorScatterMin".split()
)
"""These are exact, but may choose either of 0 and -0."""
ROUNDED_ONCE = set(
    "Add AddV2 Sub Mul RealDiv Square Sqrt Rsqrt Reciprocal Exp Expm1 Log Log1p Sin Cos Tan Asin "
    "Acos Atan Atan2 Sinh Cosh Tanh Asinh Acosh Atanh Erf Erfc Sigmoid Pow".split()
)
"""The rest may cancel within themselves, so their inputs are shaken too."""
WHOLE = set("Add AddV2 Sub Mul Square AddN Sum MatMul BatchMatMulV2 UnsortedSegmentSum".split())
"""These are exact on small whole numbers."""
FORMULAS_THAT_CANCEL = set(
    "Elu Selu Erfinv Lgamma Digamma LogSoftmax SoftmaxCrossEntropyWithLogits "
    "SparseSoftmaxCrossEntropyWithLogits".split()
)
SCATTERED_EXTREMES = {"ScatterMax", "ScatterMin", "ResourceScatterMax", "ResourceScatterMin"}
CONVOLUTIONS = {"Conv2D", "Conv2DBackpropInput", "Conv2DBackpropFilter"}


def is_float(x):
    return isinstance(x, (np.ndarray, np.generic)) and x.dtype.name in FLOATS


def is_complex(x):
    return isinstance(x, (np.ndarray, np.generic)) and x.dtype.kind == "c"


def _is_small_and_whole(x):
    return x.dtype.itemsize > 2 and bool(np.all((np.abs(x) < 128) & (x == np.rint(x))))


def _floor(kind, y, inputs):
    """A magnitude in proportion to which the op may err, however small its result."""
    if kind in CONVOLUTIONS and np.isfinite(y).any():
        return 16 * np.abs(y[np.isfinite(y)].astype(np.float64)).mean()
    if kind == "Cumsum" and y.dtype.itemsize == 2:  # TensorFlow rounds each running total.
        largest = np.abs(y[np.isfinite(y)].astype(np.float64)).max(initial=0)
        return largest * math.sqrt(y.shape[int(inputs[1])]) / 16
    if kind == "Softmax" and y.dtype == np.float16:  # It may round its exponentials to subnormals.
        return float(np.finfo(y.dtype).tiny)
    return float(kind in FORMULAS_THAT_CANCEL)


class Shaker:
    """Seeds 2n and 2n + 1 move each value in opposite directions."""

    def __init__(self, seed, is_open):
        self.rng, self.sign = np.random.default_rng(seed // 2), (-1) ** seed
        self.seed, self.is_open = seed, is_open

    def shaken(self, x, units=1.0, floor=0.0):
        wide, limits = x.astype(np.float64), ml_dtypes.finfo(x.dtype)
        push = (
            self.sign
            * units
            * float(limits.eps)
            * _PUSHES[self.rng.integers(4, size=x.shape, dtype="u1")]
        )
        moved = wide * (1 + push) + (push * floor if floor else -0.0)
        if self.seed % 4 < 2:  # In some runs the largest numbers get through a whole chain of ops.
            moved = np.where(np.isfinite(wide), np.clip(moved, limits.min, limits.max), wide)
        return np.asarray(moved).astype(x.dtype)

    def turned(self, x):
        """A complex number's error is in proportion to its size, and may be in either part."""
        if not is_complex(x) or self.seed == 0:  # One run stays on the poles, which are excused.
            return x
        real, imaginary = (
            self.rng.choice(_PUSHES, (2, *x.shape)) * self.sign * np.finfo(x.dtype).eps
        )
        y = np.array(x * (1 + real + 1j * imaginary), x.dtype)
        y.real, y.imag = self.either_zero(y.real), self.either_zero(y.imag)
        return y

    def flushed(self, x):
        if self.sign > 0 or not is_float(x) or x.dtype == np.float16:
            return x
        return np.where(np.abs(x) < ml_dtypes.finfo(x.dtype).tiny, x * x.dtype.type(0), x)

    def either_zero(self, x):
        signs = self.sign * (self.rng.random(x.shape) - 0.5) if self.seed > 1 else self.sign
        return np.where(x == 0, np.copysign(0.0, signs).astype(x.dtype), x)

    def spoiled(self, x, where):
        if is_complex(x):
            return np.asarray(self.spoiled(x.real, where) + 1j * self.spoiled(x.imag, where))
        others = [np.nan, 0.3, np.inf, -np.inf, 0, -0.7] if is_float(x) else [0, 100, 1, 2, 3, 7]
        if self.seed < len(others):
            return np.where(where, np.array(others[self.seed]).astype(x.dtype), x)
        mixed = self.rng.normal(size=x.shape) if is_float(x) else self.rng.choice(others, x.shape)
        return np.where(where, mixed.astype(x.dtype), x)

    def run(self, run, instruction, inputs):
        kind, floats = instruction.definition.name, [x for x in inputs if is_float(x)]
        if not instruction.definition.moves_data and any(map(is_complex, inputs)):
            results = list(map(self.turned, run(instruction, list(map(self.turned, inputs)))))
        elif instruction.definition.moves_data or not floats:
            results = run(instruction, inputs)
        else:
            results = self.rounded(run, instruction, [self.flushed(x) for x in inputs], floats)
        if kind in CHOOSING or "gradients" in instruction.op.name:
            results = [self.either_zero(y) if is_float(y) else y for y in results]
        where = self.is_open(instruction, inputs, results)
        if kind in SCATTERED_EXTREMES and floats:
            value = self.either_zero(inputs[0].read())
            inputs[0].write(self.spoiled(value, np.isnan(value) & where))
            return results
        if not np.any(where):
            return results
        return [self.spoiled(y, where) if isinstance(y, np.ndarray) else y for y in results]

    def rounded(self, run, instruction, inputs, floats):
        kind = instruction.definition.name
        if kind in EXACT or kind in CHOOSING:
            return [self.flushed(y) for y in run(instruction, inputs)]
        is_exact = kind in WHOLE and all(map(_is_small_and_whole, floats))
        if kind not in ROUNDED_ONCE and not is_exact:
            kept = int(kind == "Polygamma")  # Its order must stay whole.
            inputs[kept:] = [self.shaken(x) if is_float(x) else x for x in inputs[kept:]]
        results = list(run(instruction, inputs))
        for n, y in enumerate(results):
            if is_float(y) and not is_exact:
                terms = max(x.size for x in floats) / max(y.size, 1)
                y = self.flushed(
                    self.shaken(y, max(1, math.sqrt(terms) / 3), _floor(kind, y, inputs))
                )
            results[n] = (
                self.either_zero(y) if is_float(y) and kind not in ROUNDED_ONCE | EXACT else y
            )
        return results


@contextlib.contextmanager
def shaking(seed, is_open):
    """`is_open(instruction, inputs, results)` marks the results that may be anything at all."""
    shaker, run = Shaker(seed, is_open), Instruction.run
    with (
        mock.patch.object(Instruction, "run", lambda *both: shaker.run(run, *both)),
        mock.patch.object(replay, "key_of", lambda *_: object()),
    ):
        yield


def _same(a, b):
    if not is_float(a):
        return np.asarray(a == b)
    a, b = a.astype(np.float64), b.astype(np.float64)
    return np.asarray((a == b) & (np.signbit(a) == np.signbit(b)) | np.isnan(a) & np.isnan(b))


def unexplained(found, expected, shaken):
    """Where `found` is further from `expected` than its `shaken` versions can account for."""
    wrong = np.array(~_same(found, expected))
    if not is_float(expected) or not wrong.any():
        return functools.reduce(np.logical_and, (_same(x, expected) for x in shaken), wrong)
    limits = ml_dtypes.finfo(expected.dtype)
    unit, tiny = float(limits.eps), float(limits.tiny) * (expected.dtype != np.float16)
    found, expected, *shaken = (x[wrong].astype(np.float64) for x in (found, expected, *shaken))
    with np.errstate(all="ignore"):
        error = np.abs(found - expected)
        is_explained = (error > 0) & (error < np.maximum(2 * unit * np.abs(expected), tiny))
        for x in shaken:
            moved = np.abs(x - expected)
            is_explained |= ~_same(x, expected) & (~np.isfinite(moved) | (error <= MARGIN * moved))
    wrong[wrong] = ~is_explained
    return wrong
