"""Hashing strings into buckets, and fingerprints of any data."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph import dispatch
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments
from headrace._src.ops.families import host_op
from headrace._src.ops.strings import hash_functions
from headrace._src.ops.strings.elements import items_of
from headrace._src.ops.strings.hash_functions import farm_hash, hash_all


def _infer_buckets(x: Spec, num_buckets: int) -> Spec:
    if num_buckets < 1:
        raise ValueError(f"num_buckets must be positive, but is {num_buckets}")
    return Spec(dtypes.int64, x.shape)


def _buckets(function: hash_functions.Hash, x: np.ndarray, num_buckets: int) -> np.ndarray:
    return (hash_all(function, items_of(x)) % np.uint64(num_buckets)).reshape(x.shape)


def _bucket_op(op_type: str, argument: str, function: hash_functions.Hash) -> OpDef:
    kernel = functools.partial(_buckets, function)
    return host_op(op_type, f"{argument}: string", _infer_buckets, kernel)


def _infer_keyed_buckets(x: Spec, num_buckets: int, key: Sequence[int]) -> Spec:
    if len(key) != 2:
        raise ValueError(f"the key must be two integers, but is {list(key)}")
    return _infer_buckets(x, num_buckets)


def _keyed_buckets(x: np.ndarray, num_buckets: int, key: Sequence[int]) -> np.ndarray:
    return _buckets(functools.partial(hash_functions.sip_hash, key), x, num_buckets)


BUCKET = _bucket_op("StringToHashBucket", "string_tensor", hash_functions.murmur_hash)
BUCKET_FAST = _bucket_op("StringToHashBucketFast", "input", farm_hash)
BUCKET_STRONG = host_op(
    "StringToHashBucketStrong", "input: string", _infer_keyed_buckets, _keyed_buckets
)


@dispatch.overloadable("flat")
def to_hash_bucket(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    """Each string's MurmurHash modulo `num_buckets`."""
    return apply(BUCKET, input, name=name, num_buckets=int(num_buckets))


def to_hash_bucket_v1(
    string_tensor: Any = None, num_buckets: Any = None, name: str | None = None, input: Any = None
) -> Tensor:
    """`to_hash_bucket`, with TF1's name for the input too."""
    input = arguments.either("input", input, "string_tensor", string_tensor)
    return to_hash_bucket(input, num_buckets, name)


@dispatch.overloadable("flat")
def to_hash_bucket_fast(input: Any, num_buckets: int, name: str | None = None) -> Tensor:
    """Each string's FarmHash fingerprint modulo `num_buckets`."""
    return apply(BUCKET_FAST, input, name=name, num_buckets=int(num_buckets))


@dispatch.overloadable("flat")
def to_hash_bucket_strong(
    input: Any, num_buckets: int, key: Sequence[int], name: str | None = None
) -> Tensor:
    """Each string's SipHash modulo `num_buckets`. The key is two 64-bit integers."""
    key = tuple(map(int, key))
    return apply(BUCKET_STRONG, input, name=name, num_buckets=int(num_buckets), key=key)


def _infer_fingerprint(data: Spec, method: Spec) -> Spec:
    shapes.with_rank(method.shape, 0, "method")
    dims = shapes.with_rank_at_least(data.shape, 1, "data")
    return Spec(dtypes.uint8, (None if dims is None else dims[0], 8))


def _fingerprint(data: np.ndarray, method: np.ndarray) -> np.ndarray:
    if method.item() != b"farmhash64":
        raise ValueError(f"the method must be 'farmhash64', but is {method.item()!r}")
    if data.dtype == object:
        data = hash_all(farm_hash, items_of(data)).astype("<u8").reshape(data.shape)
        if data.size == len(data):  # A row of one string has that string's fingerprint.
            return data.reshape(-1, 1).view(np.uint8)
    rows = [data[at : at + 1].tobytes() for at in range(len(data))]
    return hash_all(farm_hash, rows).astype("<u8").reshape(-1, 1).view(np.uint8)


FINGERPRINT = define(
    OpDef(
        "Fingerprint",
        "data: T, method: string",
        _infer_fingerprint,
        _fingerprint,
        no_gradient,
        accepts=dtypes.NUMBERS | {dtypes.bool_, dtypes.string},
        compiles=False,
        moves_data=True,  # It needs the bytes of half-precision inputs as they are.
    )
)


def fingerprint(data: Any, method: Any = "farmhash64", name: str | None = None) -> Tensor:
    """Eight bytes for each row of `data`, which depend on its bytes and not on its shape."""
    return apply(FINGERPRINT, data, method, name=name)
