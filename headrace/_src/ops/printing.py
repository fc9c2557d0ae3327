"""Ops that print tensors as a step runs."""

from __future__ import annotations

import itertools
import logging
import pprint
import sys
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.core import confinement, dtypes, nest, tensor_text, text
from headrace._src.graph.building import apply, convert, is_tensor, make_op
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array


class _Gap:
    """A tensor's place in a nest's text. No string's repr looks like it, since they escape NUL."""

    def __init__(self, number: int) -> None:
        self._number = number

    def __repr__(self) -> str:
        return f"\0{self._number:02}\0"


Piece = str | tuple[int, ...]
"""Text, or the places among an op's inputs of a tensor or of a ragged tensor's parts."""

_LOGGERS = {
    "log(info)": logging.info,
    "log(warning)": logging.warning,
    "log(error)": logging.error,
}


def _text(piece: Piece, arrays: Sequence[np.ndarray], summarize: int) -> str:
    if isinstance(piece, str):
        return piece
    values, *splits = (arrays[at] for at in piece)
    if splits:
        return tensor_text.ragged(values, splits, summarize)
    return tensor_text.edges(values, summarize)


def _print(
    *inputs: Array,
    pieces: Sequence[Piece] | None,
    summarize: int,
    output_stream: Any,
    end: str,
    confined: bool,
) -> None:
    def show(*arrays: np.ndarray) -> None:
        if pieces is None:
            line = _lone_string(arrays[0], summarize)
        else:
            line = "".join(_text(piece, arrays, summarize) for piece in pieces)
        _emit(output_stream, line, end, confined)

    primitives.report(show, *inputs)


def _infer_print(*inputs: Spec, output_stream: Any, **attrs: Any) -> list[Spec]:
    is_known = callable(output_stream) or output_stream in ("stdout", "stderr", *_LOGGERS)
    if not (is_known or output_stream.startswith("file://")):
        raise ValueError(f"there is no output stream {output_stream!r}")
    return []


PRINT_V2 = define(
    OpDef(
        "PrintV2",
        "input: list any",
        _infer_print,
        _print,
        no_gradient,
        attrs={
            "pieces": None,  # The one input is a string, which is printed bare.
            "summarize": 3,
            "output_stream": "stderr",
            "end": "\n",
            "confined": False,
        },
        effect=Effect.EXTERNAL,
        moves_data=True,
    )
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
    options["output_stream"] = _stream_name(options["output_stream"])
    tensors: list[Tensor] = []
    pieces_of = []
    for value in filter(_has_tensors, nest.flatten(inputs)):
        pieces_of.append(_pieces_of(value, len(tensors)))
        tensors += map(convert, _parts(value))
    numbers, separator = itertools.count(), options.pop("sep")
    pieces: list[Piece] = []
    for position, item in enumerate(inputs):
        pieces += [separator] if position else []
        for x in _outline(item, numbers):
            pieces += [x] if isinstance(x, str) else pieces_of[x]
    is_bare = len(inputs) == 1 and is_tensor(inputs[0]) and tensors[0].dtype is dtypes.string
    op = make_op(PRINT_V2, tensors, pieces=None if is_bare else tuple(pieces), **options)
    return None if executing_eagerly() else op


def _has_tensors(value: Any) -> bool:
    """A TensorArray is left out: a list has no text."""
    return is_tensor(value) or (nest.is_composite(value) and not hasattr(value, "flow"))


def _outline(item: Any, numbers: Iterator[int]) -> list[str | int]:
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


def _pieces_of(value: Any, first: int) -> list[Piece]:
    """The text of a value whose parts are the op's inputs from `first` on."""
    places = range(first, first + len(_parts(value)))
    if hasattr(value, "nested_row_splits") or not nest.is_composite(value):
        return [tuple(places)]
    labels = (f"'{type(value).__name__}(indices=", ", values=", ", shape=")
    return [*(x for label, at in zip(labels, places, strict=False) for x in (label, (at,))), ")'"]


def _lone_string(array: np.ndarray, summarize: int) -> str:
    return tensor_text.edges(array, summarize) if array.ndim else tensor_text.decoded(array.item())


def _stream_name(stream: Any) -> Any:
    """A logging function stays as it is. A standard stream is looked up when it is written."""
    for name in ("stdout", "stderr"):
        if stream in (name, getattr(sys, name), getattr(sys, f"__{name}__")):
            return name
    if isinstance(stream, str) and stream.startswith("file://"):
        return stream
    if callable(stream) and getattr(stream, "__name__", "") in ("info", "warning", "warn", "error"):
        return stream
    raise ValueError(
        "output_stream must be sys.stdout, sys.stderr, a logging function or 'file://<path>', "
        f"but is {stream!r}."
    )


def _emit(stream: Any, line: str, end: str, confined: bool = False) -> None:
    if callable(log := _LOGGERS.get(stream, stream)):
        log("%s", line)
    elif stream.startswith("file://"):
        path = stream.removeprefix("file://")
        if confined:
            confinement.check(path)
        with open(path, "a", encoding="utf-8") as file:
            file.write(line + end)
    elif (standard := getattr(sys, stream)) is not None:  # A program with no console has none.
        standard.write(line + end)
        standard.flush()


def _pass_on(
    x: Array, *data: Array, message: str, first_n: int, summarize: int, runs: Iterator[int]
) -> Array:
    def show(*arrays: np.ndarray) -> None:
        if first_n < 0 or next(runs) < first_n:
            texts = (tensor_text.start(array, summarize) for array in arrays)
            _emit("stderr", message + "".join(texts), "\n")

    primitives.report(show, *data)
    return x


PRINT = define(
    OpDef(
        "Print",
        "input: T, data: list any",
        lambda x, *data, **attrs: x._replace(value=None),
        _pass_on,
        lambda op, grad: [grad, *[None] * (len(op.inputs) - 1)],
        effect=Effect.EXTERNAL,
        moves_data=True,
    )
)


def print_v1(
    input_: Any,
    data: Sequence[Any],
    message: str | None = None,
    first_n: int | None = None,
    summarize: int | None = None,
    name: str | None = None,
) -> Tensor:
    """`input_`. Computing it prints `message` and `data` to standard error, `first_n` times."""
    return apply(
        PRINT,
        input_,
        data,
        name=name,
        message=text.as_text(message or ""),
        first_n=-1 if first_n is None else first_n,
        summarize=3 if summarize is None else summarize,
        runs=itertools.count(),
    )
