"""The bodies of predict, classify and regress replies."""

from __future__ import annotations

import array
import base64
import functools
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.serving.models import Classification
from headrace._src.serving.servables import invalid

encode = msgspec.json.Encoder().encode

_PIECE = 1 << 14
"""A larger tensor is written in pieces, between which other threads get the GIL."""
_FEW = 48
"""So many floats are quicker to write one by one."""
_SPECIALS = {b"nan": b"NaN", b"inf": b"Infinity", b"-inf": b"-Infinity"}
_POINT, _EXPONENT = b".e"
_FULL_PRECISION = {"f": b"%.9g", "d": b"%.17g"}
_POWERS_OF_TEN = 10.0 ** np.arange(10)
_DECADES = np.array([float(f"1e{exponent}") for exponent in range(-4, 6)])


def rows(outputs: Mapping[str, np.ndarray]) -> bytes:
    if len(outputs) == 1:
        [(name, tensor)] = outputs.items()
        if tensor.ndim:
            return b'{"predictions":%b}' % _text(name, tensor)
    firsts = {x.shape[:1] for x in outputs.values()}
    if () in firsts or len(firsts) > 1:
        shapes = {name: list(x.shape) for name, x in outputs.items()}
        raise invalid(
            f"The outputs {shapes} have no first dimension in common, so they cannot be split "
            "into rows. Send 'inputs' in place of 'instances'."
        )
    return b'{"predictions":[%b]}' % b",".join(_named_rows(outputs))


def _named_rows(outputs: Mapping[str, np.ndarray]) -> list[bytes]:
    count = min(map(len, outputs.values()), default=0)
    step = count * _PIECE // max(sum(x.size for x in outputs.values()), count, 1)
    if step < 1:
        return [_object({name: x[at, ...] for name, x in outputs.items()}) for at in range(count)]
    texts = []
    for at in range(0, count, step):
        parts = zip(*(_nested(name, x[at : at + step]) for name, x in outputs.items()), strict=True)
        texts.append(encode([dict(zip(outputs, row, strict=True)) for row in parts])[1:-1])
    return texts


def columns(outputs: Mapping[str, np.ndarray]) -> bytes:
    if len(outputs) == 1:
        [(name, tensor)] = outputs.items()
        return b'{"outputs":%b}' % _text(name, tensor)
    return b'{"outputs":%b}' % _object(outputs)


def classifications(result: Classification) -> bytes:
    pairs = np.stack([_printable("", x) for x in result.filled()], axis=-1)
    return encode({"results": pairs.tolist()})


def regressions(values: np.ndarray) -> bytes:
    return b'{"results":%b}' % _text("", values)


def _object(tensors: Mapping[str, np.ndarray]) -> bytes:
    return encode({name: msgspec.Raw(_text(name, x)) for name, x in tensors.items()})


def _text(name: str, tensor: np.ndarray) -> bytes:
    if 0 < tensor.size <= _FEW and (typecode := tensor.dtype.char) in _FULL_PRECISION:
        return _template(tensor.shape) % tuple(_float_texts(tensor.ravel().tolist(), typecode))
    if tensor.size <= _PIECE:
        return encode(_nested(name, tensor))
    if step := len(tensor) * _PIECE // tensor.size:
        parts = [_text(name, tensor[at : at + step])[1:-1] for at in range(0, len(tensor), step)]
    else:
        parts = [_text(name, row) for row in tensor]
    return b"[%b]" % b",".join(parts)


@functools.lru_cache(256)
def _template(shape: tuple[int, ...]) -> bytes:
    return b"[%b]" % b",".join([_template(shape[1:])] * shape[0]) if shape else b"%b"


def _nested(name: str, tensor: np.ndarray) -> Any:
    return _printable(name, tensor).tolist()


def _printable(name: str, tensor: np.ndarray) -> np.ndarray:
    """An array of what the encoder writes as we want it."""
    kind = tensor.dtype.kind
    if kind in "biu":
        return tensor
    if kind in "OSU":
        items = _objects([_string(x, name.endswith("_bytes")) for x in tensor.ravel().tolist()])
    elif tensor.dtype.char == "d" or (tensor.dtype.char == "f" and tensor.size <= _FEW):
        items = _floats_singly(tensor.ravel())
    elif dtypes.as_dtype(tensor.dtype).is_floating:
        items = _floats_together(tensor.ravel().astype(np.float32))
    else:
        problem = f"The output {name!r} is {tensor.dtype}, which JSON cannot carry. Use gRPC."
        raise errors.UnimplementedError(None, None, problem)
    return items.reshape(tensor.shape)


def _objects(items: list[Any]) -> np.ndarray:
    return np.fromiter(items, object, len(items))


def _string(value: bytes | str, is_binary: bool) -> Any:
    data = value.encode() if isinstance(value, str) else value
    if not is_binary:
        try:
            return data.decode()
        except UnicodeDecodeError:  # JSON has no other way to say these bytes.
            pass
    return {"b64": base64.b64encode(data).decode()}


def _floats_singly(values: np.ndarray) -> np.ndarray:
    return _objects(list(map(msgspec.Raw, _float_texts(values.tolist(), values.dtype.char))))


def _float_texts(values: list[float], typecode: str) -> list[bytes]:
    """Six digits if they give the same value back, and otherwise all of them."""
    short = (b"%g " * len(values) % tuple(values)).split()
    full, texts = _FULL_PRECISION[typecode], []
    read_back = array.array(typecode, map(float, short))
    for value, text, back in zip(values, short, read_back, strict=True):
        text = text if back == value else full % value
        if _POINT not in text and _EXPONENT not in text:
            text = _SPECIALS.get(text) or text + b".0"
        texts.append(text)
    return texts


def _floats_together(values: np.ndarray) -> np.ndarray:
    """The same text for float32, several times sooner.

    Rounded to six or nine digits as a double, a value is printed by the encoder with just those
    digits. That holds where "%g" uses no exponent, and there the scaling is exact too.
    """
    sizes = np.abs(values)
    is_plain = (sizes > 1e-4) & (sizes < 999_999) | (sizes == 0)
    plain = np.where(is_plain, values, 0).astype(np.float64)
    scale = _POWERS_OF_TEN[-np.maximum(np.searchsorted(_DECADES, np.abs(plain), "right"), 1)]
    short, full = (np.rint(plain * factor) / factor for factor in (scale, scale * 1000))
    items = np.where(short.astype(np.float32) == plain, short, full).astype(object)
    items[~is_plain] = _floats_singly(values[~is_plain])
    return items
