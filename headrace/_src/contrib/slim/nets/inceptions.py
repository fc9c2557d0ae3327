"""Inception 1, 2 and 3."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from headrace._src.contrib.framework.arg_scopes import Scope, arg_scope
from headrace._src.contrib.layers.normalization import batch_norm
from headrace._src.contrib.layers.plain import dropout, softmax
from headrace._src.contrib.layers.pooling import avg_pool2d, max_pool2d
from headrace._src.contrib.layers.weighted import (
    convolution2d,
    fully_connected,
    separable_convolution2d,
)
from headrace._src.contrib.slim.nets import inception_layouts as layouts
from headrace._src.contrib.slim.nets.chains import Result
from headrace._src.contrib.slim.nets.resnets import BARE, normalized_convolutions
from headrace._src.frontend.variable_scope import VariableScope, variable_scope
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.library.initializers import TruncatedNormal
from headrace._src.ops.joining import concat
from headrace._src.ops.shaping import squeeze

Depth = Callable[[int], int]
"""A layer's depth, from that of the full network."""


def _layer(net: Tensor, text: str, depth: Depth) -> Tensor:
    name, *words = text.split(":")
    window = [int(size) for size in re.findall(r"(\d)x(\d)", text)[-1]]
    options: dict[str, Any] = {
        "stride": 2 if "s2" in words else 1,
        "padding": "VALID" if "valid" in words else "SAME",
        "scope": f"Conv2d_{name}" if name[0].isdigit() else name,
    }
    if "Pool" in name:
        return (max_pool2d if name.startswith("Max") else avg_pool2d)(net, window, **options)
    if words[-1].startswith("~"):
        options["weights_initializer"] = TruncatedNormal(0.0, float(words[-1][1:]))
    outputs = depth(int(words[0]))
    if "separable" in words:
        return separable_convolution2d(net, outputs, window, min(outputs // 3, 8), **options)
    return convolution2d(net, outputs, window, **options)


def _mixed(net: Tensor, text: str, depth: Depth) -> Tensor:
    branches = []
    for number, branch in enumerate(text.split("|")):
        with variable_scope(f"Branch_{number}"):
            x = net
            for step in branch.split():
                parts = [_layer(x, part, depth) for part in step.split("+")]
                x = concat(parts, 3) if parts[1:] else parts[0]
            branches.append(x)
    return concat(branches, 3)


def _base(net: Any, layout: dict[str, str], final_endpoint: str, depth: Depth) -> Result:
    if final_endpoint not in layout:
        raise ValueError(
            f"final_endpoint must be one of {list(layout)}, but is {final_endpoint!r}."
        )
    end_points = {}
    for name, text in layout.items():
        if "|" in text:
            with variable_scope(name):
                net = _mixed(net, text, depth)
        else:
            net = _layer(net, f"{name}:{text}", depth)
        end_points[name] = net
        if name == final_endpoint:
            break
    return net, end_points


def _thinned(min_depth: int, depth_multiplier: float) -> Depth:
    if depth_multiplier <= 0:
        raise ValueError(f"depth_multiplier must be positive, but is {depth_multiplier}.")
    return lambda full: max(int(full * depth_multiplier), min_depth)


def inception_v1_base(
    inputs: Any, final_endpoint: str = "Mixed_5c", scope: Any = "InceptionV1"
) -> Result:
    """Inception 1 up to a stage, and the result of each stage."""
    with variable_scope(scope, "InceptionV1", [inputs]):
        with arg_scope([convolution2d], weights_initializer=TruncatedNormal(0.0, 0.01)):
            return _base(inputs, layouts.FIRST, final_endpoint, int)


def inception_v2_base(
    inputs: Any,
    final_endpoint: str = "Mixed_5c",
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    scope: Any = None,
) -> Result:
    """Inception 2 up to a stage, and the result of each stage."""
    with variable_scope(scope, "InceptionV2", [inputs]):
        return _base(inputs, layouts.SECOND, final_endpoint, _thinned(min_depth, depth_multiplier))


def inception_v3_base(
    inputs: Any,
    final_endpoint: str = "Mixed_7c",
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    scope: Any = None,
) -> Result:
    """Inception 3 up to a stage, and the result of each stage."""
    with variable_scope(scope, "InceptionV3", [inputs]):
        return _base(inputs, layouts.THIRD, final_endpoint, _thinned(min_depth, depth_multiplier))


def _fitting(net: Tensor, size: int) -> tuple[list[int], str]:
    """A window that is no larger than the image, and how scopes spell it."""
    sizes: list[Any] = net.shape.as_list()[1:3]
    window = [size, size] if None in sizes else [min(size, each) for each in sizes]
    return window, f"{window[0]}x{window[1]}"


def _logits(net: Tensor, name: str, given: dict[str, Any], **options: Any) -> Tensor:
    net = convolution2d(net, given["num_classes"], 1, scope=name, **BARE, **options)
    return squeeze(net, [1, 2], "SpatialSqueeze") if given["spatial_squeeze"] else net


def _dropped(net: Tensor, size: int, keep_prob: Any) -> Tensor:
    window, spelled = _fitting(net, size)
    net = avg_pool2d(net, window, padding="VALID", scope=f"AvgPool_1a_{spelled}")
    return dropout(net, keep_prob, scope="Dropout_1b")


@contextmanager
def _network(default_name: str, given: dict[str, Any]) -> Iterator[VariableScope]:
    with variable_scope(
        given["scope"], default_name, [given["inputs"]], reuse=given["reuse"]
    ) as scope:
        with arg_scope([batch_norm, dropout], is_training=given["is_training"]):
            yield scope


def inception_v1(
    inputs: Any,
    num_classes: int = 1000,
    is_training: Any = True,
    dropout_keep_prob: Any = 0.8,
    prediction_fn: Any = softmax,
    spatial_squeeze: bool = True,
    reuse: Any = None,
    scope: Any = "InceptionV1",
) -> Result:
    """The logits of Inception 1, and the result of each stage."""
    with _network("InceptionV1", given := dict(locals())) as own:
        net, ends = inception_v1_base(inputs, scope=own)
        with variable_scope("Logits"):
            net = avg_pool2d(net, 7, stride=1, scope="MaxPool_0a_7x7")
            net = dropout(net, dropout_keep_prob, scope="Dropout_0b")
            ends["Logits"] = logits = _logits(net, "Conv2d_0c_1x1", given)
            ends["Predictions"] = prediction_fn(logits, scope="Predictions")
        return logits, ends


def inception_v2(
    inputs: Any,
    num_classes: int = 1000,
    is_training: Any = True,
    dropout_keep_prob: Any = 0.8,
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    prediction_fn: Any = softmax,
    spatial_squeeze: bool = True,
    reuse: Any = None,
    scope: Any = "InceptionV2",
) -> Result:
    """The logits of Inception 2, and the result of each stage."""
    with _network("InceptionV2", given := dict(locals())) as own:
        net, ends = inception_v2_base(inputs, "Mixed_5c", min_depth, depth_multiplier, own)
        with variable_scope("Logits"):
            ends["Logits"] = logits = _logits(
                _dropped(net, 7, dropout_keep_prob), "Conv2d_1c_1x1", given
            )
        ends["Predictions"] = prediction_fn(logits, scope="Predictions")
        return logits, ends


def _auxiliary_logits(net: Tensor, depth: Depth, given: dict[str, Any]) -> Tensor:
    net = avg_pool2d(net, 5, stride=3, padding="VALID", scope="AvgPool_1a_5x5")
    net = _layer(net, "1b_1x1:128", depth)
    net = _layer(net, f"2a_{_fitting(net, 5)[1]}:768:valid:~0.01", depth)
    return _logits(net, "Conv2d_2b_1x1", given, weights_initializer=TruncatedNormal(0.0, 0.001))


def inception_v3(
    inputs: Any,
    num_classes: int = 1000,
    is_training: Any = True,
    dropout_keep_prob: Any = 0.8,
    min_depth: int = 16,
    depth_multiplier: float = 1.0,
    prediction_fn: Any = softmax,
    spatial_squeeze: bool = True,
    reuse: Any = None,
    scope: Any = "InceptionV3",
) -> Result:
    """The logits of Inception 3, and the result of each stage."""
    with _network("InceptionV3", given := dict(locals())) as own:
        net, ends = inception_v3_base(inputs, "Mixed_7c", min_depth, depth_multiplier, own)
        with variable_scope("AuxLogits"):
            ends["AuxLogits"] = _auxiliary_logits(
                ends["Mixed_6e"], _thinned(min_depth, depth_multiplier), given
            )
        with variable_scope("Logits"):
            ends["PreLogits"] = net = _dropped(net, 8, dropout_keep_prob)
            ends["Logits"] = logits = _logits(net, "Conv2d_1c_1x1", given)
        ends["Predictions"] = prediction_fn(logits, scope="Predictions")
        return logits, ends


for _function, _size in ((inception_v1, 224), (inception_v2, 224), (inception_v3, 299)):
    _function.default_image_size = _size  # type: ignore[union-attr]


def inception_v3_arg_scope(
    weight_decay: float = 0.00004,
    batch_norm_var_collection: str = "moving_vars",
    batch_norm_decay: float = 0.9997,
    batch_norm_epsilon: float = 0.001,
    updates_collections: Any = GraphKeys.UPDATE_OPS,
    use_fused_batchnorm: bool | None = True,
) -> Scope:
    """The defaults that Inception 3 was trained with."""
    options = {
        "decay": batch_norm_decay,
        "epsilon": batch_norm_epsilon,
        "updates_collections": updates_collections,
        "fused": use_fused_batchnorm,
        "variables_collections": {
            key: [batch_norm_var_collection] for key in ("moving_mean", "moving_variance")
        },
    }
    return normalized_convolutions(weight_decay, options, [convolution2d, fully_connected])


def inception_v2_arg_scope(
    weight_decay: float = 0.00004, batch_norm_var_collection: str = "moving_vars"
) -> Scope:
    """The defaults that Inception 2 was trained with."""
    return inception_v3_arg_scope(weight_decay, batch_norm_var_collection)


def inception_v1_arg_scope(
    weight_decay: float = 0.00004,
    use_batch_norm: bool = True,
    batch_norm_var_collection: str = "moving_vars",
) -> Scope:
    """The defaults that Inception 1 was trained with."""
    if use_batch_norm:
        return inception_v3_arg_scope(weight_decay, batch_norm_var_collection)
    return normalized_convolutions(weight_decay, None, [convolution2d, fully_connected])
