"""Resampling images, in code that serves every size.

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

from headrace._src.backends.cpu import executable
from headrace._src.backends.llvm import jit
from headrace._src.core import settings

_MOST_LANES = 16
_FEWEST_RESULTS = 4096
"""With fewer, NumPy is about as fast."""
_TYPES = {np.dtype(np.uint8): "i8", np.dtype(np.float32): "float"}
_LOOP = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4, *[ctypes.c_int64] * 5)
_DRIVER = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 10, *[ctypes.c_int64] * 6)

Table = tuple[np.ndarray, np.ndarray]
"""Sources and weights."""

_loaded: list[jit.Library] = []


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

# One image, a result row at a time, so that the two rows that it lies between stay in the cache.
# Those are rows 0 and 2 of %ring, by their parity, and rows 1 and 3 take what spills.
_BILINEAR = """
define void @resample(ptr %x, ptr %y, ptr %ring, ptr %row_sources, ptr %row_weights, ptr %sources,
                      ptr %weights, ptr %across, ptr %across_last, ptr %down, i64 %height,
                      i64 %width, i64 %channels, i64 %row_bytes, i64 %rows, i64 %columns) nounwind {
entry:
  %held = alloca [4 x i32]
  store <4 x i32> splat (i32 -1), ptr %held, align 4
  %places = alloca [2 x i32]
  %inner = mul i64 %columns, %channels
  %taps = shl i64 %rows, 1
  %bottom = sub i64 %height, 1
  br label %tap
tap:
  %t = phi i64 [0, %entry], [%t_next, %next]
  %source_at = getelementptr i32, ptr %row_sources, i64 %t
  %source = load i32, ptr %source_at
  %parity = and i32 %source, 1
  %place = shl i32 %parity, 1
  %side = and i64 %t, 1
  %place_at = getelementptr i32, ptr %places, i64 %side
  store i32 %place, ptr %place_at
  %held_at = getelementptr i32, ptr %held, i32 %place
  %present = load i32, ptr %held_at
  %is_there = icmp eq i32 %present, %source
  br i1 %is_there, label %ready, label %fetch
fetch:
  store i32 %source, ptr %held_at
  %row = zext i32 %source to i64
  %offset = mul i64 %row, %row_bytes
  %from = getelementptr i8, ptr %x, i64 %offset
  %slot = zext i32 %place to i64
  %slot_start = mul i64 %slot, %inner
  %into = getelementptr float, ptr %ring, i64 %slot_start
  %is_last = icmp eq i64 %row, %bottom
  %loop = select i1 %is_last, ptr %across_last, ptr %across
  call void %loop(ptr %from, ptr %into, ptr %sources, ptr %weights, i64 1, i64 %width,
                  i64 %channels, i64 %columns, i64 2)
  br label %ready
ready:
  %has_both = icmp eq i64 %side, 1
  br i1 %has_both, label %blend, label %next
blend:
  %i = lshr i64 %t, 1
  %start = mul i64 %i, %inner
  %out = getelementptr float, ptr %y, i64 %start
  %pair = getelementptr [2 x float], ptr %row_weights, i64 %i
  call void %down(ptr %ring, ptr %out, ptr %places, ptr %pair, i64 1, i64 4, i64 %inner, i64 1,
                  i64 2)
  br label %next
next:
  %t_next = add i64 %t, 1
  %more = icmp slt i64 %t_next, %taps
  br i1 %more, label %tap, label %done
done:
  ret void
}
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
def _address(text: str) -> int:
    """Two threads may both get here, and the code that either is given must stay loaded."""
    with jit.lock:
        _loaded.append(jit.link([text], jit.host_target(), ["resample"], {}))
        return _loaded[-1]["resample"]


@cache
def _loop(dtype: np.dtype[Any], step: int, interpolates: bool, may_spill: bool = False) -> int:
    """Its address. Four lanes are much faster than three, where the next row has room for one."""
    lanes = 4 if step == 3 and may_spill else step
    with jit.lock:
        attributes = jit.host_target().function_attributes
    return _address(module_text(_TYPES[dtype], step, lanes, interpolates, attributes))


def _pays(results: int) -> bool:
    return (
        results >= _FEWEST_RESULTS and settings.jit_mode() != "never" and executable.is_available()
    )


def _readable(x: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(x, None if x.dtype in _TYPES else np.float32)


def _checked(table: Table, length: int, interpolates: bool) -> Table:
    """Sources are clamped, as a gather's indices are."""
    sources, weights = table
    taps = sources.shape[1]
    if weights.shape != sources.shape or not (length and (taps == 2 if interpolates else taps)):
        raise ValueError("the table of taps does not fit the image")
    sources = np.minimum(sources, length - 1, dtype=np.uint32, casting="unsafe", order="C")
    return sources, np.ascontiguousarray(weights, np.float32)


def weighted_sum(x: np.ndarray, table: Table, axis: int) -> np.ndarray | None:
    """The float32 result of a table of taps, or None if it is better left to NumPy."""
    outer, length, inner = math.prod(x.shape[:axis]), x.shape[axis], math.prod(x.shape[axis + 1 :])
    count, taps = table[0].shape
    if not _pays(outer * count * inner):
        return None
    x, table = _readable(x), _checked(table, length, False)
    result = np.empty((*x.shape[:axis], count, *x.shape[axis + 1 :]), np.float32)
    source, target, *taps_at = (a.ctypes.data for a in (x, result, *table))
    for planes, may_spill in ((outer - 1, True), (1, False)):
        if planes:
            loop = _LOOP(_loop(x.dtype, min(inner, _MOST_LANES), False, may_spill))
            loop(source, target, *taps_at, planes, length, inner, count, taps)
        source += planes * length * inner * x.itemsize
        target += planes * count * inner * result.itemsize
    return result


def interpolate(x: np.ndarray, rows: Table, columns: Table) -> np.ndarray | None:
    """Likewise for a batch of images, and tables of two neighbours."""
    (batch, height, width, channels), size = x.shape, (len(rows[0]), len(columns[0]))
    if not _pays(batch * math.prod(size) * channels):
        return None
    x, result = _readable(x), np.empty((batch, *size, channels), np.float32)
    ring = np.zeros((4, size[1], channels), np.float32)
    arrays = x, result, ring, *_checked(rows, height, True), *_checked(columns, width, True)
    source, target, *others = (array.ctypes.data for array in arrays)
    loops = [_loop(x.dtype, min(channels, _MOST_LANES), True, spills) for spills in (True, False)]
    loops.append(_loop(result.dtype, min(size[1] * channels, _MOST_LANES), True))
    sizes = height, width, channels, width * channels * x.itemsize, *size
    driver = _DRIVER(_address(_BILINEAR))
    for n in range(batch):
        images = source + n * x.nbytes // batch, target + n * result.nbytes // batch
        driver(*images, *others, *loops, *sizes)
    return result
