"""Strategies for `replica_device_setter`, which choose a parameter server for each variable."""

from __future__ import annotations

import hashlib
from typing import Any

from headrace._src.core import shapes


class GreedyLoadBalancingStrategy:
    """Chooses the task with the least load so far, by `load_fn(op)`."""

    def __init__(self, num_tasks: int, load_fn: Any) -> None:
        self._loads, self._load_fn = [0] * num_tasks, load_fn

    def __call__(self, op: Any) -> int:
        task = self._loads.index(min(self._loads))
        self._loads[task] += self._load_fn(op)
        return task


class RandomStrategy:
    """Chooses by a hash of the op's name, so that all workers choose alike."""

    def __init__(self, num_ps_tasks: int, seed: int = 0) -> None:
        self._count, self._seed = num_ps_tasks, seed

    def __call__(self, op: Any) -> int:
        digest = hashlib.sha1(f"{op.name}_{self._seed}".encode()).digest()
        return int.from_bytes(digest) % self._count


def byte_size_load_fn(op: Any) -> int:
    """How many bytes a variable has."""
    spec = op.outputs[0].spec.content if len(op.outputs) == 1 else None
    if spec is None or (count := shapes.size(spec.shape)) is None:
        raise ValueError(f"{op.name} must have one output, of a known shape.")
    return count * spec.dtype.size
