"""Running a model before its first request, so that none has to wait for the compiler."""

from __future__ import annotations

import itertools
import os
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from typing import Any

from google.protobuf.message import DecodeError

from headrace._src.formats import files, records
from headrace._src.formats.serving_apis import PredictionLog
from headrace._src.saving.saved_models import constants
from headrace._src.serving import request_values
from headrace._src.serving.futures import result_of
from headrace._src.serving.models import DEFAULT_SIGNATURE, Model
from headrace._src.serving.servables import invalid

REQUESTS_FILE = "assets.extra/tf_serving_warmup_requests"
MAX_RECORDS = 1000
_SPARE_SECONDS = 0.5
"""Signatures other than the default are prepared until this long has passed."""


def warm_up(model: Model, path: str, iterations: int = 1, batch_sizes: Sequence[int] = ()) -> None:
    """Replays the requests in the model's folder, or with none, goes by its signatures."""
    logs = _read_logs(os.path.join(path, REQUESTS_FILE))
    with model.warming_up():
        for log in logs:
            for _ in range(max(iterations, 1)):
                _replay(model, log)
        if batch_sizes or not logs:
            _prepare(model, batch_sizes or [1])


def _prepare(model: Model, batch_sizes: Sequence[int]) -> None:
    due = time.monotonic() + _SPARE_SECONDS
    for name in sorted(model.signatures, key=lambda name: name != DEFAULT_SIGNATURE):
        for rows in batch_sizes:
            model.signatures[name].prepare(rows)
        if time.monotonic() > due:
            return


def _read_logs(path: str) -> list[Any]:
    if not files.exists(path):
        return []
    found: Any = records.tf_record_iterator(path)
    with closing(found):
        serialized = list(itertools.islice(found, MAX_RECORDS + 1))
    if len(serialized) > MAX_RECORDS:
        raise invalid(f"Number of warmup records exceeds the maximum ({MAX_RECORDS}) at {path}")
    try:
        return list(map(PredictionLog.FromString, serialized))
    except DecodeError:
        raise invalid(f"Failed to parse a warmup record of {path} as a PredictionLog") from None


def _replay(model: Model, log: Any) -> None:
    if (kind := log.WhichOneof("log_type")) is None:
        raise invalid("Unsupported log_type for warmup: a record has no request.")
    request = getattr(log, kind).request
    if kind == "predict_log":
        inputs = request_values.read_inputs(request.inputs)
        result_of(model.predict(inputs, request.model_spec.signature_name, request.output_filter))
        return
    for method, spec in _tasks(kind, request):
        if method not in (constants.CLASSIFY_METHOD_NAME, constants.REGRESS_METHOD_NAME):
            raise invalid(f"Unsupported signature method_name in a warmup record: {method}")
        run = model.classify if method == constants.CLASSIFY_METHOD_NAME else model.regress
        result_of(run(request_values.read_examples(request.input), spec.signature_name))


def _tasks(kind: str, request: Any) -> Iterator[tuple[str, Any]]:
    if kind == "multi_inference_log":
        yield from ((task.method_name, task.model_spec) for task in request.tasks)
    elif kind == "classify_log":
        yield constants.CLASSIFY_METHOD_NAME, request.model_spec
    else:
        yield constants.REGRESS_METHOD_NAME, request.model_spec
