"""Counts and latencies, under TensorFlow Serving's names.

Recording adds to plain lists, since prometheus_client's own metrics take locks and would cost more
than running a small model does. That library writes them out when they are scraped.
"""

from __future__ import annotations

import itertools
from bisect import bisect_left
from collections.abc import Callable, Collection, Iterator
from typing import Any

from headrace._src.core import errors

_PREFIX = ":tensorflow:serving:"
_MICROSECONDS = [10 * 1.8**n for n in range(33)]
_COUNTS = [2.0**n for n in range(15)]
_MAX_SERIES = 10_000
_UNKNOWN_MODEL = "(unknown)"
"""The label for every name that is not configured, so that clients cannot add series."""


class _Histogram:
    def __init__(self, name: str, what: str, bounds: list[float], *labels: str) -> None:
        self.name, self.what, self.bounds, self.labels = _PREFIX + name, what, bounds, labels
        self.series: dict[tuple[str, ...], list[float]] = {}
        """The count of each bucket, then of what is beyond them, then the sum."""

    def add(self, labels: tuple[str, ...], value: float) -> None:
        counts = self.series.get(labels)
        if counts is None:
            if len(self.series) >= _MAX_SERIES:
                return
            counts = self.series.setdefault(labels, [0] * (len(self.bounds) + 2))
        counts[bisect_left(self.bounds, value)] += 1
        counts[-1] += value


class Metrics:
    def __init__(self) -> None:
        self._models: set[str] = set()
        self._requests: dict[tuple[str, int], list[int]] = {}
        self._latency = _Histogram(
            "request_latency", "Microseconds", _MICROSECONDS, "model_name", "API", "entrypoint"
        )
        self._runtime = _Histogram(
            "runtime_latency", "Microseconds", _MICROSECONDS, "model_name", "API", "runtime"
        )
        self._examples = _Histogram("request_example_counts", "Examples", _COUNTS, "model")
        self._warmup = _Histogram(
            "model_warmup_latency", "Microseconds", _MICROSECONDS, "model_path", "status"
        )
        self._queuing = _Histogram(
            "batching_session:queuing_latency", "Microseconds", _MICROSECONDS, "thread_pool_name"
        )

    def set_models(self, names: Collection[str]) -> None:
        """Names the models that get series of their own, and drops those of any others."""
        kept = self._models = {*names, _UNKNOWN_MODEL}
        tables: Any = self._requests, self._latency.series, self._runtime.series
        for table in (*tables, self._examples.series):
            for key in [key for key in list(table) if key[0] not in kept]:
                del table[key]

    def record_request(
        self, model: str, api: str, entrypoint: str, code: int, seconds: float, examples: int = 0
    ) -> None:
        """`api` is such as "Predict", `entrypoint` "REST" or "GRPC", and `code` errors.OK if OK."""
        if code == errors.OK:
            self._models.add(model)  # It may be from a source of one's own, and not in the config.
        elif model not in self._models:
            model = _UNKNOWN_MODEL
        count = self._requests.get((model, code)) or self._requests.setdefault((model, code), [0])
        count[0] += 1
        if code == errors.OK:
            self._latency.add((model, api, entrypoint), seconds * 1e6)
        if examples:
            self._examples.add((model,), examples)

    def runtime_recorder(self, model: str) -> Callable[[str, float], None]:
        add = self._runtime.add
        return lambda api, seconds: add((model, api, "headrace"), seconds * 1e6)

    def record_warmup(self, base_path: str, code: int, seconds: float) -> None:
        self._warmup.add((base_path, errors.CODE_NAMES[code]), seconds * 1e6)

    def record_queuing(self, pool: str, seconds: float) -> None:
        self._queuing.add((pool,), seconds * 1e6)

    def summary(self, model: str) -> dict[str, Any]:
        """A model's `requests` and `errors`, and `mean_ms`, `p50_ms` and `p99_ms` or None."""
        counts = {code: x[0] for (name, code), x in list(self._requests.items()) if name == model}
        series = [x for labels, x in list(self._latency.series.items()) if labels[0] == model]
        *buckets, total = [sum(column) for column in zip(*series, strict=True)] or [0]
        timed = sum(buckets)
        return {
            "requests": sum(counts.values()),
            "errors": sum(counts.values()) - counts.get(errors.OK, 0),
            "mean_ms": total / timed / 1000 if timed else None,
            "p50_ms": _quantile(buckets, 0.5) / 1000 if timed else None,
            "p99_ms": _quantile(buckets, 0.99) / 1000 if timed else None,
        }

    def collect(self) -> Iterator[Any]:
        """Makes this a collector, which a prometheus_client registry of one's own can take."""
        from prometheus_client import core  # noqa: PLC0415 - It is in an extra, and slow to import.

        # A counter would have "_total" added to its name.
        requests = core.UnknownMetricFamily(
            _PREFIX + "request_count", "Requests", labels=["model_name", "status"]
        )
        for (model, code), (count,) in list(self._requests.items()):
            requests.add_metric([model, errors.CODE_NAMES.get(code, "UNKNOWN")], count)
        yield requests
        for each in (self._latency, self._runtime, self._examples, self._warmup, self._queuing):
            family = core.HistogramMetricFamily(each.name, each.what, labels=each.labels)
            bounds = [*(f"{bound:g}" for bound in each.bounds), "+Inf"]
            for labels, (*counts, total) in list(each.series.items()):
                buckets = zip(bounds, itertools.accumulate(counts), strict=True)
                family.add_metric(labels, list(buckets), total)
            yield family

    def exposition(self) -> bytes:
        """Prometheus's text format, whose content type is "text/plain; version=0.0.4"."""
        from prometheus_client import generate_latest  # noqa: PLC0415

        return generate_latest(self)


def _quantile(buckets: list[float], fraction: float) -> float:
    """Interpolated within the bucket that it falls in."""
    below = [0, *itertools.accumulate(buckets)]
    rank = fraction * below[-1]
    index = bisect_left(below, rank) - 1
    low, high = [0, *_MICROSECONDS, _MICROSECONDS[-1]][index : index + 2]
    return low + (high - low) * (rank - below[index]) / buckets[index]
