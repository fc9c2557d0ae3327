"""The `assert_*` functions. What is known to fail as the graph is built raises at once."""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import ml_dtypes
import numpy as np

from headrace._src.core import dtypes, errors, shapes, tensor_text, user_line
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, convert_all, is_tensor, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation, describe_failure
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    assertions,
    casts,
    grouping,
    joining,
    logic,
    reductions,
    shaping,
    sources,
)

Check = Callable[..., Operation | None]

_RELATIONS: dict[str, tuple[Callable[..., Any], Callable[..., Tensor]]] = {
    "==": (operator.eq, logic.equal),
    "!=": (operator.ne, logic.not_equal),
    "<": (operator.lt, logic.less),
    "<=": (operator.le, logic.less_equal),
    ">": (operator.gt, logic.greater),
    ">=": (operator.ge, logic.greater_equal),
}


def _values(x: Any) -> Any:
    """Of a SparseTensor, only the stored values are checked."""
    return x if is_tensor(x) or not hasattr(x, "dense_shape") else x.values


def _labelled(**tensors: Tensor) -> list[Any]:
    return [item for label, tensor in tensors.items() for item in (f"{label} =", tensor)]


def _told(message: Any, data: Sequence[Any] | None, default: Sequence[Any]) -> list[Any]:
    return [*([] if message is None else [message]), *(default if data is None else data)]


def _require_all(
    holds: Tensor, data: Sequence[Any], summarize: int | None, name: str | None = None
) -> Operation | None:
    return assertions.require(reductions.reduce_all(holds), data, summarize, name)


