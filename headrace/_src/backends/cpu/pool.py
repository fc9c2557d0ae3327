"""The thread pool's code (pool.ll), for this process or for an exported library."""

from __future__ import annotations

import string
from pathlib import Path

from headrace._src.backends.llvm.target import Target

HEADER_BYTES, SHARE_BYTES = 640, 128
"""A pool is a header and then a share for each thread, and is aligned as a share is."""
_SPINS = 8192
"""An idle worker spins for a few hundred microseconds, which spans the Python between two steps."""

# Subnormal numbers are flushed to zero on x86, as TensorFlow does: they can be a hundred times
# slower there, and an optimizer's decaying averages are full of them.
_X86 = """
declare void @llvm.x86.sse2.pause()
declare void @llvm.x86.sse.stmxcsr(ptr)
declare void @llvm.x86.sse.ldmxcsr(ptr)
define private void @pause() nounwind {
  call void @llvm.x86.sse2.pause()
  ret void
}
define private void @set_float_mode(i32 %mode) nounwind {
  %at = alloca i32
  store i32 %mode, ptr %at
  call void @llvm.x86.sse.ldmxcsr(ptr %at)
  ret void
}
define private i32 @flush_subnormals() nounwind {
  %at = alloca i32
  call void @llvm.x86.sse.stmxcsr(ptr %at)
  %previous = load i32, ptr %at
  %flushing = or i32 %previous, 32832
  call void @set_float_mode(i32 %flushing)
  ret i32 %previous
}
"""
# AArch64's `yield` takes no time on most cores, so its `isb` stands in for x86's `pause`.
_AARCH64_PAUSE = """
declare void @llvm.aarch64.isb(i32)
define private void @pause() nounwind {
  call void @llvm.aarch64.isb(i32 15)
  ret void
}
"""
_NO_PAUSE = "define private void @pause() nounwind { ret void }"
_NO_FLOAT_MODE = """
define private void @set_float_mode(i32 %mode) nounwind { ret void }
define private i32 @flush_subnormals() nounwind { ret i32 0 }
"""


def module_text(target: Target) -> str:
    pause = _AARCH64_PAUSE if target.triple.startswith(("aarch64", "arm64")) else _NO_PAUSE
    template = string.Template(Path(__file__).with_suffix(".ll").read_text())
    return template.substitute(
        platform=_X86 if target.is_x86 else pause + _NO_FLOAT_MODE, spins=_SPINS
    )
