"""Summaries that are named after their tensors."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.graph.tensor import Tensor
from headrace._src.library.nn_losses import zero_fraction
from headrace._src.ops.printing import print_v1
from headrace._src.summary import v1 as summary


def _name(tensor: Any, name: str | None, prefix: str | None, postfix: str | None = None) -> str:
    return "/".join(filter(None, [prefix, name or tensor.op.name, postfix]))


def _printing(make: Any, tensor: Any, name: str, print_summary: bool) -> Tensor:
    op = make(name, tensor)
    return print_v1(op, [tensor], name) if print_summary else op


def add_histogram_summary(
    tensor: Any, name: str | None = None, prefix: str | None = None
) -> Tensor:
    """A histogram of the tensor."""
    return summary.histogram(_name(tensor, name, prefix), tensor)


def add_image_summary(
    tensor: Any, name: str | None = None, prefix: str | None = None, print_summary: bool = False
) -> Tensor:
    """The tensor as images."""
    return _printing(summary.image, tensor, _name(tensor, name, prefix), print_summary)


def add_scalar_summary(
    tensor: Any, name: str | None = None, prefix: str | None = None, print_summary: bool = False
) -> Tensor:
    """The tensor's value. One that is printed is not among the graph's summaries."""
    make = partial(summary.scalar, collections=[] if print_summary else None)
    return _printing(make, tensor, _name(tensor, name, prefix), print_summary)


def add_zero_fraction_summary(
    tensor: Any, name: str | None = None, prefix: str | None = None, print_summary: bool = False
) -> Tensor:
    """The share of the tensor's items that are zero."""
    name = _name(tensor, name, prefix, "Fraction_of_Zero_Values")
    return add_scalar_summary(zero_fraction(tensor), name, print_summary=print_summary)


def _for_each(add: Callable[..., Tensor]) -> Callable[..., list[Tensor]]:
    def add_all(tensors: Any, prefix: str | None = None, *args: Any, **kwargs: Any) -> list[Tensor]:
        return [add(tensor, None, prefix, *args, **kwargs) for tensor in tensors]

    add_all.__doc__ = f"`{add.__name__}` for each of the tensors."
    return add_all


add_histogram_summaries = _for_each(add_histogram_summary)
add_image_summaries = _for_each(add_image_summary)
add_scalar_summaries = _for_each(add_scalar_summary)
add_zero_fraction_summaries = _for_each(add_zero_fraction_summary)
