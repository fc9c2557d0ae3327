"""A traced function's arguments: the key that picks a trace, and the tensors that are fed to it.

An argument is described by a flat run of tokens, one for each container and leaf in it. The token
of a tensor or a composite is its TypeSpec, which alone can be more or less general than another.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from types import MethodType
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import nest
from headrace._src.graph.building import convert
from headrace._src.graph.eager_tensor import EagerTensor, ResidentTensor
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.operand import TensorLike
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import SPEC_OF, TensorSpec, TypeSpec, type_spec_from_value

Tokens = tuple[Any, ...]
Key = tuple[Tokens, ...]
"""The tokens of each parameter."""

PLAIN_TYPES = frozenset({type(None), bool, int, str, bytes, range})


class Layout(NamedTuple):
    """A container, or a composite that has no TypeSpec. Its contents' tokens follow."""

    kind: type
    details: Any

    def __repr__(self) -> str:
        size = f"length {self.details}" if isinstance(self.details, int) else self.details
        return f"a {self.kind.__name__} of {size}"


class Literal(NamedTuple):
    """A Python value. Its type is there because True, 1 and 1.0 are equal."""

    kind: type
    value: Any

    def __repr__(self) -> str:
        return self.value if self.kind is float else f"{self.value!r:.60}"


class Identity:
    """An object that matches only itself, and that is not kept alive if that can be helped."""

    def __init__(self, target: Any) -> None:
        self._id, self.kind = id(target), type(target)
        try:
            self.target: Callable[[], Any] = weakref.ref(target)
        except TypeError:
            self.target = lambda: target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Identity) and self.target() is other.target()

    def __hash__(self) -> int:
        return self._id

    def __repr__(self) -> str:
        return f"the {self.kind.__name__} at {self._id:#x}"


def describe(arguments: Mapping[str, Any]) -> tuple[Key, list[Any]]:
    """The arguments' key, and their tensors. A TypeSpec among them stands for tensors."""
    key = []
    tensors: list[Any] = []
    for value in arguments.values():
        tokens: list[Any] = []
        _describe(value, tokens, tensors)
        key.append(tuple(tokens))
    return tuple(key), tensors


def _describe(value: Any, tokens: list[Any], tensors: list[Any]) -> None:
    if _is_dense(value):
        tensor = convert(value)
        tokens.append(TensorSpec(tensor.spec.shape, tensor.dtype))
        tensors.append(tensor)
    elif type(value) in SPEC_OF:
        tokens.append(type_spec_from_value(value))
        tensors += value._components()
    elif isinstance(value, TypeSpec):
        tokens.append(value)
        tensors.append(value)
    elif (items := _children(value)) is not None:
        tokens.append(_layout(value, items))
        for item in items:
            _describe(item, tokens, tensors)
    else:
        tokens.append(_python_token(value))


def outline(value: Any, parts: list[Any], tensors: list[Any]) -> bool:
    """Like `_describe`, but quicker and only for the commonest values. False for any other."""
    kind = type(value)
    if kind is EagerTensor or kind is ResidentTensor:
        parts.append(value.signature)
        tensors.append(value)
    elif kind in PLAIN_TYPES:
        parts.append((kind, value))
    elif kind is tuple or kind is list:
        parts.append((kind, len(value)))
        return all(outline(item, parts, tensors) for item in value)
    elif kind is dict and all(type(key) is str for key in value):
        parts.append((kind, keys := tuple(sorted(value))))
        return all(outline(value[key], parts, tensors) for key in keys)
    else:
        return False
    return True


def _is_dense(value: Any) -> bool:
    if isinstance(value, Tensor):
        return not value.is_handle
    return isinstance(value, (np.ndarray, np.number, np.bool_))


def _children(value: Any) -> Sequence[Any] | None:
    return None if type(value) in PLAIN_TYPES else nest.children(value, expand_composites=True)


def _layout(value: Any, items: Sequence[Any]) -> Layout:
    if nest.is_composite(value):
        return Layout(type(value), value._static_key())
    if isinstance(value, Mapping):
        return Layout(type(value), tuple(nest.child_keys(value)))
    if hasattr(type(value), "__tf_flatten__"):
        return Layout(type(value), (len(items), value.__tf_flatten__()[0]))
    return Layout(type(value), len(items))


def _python_token(value: Any) -> Any:
    kind = type(value)
    if kind in PLAIN_TYPES:
        return Literal(kind, value)
    if kind is float:
        return Literal(kind, repr(value))  # So that nan matches itself, and -0.0 is not 0.0.
    if kind is set:
        return Literal(kind, frozenset(value))
    if kind is MethodType:
        return Literal(kind, (value.__func__, Identity(value.__self__)))
    if kind.__eq__ is object.__eq__ or isinstance(value, TensorLike):
        return Identity(value)
    try:
        hash(value)
    except TypeError:
        return Identity(value)
    return Literal(kind, value)


