"""The clock that a timed driver reads between its kernels.

A row of the table of times is two integers: nanoseconds, and calls. Row 0 holds the last reading in
place of a sum, so one reading ends a kernel's time and starts the next one's.
"""

from __future__ import annotations

import time

LAP = "headrace_lap"
"""`void (ptr times, i64 row)` adds the time since the last reading to a row, unless that is 0."""


def module_text() -> str:
    return f"""
declare i32 @clock_gettime(i32, ptr)

define void @{LAP}(ptr %times, i64 %row) nounwind {{
entry:
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time)
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  %last = load i64, ptr %times
  %lap = sub i64 %now, %last
  %sum.at = getelementptr [2 x i64], ptr %times, i64 %row, i64 0
  %calls.at = getelementptr [2 x i64], ptr %times, i64 %row, i64 1
  %sum = load i64, ptr %sum.at
  %calls = load i64, ptr %calls.at
  %sum.next = add i64 %sum, %lap
  %calls.next = add i64 %calls, 1
  store i64 %sum.next, ptr %sum.at
  store i64 %calls.next, ptr %calls.at
  store i64 %now, ptr %times
  ret void
}}
"""
