"""Loops over the rows of tensors: map, scan and fold.

Iterations run one after another, so `parallel_iterations` and `swap_memory` change nothing.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes, nest
from headrace._src.frontend import autograph, carried, control_flow, function
from headrace._src.frontend.tensor_array import TensorArray, length_of
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.type_specs import TensorSpec, TypeSpec, type_spec_from_value
from headrace._src.ops import assertions, binary, casts, gathering, iteration, logic, sources

Function = Callable[..., Any]


class _Rows:
    """A nest of tensors that have equally many rows."""

    def __init__(self, fn: Function, elems: Any) -> None:
        if not callable(fn):
            raise TypeError(f"fn must be callable, but is {fn!r}.")
        self._structure = elems
        self.leaves = _converted(elems)
        lengths = [_length(x) for x in self.leaves]
        self.count = next((n for n in lengths if isinstance(n, int)), lengths[0])
        pairs = zip(self.leaves, lengths, strict=True)
        self._readers = [_row_reader(x, length, self.count) for x, length in pairs]

    def at(self, index: Any) -> Any:
        return nest.pack_sequence_as(self._structure, [read(index) for read in self._readers])


def _is_ragged(x: Any) -> bool:
    return hasattr(x, "row_splits")


def _is_sparse(x: Any) -> bool:
    return hasattr(x, "with_values") and not _is_ragged(x)


def _converted(elems: Any) -> list[Any]:
    leaves = nest.flatten(elems)
    if not leaves:
        raise ValueError("elems must have at least one tensor.")
    return [x if _is_ragged(x) or _is_sparse(x) else convert(x, name="elem") for x in leaves]


def _length(x: Any) -> Any:
    if _is_sparse(x):
        known = x.shape.as_list()[0] if x.shape.rank else None
        return casts.cast(x.dense_shape[0], dtypes.int32) if known is None else known
    return length_of(x.row_splits) - 1 if _is_ragged(x) else length_of(x)


def _row_reader(x: Any, length: Any, count: Any) -> Function:
    """A function from a position to that row of `x`, whose `length` must be `count`."""
    with assertions.requiring_equal(count, length, "The numbers of rows in elems"):
        if _is_ragged(x):
            return nest.map_structure(sources.identity, x, expand_composites=True).__getitem__
        if _is_sparse(x):
            return functools.partial(_sparse_row, x.with_values(sources.identity(x.values)))
        return TensorArray(x.dtype, 0).unstack(x).read


def _sparse_row(x: Any, index: Any) -> Any:
    places = logic.where(logic.equal(x.indices[:, 0], casts.cast(index, dtypes.int64)))[:, 0]
    indices, values = (gathering.gather(part, places) for part in (x.indices, x.values))
    return type(x)(indices[:, 1:], values, x.dense_shape[1:])


def _check_returned(expected: Any, values: Any) -> None:
    if not carried.same_structure(expected, values):
        raise ValueError(
            f"fn must return {carried.outline(expected)}, but returned {carried.outline(values)}."
            " For map_fn, fn_output_signature says what it returns."
        )


def _written(arrays: Any, index: Any, values: Any) -> Any:
    _check_returned(arrays, values)
    pairs = zip(nest.flatten(arrays), nest.flatten(values), strict=True)
    return nest.pack_sequence_as(arrays, [array.write(index, value) for array, value in pairs])


def _finished(result: Any, back_prop: bool) -> Any:
    return result if back_prop else nest.map_structure(sources.stop_gradient, result)


def map_fn(
    fn: Function,
    elems: Any,
    dtype: Any = None,
    parallel_iterations: int | None = None,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    name: str | None = None,
    fn_output_signature: Any = None,
) -> Any:
    """`fn` of each row of `elems`, stacked.

    If `fn` returns other dtypes or another nest than it takes, `fn_output_signature` must be a nest
    of dtypes, TensorSpecs or RaggedTensorSpecs that says what.
    """
    fn = autograph.converted(fn)
    signature = dtype if fn_output_signature is None else fn_output_signature
    with op_scope(name, "map", nest.flatten(elems)):
        rows = _Rows(fn, elems)
        if signature is None:
            signature = nest.pack_sequence_as(elems, [_row_type(x) for x in rows.leaves])
        types = nest.flatten(signature)

        def step(n: Any, arrays: Any) -> tuple[Any, Any]:
            values = fn(rows.at(n))
            _check_returned(signature, values)
            pairs = zip(types, nest.flatten(values), strict=True)
            pieces = [kind._pieces(x) if _is_in_pieces(kind) else x for kind, x in pairs]
            return n + 1, _written(arrays, n, pieces)

        empty = [_array_for(kind, rows.count, infer_shape) for kind in types]
        _, arrays = control_flow.loop(
            lambda n, arrays: n < rows.count, step, [0, empty], maximum_iterations=rows.count
        )
        results = list(map(_joined, types, arrays))
        return _finished(nest.pack_sequence_as(signature, results), back_prop)


def _row_type(x: Any) -> Any:
    spec: Any = type_spec_from_value(x)
    return spec._row_spec() if _is_ragged(x) else x.dtype


def _is_in_pieces(signature: Any) -> bool:
    """Whether rows of this type are collected in several arrays, as ragged ones are."""
    return hasattr(signature, "_pieces")


def _joined(signature: Any, arrays: Any) -> Any:
    if _is_in_pieces(signature):
        return signature._from_pieces([array.concat() for array in arrays])
    return arrays.stack()


def _array_for(signature: Any, count: Any, infer_shape: bool) -> Any:
    if _is_in_pieces(signature):
        return [_array_for(piece, count, False) for piece in signature._piece_specs()]
    if isinstance(signature, TensorSpec):
        shape = signature.shape
        return TensorArray(signature.dtype, count, infer_shape=infer_shape, element_shape=shape)
    if isinstance(signature, TypeSpec):
        raise TypeError(
            f"map_fn gives only dense and ragged tensors, but the signature has {signature}."
        )
    return TensorArray(signature, count, infer_shape=infer_shape)


def scan(
    fn: Function,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    infer_shape: bool = True,
    reverse: bool = False,
    name: str | None = None,
) -> Any:
    """Every value that `total = fn(total, row)` gives, stacked in the order of the rows."""
    with op_scope(name, "scan", nest.flatten(elems)):
        rows = _Rows(fn, elems)
        first, initial = _start(rows, initializer, reverse)
        arrays = nest.map_structure(lambda x: _array_for(x.dtype, rows.count, infer_shape), initial)
        if initializer is None:
            arrays = _written(arrays, _position(rows, 0, reverse), initial)

        def step(n: Any, total: Any, arrays: Any) -> tuple[Any, Any, Any]:
            position = _position(rows, n, reverse)
            total = fn(total, rows.at(position))
            return n + 1, total, _written(arrays, position, total)

        *_, arrays = _over(rows, step, [first, initial, arrays])
        return _finished(nest.map_structure(TensorArray.stack, arrays), back_prop)


def foldl(
    fn: Function,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `total = fn(total, row)`, from the first row to the last."""
    with op_scope(name, "foldl", nest.flatten(elems)):
        return _finished(_fold(fn, elems, initializer, reverse=False), back_prop)


