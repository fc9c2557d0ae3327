"""The ways to update a variable."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.core import shapes, user_line
from headrace._src.frontend.variable_reads import ReadableVariable
from headrace._src.graph.building import convert, graph_of, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operand import OPERATORS
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    assignments,
    scattering,
    subscripts,
    variables,
)
from headrace._src.ops.assignments import Writer


def _check_slices(sparse_delta: Any) -> None:
    if not isinstance(sparse_delta, IndexedSlices):
        raise TypeError(f"sparse_delta must be an IndexedSlices, but is {sparse_delta!r}.")


def _scatter_method(writer: Writer) -> Callable[..., Any]:
    def method(
        self: WritableVariable,
        sparse_delta: Any,
        use_locking: bool = False,
        name: str | None = None,
    ) -> Any:
        """Combines the rows of an IndexedSlices into the variable, and gives its new value."""
        _check_slices(sparse_delta)
        return write(writer, self, sparse_delta.indices, sparse_delta.values, name=name)

    return method


def _scatter_nd_method(writer: Writer) -> Callable[..., Any]:
    def method(self: WritableVariable, indices: Any, updates: Any, name: str | None = None) -> Any:
        """Combines `updates` into the variable at coordinates, and gives its new value."""
        return write(writer, self, indices, updates, name=name)

    return method


def _rebinding(operator: str, symbol: str, instead: str) -> Callable[..., Tensor]:
    """An augmented assignment, which looks like an update and is not. TF1 programs rely on it."""

    def method(self: WritableVariable, other: Any) -> Tensor:
        if variables.is_resource(self):
            raise RuntimeError(f"`v {symbol} x` would not change {self.name!r}. Use {instead}.")
        return OPERATORS[operator](self, other)

    return method


class WritableVariable(ReadableVariable):
    """The part of `Variable` that changes its value."""

    _validate_shape: bool

    def __getitem__(self, key: Any) -> Tensor:
        """A slice of the value, whose `assign` method writes that part of the variable."""
        part: Any = subscripts.getitem(self, key)
        part.assign = partial(self._assign_part, lambda whole: whole[key])
        return part

    def load(self, value: Any, session: Any = None) -> None:
        """Gives the variable a value in `session` or the default session, and adds no op."""
        if self.initializer is None:
            raise RuntimeError("In eager mode, use assign() and not load().")
        self.initializer.run({self.initializer.inputs[1]: value}, session)

    def assign(
        self, value: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Replaces the value. Gives the new one, or without `read_value`, just the op."""
        # A resource variable whose shape is left open may take any value that fits it.
        validate = self._validate_shape or not variables.is_resource(self)
        value = _fitted(self, value) if self._is_eager or not validate else value
        result = write(assignments.ASSIGN, self, value, name=name, validate_shape=validate)
        if not self._is_eager and user_line.is_in_keras():
            # Keras drops the result, so nothing in a TF1 graph would run its layers' updates.
            graph_of(self).run_before_rest_of_scope(result.op)
        return result if read_value else _op_of(result)

    def assign_add(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Adds to the value. Gives the new one, or without `read_value`, just the op."""
        return self._shift(assignments.ASSIGN_ADD, delta, name, read_value)

    def assign_sub(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Subtracts from the value. Gives the new one, or without `read_value`, just the op."""
        return self._shift(assignments.ASSIGN_SUB, delta, name, read_value)

    def _shift(self, writer: Writer, delta: Any, name: str | None, read_value: bool) -> Any:
        # Of Keras, only optimizers add in place. They give no op, so nothing would ever train.
        if not self._is_eager and user_line.is_in_keras() and not graph_of().building_function:
            raise NotImplementedError(
                "A Keras optimizer cannot train in a TF1 graph. Use one of tf.compat.v1.train's."
            )
        result = write(writer, self, delta, name=name)
        return result if read_value else _op_of(result)

    __iadd__ = _rebinding("add", "+=", "v.assign_add(x)")
    __isub__ = _rebinding("sub", "-=", "v.assign_sub(x)")
    __imul__ = _rebinding("mul", "*=", "v.assign(v * x)")
    __itruediv__ = _rebinding("truediv", "/=", "v.assign(v / x)")

    scatter_update = _scatter_method(assignments.SCATTER_UPDATE)
    scatter_add = _scatter_method(assignments.SCATTER_ADD)
    scatter_sub = _scatter_method(assignments.SCATTER_SUB)
    scatter_mul = _scatter_method(assignments.SCATTER_MUL)
    scatter_div = _scatter_method(assignments.SCATTER_DIV)
    scatter_min = _scatter_method(assignments.SCATTER_MIN)
    scatter_max = _scatter_method(assignments.SCATTER_MAX)
    scatter_nd_update = _scatter_nd_method(assignments.SCATTER_ND_UPDATE)
    scatter_nd_add = _scatter_nd_method(assignments.SCATTER_ND_ADD)
    scatter_nd_sub = _scatter_nd_method(assignments.SCATTER_ND_SUB)
    scatter_nd_min = _scatter_nd_method(assignments.SCATTER_ND_MIN)
    scatter_nd_max = _scatter_nd_method(assignments.SCATTER_ND_MAX)

    def batch_scatter_update(
        self, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        """Each vector of indices picks from the part of the variable at the vector's own place."""
        _check_slices(sparse_delta)
        places = scattering.batch_coordinates(sparse_delta.indices)
        return self.scatter_nd_update(places, sparse_delta.values, name)

    def _assign_part(
        self, select: Callable[[Tensor], Tensor], val: Any, name: str | None = None
    ) -> Any:
        with op_scope(name, "StridedSliceAssign", self) as scope:
            indices, updates = assignments.slice_as_scatter(self._as_tensor(), select, val)
            return self.scatter_nd_update(indices, updates, scope)

    def count_up_to(self, limit: int) -> Tensor:
        """Adds 1 and gives the value from before. At `limit` it raises OutOfRangeError instead."""
        return assignments.COUNT_UP_TO(self, limit=limit)

    def _write(self, writer: Writer, *inputs: Any, **attrs: Any) -> WritableVariable:
        """Every update of a resource variable comes through here."""
        with self._following_writes():
            value = _converted_for(self, inputs[-1])
            return self._after(writer(self.handle, *inputs[:-1], value, **attrs))

    def _after(self, op: Operation | None) -> WritableVariable:
        """This variable as `op` leaves it: using the result runs `op` first."""
        later = object.__new__(type(self))
        vars(later).update({"_original": self, **vars(self)})  # The handle's owner must live on.
        later._written_by = [] if op is None else [op]
        if not self._is_eager:
            later._snapshot = later.read_value()
        return later


def write(writer: Writer, target: Any, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Applies `writer` to a variable or a reference tensor. Returns what stands for the result."""
    if not (isinstance(target, WritableVariable) and variables.is_resource(target)):
        return writer(target, *inputs, name=name, **attrs)
    return target._write(writer, *inputs, name=name, **attrs)


def _op_of(result: Any) -> Operation | None:
    return None if executing_eagerly() else result.op


def _converted_for(variable: WritableVariable, value: Any) -> Tensor:
    if variable._is_eager:
        return convert(value, variable.dtype)
    with graph_of(variable).as_default():
        return convert(value, variable.dtype)


def _fitted(variable: WritableVariable, value: Any) -> Tensor:
    tensor = _converted_for(variable, value)
    if (held := variable._spec.shape) != (given := tensor.spec.shape):
        shapes.merge(held, given, f"The shapes of {variable.name!r} and its value")
    return tensor
