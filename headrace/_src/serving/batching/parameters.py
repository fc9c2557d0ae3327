"""How a model's requests are batched."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from headrace._src.core import errors
from headrace._src.formats.serving_config import BatchingParameters
from headrace._src.serving import config
from headrace._src.serving.servables import invalid

_MAX_THREADS = 1024


@dataclass(frozen=True, kw_only=True)
class BatchingOptions:
    """The fields of a batching parameters file. Sizes count rows."""

    max_batch_size: int = 1000
    batch_timeout_micros: int = 0
    max_enqueued_batches: int = 10
    num_batch_threads: int | None = None
    """By default, one for each core. This and the next are the batcher's, and not a model's."""
    thread_pool_name: str = "model_server_batch_threads"
    allowed_batch_sizes: Sequence[int] = ()
    pad_variable_length_inputs: bool = False
    enable_large_batch_splitting: bool = False
    max_execution_batch_size: int | None = None
    """With splitting, the size of a batch, if that is not `max_batch_size`."""

    def __post_init__(self) -> None:
        counts = "max_batch_size max_enqueued_batches num_batch_threads max_execution_batch_size"
        for name in counts.split():
            if (value := getattr(self, name)) is not None and value < 1:
                raise invalid(f"{name} must be positive, but is {value}.")
        if self.batch_timeout_micros < 0:
            raise invalid(f"batch_timeout_micros is negative: {self.batch_timeout_micros}.")
        if (self.num_batch_threads or 0) > _MAX_THREADS:
            raise invalid(f"num_batch_threads can be at most {_MAX_THREADS}.")
        if self.batch_size > self.max_batch_size:
            raise invalid("max_execution_batch_size must not be more than max_batch_size.")
        sizes = list(self.allowed_batch_sizes)
        if sizes and (sizes != sorted(set(sizes)) or sizes[0] < 1 or sizes[-1] != self.batch_size):
            problem = f"allowed_batch_sizes must increase, and end at {self.batch_size}"
            raise invalid(f"{problem}, the maximum, but is {sizes}.")

    @staticmethod
    def read(path: Any) -> BatchingOptions:
        fields = config.read_text_message(path, BatchingParameters).ListFields()
        given = {field.name: x.value if field.message_type else x for field, x in fields}
        given["allowed_batch_sizes"] = tuple(given.get("allowed_batch_sizes", ()))
        try:
            return BatchingOptions(**given)
        except errors.InvalidArgumentError as error:
            raise invalid(f"In {path}, {error.message}") from None

    @property
    def batch_size(self) -> int:
        """The most rows that run together."""
        if not self.enable_large_batch_splitting:
            return self.max_batch_size
        return self.max_execution_batch_size or self.max_batch_size

    def padded_size(self, rows: int) -> int:
        return next((size for size in self.allowed_batch_sizes if size >= rows), rows)
