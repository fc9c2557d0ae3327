"""Generalized divisive normalization, which learned image compression uses."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from headrace._src.autodiff.custom import custom_gradient
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library.initializers import Constant
from headrace._src.ops.binary import maximum
from headrace._src.ops.casts import cast
from headrace._src.ops.contractions import tensordot
from headrace._src.ops.shaping import transpose
from headrace._src.ops.unary import sqrt, square
from headrace._src.tf1.layers.base import Layer
from headrace._src.tf1.layers.core import as_function, checked_format, known_size
from headrace._src.tf1.layers.input_spec import InputSpec


def _at_least(x: Any, bound: float) -> Tensor:
    """`maximum`, whose gradient also flows where it would lead a value back above the bound."""

    @custom_gradient
    def bounded(x: Tensor) -> Any:
        return maximum(x, bound), lambda grad: grad * cast((x >= bound) | (grad < 0), grad.dtype)

    return bounded(convert(x))


class GDN(Layer):
    """Divides each channel by `sqrt(beta + gamma @ inputs**2)`, or if inverse, multiplies it.

    The variables are the square roots of beta and gamma, so that those stay positive.
    """

    def __init__(
        self,
        inverse: bool = False,
        beta_min: float = 1e-6,
        gamma_init: float = 0.1,
        reparam_offset: float = 2**-18,
        data_format: str = "channels_last",
        activity_regularizer: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, activity_regularizer=activity_regularizer, **kwargs)
        self.inverse, self.data_format = inverse, checked_format(data_format)
        self._beta_min, self._gamma_init, self._pedestal = beta_min, gamma_init, reparam_offset**2
        self.input_spec = InputSpec(min_ndim=3, max_ndim=5)

    def build(self, input_shape: Any) -> None:
        channels = known_size(input_shape, -1 if self.data_format == "channels_last" else 1, self)
        starts = {"beta": np.ones(channels), "gamma": self._gamma_init * np.eye(channels)}
        self._roots = [
            self.add_weight(
                f"reparam_{name}", x.shape, initializer=Constant(np.sqrt(x + self._pedestal))
            )
            for name, x in starts.items()
        ]
        self.built = True

    def _squared(self, root: Any, least: float) -> Tensor:
        return square(_at_least(root, math.sqrt(least + self._pedestal))) - self._pedestal

    @property
    def beta(self) -> Tensor:
        return self._squared(self._roots[0], self._beta_min)

    @property
    def gamma(self) -> Tensor:
        return self._squared(self._roots[1], 0)

    def call(self, inputs: Any) -> Tensor:  # type: ignore[override]
        is_last, rank = self.data_format == "channels_last", inputs.ndim
        norm = sqrt(
            tensordot(square(inputs), self.gamma, [[-1 if is_last else 1], [0]]) + self.beta
        )
        norm = norm if is_last else transpose(norm, [0, rank - 1, *range(1, rank - 1)])
        return inputs * norm if self.inverse else inputs / norm


gdn = as_function(GDN)
