"""Making our ops for each node of an ONNX graph."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import errors, nest
from headrace._src.core.tracebacks import is_accident
from headrace._src.export import transposes
from headrace._src.export.onnx_import import reading, survey, values
from headrace._src.export.onnx_import.structure import Declared, Graph, Model, Node
from headrace._src.export.onnx_import.table import MAPPINGS
from headrace._src.frontend.variables import Variable
from headrace._src.graph import scopes
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.tensor import Tensor

_FAULTS = (ValueError, TypeError, LookupError, ArithmeticError, AttributeError, errors.OpError)
"""What making an op raises if the node's inputs or attributes are not what ONNX requires."""


def legal_name(name: str) -> str:
    """A name that an op or a variable may have."""
    return re.sub(r"[^A-Za-z0-9_./-]", "_", name).strip("_/-") or "unnamed"


def _channels_kept_last(build: Callable[[], Any]) -> Any:
    """What `build` gives. An image's transposes to and from ONNX's layout then meet, and cancel."""
    graph = get_default_graph()
    start, results = graph.version, build()
    new = transposes.sunk(graph.ops_since(start))
    return nest.map_structure(lambda x: new.get(x, x) if isinstance(x, Tensor) else x, results)


class Body:
    """A graph as a function. It sees the values of the graphs around it."""

    def __init__(self, model: Model, graph: Graph, outer: Mapping[str, Any]) -> None:
        self._model, self.graph, self._outer = model, graph, outer

    def __call__(self, *inputs: Any) -> list[Any]:
        if len(inputs) != len(self.graph.inputs):
            raise ValueError(f"its body takes {len(self.graph.inputs)} inputs, not {len(inputs)}")
        seen = {**self._outer, **dict(zip(self.graph.inputs, inputs, strict=True)), "": None}
        for node in self.graph.nodes:
            try:
                with scopes.name_scope(legal_name(node.name)):
                    self._add(node, seen)
            except NotImplementedError as error:
                raise NotImplementedError(f"in {node}, {error}") from None
            except _FAULTS as error:
                raise ValueError(f"in {node}, {self._problem(node, seen, error)}") from error
        return [self._data(name, seen) for name in self.graph.outputs]

    def _problem(self, node: Node, seen: dict[str, Any], error: Exception) -> str:
        if not is_accident(error):
            return str(error).partition("\n")[0]
        inputs = (seen.get(name, self._model.arrays.get(name)) for name in node.inputs)
        found = ", ".join(str(getattr(x, "shape", "none")) for x in inputs)
        return f"its attributes, or its inputs of shapes {found}, are not what ONNX requires"

    def keeps_going(self) -> bool:
        """For a Loop's body: whether its condition stays true once it is."""
        name = self.graph.outputs[0]
        for node in reversed(self.graph.nodes):
            if node.type == "Identity" and node.outputs == [name]:
                name = node.inputs[0]
        return name == self.graph.inputs[1] or bool(self._model.arrays.get(name, False))

    def _add(self, node: Node, seen: dict[str, Any]) -> None:
        results = self._mapped(node, seen) if node.type in MAPPINGS else self._defined(node, seen)
        results = results if isinstance(results, tuple) else (results,)
        if any(node.outputs[len(results) :]):
            raise NotImplementedError(f"only {len(results)} of its outputs are supported")
        for name, result in zip(node.outputs, results, strict=False):
            if name:
                seen[name] = self._with_declared_rank(name, result)

    def _mapped(self, node: Node, seen: dict[str, Any]) -> Any:
        mapping = MAPPINGS[node.type]
        if node.schema and not node.schema.min_input <= len(node.inputs) <= node.schema.max_input:
            raise ValueError(f"{len(node.inputs)} is the wrong number of inputs")
        for formal, name in zip(
            node.schema.inputs if node.schema else (), node.inputs, strict=False
        ):
            if not name and formal.option.name != "Optional":
                raise ValueError(f"its input {formal.name} is left out")
        inputs = [
            self._setting(name, seen) if n in mapping.settings else self._data(name, seen)
            for n, name in enumerate(node.inputs)
        ]
        given = {**node.attributes, "opset": node.opset, "outputs": len(node.outputs)}
        attributes = {}
        for name in mapping.parameters:
            value = given.get(name, reading.default_of(node, name))
            if value is not None:
                is_graph = isinstance(value, Graph)
                attributes[name] = Body(self._model, value, seen) if is_graph else value
        return _channels_kept_last(partial(mapping.function, *inputs, **attributes))

    def _defined(self, node: Node, seen: dict[str, Any]) -> tuple[Any, ...]:
        inputs = [self._data(name, seen) for name in node.inputs]
        types = [
            None if x is None else Declared(values.element_type_of(x.dtype), x.spec.shape)
            for x in inputs
        ]
        definition = reading.definition_of(node, types)
        survey.refuse_unsupported(definition)
        return tuple(Body(definition, definition.graph, {})(*inputs))

    def _setting(self, name: str, seen: dict[str, Any]) -> Any:
        return self._model.arrays[name] if name in self._model.arrays else self._data(name, seen)

    def _data(self, name: str, seen: dict[str, Any]) -> Any:
        value = seen[name] if name in seen else self._model.arrays[name]
        if isinstance(value, np.ndarray):
            return values.tensor_of(value)
        return convert(value) if isinstance(value, Variable) else value

    def _with_declared_rank(self, name: str, x: Any) -> Any:
        """Only the rank is believed: exporters leave stale lengths, which runtimes allow."""
        declared = self._model.declared.get(name)
        if isinstance(x, Tensor) and x.spec.rank is None and declared and declared.shape:
            x.set_shape([None] * len(declared.shape))
        return x


def tensors_only(results: Sequence[Any], what: str) -> list[Tensor]:
    if not all(isinstance(x, Tensor) for x in results):
        raise NotImplementedError(f"{what} must be tensors, and not sequences")
    return list(results)