def objects_in(key: Key) -> Iterator[Any]:
    """The objects that `key` knows by identity."""
    for token in (token for tokens in key for token in tokens):
        if isinstance(token, Literal) and token.kind is MethodType:
            token = token.value[1]
        if isinstance(token, Identity) and isinstance(token.target, weakref.ref):
            yield token.target()


# Comparing keys


def _aligned(a: Key, b: Key) -> bool:
    return all(len(x) == len(y) for x, y in zip(a, b, strict=True))


def _pairs(a: Key, b: Key) -> Iterator[tuple[Any, Any]]:
    return (pair for x, y in zip(a, b, strict=True) for pair in zip(x, y, strict=False))


def _token_fits(token: Any, general: Any) -> bool:
    return token.is_subtype_of(general) if isinstance(token, TypeSpec) else token == general


def fits(key: Key, general: Key) -> bool:
    """Whether a trace that was made for `general` can serve `key`."""
    return _aligned(key, general) and all(_token_fits(*pair) for pair in _pairs(key, general))


def widened(key: Key, other: Key) -> Key:
    """`key`, with shapes loose enough for `other` too, if the two differ only in shapes."""

    def common(x: Any, y: Any) -> Any:
        return x.most_specific_common_supertype([y]) or x if isinstance(x, TypeSpec) else x

    if not _aligned(key, other):
        return key
    wider = tuple(tuple(map(common, x, y)) for x, y in zip(key, other, strict=True))
    return wider if fits(other, wider) else key


def changes(names: Iterable[str], old: Key, new: Key) -> Iterator[tuple[str, Any, Any]]:
    """Each parameter that differs, and the first pair of tokens that it differs in."""
    for name, before, after in zip(names, old, new, strict=True):
        for pair in zip(before, after, strict=False):
            if pair[0] != pair[1]:
                yield name, *pair
                break


def explain(name: str, before: Any, after: Any) -> str:
    """A change of argument, and what would keep it from causing a trace."""
    advice = ""
    if isinstance(after, Identity) and isinstance(before, Identity):
        return f"argument {name!r} is another {after.kind.__name__} each time (reuse one)"
    if isinstance(before, TypeSpec) and before.most_specific_common_supertype([after]):
        before, after = f"shape {before.shape}", f"shape {after.shape}"
        advice = " (use input_signature or reduce_retracing=True)"
    elif isinstance(after, Literal) and after.kind in (int, float, str, bytes):
        advice = " (pass it as a tensor)"
    return f"argument {name!r} changed from {before} to {after}{advice}"


# Tracing, and calling a trace


def stand_in(graph: FunctionGraph, name: str, value: Any, tokens: Iterator[Any]) -> tuple[Any, Any]:
    """What a trace is given for `value`, and a template of what it then accepts there."""
    token = next(tokens)
    if isinstance(token, Layout):
        pairs = [stand_in(graph, name, item, tokens) for item in _children(value) or ()]
        given = nest.with_children(value, [item for item, _ in pairs])
        return given, nest.with_children(value, [template for _, template in pairs])
    if not isinstance(token, TypeSpec):
        return value, token if isinstance(token, Identity) else value
    specs = token._component_specs()
    if isinstance(token, TensorSpec):
        name = token.name or name
        token = TensorSpec.from_spec(token, name)
        if isinstance(value, Tensor):
            specs = [specs[0]._replace(element=value.spec.element)]
    return token._assemble([graph.add_argument(spec, name) for spec in specs]), token


def conform(template: Any, value: Any, name: str) -> list[Tensor]:
    """The tensors of `value`, which must be what `template` describes."""
    if isinstance(template, TypeSpec):
        return _conform_leaf(template, value, name)
    expected, items = _children(template), _children(value)
    if expected is None:
        token = template if isinstance(template, Identity) else _python_token(template)
        if token != _python_token(value):
            raise TypeError(f"{name} was traced as {token}, but is {value!r:.60}")
        return []
    keys = list(nest.child_keys(template))
    by_key = isinstance(template, Mapping) or isinstance(value, Mapping)
    if items is None or len(items) != len(keys) or (by_key and nest.child_keys(value) != keys):
        raise TypeError(f"{name} must have the structure {template}, but is {value!r:.60}")
    parts = zip(keys, expected, items, strict=True)
    return [x for key, part, item in parts for x in conform(part, item, f"{name}[{key!r}]")]


def _conform_leaf(spec: TypeSpec, value: Any, name: str) -> list[Tensor]:
    try:
        value = value if isinstance(value, TypeSpec) else spec._convert(value)
        found = value if isinstance(value, TypeSpec) else type_spec_from_value(value)
    except (TypeError, ValueError):
        raise TypeError(f"{name} must fit {spec}, but is {value!r:.60}") from None
    if not TypeSpec.is_compatible_with(spec, found):
        raise TypeError(f"{name} must fit {spec}, but is {found}")
    return nest.flatten(value, expand_composites=True)
