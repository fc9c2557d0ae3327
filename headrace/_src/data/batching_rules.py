"""How to run an op's kernel on many elements at once, each of which is a row of a new first axis.

A rule works on arrays or tracers, as a kernel does, after the op's own shape rule has passed one
element. It may raise ValueError for a case that it lacks: the elements then go one by one.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.data.chunks import boxed, bytes_in
from headrace._src.data.sparse_variants import UNPACK_SPARSE
from headrace._src.formats.example_columns import Batch, read_examples
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import gathering
from headrace._src.ops.io import examples


@dataclass
class Call:
    definition: OpDef
    inputs: Sequence[Array]
    batched: Sequence[bool]
    """Which inputs have a row for each element. The others serve all elements."""
    attrs: Mapping[str, Any]

    @property
    def count(self) -> int:
        return self.inputs[self.batched.index(True)].shape[0]

    def run(self, *inputs: Array, **attrs: Any) -> Any:
        assert self.definition.kernel is not None
        return self.definition.kernel(*inputs, **{**self.attrs, **attrs})

    def shape(self, position: int) -> tuple[int, ...]:
        """That of an input, for one element."""
        return self.inputs[position].shape[self.batched[position] :]

    def result_shape(self) -> Any:
        arguments = self.definition.arguments_for(len(self.inputs))
        specs = [
            Spec(dtypes.as_dtype(x.dtype), self.shape(n), x if argument.is_static else None)
            for n, (argument, x) in enumerate(zip(arguments, self.inputs, strict=True))
        ]
        return self.definition.output_specs(specs, self.attrs)[0].shape

    def rows(self, position: int, rank: int = 0) -> Array:
        """An input with a row for each element. Each row gets at least `rank` axes."""
        shape = self.shape(position)
        shape = (1,) * (rank - len(shape)) + shape
        x = self.inputs[position].reshape(self.count if self.batched[position] else 1, *shape)
        return np.broadcast_to(x, (self.count, *shape))


class UnevenError(Exception):
    """The elements' results would differ in shape. Those with equal rows of `sizes` would not."""

    def __init__(self, sizes: np.ndarray) -> None:
        self.sizes = sizes


class Rule(NamedTuple):
    run: Callable[[Call], Any]
    positions: Container[int] | None
    """The inputs that may differ between elements, if not all but the static ones may."""
    shared_outputs: Callable[[Operation], Container[int] | None]
    """The outputs that serve all elements, or None for a form of the op that has no rule."""


RULES: dict[str, Rule] = {}

_FIRST = (0,)
_SMALL_BYTES = 1 << 17


def _rule(op_types: str, positions: Container[int] | None = None, shared: Any = ()) -> Any:
    def register(run: Callable[[Call], Any]) -> Any:
        rule = Rule(run, positions, shared if callable(shared) else lambda op: shared)
        RULES.update(dict.fromkeys(op_types.split(), rule))
        return run

    return register


def _require(condition: object) -> None:
    if not condition:
        raise ValueError("this case has no batching rule")


def _shifted(axes: Any) -> Any:
    return axes + (axes >= 0)


def _after(first: Any, rest: np.ndarray) -> np.ndarray:
    return np.concatenate([np.array([first], rest.dtype), rest])


@_rule(
    """Identity StopGradient Snapshot PreventGradient EnsureShape CheckNumerics Cast Bitcast
    Neg Sign Abs Square Reciprocal Sqrt Rsqrt Exp Expm1 Log Log1p Sin Cos Tan Asin Acos Atan Sinh
    Cosh Asinh Acosh Atanh Tanh Sigmoid Softplus Softsign Erf Erfc Lgamma Floor Ceil Rint Round
    IsNan IsInf IsFinite LogicalNot Invert Real Imag Angle ComplexAbs Conj Relu Relu6 LeakyRelu Elu
    Selu Softmax LogSoftmax RGBToHSV HSVToRGB
    FFT IFFT RFFT IRFFT DecodeRaw DecodePaddedRaw DecodeCSV DecodeCompressed EncodeBase64
    DecodeBase64 StringLength StringLower StringUpper StringStrip StringToNumber AsString
    StringToHashBucket StringToHashBucketFast StringToHashBucketStrong RegexFullMatch RegexReplace
    StaticRegexFullMatch StaticRegexReplace UnicodeTranscode UnicodeScript""",
    _FIRST,
)
@_rule("LookupTableFindV2", (1,))
def _any_leading_axes(call: Call) -> Any:
    return call.run(*call.inputs)


@_rule(
    """Add AddV2 Sub Mul RealDiv TruncateDiv FloorDiv FloorMod TruncateMod Pow Maximum Minimum
    SquaredDifference Atan2 DivNoNan MulNoNan Xdivy Xlogy Xlog1py AddN Less LessEqual Greater
    GreaterEqual LogicalAnd LogicalOr BitwiseAnd BitwiseOr BitwiseXor LeftShift RightShift SelectV2
    Complex"""
)
def _broadcasting(call: Call) -> Any:
    rank = max(len(call.shape(n)) for n in range(len(call.inputs)))
    return call.run(
        *(call.rows(n, rank) if call.batched[n] else x for n, x in enumerate(call.inputs))
    )


