"""Forward-mode derivatives, as two backward sweeps.

The gradient of `y` is linear in the weights that `y` is given. So the derivative, with respect to
those weights, of its product with the tangents is the derivative of `y` along the tangents.
"""

from __future__ import annotations

from typing import Any, Self

from headrace._src.autodiff.gradients import UnconnectedGradients
from headrace._src.autodiff.tape import GradientTape
from headrace._src.core import nest
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling


class ForwardAccumulator:
    """Gives the derivatives, along `tangents`, of what a block computes from `primals`."""

    def __init__(self, primals: Any, tangents: Any) -> None:
        nest.assert_same_structure(primals, tangents)
        self._primals = nest.flatten(primals)
        if len(set(map(id, self._primals))) < len(self._primals):
            raise ValueError("A tensor is among the primals more than once.")
        pairs = zip(nest.flatten(tangents), self._primals, strict=True)
        self._tangents = [convert(tangent, primal.dtype) for tangent, primal in pairs]
        self._tape = GradientTape(persistent=True, watch_accessed_variables=False)

    def __enter__(self) -> Self:
        self._tape.__enter__().watch(self._primals)
        return self

    def __exit__(self, *exception: object) -> None:
        self._tape.__exit__()

    def jvp(self, primals: Any, unconnected_gradients: Any = UnconnectedGradients.NONE) -> Any:
        """The derivative of each of `primals`, which are the block's results."""
        zero_fill = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO

        def along_tangents(y: Any) -> Tensor | None:
            found = self._derivative(y)
            return filling.zeros_like(y) if found is None and zero_fill else found

        return nest.map_structure(along_tangents, primals)

    def _derivative(self, y: Any) -> Tensor | None:
        weights = filling.ones_like(y)
        with GradientTape(watch_accessed_variables=False) as tape:
            tape.watch(weights)
            grads = self._tape.gradient(y, self._primals, weights)
            pairs = zip(grads, self._tangents, strict=True)
            connected = [(convert(grad), tangent) for grad, tangent in pairs if grad is not None]
        if not connected:
            return None
        targets, tangents = map(list, zip(*connected, strict=True))
        found = tape.gradient(targets, weights, tangents)
        return None if found is None else convert(found)
