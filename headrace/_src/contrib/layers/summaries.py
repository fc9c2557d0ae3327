"""Summaries of tensors, and of whole collections."""

from __future__ import annotations

import re
from functools import partial
from typing import Any

from headrace._src.graph.scopes import GraphKeys, get_collection
from headrace._src.library.nn_losses import zero_fraction
from headrace._src.summary.v1 import histogram, scalar


def summarize_tensor(tensor: Any, tag: str | None = None) -> Any:
    """A scalar summary of a scalar, and a histogram of anything else. None for other dtypes."""
    if not (tensor.dtype.is_floating or tensor.dtype.is_integer):
        return None
    summary = scalar if tensor.shape.rank == 0 else histogram
    return summary(tag or f"{tensor.op.name}_summary", tensor)


def summarize_activation(op: Any) -> Any:
    """A histogram, and for a ReLU, how often it is at its limits."""
    name = op.op.name
    if op.op.type in ("Relu", "Softplus", "Relu6"):
        scalar(f"{name}/zeros", zero_fraction(op))
    if op.op.type == "Relu6":
        scalar(f"{name}/sixes", zero_fraction(op - 6))
    return histogram(f"{name}/activation", op)


def summarize_tensors(tensors: Any, summarizer: Any = summarize_tensor) -> list[Any]:
    """A summary of each tensor."""
    return [summarizer(tensor) for tensor in tensors]


def summarize_collection(
    collection: Any, name_filter: str | None = None, summarizer: Any = summarize_tensor
) -> list[Any]:
    """A summary of each tensor of a collection whose name starts with the pattern."""
    return summarize_tensors(
        [x for x in get_collection(collection) if re.match(name_filter or "", x.op.name)],
        summarizer,
    )


def summarize_activations(
    name_filter: str | None = None, summarizer: Any = summarize_activation
) -> list[Any]:
    """A summary of each tensor of the collection ACTIVATIONS."""
    return summarize_collection(GraphKeys.ACTIVATIONS, name_filter, summarizer)


summarize_variables = partial(summarize_collection, GraphKeys.GLOBAL_VARIABLES)
summarize_weights = partial(summarize_collection, GraphKeys.WEIGHTS)
summarize_biases = partial(summarize_collection, GraphKeys.BIASES)
