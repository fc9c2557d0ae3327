"""Writing a sample of a model's requests as PredictionLogs, which can serve as a warm-up file."""

from __future__ import annotations

import os
import random
import threading
import time
from typing import Any

from headrace._src.core import errors
from headrace._src.formats import records, tensors
from headrace._src.formats.serving_apis import PredictionLog
from headrace._src.serving.manager import log
from headrace._src.serving.signatures import Arrays


class RequestLog:
    """The file is made at the first request that is drawn."""

    def __init__(self, name: str, config: Any) -> None:
        self.config, self._name = config, name
        self._random = random.Random()
        self._rate = config.sampling_config.sampling_rate
        self._writer: records.TFRecordWriter | None = None
        self._lock = threading.Lock()

    def add(self, api: str, signature_name: str, inputs: Arrays) -> None:
        if self._random.random() >= self._rate:
            return
        record = self._record(api, signature_name, inputs).SerializeToString()
        with self._lock:
            try:
                if self._rate:
                    self._writer = self._writer or records.TFRecordWriter(self._new_path())
                    self._writer.write(record)
                    self._writer.flush()
            except errors.OpError as error:
                log.error("Requests to %s will no longer be logged: %s", self._name, error)
                self._rate = 0

    def close(self) -> None:
        with self._lock:
            self._rate = 0
            if self._writer:
                self._writer.close()

    def _new_path(self) -> str:
        prefix = self.config.log_collector_config.filename_prefix
        return f"{prefix}-{time.time_ns()}-{os.getpid()}.tfrecord"

    def _record(self, api: str, signature_name: str, inputs: Arrays) -> Any:
        record = PredictionLog()
        record.log_metadata.timestamp_secs = int(time.time())
        request = getattr(record, f"{api.lower()}_log").request
        request.model_spec.name, request.model_spec.signature_name = self._name, signature_name
        for key, array in inputs.items():
            if api == "Predict":
                tensors.to_proto(array, request.inputs[key])
            else:
                for example in array.tolist():
                    request.input.example_list.examples.add().ParseFromString(example)
        return record
