"""Writing ops as the JSON form of a GraphDef that TensorFlow.js reads.

A row of the table is (writer, op, *its inputs, **its attributes) to the name of each output.
"""

from __future__ import annotations

import base64
import itertools
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.export.model import Signature, array_key, constant
from headrace._src.export.tables import Condition, OpTable
from headrace._src.export.tfjs.weights import Weights, held_as
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

OPS = OpTable()
Json = dict[str, Any]

_TYPE_NAMES = {dtypes.float32: "DT_FLOAT", dtypes.int32: "DT_INT32", dtypes.bool_: "DT_BOOL"}


def is_held(dtype: DType) -> bool:
    return held_as(dtype) in _TYPE_NAMES


def type_name(dtype: DType) -> str:
    return _TYPE_NAMES[held_as(dtype)]


def shape_json(shape: Iterable[int | None]) -> Json:
    return {"dim": [{"size": str(-1 if n is None else n)} for n in shape]}


def row(op_types: str, *conditions: Condition) -> Callable[[Any], Any]:
    """Enters a row, for ops all of whose tensors have a type that TensorFlow.js can hold."""

    def accepts(op: Operation) -> bool:
        is_numeric = all(is_held(x.dtype) for x in (*op.inputs, *op.outputs))
        return is_numeric and all(condition(op) for condition in conditions)

    return OPS.row(*op_types.split(), when=accepts)


def same(op_types: str, *conditions: Condition, attrs: str = "") -> None:
    """Enters ops that TensorFlow.js has as they are. It is given only the attributes `attrs`."""

    @row(op_types, *conditions)
    def _(out: Writer, op: Operation, *inputs: Tensor, **given: Any) -> list[str]:
        name = out.node(op.type, *inputs, **{key: given[key] for key in attrs.split()})
        return outputs_of(name, len(op.outputs))


def outputs_of(name: str, count: int) -> list[str]:
    return [name, *(f"{name}:{n}" for n in range(1, count))]


class Function(str):
    """The name of a function, as an attribute."""


class Shared:
    """What the graph and all its functions have in common."""

    def __init__(self, signature: Signature) -> None:
        self.uses = signature.uses
        self.weights = Weights()
        self.functions: list[Json] = []
        self.constants: dict[Any, tuple[str, np.ndarray]] = {}
        """Each array is kept, so that no other takes its id."""
        self._serial = itertools.count()

    def new_name(self, hint: str) -> str:
        """The number keeps it from being a property that every JavaScript object has."""
        return f"{re.sub(r'[^A-Za-z0-9_/]', '_', hint)[-60:]}_{next(self._serial)}"


class Writer:
    """The nodes of the graph, or of one function."""

    def __init__(self, shared: Shared) -> None:
        self.shared = shared
        self.names: dict[Tensor, str] = {}
        self._nodes: dict[str, Json] = {}
        self._hint = ""

    def write(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if op.type != "Const":
                self._hint, write_op = op.name, OPS.find(op)
                assert write_op is not None
                made = write_op(self, op, *op.inputs, **op.attrs)
                self.names.update(
                    zip(op.outputs, [made] if isinstance(made, str) else made, strict=True)
                )

    def node(self, op_type: str, /, *inputs: Any, **attrs: Any) -> str:
        """Adds a node. An input is a tensor, the name of another node's output, or a constant."""
        return self.named_node(self.shared.new_name(self._hint), op_type, inputs, attrs)

    def named_node(self, name: str, op_type: str, inputs: Sequence[Any], attrs: Json) -> str:
        self._nodes[name] = {
            "name": name,
            "op": op_type,
            "input": [self.name_of(x) for x in inputs],
            "attr": {key: _attribute(value) for key, value in attrs.items()},
        }
        return name

    def name_of(self, value: Any) -> str:
        if isinstance(value, str):
            return value
        if not isinstance(value, Tensor):
            return self._constant(np.asarray(value), self._hint)
        array = constant(value)
        return self.names[value] if array is None else self._constant(array, value.op.name)

    def _constant(self, array: np.ndarray, hint: str) -> str:
        key = array_key(array)
        if key not in self.shared.constants:
            self.shared.constants[key] = self.shared.new_name(hint), array
            self.shared.weights.add(*self.shared.constants[key], f"the constant {hint!r}")
        return self._const_node(key, dtypes.as_dtype(array.dtype))

    def quantized(self, levels: np.ndarray, scale: float, zero_point: int) -> str:
        key = id(levels), scale, zero_point
        if key not in self.shared.constants:
            self.shared.constants[key] = self.shared.new_name(self._hint), levels
            self.shared.weights.add_quantized(*self.shared.constants[key], scale, zero_point)
        return self._const_node(key, dtypes.float32)

    def _const_node(self, key: Any, dtype: DType) -> str:
        return self.named_node(self.shared.constants[key][0], "Const", [], {"dtype": dtype})

    def nodes_for(self, results: Iterable[str]) -> list[Json]:
        """The nodes that `results` need. A fused op leaves those of its parts behind."""
        needed, kept = set(results), []
        for name, node in reversed(self._nodes.items()):
            if name in needed:
                kept.append(node)
                needed.update(x.partition(":")[0] for x in node["input"])
        return kept[::-1]


def _attribute(value: Any) -> Json:
    if isinstance(value, DType):
        return {"type": type_name(value)}
    if isinstance(value, Function):
        return {"func": {"name": value}}
    if isinstance(value, TensorShape):
        return {"shape": shape_json(value.as_list())}
    if isinstance(value, (list, tuple)):
        items = [_attribute(item) for item in value]
        kind = next(iter(items[0])) if items else "i"
        return {"list": {kind: [item[kind] for item in items]}}
    if isinstance(value, str):
        return {"s": base64.b64encode(value.encode()).decode()}
    if isinstance(value, (bool, np.bool_)):
        return {"b": bool(value)}
    return {"i": str(value)} if isinstance(value, (int, np.integer)) else {"f": float(value)}
