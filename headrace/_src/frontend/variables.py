"""Variables: tensors whose values a session keeps between runs."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from headrace._src.core import settings, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend import initial_values
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variable_scope import get_variable_scope
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.graph import Graph, get_default_graph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.registry import Spec
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import OPERATORS, Operand, Operation, Tensor
from headrace._src.ops import (
    assignments,
    gathering,
    sources,
    subscripts,
    variables,
)
from headrace._src.ops.assignments import Writer


def _scatter_method(writer: Writer) -> Callable[..., Any]:
    def method(
        self: Variable, sparse_delta: Any, use_locking: bool = False, name: str | None = None
    ) -> Any:
        """Combines the rows of an IndexedSlices into the variable, and gives its new value."""
        if not isinstance(sparse_delta, IndexedSlices):
            raise TypeError(f"sparse_delta must be an IndexedSlices, but is {sparse_delta!r}.")
        return write(writer, self, sparse_delta.indices, sparse_delta.values, name=name)

    return method


def _scatter_nd_method(writer: Writer) -> Callable[..., Any]:
    def method(self: Variable, indices: Any, updates: Any, name: str | None = None) -> Any:
        """Combines `updates` into the variable at coordinates, and gives its new value."""
        return write(writer, self, indices, updates, name=name)

    return method


def _rebinding(operator: str, symbol: str, instead: str) -> Callable[..., Tensor]:
    """An augmented assignment, which looks like an update and is not. TF1 programs rely on it."""

    def method(self: Variable, other: Any) -> Tensor:
        if variables.is_resource(self):
            raise RuntimeError(f"`v {symbol} x` would not change {self.name!r}. Use {instead}.")
        return OPERATORS[operator](self, other)

    return method


class Variable(Operand):
    """A tensor that a session keeps and updates. Run its `initializer` before using it.

    A resource variable is read where it is used. A TF1 reference variable is read when the op that
    uses it runs. Every update holds the variable's lock, whatever `use_locking` says.
    """

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Any], Any] | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
        experimental_enable_variable_lifting: bool = True,
    ) -> None:
        self._configure(variable_def, trainable, constraint, synchronization, aggregation)
        self._build(initial_value, name, dtype, shape, validate_shape, use_resource=True)
        self._join(None)

    def _configure(
        self,
        variable_def: Any,
        trainable: bool | None,
        constraint: Callable[[Any], Any] | None,
        synchronization: VariableSynchronization | None,
        aggregation: VariableAggregation | None,
    ) -> None:
        if variable_def is not None:
            raise NotImplementedError("headrace cannot make a variable from a VariableDef yet.")
        if constraint is not None and not callable(constraint):
            raise ValueError(f"constraint must be callable, but is {constraint!r}.")
        self.constraint = constraint
        self.synchronization = VariableSynchronization(synchronization or 0)
        self.aggregation = VariableAggregation(aggregation or 0)
        is_local = self.synchronization is VariableSynchronization.ON_READ
        self.trainable = not is_local if trainable is None else trainable

    def _build(
        self,
        initial_value: Any,
        name: str | None,
        dtype: Any,
        shape: Any,
        validate_shape: bool,
        use_resource: bool,
    ) -> None:
        if initial_value is None:
            raise ValueError("A variable needs an initial_value.")
        with op_scope(name, "Variable", initial_value) as scope:
            graph = get_default_graph()
            with graph.control_dependencies(None):
                value = initial_values.as_tensor(initial_value, dtype, use_resource)
                self.initial_value = value
                dims = initial_values.declared_shape(value, shape, validate_shape, use_resource)
                definition = variables.VARIABLE_HANDLE if use_resource else variables.VARIABLE
                self.handle: Tensor = apply(definition, name=scope, dtype=value.dtype, shape=dims)
                self.op: Operation = self.handle.op
                self._validate_shape = validate_shape and shapes.is_known(dims)
                self._written_by: list[Operation] = []
                with graph.colocate_with(self.op):
                    self._add_initializer_and_snapshot()

    def _add_initializer_and_snapshot(self) -> None:
        value = initial_values.guarded(self.initial_value)
        assigned = assignments.ASSIGN(
            self, value, name="Assign", validate_shape=self._validate_shape
        )
        self.initializer: Operation = getattr(assigned, "op", assigned)
        if variables.is_resource(self):
            self._snapshot = variables.read(self.handle, "Read/ReadVariableOp")
        else:
            self._snapshot = sources.identity(self.handle, "read")

    def _join(self, collections: Any) -> None:
        if not isinstance(collections, (list, tuple, set, type(None))):
            raise ValueError(f"collections must be a list, tuple or set, but is {collections!r}.")
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        keys += [GraphKeys.TRAINABLE_VARIABLES] if self.trainable else []
        self.graph.add_to_collections(keys, self)

    # What it is

    @property
    def _spec(self) -> Spec:
        return self.handle.spec.held or self.handle.spec

    @property
    def name(self) -> str:
        return self.handle.name

    @property
    def dtype(self) -> DType:
        return self._spec.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self._spec.shape)

    @property
    def graph(self) -> Graph:
        return self.handle.graph

    @property
    def device(self) -> str:
        return self.handle.device

    def get_shape(self) -> TensorShape:
        return self.shape

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape."""
        self._snapshot.set_shape(shape)
        if variables.is_resource(self):
            self.handle.spec = self.handle.spec._replace(held=self._snapshot.spec)
        else:
            self.handle.set_shape(shape)

    def ref(self) -> _Reference:
        """A key that stands for this variable in a set or a dict."""
        return _Reference(self)

    def __repr__(self) -> str:
        return f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    # Reading

    def _as_tensor(self) -> Tensor:
        return self.read_value() if variables.is_resource(self) else self._snapshot

    def _as_graph_element(self) -> Tensor:
        return self._snapshot if variables.is_resource(self) else self.handle

    def value(self) -> Tensor:
        """The tensor that an op gets when it is given this variable."""
        return self._as_tensor()

    def read_value(self) -> Tensor:
        """The value, read after the current control dependencies."""
        if not variables.is_resource(self):
            return sources.identity(self.handle, "read")
        with self.graph.control_dependencies(self._written_by):
            return variables.read(self.handle)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """The rows at `indices`. Their gradient is an IndexedSlices."""
        if not variables.is_resource(self):
            return gathering.gather(self._snapshot, indices, name=name)
        with self.graph.control_dependencies(self._written_by):
            return apply(variables.GATHER, self, indices, name=name or "Gather")

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return gathering.gather_nd(self._as_tensor(), indices, name=name)

    def is_initialized(self, name: str | None = None) -> Tensor:
        with op_scope(name, "IsInitialized", self):
            return variables.is_variable_initialized(self)

    def initialized_value(self) -> Tensor:
        """The value if there is one, and else the initial value."""
        with self.graph.control_dependencies(None):
            return initial_values.initialized_value(self.handle)

    def eval(self, session: Any = None) -> Any:
        """The value in `session` or the default session."""
        return self._as_graph_element().eval(session=session)

    def __getitem__(self, key: Any) -> Tensor:
        """A slice of the value, whose `assign` method writes that part of the variable."""
        part: Any = subscripts.getitem(self, key)
        part.assign = partial(self._assign_part, lambda whole: whole[key])
        return part

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._as_tensor())

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self.numpy()

    def numpy(self) -> NoReturn:
        raise NotImplementedError(
            f"The variable {self.name!r} has a value only in a Session: headrace does not have "
            "eager execution yet. Use sess.run(variable)."
        )

    # Writing

    def load(self, value: Any, session: Any = None) -> None:
        """Gives the variable a value in `session` or the default session, and adds no op."""
        self.initializer.run({self.initializer.inputs[1]: value}, session)

    def assign(
        self, value: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Replaces the value. Gives the new one, or without `read_value`, just the op."""
        # A resource variable whose shape is left open may take any value that fits it.
        validate = self._validate_shape or not variables.is_resource(self)
        value = value if validate else _fitted(self, value)
        result = write(assignments.ASSIGN, self, value, name=name, validate_shape=validate)
        return result if read_value else result.op

    def assign_add(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Adds to the value. Gives the new one, or without `read_value`, just the op."""
        result = write(assignments.ASSIGN_ADD, self, delta, name=name)
        return result if read_value else result.op

    def assign_sub(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Subtracts from the value. Gives the new one, or without `read_value`, just the op."""
        result = write(assignments.ASSIGN_SUB, self, delta, name=name)
        return result if read_value else result.op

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

    def _assign_part(
        self, select: Callable[[Tensor], Tensor], val: Any, name: str | None = None
    ) -> Any:
        with op_scope(name, "StridedSliceAssign", self) as scope:
            indices, updates = assignments.slice_as_scatter(self._as_tensor(), select, val)
            return self.scatter_nd_update(indices, updates, scope)

    def count_up_to(self, limit: int) -> Tensor:
        """Adds 1 and gives the value from before. At `limit` it raises OutOfRangeError instead."""
        return assignments.COUNT_UP_TO(self, limit=limit)

    def _after(self, op: Operation) -> Variable:
        """This variable as `op` leaves it: using the result runs `op` first."""
        later = copy.copy(self)
        later.op, later._written_by = op, [op]
        later._snapshot = later.read_value()
        return later


class _EitherVersion(type):
    def __instancecheck__(cls, instance: Any) -> bool:
        return type.__instancecheck__(Variable if cls is VariableV1 else cls, instance)


class VariableV1(Variable, metaclass=_EitherVersion):
    """A variable with TF1's arguments. It is a reference variable unless resources are enabled."""

    def __init__(
        self,
        initial_value: Any = None,
        trainable: bool | None = None,
        collections: Any = None,
        validate_shape: bool = True,
        caching_device: Any = None,
        name: str | None = None,
        variable_def: Any = None,
        dtype: Any = None,
        expected_shape: Any = None,
        import_scope: str | None = None,
        constraint: Callable[[Any], Any] | None = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        shape: Any = None,
    ) -> None:
        if use_resource is None:
            use_resource = get_variable_scope().use_resource
        if use_resource is None:
            use_resource = settings.behavior.resource_variables
        self._configure(variable_def, trainable, constraint, synchronization, aggregation)
        self._build(initial_value, name, dtype, shape, validate_shape, use_resource)
        self._join(collections)


@dataclass(frozen=True)
class _Reference:
    variable: Variable

    def deref(self) -> Variable:
        return self.variable


def write(writer: Writer, target: Any, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Applies `writer` to a variable or a reference tensor. Returns what stands for the result."""
    if not (isinstance(target, Variable) and variables.is_resource(target)):
        return writer(target, *inputs, name=name, **attrs)
    with target.graph.as_default(), target.graph.control_dependencies(target._written_by):
        value = convert(inputs[-1], target.dtype)
        return target._after(writer(target, *inputs[:-1], value, name=name, **attrs))


def _fitted(variable: Variable, value: Any) -> Tensor:
    with variable.graph.as_default():
        tensor = convert(value, variable.dtype)
    shapes.merge(
        variable._spec.shape, tensor.spec.shape, f"The shapes of {variable.name!r} and its value"
    )
    return tensor
