"""The three functions by which a GeneratorDataset op runs a Python generator."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from headrace._src.core import conversion, dtypes, nest, shapes
from headrace._src.data import structure, tracing
from headrace._src.data.functions import Function
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import eager_context
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec, TypeSpec, type_spec_from_value
from headrace._src.ops import callbacks

_KEY = TensorSpec((), dtypes.int64)


class _Passes:
    """The generators that are running, one for each iterator."""

    def __init__(self, generator: Callable[..., Any], element_spec: Any) -> None:
        self._generator, self._element_spec = generator, element_spec
        self._specs = nest.flatten(element_spec)
        self._running: dict[int, Iterator[Any]] = {}
        self._keys = itertools.count()

    def start(self, *arguments: Any) -> np.int64:
        key = next(self._keys)
        with eager_context().as_default():
            self._running[key] = iter(self._generator(*arguments))
        return np.int64(key)

    def advance(self, key: np.int64) -> list[np.ndarray]:
        with eager_context().as_default():
            item = next(self._running[int(key)])
            pairs = zip(self._specs, structure.flatten_up_to(self._element_spec, item), strict=True)
            return [array for spec, leaf in pairs for array in _arrays(spec, leaf)]

    def finish(self, key: np.int64) -> np.int64:
        self._running.pop(int(key), None)
        return key


def _arrays(spec: TypeSpec, leaf: Any) -> list[np.ndarray]:
    if isinstance(spec, structure.NoneTensorSpec):
        return []
    if not isinstance(spec, TensorSpec):
        value = structure.normalized(leaf)
        if not spec.is_compatible_with(value):
            raise TypeError(f"the generator gave {type_spec_from_value(value)} for {spec}")
        return [np.asarray(part) for part in value._components()]
    try:
        is_text = spec.dtype is dtypes.string
        array = (
            conversion.to_array(leaf, spec.dtype) if is_text else np.asarray(leaf, spec.dtype.numpy)
        )
    except (OverflowError, TypeError, ValueError):
        raise TypeError(f"the generator gave {leaf!r:.80} for a {spec.dtype.name}") from None
    if not shapes.compatible(array.shape, spec._shape):
        raise TypeError(f"the generator gave shape {array.shape} where {spec.shape} was expected")
    return [array]


def _parts(spec: TypeSpec) -> list[Spec]:
    return [] if isinstance(spec, structure.NoneTensorSpec) else spec._component_specs()


def functions(
    generator: Callable[..., Any], arguments: Sequence[Any], element_spec: Any
) -> dict[str, Function]:
    passes, tensors = _Passes(generator, element_spec), [convert(x) for x in arguments]
    parts = [part for spec in nest.flatten(element_spec) for part in _parts(spec)]

    def start() -> Tensor:
        return callbacks.py_func(passes.start, tensors, dtypes.int64)

    def advance(key: Tensor) -> list[Tensor]:
        made = callbacks.py_func(passes.advance, [key], [part.dtype for part in parts])
        for tensor, part in zip(made, parts, strict=True):
            tensor.set_shape(part.shape)
        remaining = iter(made)
        element = nest.map_structure(
            lambda x: x._assemble([next(remaining) for _ in _parts(x)]) if _parts(x) else None,
            element_spec,
        )
        return structure.encode(element_spec, element)

    def finish(key: Tensor) -> Tensor:
        return callbacks.py_func(passes.finish, [key], dtypes.int64)

    return {
        "init_func": tracing.trace(start, []).function,
        "next_func": Function.trace("advance", structure.components(_KEY), advance),
        "finalize_func": tracing.trace(finish, [_KEY]).function,
    }
