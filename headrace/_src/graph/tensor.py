"""The tensor, as an edge of a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from headrace._src.core import errors, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.namespaces import known_from
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph import defaults
from headrace._src.graph.operand import Operand
from headrace._src.graph.registry import Spec

if TYPE_CHECKING:
    from headrace._src.graph.graph import Graph
    from headrace._src.graph.operation import Operation


@known_from("framework.tensor")
class Tensor(Operand):
    """One output of an operation. In a graph, it has a value only while it is being run."""

    owner: Callable[[], Any] | None = None
    """For a variable's handle, a weak reference to the Variable."""

    def __init__(self, op: Operation, value_index: int, spec: Spec) -> None:
        self.op = op
        self.value_index = value_index
        self.spec = spec
        self._consumers: list[Operation] = []

    @property
    def name(self) -> str:
        return f"{self.op.name}:{self.value_index}"

    @property
    def dtype(self) -> DType:
        return self.spec.dtype

    @property
    def shape(self) -> TensorShape:
        return TensorShape(self.spec.shape)

    @property
    def ndim(self) -> int | None:
        return self.spec.rank

    @property
    def is_handle(self) -> bool:
        return self.spec.held is not None

    @property
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def device(self) -> str:
        return self.op.device

    def get_shape(self) -> TensorShape:
        return self.shape

    def _shape_tuple(self) -> shapes.Shape:
        return self.spec.shape

    def _shape_as_list(self) -> list[shapes.Dim] | None:
        return None if self.spec.shape is None else list(self.spec.shape)

    def set_shape(self, shape: Any) -> None:
        """Adds to what is known of the shape."""
        merged = shapes.merge(self.spec.shape, as_shape(shape), f"The shapes of {self.name!r}")
        self.spec = self.spec._replace(shape=merged)

    def consumers(self) -> list[Operation]:
        return list(self._consumers)

    def eval(self, feed_dict: Any = None, session: Any = None) -> Any:
        """This tensor's value, from `session` or the default session."""
        return defaults.session_for(self, session).run(self, feed_dict)

    def _as_tensor(self) -> Tensor:
        return self

    def _as_graph_element(self) -> Tensor:
        return self

    def _no_value(self, use: str, error: type[Exception]) -> NoReturn:
        raise error(f"The symbolic tensor {self.name!r} cannot be {use}. {self._where_valued()}")

    def _where_valued(self) -> str:
        if self.graph.building_function:
            return "It has no value while its function is being traced."
        return "Run it in a Session first."

    def __bool__(self) -> NoReturn:
        self._no_value("used as a Python bool", errors.OperatorNotAllowedInGraphError)

    def __int__(self) -> int:
        """Keras takes `int` of whatever has a static value, which more tensors have here."""
        if self.spec.constant is None:
            self._no_value("used as a Python int", TypeError)
        self.graph.prevent_feeding(self)
        return int(self.spec.constant)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        if (box := self._as_object_array(dtype)) is not None:
            return box
        self._no_value("converted to a NumPy array", NotImplementedError)

    @property
    def numpy(self) -> NoReturn:
        raise AttributeError(
            f"The symbolic tensor {self.name!r} has no numpy(). {self._where_valued()}"
        )

    def __iter__(self) -> Iterator[Tensor]:
        length = self.spec.shape[0] if self.spec.shape else None
        if length is None:
            problem = f"Cannot iterate over {self.name!r}, which has shape {self.shape}."
            raise errors.OperatorNotAllowedInGraphError(problem)
        return (self[position] for position in range(length))

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = "" if self.spec.shape is None else f", shape={self.shape}"
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'
