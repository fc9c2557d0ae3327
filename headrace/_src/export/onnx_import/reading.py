"""From ONNX's protocol buffers to a Model. Functions are inlined, and names made unique."""

from __future__ import annotations

import functools
import itertools
import os
from collections import ChainMap
from collections.abc import Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from headrace._src.export.onnx_import import stored_tensors
from headrace._src.export.onnx_import.expansion import Expansion
from headrace._src.export.onnx_import.stored_tensors import Store
from headrace._src.export.onnx_import.structure import Declared, Graph, Model, Node

_CONSTANT_DTYPES = {"float": np.float32, "int": np.int64, "string": object}


class _Scope(NamedTuple):
    names: MutableMapping[str, str]
    """The unique name for each of the file's names that can be seen from here."""
    opsets: Mapping[str, int]
    attributes: Mapping[str, Any]
    """Inside a function, the AttributeProtos of its call."""


def read(source: Any) -> Model:
    """The model in a file, in bytes or in a ModelProto."""
    folder = None
    if isinstance(source, (str, os.PathLike)):
        folder = Path(source).parent.resolve()
        source = Path(source).read_bytes()
    if isinstance(source, bytes):
        try:
            source = onnx.ModelProto.FromString(source)
        except DecodeError:
            raise ValueError("it is damaged, or is not an ONNX file") from None
    if not isinstance(source, onnx.ModelProto):
        raise TypeError(f"An ONNX model is a path, bytes or a ModelProto, not {type(source)}.")
    if not (source.graph.output and source.opset_import):
        raise ValueError("it has no outputs or no opset, so it is cut short or is not an ONNX file")
    parts = itertools.chain(source.graph.initializer, source.graph.node, source.functions)
    reader = _Reader(
        Store(folder, itertools.chain(parts, source.graph.sparse_initializer)), source.functions
    )
    try:
        reader.model.graph = reader.graph(source.graph, _Scope({}, _opsets(source), {}))
    except TypeError as error:  # Protobuf gives bytes for a string that is not UTF-8.
        raise ValueError("it is damaged: some of its text is not UTF-8") from error
    reader.model.output_names = [x.name for x in source.graph.output]
    return reader.model


