"""Tensors and operations: the edges and nodes of a graph."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from headrace._src.core import errors, shapes, user_line
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph import defaults
from headrace._src.graph.registry import Effect, OpDef, Spec

if TYPE_CHECKING:
    from headrace._src.graph.graph import Graph

OPERATORS: dict[str, Callable[..., Any]] = {}
"""The function behind each Python operator. The ops layer fills it."""


def _operator(name: str) -> Callable[..., Tensor]:
    return lambda *operands: OPERATORS[name](*operands)


def _binary(name: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    return _operator(name), lambda right, left: OPERATORS[name](left, right)


class Operand:
    """Python's operators, for tensors and for what stands for one, such as a variable."""

    __slots__ = ()
    __array_priority__ = 100  # So that `array * tensor` is left to the tensor.

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __truediv__, __rtruediv__ = _binary("truediv")
    __floordiv__, __rfloordiv__ = _binary("floordiv")
    __mod__, __rmod__ = _binary("mod")
    __pow__, __rpow__ = _binary("pow")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("and")
    __or__, __ror__ = _binary("or")
    __xor__, __rxor__ = _binary("xor")
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("gt")
    __ge__ = _operator("ge")
    __neg__ = _operator("neg")
    __abs__ = _operator("abs")
    __invert__ = _operator("invert")
    __getitem__ = _operator("getitem")

    def _as_tensor(self) -> Tensor:
        """The tensor that an op gets when it is given this."""
        raise NotImplementedError

    def _as_graph_element(self) -> Tensor:
        """The tensor that fetching or feeding this means."""
        raise NotImplementedError


class Tensor(Operand):
    """One output of an operation. It has a value only while a session runs it."""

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
    def graph(self) -> Graph:
        return self.op.graph

    @property
    def device(self) -> str:
        return self.op.device

    def get_shape(self) -> TensorShape:
        return self.shape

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
        raise error(
            f"The symbolic tensor {self.name!r} cannot be {use}. Run it in a Session first."
        )

    def __bool__(self) -> NoReturn:
        self._no_value("used as a Python bool", errors.OperatorNotAllowedInGraphError)

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._no_value("converted to a NumPy array", NotImplementedError)

    @property
    def numpy(self) -> NoReturn:
        raise AttributeError(
            f"The symbolic tensor {self.name!r} has no numpy(): headrace does not have eager "
            "execution yet. Run the tensor in a tf.compat.v1.Session."
        )

    def __iter__(self) -> Iterator[Tensor]:
        length = self.spec.shape[0] if self.spec.shape else None
        if length is None:
            raise TypeError(f"Cannot iterate over {self.name!r}, which has shape {self.shape}.")
        return (self[position] for position in range(length))

    def __repr__(self) -> str:
        return f"<tf.Tensor '{self.name}' shape={self.shape} dtype={self.dtype.name}>"

    def __str__(self) -> str:
        shape = "" if self.spec.shape is None else f", shape={self.shape}"
        device = f", device={self.device}" if self.device else ""
        return f'Tensor("{self.name}"{shape}, dtype={self.dtype.name}{device})'


class EagerTensor(Tensor):
    """A tensor that has its value. A variable's handle has the variable's Cell for one."""

    def __init__(self, value: Any, spec: Spec) -> None:
        self.value = value
        self.spec = spec


class Operation:
    """A node of a graph."""

    def __init__(
        self,
        graph: Graph,
        name: str,
        definition: OpDef,
        inputs: Sequence[Tensor],
        attrs: Mapping[str, Any],
        outputs: Sequence[Spec],
    ) -> None:
        self.graph = graph
        self.name = name
        self.definition = definition
        self.inputs = tuple(inputs)
        self.attrs = attrs
        self.outputs = [Tensor(self, index, spec) for index, spec in enumerate(outputs)]
        self.control_inputs: list[Operation] = []
        self.device = ""
        self.gradient_name = definition.name
        self.line = user_line.current()
        self.serial = 0
        """Its position in the graph. Every op comes after its inputs."""

    @property
    def type(self) -> str:
        return self.definition.name

    def values(self) -> tuple[Tensor, ...]:
        return tuple(self.outputs)

    def get_attr(self, name: str) -> Any:
        """An attribute as TensorFlow gives it: text as bytes, and sequences as lists."""
        if name in self.attrs:
            value = self.attrs[name]
            if isinstance(value, str):
                return value.encode()
            return list(value) if isinstance(value, tuple) else value
        arguments = self.definition.arguments_for(len(self.inputs))
        for argument, tensor in zip(arguments, self.inputs, strict=True):
            if argument.type == name:
                return (tensor.spec.held or tensor.spec).dtype
        raise ValueError(f"Operation {self.name!r} has no attribute named {name!r}.")

    def run(self, feed_dict: Any = None, session: Any = None) -> None:
        """Runs this op in `session` or the default session."""
        defaults.session_for(self, session).run(self, feed_dict)

    def _as_graph_element(self) -> Operation:
        return self

    def __repr__(self) -> str:
        return f"<tf.Operation '{self.name}' type={self.type}>"


def describe_failure(op_type: str, name: str, line: user_line.UserLine, problem: object) -> str:
    """The message of every error that an op is at fault for."""
    return f"{op_type} op {name!r}: {str(problem).rstrip('.')}.\n  Made at {line}"


def is_alias(op: Operation) -> bool:
    """Whether `op` is a reference variable's `read`, which shares the variable's memory."""
    if op.type != "Identity" or op.control_inputs:
        return False
    return op.inputs[0].op.definition.effect is Effect.VARIABLE


def variable_behind(tensor: Tensor) -> Operation | None:
    """The variable op that `tensor` refers to, directly or through assignments to it."""
    op = tensor.op
    while op.definition.effect is not Effect.VARIABLE:
        assigns = op.definition.effect is Effect.WRITES and op.definition.arguments[0].is_variable
        forwards = assigns and tensor.value_index == 0
        if not (forwards or tensor.spec.held is not None):
            return None
        tensor = op.inputs[0]
        op = tensor.op
    return op
