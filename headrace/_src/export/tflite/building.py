"""From a lowered graph to subgraphs of built-in operators, by the table of mappings."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import model as frozen
from headrace._src.export.tables import OpTable
from headrace._src.export.tflite import schema, weights
from headrace._src.export.tflite.model import Operator, Subgraph, Value, constant
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

OPS = OpTable()
"""Each row is (builder, op, *its inputs as values, **its attributes) to its outputs as values."""

_COMPUTED_AS = {
    "float16": "float32",
    "bfloat16": "float32",
    "float64": "float32",
    "complex128": "complex64",
}
"""The kernels have one floating-point type. A model's inputs and outputs keep their own."""


def type_of(dtype: dtypes.DType) -> str:
    return _COMPUTED_AS.get(dtype.name, dtype.name)


def result_of(tensor: Tensor) -> Value:
    return Value(type_of(tensor.dtype), tensor.spec.shape, tensor.name.removesuffix(":0"))


def row(
    op_types: str,
    builtin: str,
    *,
    at: int | None = None,
    max_rank: int = 8,
    when: Callable[[Operation], Any] | None = None,
) -> Callable[..., Any]:
    """Adds a mapping, for the ops whose input `at` has a type and a rank that `builtin` takes."""
    facts = schema.BUILTINS[builtin]

    def fits(op: Operation) -> bool:
        operand = op.inputs[facts.operand if at is None else at]
        rank = operand.spec.rank
        has_kernel = type_of(operand.dtype) in facts.types and (rank or 0) <= max_rank
        return has_kernel and (when is None or bool(when(op)))

    return OPS.row(*op_types.split(), when=fits)


def direct(
    op_types: str,
    builtin: str,
    options: Callable[[Operation], dict[str, Any]] = lambda op: {},
    indices: Sequence[int] = (),
    **conditions: Any,
) -> None:
    """Adds a mapping to an operator with the op's own inputs. Those at `indices` must be int32."""

    @row(op_types, builtin, **conditions)
    def write(out: Builder, op: Operation, *inputs: Value, **_: Any) -> list[Value]:
        given = [out.cast(x, "int32") if at in indices else x for at, x in enumerate(inputs)]
        return out.add_for(op, builtin, *given, **options(op))


class Builder:
    """Adds operators to one subgraph."""

    def __init__(self, name: str, inputs: Iterable[Value]) -> None:
        self.subgraph = Subgraph(name, list(inputs))

    def write(self, given: Mapping[Tensor, Value], wanted: Sequence[Tensor]) -> list[Value]:
        """Adds the operators that make `wanted` from `given`."""
        values = dict(given)
        for op in frozen.ops_between(given, wanted):
            if op.type == "Const":
                with np.errstate(over="ignore"):
                    made = constant(op.attrs["value"], type_of(op.outputs[0].dtype))
            else:
                mapping = OPS.find(op)
                assert mapping is not None
                made = mapping(self, op, *(values[x] for x in op.inputs), **op.attrs)
            values.update(zip(op.outputs, made if isinstance(made, list) else [made], strict=False))
        return [values[x] for x in wanted]

    def finish(self, results: Iterable[Value], passed_on: Iterable[Value] = ()) -> Subgraph:
        """The runtime moves a subgraph's outputs about, so each must be a tensor of its own."""
        subgraph = self.subgraph
        for x in results:
            is_taken = x.is_constant or x in subgraph.inputs or x in subgraph.outputs
            subgraph.outputs.append(self.copy(x) if is_taken else x)
        subgraph.outputs += passed_on
        subgraph.prune()
        return subgraph

    def add(self, name: str, *inputs: Value, result: Value, **options: Any) -> Value:
        self.subgraph.operators.append(Operator(name, list(inputs), [result], options))
        return result

    def add_for(self, op: Operation, name: str, /, *inputs: Value, **options: Any) -> list[Value]:
        """Adds an operator whose results are those of `op`."""
        results = [result_of(x) for x in op.outputs]
        self.subgraph.operators.append(Operator(name, list(inputs), results, options))
        return list(results)

    def cast(self, x: Value, dtype: str) -> Value:
        if x.dtype == dtype:
            return x
        if x.data is not None and x.dtype.startswith("int") and dtype == "int32":
            limits = np.iinfo(np.int32)  # A slice's end may be as far as its type allows.
            return constant(x.data.astype(np.int64).clip(limits.min, limits.max), dtype)
        return self.add("CAST", x, result=Value(dtype, x.shape))

    def shape(self, x: Value) -> Value:
        if x.shape is not None and None not in x.shape:
            return constant(x.shape, np.int32)
        int32 = schema.TYPE_CODES["int32"]
        return self.add("SHAPE", x, result=Value("int32", (x.rank,)), out_type=int32)

    def copy(self, x: Value) -> Value:
        return self.add("RESHAPE", x, self.shape(x), result=Value(x.dtype, x.shape))

    def transposed(self, x: Value, order: Sequence[int]) -> Value:
        if x.is_constant:
            return weights.rearranged(x, lambda array: array.transpose(order))
        shape = x.shape and tuple(x.shape[axis] for axis in order)
        return self.add("TRANSPOSE", x, constant(order, np.int32), result=Value(x.dtype, shape))

    def reshaped(self, x: Value, dims: Sequence[Any]) -> Value:
        """One of `dims` may be None."""
        sizes = [-1 if dim is None else dim for dim in dims]
        if x.is_constant:
            return weights.rearranged(x, lambda array: array.reshape(sizes))
        result = Value(x.dtype, tuple(dims))
        return self.add("RESHAPE", x, constant(sizes, np.int32), result=result)


def entry(name: str, signature: frozen.Signature) -> Subgraph:
    """The subgraph of a signature, whose inputs and outputs have the types of the original's."""
    inputs = {x: Value(x.dtype.name, x.spec.shape) for x in signature.inputs.values()}
    out = Builder(name, inputs.values())
    given = {x: out.cast(value, type_of(x.dtype)) for x, value in inputs.items()}
    wanted = list(signature.outputs.values())
    results = zip(wanted, out.write(given, wanted), strict=True)
    return out.finish(inputs.get(x) or out.cast(value, x.dtype.name) for x, value in results)
