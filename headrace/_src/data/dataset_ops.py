"""Dataset ops. Each has TensorFlow's signature for its type, and gives a Recipe in a variant.

A function that an op takes is one of its attributes, and what that captures are inputs. Since some
of those may be variables, each op has an OpDef of its own, as control-flow ops do.
"""

from __future__ import annotations

import functools
import importlib
import itertools
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.data.chunks import boxed
from headrace._src.data.cursors import Cursor, Recipe
from headrace._src.data.functions import Closure, Function
from headrace._src.formats import op_signatures
from headrace._src.formats.op_signatures import Port, Signature
from headrace._src.graph.building import convert, is_tensor, make_op, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts

VARIANT = Spec(dtypes.variant, ())

_STAGES: dict[str, type[Cursor]] = {}

Kind = TypeVar("Kind", bound=type[Cursor])


def stage(*op_types: str) -> Callable[[Kind], Kind]:
    """Decorates the cursor of these op types."""

    def register(kind: Kind) -> Kind:
        _STAGES.update(dict.fromkeys(op_types, kind))
        return kind

    return register


@functools.cache
def stages() -> Mapping[str, type[Cursor]]:
    """The cursor of each type of dataset op."""
    package = importlib.import_module("headrace._src.data.stages")
    for module in pkgutil.iter_modules(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
    return _STAGES


def signature_of(op_type: str) -> Signature:
    signature = op_signatures.find(op_type)
    assert signature is not None, op_type
    return signature


def capture_ports(signature: Signature) -> dict[str, str]:
    """For each attribute that is a function, the input that holds what it captures."""
    functions = [name for name, kind in signature.kinds.items() if kind == "func"]
    ports = [port.name for port in signature.inputs if "other_arg" in port.name]
    return dict(zip(functions, ports, strict=False))


def make_dataset(
    op_type: str, components: Sequence[Spec], name: str | None = None, /, **arguments: Any
) -> Tensor:
    """A dataset op, from its inputs and attributes by name. Its elements have `components`."""
    kind = stages()[op_type]

    def run(**values: Any) -> list[np.ndarray]:
        return [boxed(Recipe(kind, specs=components, **values))]

    return make_host_op(
        op_type, arguments, components, [VARIANT], run, kind.vectors, name=name
    ).outputs[0]


def make_host_op(
    op_type: str,
    arguments: Mapping[str, Any],
    components: Sequence[Spec],
    outputs: Sequence[Spec],
    run: Callable[..., Sequence[np.ndarray]],
    vectors: Sequence[str] = (),
    effect: Effect = Effect.PURE,
    name: str | None = None,
) -> Operation:
    """An op whose kernel is `run`, which gets each argument by name, and functions as Closures."""
    signature = signature_of(op_type)
    ports = capture_ports(signature)
    functions: dict[str, Function] = {port: arguments[attr] for attr, port in ports.items()}
    given = {**arguments, **{port: function.captured for port, function in functions.items()}}
    with op_scope(name, op_type, *given.values()) as scope:
        groups = [_tensors(signature, port, given.pop(port.name)) for port in signature.inputs]
        words = [
            "variable any" if port.name in functions and functions[port.name].holds(n) else "any"
            for port, group in zip(signature.inputs, groups, strict=True)
            for n in range(len(group))
        ]
        sizes = list(map(len, groups))

        def kernel(*values: Any, **attrs: Any) -> Sequence[np.ndarray]:
            inputs = _by_name(signature, sizes, values, vectors)
            closures = {attr: Closure(given[attr], inputs[port]) for attr, port in ports.items()}
            return run(**given | inputs | closures)

        definition = OpDef(
            op_type,
            ", ".join(f"input_{position}: {word}" for position, word in enumerate(words)),
            lambda *specs, **attrs: outputs,
            kernel,
            no_gradient,
            effect=Effect.READS if "variable any" in words and effect is Effect.PURE else effect,
            compiles=False,
            waits=effect is Effect.EXTERNAL,  # It calls its functions, which lock their variables.
            moves_data=True,
        )
        attrs = _implied_attrs(signature, groups, components) | given
        attrs = {key: value for key, value in attrs.items() if key in signature.kinds}
        return make_op(definition, *itertools.chain(*groups), name=scope or None, **attrs)


def _tensors(signature: Signature, port: Port, value: Any) -> list[Tensor]:
    if signature.is_list(port):
        return [x if isinstance(x, Tensor) else convert(x, name=port.name) for x in value]
    if port.type in signature.kinds:
        return [convert(value, name=port.name)]
    if port.type == "int64" and is_tensor(value) and value.dtype.is_integer:
        value = casts.cast(value, dtypes.int64)
    return [convert(value, port.type, port.name)]


def _implied_attrs(
    signature: Signature, groups: Sequence[Sequence[Tensor]], components: Sequence[Spec]
) -> dict[str, Any]:
    """They are lists, which keeps an eager op, and all that it refers to, from being cached."""
    attrs: dict[str, Any] = {
        "output_types": [spec.dtype for spec in components],
        "output_shapes": [spec.shape for spec in components],
    }
    for port, group in zip(signature.inputs, groups, strict=True):
        if port.count_attr:
            attrs[port.count_attr] = len(group)
        elif signature.is_list(port):
            attrs[port.type] = [tensor.dtype for tensor in group]
    return attrs


def _by_name(
    signature: Signature, sizes: Sequence[int], values: Sequence[Any], vectors: Sequence[str]
) -> dict[str, Any]:
    inputs, remaining = {}, iter(values)
    for port, size in zip(signature.inputs, sizes, strict=True):
        group = list(itertools.islice(remaining, size))
        if port.type not in signature.kinds and port.name not in vectors:
            group = [_scalar(port, value) for value in group]
        inputs[port.name] = group if signature.is_list(port) else group[0]
    return inputs


def _scalar(port: Port, value: np.ndarray) -> Any:
    shapes.with_rank(value.shape, 0, port.name)
    if port.type == "variant" and "dataset" in port.name:
        return recipe_in(value)
    return value.item()


def recipe_in(value: np.ndarray) -> Recipe:
    recipe = value.item() if isinstance(value, np.ndarray) and value.shape == () else None
    if not isinstance(recipe, Recipe):
        raise ValueError("expected a dataset")
    return recipe
