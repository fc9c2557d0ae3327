"""From an ONNX model to a module."""

from __future__ import annotations

import inspect
import keyword
import os
import re
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core.text import shortened
from headrace._src.export.onnx_import import mappings, reading, survey, tracing, values
from headrace._src.export.onnx_import.structure import Model
from headrace._src.frontend.function import function
from headrace._src.frontend.module import Module
from headrace._src.frontend.variables import Variable
from headrace._src.graph import scopes
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.saving.objects import signatures

del mappings  # Importing them fills the table.


class OnnxModel(Module):
    """An ONNX model as a module. Calling it gives a dict of its outputs, by name."""

    def __init__(self, model: Model, trainable: Callable[[str], bool]) -> None:
        super().__init__()
        with scopes.init_scope():
            weights = {
                name: Variable(model.arrays[name], trainable(name), name=tracing.legal_name(name))
                for name in survey.weights_of(model)
            }
        survey.forget_arrays(model, weights)
        self.weights = weights
        names = _identifiers(model.graph.inputs)
        specs = [_spec(model, name) for name in model.graph.inputs]
        traced = function(_python_function(model, weights, names), specs, autograph=False)
        self.input_names = tuple(model.graph.inputs)
        self.output_names = tuple(model.output_names)
        # As an attribute, it is saved, and makes the object that is loaded callable too.
        vars(self)["__call__"] = traced
        self.signatures = signatures.chosen(traced, {})

    def __call__(self, /, *inputs: Any, **named: Any) -> dict[str, Tensor]:
        parameters = dict(zip(self.input_names, _identifiers(self.input_names), strict=True))
        named = {parameters.get(name, name): x for name, x in named.items()}
        return vars(self)["__call__"](*inputs, **named)


def load(
    model: Any, outputs: Sequence[str] | None, trainable: bool | Callable[[str], bool]
) -> OnnxModel:
    what = repr(os.fspath(model)) if isinstance(model, (str, os.PathLike)) else "the ONNX model"
    try:
        found = reading.read(model)
        _choose_outputs(found, [outputs] if isinstance(outputs, str) else outputs)
        survey.refuse_unsupported(found)
        return OnnxModel(found, trainable if callable(trainable) else lambda _: bool(trainable))
    except NotImplementedError as error:
        raise NotImplementedError(f"Cannot load {what}: {shortened(error).rstrip('.')}.") from None
    except ValueError as error:
        raise ValueError(
            f"Cannot load {what}: {shortened(error).rstrip('.')}."
        ) from error.__cause__


def _choose_outputs(model: Model, names: Sequence[str] | None) -> None:
    """Leaves only the nodes that the outputs need. Chosen outputs also drop unused inputs."""
    if names is None:
        model.graph = model.graph.pruned(model.graph.outputs)
        return
    if not names:
        raise ValueError("outputs must name at least one tensor")
    if absent := [name for name in names if name not in model.names]:
        raise ValueError(f"it has no tensor named {absent[0]!r}")
    model.output_names = list(names)
    model.graph = graph = model.graph.pruned([model.names[name] for name in names])
    used = {*graph.outputs, *(name for node in graph.nodes for name in node.reads)}
    graph.inputs = [name for name in graph.inputs if name in used]


def _spec(model: Model, name: str) -> TensorSpec:
    if name not in model.declared:
        raise NotImplementedError(f"the input {name!r} is not a tensor")
    element_type, shape = model.declared[name]
    return TensorSpec(shape, values.dtype_of(element_type), name)


def _identifiers(names: Sequence[str]) -> list[str]:
    """A distinct parameter for each input. A name that can be one is kept."""
    found: list[str] = []
    for name in names:
        word = name
        if not name.isidentifier() or keyword.iskeyword(name):
            word = re.sub(r"^(?=\d|$)|\W", "_", name, flags=re.ASCII)
            while word in names or word in found or keyword.iskeyword(word):
                word += "_"
        found.append(word)
    return found


def _python_function(
    model: Model, weights: dict[str, Variable], parameters: Sequence[str]
) -> Callable[..., dict[str, Tensor]]:
    kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(name, kind) for name in parameters])

    def onnx_model(*inputs: Tensor, **named: Tensor) -> dict[str, Tensor]:
        results = tracing.Body(model, model.graph, weights)(*signature.bind(*inputs, **named).args)
        tensors = tracing.tensors_only(results, "the outputs")
        for name in model.graph.outputs:  # One of four bits would come out as eight.
            if name in model.declared and model.declared[name].element_type:
                values.dtype_of(model.declared[name].element_type)
        return dict(zip(model.output_names, tensors, strict=True))

    onnx_model.__signature__ = signature  # type: ignore[attr-defined]
    return onnx_model
