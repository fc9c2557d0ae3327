"""The results of evaluations, which are kept as summaries in event files."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from headrace._src.formats import files, tensors
from headrace._src.formats.event_files import summary_iterator
from headrace._src.formats.events import Summary
from headrace._src.frontend.logs import get_logger
from headrace._src.summary.file_writer import FileWriterCache


def record(folder: str, results: Mapping[str, Any]) -> None:
    step, summary = int(results["global_step"]), Summary()
    line = ", ".join(f"{k} = {v!s}" for k, v in sorted(results.items()) if not isinstance(v, bytes))
    get_logger().info("Saving dict for global step %d: %s", step, line)
    for name, value in results.items():
        if isinstance(value, numbers.Real) and name != "global_step":
            summary.value.add(tag=name, simple_value=float(value))
        elif isinstance(value, np.ndarray):
            tensors.to_proto(value, summary.value.add(tag=name).tensor)
        elif isinstance(value, bytes):
            _add_serialised(summary, name, value)
    writer = FileWriterCache.get(folder)
    writer.add_summary(summary, step)
    writer.flush()


def _add_serialised(summary: Any, name: str, value: bytes) -> None:
    """A metric may be a summary, such as a picture of the predictions."""
    try:
        parts = Summary.FromString(value).value
    except DecodeError:
        get_logger().warning("The metric %r is text, and so gets no summary.", name)
        return
    for number, part in enumerate(parts):
        part.tag = f"{name}/{number}"
    summary.value.extend(parts)


def read(pattern: str) -> dict[int, dict[str, float]]:
    """The scalar results in the event files that match, by global step, in its order."""
    found: dict[int, dict[str, float]] = {}
    for path in sorted(files.glob(pattern)):
        for event in summary_iterator(path):
            for value in event.summary.value:
                if value.HasField("simple_value"):
                    found.setdefault(event.step, {})[value.tag] = value.simple_value
    return dict(sorted(found.items()))


def read_eval_metrics(eval_dir: Any) -> dict[int, dict[str, float]]:
    """What the evaluations in a folder gave, by global step."""
    return read(f"{files.escape(eval_dir)}/events.out.tfevents.*")