def _compare(
    default_name: str,
    relation: str,
    operands: Sequence[Any],
    data: Sequence[Any] | None = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Operation | None:
    """One operand is compared with zero."""
    with op_scope(name, default_name, operands) as scope:
        x, y = convert_all(*map(_values, [*operands, 0][:2]), names=("x", "y"))
        other, shown = ("y", _labelled(x=x, y=y)) if operands[1:] else ("0", _labelled(x=x))
        claim = f"Condition x {relation} {other} did not hold element-wise:"
        on_arrays, on_tensors = _RELATIONS[relation]
        holds, a, b = on_tensors(x, y), x.spec.constant, y.spec.constant
        if a is not None and b is not None and not np.all(found := on_arrays(a, b)):
            first = _first_failure(found, a, b)
            _fail_now(
                scope or f"{default_name}/",
                _told(message, data, [claim, *shown, *first]),
                summarize,
            )
        return _require_all(holds, _told(message, data, [claim, *shown]), summarize)


def _first_failure(holds: np.ndarray, *operands: np.ndarray) -> list[Any]:
    """The elements that are shown first may all be as they should."""
    if not (at := np.unravel_index(np.argmin(holds), holds.shape)):
        return []
    pair = np.array([np.broadcast_to(x, holds.shape)[at] for x in operands], operands[0].dtype)
    return [f"The first to fail is at {list(map(int, at))}:", pair]


def _fail_now(scope: str, data: Sequence[Any], summarize: int | None) -> None:
    values = [convert(item).spec.constant for item in data]
    if all(value is not None for value in values):
        texts = [tensor_text.start(x, 3 if summarize is None else summarize) for x in values]
        problem = " ".join(["assertion failed:", *texts])
        message = describe_failure("Assert", scope[:-1], user_line.current(), problem)
        raise errors.InvalidArgumentError(None, None, message)


def _comparison(name: str, relation: str, operands: str, options: str) -> Check:
    """A function that takes `operands`, and then `options` whose defaults are None."""
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature(
        [inspect.Parameter(word, kind) for word in operands.split()]
        + [inspect.Parameter(word, kind, default=None) for word in options.split()]
    )

    def check(*args: Any, **kwargs: Any) -> Operation | None:
        given = signature.bind(*args, **kwargs).arguments
        return _compare(name, relation, [given.pop(word) for word in operands.split()], **given)

    check.__name__ = check.__qualname__ = name
    check.__doc__ = f"Fails unless `x {relation} {operands[2:] or 0}` holds of every element."
    check.__signature__ = signature  # type: ignore[attr-defined]
    return check


def _versions(
    name: str, relation: str, operands: str, options: str = "message summarize name"
) -> tuple[Check, Check]:
    v1_options = "data summarize message name"
    return (
        _comparison(name, relation, operands, options),
        _comparison(name, relation, operands, v1_options),
    )


assert_equal, assert_equal_v1 = _versions("assert_equal", "==", "x y")
assert_none_equal, assert_none_equal_v1 = _versions(
    "assert_none_equal", "!=", "x y", "summarize message name"
)
assert_less, assert_less_v1 = _versions("assert_less", "<", "x y")
assert_less_equal, assert_less_equal_v1 = _versions("assert_less_equal", "<=", "x y")
assert_greater, assert_greater_v1 = _versions("assert_greater", ">", "x y")
assert_greater_equal, assert_greater_equal_v1 = _versions("assert_greater_equal", ">=", "x y")
assert_negative, assert_negative_v1 = _versions("assert_negative", "<", "x")
assert_non_positive, assert_non_positive_v1 = _versions("assert_non_positive", "<=", "x")
assert_positive, assert_positive_v1 = _versions("assert_positive", ">", "x")
assert_non_negative, assert_non_negative_v1 = _versions("assert_non_negative", ">=", "x")


def assert_near(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    message: Any = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Operation | None:
    """Fails unless `|x - y| <= atol + rtol * |y|`. The defaults are ten machine epsilons."""
    return assert_near_v1(x, y, rtol, atol, None, summarize, message, name)


def assert_near_v1(
    x: Any,
    y: Any,
    rtol: Any = None,
    atol: Any = None,
    data: Sequence[Any] | None = None,
    summarize: int | None = None,
    message: Any = None,
    name: str | None = None,
) -> Operation | None:
    with op_scope(name, "assert_near", x, y):
        x, y = convert_all(x, y, names=("x", "y"))
        real = x.dtype.real_dtype
        default = 10 * float(ml_dtypes.finfo(real.numpy).eps)
        rtol, atol = (convert(default if t is None else t, real) for t in (rtol, atol))
        claim = "x and y are not equal to within the tolerance:"
        data = _told(message, data, [claim, *_labelled(rtol=rtol, atol=atol, x=x, y=y)])
        return _require_all(abs(x - y) <= atol + rtol * abs(y), data, summarize)


# Ranks and shapes


def _shape_of(x: Any) -> Tensor:
    return x.dense_shape if _values(x) is not x else shaping.shape(x)


def _check_rank(
    default_name: str,
    x: Any,
    relation: str,
    ranks: Iterable[Any],
    data: Sequence[Any] | None,
    summarize: int | None,
    message: Any,
    name: str | None,
) -> Operation | None:
    """The rank must stand in `relation` to any of `ranks`."""
    with op_scope(name, default_name, x) as scope:
        shape, wanted = _shape_of(x), [convert(rank, dtypes.int32) for rank in ranks]
        for rank in wanted:
            shapes.with_rank(rank.spec.shape, 0, "The rank")
        on_arrays, on_tensors = _RELATIONS[relation]
        dims, known = shape.spec.items(), [rank.spec.constant for rank in wanted]
        claim = "x must have rank" + " at least" * (relation == ">=")
        if dims is None or any(rank is None for rank in known):
            holds = reductions.reduce_any([on_tensors(shaping.size(shape), r) for r in wanted])
            data = _told(message, data, [claim, wanted, "but has shape", shape])
            return assertions.require(holds, data, summarize)
        if not any(on_arrays(len(dims), rank) for rank in known):
            choices = " or ".join(map(str, known))
            _refuse(message, f"{claim} {choices}, but has shape {shapes.describe(dims)}")
        return None if executing_eagerly() else sources.no_op(scope)


def _refuse(message: Any, problem: str, error: type[Exception] = ValueError) -> None:
    raise error(f"{message}: {problem}." if message else f"{problem}.")


def assert_rank(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
    """Fails unless `x` has this rank."""
    return assert_rank_v1(x, rank, None, None, message, name)


def assert_rank_at_least(x: Any, rank: Any, message: Any = None, name: str | None = None) -> Any:
    """Fails unless `x` has this rank or a higher one."""
    return assert_rank_at_least_v1(x, rank, None, None, message, name)


def assert_rank_in(x: Any, ranks: Any, message: Any = None, name: str | None = None) -> Any:
    """Fails unless `x` has one of these ranks."""
    return assert_rank_in_v1(x, ranks, None, None, message, name)


def assert_rank_v1(
    x: Any,
    rank: Any,
    data: Any = None,
    summarize: Any = None,
    message: Any = None,
    name: Any = None,
) -> Operation | None:
    return _check_rank("assert_rank", x, "==", [rank], data, summarize, message, name)


def assert_rank_at_least_v1(
    x: Any,
    rank: Any,
    data: Any = None,
    summarize: Any = None,
    message: Any = None,
    name: Any = None,
) -> Operation | None:
    return _check_rank("assert_rank_at_least", x, ">=", [rank], data, summarize, message, name)


def assert_rank_in_v1(
    x: Any,
    ranks: Any,
    data: Any = None,
    summarize: Any = None,
    message: Any = None,
    name: Any = None,
) -> Operation | None:
    return _check_rank("assert_rank_in", x, "==", ranks, data, summarize, message, name)


def assert_shapes(
    shapes: Any, data: Any = None, summarize: Any = None, message: Any = None, name: Any = None
) -> Operation | None:
    """Fails unless each tensor has its shape, given in (tensor, shape) pairs.

    A size is an int, None or "." for any, or a symbol for the same size everywhere. A leading
    `...` or "*" stands for any number of axes. A scalar and a vector of one element count alike.
    """
    pairs = list(shapes.items() if isinstance(shapes, Mapping) else shapes)
    with op_scope(name, "assert_shapes", pairs):
        bound: dict[Any, Any] = {}
        checks = []
        for position, (x, pattern) in enumerate(pairs):
            if pattern is None:
                continue
            symbols, is_open = _parse_pattern(pattern)
            ranks = [0, 1] if len(symbols) == 1 else [len(symbols)]
            relation = ">=" if is_open else "=="
            checks.append(_check_rank("rank", x, relation, ranks, data, summarize, message, None))
            with scopes.control_dependencies([] if executing_eagerly() else checks[-1:]):
                sizes = _last_sizes(x, len(symbols))
            for axis, (actual, symbol) in enumerate(zip(sizes, symbols, strict=True), -len(sizes)):
                if symbol in (None, "."):
                    continue
                wanted = (
                    int(symbol) if str(symbol).isdecimal() else bound.setdefault(symbol, actual)
                )
                claim = f"Axis {axis} of tensor {position} must have size"
                if is_tensor(actual) or is_tensor(wanted):
                    told = _told(message, data, [claim, wanted, "but has", actual])
                    checks.append(assertions.require(logic.equal(actual, wanted), told, summarize))
                elif actual != wanted:
                    _refuse(message, f"{claim} {wanted}, but has {actual}")
        return None if executing_eagerly() else grouping.group(checks)


def _parse_pattern(pattern: Any) -> tuple[list[Any], bool]:
    """The symbols for the last axes, and whether more axes may come before them."""
    symbols = pattern.as_list() if isinstance(pattern, TensorShape) else list(pattern)
    is_open = bool(symbols) and symbols[0] in (..., "*")
    if any(symbol in (..., "*") for symbol in symbols[1:]):
        raise ValueError(f"Only a shape's first entry may be ... or '*', but got {pattern}.")
    return symbols[is_open:] or [1] * (not is_open), is_open


def _last_sizes(x: Any, count: int) -> list[Any]:
    """Each is an int if it is known, and otherwise a tensor. A scalar has the one size 1."""
    sizes = joining.concat([[1], casts.cast(_shape_of(x), dtypes.int32)], 0)
    known = sizes.spec.items() or (None,) * count
    return [sizes[n] if known[n] is None else known[n] for n in range(-count, 0)]


# What is always known as the graph is built


def assert_type(tensor: Any, tf_type: Any, message: Any = None, name: str | None = None) -> Any:
    """Raises TypeError unless `tensor` has this dtype."""
    found, wanted = convert(_values(tensor)).dtype, dtypes.as_dtype(tf_type)
    if found is not wanted:
        _refuse(message, f"The tensor must be {wanted.name}, but is {found.name}", TypeError)
    return None if executing_eagerly() else sources.no_op(name)


def assert_integer(x: Any, message: Any = None, name: str | None = None) -> Any:
    """Raises TypeError unless `x` has an integer dtype."""
    found = convert(x).dtype
    if not found.is_integer:
        _refuse(message, f"x must have an integer dtype, but is {found.name}", TypeError)
    return None if executing_eagerly() else sources.no_op(name)


def assert_scalar(tensor: Any, message: Any = None, name: str | None = None) -> None:
    """Raises ValueError unless `tensor` is known to be a scalar."""
    assert_scalar_v1(tensor, name, message)


def assert_scalar_v1(tensor: Any, name: str | None = None, message: Any = None) -> Tensor:
    tensor = convert(tensor, name=name)
    if tensor.spec.shape != ():
        _refuse(
            message, f"Expected a scalar, but the shape is {shapes.describe(tensor.spec.shape)}"
        )
    return tensor


def assert_same_float_dtype(tensors: Any = None, dtype: Any = None) -> dtypes.DType:
    """The floating dtype that `tensors` and `dtype` share, or float32 if there are none."""
    found = {x.dtype for x in tensors or () if x is not None}
    found |= set() if dtype is None else {dtypes.as_dtype(dtype)}
    if len(found) > 1 or not all(kind.is_floating for kind in found):
        raise ValueError(f"Expected one floating dtype, but got {sorted(x.name for x in found)}.")
    return next(iter(found), dtypes.float32)


def assert_proper_iterable(values: Any) -> None:
    """Raises TypeError unless `values` can be iterated over, and is no string, array or tensor."""
    is_whole = isinstance(values, (str, bytes, np.ndarray)) or is_tensor(_values(values))
    if is_whole or not isinstance(values, Iterable):
        raise TypeError(f"Expected a collection of values, but got a {type(values).__name__}.")
