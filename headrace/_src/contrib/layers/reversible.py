"""Reversible residual blocks."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend.variable_scope import get_variable_scope, variable_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.shared_variables import make_template
from headrace._src.ops.joining import concat, split
from headrace._src.tf1.layers.base import Layer


class RevBlock(Layer):
    """`y1 = x1 + f(x2)` and then `y2 = x2 + g(y1)`, so many times, which `backward` undoes.

    The gradient is that of the ops as they are written, whatever `use_efficient_backprop` says.
    """

    def __init__(
        self,
        f: Any,
        g: Any,
        num_layers: int = 1,
        f_side_input: Any = None,
        g_side_input: Any = None,
        use_efficient_backprop: bool = True,
        name: Any = "revblock",
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        with variable_scope(self._set_scope(), auxiliary_name_scope=False):
            self.f, self.g = (
                _shared(*given, num_layers)
                for given in (("f", f, f_side_input), ("g", g, g_side_input))
            )

    def call(self, inputs: Any, forward: bool = True) -> Tensor:  # type: ignore[override]
        return concat((self.forward if forward else self.backward)(*split(inputs, 2, -1)), -1)

    def forward(self, x1: Any, x2: Any) -> tuple[Tensor, Tensor]:
        for f, g in zip(self.f, self.g, strict=True):
            x1 = x1 + f(x2)
            x2 = x2 + g(x1)
        return x1, x2

    def backward(self, y1: Any, y2: Any) -> tuple[Tensor, Tensor]:
        for f, g in zip(self.f[::-1], self.g[::-1], strict=True):
            y2 = y2 - g(y1)
            y1 = y1 - f(y2)
        return y1, y2


def _shared(name: str, given: Any, side_input: Any, count: int) -> list[Any]:
    """A function for each layer, which has variables of its own and gets the side input."""
    functions = given if isinstance(given, list) else [given] * count
    if len(functions) != count:
        raise ValueError(f"{name} must be one function or {count}, but is {len(functions)}.")
    extra = [side_input] if side_input else []
    return [
        make_template(
            f"revlayer_{n}/{name}", lambda x, function=function: function(x, *extra), True
        )
        for n, function in enumerate(functions)
    ]


def rev_block(
    x1: Any,
    x2: Any,
    f: Any,
    g: Any,
    num_layers: int = 1,
    f_side_input: Any = None,
    g_side_input: Any = None,
    is_training: bool = True,
) -> tuple[Tensor, Tensor]:
    """Applies a new `RevBlock`."""
    reuse = get_variable_scope().reuse
    return RevBlock(f, g, num_layers, f_side_input, g_side_input, _reuse=reuse).forward(x1, x2)
