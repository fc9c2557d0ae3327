"""The CPU that code is generated for."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from pathlib import Path

from headrace._src.compiler.tiling import Registers


@dataclass(frozen=True)
class Target:
    triple: str
    cpu: str
    features: str
    """LLVM's list, as in "+avx2,-avx512f"."""

    def has(self, feature: str) -> bool:
        return f"+{feature}" in self.features.split(",")

    @property
    def is_x86(self) -> bool:
        return self.triple.startswith("x86_64")

    @property
    def registers(self) -> Registers:
        if not self.is_x86:
            return Registers(32, 16)
        if self.has("avx512f"):
            return Registers(32, 64)
        return Registers(16, 32 if self.has("avx") else 16)

    @property
    def function_attributes(self) -> str:
        # Without these, LLVM splits 512-bit vectors in two.
        bits = 8 * self.registers.bytes
        return f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'


def usable_cores() -> int:
    """The cores that this process's affinity and its control group's quota allow."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
    return max(1, min(cores, _quota(Path("/sys/fs/cgroup")) or cores))


def _quota(root: Path) -> int | None:
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = map(int, " ".join((root / name).read_text() for name in names).split())
        except (OSError, ValueError):  # No such controller, or a quota of "max".
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return None
