"""Numbers and tensors as text, and text as numbers."""

from __future__ import annotations

import functools
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, tensor_text
from headrace._src.core.dtypes import DType
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments
from headrace._src.ops.families import host_op
from headrace._src.ops.strings.elements import array_of, as_attr, attr_bytes, items_of

_WIDEST = 2**20
"""A limit on a width or a precision, each of which sets the size of every result."""
_LONGEST_INTEGER = 32
_INTEGER = re.compile(rb"[+-]?[0-9]+")
_DECIMAL = re.compile(rb"(?i)[+-]?(([0-9]++\.?[0-9]*|\.[0-9]+)(e[+-]?[0-9]+)?|inf|infinity|nan)")
_HEXADECIMAL = re.compile(rb"(?i)[+-]?0x([0-9a-f]++\.?[0-9a-f]*|\.[0-9a-f]+)(p[+-]?[0-9]+)?")
_NAN_WITH_PAYLOAD = re.compile(rb"(?i)([+-]?nan)\(\w*\)")


def _infer_as_string(
    x: Spec, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> Spec:
    arguments.check_choice("fill", fill, ("", " ", "0", "+", "-", "#"))
    if scientific and shortest:
        raise ValueError("scientific and shortest cannot both be set")
    if (x.dtype.is_integer or x.dtype.is_bool) and (scientific or shortest or precision >= 0):
        raise ValueError(f"precision, scientific and shortest do not apply to {x.dtype.name}")
    if max(width, precision) > _WIDEST:
        raise ValueError(f"the width and precision must be at most {_WIDEST}")
    return Spec(dtypes.string, x.shape)


def _real_writer(form: str, fill: str, width: str) -> Callable[[float], bytes]:
    """As C's printf, which keeps a NaN's sign, and pads no word with zeros."""
    finite = f"%{fill}{width}{form}".encode()
    padded = f"%{'-' * (fill == '-')}{width}s".encode()
    plus = fill if fill in ("+", " ") else ""

    def write(x: float) -> bytes:
        if math.isfinite(x):
            return finite % x
        return padded % f"{'-' if math.copysign(1, x) < 0 else plus}{abs(x)}".encode()

    return write


def _as_string(
    x: np.ndarray, precision: int, scientific: bool, shortest: bool, width: int, fill: str
) -> np.ndarray:
    kind, room = x.dtype.kind, str(width) if width > 0 else ""
    write: Callable[[Any], bytes]
    if kind == "b":
        write = (b"false", b"true").__getitem__
    elif kind in "iuO":
        flag = "" if kind == "u" and fill in "+ " else fill
        write = f"%{flag}{room}{'s' if kind == 'O' else 'd'}".encode().__mod__
    else:
        digits = f".{precision}" if precision >= 0 else ""
        real = _real_writer(digits + ("g" if shortest else "e" if scientific else "f"), fill, room)
        write = real if kind == "f" else lambda z: b"(%s,%s)" % (real(z.real), real(z.imag))
    return array_of(map(write, items_of(x)), x.shape)


AS_STRING = host_op(
    "AsString",
    "input: T",
    _infer_as_string,
    _as_string,
    dtypes.NUMBERS | {dtypes.bool_, dtypes.string},
    precision=-1,
    scientific=False,
    shortest=False,
    width=-1,
    fill="",
)


@dispatch.overloadable("flat")
def as_string(
    input: Any,
    precision: int = -1,
    scientific: bool = False,
    shortest: bool = False,
    width: int = -1,
    fill: str = "",
    name: str | None = None,
) -> Tensor:
    """Each element as printf writes it. `fill` is one of printf's flags."""
    form = {"precision": precision, "scientific": scientific, "shortest": shortest}
    return apply(AS_STRING, input, name=name, width=width, fill=as_attr(fill), **form)


def _read_real(text: bytes) -> float | None:
    if _DECIMAL.fullmatch(text):
        return float(text)
    if _HEXADECIMAL.fullmatch(text):
        try:
            return float.fromhex(text.decode())
        except OverflowError:
            return -math.inf if text.startswith(b"-") else math.inf
    nan = _NAN_WITH_PAYLOAD.fullmatch(text)
    return float(nan[1]) if nan else None


def _read_integer(least: int, most: int, text: bytes) -> int | None:
    if not _INTEGER.fullmatch(text) or (least == 0 and text.startswith(b"-")):
        return None
    if len(text) > _LONGEST_INTEGER:  # Python refuses thousands of digits, even zeros.
        text = b"-" * text.startswith(b"-") + text.lstrip(b"+-0")[:_LONGEST_INTEGER].rjust(1, b"0")
    number = int(text)
    return number if least <= number <= most else None


def _infer_to_number(x: Spec, out_type: DType) -> Spec:
    allowed = dtypes.INDICES | {dtypes.float32, dtypes.float64, dtypes.uint32, dtypes.uint64}
    if out_type not in allowed:
        raise TypeError(f"out_type is {out_type.name}, but must be {dtypes.describe(allowed)}")
    return Spec(out_type, x.shape)


def reader_of(dtype: DType) -> Callable[[bytes], Any]:
    """What gives the number that a text with no spaces around it spells, or else None."""
    if dtype.is_integer:
        return functools.partial(_read_integer, int(dtype.min), int(dtype.max))
    return _read_real


def _to_number(x: np.ndarray, out_type: DType) -> np.ndarray:
    read = reader_of(out_type)
    numbers = [read(text.strip()) for text in items_of(x)]
    if None in numbers:
        raise ValueError(f"cannot convert {x.flat[numbers.index(None)]!r:.80} to {out_type.name}")
    return np.array(numbers, out_type.numpy).reshape(x.shape)


TO_NUMBER = host_op(
    "StringToNumber", "string_tensor: string", _infer_to_number, _to_number, out_type=dtypes.float32
)


@dispatch.overloadable("flat")
def to_number(input: Any, out_type: Any = dtypes.float32, name: str | None = None) -> Tensor:
    """The number that each string spells. An integer must fit, and a float may overflow."""
    return apply(TO_NUMBER, input, name=name, out_type=dtypes.as_dtype(out_type))


def to_number_v1(
    string_tensor: Any = None,
    out_type: Any = dtypes.float32,
    name: str | None = None,
    input: Any = None,
) -> Tensor:
    """`to_number`, with TF1's name for the input too."""
    input = arguments.either("input", input, "string_tensor", string_tensor)
    return to_number(input, out_type, name)


def _infer_format(*inputs: Spec, template: str, placeholder: str, summarize: int) -> Spec:
    if (gaps := len(template.split(placeholder)) - 1) != len(inputs):
        raise ValueError(f"the template has {gaps} placeholders, for {len(inputs)} inputs")
    return Spec(dtypes.string, ())


def _format(*inputs: np.ndarray, template: str, placeholder: str, summarize: int) -> np.ndarray:
    texts = [*(tensor_text.edges(x, summarize) for x in inputs), ""]
    pieces = zip(template.split(placeholder), texts, strict=True)
    return np.array(attr_bytes("".join(before + text for before, text in pieces)), object)


FORMAT = host_op(
    "StringFormat",
    "inputs: list any",
    _infer_format,
    _format,
    template="%s",
    placeholder="%s",
    summarize=3,
)


@dispatch.overloadable("format")
def format(
    template: str, inputs: Any, placeholder: str = "{}", summarize: int = 3, name: str | None = None
) -> Tensor:
    """`template` with the text of a tensor for each placeholder, as `tf.print` would show it."""
    template, placeholder = as_attr(template), as_attr(placeholder)
    inputs = inputs if isinstance(inputs, (list, tuple)) else [inputs]
    if template.count(placeholder) != len(inputs):
        gaps = template.count(placeholder)
        raise ValueError(f"The template has {gaps} placeholders, for {len(inputs)} inputs.")
    texts = {"template": template, "placeholder": placeholder}
    return apply(FORMAT, inputs, name=name, summarize=summarize, **texts)
