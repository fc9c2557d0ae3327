"""`tf.compat.v1.lite.TFLiteConverter`."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from headrace._src.core import dtypes
from headrace._src.export import rewriting, sources
from headrace._src.export.model import DEFAULT_SIGNATURE, Model, Signature
from headrace._src.export.sources import Original
from headrace._src.export.tflite.conversion import Converter
from headrace._src.formats import files
from headrace._src.frontend.session import Session
from headrace._src.graph.building import apply
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import needed_by
from headrace._src.graph.tensor import Tensor
from headrace._src.saving.importing.graphs import import_graph_def

TFLITE, GRAPHVIZ_DOT = 2, 3
Shapes = Mapping[str, Sequence[int | None] | None]

_REFUSED = {"output_format": TFLITE, "default_ranges_stats": None, "dump_graphviz_dir": None}


class TFLiteConverter(Converter):
    """Converts a graph to TensorFlow Lite. Set options as attributes, and then call `convert`."""

    def __init__(
        self,
        graph_def: Any,
        input_tensors: Sequence[Tensor] | None,
        output_tensors: Sequence[Tensor] | None,
        input_arrays_with_shape: Sequence[tuple[str, Sequence[int]]] | None = None,
        output_arrays: Sequence[str] | None = None,
        experimental_debug_info_func: Any = None,
    ) -> None:
        shapes = dict(input_arrays_with_shape or ())
        inputs = [x.name for x in input_tensors or ()] or list(shapes)
        outputs = [x.name for x in output_tensors or ()] or output_arrays
        shapes |= {x.name.removesuffix(":0"): x.spec.shape for x in input_tensors or ()}  # type: ignore[misc]
        with Graph().as_default() as graph:
            import_graph_def(graph_def, name="")
        self._start(sources.from_session(Session(graph=graph), inputs, outputs), shapes)

    def _start(self, original: Original, shapes: Shapes | None = None) -> TFLiteConverter:
        super().__init__({DEFAULT_SIGNATURE: original}, lambda _: self._arrays, _REFUSED)
        self._arrays = (
            [*map(_name, original.inputs.values())],
            [*map(_name, original.outputs.values())],
        )
        keys = {_name(x): key for key, x in original.inputs.items()}
        given = (shapes or {}).items()
        self._shapes = {keys.get(name, name): dims for name, dims in given if dims is not None}
        self.inference_type: Any = dtypes.float32
        self.inference_input_type = self.inference_output_type = None
        self.quantized_input_stats: Mapping[str, tuple[float, float]] = {}
        self.post_training_quantize = False
        return self

    @classmethod
    def _of(cls, source: sources.Source, shapes: Shapes | None = None) -> TFLiteConverter:
        (original,) = source.values()
        return cls.__new__(cls)._start(original, shapes)

    @classmethod
    def from_session(
        cls, sess: Session, input_tensors: Sequence[Tensor], output_tensors: Sequence[Tensor]
    ) -> TFLiteConverter:
        """The variables' values are taken now, so the session may be closed before `convert`."""
        source = sources.open_model(sess, inputs=input_tensors, outputs=output_tensors)
        return cls._of({key: _snapshot(original) for key, original in source.items()})

    @classmethod
    def from_frozen_graph(
        cls,
        graph_def_file: Any,
        input_arrays: Sequence[str],
        output_arrays: Sequence[str],
        input_shapes: Shapes | None = None,
    ) -> TFLiteConverter:
        """The file may be binary or text."""
        if not files.exists(files.as_path(graph_def_file)):
            raise OSError(f"There is no file {graph_def_file}.")
        source = sources.open_model(graph_def_file, inputs=input_arrays, outputs=output_arrays)
        return cls._of(source, input_shapes)

    @classmethod
    def from_saved_model(
        cls,
        saved_model_dir: Any,
        input_arrays: Sequence[str] | None = None,
        input_shapes: Shapes | None = None,
        output_arrays: Sequence[str] | None = None,
        tag_set: Iterable[str] | None = None,
        signature_key: str | None = None,
    ) -> TFLiteConverter:
        """Arrays that are not given are those of the signature."""
        folder, keys = files.as_path(saved_model_dir), [signature_key or DEFAULT_SIGNATURE]
        if input_arrays is None or output_arrays is None:
            source = sources.from_saved_model(folder, keys, tag_set)
            if input_arrays is None and output_arrays is None:
                return cls._of(source, input_shapes)
            (original,) = source.values()
            input_arrays = input_arrays or list(map(_name, original.inputs.values()))
            output_arrays = output_arrays or list(map(_name, original.outputs.values()))
        source = sources.from_saved_model(folder, None, tag_set, input_arrays, output_arrays)
        return cls._of(source, input_shapes)

    @classmethod
    def from_keras_model_file(
        cls,
        model_file: Any,
        input_arrays: Sequence[str] | None = None,
        input_shapes: Shapes | None = None,
        output_arrays: Sequence[str] | None = None,
        custom_objects: Mapping[str, Any] | None = None,
    ) -> TFLiteConverter:
        """The whole model is converted, so its arrays cannot be chosen."""
        if input_arrays or output_arrays:
            raise ValueError("A Keras model takes no input_arrays or output_arrays.")
        models = importlib.import_module("headrace").keras.models
        model = models.load_model(model_file, custom_objects, compile=False)
        original = sources.from_keras(model)
        converter = cls._of({DEFAULT_SIGNATURE: original}, input_shapes)
        converter._arrays = list(original.inputs), list(original.outputs)
        return converter

    def get_input_arrays(self) -> list[str]:
        """The names of the model's input tensors."""
        return list(self._arrays[0])

    def _is_integer(self) -> bool:
        return dtypes.as_dtype(self.inference_type) is not dtypes.float32

    def _optimizes(self) -> bool:
        return super()._optimizes() or self.post_training_quantize or self._is_integer()

    def _needs_integers(self) -> bool:
        return super()._needs_integers() or self._is_integer()

    def _end_types(self) -> list[dtypes.DType]:
        given = self.inference_input_type, self.inference_output_type
        return [dtypes.as_dtype(self.inference_type if x is None else x) for x in given]

    def _quantized(self, model: Model, target: Any) -> Model:
        if self._end_types()[0] is not dtypes.float32 and self.representative_dataset is None:
            model = {key: self._with_input_ranges(x) for key, x in model.items()}
        return super()._quantized(model, target)

    def _with_input_ranges(self, signature: Signature) -> Signature:
        """An integer input `q` stands for `(q - mean) / deviation`."""
        dtype, ranges = self._end_types()[0], {}
        for name, x in zip(self.get_input_arrays(), signature.inputs.values(), strict=True):
            if x.dtype is dtypes.float32:
                if name not in self.quantized_input_stats:
                    raise ValueError(
                        f"quantized_input_stats needs a mean and deviation for {name!r}."
                    )
                mean, deviation = self.quantized_input_stats[name]
                ranges[x] = [(end - mean) / deviation for end in (dtype.min, dtype.max)]

        def bounded(old: Tensor, new: Tensor) -> Tensor:
            if old not in ranges:
                return new
            return apply("FakeQuantWithMinMaxArgs", new, min=ranges[old][0], max=ranges[old][1])

        return rewriting.rewrite(
            signature, lambda op, inputs: rewriting.like(op, list(map(bounded, op.inputs, inputs)))
        )


def _name(tensor: Tensor) -> str:
    return tensor.name.removesuffix(":0")


def _snapshot(original: Original) -> Original:
    needed = needed_by(original.outputs.values(), (), set(original.inputs.values()))
    values = {x: original.value_of(x) for op in needed for x in op.outputs[:1]}
    return replace(original, value_of=values.get)
