"""The inputs of an exported model."""

from __future__ import annotations

from collections import namedtuple
from collections.abc import Callable, Mapping
from typing import Any, Self

import headrace.compat.v1 as tf

_Receiver = namedtuple("_Receiver", "features receiver_tensors receiver_tensors_alternatives")


def _by_name(tensors: Any, default_name: str) -> dict[Any, Any]:
    named = dict(tensors) if isinstance(tensors, Mapping) else {default_name: tensors}
    for name, tensor in named.items():
        if not tf.is_tensor(tensor):
            raise ValueError(f"The {default_name} {name!r} must be a tensor, but is {tensor!r}.")
    return named


def _receivers(tensors: Any, alternatives: Any) -> tuple[Any, Any]:
    others = alternatives and {key: _by_name(x, "input") for key, x in alternatives.items()}
    return _by_name(tensors, "input"), others


class ServingInputReceiver(_Receiver):
    """The placeholders that a request feeds, and the dict of features that is made from them."""

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> Self:
        receivers = _receivers(receiver_tensors, receiver_tensors_alternatives)
        return super().__new__(cls, _by_name(features, "feature"), *receivers)


class TensorServingInputReceiver(_Receiver):
    """A ServingInputReceiver for a model function whose features are a single tensor."""

    def __new__(
        cls, features: Any, receiver_tensors: Any, receiver_tensors_alternatives: Any = None
    ) -> Self:
        if not tf.is_tensor(features):
            raise ValueError(f"features must be a tensor, but is {features!r}.")
        receivers = _receivers(receiver_tensors, receiver_tensors_alternatives)
        return super().__new__(cls, features, *receivers)


def build_parsing_serving_input_receiver_fn(
    feature_spec: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Requests are serialised Examples, which are parsed by `feature_spec`."""

    def receive() -> ServingInputReceiver:
        examples = tf.placeholder(tf.string, [default_batch_size], "input_example_tensor")
        features = tf.parse_example(examples, feature_spec)
        return ServingInputReceiver(features, {"examples": examples})

    return receive


def build_raw_serving_input_receiver_fn(
    features: Mapping[str, Any], default_batch_size: int | None = None
) -> Callable[[], ServingInputReceiver]:
    """Requests are tensors like those of `features`, except in their batch size."""

    def placeholder_like(tensor: Any) -> Any:
        shape = [default_batch_size, *tensor.shape.as_list()[1:]]
        name = getattr(getattr(tensor, "op", None), "name", None)
        return tf.placeholder(tensor.dtype, shape, name)

    def receive() -> ServingInputReceiver:
        placeholders = {key: placeholder_like(tensor) for key, tensor in features.items()}
        return ServingInputReceiver(placeholders, placeholders)

    return receive
