"""The differences that docs/compatibility.md and docs/performance.md own up to."""

import functools
import re

import ml_dtypes
import numpy as np

from tests.graph_fuzz.noise import CONVOLUTIONS, SCATTERED_EXTREMES, is_float

PRODUCTS = {"Prod", "ProdGrad", "UnsortedSegmentProd"}
ORDERING = re.compile("MaxPool|Dilation|TopK|(Scatter|ScatterNd|Segment)(Max|Min)")
SINGULAR_AT_ZERO = re.compile(r"\b(pow|atan2|reduce_std|sqrt)\b")
NO_KERNEL = re.compile(
    "No OpKernel was registered|not in (the )?list of allowed values|Could not find device for node"
    "|No registered '\\w+' OpKernel|only supports NHWC|TopKV2_grad/range"
)


def _holds(test, arrays):
    return any(test(x).any() for x in arrays if is_float(x))


def _is_not_finite(x):
    return ~np.isfinite(x)


def _is_largest(x):
    return np.abs(x) == ml_dtypes.finfo(x.dtype).max


def _may_overflow(x):
    """Whether some of its elements have a product that is out of range."""
    powers = np.log2(np.abs(x[np.isfinite(x) & (x != 0)].astype(np.float64)))
    return np.abs(powers).sum() > ml_dtypes.finfo(x.dtype).maxexp - 2


def open_when_compiled(instruction, inputs, results):
    kind = instruction.definition.name
    if kind in CONVOLUTIONS:  # Winograd's method spreads a NaN or an infinity over its tile.
        return _holds(lambda x: _is_not_finite(x) | _is_largest(x), inputs)
    if kind in PRODUCTS and is_float(results[0]) and _holds(_may_overflow, inputs):
        return _is_not_finite(results[0]) | (results[0] == 0)
    return False


def open_in_tensorflow(instruction, inputs, results):
    kind, floats = instruction.definition.name, [x for x in inputs if is_float(x)]
    if not floats:
        return False
    x = floats[0]
    if kind in SCATTERED_EXTREMES:
        return True  # Only the NaNs that it leaves in its variable are spoiled.
    if ORDERING.search(kind):
        return _holds(np.isnan, inputs)
    if kind in ("ArgMax", "ArgMin"):
        return _holds(_is_largest, inputs)
    if re.search("Conv|LRN", kind):
        return _holds(lambda x: _is_not_finite(x) | _is_largest(x), inputs)
    if kind == "FloorMod":
        return (results[0] == 0) & (np.signbit(x) != np.signbit(floats[1]))
    if kind in ("Digamma", "Polygamma"):
        return (floats[-1] <= 0) & (floats[-1] == np.floor(floats[-1]))
    if kind in ("Erf", "BesselI0e") and x.dtype == np.float64:
        return np.abs(x) > 1e150
    if kind == "EuclideanNorm" and x.dtype == np.float16:
        return results[0] > 255
    if "EuclideanNorm_grad" in instruction.op.name and kind == "DivNoNan":
        return floats[1] == 0
    if "Cumprod_grad" in instruction.op.name:
        return _holds(_is_not_finite, [*inputs, *results])
    return open_when_compiled(instruction, inputs, results) | _overflows(
        instruction, floats, results
    )


def _overflows(instruction, floats, results):
    """Where a gradient overflows depends on how its formula is arranged."""
    if "gradients" not in instruction.op.name or len(results) != 1 or not is_float(results[0]):
        return False
    if instruction.definition.name not in ("Mul", "RealDiv", "DivNoNan", "Square"):
        return False
    ordinary = (np.isfinite(x) & (x != 0) for x in floats)
    return functools.reduce(np.logical_and, ordinary, np.isinf(results[0]) | (results[0] == 0))


def may_be_nan_only_there(graph, n, results):
    """Whether the gradient at step `n` may be NaN in TensorFlow, as 0 times infinity."""
    steps = [graph.steps[n]] if graph.is_table else graph.steps
    if any(SINGULAR_AT_ZERO.search(step.label) for step in steps):
        return True
    arrays = [x for result in results.values() if isinstance(result, list) for x in result]
    return not graph.is_table and _holds(lambda x: _is_not_finite(x) | _is_largest(x), arrays)


def is_only_their_limit(failure):
    """Whether TensorFlow failed for want of a kernel or a gradient, on what has a clear meaning."""
    return failure.kind in ("LookupError", "UnimplementedError") or NO_KERNEL.search(
        failure.message
    )