@_rule("Equal NotEqual")
def _comparing(call: Call) -> Any:
    np.broadcast_shapes(call.shape(0), call.shape(1))  # Some forms give a scalar if this fails.
    return _broadcasting(call)


@_rule("StringJoin Substr")
def _all_of_one_shape(call: Call) -> Any:
    shape = call.result_shape()
    rows = (call.rows(n, len(shape)) for n in range(len(call.inputs)))
    return call.run(*(np.broadcast_to(x, (call.count, *shape)) for x in rows))


@_rule("AdjustHue AdjustSaturation AdjustContrastv2")
def _adjusting_colors(call: Call) -> Any:
    """Contrast's amount multiplies whole pixels, and the others' single channels."""
    rank = len(call.shape(0)) - (call.definition.name != "AdjustContrastv2")
    return call.run(call.rows(0), call.rows(1, rank) if call.batched[1] else call.inputs[1])


@_rule("BiasAdd", _FIRST)
def _bias(call: Call) -> Any:
    _require(call.attrs.get("data_format", "NHWC") == "NHWC")
    return call.run(*call.inputs)


@_rule("Select")
def _select(call: Call) -> Array:
    condition, then = call.rows(0), call.rows(1)
    padding = (1,) * (then.ndim - condition.ndim)
    return np.where(condition.reshape(condition.shape + padding), then, call.rows(2))


@_rule("Assert")
def _assert(call: Call) -> Any:
    return call.run(np.all(call.inputs[0]), *call.inputs[1:])


@_rule("Reshape ExpandDims Squeeze")
def _reshape(call: Call) -> Array:
    return call.inputs[0].reshape(call.count, *call.result_shape())


@_rule("BroadcastTo")
def _broadcast(call: Call) -> Array:
    shape = call.result_shape()
    return np.broadcast_to(call.rows(0, len(shape)), (call.count, *shape))


@_rule("Fill")
def _fill(call: Call) -> Array:
    shape = call.result_shape()
    return np.broadcast_to(call.rows(1, len(shape)), (call.count, *shape))


@_rule(
    """Sum Mean Prod Max Min Any All EuclideanNorm ArgMax ArgMin ReverseV2 Cumsum Cumprod SplitV
    ReduceJoin ConcatV2"""
)
def _axes_last(call: Call) -> Any:
    *values, axes = call.inputs
    arguments = call.definition.arguments_for(len(call.inputs))
    rows = [x if arguments[n].is_static else call.rows(n) for n, x in enumerate(values)]
    return call.run(*rows, np.asarray(_shifted(axes)))


@_rule("Split")
def _split(call: Call) -> Any:
    return call.run(np.asarray(_shifted(call.inputs[0])), call.inputs[1])


@_rule("Pack Unpack")
def _axis_attribute(call: Call) -> Any:
    return call.run(*map(call.rows, range(len(call.inputs))), axis=_shifted(call.attrs["axis"]))


@_rule("OneHot", _FIRST)
def _one_hot(call: Call) -> Any:
    return call.run(*call.inputs, axis=_shifted(call.attrs["axis"]))


@_rule("Transpose")
def _transpose(call: Call) -> Any:
    x, order = call.inputs
    return call.run(x, _after(0, order % max(1, x.ndim - 1) + 1))


@_rule("Tile")
def _tile(call: Call) -> Any:
    return call.run(call.inputs[0], _after(1, call.inputs[1]))


@_rule("Pad PadV2 MirrorPad", _FIRST)
def _pad(call: Call) -> Any:
    x, paddings, *rest = call.inputs
    return call.run(x, _after([0, 0], paddings), *rest)


@_rule("Slice")
def _slice(call: Call) -> Any:
    x, begin, size = call.inputs
    return call.run(x, _after(0, begin), _after(-1, size))


@_rule("StridedSlice")
def _strided_slice(call: Call) -> Any:
    x, begin, end, strides = call.inputs
    masks = {name: mask << 1 for name, mask in call.attrs.items()}
    return call.run(x, _after(0, begin), _after(call.count, end), _after(1, strides), **masks)


@_rule("DynamicSlice")
def _dynamic_slice(call: Call) -> Any:
    _, start, size = call.inputs
    x, axis = call.rows(0), call.attrs["axis"] % len(call.shape(0)) + 1
    if not call.batched[1]:
        return call.run(x, start, size, axis=axis)
    _require(not call.attrs["pads"] and size > 0)
    steps = primitives.iota(size.item(), gathering.row_dtype(start, x.shape[axis]), like=start)
    return gathering.take(x, start.reshape(-1, 1) + steps, axis, 1)


@_rule("GatherV2")
def _gather(call: Call) -> Array:
    params, indices, axis = call.inputs
    at, shared = axis.item() % len(call.shape(0)), call.attrs["batch_dims"]
    _require(shared >= 0)
    if shared or all(call.batched[:2]):
        return gathering.take(call.rows(0), call.rows(1), at + 1, shared + 1)
    if call.batched[0]:
        return gathering.take(params, indices, at + 1, 0)
    return np.moveaxis(gathering.take(params, indices, at, 0), at, 0)


