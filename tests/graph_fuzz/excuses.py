"""The differences that docs/compatibility.md and docs/performance.md own up to."""

import functools
import math
import re
from collections.abc import Callable
from typing import NamedTuple

import ml_dtypes
import numpy as np

from headrace._src.compiler.instruction import Instruction
from tests.graph_fuzz.graphs import Failure
from tests.graph_fuzz.noise import CONVOLUTIONS, SCATTERED_EXTREMES, is_complex, is_float

PRODUCTS = {"Prod", "ProdGrad", "UnsortedSegmentProd"}
ORDERING = re.compile("MaxPool|Dilation|TopK|(Scatter|ScatterNd|Segment)(Max|Min)")
SINGULAR_AT_ZERO = re.compile(
    r"\b(pow|atan2|reduce_std|sqrt|where|maximum|minimum|clip_by_value|reduce_logsumexp)\b"
)
NO_KERNEL = re.compile(
    "No OpKernel was registered|not in (the )?list of allowed values|Could not find device for node"
    "|No registered '\\w+' OpKernel|only supports NHWC|TopKV2_grad/range"
    "|'MaxPoolGradGrad' Op passed string 'EXPLICIT'|unsupported operand .* 'IndexedSlices'"
)
REFUSED_AS_EMPTY = re.compile(
    r"number of (rows|columns) \(0\)|0, 0 not less than 0|size: 0 was not less than 0"
    "|specified for empty (input|output)|Requested more than 0 entries, but params is empty"
    r"|enters the loop with shape \([^)]*\b0\b"
)
SUMS = set(
    "AddN Sum Mean Cumsum UnsortedSegmentSum MatMul BatchMatMulV2 Einsum AvgPool AvgPool3D "
    "BiasAddGrad".split()
)
_run = Instruction.run
"""As it is when nothing shakes it."""


def _holds(test, arrays):
    return any(test(x).any() for x in arrays if is_float(x))


def _is_not_finite(x):
    return ~np.isfinite(x)


def _is_largest(x):
    return np.abs(x) == ml_dtypes.finfo(x.dtype).max


def _result_for_sizes(instruction, inputs, change):
    """The op's result if each float is replaced by `change` of its size, or of 0 if it has none."""
    changed = [
        np.asarray(change(np.where(np.isfinite(x), np.abs(x), 0)), x.dtype) if is_float(x) else x
        for x in inputs
    ]
    return _run(instruction, changed)[0]


def _terms_overflow(instruction, inputs):
    """Where the finite terms of a sum may overflow, in some order or if they are rounded."""
    return np.isinf(_result_for_sizes(instruction, inputs, lambda x: x))


def _factors_leave_the_range(instruction, inputs):
    """Where the large factors of a product overflow together, or the small ones underflow."""
    large = _result_for_sizes(instruction, inputs, lambda x: np.maximum(x, 1))
    small = _result_for_sizes(instruction, inputs, lambda x: np.where((x > 0) & (x < 1), x, 1))
    return _is_not_finite(large) | (small < ml_dtypes.finfo(small.dtype).tiny)


def open_when_compiled(instruction, inputs, results):
    kind = instruction.definition.name
    if kind in SUMS and is_float(results[0]):
        return _terms_overflow(instruction, inputs)
    if kind in CONVOLUTIONS:  # Winograd's method spreads a NaN or an infinity over its tile.
        return _holds(lambda x: _is_not_finite(x) | _is_largest(x), inputs)
    if kind in PRODUCTS and is_float(results[0]):
        return _factors_leave_the_range(instruction, inputs)
    return False


