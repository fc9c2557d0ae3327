"""What a layer asks of its inputs."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, nest, shapes
from headrace._src.core.tensor_shape import as_shape, dimension_value


class InputSpec:
    """The dtype, rank and sizes that one input must have. None leaves a thing open."""

    def __init__(
        self,
        dtype: Any = None,
        shape: Any = None,
        ndim: int | None = None,
        max_ndim: int | None = None,
        min_ndim: int | None = None,
        axes: dict[int, Any] | None = None,
    ) -> None:
        self.dtype = None if dtype is None else dtypes.as_dtype(dtype).name
        self.shape = shape
        self.ndim = ndim if shape is None else len(shape)
        self.max_ndim = max_ndim
        self.min_ndim = min_ndim
        self.axes = {int(axis): size for axis, size in (axes or {}).items()}

    def get_config(self) -> dict[str, Any]:
        return dict(vars(self))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> InputSpec:
        return cls(**config)

    def __repr__(self) -> str:
        given = (f"{key}={value}" for key, value in vars(self).items() if value not in (None, {}))
        return f"InputSpec({', '.join(given)})"


def check_inputs(input_spec: Any, inputs: Any, layer_name: str) -> None:
    """Raises a ValueError unless each input fits its spec."""
    if not input_spec:
        return
    specs, tensors = nest.flatten(input_spec), nest.flatten(inputs)
    if len(specs) != len(tensors):
        raise ValueError(f"Layer {layer_name} takes {len(specs)} inputs, but got {len(tensors)}.")
    for position, (spec, tensor) in enumerate(zip(specs, tensors, strict=True)):
        if spec is not None and not _fits(spec, tensor):
            raise ValueError(
                f"Input {position} of layer {layer_name} is incompatible with the layer, which "
                f"needs {spec}, but got {tensor.dtype.name} of shape {tensor.shape}."
            )


def _fits(spec: InputSpec, tensor: Any) -> bool:
    dims = as_shape(tensor.shape)
    if spec.dtype is not None and tensor.dtype.name != spec.dtype:
        return False
    if dims is None:
        return spec.ndim is None and spec.min_ndim is None and spec.max_ndim is None
    rank = len(dims)
    if spec.ndim not in (None, rank) or rank < (spec.min_ndim or 0):
        return False
    if spec.max_ndim is not None and rank > spec.max_ndim:
        return False
    sizes = [(dims[axis], dimension_value(size)) for axis, size in spec.axes.items()]
    agree = all(found is None or wanted in (None, found) for found, wanted in sizes)
    return agree and shapes.compatible(dims, as_shape(spec.shape))
