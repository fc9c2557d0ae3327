"""`tf.lite.TFLiteConverter`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from headrace._src.export import sources
from headrace._src.export.model import DEFAULT_SIGNATURE
from headrace._src.export.sources import Source
from headrace._src.export.tflite.assembling import Namer
from headrace._src.export.tflite.conversion import Converter
from headrace._src.export.tflite.model import Signature
from headrace._src.formats import files
from headrace._src.frontend.concrete_function import ConcreteFunction


def _saved_model_names(signature: Signature) -> tuple[list[str], list[str]]:
    """Programs find tensors by the names that they get from TensorFlow."""
    inputs = [f"{signature.key}_{name}:0" for name in signature.input_names]
    return inputs, [f"StatefulPartitionedCall:{n}" for n in range(len(signature.output_names))]


def _function_names(signature: Signature) -> tuple[list[str], list[str]]:
    count = len(signature.output_names)
    return signature.input_names, [f"Identity_{n}" if n else "Identity" for n in range(count)]


class TFLiteConverter(Converter):
    """Converts a model to TensorFlow Lite. Set options as attributes, and then call `convert`."""

    def __init__(self, funcs: Sequence[ConcreteFunction], trackable_obj: Any = None) -> None:
        if not funcs or not all(isinstance(x, ConcreteFunction) for x in funcs):
            raise ValueError(
                "funcs must be a list of concrete functions, such as get_concrete_function gives."
            )
        keys = [x.graph.name for x in funcs] if len(funcs) > 1 else [DEFAULT_SIGNATURE]
        if len(set(keys)) < len(keys):
            raise ValueError(f"The functions must have different names, but have {keys}.")
        source = sources.open_model(dict(zip(keys, funcs, strict=True)))
        super().__init__(source, _function_names if trackable_obj is None else _saved_model_names)

    @classmethod
    def _of(cls, source: Source, names: Namer = _saved_model_names) -> TFLiteConverter:
        converter = cls.__new__(cls)
        Converter.__init__(converter, source, names)
        return converter

    @classmethod
    def from_concrete_functions(
        cls, funcs: Sequence[ConcreteFunction], trackable_obj: Any = None
    ) -> TFLiteConverter:
        """Several functions become signatures that are named after them."""
        return cls(funcs, trackable_obj)

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: Any,
        signature_keys: Sequence[str] | None = None,
        tags: Iterable[str] | None = None,
    ) -> TFLiteConverter:
        """By default, all the signatures are converted."""
        folder = files.as_path(saved_model_dir)
        return cls._of(sources.from_saved_model(folder, signature_keys, tags))

    @classmethod
    def from_keras_model(cls, model: Any) -> TFLiteConverter:
        """The model is converted for inference."""
        return cls._of(sources.open_model(model))
