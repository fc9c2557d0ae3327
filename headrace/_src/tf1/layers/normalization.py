"""The batch normalization layer."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.core import dtypes, nest, shapes
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend.variable_functions import assign, assign_sub
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.graph.building import is_tensor, op_scope
from headrace._src.graph.scopes import colocate_with, control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.library import normalization
from headrace._src.library.clipping import clip_by_value
from headrace._src.ops.activations import relu
from headrace._src.ops.binary import maximum
from headrace._src.ops.casts import cast
from headrace._src.ops.filling import ones, ones_like, zeros, zeros_like
from headrace._src.ops.logic import where
from headrace._src.ops.neural.batch_norm import fused_batch_norm
from headrace._src.ops.reductions import reduce_mean
from headrace._src.ops.shaping import reshape, shape
from headrace._src.ops.sources import stop_gradient
from headrace._src.ops.unary import sqrt, square
from headrace._src.tf1.internals.branches import smart_cond, smart_constant_value
from headrace._src.tf1.layers import named
from headrace._src.tf1.layers.base import Layer
from headrace._src.tf1.layers.core import ONES, ZEROS, known_size
from headrace._src.tf1.layers.input_spec import InputSpec


def move_towards(variable: Any, value: Any, decay: Any) -> Any:
    """Updates a moving average."""
    with op_scope(None, "AssignMovingAvg") as scope, colocate_with(variable):
        step = (variable - cast(value, variable.dtype)) * cast(1.0 - decay, variable.dtype)
        return assign_sub(variable, step, name=scope)


class BatchNormalization(Layer):
    """Normalises by the batch's moments while training, and by their moving averages otherwise.

    The ops that update those averages are in the collection `UPDATE_OPS`.
    """

    def __init__(
        self,
        axis: Any = -1,
        momentum: Any = 0.99,
        epsilon: float = 1e-3,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = ZEROS,
        gamma_initializer: Any = ONES,
        moving_mean_initializer: Any = ZEROS,
        moving_variance_initializer: Any = ONES,
        beta_regularizer: Any = None,
        gamma_regularizer: Any = None,
        beta_constraint: Any = None,
        gamma_constraint: Any = None,
        renorm: bool = False,
        renorm_clipping: dict[str, Any] | None = None,
        renorm_momentum: Any = 0.99,
        fused: bool | None = None,
        trainable: bool = True,
        virtual_batch_size: int | None = None,
        adjustment: Callable[[Tensor], Any] | None = None,
        name: Any = None,
        **kwargs: Any,
    ) -> None:
        own = ("self", "trainable", "name", "kwargs", "__class__")
        options = {key: value for key, value in locals().items() if key not in own}
        super().__init__(trainable, name, **kwargs)
        vars(self).update(options, renorm_clipping=renorm_clipping or {})
        if unknown := sorted(set(renorm_clipping or ()) - {"rmin", "rmax", "dmax"}):
            raise ValueError(f"renorm_clipping takes rmin, rmax and dmax, but has {unknown}.")
        if virtual_batch_size is not None and virtual_batch_size <= 0:
            raise ValueError(f"virtual_batch_size must be positive, but is {virtual_batch_size}.")

    learned_order = ("gamma", "beta")
    gamma: Any
    beta: Any
    axis: Any
    momentum: Any
    epsilon: float
    center: bool
    scale: bool
    renorm: bool
    renorm_clipping: dict[str, Any]
    renorm_momentum: Any
    fused: bool | None
    virtual_batch_size: int | None
    adjustment: Callable[[Tensor], Any] | None

    def build(self, input_shape: Any) -> None:
        if (rank := TensorShape(input_shape).rank) is None:
            raise ValueError(f"The input of layer {self.name} must have a known rank.")
        self.axis = [shapes.normalize_axis(axis, rank) for axis in nest.flatten(self.axis)]
        if len(set(self.axis)) < len(self.axis) or (self.virtual_batch_size and 0 in self.axis):
            raise ValueError(f"axis {self.axis} has an axis twice, or that of the virtual batches.")
        sizes = {axis: known_size(input_shape, axis, self) for axis in self.axis}
        self.input_spec = InputSpec(ndim=rank, axes=sizes)
        is_plain = not (self.renorm or self.virtual_batch_size or self.adjustment)
        self.fused = self.fused is not False and is_plain and rank == 4 and self.axis in ([1], [3])
        self._spread = [sizes.get(axis, 1) for axis in range(rank)]
        if self.virtual_batch_size:
            self._spread.insert(1, 1)
            self.axis = [axis + 1 for axis in self.axis]
        is_vector = len(sizes) == 1 and not self.virtual_batch_size
        self._add_variables(list(sizes.values()) if is_vector else self._spread)
        self.built = True

    def _add_variables(self, dims: list[int]) -> None:
        dtype = dtypes.as_dtype(self.dtype or dtypes.float32)
        self._param_dtype = dtype = dtypes.float32 if dtype in dtypes.HALVES else dtype

        def learned(name: str) -> Any:
            kinds = ("initializer", "regularizer", "constraint")
            options = {kind: getattr(self, f"{name}_{kind}") for kind in kinds}
            return self.add_weight(name, dims, dtype, **options)

        def averaged(name: str, initializer: Any) -> Any:
            return self.add_weight(
                name,
                dims,
                dtype,
                initializer,
                trainable=False,
                synchronization=VariableSynchronization.ON_READ,
                aggregation=VariableAggregation.MEAN,
            )

        for name in self.learned_order:
            setattr(
                self,
                name,
                learned(name) if (self.scale if name == "gamma" else self.center) else None,
            )
        mean, variance = (
            named.initializer(vars(self)[f"moving_{x}_initializer"]) for x in ("mean", "variance")
        )
        scope = self._set_scope()
        partitioner, scope.partitioner = scope.partitioner, None  # Only whole variables can move.
        self.moving_mean = averaged("moving_mean", mean)
        self.moving_variance = averaged("moving_variance", variance)
        if self.renorm:

            def root(shape: Any, dtype: Any = None, partition_info: Any = None) -> Tensor:
                return sqrt(variance(shape, dtype=dtype))

            self.moving_stddev = averaged("moving_stddev", root)
            self.renorm_mean = averaged("renorm_mean", mean)
            self.renorm_stddev = averaged("renorm_stddev", root)
        scope.partitioner = partitioner

    def call(self, inputs: Any, training: Any = False) -> Tensor:  # type: ignore[override]
        training = False if training is None else training
        if is_tensor(training) and training.dtype is not dtypes.bool_:
            training = cast(training, dtypes.bool_)
        if self.fused:
            return self._fused(inputs, training)
        if not self.virtual_batch_size:
            return self._normalized(inputs, training)
        dims = inputs.shape.as_list()[1:]
        outputs = self._normalized(reshape(inputs, [self.virtual_batch_size, -1, *dims]), training)
        return reshape(outputs, [-1, *dims])

    def compute_output_shape(self, input_shape: Any) -> TensorShape:
        return TensorShape(input_shape)

    def _fused(self, x: Tensor, training: Any) -> Tensor:
        dims, dtype = self.moving_mean.shape, self._param_dtype
        gamma = self.gamma if self.scale else ones(dims, dtype)
        beta = self.beta if self.center else zeros(dims, dtype)
        layout = "NCHW" if self.axis == [1] else "NHWC"
        # TensorFlow's fused op raises a smaller epsilon to the least that cuDNN takes.
        normalize = partial(
            fused_batch_norm,
            x,
            gamma,
            beta,
            epsilon=max(self.epsilon, 1.001e-5),
            data_format=layout,
        )
        y, mean, variance = smart_cond(
            training,
            normalize,
            partial(normalize, self.moving_mean, self.moving_variance, is_training=False),
        )
        self._track(self.moving_mean, mean, self.momentum, training, x)
        self._track(self.moving_variance, variance, self.momentum, training, x)
        return y

    def _normalized(self, inputs: Tensor, training: Any) -> Tensor:
        x, spread = cast(inputs, self._param_dtype), self._spread_out
        mean, variance = spread(self.moving_mean), spread(self.moving_variance)
        gain, offset = spread(self.gamma), spread(self.beta)
        if smart_constant_value(training) is not False:
            kept = [*self.axis, 1] if self.virtual_batch_size else self.axis
            axes = [axis for axis in range(len(self._spread)) if axis not in kept]
            own_mean, own_variance = self._moments(x, axes)
            mean = _chosen(training, own_mean, mean)
            variance = _chosen(training, own_variance, variance)
            if self.adjustment:
                gain, offset = _composed(training, self.adjustment(shape(x)), gain, offset)
            correction = self._learn_moments(own_mean, own_variance, training, inputs)
            if correction:
                gain, offset = _composed(training, correction, gain, offset)
        y = normalization.batch_normalization(x, mean, variance, offset, gain, self.epsilon)
        y.set_shape(inputs.shape)
        return cast(y, inputs.dtype)

    def _moments(self, x: Tensor, axes: list[int]) -> tuple[Tensor, Tensor]:
        return normalization.moments(x, axes, keepdims=True)

    def _spread_out(self, vector: Any) -> Any:
        """A number for each channel, in a shape that broadcasts against the input."""
        is_ready = vector is None or self.axis == [len(self._spread) - 1]
        return vector if is_ready else reshape(vector, self._spread)

    def _learn_moments(self, mean: Tensor, variance: Tensor, training: Any, x: Tensor) -> Any:
        """Updates the averages. With renorm, gives the scale and the shift that it asks for."""
        if self.virtual_batch_size:
            mean, variance = (reduce_mean(v, 1, keepdims=True) for v in (mean, variance))
        mean, variance = (reshape(v, self.moving_mean.shape) for v in (mean, variance))
        if not self.renorm:
            self._track(self.moving_mean, mean, self.momentum, training, x)
            self._track(self.moving_variance, variance, self.momentum, training, x)
            return None
        stddev, limits = sqrt(variance + self.epsilon), self.renorm_clipping
        usual = maximum(self.renorm_stddev, math.sqrt(self.epsilon))
        r = clip_by_value(stddev / usual, limits.get("rmin", 0.0), limits.get("rmax", math.inf))
        most = limits.get("dmax", math.inf)
        d = clip_by_value((mean - self.renorm_mean) / usual, -most, most)
        with control_dependencies([r, d]):
            moved = [
                _moved(self.renorm_mean, mean, self.renorm_momentum, training),
                _moved(self.renorm_stddev, stddev, self.renorm_momentum, training),
            ]

        def update_variance() -> Any:
            squared = square(_moved(self.moving_stddev, stddev, self.momentum, training))
            new = _chosen(training, relu(squared - self.epsilon), self.moving_variance)
            return assign(self.moving_variance, new)

        with control_dependencies(moved):
            self._track(self.moving_mean, mean, self.momentum, training, x)
            self.add_update(update_variance, x)
        return self._spread_out(stop_gradient(r)), self._spread_out(stop_gradient(d))

    def _track(self, variable: Any, value: Tensor, decay: Any, training: Any, x: Tensor) -> None:
        if smart_constant_value(training) is not False:
            self.add_update(partial(_moved, variable, value, decay, training), x)


def _chosen(training: Any, value: Any, otherwise: Any) -> Any:
    """A choice between two small values, for which a branch would cost more than it saves."""
    if (known := smart_constant_value(training)) is None:
        return where(training, value, otherwise)
    return value if known else otherwise


def _moved(variable: Any, value: Tensor, decay: Any, training: Any) -> Any:
    # Choosing the value, and not a decay of 1, keeps a NaN in the batch out of the average.
    return move_towards(variable, _chosen(training, value, variable), decay)


def _composed(training: Any, pair: Any, gain: Any, offset: Any) -> tuple[Any, Any]:
    """The gain and offset that apply `x * r + d`, while training, before the given ones."""
    r, d = pair
    r, d = _chosen(training, r, ones_like(r)), _chosen(training, d, zeros_like(d))
    if gain is not None:
        r, d = r * gain, d * gain
    return r, d if offset is None else d + offset


def batch_normalization(
    inputs: Any,
    axis: Any = -1,
    momentum: Any = 0.99,
    epsilon: float = 1e-3,
    center: bool = True,
    scale: bool = True,
    beta_initializer: Any = ZEROS,
    gamma_initializer: Any = ONES,
    moving_mean_initializer: Any = ZEROS,
    moving_variance_initializer: Any = ONES,
    beta_regularizer: Any = None,
    gamma_regularizer: Any = None,
    beta_constraint: Any = None,
    gamma_constraint: Any = None,
    training: Any = False,
    trainable: bool = True,
    name: Any = None,
    reuse: Any = None,
    renorm: bool = False,
    renorm_clipping: dict[str, Any] | None = None,
    renorm_momentum: Any = 0.99,
    fused: bool | None = None,
    virtual_batch_size: int | None = None,
    adjustment: Callable[[Tensor], Any] | None = None,
) -> Tensor:
    """Applies a new `BatchNormalization`."""
    options = {key: x for key, x in locals().items() if key not in ("inputs", "training", "reuse")}
    return BatchNormalization(_reuse=reuse, _scope=name, **options)(inputs, training=training)
