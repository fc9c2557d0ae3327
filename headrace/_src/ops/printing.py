"""Ops that print tensors as a step runs."""

from __future__ import annotations

import itertools
import pprint
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, nest, tensor_text, text
from headrace._src.graph.building import apply, convert, is_tensor, make_op
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array


class _Gap:
    """A tensor's place in a nest's text. No string's repr looks like it, since they escape NUL."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __repr__(self) -> str:
        return f"\0{self._number:02}\0"


def _define(name: str, inputs: str, infer: Any, kernel: Any, gradient: Any) -> OpDef:
    fields: dict[str, Any] = {"effect": Effect.EXTERNAL, "moves_data": True}
    return define(OpDef(name, inputs, infer, kernel, gradient, **fields))


def _pass_on(x: Array, *data: Array, show: Callable[..., None]) -> Array:
    primitives.report(show, *data)
    return x


PRINT_V2 = _define(
    "PrintV2",
    "input: list any",
    lambda *x, show: [],
    lambda *x, show: primitives.report(show, *x),
    no_gradient,
)
PRINT = _define(
    "Print",
    "input: T, data: list any",
    lambda x, *data, show: x._replace(value=None),
    _pass_on,
    lambda op, grad: [grad, *[None] * (len(op.inputs) - 1)],
)


def print(*inputs: Any, **kwargs: Any) -> Operation | None:
    """Prints tensors, other values and nests of both, when it runs.

    The keywords are `output_stream` (standard error), `summarize` (3 entries at each end of an
    axis, or -1 for all), `sep`, `end` and `name`.
    """
    defaults = {"output_stream": sys.stderr, "summarize": 3, "sep": " ", "end": "\n", "name": None}
    if unknown := sorted(kwargs.keys() - defaults.keys()):
        raise ValueError(f"Unknown keyword arguments: {', '.join(unknown)}.")
    options: dict[str, Any] = defaults | kwargs
    write = _writer(options["output_stream"])
    numbers = itertools.count()
    pieces = [_pieces(item, numbers) for item in inputs]
    shown = [x for x in nest.flatten(inputs) if _has_tensors(x)]
    tensors = [convert(tensor) for x in shown for tensor in _parts(x)]
    formats = [_format_for(x, options["summarize"]) for x in shown]
    if len(inputs) == 1 and is_tensor(inputs[0]) and tensors[0].dtype is dtypes.string:
        formats = [lambda arrays: _lone_string(next(arrays), options["summarize"])]

    def show(*arrays: np.ndarray) -> None:
        remaining = iter(arrays)
        texts = [format_one(remaining) for format_one in formats]
        items = ("".join(x if isinstance(x, str) else texts[x] for x in own) for own in pieces)
        write(options["sep"].join(items), options["end"])

    op = make_op(PRINT_V2, tensors, name=options["name"], show=show)
    return None if executing_eagerly() else op


def _has_tensors(value: Any) -> bool:
    """A TensorArray is left out: a list has no text."""
    return is_tensor(value) or (nest.is_composite(value) and not hasattr(value, "flow"))


def _pieces(item: Any, numbers: Iterator[int]) -> list[str | int]:
    """The text of one input, with the next of `numbers` in place of each tensor."""
    if isinstance(item, str):
        return [item]
    outline = nest.map_structure(lambda x: _Gap(next(numbers)) if _has_tensors(x) else x, item)
    return [int(x) if n % 2 else x for n, x in enumerate(pprint.pformat(outline).split("\0"))]


def _parts(value: Any) -> list[Any]:
    if hasattr(value, "nested_row_splits"):
        return [value.flat_values, *value.nested_row_splits]
    if not nest.is_composite(value):
        return [value]
    return [x for x in (value.indices, value.values, value.dense_shape) if x is not None]


def _format_for(value: Any, summarize: int) -> Callable[[Iterator[np.ndarray]], str]:
    """A function that takes the arrays of `value`'s parts, and gives its text."""
    count, kind = len(_parts(value)), type(value).__name__
    is_ragged, is_composite = hasattr(value, "nested_row_splits"), nest.is_composite(value)

    def format_one(arrays: Iterator[np.ndarray]) -> str:
        own = list(itertools.islice(arrays, count))
        if is_ragged:
            return tensor_text.ragged(own[0], own[1:], summarize)
        texts = [tensor_text.edges(array, summarize) for array in own]
        if not is_composite:
            return texts[0]
        fields = zip(("indices", "values", "shape"), texts, strict=False)
        return f"'{kind}({', '.join(f'{field}={shown}' for field, shown in fields)})'"

    return format_one


def _lone_string(array: np.ndarray, summarize: int) -> str:
    return tensor_text.edges(array, summarize) if array.ndim else tensor_text.decoded(array.item())


def _writer(stream: Any) -> Callable[[str, str], None]:
    """A function of a text and its ending. A standard stream is looked up when it is written."""
    for name in ("stdout", "stderr"):
        if stream in (name, getattr(sys, name), getattr(sys, f"__{name}__")):
            return lambda line, end: _write(getattr(sys, name), line + end)
    if isinstance(stream, str) and stream.startswith("file://"):
        return lambda line, end: _append(stream.removeprefix("file://"), line + end)
    if callable(stream) and getattr(stream, "__name__", "") in ("info", "warning", "warn", "error"):
        return lambda line, end: stream("%s", line)
    raise ValueError(
        "output_stream must be sys.stdout, sys.stderr, a logging function or 'file://<path>', "
        f"but is {stream!r}."
    )


def _write(stream: Any, content: str) -> None:
    stream.write(content)
    stream.flush()


def _append(path: str, content: str) -> None:
    with open(path, "a", encoding="utf-8") as file:
        file.write(content)


def print_v1(
    input_: Any,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`. Computing it prints `message` and `data` to standard error, `first_n` times."""
    runs, prefix = itertools.count(), text.as_text(message or "")

    def show(*arrays: np.ndarray) -> None:
        if first_n is None or first_n < 0 or next(runs) < first_n:
            texts = (tensor_text.start(x, 3 if summarize is None else summarize) for x in arrays)
            _write(sys.stderr, prefix + "".join(texts) + "\n")

    return apply(PRINT, input_, data, name=name, show=show)