def definition_of(node: Node, inputs: Sequence[Declared | None]) -> Model:
    """The other ops by which ONNX defines this one, for inputs of these types."""
    schema = node.schema
    versions = schema.function_opset_versions or schema.context_dependent_function_opset_versions
    version = max((v for v in versions if v <= node.opset), default=min(versions))
    if schema.function_opset_versions:
        text = schema.get_function_with_opset_version(version)
    else:
        types = [onnx.helper.make_tensor_type_proto(*x) if x else onnx.TypeProto() for x in inputs]
        try:
            text = schema.get_context_dependent_function_with_opset_version(
                version, node.proto.SerializeToString(), [x.SerializeToString() for x in types]
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            raise ValueError(str(error)) from None
    function = onnx.FunctionProto.FromString(text)
    if not function.node:
        raise NotImplementedError("ONNX has no definition of it for these inputs")
    defaults = {k: x.default_value for k, x in schema.attributes.items() if x.default_value.type}
    reader = _Reader(Store(None, [function, node.proto]), [])
    scope = _Scope({}, {"": node.opset}, {})
    formal = [name and reader.define(f"input {n}", scope) for n, name in enumerate(node.inputs)]
    attributes = defaults | {x.name: x for x in node.proto.attribute}
    nodes, outputs = reader.inline(function, formal, attributes, scope)
    wanted = [name and made for name, made in zip(node.outputs, outputs, strict=False)]
    reader.model.graph = Graph(formal, nodes, wanted).pruned(wanted)
    return reader.model


def default_of(node: Node, attribute: str) -> Any:
    """What an attribute is when it is left out, or None."""
    return _defaults(node.type, node.opset).get(attribute)


@functools.cache
def _defaults(op_type: str, opset: int) -> dict[str, Any]:
    schema = schema_of(op_type, opset)
    given = {key: x.default_value for key, x in schema.attributes.items()} if schema else {}
    return {key: _plain(x) for key, x in given.items() if x.type}


@functools.cache
def schema_of(op_type: str, opset: int) -> Any:
    try:
        return onnx.defs.get_schema(op_type, opset, "")
    except (onnx.defs.SchemaError, TypeError):
        return None


def _plain(attribute: Any) -> Any:
    value = onnx.helper.get_attribute_value(attribute)
    if attribute.type == attribute.STRINGS:
        return [item.decode(errors="replace") for item in value]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _opsets(proto: Any) -> dict[str, int]:
    return {_domain(entry.domain): entry.version for entry in proto.opset_import}


def _declared(kind: Any) -> Declared:
    dims = (x.dim_value if x.HasField("dim_value") else -1 for x in kind.shape.dim)
    shape = tuple(None if n < 0 else n for n in dims)
    return Declared(kind.elem_type, shape if kind.HasField("shape") else None)


class _Reader:
    def __init__(self, store: Store, functions: Sequence[Any]) -> None:
        self.model, self._store = Model(), store
        self._functions = {(_domain(f.domain), f.name, f.overload): f for f in functions}
        self._expansion = Expansion(self.function_of, functions)
        self._taken: set[str] = set()
        self._serial = itertools.count(1)

    def function_of(self, node: Any) -> Any:
        """The model's own function that a node calls, or None."""
        return self._functions.get((_domain(node.domain), node.op_type, node.overload))

    def define(self, name: str, scope: _Scope) -> str:
        if not isinstance(name, str):
            raise TypeError(name)
        unique = name
        while unique in self._taken:
            unique = f"{name}_{next(self._serial)}"
        self._taken.add(unique)
        scope.names[name] = unique
        return unique

    def graph(self, proto: Any, outer: _Scope) -> Graph:
        own: dict[str, str] = {}
        scope = outer._replace(names=ChainMap(own, outer.names))
        arrays = {x.name: stored_tensors.array_of(x, self._store) for x in proto.initializer}
        for sparse in proto.sparse_initializer:
            arrays[sparse.values.name] = stored_tensors.dense_array_of(sparse, self._store)
        for name, array in arrays.items():
            self.model.initializers.append(self.define(name, scope))
            self.model.arrays[own[name]] = array
        inputs = [self.define(x.name, scope) for x in proto.input if x.name not in arrays]
        nodes = self._nodes(proto.node, scope)
        for x in (*proto.value_info, *proto.output, *proto.input):
            if x.name in own and x.type.HasField("tensor_type"):
                self.model.declared[own[x.name]] = _declared(x.type.tensor_type)
        outputs = [_found(x.name, scope, "the graph's output") for x in proto.output]
        self.model.names = own  # The outermost graph is the last to finish.
        return Graph(inputs, nodes, outputs)

    def inline(
        self, function: Any, inputs: Sequence[str], attributes: Mapping[str, Any], outer: _Scope
    ) -> tuple[list[Node], list[str]]:
        """The nodes of one call of a function, and the names of its results."""
        scope = _Scope(
            dict(zip(function.input, itertools.chain(inputs, itertools.repeat("")), strict=False)),
            {**outer.opsets, **_opsets(function)},
            {x.name: x for x in function.attribute_proto} | dict(attributes),
        )
        nodes = self._nodes(function.node, scope)
        return nodes, [scope.names.get(name, "") for name in function.output]

    def _nodes(self, protos: Sequence[Any], scope: _Scope) -> list[Node]:
        with self._expansion.entering(protos):
            return self._read_nodes(protos, scope)

    def _read_nodes(self, protos: Sequence[Any], scope: _Scope) -> list[Node]:
        nodes = []
        for proto in protos:
            user = f"the {proto.op_type} node's input"
            inputs = [name and _found(name, scope, user) for name in proto.input]
            attributes = _attributes_in(proto, scope)
            if (function := self.function_of(proto)) is not None:
                inlined, results = self.inline(function, inputs, attributes, scope)
                scope.names.update(zip(proto.output, results, strict=False))
                nodes += inlined
            elif (_domain(proto.domain), proto.op_type) == ("", "Constant"):
                if not len(attributes) == len(proto.output) == 1:
                    raise ValueError(f"the Constant node {proto.name!r} must have one value")
                array = self._constant(*attributes.popitem())
                self.model.arrays[self.define(proto.output[0], scope)] = array
            else:
                nodes.append(self._node(proto, inputs, attributes, scope))
        return nodes

    def _node(
        self, proto: Any, inputs: list[str], attributes: dict[str, Any], scope: _Scope
    ) -> Node:
        domain = _domain(proto.domain)
        opset = scope.opsets.get(domain, 0)
        op_type = ".".join(filter(None, [domain, proto.op_type]))
        schema = schema_of(op_type, opset)
        name = proto.name or next(iter(proto.output), "")
        for key, rule in schema.attributes.items() if schema else ():
            if key in attributes and attributes[key].type != int(rule.type):
                raise ValueError(f"{key} of the {op_type} node {name!r} has the wrong type")
            if rule.required and key not in attributes:
                raise ValueError(f"the {op_type} node {name!r} lacks the attribute {key}")
        values = {key: self._value(x, scope) for key, x in attributes.items()}
        kept = None
        if schema and (schema.has_function or schema.has_context_dependent_function):
            kept = onnx.NodeProto(op_type=op_type, input=inputs, output=proto.output)
            for key, attribute in attributes.items():
                kept.attribute.append(attribute)
                kept.attribute[-1].name = key
        outputs = [name and self.define(name, scope) for name in proto.output]
        return Node(op_type, name, inputs, outputs, values, opset, schema, kept)

    def _value(self, attribute: Any, scope: _Scope) -> Any:
        if attribute.type == attribute.TENSOR:
            return stored_tensors.array_of(attribute.t, self._store)
        if attribute.type == attribute.SPARSE_TENSOR:
            return stored_tensors.dense_array_of(attribute.sparse_tensor, self._store)
        if attribute.type == attribute.GRAPH:
            body = self.graph(attribute.g, scope)
            return body.pruned(body.outputs)
        return _plain(attribute)

    def _constant(self, key: str, attribute: Any) -> np.ndarray:
        if attribute.type in (attribute.TENSOR, attribute.SPARSE_TENSOR):
            return self._value(attribute, _Scope({}, {}, {}))
        dtype = _CONSTANT_DTYPES.get(key.removeprefix("value_").removesuffix("s"))
        if dtype is None:
            raise ValueError(f"a Constant node has the attribute {key!r}, which holds no value")
        return np.array(onnx.helper.get_attribute_value(attribute), dtype)


def _found(name: str, scope: _Scope, user: str) -> str:
    if name not in scope.names:
        raise ValueError(f"nothing before it computes {user} {name!r}")
    return scope.names[name]


def _attributes_in(proto: Any, scope: _Scope) -> dict[str, Any]:
    """A node's attributes, with those that refer to its function's filled in."""
    found = {
        x.name: scope.attributes.get(x.ref_attr_name) if x.ref_attr_name else x
        for x in proto.attribute
    }
    return {key: x for key, x in found.items() if x is not None}
