"""VGG, AlexNet and OverFeat: chains of convolutions, whose last three act as dense layers."""

from __future__ import annotations

from functools import partial
from typing import Any

from headrace._src.contrib.framework.arg_scopes import Scope, arg_scope
from headrace._src.contrib.layers.collecting import convert_collection_to_dict
from headrace._src.contrib.layers.plain import dropout, repeat
from headrace._src.contrib.layers.pooling import max_pool2d
from headrace._src.contrib.layers.regularizers import l2_regularizer
from headrace._src.contrib.layers.weighted import convolution2d, fully_connected
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.initializers import Constant, TruncatedNormal
from headrace._src.ops.activations import relu
from headrace._src.ops.shaping import squeeze
from headrace._src.tf1.layers.core import ZEROS

Result = tuple[Tensor, dict[str, Tensor]]
"""The logits, and the inner results by name."""


def _decayed(weight_decay: float, bias: float) -> Scope:
    options = {
        "weights_regularizer": l2_regularizer(weight_decay),
        "biases_initializer": Constant(bias),
    }
    with arg_scope([convolution2d, fully_connected], activation_fn=relu, **options):
        with arg_scope([convolution2d], padding="SAME") as scope:
            return scope


def vgg_arg_scope(weight_decay: float = 0.0005) -> Scope:
    """The defaults that VGG was trained with."""
    return _decayed(weight_decay, 0.0)


def alexnet_v2_arg_scope(weight_decay: float = 0.0005) -> Scope:
    """The defaults that AlexNet was trained with."""
    with arg_scope(_decayed(weight_decay, 0.1)), arg_scope([max_pool2d], padding="VALID") as scope:
        return scope


def overfeat_arg_scope(weight_decay: float = 0.0005) -> Scope:
    """The defaults that OverFeat was trained with."""
    with arg_scope(_decayed(weight_decay, 0.0)), arg_scope([max_pool2d], padding="VALID") as scope:
        return scope


def _classifier(name: str, body: Any, width: int, window: int, is_vgg: bool = False) -> Any:
    hidden = (
        {}
        if is_vgg
        else {
            "weights_initializer": TruncatedNormal(0.0, 0.005),
            "biases_initializer": Constant(0.1),
        }
    )
    last = {} if is_vgg else hidden | {"biases_initializer": ZEROS}

    def network(
        inputs: Any,
        num_classes: int = 1000,
        is_training: Any = True,
        dropout_keep_prob: Any = 0.5,
        spatial_squeeze: bool = True,
        scope: Any = name,
    ) -> Result:
        """The logits, and the result of each layer by the name of its scope."""
        with variable_scope(scope, name, [inputs]) as own:
            ends = f"{own.original_name_scope}_end_points"
            with arg_scope([convolution2d, fully_connected, max_pool2d], outputs_collections=ends):
                net = convolution2d(
                    body(inputs), width, window, padding="VALID", scope="fc6", **hidden
                )
                net = dropout(net, dropout_keep_prob, is_training=is_training, scope="dropout6")
                net = convolution2d(net, 4096, 1, scope="fc7", **hidden)
                net = dropout(net, dropout_keep_prob, is_training=is_training, scope="dropout7")
                net = convolution2d(
                    net, num_classes, 1, activation_fn=None, normalizer_fn=None, scope="fc8", **last
                )
            end_points = convert_collection_to_dict(ends)
            if spatial_squeeze:
                end_points[f"{own.name}/fc8"] = net = squeeze(net, [1, 2], "fc8/squeezed")
            return net, end_points

    network.default_image_size = 231 if name == "overfeat" else 224  # type: ignore[attr-defined]
    return network


def _vgg_body(counts: list[int], net: Tensor) -> Tensor:
    for stage, (count, depth) in enumerate(zip(counts, [64, 128, 256, 512, 512], strict=True), 1):
        net = repeat(net, count, convolution2d, depth, 3, scope=f"conv{stage}")
        net = max_pool2d(net, 2, scope=f"pool{stage}")
    return net


def _five_layer_body(depths: list[int], window: int, second: dict[str, str], net: Tensor) -> Tensor:
    windows: list[dict[str, Any]] = [
        {"kernel_size": 11, "stride": 4, "padding": "VALID"},
        {"kernel_size": 5, **second},
    ]
    for stage, (depth, options) in enumerate(
        zip(depths, windows + [{"kernel_size": 3}] * 3, strict=True), 1
    ):
        net = convolution2d(net, depth, scope=f"conv{stage}", **options)
        if stage in (1, 2, 5):
            net = max_pool2d(net, window, 2, scope=f"pool{stage}")
    return net


vgg_a = _classifier("vgg_a", partial(_vgg_body, [1, 1, 2, 2, 2]), 4096, 7, is_vgg=True)
vgg_16 = _classifier("vgg_16", partial(_vgg_body, [2, 2, 3, 3, 3]), 4096, 7, is_vgg=True)
vgg_19 = _classifier("vgg_19", partial(_vgg_body, [2, 2, 4, 4, 4]), 4096, 7, is_vgg=True)
alexnet_v2 = _classifier(
    "alexnet_v2", partial(_five_layer_body, [64, 192, 384, 384, 256], 3, {}), 4096, 5
)
overfeat = _classifier(
    "overfeat",
    partial(_five_layer_body, [64, 256, 512, 1024, 1024], 2, {"padding": "VALID"}),
    3072,
    6,
)