def foldr(
    fn: Function,
    elems: Any,
    initializer: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
) -> Any:
    """The last value of `total = fn(total, row)`, from the last row to the first."""
    with op_scope(name, "foldr", nest.flatten(elems)):
        return _finished(_fold(fn, elems, initializer, reverse=True), back_prop)


def _fold(fn: Function, elems: Any, initializer: Any, reverse: bool) -> Any:
    rows = _Rows(fn, elems)

    def step(n: Any, total: Any) -> tuple[Any, Any]:
        return n + 1, fn(total, rows.at(_position(rows, n, reverse)))

    return _over(rows, step, _start(rows, initializer, reverse))[1]


def _position(rows: _Rows, step: Any, reverse: bool) -> Any:
    return rows.count - 1 - step if reverse else step


def _start(rows: _Rows, initializer: Any, reverse: bool) -> tuple[int, Any]:
    """The first step, and the total before it. Without an initializer, a row is that total."""
    if initializer is None:
        return 1, rows.at(_position(rows, 0, reverse))
    initial = carried.Carried.of(initializer)
    return 0, initial.rebuild(initial.tensors)


def _over(rows: _Rows, step: Function, loop_vars: Any) -> Any:
    names = ("step", "accumulator", "results")[: len(loop_vars)]
    return control_flow.loop(lambda n, *_: n < rows.count, step, loop_vars, names=names)


def vectorized_map(
    fn: Function, elems: Any, fallback_to_while_loop: bool = True, warn: bool = True
) -> Any:
    """`fn` of each row of `elems`, stacked. A tensor with one row gives that row every time.

    `fn` is traced once, and runs as one compiled loop. Any op may be in it, so the last two
    arguments have nothing to decide.
    """
    if not callable(fn):
        raise TypeError(f"fn must be callable, but is {fn!r}.")
    if executing_eagerly():
        return function.function(lambda rows: vectorized_map(fn, rows))(elems)
    fn = autograph.converted(fn)
    with op_scope(None, "vectorized_map", nest.flatten(elems)):
        tensors = _converted(elems)
        lengths = [_length(x) for x in tensors]
        known = [n for n in lengths if isinstance(n, int) and n != 1]
        count = known[0] if known else functools.reduce(_broadcast_length, lengths)
        readers = [
            _broadcasting_reader(x, length, count)
            for x, length in zip(tensors, lengths, strict=True)
        ]
        return iteration.stacked(
            count, lambda n: fn(nest.pack_sequence_as(elems, [read(n) for read in readers]))
        )


def _broadcast_length(a: Any, b: Any) -> Any:
    if isinstance(a, int) or isinstance(b, int):  # Which can only be 1.
        return b if isinstance(a, int) else a
    return logic.where(logic.equal(a, 1), b, a)


def _broadcasting_reader(x: Any, length: Any, count: Any) -> Function:
    """`_row_reader`, except that a single row serves for every position."""
    if not isinstance(length, int):
        read = _row_reader(x, _broadcast_length(length, convert(count)), count)
        return lambda n: read(binary.minimum(n, length - 1))
    if length == 1:
        row = x[0]
        return lambda n: row
    return _row_reader(x, length, count)
