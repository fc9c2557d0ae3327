"""The gradients of Case and While: the same op again, with bodies that run the old ones backwards.

A backward body reads what it needs of the forward one from histories. Those are outputs like any
other, with gradients of their own, which is all that higher orders take.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.autodiff.sweep import Gradient, backpropagate, carries_gradient, value_spec
from headrace._src.core import dtypes
from headrace._src.graph import registry
from headrace._src.graph.building import CONST, apply, constant_of, convert
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.function_graph import Body, FunctionGraph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, control, filling, lists


class _BackwardGraph(FunctionGraph):
    """A graph in which the tensors of one run of a forward body can be used."""

    def __init__(self, op: Operation, forward: Body) -> None:
        super().__init__(f"{forward.graph.name}_grad")
        self.op, self.forward = op, forward
        self.run: Any = 0
        """Which run of the forward body this is the gradient of."""
        carried = len(forward.results) if op.type == control.WHILE else 0
        self._outside = {x: op.inputs[n] for n, x in forward.parameters.items() if n >= carried}

    def _bring_in(self, tensor: Tensor, is_variable: bool) -> Tensor:
        if isinstance(tensor, EagerTensor) or tensor.graph is not self.forward.graph:
            return super()._bring_in(tensor, is_variable)
        if tensor in self._outside:
            return (self.capture_variable if is_variable else self.capture)(self._outside[tensor])
        with self.as_default(), self.control_dependencies(None):
            if tensor.op.definition is CONST:
                return constant_of(tensor.op.attrs["value"])
            return lists.get_item(control.history(self.op, tensor), self.run, tensor.spec)

    def gradients(
        self, seeds: Sequence[tuple[Tensor, Any]], output_grads: Sequence[Any]
    ) -> dict[int, Gradient]:
        """The gradient for each of the op's inputs that has one, by position."""
        seeds = list(seeds)
        for output, tensor in control.histories(self.op):
            grad = (
                output_grads[output.value_index] if output.value_index < len(output_grads) else None
            )
            if grad is not None and tensor.graph is self.forward.graph:
                seeds.append((tensor, apply(lists.ITEM_OR_ZEROS, grad, self.run, tensor)))
        parameters = self.forward.parameters
        grads = backpropagate(
            [pair for pair in seeds if pair[1] is not None], [*parameters.values()]
        )
        return {n: grad for n, grad in zip(parameters, grads, strict=True) if grad is not None}


def _case_gradient(op: Operation, *output_grads: Any) -> list[Any]:
    graphs = [_BackwardGraph(op, body) for body in op.attrs["bodies"]]
    found = []
    for graph in graphs:
        with graph.as_default():
            seeds = list(zip(graph.forward.results, output_grads, strict=False))
            found.append(graph.gradients(seeds, output_grads))
    positions = sorted(set().union(*found))
    # A gradient stays sparse if every branch that has one has it sparse.
    sparse = {n: _all_sparse([grads[n] for grads in found if n in grads]) for n in positions}
    branches = []
    for graph, grads in zip(graphs, found, strict=True):
        with graph.as_default():
            parts = [_parts(grads.get(n), op.inputs[n], sparse[n]) for n in positions]
        branches.append((graph, control.finish(graph, [x for part in parts for x in part])))
    outputs = iter(control.make_case(op.inputs[0], branches).outputs)
    results: list[Any] = [None] * len(op.inputs)
    for n in positions:
        if sparse[n]:
            values, indices = next(outputs), next(outputs)
            results[n] = IndexedSlices(values, indices, _shape_of(op.inputs[n]))
        else:
            results[n] = next(outputs)
    return results


def _all_sparse(grads: Sequence[Gradient]) -> bool:
    return all(isinstance(grad, IndexedSlices) for grad in grads)


def _shape_of(x: Tensor) -> Tensor:
    return apply("Shape", lists.zeros_like(x), out_type=dtypes.int32)


def _parts(grad: Gradient | None, x: Tensor, sparse: bool) -> list[Any]:
    """One branch's gradient for `x`, in the form that all branches share."""
    if not sparse:
        return [lists.zeros_like(x) if grad is None else grad]
    if isinstance(grad, IndexedSlices):
        return [grad.values, casts.cast(grad.indices, dtypes.int64)]
    return [lists.zeros_like(x)[:0], filling.zeros([0], dtypes.int64)]


def _while_gradient(op: Operation, *output_grads: Any) -> list[Any]:
    forward: Body = op.attrs["bodies"][1]
    count, carried = op.outputs[0], len(forward.results)
    looped = [n for n in range(carried) if carries_gradient(op.outputs[n])]
    initial = [_or_zeros(output_grads[n], op.outputs[n]) for n in looped]

    body = _BackwardGraph(op, forward)
    with body.as_default():
        done = body.add_argument(control.COUNTER)
        body.run = count - 1 - done
        specs = {n: control.invariant(forward.parameters[n]) for n in looped}
        seeds = [(forward.results[n], body.add_argument(specs[n])) for n in looped]
        grads = body.gradients(seeds, output_grads)
        results = [done + 1, *(_or_zeros(grads.get(n), forward.parameters[n]) for n in looped)]
        # What the body captured gets the sum of its gradients over all iterations.
        summed = [n for n in grads if n >= carried]
        for n in summed:
            results.append(
                lists.add(body.add_argument(value_spec(op.inputs[n])), convert(grads[n]))
            )
    initial += [lists.zeros_like(op.inputs[n]) for n in summed]

    condition = FunctionGraph(f"{body.name}_condition")
    with condition.as_default():
        more = condition.add_argument(control.COUNTER) < count
    loop = control.make_while(
        (condition, [more]), (body, control.finish(body, results)), [0, *initial]
    )
    by_position = dict(zip(looped + summed, loop.outputs[1:], strict=True))
    return [by_position.get(n) for n in range(len(op.inputs))]


def _or_zeros(grad: Gradient | None, like: Tensor) -> Tensor:
    return lists.zeros_like(like) if grad is None else convert(grad)


registry.define_gradient(control.CASE, _case_gradient)
registry.define_gradient(control.WHILE, _while_gradient)
