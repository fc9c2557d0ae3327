"""Tensors and operations: the edges and nodes of a graph."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from headrace._src.core import devices, dtypes, errors, shapes, user_line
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
    __eq__ = _operator("eq")  # type: ignore[assignment]
    __ne__ = _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__  # No two have the same, so sets and dicts never reach `==`.
    __neg__ = _operator("neg")
    __abs__ = _operator("abs")
    __invert__ = _operator("invert")
    __getitem__ = _operator("getitem")

    def ref(self) -> Reference:
        """A key that stands for this in a set or a dict, and compares by identity."""
        return Reference(self)

    experimental_ref = ref

    def _as_tensor(self) -> Tensor:
        """The tensor that an op gets when it is given this."""
        raise NotImplementedError

    def _as_graph_element(self) -> Tensor:
        """The tensor that fetching or feeding this means."""
        raise NotImplementedError


class Reference:
    def __init__(self, target: Operand) -> None:
        self._target = target

    def deref(self) -> Any:
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._target is other._target

    def __hash__(self) -> int:
        return id(self._target)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._target!r}>"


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

    def __array__(self, dtype: Any = None, copy: Any = None) -> NoReturn:
        self._no_value("converted to a NumPy array", NotImplementedError)

    @property
    def numpy(self) -> NoReturn:
        raise AttributeError(
            f"The symbolic tensor {self.name!r} has no numpy(). {self._where_valued()}"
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


def _undefined(name: str) -> Any:
    def refuse(self: Tensor) -> NoReturn:
        raise AttributeError(f"Tensor.{name} is undefined when eager execution is enabled.")

    return property(refuse)


class EagerTensor(Tensor):
    """A tensor that has its value. A variable's handle has the variable's Cell for one.

    It takes the value as it is, so nothing else may change that afterwards.
    """

    name = "EagerTensor"
    device = devices.LOCAL_CPU
    op = _undefined("op")
    graph = _undefined("graph")
    value_index = _undefined("value_index")

    def __init__(self, value: Any, spec: Spec) -> None:
        self.value = value
        self._type = spec

    @property
    def spec(self) -> Spec:  # type: ignore[override]
        value = self.value
        if type(value) is np.ndarray:
            return tuple.__new__(Spec, (self._type.dtype, value.shape, value, None, None))
        return self._type

    @property
    def signature(self) -> tuple[Any, ...]:
        """All that decides whether an op accepts it, and what the op's results are like."""
        value = self.value
        return (
            (value.dtype, value.shape) if type(value) is np.ndarray else (self._type, value.shape)
        )

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self.value.shape) if type(self.value) is np.ndarray else 0

    @property
    def is_handle(self) -> bool:
        return self._type.held is not None

    def set_shape(self, shape: Any) -> None:
        """Checks the shape, which is known already."""
        if type(shape) is not tuple or shape != self.value.shape:
            shapes.merge(self.spec.shape, as_shape(shape), "A tensor's shape and the one for it")

    def consumers(self) -> NoReturn:
        raise NotImplementedError("Tensor.consumers is undefined when eager execution is enabled.")

    def eval(self, feed_dict: Any = None, session: Any = None) -> NoReturn:
        raise NotImplementedError("An eager tensor has its value already: use numpy(), not eval().")

    def _as_graph_element(self) -> NoReturn:
        raise TypeError("An eager tensor is in no graph. It has its value already: use numpy().")

    def _array(self) -> np.ndarray:
        if not isinstance(self.value, np.ndarray):
            problem = f"Cannot convert a tensor of dtype {self.dtype.name} to a NumPy array."
            raise errors.InvalidArgumentError(None, None, problem)
        return self.value

    def numpy(self) -> Any:  # type: ignore[override]
        """A copy of the value: an array, or a scalar if it has no axes."""
        array = self._array()
        return array.copy() if array.ndim else array[()]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:  # type: ignore[override]
        view = self._array().view()
        view.flags.writeable = False
        if 0 in view.strides and view.size > 1 and copy is not False:
            return np.array(view, dtype, order="C")  # Other libraries do not expect a broadcast.
        return np.asarray(view, dtype, copy=copy)

    def __dlpack__(self, *, max_version: Any = None, **options: Any) -> Any:
        """Shares the memory with a consumer that can be told not to write it, and else copies."""
        array = self.__array__()
        if max_version is None or max_version[0] < 1:
            return array.copy().__dlpack__(stream=options.get("stream"))
        array = array.copy() if min(array.strides, default=0) < 0 else array
        return array.__dlpack__(max_version=max_version, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array().__dlpack_device__()

    def __bool__(self) -> bool:  # type: ignore[override]
        return bool(self._array())

    def __int__(self) -> int:
        return int(self._array())

    def __float__(self) -> float:
        return float(self._array())

    def __complex__(self) -> complex:
        return complex(self._array())

    def __index__(self) -> int:
        return self._array().__index__()

    def __len__(self) -> int:
        if not self.value.shape:
            raise TypeError("Scalar tensor has no `len()`.")
        return len(self.value)

    def __iter__(self) -> Iterator[Tensor]:
        if not self.value.shape:
            raise TypeError("Cannot iterate over a scalar tensor.")
        return super().__iter__()

    def __copy__(self) -> EagerTensor:
        return self

    def __deepcopy__(self, memo: Any) -> EagerTensor:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return eager_tensor, (self._array().copy(),)

    def __format__(self, format_spec: str) -> str:
        return format(self.numpy(), format_spec) if self.dtype.is_numpy_compatible else str(self)

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={self._text(True)}>"

    def __str__(self) -> str:
        return f"tf.Tensor({self._text(False)}, shape={self.shape}, dtype={self.dtype.name})"

    def _text(self, is_repr: bool) -> str:
        if not self.dtype.is_numpy_compatible:
            return "<Resource Tensor>" if self.is_handle else "<TensorList>"
        if self.value.ndim == 0:
            return repr(self.value.item()) if is_repr else str(self.value[()])
        text = repr(self.value) if is_repr else str(self.value)
        return "\n" + text if "\n" in text else text


def eager_tensor(array: np.ndarray) -> EagerTensor:
    """A tensor that takes ownership of `array`."""
    return EagerTensor(array, Spec(dtypes.as_dtype(array.dtype), array.shape))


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

    def needs_gradient(self, position: int) -> bool:
        """For gradient functions: False if that of an input would be computed and thrown away."""
        return True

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


class EagerOperation(Operation):
    """An op that has run, as its gradient function sees it."""

    device = devices.LOCAL_CPU
    wanted: Container[Tensor] | None = None
    """During a sweep, the tensors that lead to its sources."""

    def __init__(
        self,
        definition: OpDef,
        inputs: Sequence[Tensor],
        attrs: Mapping[str, Any],
        outputs: Sequence[Tensor],
    ) -> None:
        self.name = self.gradient_name = definition.name
        self.definition = definition
        self.inputs = tuple(inputs)
        self.attrs = attrs
        self.outputs = list(outputs)

    def needs_gradient(self, position: int) -> bool:
        return self.wanted is None or self.inputs[position] in self.wanted

    @property
    def line(self) -> user_line.UserLine:  # type: ignore[override]
        return user_line.current()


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
    if isinstance(tensor, EagerTensor):
        return None
    op = tensor.op
    while op.definition.effect is not Effect.VARIABLE:
        assigns = op.definition.effect is Effect.WRITES and op.definition.arguments[0].is_variable
        forwards = assigns and tensor.value_index == 0
        if not (forwards or tensor.spec.held is not None):
            return None
        tensor = op.inputs[0]
        op = tensor.op
    return op
