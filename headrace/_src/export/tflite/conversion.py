"""What the two `TFLiteConverter` classes share: their options, and what each choice leads to."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import exporting, lowering
from headrace._src.export.model import Model, Signature
from headrace._src.export.sources import Source
from headrace._src.export.tflite import fusing, quantizing
from headrace._src.export.tflite.assembling import Namer, Settings, assemble
from headrace._src.export.tflite.options import OpsSet, Optimize, TargetSpec
from headrace._src.export.tflite.target import TARGET
from headrace._src.frontend.logs import get_logger

_HARMLESS = {
    "exclude_conversion_metadata": False,
    "experimental_enable_resource_variables": True,
    "experimental_lower_to_saved_model": True,
    "experimental_new_converter": True,
    "experimental_new_dynamic_range_quantizer": True,
    "experimental_new_quantizer": True,
    "unfold_batchmatmul": False,
    "_experimental_default_to_single_batch_in_tensor_list_ops": False,
    "_experimental_lower_tensor_list_ops": True,
}
"""Flags that choose how TensorFlow's converter works, and not what the model computes."""
_REFUSED = {
    "experimental_use_stablehlo_quantizer": False,
    "legalize_custom_tensor_list_ops": False,
    "_experimental_calibrate_only": False,
    "_experimental_full_integer_quantization_bias_type": None,
    "_experimental_low_bit_qat": False,
    "_experimental_preserve_assert_op": False,
    "_experimental_qdq_conversion_mode": None,
    "_experimental_quantization_options": None,
    "_experimental_reduce_type_precision": False,
    "_experimental_sparsify_model": False,
    "_experimental_strict_qdq": False,
    "_experimental_tf_quantization_mode": None,
    "_experimental_use_buffer_offset": False,
    "_experimental_variable_quantization": False,
}
"""Flags that must keep their defaults."""
_WRITABLE = {OpsSet.TFLITE_BUILTINS, OpsSet.TFLITE_BUILTINS_INT8, OpsSet.SELECT_TF_OPS}
_END_TYPES = (dtypes.float32, dtypes.int8, dtypes.uint8)


