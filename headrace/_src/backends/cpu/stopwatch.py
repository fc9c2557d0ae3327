"""The clock that a timed driver reads between its kernels.

A row of the table of times is two integers: nanoseconds, and calls. Row 0 holds the last reading in
place of a sum, so one reading ends a kernel's time and starts the next one's.
"""

from __future__ import annotations

import time

LAP = "headrace_lap"
"""`void (ptr times, i64 row, i64 thread)` adds the time since the last reading to a row but 0.

Only the calling thread reads the clock, so the rows add up to the step's time. All count calls.
"""


def module_text() -> str:
    return f"""
declare i32 @clock_gettime(i32, ptr)

define void @{LAP}(ptr %times, i64 %row, i64 %thread) nounwind {{
entry:
  %time = alloca [2 x i64]
  %calls.at = getelementptr [2 x i64], ptr %times, i64 %row, i64 1
  atomicrmw add ptr %calls.at, i64 1 monotonic
  %is_caller = icmp eq i64 %thread, 0
  br i1 %is_caller, label %read, label %done
read:
  call i32 @clock_gettime(i32 {time.CLOCK_MONOTONIC}, ptr %time)
  %fraction.at = getelementptr i64, ptr %time, i64 1
  %seconds = load i64, ptr %time
  %fraction = load i64, ptr %fraction.at
  %whole = mul i64 %seconds, 1000000000
  %now = add i64 %whole, %fraction
  %last = load i64, ptr %times
  %lap = sub i64 %now, %last
  %sum.at = getelementptr [2 x i64], ptr %times, i64 %row, i64 0
  %sum = load i64, ptr %sum.at
  %sum.next = add i64 %sum, %lap
  store i64 %sum.next, ptr %sum.at
  store i64 %now, ptr %times
  br label %done
done:
  ret void
}}
"""
