"""Variables: tensors whose values last, in a session or, in eager mode, in the variable."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace._src.compiler.places import Gpus
from headrace._src.core import devices, dtypes, settings, shapes
from headrace._src.frontend import initial_values, variable_creation, variable_protos
from headrace._src.frontend.tracking import VARIABLE_VALUE, Trackable
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variable_scope import get_variable_scope
from headrace._src.frontend.variable_writes import WritableVariable
from headrace._src.graph.building import apply, graph_of
from headrace._src.graph.cells import Cell
from headrace._src.graph.default_graph import (
    executing_eagerly_outside_functions,
    get_default_graph,
    requested_device,
)
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.graph import Graph
from headrace._src.graph.registry import Spec
from headrace._src.graph.scopes import GraphKeys, init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.scalar_functions import NATIVE_DTYPES
from headrace._src.ops import (
    assignments,
    sources,
    variables,
)

_serials = itertools.count()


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


class Variable(WritableVariable, Trackable, metaclass=_VariableClass):
    """A tensor that can be updated. In a graph, run its `initializer` before using it.

    A resource variable is read where it is used. A TF1 reference variable is read when the op that
    uses it runs. Its own updates hold its lock, whatever `use_locking` says.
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
        self._configure(trainable, constraint, synchronization, aggregation)
        if variable_def is not None:
            self._adopt(variable_def, import_scope, initial_value)
            return
        self._build(initial_value, name, dtype, shape, validate_shape, True, caching_device)
        self._join(None)

    SaveSliceInfo = variable_protos.SaveSliceInfo
    _save_slice_info: variable_protos.SaveSliceInfo | None = None
    _distribute_strategy: Any = None
    _is_combined = False
    """Whether its value is made of each replica's, and so is not what its handle holds."""

    @property
    def _unique_id(self) -> str:
        return f"{self._shared_name}_{self._serial}"

    def to_proto(self, export_scope: str | None = None) -> Any:
        """The VariableDef, with names that start from `export_scope`. None if it is outside."""
        return variable_protos.to_proto(self, export_scope)

    @staticmethod
    def from_proto(variable_def: Any, import_scope: str | None = None) -> Variable:
        """The variable whose ops were imported, under `import_scope` if they were given one."""
        return Variable(variable_def=variable_def, import_scope=import_scope)

    def _adopt(self, variable_def: Any, import_scope: str | None, initial_value: Any) -> None:
        if initial_value is not None:
            raise ValueError("A variable takes a variable_def or an initial_value, but not both.")
        self._serial, self._written_by = next(_serials), []
        variable_protos.fill(self, variable_def, import_scope)
        self.handle.owner = weakref.ref(self)

    def _configure(
        self,
        trainable: bool | None,
        constraint: Callable[[Any], Any] | None,
        synchronization: VariableSynchronization | None,
        aggregation: VariableAggregation | None,
    ) -> None:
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
        caching_device: Any,
    ) -> None:
        if initial_value is None:
            raise ValueError("A variable needs an initial_value.")
        self._serial = next(_serials)
        self._written_by = []
        initial_value = initial_values.lifted(initial_value, dtype)
        use_resource = use_resource or executing_eagerly_outside_functions()
        with _scope_for(name, initial_value) as (graph, self._shared_name):
            version = graph.version
            with graph.device(None):
                value = graph.capture(initial_values.as_tensor(initial_value, dtype, use_resource))
            dims = initial_values.declared_shape(value, shape, validate_shape, use_resource)
            self._validate_shape = validate_shape and shapes.is_known(dims)
            if isinstance(value, EagerTensor):
                self._own(value.value, Spec(value.dtype, dims))
            else:
                initializing = graph.ops_since(version)
                self._add_ops(value, dims, use_resource, caching_device)
                initial_values.keep_beside(self.op, initializing)

    def _own(self, value: Any, spec: Spec) -> None:
        cell = Cell(self._shared_name, spec.dtype.numpy, spec.shape, _home_for(spec.dtype))
        if value is not None:
            cell.write(value)
        self.handle = EagerTensor(cell, Spec(dtypes.resource, (), held=spec))
        self.handle.owner, self.handle.device = weakref.ref(self), cell.device
        self.initializer = None

    def _add_ops(
        self, value: Tensor, dims: shapes.Shape, use_resource: bool, caching_device: Any
    ) -> None:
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
            elif caching_device is None:
                self._snapshot = sources.identity(self.handle, "read")
        if caching_device is not None:
            self._cache_on(caching_device)

    def _cache_on(self, device: Any) -> None:
        """Makes all uses of the variable in a step share one copy of it on `device`."""
        with self.graph.colocate_with(None, ignore_existing=True), self.graph.device(device):
            if self.handle.is_handle:
                self._cached = sources.identity(self._snapshot, "Read/Identity")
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

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {VARIABLE_VALUE: self}

    def _restore_from_tensors(self, restored_tensors: dict[str, Tensor]) -> Any:
        return self.assign(restored_tensors[VARIABLE_VALUE], read_value=False)

    def __reduce_ex__(self, protocol: Any) -> Any:
        if not self._is_eager:
            return super().__reduce_ex__(protocol)
        state = {k: v for k, v in vars(self).items() if k not in ("handle", "_original")}
        state["_written_by"] = []
        return _restored, (type(self), state, self.handle.value.read(), self._spec)  # type: ignore[attr-defined]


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
        self._configure(trainable, constraint, synchronization, aggregation)
        if variable_def is not None:
            self._adopt(variable_def, import_scope, initial_value)
            return
        self._build(initial_value, name, dtype, shape, validate_shape, use_resource, caching_device)
        self._join(collections)


def unfilled(name: str, spec: Spec, trainable: bool) -> Variable:
    """An eager variable with no value, and no memory, until one is assigned or restored."""
    variable = object.__new__(Variable)
    variable._configure(trainable, None, None, None)
    variable._serial, variable._written_by, variable._shared_name = next(_serials), [], name
    variable._validate_shape = shapes.is_known(spec.shape)
    variable._own(None, spec)
    return variable


def _restored(cls: type[Variable], state: dict[str, Any], value: Any, spec: Spec) -> Variable:
    variable = object.__new__(cls)
    vars(variable).update(state, _serial=next(_serials))
    variable._own(value, spec)
    return variable


def _home_for(dtype: dtypes.DType) -> str:
    """The device of an eager variable. Its value moves there when an op there first needs it."""
    has_gpus = dtype.numpy in NATIVE_DTYPES and devices.local.gpus
    gpu = Gpus(devices.local.gpus).place(requested_device()).gpu if has_gpus else None
    return devices.LOCAL_CPU if gpu is None else devices.local_gpu(gpu)
