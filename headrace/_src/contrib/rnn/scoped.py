"""For cells that make their variables in their first step, under variable scopes of their own."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import initializers, normalization
from headrace._src.library.shared_variables import get_variable
from headrace._src.tf1.rnn.base import RNNCell, width_of
from headrace._src.tf1.rnn.cells import Linear

_EPSILON = 1e-12


def weight(cell: RNNCell, name: str, shape: Any, like: Any, initializer: Any = None) -> Any:
    return cell._once(name, lambda: get_variable(name, shape, like.dtype, initializer))


def projected(
    cell: RNNCell, scope: str, parts: Any, size: int, bias: bool = True, initializer: Any = None
) -> Tensor:
    """A linear map of the parts. Its variables are in `scope`, or for "", in the current one."""

    def make() -> Linear:
        if not scope:
            return Linear(parts, size, bias, None, initializer)
        with variable_scope(scope):
            return Linear(parts, size, bias, None, initializer)

    return cell._once(f"{scope}/", make)(parts)


def normalized(cell: RNNCell, gain: float, shift: float, scope: str, x: Tensor) -> Tensor:
    """Layer normalization, whose variables start at `gain` and `shift`."""
    shape = [width_of(x.shape)]
    gamma = weight(cell, f"{scope}/gamma", shape, x, initializers.Constant(gain))
    beta = weight(cell, f"{scope}/beta", shape, x, initializers.Constant(shift))
    mean, variance = normalization.moments(x, [1], keepdims=True)
    return normalization.batch_normalization(x, mean, variance, beta, gamma, _EPSILON)
