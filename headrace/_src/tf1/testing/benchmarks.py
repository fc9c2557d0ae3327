"""`tf.test.Benchmark`: timing steps, and finding the methods that do."""

from __future__ import annotations

import inspect
import re
import statistics
import time
from collections.abc import Iterator
from typing import Any

from headrace._src.formats.config import ConfigProto


def run_matching(pattern: str) -> None:
    for kind in _subclasses(Benchmark):
        for name in dir(kind):
            full_name = f"{kind.__module__}.{kind.__name__}.{name}"
            if name.startswith("benchmark") and (pattern == "all" or re.search(pattern, full_name)):
                getattr(kind(), name)()


def _subclasses(kind: Any) -> Iterator[type]:
    for subclass in kind.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)


def benchmark_config() -> Any:
    """A ConfigProto for a benchmark's session."""
    return ConfigProto()


class Benchmark:
    """`main` runs the methods of subclasses whose names start with "benchmark"."""

    def __init__(self) -> None:
        pass

    def report_benchmark(
        self,
        iters: int | None = None,
        cpu_time: float | None = None,
        wall_time: float | None = None,
        throughput: float | None = None,
        extras: Any = None,
        name: str | None = None,
        metrics: Any = None,
    ) -> None:
        """Prints one line of results."""
        callers = (frame.function for frame in inspect.stack(0))
        name = name or next((x for x in callers if x.startswith("benchmark")), "unnamed")
        fields = {"iters": iters, "cpu_time": cpu_time, "wall_time": wall_time}
        fields |= {"throughput": throughput, "extras": extras, "metrics": metrics}
        given = " ".join(f"{key}={value}" for key, value in fields.items() if value is not None)
        print(f"Benchmark [{type(self).__name__}.{name}] {given}")

    def run_op_benchmark(
        self,
        sess: Any,
        op_or_tensor: Any,
        feed_dict: Any = None,
        burn_iters: int = 2,
        min_iters: int = 10,
        store_trace: bool = False,
        store_memory_usage: bool = True,
        name: str | None = None,
        extras: Any = None,
        mbs: float = 0,
    ) -> dict[str, Any]:
        """Reports, and returns, the median time of a step. Memory is not measured."""
        if store_trace:
            raise NotImplementedError("store_trace is not supported. Use `headrace profile`.")
        times = []
        for _ in range(burn_iters + min_iters):
            start = time.perf_counter()
            sess.run(op_or_tensor, feed_dict)
            times.append(time.perf_counter() - start)
        median = statistics.median(times[burn_iters:])
        results: dict[str, Any] = {"iters": min_iters, "wall_time": median, "name": name}
        results |= {"throughput": mbs / median, "extras": extras or {}}
        self.report_benchmark(**results)
        return results
