"""TensorFlow 1's spellings of the reductions, which also take the arguments' older names."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import arguments, norms, reductions

Function = Callable[..., Tensor]


def _reduction_v1(reduce: Function) -> Function:
    def function(
        input_tensor: Any,
        axis: Any = None,
        keepdims: bool | None = None,
        name: str | None = None,
        reduction_indices: Any = None,
        keep_dims: bool | None = None,
    ) -> Tensor:
        axis = arguments.either("axis", axis, "reduction_indices", reduction_indices)
        return reduce(
            input_tensor, axis, arguments.either("keepdims", keepdims, "keep_dims", keep_dims), name
        )

    function.__doc__ = reduce.__doc__
    return function


reduce_sum_v1 = _reduction_v1(reductions.reduce_sum)
reduce_mean_v1 = _reduction_v1(reductions.reduce_mean)
reduce_prod_v1 = _reduction_v1(reductions.reduce_prod)
reduce_max_v1 = _reduction_v1(reductions.reduce_max)
reduce_min_v1 = _reduction_v1(reductions.reduce_min)
reduce_any_v1 = _reduction_v1(reductions.reduce_any)
reduce_all_v1 = _reduction_v1(reductions.reduce_all)
reduce_logsumexp_v1 = _reduction_v1(reductions.reduce_logsumexp)


def count_nonzero_v1(
    input_tensor: Any = None,
    axis: Any = None,
    keepdims: bool | None = None,
    dtype: Any = dtypes.int64,
    name: str | None = None,
    reduction_indices: Any = None,
    keep_dims: bool | None = None,
    input: Any = None,
) -> Tensor:
    """How many elements are not zero, false or the empty string."""
    return reductions.count_nonzero(
        arguments.either("input", input, "input_tensor", input_tensor),
        arguments.either("axis", axis, "reduction_indices", reduction_indices),
        arguments.either("keepdims", keepdims, "keep_dims", keep_dims),
        dtype,
        name,
    )


def _position_v1(find: Function) -> tuple[Function, Function]:
    """TensorFlow 1's two spellings, as in `argmax` and `arg_max`."""

    def newer(
        input: Any,
        axis: Any = None,
        name: str | None = None,
        dimension: Any = None,
        output_type: Any = dtypes.int64,
    ) -> Tensor:
        return find(
            input, arguments.either("axis", axis, "dimension", dimension), output_type, name
        )

    def older(
        input: Any, dimension: Any, output_type: Any = dtypes.int64, name: str | None = None
    ) -> Tensor:
        return find(input, dimension, output_type, name)

    newer.__doc__ = older.__doc__ = find.__doc__
    return newer, older


argmax_v1, arg_max = _position_v1(reductions.argmax)
argmin_v1, arg_min = _position_v1(reductions.argmin)


def norm_v1(
    tensor: Any,
    ord: Any = "euclidean",
    axis: Any = None,
    keepdims: bool | None = None,
    name: str | None = None,
    keep_dims: bool | None = None,
) -> Tensor:
    """The norm of all elements, of vectors along one axis, or of matrices over a pair of axes."""
    keepdims = arguments.either("keepdims", keepdims, "keep_dims", keep_dims)
    return norms.norm(tensor, ord, axis, keepdims, name)
