"""The processor that code is generated for."""

from __future__ import annotations

from dataclasses import dataclass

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