def _merged(call: Call) -> Array:
    """The first input, with its own first axis and that of the elements as one."""
    shape = call.shape(0)
    return call.inputs[0].reshape(call.count * math.prod(shape[:1]), *shape[1:])


@_rule(
    """ResizeBilinear ResizeBicubic ResizeNearestNeighbor ResizeArea ScaleAndTranslate Conv2D
    MaxPool AvgPool MatMul""",
    _FIRST,
)
def _own_batch_axis(call: Call) -> Array:
    _require(not call.attrs.get("transpose_a"))
    return call.run(_merged(call), *call.inputs[1:]).reshape(call.count, *call.result_shape())


@_rule("ReadFile DecodeJpeg DecodePng DecodeBmp DecodeImage", _FIRST)
def _in_turn(call: Call) -> Array:
    """This lets the ops around it run on a chunk, which pays only if its results are small."""
    results: list[np.ndarray] = []
    for position in range(call.count):
        result = call.run(call.inputs[0][position, ...])
        results.append(boxed(result) if isinstance(result, bytes) else np.asarray(result))
        _require(results[-1].shape == results[0].shape and bytes_in(results[-1]) <= _SMALL_BYTES)
    return np.stack(results)


@_rule("TensorScatterUpdate TensorScatterAdd", (0, 2))
def _scatter(call: Call) -> Array:
    tensor, updates = (np.moveaxis(call.rows(n), 0, -1) for n in (0, 2))
    return np.moveaxis(call.run(tensor, call.inputs[1], updates), -1, 0)


# Elements of one size share the indices and the shape of a sparse result, and differ in its values.


def require_even(sizes: np.ndarray) -> None:
    if (sizes != sizes[:1]).any():
        raise UnevenError(sizes)


def _shared_by_parsing(op: Operation) -> Container[int] | None:
    count = op.attrs["num_sparse"]
    varies = count or any(None in shape for shape in op.attrs["dense_shapes"])
    if op.attrs["ragged_value_types"] or (varies and op.inputs[0].spec.rank != 0):
        return None
    return {*range(count), *range(2 * count, 3 * count)}


@_rule("ParseExampleV2", _FIRST, _shared_by_parsing)
def _parse_examples(call: Call) -> list[Array]:
    records, _, *keys = call.inputs[:5]
    layout = examples.layout_of(call.inputs[5:], **call.attrs)
    batch, wanted = Batch(records.ravel().tolist()), layout.wanted(*keys)
    columns, count = read_examples(batch, wanted), len(layout.sparse_types)
    is_open = [True] * count + [None in shape for shape in layout.dense_shapes]
    if sizes := [np.maximum(x.counts, 0) for x in itertools.compress(columns, is_open)]:
        require_even(np.stack(sizes, 1))
    parts = examples.outputs(layout, batch, False, wanted, columns, call.inputs[5:])
    indices, values, dims = (parts[n * count :][:count] for n in range(3))
    return [
        *(x[: len(x) // call.count, 1:] for x in indices),
        *(x.reshape(call.count, len(x) // call.count) for x in values),
        *(x[1:] for x in dims),
        *(x.reshape(records.shape + x.shape[1:]) for x in parts[3 * count :]),
    ]


@_rule("StringSplit StringSplitV2", _FIRST, (0, 2))
def _split_strings(call: Call) -> list[Array]:
    texts = call.inputs[0]
    indices, values, dims = call.run(texts.ravel(), *call.inputs[1:])
    require_even(np.bincount(indices[:, 0], minlength=texts.size).reshape(texts.shape))
    each = len(values) // call.count
    return [indices[:each], values.reshape(call.count, each), np.array([texts.shape[1], dims[1]])]


@_rule("SparseCheckIndices", (1,), _FIRST)
def _check_indices(call: Call) -> Any:
    indices, values, dims = call.inputs
    return call.run(indices, values[0], dims)


def _shared_by_unpacking(op: Operation) -> Container[int] | None:
    return (0, 2) if op.definition is UNPACK_SPARSE else None


@_rule("DeserializeSparse", _FIRST, _shared_by_unpacking)
def _unpack_sparse(call: Call) -> list[Array]:
    packed = call.inputs[0]
    _require(packed.ndim == 2)
    indices, _, dims = call.run(packed[0])
    layouts = [(row[0].tobytes(), row[2].tobytes()) for row in packed.tolist()]
    numbers = {layout: number for number, layout in enumerate(layouts)}
    require_even(np.array([[numbers[layout]] for layout in layouts]))
    return [indices, np.stack(packed[:, 1].tolist()), dims]


@_rule("SerializeSparse", (1,), lambda op: () if op.outputs[0].dtype is dtypes.variant else None)
def _pack_sparse(call: Call) -> Array:
    indices, values, dims = call.inputs
    packed = np.empty((call.count, 3), object)
    packed[:] = call.run(indices, values, dims)
    packed[:, 1] = np.fromiter(values, object, call.count)
    return packed
