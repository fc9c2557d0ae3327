"""Symbolic gradients: finding the ops between two sets of tensors, and sweeping back over them."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any

from headrace._src.autodiff.sweep import Gradient, backpropagate, carries_gradient
from headrace._src.core import shapes
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.graph import Graph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation, is_alias
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling, iteration, joining, shaping, sources, variables


class UnconnectedGradients(enum.Enum):
    """What the gradient is for a tensor that the outputs do not depend on."""

    NONE = "none"
    ZERO = "zero"


class AggregationMethod:
    """Ways to trade memory for time in summing gradients. Here the compiler makes that choice."""

    ADD_N = DEFAULT = 0
    EXPERIMENTAL_TREE = 1
    EXPERIMENTAL_ACCUMULATE_N = 2


def gradients_v1(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """The derivative of the sum of `ys`, weighted by `grad_ys`, with respect to each of `xs`.

    Gradients are always gated: a step reads a variable before any write that could race with it.
    """
    if executing_eagerly():
        raise RuntimeError("tf.gradients needs a graph. In eager mode, use tf.GradientTape.")
    if aggregation_method not in (None, 0, 1, 2):
        raise ValueError(f"{aggregation_method!r} is not an AggregationMethod.")
    zero_fill = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
    ys, xs = _as_list(ys), _as_list(xs)
    grad_ys = [None] * len(ys) if grad_ys is None else _as_list(grad_ys)
    if len(grad_ys) != len(ys):
        raise ValueError(f"There are {len(ys)} ys, but {len(grad_ys)} grad_ys.")
    with op_scope(name, "gradients", ys, xs):
        graph = get_default_graph()
        targets = [graph.capture(convert(y)) for y in ys]
        origins = [_variable_read_by(x) if _is_snapshot(x) else _origin(x) for x in xs]
        stops = [_origin(x) for x in ([] if stop_gradients is None else _as_list(stop_gradients))]
        links = _links(graph)
        origins, stops = ([_outermost(x, links) for x in group] for group in (origins, stops))
        for y, grad in zip(targets, grad_ys, strict=True):
            if grad is None and y.dtype.is_complex:
                raise TypeError(f"{y.name!r} is {y.dtype.name}, so its gradient needs grad_ys.")
        seeds = [
            (y, seed_for(y, grad, f"grad_ys_{position}"))
            for position, (y, grad) in enumerate(zip(targets, grad_ys, strict=True))
            if carries_gradient(y)
        ]
        results = backpropagate(seeds, origins, set(stops), colocate_gradients_with_ops, links)
        pairs = zip(xs, results, strict=True)
        return [filling.zeros_like(x) if grad is None and zero_fill else grad for x, grad in pairs]


def gradients(
    ys: Any,
    xs: Any,
    grad_ys: Any = None,
    name: str = "gradients",
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    stop_gradients: Any = None,
    unconnected_gradients: Any = UnconnectedGradients.NONE,
) -> list[Any]:
    """The derivative of the sum of `ys`, weighted by `grad_ys`, with respect to each of `xs`."""
    rest = gate_gradients, aggregation_method, stop_gradients, unconnected_gradients
    return gradients_v1(ys, xs, grad_ys, name, True, *rest)


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


def _origin(x: Any) -> Tensor:
    """The tensor that every use of `x` descends from: for a variable, its handle."""
    graph = get_default_graph()
    return graph.capture_variable(x.handle) if hasattr(x, "handle") else graph.capture(convert(x))


def _is_snapshot(x: Any) -> bool:
    return type(x) is Tensor and is_alias(x.op)


def _variable_read_by(snapshot: Tensor) -> Tensor:
    """A loop or a branch that uses a reference variable's `read` takes the variable itself."""
    return get_default_graph().capture_variable(snapshot.op.inputs[0])


def _links(graph: Graph) -> dict[Tensor, Operation]:
    """For each tensor that `graph` or one around it has captured, an op that passes it in.

    These ops are in no graph. They let a gradient in a loop's body go back through outer ops.
    """
    if not isinstance(graph, FunctionGraph):
        return {}
    links = _links(graph.outer)
    for outside, inside in graph.captures:
        if not isinstance(outside, EagerTensor):
            link = links[inside] = Operation(graph, "captured", sources.IDENTITY, [outside], {}, [])
            link.outputs, link.serial = [inside], inside.op.serial
    return links


def _outermost(tensor: Tensor, links: Mapping[Tensor, Operation]) -> Tensor:
    return _outermost(links[tensor].inputs[0], links) if tensor in links else tensor


def seed_for(y: Tensor, grad: Any, name: str) -> Gradient:
    """The gradient that a sweep starts `y` with: `grad`, or else ones."""
    y = variables.read(y) if y.is_handle else y
    if grad is None:
        return filling.ones_like(y, name=name)
    if not isinstance(grad, IndexedSlices):
        grad = convert(grad, hint=y.dtype)
    if grad.dtype is not y.dtype:
        raise TypeError(f"{y.name!r} is {y.dtype.name}, but its grad_ys is {grad.dtype.name}.")
    if isinstance(grad, IndexedSlices):
        return grad
    if not shapes.compatible(grad.spec.shape, y.spec.shape):
        grad = shaping.broadcast_to(grad, shaping.shape(y))
    seed = sources.identity(grad, name)  # A tensor of our own, whose shape may be sharpened.
    seed.set_shape(y.spec.shape)
    return seed


def hessians_v1(
    ys: Any,
    xs: Any,
    name: str = "hessians",
    colocate_gradients_with_ops: bool = False,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
) -> list[Tensor]:
    """The second derivatives of the sum of `ys`, of shape `x.shape + x.shape` for each of `xs`."""
    xs, colocate = _as_list(xs), colocate_gradients_with_ops
    with op_scope(name, "hessians", ys, xs):
        grads = gradients_v1(ys, xs, None, "gradients", colocate, False, aggregation_method)
        return [_hessian(x, grad, colocate) for x, grad in zip(xs, grads, strict=True)]


def hessians(
    ys: Any,
    xs: Any,
    gate_gradients: bool = False,
    aggregation_method: int | None = None,
    name: str = "hessians",
) -> list[Tensor]:
    """The second derivatives of the sum of `ys`, of shape `x.shape + x.shape` for each of `xs`."""
    return hessians_v1(ys, xs, name, True, gate_gradients, aggregation_method)


def _hessian(x: Any, grad: Gradient | None, colocate: bool) -> Tensor:
    """A loop with one backward pass for each element of `x`."""
    if grad is None:
        raise ValueError(f"ys have no gradient with respect to {x.name!r}.")
    grad = convert(grad)
    shape, size = shaping.shape(grad), shaping.size(grad)

    def row(position: Tensor) -> Tensor:
        unit = shaping.reshape(filling.one_hot(position, size, dtype=grad.dtype), shape)
        found = gradients_v1(grad, x, unit, "gradients", colocate, unconnected_gradients="zero")
        return convert(found[0])

    return shaping.reshape(iteration.stacked(size, row), joining.concat([shape, shape], 0))
