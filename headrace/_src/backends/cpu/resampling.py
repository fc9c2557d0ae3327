"""Resampling along one axis, in code that serves every size.

A step is compiled for its shapes, which does not pay where each image has another. These loops do
the arithmetic of `ops/images/resampling.py` in the same order, and so give the same bits.
"""

from __future__ import annotations

import ctypes
import math
import re
from functools import cache
from typing import Any

import numpy as np

from headrace._src.backends.cpu import executable, jit
from headrace._src.core import settings

_MOST_LANES = 16
_FEWEST_RESULTS = 4096
"""With fewer, NumPy is about as fast."""
_TYPES = {np.dtype(np.uint8): "i8", np.dtype(np.float32): "float"}
_SIGNATURE = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 5)

# The input is [outer, length, inner], and the result [outer, count, inner]. The last block of lanes
# overlaps the one before it, so that none reaches past a row.
_LOOPS = """
define void @resample(ptr %x, ptr %y, ptr %sources, ptr %weights, i64 %outer, i64 %length,
                      i64 %given_inner, i64 %count, i64 %given_taps) {attributes} {{
entry:
  %last = sub i64 %inner, {step}
  br label %plane
plane:
  %o = phi i64 [0, %entry], [%o_next, %plane_end]
  %in_row = mul i64 %o, %length
  %in_start = mul i64 %in_row, %inner
  %in_plane = getelementptr {type}, ptr %x, i64 %in_start
  %out_row = mul i64 %o, %count
  br label %row
row:
  %i = phi i64 [0, %plane], [%i_next, %row_end]
  %first = mul i64 %i, %taps
  %out_index = add i64 %out_row, %i
  %out_start = mul i64 %out_index, %inner
  br label %block
block:
  %b = phi i64 [0, %row], [%b_next, %block_end]
  %is_past = icmp sgt i64 %b, %last
  %at = select i1 %is_past, i64 %last, i64 %b
{combine}
block_end:
  %out_at = add i64 %out_start, %at
  %out = getelementptr float, ptr %y, i64 %out_at
  store {floats} %result, ptr %out, align 4
  %b_next = add i64 %b, {lanes}
  %more_blocks = icmp slt i64 %b_next, %inner
  br i1 %more_blocks, label %block, label %row_end
row_end:
  %i_next = add i64 %i, 1
  %more_rows = icmp slt i64 %i_next, %count
  br i1 %more_rows, label %row, label %plane_end
plane_end:
  %o_next = add i64 %o, 1
  %more_planes = icmp slt i64 %o_next, %outer
  br i1 %more_planes, label %plane, label %done
done:
  ret void
}}
"""
_TAP = """
  %{n}_source_at = getelementptr i32, ptr %sources, i64 {tap}
  %{n}_narrow = load i32, ptr %{n}_source_at
  %{n}_source = zext i32 %{n}_narrow to i64
  %{n}_start = mul i64 %{n}_source, %inner
  %{n}_index = add i64 %{n}_start, %at
  %{n}_at = getelementptr {type}, ptr %in_plane, i64 %{n}_index
  %{n}_stored = load <{lanes} x {type}>, ptr %{n}_at, align 1
  %{n} = {widen} <{lanes} x {type}> %{n}_stored to {floats}
  %{n}_weight_at = getelementptr float, ptr %weights, i64 {tap}
  %{n}_scalar = load float, ptr %{n}_weight_at
  %{n}_lane = insertelement {floats} poison, float %{n}_scalar, i32 0
  %{n}_weight = shufflevector {floats} %{n}_lane, {floats} poison, <{lanes} x i32> zeroinitializer
"""
_INTERPOLATION = """
  %second = add i64 %first, 1
{first}{second}
  %gap = fsub {floats} %q, %p
  %part = fmul {floats} %gap, %q_weight
  %result = fadd {floats} %part, %p
  br label %block_end
"""
_WEIGHTED_SUM = """
  %end = add i64 %first, %taps
  br label %tap
tap:
  %k = phi i64 [%first, %block], [%k_next, %tap]
  %total = phi {floats} [splat (float -0.0), %block], [%result, %tap]
{any}
  %term = fmul {floats} %p, %p_weight
  %result = fadd {floats} %total, %term
  %k_next = add i64 %k, 1
  %more_taps = icmp slt i64 %k_next, %end
  br i1 %more_taps, label %tap, label %block_end
"""


def module_text(element: str, step: int, lanes: int, interpolates: bool, attributes: str) -> str:
    """A block has `step` numbers. With more `lanes`, it reads and writes beyond them."""
    words = {"type": element, "lanes": lanes, "floats": f"<{lanes} x float>"}
    words["widen"] = "bitcast" if element == "float" else "uitofp"
    places = {"first": ("p", "%first"), "second": ("q", "%second"), "any": ("p", "%k")}
    taps = {key: _TAP.format(n=n, tap=tap, **words) for key, (n, tap) in places.items()}
    combine = (_INTERPOLATION if interpolates else _WEIGHTED_SUM).format(**taps, **words)
    text = _LOOPS.format(combine=combine, step=step, attributes=attributes, **words)
    # No pass will fold constants, so what is known is written in.
    known = {"inner": "%given_inner", "taps": "2" if interpolates else "%given_taps"}
    if step < _MOST_LANES:
        known |= {"inner": str(step), "b": "0", "at": "0", "more_blocks": "false"}
    for name, value in known.items():
        text = re.sub(rf"%{name}\b", value, re.sub(rf"  %{name} = .*\n", "", text))
    return text


@cache
def _loops(
    element: str, step: int, lanes: int, interpolates: bool
) -> tuple[Any, jit.Library] | None:
    if not executable.is_available():
        return None
    with jit.lock:
        target = jit.host_target()
        text = module_text(element, step, lanes, interpolates, target.function_attributes)
        library = jit.link([text], target, ["resample"], {})
    return _SIGNATURE(library["resample"]), library


def along_axis(
    x: np.ndarray, sources: np.ndarray, weights: np.ndarray, axis: int, interpolates: bool
) -> np.ndarray | None:
    """The float32 result of a table of taps, or None if it is better left to NumPy."""
    outer, length, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    count, taps = sources.shape
    if outer * count * inner < _FEWEST_RESULTS or settings.jit_mode() == "never":
        return None
    if weights.shape != sources.shape or not (taps == 2 if interpolates else taps) or not length:
        raise ValueError("the table of taps does not fit the image")
    x = np.ascontiguousarray(x, None if x.dtype in _TYPES else np.float32)
    step = min(inner, _MOST_LANES)
    result = np.empty((*x.shape[:axis], count, *x.shape[axis + 1 :]), np.float32)
    # Sources are clamped, as a gather's indices are.
    tables = (
        np.minimum(sources, length - 1, dtype=np.uint32, casting="unsafe", order="C"),
        np.ascontiguousarray(weights, np.float32),
    )
    source, target, *taps_at = (a.ctypes.data for a in (x, result, *tables))
    # Four lanes are much faster than three, and spill only into the plane that is done next.
    for planes, lanes in [(outer - 1, 4), (1, 3)] if step == 3 else [(outer, step)]:
        if (loops := _loops(_TYPES[x.dtype], step, lanes, interpolates)) is None:
            return None
        if planes:
            loops[0](source, target, *taps_at, planes, length, inner, count, taps)
        source += planes * length * inner * x.itemsize
        target += planes * count * inner * result.itemsize
    return result
