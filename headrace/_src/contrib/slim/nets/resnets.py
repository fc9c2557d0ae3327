"""Residual networks, in their first form and in their pre-activated one."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.contrib.framework.arg_scopes import Scope, add_arg_scope, arg_scope
from headrace._src.contrib.layers.collecting import (
    activated,
    collect_named_outputs,
    convert_collection_to_dict,
)
from headrace._src.contrib.layers.dimensions import last_dimension
from headrace._src.contrib.layers.initializers import variance_scaling_initializer
from headrace._src.contrib.layers.normalization import batch_norm
from headrace._src.contrib.layers.plain import softmax
from headrace._src.contrib.layers.pooling import max_pool2d
from headrace._src.contrib.layers.regularizers import l2_regularizer
from headrace._src.contrib.layers.weighted import convolution2d
from headrace._src.contrib.slim.nets.chains import Result
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.activations import relu
from headrace._src.ops.joining import pad
from headrace._src.ops.reductions import reduce_mean

BARE = {"activation_fn": None, "normalizer_fn": None}
"""The options of a convolution with nothing after it."""


class Block(NamedTuple):
    """A run of units: their scope, their function, and the arguments of each."""

    scope: str
    unit_fn: Callable[..., Tensor]
    args: list[dict[str, Any]]


def resnet_arg_scope(
    weight_decay: float = 0.0001,
    batch_norm_decay: float = 0.997,
    batch_norm_epsilon: float = 1e-5,
    batch_norm_scale: bool = True,
) -> Scope:
    """The defaults that the networks were trained with."""
    options = {
        "decay": batch_norm_decay,
        "epsilon": batch_norm_epsilon,
        "scale": batch_norm_scale,
        "updates_collections": GraphKeys.UPDATE_OPS,
    }
    with (
        arg_scope(normalized_convolutions(weight_decay, options, [convolution2d])),
        arg_scope([batch_norm], **options),
        arg_scope([max_pool2d], padding="SAME") as scope,
    ):
        return scope


def normalized_convolutions(weight_decay: float, options: Any, decayed: list[Any]) -> Scope:
    """Defaults for convolutions, with batch normalization unless its `options` are None."""
    with (
        arg_scope(decayed, weights_regularizer=l2_regularizer(weight_decay)),
        arg_scope(
            [convolution2d],
            weights_initializer=variance_scaling_initializer(),
            activation_fn=relu,
            normalizer_fn=None if options is None else batch_norm,
            normalizer_params=options,
        ) as scope,
    ):
        return scope


def subsample(inputs: Any, factor: int, scope: str | None = None) -> Tensor:
    """One pixel in `factor`, along each axis."""
    return inputs if factor == 1 else max_pool2d(inputs, 1, stride=factor, scope=scope)


def conv2d_same(
    inputs: Any, num_outputs: int, kernel_size: int, stride: int, rate: int = 1, scope: Any = None
) -> Tensor:
    """A strided convolution whose padding does not depend on the input's size."""
    if stride > 1:
        extra = (kernel_size - 1) * rate
        inputs = pad(inputs, [[0, 0], *[[extra // 2, extra - extra // 2]] * 2, [0, 0]])
    padding = "VALID" if stride > 1 else "SAME"
    return convolution2d(
        inputs, num_outputs, kernel_size, stride=stride, padding=padding, rate=rate, scope=scope
    )


@add_arg_scope
def stack_blocks_dense(
    net: Any, blocks: Any, output_stride: Any = None, outputs_collections: Any = None
) -> Tensor:
    """Applies the blocks. Once the image has shrunk by `output_stride`, they dilate instead."""
    shrunk = rate = 1
    for block in blocks:
        with variable_scope(block.scope, "block", [net]) as scope:
            for number, unit in enumerate(block.args, 1):
                with variable_scope(f"unit_{number}", values=[net]):
                    if shrunk == output_stride:
                        net = block.unit_fn(net, rate=rate, **{**unit, "stride": 1})
                        rate *= unit.get("stride", 1)
                    else:
                        net = block.unit_fn(net, rate=1, **unit)
                        shrunk *= unit.get("stride", 1)
            net = collect_named_outputs(outputs_collections, scope.name, net)
    if output_stride not in (None, shrunk):
        raise ValueError(f"The blocks cannot shrink an image by {output_stride}.")
    return net


class Family:
    """The functions of one of the two forms."""

    def __init__(self, version: int) -> None:
        self.version, self.is_preactivated = version, version == 2
        self.bottleneck = add_arg_scope(self._bottleneck)

    def _bottleneck(
        self,
        inputs: Any,
        depth: int,
        depth_bottleneck: int,
        stride: int,
        rate: int = 1,
        outputs_collections: Any = None,
        scope: Any = None,
    ) -> Tensor:
        """A unit: three convolutions, of which the middle one is narrow, and a way round them."""
        linear = BARE if self.is_preactivated else {"activation_fn": None}
        with variable_scope(scope, f"bottleneck_v{self.version}", [inputs]) as own:
            net = (
                batch_norm(inputs, activation_fn=relu, scope="preact")
                if self.is_preactivated
                else inputs
            )
            if depth == last_dimension(inputs.shape, 4):
                shortcut = subsample(inputs, stride, "shortcut")
            else:
                shortcut = convolution2d(net, depth, 1, stride=stride, scope="shortcut", **linear)
            net = convolution2d(net, depth_bottleneck, 1, stride=1, scope="conv1")
            net = conv2d_same(net, depth_bottleneck, 3, stride, rate, "conv2")
            net = shortcut + convolution2d(net, depth, 1, stride=1, scope="conv3", **linear)
            return activated(
                net, None if self.is_preactivated else relu, outputs_collections, own.name
            )

    def block(self, scope: str, base_depth: int, num_units: int, stride: int) -> Block:
        """Units of one width, the last of which has the stride."""
        unit = {"depth": base_depth * 4, "depth_bottleneck": base_depth}
        return Block(
            scope, self.bottleneck, [unit | {"stride": s} for s in [*[1] * (num_units - 1), stride]]
        )

    def _root(self, net: Tensor) -> Tensor:
        with arg_scope([convolution2d], **BARE if self.is_preactivated else {}):
            net = conv2d_same(net, 64, 7, 2, scope="conv1")
        return max_pool2d(net, 3, stride=2, scope="pool1")

    def network(
        self,
        inputs: Any,
        blocks: Any,
        num_classes: int | None = None,
        is_training: Any = True,
        global_pool: bool = True,
        output_stride: int | None = None,
        include_root_block: bool = True,
        reuse: Any = None,
        scope: Any = None,
    ) -> Result:
        """The logits, or with no `num_classes` the features, and the inner results by name."""
        if include_root_block and output_stride is not None:
            if output_stride % 4:
                raise ValueError(f"output_stride must be a multiple of 4, but is {output_stride}.")
            output_stride //= 4
        with variable_scope(scope, f"resnet_v{self.version}", [inputs], reuse=reuse) as own:
            ends = f"{own.original_name_scope}_end_points"
            with (
                arg_scope(
                    [convolution2d, self.bottleneck, stack_blocks_dense], outputs_collections=ends
                ),
                arg_scope([batch_norm], is_training=is_training),
            ):
                net = stack_blocks_dense(
                    self._root(inputs) if include_root_block else inputs, blocks, output_stride
                )
                if self.is_preactivated:
                    net = batch_norm(net, activation_fn=relu, scope="postnorm")
                if global_pool:
                    net = reduce_mean(net, [1, 2], keepdims=True, name="pool5")
                if num_classes is not None:
                    net = convolution2d(net, num_classes, 1, scope="logits", **BARE)
            end_points = convert_collection_to_dict(ends)
            if num_classes is not None:
                end_points["predictions"] = softmax(net, scope="predictions")
            return net, end_points

    network.default_image_size = 224  # type: ignore[attr-defined]

    def of_depth(self, counts: list[int]) -> Callable[..., Result]:
        """The network with so many units in each of its four blocks."""
        name = f"resnet_v{self.version}_{3 * sum(counts) + 2}"

        def network(
            inputs: Any,
            num_classes: int | None = None,
            is_training: Any = True,
            global_pool: bool = True,
            output_stride: int | None = None,
            reuse: Any = None,
            scope: Any = name,
        ) -> Result:
            """The logits, or with no `num_classes` the features, and the inner results by name."""
            blocks = [
                self.block(f"block{n + 1}", 64 << n, count, 2 if n < 3 else 1)
                for n, count in enumerate(counts)
            ]
            return self.network(
                inputs,
                blocks,
                num_classes,
                is_training,
                global_pool,
                output_stride,
                True,
                reuse,
                scope,
            )

        return network


_UNITS = [[3, 4, 6, 3], [3, 4, 23, 3], [3, 8, 36, 3], [3, 24, 36, 3]]
_FIRST, _SECOND = Family(1), Family(2)

bottleneck_v1, resnet_v1_block, resnet_v1 = _FIRST.bottleneck, _FIRST.block, _FIRST.network
bottleneck_v2, resnet_v2_block, resnet_v2 = _SECOND.bottleneck, _SECOND.block, _SECOND.network
resnet_v1_50, resnet_v1_101, resnet_v1_152, resnet_v1_200 = map(_FIRST.of_depth, _UNITS)
resnet_v2_50, resnet_v2_101, resnet_v2_152, resnet_v2_200 = map(_SECOND.of_depth, _UNITS)
