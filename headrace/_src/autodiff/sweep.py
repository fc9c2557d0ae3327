"""The backward sweep: the chain rule over ops that someone else has put in order."""

from __future__ import annotations

import functools
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph import registry
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation, describe_failure, differentiated
from headrace._src.graph.recording import carries_gradient
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, filling, joining, lists, sources

Gradient = Tensor | IndexedSlices


def value_spec(tensor: Tensor) -> Spec:
    """The Spec that a tensor's gradient has: for a variable's handle, that of what it holds."""
    return tensor.spec.held or tensor.spec


class Totals:
    """The gradient that has reached each tensor. Terms are added when the sum is first needed."""

    def __init__(self) -> None:
        self._terms: dict[Tensor, list[Gradient]] = defaultdict(list)

    def add(self, tensor: Tensor, term: Gradient) -> None:
        self._terms[tensor].append(term)

    def discard(self, tensor: Tensor) -> None:
        self._terms.pop(tensor, None)

    def get(self, tensor: Tensor) -> Gradient | None:
        terms = self._terms[tensor]
        if len(terms) > 1:
            terms[:] = [_sum(terms)]
        return terms[0] if terms else None


def _sum(terms: Sequence[Gradient]) -> Gradient:
    sparse = [term for term in terms if isinstance(term, IndexedSlices)]
    if terms[0].dtype is dtypes.variant:
        return functools.reduce(lists.add, map(convert, terms))
    if len(sparse) < len(terms):
        return binary.add_n([convert(term) for term in terms])
    indices = [term.indices for term in sparse]
    if len({part.dtype for part in indices}) > 1:
        indices = [casts.cast(part, dtypes.int64) for part in indices]
    values = joining.concat([term.values for term in sparse], 0)
    return IndexedSlices(values, joining.concat(indices, 0), sparse[0].dense_shape)


def sweep(
    ops: Iterable[Operation],
    totals: Totals,
    wanted: Container[Tensor],
    stops: Container[Tensor],
    scope_for: Callable[[Operation], AbstractContextManager[Any]],
) -> None:
    """Carries `totals` back to the `wanted` inputs of `ops`, but not past `stops`.

    Each op comes before those that made its inputs.
    """
    masked: set[Tensor] = set()
    """The tensors that lead through elementwise ops to a choice, such as `where`."""
    for op in ops:
        is_masked = bool(masked) and not masked.isdisjoint(op.outputs)
        if is_masked:
            masked.difference_update(op.outputs)
        if op.definition.chooses or (is_masked and op.definition.masked_gradient):
            masked.update(x for x in op.inputs if x in wanted)
        grads = [None if output in stops else totals.get(output) for output in op.outputs]
        if all(grad is None for grad in grads):
            continue
        token = differentiated.set(op)
        try:
            with scope_for(op):
                found = _input_gradients(op, grads, is_masked)
                for tensor, grad in zip(op.inputs, found, strict=True):
                    if grad is not None and tensor in wanted:
                        totals.add(tensor, _fitted(op, tensor, grad))
        finally:
            differentiated.reset(token)


def backpropagate(
    seeds: Sequence[tuple[Tensor, Gradient]],
    origins: Sequence[Tensor],
    stops: Container[Tensor] = frozenset(),
    colocate: bool = False,
    links: Mapping[Tensor, Operation] = {},
) -> list[Gradient | None]:
    """The gradients for `origins`, given those of some tensors that descend from them.

    `links` has ops that are to count as having made some tensors, and lead into outer graphs.
    """
    ops, reached = _between(origins, [target for target, _ in seeds], links)
    totals = Totals()
    for target, grad in seeds:
        if target in reached:
            totals.add(target, grad)
    sweep(reversed(ops), totals, reached, stops, functools.partial(_scope, colocate))
    return [totals.get(origin) for origin in origins]


def _between(
    origins: Sequence[Tensor], targets: Sequence[Tensor], links: Mapping[Tensor, Operation]
) -> tuple[list[Operation], set[Tensor]]:
    """The ops on differentiable paths from origins to targets, in order, and what origins reach."""
    ancestors = {links.get(tensor, tensor.op) for tensor in targets}
    pending = list(ancestors)
    while pending:
        inputs = filter(carries_gradient, pending.pop().inputs)
        fresh = {links.get(x, x.op) for x in inputs} - ancestors
        ancestors |= fresh
        pending += fresh
    return downstream(origins, sorted(ancestors, key=lambda op: (_depth(op.graph), op.serial)))


def downstream(
    origins: Iterable[Tensor], in_order: Iterable[Operation]
) -> tuple[list[Operation], set[Tensor]]:
    """Those of some ops that `origins` lead to by differentiable tensors, and those tensors."""
    reached = set(filter(carries_gradient, origins))
    ops = []
    for op in in_order:
        if not reached.isdisjoint(op.inputs):
            ops.append(op)
            reached.update(filter(carries_gradient, op.outputs))
    return ops, reached


def _depth(graph: Any) -> int:
    return 1 + _depth(graph.outer) if graph.building_function else 0


@contextmanager
def _scope(colocate: bool, op: Operation) -> Iterator[None]:
    graph = get_default_graph()
    with graph.name_scope(f"{op.name}_grad"):
        with graph.colocate_with(op) if colocate else nullcontext():
            yield


def _input_gradients(
    op: Operation, grads: Sequence[Gradient | None], is_masked: bool
) -> Sequence[Any]:
    function = _gradient_function(op, is_masked)
    if "bodies" in op.attrs:  # Control flow makes zeros only where it has to.
        grads = [None if grad is None else convert(grad) for grad in grads]
    elif not (function is sources.pass_gradient or op.definition.renames):  # These keep it sparse.
        grads = [_dense(*pair) for pair in zip(op.outputs, grads, strict=True)]
    results = function(op, *grads)
    if not isinstance(results, (list, tuple)):
        results = [results]
    if len(results) != len(op.inputs):
        problem = f"it has {len(op.inputs)} inputs, but its gradient gave {len(results)} results"
        raise ValueError(_describe(op, problem))
    return results


def _gradient_function(op: Operation, is_masked: bool) -> Callable[..., Any]:
    own = (op.definition.masked_gradient if is_masked else None) or op.definition.gradient
    function = (own if op.gradient_name == op.type else None) or registry.find_gradient(
        op.gradient_name
    )
    if function is None:
        problem = (
            f"no gradient is defined for {op.gradient_name}. "
            "Register one, or put the op behind tf.stop_gradient"
        )
        raise LookupError(_describe(op, problem))
    return function


def _dense(output: Tensor, grad: Gradient | None) -> Tensor | None:
    if grad is not None:
        return convert(grad)
    return filling.zeros_like(output) if output.dtype in dtypes.INEXACT else None


def _fitted(op: Operation, tensor: Tensor, grad: Any) -> Gradient:
    """`grad`, checked against the input that it is for, and with that input's static shape."""
    spec = value_spec(tensor)
    if not isinstance(grad, IndexedSlices):
        grad = convert(grad, hint=spec.dtype)
    shape = grad.spec.shape if isinstance(grad, Tensor) else None
    if grad.dtype is not spec.dtype or not shapes.compatible(shape, spec.shape):
        problem = (
            f"its gradient for {tensor.name!r} is {grad.dtype.name} {shapes.describe(shape)}, "
            f"but must be {spec.dtype.name} {shapes.describe(spec.shape)}"
        )
        raise ValueError(_describe(op, problem))
    if isinstance(grad, Tensor):
        grad.set_shape(spec.shape)
    return grad


def _describe(op: Operation, problem: str) -> str:
    return describe_failure(op.type, op.name, op.line, problem)
