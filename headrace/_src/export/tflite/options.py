"""The options of `tf.lite.TFLiteConverter` that are objects of their own."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable
from typing import Any


class _Named(enum.Enum):
    @staticmethod
    def _generate_next_value_(name: str, *_: Any) -> str:
        return name

    def __str__(self) -> str:
        return self.name


class Optimize(_Named):
    """The first three all ask for quantization."""

    DEFAULT = enum.auto()
    OPTIMIZE_FOR_SIZE = enum.auto()
    OPTIMIZE_FOR_LATENCY = enum.auto()
    EXPERIMENTAL_SPARSITY = enum.auto()


class OpsSet(_Named):
    """The kinds of operator that a converted model may use."""

    TFLITE_BUILTINS = enum.auto()
    SELECT_TF_OPS = enum.auto()
    TFLITE_BUILTINS_INT8 = enum.auto()
    EXPERIMENTAL_TFLITE_BUILTINS_ACTIVATIONS_INT16_WEIGHTS_INT8 = enum.auto()
    EXPERIMENTAL_STABLEHLO_OPS = enum.auto()


class TargetSpec:
    """What the device that runs the model has."""

    def __init__(
        self,
        supported_ops: Iterable[OpsSet] | None = None,
        supported_types: Iterable[Any] | None = None,
        experimental_select_user_tf_ops: Iterable[str] | None = None,
        experimental_supported_backends: Iterable[str] | None = None,
    ) -> None:
        self.supported_ops = {OpsSet.TFLITE_BUILTINS} if supported_ops is None else supported_ops
        self.supported_types = set() if supported_types is None else supported_types
        self.experimental_select_user_tf_ops = experimental_select_user_tf_ops or set()
        self.experimental_supported_backends = experimental_supported_backends


class RepresentativeDataset:
    """`input_gen()` gives the samples that activations are calibrated on."""

    def __init__(self, input_gen: Callable[[], Iterable[Any]]) -> None:
        self.input_gen = input_gen
