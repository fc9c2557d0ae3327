"""The dense, dropout and flatten layers."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable
from typing import Any

from headrace._src.core.tensor_shape import TensorShape, as_shape
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.library import dropout as dropout_ops, initializers
from headrace._src.ops import activations, casts, contractions, matmul, shaping, sources
from headrace._src.tf1.internals.branches import smart_cond
from headrace._src.tf1.layers import named
from headrace._src.tf1.layers.base import Layer, snake_case
from headrace._src.tf1.layers.input_spec import InputSpec

ZEROS, ONES = initializers.Zeros(), initializers.Ones()


def checked_format(data_format: str | None) -> str:
    """One of the two data formats, in lower case."""
    found = (data_format or "channels_last").lower()
    if found not in ("channels_last", "channels_first"):
        raise ValueError(
            f"data_format must be 'channels_last' or 'channels_first', but is {data_format!r}."
        )
    return found


def known_size(shape: Any, axis: int, layer: Layer) -> int:
    """The size of an axis that decides the shape of a layer's variables."""
    dims = as_shape(shape)
    size = None if dims is None else dims[axis]
    if size is None:
        raise ValueError(
            f"Axis {axis} of the input of layer {layer.name} must have a known size, but the "
            f"input's shape is {TensorShape(shape)}."
        )
    return size


def as_function(cls: type[Layer]) -> Callable[..., Tensor]:
    """The function that makes a layer and applies it. If that has variables, it takes `reuse`."""
    own = [p for p in inspect.signature(cls).parameters.values() if p.kind is not p.VAR_KEYWORD]
    kind, has_variables = own[0].kind, any(p.name == "trainable" for p in own)
    reuse = [inspect.Parameter("reuse", kind, default=None)] if has_variables else []
    signature = inspect.Signature([inspect.Parameter("inputs", kind), *own, *reuse])

    def function(*args: Any, **kwargs: Any) -> Tensor:
        try:
            signature.bind_partial(*args, **kwargs)  # A misspelt keyword is the likelier cause.
            options = signature.bind(*args, **kwargs).arguments
        except TypeError as error:
            raise TypeError(f"{function.__name__}(): {error}") from None
        inputs = options.pop("inputs")
        if has_variables:
            options.update(_reuse=options.pop("reuse", None), _scope=options.get("name"))
        return cls(**options)(inputs)

    function.__name__ = function.__qualname__ = snake_case(cls.__name__)
    function.__doc__ = f"Applies a new `{cls.__name__}`."
    function.__signature__ = signature  # type: ignore[attr-defined]
    return function


class Affine(Layer):
    """A layer whose result gets a bias and then an activation."""

    activation: Any
    use_bias: bool

    def _keep(self, arguments: dict[str, Any]) -> None:
        """Makes attributes of the constructor's arguments about the activation and variables."""
        readers = {"initializer": named.initializer, "regularizer": named.regularizer}
        for key, value in arguments.items():
            kind = key.rpartition("_")[2]
            if kind in ("initializer", "regularizer", "constraint", "bias"):
                setattr(self, key, readers[kind](value) if kind in readers else value)
        self.activation = named.activation(arguments["activation"])

    def _add(self, name: str, shape: Any, prefix: str | None = None) -> Any:
        """A variable with the initializer, regularizer and constraint that start with `prefix`."""
        kinds = ("initializer", "regularizer", "constraint")
        options = {kind: getattr(self, f"{prefix or name}_{kind}") for kind in kinds}
        return self.add_weight(name, shape, **options)

    def _add_bias(self, size: int) -> None:
        self.bias = self._add("bias", [size]) if self.use_bias else None

    def _finish(self, outputs: Tensor, data_format: str | None = None) -> Tensor:
        if self.use_bias:
            outputs = activations.bias_add(outputs, self.bias, data_format)
        return outputs if self.activation is None else self.activation(outputs)


class Dense(Affine):
    """`activation(inputs @ kernel + bias)`, along the last axis."""

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = ZEROS,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        trainable: bool = True,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(trainable, name, **kwargs)
        self._keep(locals())
        self.units = int(units)
        self.input_spec = InputSpec(min_ndim=2)

    def build(self, input_shape: Any) -> None:
        size = known_size(input_shape, -1, self)
        self.input_spec = InputSpec(min_ndim=2, axes={-1: size})
        self.kernel = self._add("kernel", [size, self.units])
        self._add_bias(self.units)
        self.built = True

    def call(self, inputs: Any) -> Tensor:  # type: ignore[override]
        inputs = convert(inputs)
        if inputs.ndim == 2:
            return self._finish(matmul.matmul(casts.cast(inputs, self.kernel.dtype), self.kernel))
        outputs = contractions.tensordot(inputs, self.kernel, [[-1], [0]])
        outputs.set_shape(self.compute_output_shape(inputs.shape))
        return self._finish(outputs)

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        return TensorShape(input_shape).with_rank_at_least(2)[:-1].concatenate([self.units])


dense = as_function(Dense)


class Dropout(Layer):
    """While training, zeroes a share `rate` of the inputs and scales up the rest."""

    def __init__(
        self,
        rate: Any = 0.5,
        noise_shape: Any = None,
        seed: int | None = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.rate, self.noise_shape, self.seed = rate, noise_shape, seed

    def call(self, inputs: Any, training: Any = False) -> Tensor:  # type: ignore[override]
        return smart_cond(
            False if training is None else training,
            lambda: dropout_ops.dropout(inputs, self.rate, self._noise_shape(inputs), self.seed),
            lambda: sources.identity(inputs),
        )

    def _noise_shape(self, inputs: Tensor) -> Any:
        if self.noise_shape is None or is_tensor(self.noise_shape):
            return self.noise_shape
        sizes = enumerate(self.noise_shape)
        return [shaping.shape(inputs)[axis] if size is None else size for axis, size in sizes]


def dropout(
    inputs: Any,
    rate: Any = 0.5,
    noise_shape: Any = None,
    seed: int | None = None,
    training: Any = False,
    name: Any = None,
) -> Tensor:
    """Applies a new `Dropout`."""
    return Dropout(rate, noise_shape, seed, name)(inputs, training=training)


class Flatten(Layer):
    """Merges all axes but the first. Channels that come first are moved to the end beforehand."""

    def __init__(self, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.data_format = checked_format(data_format)
        self.input_spec = InputSpec(min_ndim=1)

    def call(self, inputs: Any) -> Tensor:  # type: ignore[override]
        if self.data_format == "channels_first" and inputs.ndim > 1:
            inputs = shaping.transpose(inputs, [0, *range(2, inputs.ndim), 1])
        rest = inputs.shape.as_list()[1:]
        if None in rest or 0 in rest:
            return shaping.reshape(inputs, [shaping.shape(inputs)[0], 0 if 0 in rest else -1])
        return shaping.reshape(inputs, [-1, math.prod(rest)])


def flatten(inputs: Any, name: Any = None, data_format: str = "channels_last") -> Tensor:
    """Applies a new `Flatten`."""
    return Flatten(name=name, data_format=data_format)(inputs)
