"""Variables: tensors whose values last, in a session or, in eager mode, in the variable."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from typing import Any

from headrace._src.core import dtypes, settings, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.frontend import initial_values, variable_creation
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variable_scope import get_variable_scope
from headrace._src.graph import recording
from headrace._src.graph.building import apply, convert, graph_of, op_scope
from headrace._src.graph.cells import Cell
from headrace._src.graph.graph import (
    Graph,
    executing_eagerly,
    executing_eagerly_outside_functions,
    get_default_graph,
)
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.registry import Spec
from headrace._src.graph.scopes import GraphKeys, init_scope
from headrace._src.graph.tensor import OPERATORS, EagerTensor, Operand, Operation, Tensor
from headrace._src.ops import (
    assignments,
    gathering,
    sources,
    subscripts,
    variables,
)
from headrace._src.ops.assignments import Writer

_serials = itertools.count()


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


@contextmanager
def _scope_for(name: str | None, initial_value: Any) -> Iterator[tuple[Graph, str]]:
    """Where a new variable belongs, which is outside all functions, and its whole name."""
    with init_scope(), graph_of(initial_value).as_default() as graph:
        with graph.name_scope(name or "Variable") as scope, graph.control_dependencies(None):
            yield graph, scope[:-1]


class _VariableClass(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls in (Variable, VariableV1):
            return variable_creation.create(cls, args, kwargs)
        return super().__call__(*args, **kwargs)

    def __instancecheck__(cls, instance: Any) -> bool:
        return type.__instancecheck__(Variable if cls is VariableV1 else cls, instance)


class Variable(Operand, metaclass=_VariableClass):
    """A tensor that can be updated. In a graph, run its `initializer` before using it.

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
        self._serial = next(_serials)
        self._written_by: list[Operation] = []
        initial_value = initial_values.lifted(initial_value, dtype)
        use_resource = use_resource or executing_eagerly_outside_functions()
        with _scope_for(name, initial_value) as (graph, self._shared_name):
            value = graph.capture(initial_values.as_tensor(initial_value, dtype, use_resource))
            dims = initial_values.declared_shape(value, shape, validate_shape, use_resource)
            self._validate_shape = validate_shape and shapes.is_known(dims)
            if isinstance(value, EagerTensor):
                self._own(value.value, Spec(value.dtype, dims))
            else:
                self._add_ops(value, dims, use_resource)

    def _own(self, value: Any, spec: Spec) -> None:
        cell = Cell(self._shared_name, spec.dtype.numpy, spec.shape, EagerTensor.device)
        cell.write(value)
        self.handle: Tensor = EagerTensor(cell, Spec(dtypes.resource, (), held=spec))
        self.handle.owner = weakref.ref(self)
        self.initializer: Any = None

    def _add_ops(self, value: Tensor, dims: shapes.Shape, use_resource: bool) -> None:
        definition = variables.VARIABLE_HANDLE if use_resource else variables.VARIABLE
        self._initial_value = value
        self.handle = apply(definition, name=f"{self._shared_name}/", dtype=value.dtype, shape=dims)
        self.handle.owner = weakref.ref(self)
        with self.graph.colocate_with(self.op):
            assigned = assignments.ASSIGN(
                self,
                initial_values.guarded(value),
                name="Assign",
                validate_shape=self._validate_shape,
            )
            self.initializer = getattr(assigned, "op", assigned)
            if use_resource:
                self._snapshot = variables.read(self.handle, "Read/ReadVariableOp")
            else:
                self._snapshot = sources.identity(self.handle, "read")

    def _join(self, collections: Any) -> None:
        if not isinstance(collections, (list, tuple, set, type(None))):
            raise ValueError(f"collections must be a list, tuple or set, but is {collections!r}.")
        keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else list(collections)
        keys += [GraphKeys.TRAINABLE_VARIABLES] if self.trainable else []
        if not self._is_eager:
            self.graph.add_to_collections(keys, self)
        elif GraphKeys.GLOBAL_STEP in keys:  # The other collections would keep it alive for ever.
            get_default_graph().add_to_collection(GraphKeys.GLOBAL_STEP, self)

    # What it is

    @property
    def _spec(self) -> Spec:
        return self.handle.spec.held or self.handle.spec

    @property
    def _is_eager(self) -> bool:
        return isinstance(self.handle, EagerTensor)

    @property
    def name(self) -> str:
        return f"{self._shared_name}:0"

    @property
    def op(self) -> Operation:
        return self._written_by[0] if self._written_by else self.handle.op

    @property
    def initial_value(self) -> Tensor:
        if self._is_eager:
            raise RuntimeError("A variable that is made in eager mode does not keep initial_value.")
        return self._initial_value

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
        if isinstance(self.handle, EagerTensor):
            dims = shapes.merge(self._spec.shape, as_shape(shape), f"The shapes of {self.name!r}")
            self.handle._type = self.handle.spec._replace(held=Spec(self.dtype, dims))
            return
        self._snapshot.set_shape(shape)
        if variables.is_resource(self):
            self.handle.spec = self.handle.spec._replace(held=self._snapshot.spec)
        else:
            self.handle.set_shape(shape)

    def __repr__(self) -> str:
        text = f"<tf.Variable '{self.name}' shape={self.shape} dtype={self.dtype.name}"
        if not (self._is_eager and executing_eagerly()):
            return f"{text}>"
        return f"{text}, numpy={self._now()._text(is_repr=True)}>"

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not self._is_eager:
            return super().__reduce_ex__(protocol)
        state = {k: v for k, v in vars(self).items() if k not in ("handle", "_original")}
        state["_written_by"] = []
        return _restored, (type(self), state, self.handle.value.read(), self._spec)  # type: ignore[attr-defined]

    # Reading

    def _as_tensor(self) -> Tensor:
        return self.read_value() if self.handle.is_handle else self._snapshot

    def _as_graph_element(self) -> Tensor:
        if self._is_eager:
            return self.handle._as_graph_element()
        return self._snapshot if variables.is_resource(self) else self.handle

    def value(self) -> Tensor:
        """The tensor that an op gets when it is given this variable."""
        return self._as_tensor()

    def read_value(self) -> Tensor:
        """The value, read after the current control dependencies."""
        if not recording.active.recorders and executing_eagerly() and self._is_eager:
            return self._now()
        if not variables.is_resource(self):
            return sources.identity(self.handle, "read")
        with self._following_writes():
            return variables.read(self.handle)

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        """The rows at `indices`. Their gradient is an IndexedSlices."""
        if not variables.is_resource(self):
            return gathering.gather(self._snapshot, indices, name=name)
        with self._following_writes():
            return apply(variables.GATHER, self, indices, name=name or "Gather")

    def _following_writes(self) -> AbstractContextManager[None]:
        if not self._written_by or executing_eagerly():
            return nullcontext()
        return graph_of(self).control_dependencies(self._written_by)

    def gather_nd(self, indices: Any, name: str | None = None) -> Tensor:
        return gathering.gather_nd(self._as_tensor(), indices, name=name)

    def is_initialized(self, name: str | None = None) -> Tensor:
        with op_scope(name, "IsInitialized", self):
            return variables.is_variable_initialized(self)

    def initialized_value(self) -> Tensor:
        """The value if there is one, and else the initial value."""
        if self._is_eager:
            return self.read_value()
        with graph_of(self).control_dependencies(None):
            return initial_values.initialized_value(self.handle)

    def eval(self, session: Any = None) -> Any:
        """The value in `session` or the default session."""
        if self._is_eager:
            raise RuntimeError("In eager mode a variable has its value: use numpy(), not eval().")
        return self._as_graph_element().eval(session=session)

    def __getitem__(self, key: Any) -> Tensor:
        """A slice of the value, whose `assign` method writes that part of the variable."""
        part: Any = subscripts.getitem(self, key)
        part.assign = partial(self._assign_part, lambda whole: whole[key])
        return part

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._as_tensor())

    def _now(self) -> EagerTensor:
        """The value at this moment, which no tape sees."""
        if not (isinstance(self.handle, EagerTensor) and executing_eagerly()):
            raise NotImplementedError(
                f"The variable {self.name!r} has a value only in eager mode. In a graph or a "
                "function, use it as a tensor, or fetch it with a Session."
            )
        with self.handle.value.lock:
            return EagerTensor(self.handle.value.read(), self._spec)

    def numpy(self) -> Any:
        """A copy of the value, in eager mode."""
        return self._now().numpy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return self._now().__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self.read_value()) if executing_eagerly_outside_functions() else True

    def __int__(self) -> int:
        return int(self._now())

    def __float__(self) -> float:
        return float(self._now())

    def __complex__(self) -> complex:
        return complex(self._now())

    # Writing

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
        return result if read_value else _op_of(result)

    def assign_add(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Adds to the value. Gives the new one, or without `read_value`, just the op."""
        result = write(assignments.ASSIGN_ADD, self, delta, name=name)
        return result if read_value else _op_of(result)

    def assign_sub(
        self, delta: Any, use_locking: Any = False, name: str | None = None, read_value: bool = True
    ) -> Any:
        """Subtracts from the value. Gives the new one, or without `read_value`, just the op."""
        result = write(assignments.ASSIGN_SUB, self, delta, name=name)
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

    def _assign_part(
        self, select: Callable[[Tensor], Tensor], val: Any, name: str | None = None
    ) -> Any:
        with op_scope(name, "StridedSliceAssign", self) as scope:
            indices, updates = assignments.slice_as_scatter(self._as_tensor(), select, val)
            return self.scatter_nd_update(indices, updates, scope)

    def count_up_to(self, limit: int) -> Tensor:
        """Adds 1 and gives the value from before. At `limit` it raises OutOfRangeError instead."""
        return assignments.COUNT_UP_TO(self, limit=limit)

    def _after(self, op: Operation | None) -> Variable:
        """This variable as `op` leaves it: using the result runs `op` first."""
        later = object.__new__(type(self))
        vars(later).update({"_original": self, **vars(self)})  # The handle's owner must live on.
        later._written_by = [] if op is None else [op]
        if not self._is_eager:
            later._snapshot = later.read_value()
        return later


class VariableV1(Variable):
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


def write(writer: Writer, target: Any, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """Applies `writer` to a variable or a reference tensor. Returns what stands for the result."""
    if not (isinstance(target, Variable) and variables.is_resource(target)):
        return writer(target, *inputs, name=name, **attrs)
    with target._following_writes():
        value = _converted_for(target, inputs[-1])
        op = writer(target.handle, *inputs[:-1], value, name=name, **attrs)
        return target._after(op)


def _op_of(result: Any) -> Operation | None:
    return None if executing_eagerly() else result.op


def _converted_for(variable: Variable, value: Any) -> Tensor:
    if variable._is_eager:
        return convert(value, variable.dtype)
    with graph_of(variable).as_default():
        return convert(value, variable.dtype)


def _restored(cls: type[Variable], state: dict[str, Any], value: Any, spec: Spec) -> Variable:
    variable = object.__new__(cls)
    vars(variable).update(state, _serial=next(_serials))
    variable._own(value, spec)
    return variable


def _fitted(variable: Variable, value: Any) -> Tensor:
    tensor = _converted_for(variable, value)
    shapes.merge(
        variable._spec.shape, tensor.spec.shape, f"The shapes of {variable.name!r} and its value"
    )
    return tensor
