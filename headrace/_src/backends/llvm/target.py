"""The processor that code is generated for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from headrace._src.compiler.tiling import Dot, Registers

_PAIRS, _SINGLES = Dot(np.int16, np.int16, 2), Dot(np.int16, np.int16, 1)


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
    def is_gpu(self) -> bool:
        return self.triple.startswith("nvptx")

    @property
    def registers(self) -> Registers:
        if not self.is_x86:
            return Registers(32, 16, self._dots())
        if self.has("avx512f"):
            return Registers(32, 64, self._dots("avx512vnni", "avx512bw"))
        if self.has("avx"):
            return Registers(16, 32, self._dots("avxvnni", "avx2"))
        return Registers(16, 16, (_PAIRS,))

    def _dots(self, for_bytes: str = "dotprod", for_pairs: str = "") -> tuple[Dot, ...]:
        """Given the features that they need in registers of the full width."""
        of_bytes = Dot(np.uint8 if self.is_x86 else np.int8, np.int8, 4)
        return (of_bytes,) * self.has(for_bytes) + (_PAIRS if self.has(for_pairs) else _SINGLES,)

    @property
    def function_attributes(self) -> str:
        if self.is_gpu:
            return "nounwind"
        # Without these, LLVM splits 512-bit vectors in two.
        bits = 8 * self.registers.bytes
        return f'nounwind "min-legal-vector-width"="{bits}" "prefer-vector-width"="{bits}"'
