"""A model as every step of an export sees it: named signatures, each an ordinary graph."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from headrace._src.core.dtypes import DType
from headrace._src.frontend.session import Session
from headrace._src.graph.function_graph import Body
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor

Arrays = dict[str, np.ndarray]
Run = Callable[[Mapping[str, np.ndarray]], Arrays]
"""One signature, from named inputs to named outputs."""

DEFAULT_SIGNATURE = "serving_default"
_COMPARED_BYTES = 256


class ExportError(ValueError):
    """A model cannot be exported as asked."""


@dataclass(frozen=True, eq=False)
class Signature:
    """A function from placeholders to tensors. One tensor may be several outputs, or an input."""

    graph: Graph
    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]

    def ops(self) -> list[Operation]:
        """What the outputs need, in order, without the placeholders or the insides of bodies."""
        return ops_between(self.inputs.values(), self.outputs.values())

    def all_ops(self) -> Iterator[Operation]:
        """`ops`, and those in their bodies."""
        return with_inner_ops(self.ops())

    def ends(self) -> list[tuple[str, Tensor]]:
        """The inputs and then the outputs, with their names."""
        return [*self.inputs.items(), *self.outputs.items()]

    def check_ends(self, target: str, holds: Callable[[DType], bool]) -> None:
        """An input or an output that no op touches is not among the ops that a target lacks."""
        for name, x in self.ends():
            if not holds(x.dtype):
                raise ExportError(f"{target} cannot take or give {x.dtype.name}, as {name!r} is.")

    @cached_property
    def uses(self) -> Counter[Tensor]:
        """How often each tensor is an op's input, a body's result or an output."""
        counts = Counter(self.outputs.values())
        for op in self.all_ops():
            counts.update(op.inputs)
            counts.update(x for body in bodies(op) for x in body.results)
        return counts

    def run(self, feeds: Mapping[str, np.ndarray]) -> Arrays:
        with Session(graph=self.graph) as session:
            return run_in(session, self.inputs, self.outputs, feeds)


Model = dict[str, Signature]


def run_in(
    session: Session,
    inputs: Mapping[str, Tensor],
    outputs: Mapping[str, Tensor],
    feeds: Mapping[str, np.ndarray],
) -> Arrays:
    values = session.run(dict(outputs), {inputs[name]: x for name, x in feeds.items()})
    return {name: np.asarray(values[name], x.dtype.numpy) for name, x in outputs.items()}


def ops_between(given: Iterable[Tensor], wanted: Iterable[Tensor]) -> list[Operation]:
    """The ops that make `wanted` from `given`, in order. Control inputs do not count."""
    known: Container[Tensor] = set(given)
    found: set[Operation] = set()
    pending = list(wanted)
    while pending:
        if (tensor := pending.pop()) not in known and tensor.op not in found:
            found.add(tensor.op)
            pending += tensor.op.inputs
    return sorted(found, key=lambda op: op.serial)


def bodies(op: Operation) -> Sequence[Body]:
    """The branches of a Case, or the condition and the body of a While. Others have none."""
    return op.attrs.get("bodies", ())


def body_ops(body: Body) -> list[Operation]:
    return ops_between(body.parameters.values(), body.results)


def with_inner_ops(ops: Iterable[Operation]) -> Iterator[Operation]:
    for op in ops:
        yield op
        for body in bodies(op):
            yield from with_inner_ops(body_ops(body))


def array_key(array: np.ndarray) -> Hashable:
    """By which a constant is stored once. A large one is known by its id, so it must be kept."""
    is_small = array.nbytes <= _COMPARED_BYTES and not array.dtype.hasobject
    return (array.dtype, array.shape, array.tobytes()) if is_small else id(array)


def constant(tensor: Tensor) -> np.ndarray | None:
    """The value of a tensor, if it is known before the model runs."""
    return tensor.spec.constant
