"""Eager tensors to and from DLPack capsules."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from headrace._src.graph.eager_tensor import EagerTensor, eager_tensor
from headrace._src.graph.tensor import Tensor

_CPU = (1, 0)


@dataclass
class _Exporter:
    """NumPy takes objects that give a capsule, and not capsules."""

    capsule: Any

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return _CPU


def to_dlpack(tf_tensor: Any) -> Any:
    """A capsule with a copy of an eager tensor's value."""
    if not isinstance(tf_tensor, EagerTensor):
        raise TypeError(f"Only an eager tensor can be exported, but got {tf_tensor!r}.")
    return tf_tensor.__dlpack__()


def from_dlpack(dlcapsule: Any) -> Tensor:
    """An eager tensor with a copy of what a capsule, or an object that exports one, holds."""
    source = dlcapsule if hasattr(dlcapsule, "__dlpack__") else _Exporter(dlcapsule)
    return eager_tensor(np.array(np.from_dlpack(source), order="C"))
