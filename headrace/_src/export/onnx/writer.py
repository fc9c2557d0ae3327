"""Building an ONNX graph from ops, by the rows of a table."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from onnx import helper

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.export.model import Signature, array_key, constant
from headrace._src.export.tables import OpTable
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor

OPSET, IR_VERSION = 18, 8

OPS = OpTable()
"""Each row is (writer, op, *its inputs, **its attributes) to the names of its outputs."""

OWN_DECOMPOSITIONS = OpTable()

Value = Any
"""A node's input: a tensor, the name of a node's output, an array, or None to leave it out.

It may also be a function that adds a node, and is called for each use.
"""


def type_of(dtype: DType | np.dtype[Any]) -> int:
    return helper.np_dtype_to_tensor_dtype(dtype.numpy if isinstance(dtype, DType) else dtype)


def int64s(*numbers: int) -> np.ndarray:
    return np.array(numbers, np.int64)


def value_info(name: str, spec: Spec, dims: Sequence[int | str | None] | None = None) -> Any:
    return helper.make_tensor_value_info(name, type_of(spec.dtype), dims or spec.shape)


def _array(value: Value) -> np.ndarray | None:
    if isinstance(value, Tensor):
        return constant(value)
    return value if isinstance(value, np.ndarray) else None


class Writer:
    """One model's nodes and weights. Its subgraphs share its names, and see all its values."""

    def __init__(self, signature: Signature) -> None:
        self.signature = signature
        self.nodes: list[Any] = []
        self._outermost = self.nodes
        self.weights: dict[str, np.ndarray] = {}
        self.values: dict[Tensor, Value] = {x: name for name, x in signature.inputs.items()}
        self._taken = {*signature.inputs, *signature.outputs}
        self._counts: dict[str, int] = {}
        self._weight_names: dict[Any, str] = {}
        self._stem = "value"

    def fresh_name(self, stem: str | None = None) -> str:
        name = stem = stem or self._stem
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 0) + 1
            name = f"{stem}_{self._counts[stem]}"
        self._taken.add(name)
        return name

    def name(self, value: Value) -> str:
        if value is None or isinstance(value, str):
            return value or ""
        if callable(value):
            return self.name(value())
        if not isinstance(value, Tensor):
            return self._weight(np.asarray(value), f"{self._stem}/constant")
        if (array := constant(value)) is not None:
            return self._weight(array, value.op.name)
        return self.name(self.values[value])

    def _weight(self, array: np.ndarray, stem: str) -> str:
        key = array_key(array)
        if key not in self._weight_names:
            self._weight_names[key] = self.fresh_name(stem)
            self.weights[self._weight_names[key]] = array
        return self._weight_names[key]

    def node(self, op_type: str, *inputs: Value, **attrs: Any) -> str:
        """Adds a node, and gives the name of its one output."""
        return self.node_of(1, op_type, *inputs, **attrs)[0]

    def node_of(self, count: int, op_type: str, *inputs: Value, **attrs: Any) -> list[str]:
        """Adds a node with `count` outputs."""
        names, outputs = list(map(self.name, inputs)), [self.fresh_name() for _ in range(count)]
        self.nodes.append(helper.make_node(op_type, names, outputs, outputs[0], **attrs))
        return outputs

    def cast(self, value: Value, dtype: DType) -> Value:
        if isinstance(value, Tensor) and value.dtype is dtype:
            return value
        if (array := _array(value)) is not None:
            return array.astype(dtype.numpy)
        return self.node("Cast", value, to=type_of(dtype))

    def indices(self, tensor: Tensor, flat: bool = False) -> Value:
        """Sizes or positions in int64, as an array if they are known."""
        array = constant(tensor)
        value = self.cast(tensor, dtypes.int64) if array is None else array.astype(np.int64)
        return self.reshaped(value, [-1]) if flat and tensor.spec.rank != 1 else value

    def transposed(self, value: Value, order: Sequence[int]) -> Value:
        if (array := _array(value)) is not None:
            return array.transpose(order)
        return self.node("Transpose", value, perm=list(order))

    def reshaped(self, value: Value, sizes: Sequence[int]) -> Value:
        if (array := _array(value)) is not None:
            return array.reshape(sizes)
        return self.node("Reshape", value, int64s(*sizes))

    def with_bias(self, product: Tensor, bias: Tensor) -> str | None:
        """Gives a bias to the node that made `product`, if it can take one and has no other use."""
        name = self.name(product)
        node = next((x for x in reversed(self.nodes) if name in x.output), None)
        if node is None or node.op_type not in ("Gemm", "Conv", "ConvTranspose"):
            return None
        if self.signature.uses[product] != 1 or len(node.input) != 2:
            return None
        if constant(bias) is None and not callable(self.values[bias]):
            return None
        node.input.append(self.name(bias))
        if constant(bias) is None:  # The node must follow the one that was just added.
            self.nodes.append(self.nodes.pop(self.nodes.index(node)))
        return name

    def write(self, ops: Iterable[Operation]) -> None:
        for op in ops:
            if op.type != "Const":
                row: Any = OPS.find(op)
                outer, self._stem = self._stem, op.name
                made = row(self, op, *op.inputs, **op.attrs)
                self._stem = outer
                self.values.update(
                    zip(op.outputs, made if isinstance(made, list) else [made], strict=True)
                )

    @contextmanager
    def nested(self) -> Iterator[None]:
        """Within this, nodes are for a subgraph."""
        outer, self.nodes = self.nodes, []
        yield
        self.nodes = outer

    @contextmanager
    def outermost(self) -> Iterator[None]:
        """Within this, nodes are for the main graph, ahead of any loop that is being written."""
        inner, self.nodes = self.nodes, self._outermost
        yield
        self.nodes = inner

    def subgraph(self, inputs: Sequence[Any], results: Sequence[str], specs: Sequence[Spec]) -> Any:
        """The nodes so far. A subgraph's outputs must be its own nodes', and distinct."""
        names = [self.node("Identity", result) for result in results]
        infos = [value_info(name, spec) for name, spec in zip(names, specs, strict=True)]
        return helper.make_graph(self.nodes, self.fresh_name(), inputs, infos)