class Converter:
    def __init__(self, source: Source, names: Namer, refused: Mapping[str, Any] = {}) -> None:
        self._source, self._names, self._refused = source, names, {**_REFUSED, **refused}
        self._shapes: Mapping[str, Sequence[int | None]] = {}
        self.optimizations: Iterable[Optimize] = set()
        self.representative_dataset: Any = None
        self.target_spec = TargetSpec()
        self.allow_custom_ops = False
        self.inference_input_type: Any = dtypes.float32
        self.inference_output_type: Any = dtypes.float32
        self._experimental_disable_per_channel = False
        self._experimental_disable_per_channel_quantization_for_dense_layers = False
        vars(self).update(_HARMLESS | self._refused)

    def convert(self) -> bytes:
        """The model, as the bytes of a .tflite file."""
        self._check_options()
        self._check_ranks()
        try:
            model = exporting.prepare(self._source, TARGET, self._shapes, [self._quantized])
        except lowering.UnsupportedOpsError as error:
            if self.allow_custom_ops or OpsSet.SELECT_TF_OPS in self._op_sets():
                advice = "Headrace writes only built-in operators: no custom or Select TF ones."
                error.args = (f"{error}\n{advice}",)
            raise
        return assemble(model, self._settings())

    # The options, in plain forms

    def _op_sets(self) -> set[OpsSet]:
        return set(map(OpsSet, self.target_spec.supported_ops))

    def _types(self) -> set[dtypes.DType]:
        return set(map(dtypes.as_dtype, self.target_spec.supported_types or ()))

    def _optimizes(self) -> bool:
        return bool(list(self.optimizations or ()))

    def _end_types(self) -> list[dtypes.DType]:
        return [
            dtypes.as_dtype(self.inference_input_type),
            dtypes.as_dtype(self.inference_output_type),
        ]

    def _halves(self) -> bool:
        return self._optimizes() and self._types() - {dtypes.float32} == {dtypes.float16}

    def _needs_integers(self) -> bool:
        sets = self._op_sets()
        only_int8 = OpsSet.TFLITE_BUILTINS_INT8 in sets and OpsSet.TFLITE_BUILTINS not in sets
        return self._optimizes() and (only_int8 or self._types() == {dtypes.int8})

    def _check_options(self) -> None:
        changed = [
            name for name, default in self._refused.items() if getattr(self, name) != default
        ]
        changed += [f"OpsSet.{x}" for x in self._op_sets() - _WRITABLE]
        changed += [
            f"supported_types of {x.name}" for x in self._types() - {*_END_TYPES, dtypes.float16}
        ]
        if Optimize.EXPERIMENTAL_SPARSITY in map(Optimize, self.optimizations or ()):
            changed.append("Optimize.EXPERIMENTAL_SPARSITY")
        if changed:
            raise NotImplementedError(f"headrace's TFLiteConverter does not have {changed[0]}.")
        if not set(self._end_types()) <= set(_END_TYPES):
            raise ValueError(
                "inference_input_type and inference_output_type must be tf.float32, tf.int8 or "
                "tf.uint8."
            )
        if self._halves() and self._needs_integers():
            raise ValueError("TFLITE_BUILTINS_INT8 does not go with supported_types of float16.")
        asks_for_more = self.representative_dataset is not None or self._types() - {dtypes.float32}
        if asks_for_more and not self._optimizes():
            get_logger().warning("Nothing is quantized, because `optimizations` is empty.")

    def _check_ranks(self) -> None:
        for name, x in (pair for each in self._source.values() for pair in each.inputs.items()):
            if x.spec.shape is None and name not in self._shapes:
                raise ValueError(f"The input {name!r} needs a shape. Its dimensions may be None.")

    def _settings(self) -> Settings:
        per_tensor: tuple[str, ...] = ()
        if self._experimental_disable_per_channel:
            per_tensor = tuple(fusing.BIAS_AT)
        elif self._experimental_disable_per_channel_quantization_for_dense_layers:
            per_tensor = ("FULLY_CONNECTED",)
        first, last = (x.name for x in self._end_types())
        return Settings(
            self._halves(), first, last, self._needs_integers(), per_tensor, self._names
        )

    # Quantization

    def _quantized(self, model: Model, target: Any) -> Model:
        quantizes = self._optimizes() and not self._halves()
        calibrates = self.representative_dataset is not None
        if quantizes and (calibrates or quantizing.has_trained_ranges(model)):
            samples = {key: self._samples(key, model) for key in model} if calibrates else None
            return quantizing.quantize(model, samples, target)
        if self._needs_integers():
            raise ValueError("Full integer quantization needs a representative_dataset.")
        if set(self._end_types()) != {dtypes.float32}:
            raise ValueError(
                "inference_input_type and inference_output_type must be tf.float32, unless the "
                "model is quantized with a representative_dataset or was trained with ranges."
            )
        return quantizing.quantize(model, None, target) if quantizes else model

    def _samples(self, key: str, model: Model) -> Iterator[Any]:
        """A sample is a list or a dict of arrays, or a pair of a signature's key and a dict."""
        generate = getattr(self.representative_dataset, "input_gen", self.representative_dataset)
        if not callable(generate):
            raise TypeError("representative_dataset must be a function that yields samples.")
        for sample in generate():
            if isinstance(sample, tuple) and sample and isinstance(sample[0], str):
                if sample[0] not in model:
                    raise ValueError(f"A sample is for {sample[0]!r}, not one of {list(model)}.")
                if sample[0] == key:
                    yield sample[1]
            elif len(model) > 1:
                raise ValueError("With several signatures, each sample must be (key, inputs).")
            else:
                yield _unstacked(sample, model[key])


def _unstacked(sample: Any, signature: Signature) -> Any:
    """An array with an axis to spare stands for the list of its rows."""
    if isinstance(sample, (Mapping, list, tuple)):
        return sample
    array = np.asarray(sample)
    is_stack = all(x.spec.rank == array.ndim - 1 for x in signature.inputs.values())
    return list(array) if is_stack else array
