"""Operations: the nodes of a graph, and the record of an op that ran eagerly."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from contextvars import ContextVar
from traceback import FrameSummary
from typing import TYPE_CHECKING, Any

from headrace._src.core import devices, user_line
from headrace._src.core.namespaces import deferred, lacking
from headrace._src.graph import defaults
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.graph.tensor import Tensor

if TYPE_CHECKING:
    from headrace._src.graph.graph import Graph

differentiated: ContextVar[Operation | None] = ContextVar("differentiated", default=None)
"""The op whose gradient is being made."""


@lacking("op_def")
class Operation:
    """A node of a graph."""

    gradient_of: tuple[str, user_line.UserLine] | None = None
    """For part of a gradient, the type and the line of the forward op."""
    colocated_with: tuple[Operation, ...] = ()
    """The ops whose device it must share. None of them is colocated with a further one."""
    is_lock_free = False
    """It is an optimizer's update, which other workers' may race with on a parameter server."""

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
        if forward := differentiated.get():
            self.gradient_of = forward.gradient_of or (forward.type, forward.line)
        self.serial = 0
        """Its position in the graph. Every op comes after its inputs."""

    @property
    def type(self) -> str:
        return self.definition.name

    @property
    def node_def(self) -> Any:
        """The node that has this op's name when its graph is written."""
        return deferred("saving.exporting.graphs:node_def")(self)

    @property
    def traceback(self) -> list[FrameSummary]:
        """Only the innermost frame of the user's program is kept."""
        return [FrameSummary(self.line.filename, self.line.number, "")]

    def colocate(self, others: Sequence[Operation]) -> None:
        """Ties this op to others. It takes the device of the last of them that has one."""
        leaders = (leader for op in others for leader in op.colocated_with or (op,))
        self.colocated_with = tuple(dict.fromkeys([*self.colocated_with, *leaders]))
        self.device = next((op.device for op in reversed(others) if op.device), self.device)

    def colocation_groups(self) -> list[bytes]:
        """The ops that it is colocated with, or else itself, as the `_class` attribute has them."""
        return sorted(f"loc:@{op.name}".encode() for op in self.colocated_with or (self,))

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
        return deferred("saving.exporting.graphs:stored_attr")(self, name)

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


def needed_by(
    tensors: Iterable[Tensor], ops: Iterable[Operation], fed: Container[Tensor] = ()
) -> list[Operation]:
    """Some ops, those that make some tensors, and all their ancestors, in the order made."""
    found: set[Operation] = set()
    pending = [*(tensor.op for tensor in tensors), *ops]
    while pending:
        if (op := pending.pop()) not in found:
            found.add(op)
            pending += [*(x.op for x in op.inputs if x not in fed), *op.control_inputs]
    return sorted(found, key=lambda op: op.serial)


def is_alias(op: Operation) -> bool:
    """Whether `op` is a reference variable's `read`, which shares the variable's memory."""
    if op.type != "Identity" or op.control_inputs:
        return False
    source = op.inputs[0].op
    # On another device it is a copy, which is what `caching_device` asks for.
    return source.definition.effect is Effect.VARIABLE and op.device in ("", source.device)


def variable_behind(tensor: Tensor) -> Operation | None:
    """The variable op that `tensor` refers to, directly or through assignments to it."""
    if isinstance(tensor, EagerTensor):
        return None
    op = tensor.op
    while op.definition.effect is not Effect.VARIABLE:
        assigns = op.definition.effect is Effect.WRITES and op.definition.arguments[0].is_variable
        forwards = assigns and tensor.value_index == 0
        if not (forwards or op.definition.renames or tensor.spec.held is not None):
            return None
        tensor = op.inputs[0 if forwards else tensor.value_index]
        op = tensor.op
    return op