def open_in_tensorflow(instruction, inputs, results):
    kind, floats = instruction.definition.name, [x for x in inputs if is_float(x)]
    if any(is_complex(x) and not np.isfinite(x).all() for x in (*inputs, *results)):
        return True
    if kind == "Pow" and is_complex(inputs[0]):  # It goes by way of the logarithm.
        return inputs[0] == 0
    if re.search(r"Angle\w*_grad", instruction.op.name) and kind == "DivNoNan":
        return inputs[1] == 0
    if re.search(r"Resize\w+Grad\w*_grad", instruction.op.name):  # It takes this to be 0.
        return True
    if "ProdGrad_grad" in instruction.op.name and any(map(is_complex, inputs)):
        return True  # It goes by way of cumprod, whose gradient there does not conjugate.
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
    if kind == "ResizeBilinearGrad":  # Either may multiply an infinity by a weight of 0.
        return _is_not_finite(results[0]) & _holds(np.isinf, inputs[:1])
    if kind == "SoftmaxCrossEntropyWithLogits":  # A label of 0 masks an infinite logarithm.
        is_far = x - x.max(-1, keepdims=True, initial=-np.inf) == -np.inf
        return (is_far & (floats[1] == 0)).any()
    if kind == "MulNoNan" and "logistic_loss" in instruction.op.name:  # Likewise, in other terms.
        return _holds(lambda x: _is_not_finite(x) | _is_largest(x), [*inputs, *results])
    if kind == "FloorMod":
        return (results[0] == 0) & (np.signbit(x) != np.signbit(floats[1]))
    if kind == "Polygamma" and x.dtype == np.float32:  # Its series is too short to get past 0.
        return (floats[1] < -3) | (floats[1] <= 0) & (floats[1] == np.floor(floats[1]))
    if kind in ("Digamma", "Polygamma"):
        return (floats[-1] <= 0) & (floats[-1] == np.floor(floats[-1]))
    if kind == "Erf" and x.dtype == np.float64:
        return np.abs(x) > 1e150
    if kind == "EuclideanNorm" and x.dtype == np.float16:
        return results[0] > 255
    if re.search(r"EuclideanNorm\w*_grad", instruction.op.name) and kind == "DivNoNan":
        return floats[1] == 0
    if re.search(r"Scatter(Max|Min)\w*_grad", instruction.op.name) and kind == "RealDiv":
        return floats[1] == 0  # No element is equal to a NaN, to take its gradient.
    if re.search(r"\bSoftmax\w*_grad/mul_1", instruction.op.name) and x.shape[-1] > 100:
        # Its slope for the likeliest class errs by as much as all the others together.
        return np.arange(x.shape[-1]) == floats[1].argmax(-1, keepdims=True)
    if kind == "AvgPoolGrad":  # It can be wrong for a window that is larger than the image.
        return any(np.greater(instruction.attrs["ksize"], results[0].shape))
    if kind == "LinearRecurrence" and "LinearRecurrence_grad" in instruction.op.name:
        return (x == 0).any()  # Its second derivative of cumprod loses terms at a zero.
    if kind == "Sigmoid":  # A subnormal result, which its kernel does not flush.
        return (results[0] == 0) & (x > math.log(ml_dtypes.finfo(x.dtype).smallest_subnormal) - 1)
    if re.search(r"Cumprod\w*_grad", instruction.op.name):  # It divides whole products.
        return _holds(lambda x: _is_not_finite(x) | _is_largest(x), [*inputs, *results])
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
    is_out_of_range = np.isinf(results[0]) | (results[0] == 0)
    is_at_limit = functools.reduce(np.logical_or, map(_is_largest, floats), is_out_of_range)
    return functools.reduce(np.logical_and, ordinary, is_at_limit)


def _nan_only_in_tensorflow(graph, n, results, found, expected):
    """Its gradient may be 0 times infinity, where ours is shut off."""
    steps = [graph.steps[n]] if graph.is_table else graph.steps
    is_singular = any(SINGULAR_AT_ZERO.search(step.label) for step in steps)
    arrays = [x for result in results.values() if isinstance(result, list) for x in result]
    is_extreme = graph.has_extremes or _holds(lambda x: _is_not_finite(x) | _is_largest(x), arrays)
    return np.isnan(found) & (is_singular or (is_extreme and not graph.is_table))


def _nan_only_in_a_graph(graph, n, results, found, expected):
    """A graph's loop or branch sends zeros back along a path that a tape never saw."""
    has_control = any(op.type in ("While", "Case") for op in graph.graph.get_operations())
    return np.isnan(expected) & has_control


def _nan_only_through_a_call(graph, n, results, found, expected):
    """The zero for what a `where` does not choose is kept from NaN only as far as a call."""
    return np.isnan(found) & any(op.definition.chooses for op in graph.graph.get_operations())


def _near_in_a_lone_row(graph, found, expected):
    """Its algorithm is often not ours, so it errs in proportion to the largest of the results.

    At extremes, each also has its own way of spreading NaN.
    """
    if graph.lone is None or not is_float(expected):
        return False
    unit = float(ml_dtypes.finfo(expected.dtype).eps)
    found, expected = found.astype(np.float64), expected.astype(np.float64)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    with np.errstate(all="ignore"):
        is_near = np.abs(found - expected) <= 64 * graph.lone.tolerance * unit * largest
    return is_near | (np.isnan(found) | np.isnan(expected)) & graph.has_extremes


class Excuses(NamedTuple):
    """What is allowed in one kind of comparison."""

    is_open: Callable
    """From an instruction, its inputs and its results, where those may be anything at all."""
    lone_nans: Callable = lambda *_: False
    """Where a gradient may be NaN on just one side."""
    is_near: Callable = lambda *_: False
    """From a graph and two of its results, where those are near enough whatever the noise."""


COMPILED = Excuses(open_when_compiled)
TAPED = {
    "eager": Excuses(open_when_compiled, _nan_only_in_a_graph),
    "calls": Excuses(open_when_compiled, _nan_only_through_a_call),
    "function": COMPILED,
}
TENSORFLOW = Excuses(open_in_tensorflow, _nan_only_in_tensorflow, _near_in_a_lone_row)


def is_only_about_graphs(outcome):
    """Whether it is a failure to use `tf.gradients` eagerly, or to keep a loop's static shapes."""
    return isinstance(outcome, Failure) and re.search(
        "tf.gradients needs a graph|Use shape_invariants", outcome.message
    )


def is_only_our_check(failure):
    """Whether a gather's gradient refused an index that TensorFlow refuses only in the gather."""
    return re.search(r"GatherGrad op .* is not in \[", failure.message)


def is_only_their_limit(failure):
    """Whether TensorFlow failed for want of a kernel or a gradient, on what has a clear meaning."""
    is_listed = any(words.search(failure.message) for words in (NO_KERNEL, REFUSED_AS_EMPTY))
    return is_listed or failure.kind in ("LookupError", "UnimplementedError")
