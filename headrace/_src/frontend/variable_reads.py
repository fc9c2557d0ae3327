"""What a variable is, and the ways to read it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from headrace._src.core import shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.frontend import initial_values
from headrace._src.graph import recording
from headrace._src.graph.building import apply, graph_of, op_scope
from headrace._src.graph.default_graph import executing_eagerly_outside_functions
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.graph import Graph
from headrace._src.graph.operand import Operand
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    gathering,
    sources,
    variables,
)


class ReadableVariable(Operand):
    """The part of `Variable` that leaves its value alone."""

    handle: Tensor
    initializer: Any
    _shared_name: str
    _initial_value: Tensor
    _snapshot: Tensor
    _cached: Tensor | None = None
    """A resource variable's copy on its `caching_device`."""
    _written_by: list[Operation]
    """The update that this is the result of, if any. Reads wait for it."""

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

    # Reading

    def _as_tensor(self) -> Tensor:
        if self._cached is not None and not self._written_by:
            return self._cached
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

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._as_tensor())

    def _ref(self) -> Tensor:
        return self.handle

    _variable = property(_ref)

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
        if not self._is_eager and (box := self._as_object_array(dtype)) is not None:
            return box
        return self._now().__array__(dtype, copy)

    def __bool__(self) -> bool:
        return bool(self.read_value()) if executing_eagerly_outside_functions() else True

    def __int__(self) -> int:
        return int(self._now())

    def __float__(self) -> float:
        return float(self._now())

    def __complex__(self) -> complex:
        return complex(self._now())
