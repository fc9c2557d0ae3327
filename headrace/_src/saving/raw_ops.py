"""`tf.raw_ops`: a function for each of TensorFlow's op types that can run here."""

from __future__ import annotations

import collections
import functools
import inspect
import keyword
from collections.abc import Callable
from typing import Any, NoReturn

from headrace._src.core import devices, errors, namespaces
from headrace._src.formats import attr_values, op_signatures
from headrace._src.formats.op_signatures import Signature
from headrace._src.graph.building import graph_of, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.ops import grouping
from headrace._src.saving import reading, translation


def hooks(module_name: str) -> tuple[Callable[[str], Any], Callable[[], list[str]]]:
    """The `__getattr__` and `__dir__` of a module of these functions."""
    translation.load_all()
    names = [x for x in op_signatures.op_types() if reading.is_known(x) and not x.startswith("_")]
    otherwise, listed = namespaces.hooks(module_name, **dict.fromkeys(names, ""))

    def find(name: str) -> Any:
        if name == "CudnnRNNV3" and devices.local.gpus:
            return _refuse_cudnn
        return function(name) if name in names else otherwise(name)

    return find, listed


def _refuse_cudnn(**arguments: Any) -> NoReturn:
    """Keras tries this op wherever there is a GPU, and on this error builds its own loop."""
    raise errors.NotFoundError(None, None, "headrace has no cuDNN. Build the RNN from ops.")


@functools.cache
def function(op_type: str) -> Callable[..., Any]:
    signature = op_signatures.find(op_type)
    assert signature is not None
    parameters = _parameters(signature)

    def make(**kwargs: Any) -> Any:
        given = parameters.bind(**kwargs).arguments
        name = given.pop("name", None)
        inputs = [given.pop(port.keyword) for port in signature.inputs]
        attrs = {key: given[_spelled(key)] for key in signature.kinds if _spelled(key) in given}
        attrs = {
            key: x for key, x in attrs.items() if x is not None or key not in signature.defaults
        }
        with op_scope(name, op_type, inputs) as scope:
            groups = translation.converted_inputs(signature, inputs)
            types = [[(x.spec.held or x).dtype for x in group] for group in groups]
            stored = translation.encoded(
                signature, translation.implied_attrs(signature, types) | attrs
            )
            start = graph_of().version
            outputs = reading.translate(op_type, signature, groups, stored, confined=False)
            if outputs is None:
                op = reading.make_same(op_type, signature, groups, stored, scope, confined=False)
                return _grouped(signature, stored, op.outputs, op)
            return _grouped(signature, stored, outputs, None if outputs else _whole(start, scope))

    make.__name__ = make.__qualname__ = op_type
    make.__signature__ = parameters  # type: ignore[attr-defined]
    return make


def _whole(start: int, scope: str) -> Any:
    """An op that runs all that a reader made."""
    return grouping.group(graph_of().ops_since(start), name=scope)


def _spelled(name: str) -> str:
    if name == "squeeze_dims":  # The one attribute that TensorFlow's Python gives another name.
        return "axis"
    return f"{name}_" if keyword.iskeyword(name) or name == "name" else name


def _default(signature: Signature, name: str) -> Any:
    try:
        value = attr_values.decode(signature.defaults[name])
    except ValueError:
        return None
    return list(value) if isinstance(value, tuple) else value


def _parameters(signature: Signature) -> inspect.Signature:
    def parameter(name: str, default: Any = inspect.Parameter.empty) -> inspect.Parameter:
        return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default)

    attrs = [name for name in signature.kinds if name not in signature.implied()]
    required = [port.keyword for port in signature.inputs]
    required += [_spelled(name) for name in attrs if name not in signature.defaults]
    optional = [name for name in attrs if name in signature.defaults]
    return inspect.Signature(
        [
            *map(parameter, required),
            *(parameter(_spelled(name), _default(signature, name)) for name in optional),
            parameter("name", None),
        ]
    )


def _grouped(signature: Signature, stored: Any, outputs: list[Any], op: Any) -> Any:
    """A tensor, a list or a named tuple of those, as the signature has it. With none, the op."""
    if not signature.outputs:
        return None if executing_eagerly() else op
    remaining, parts = iter(outputs), []
    for port in signature.outputs:
        group = [next(remaining) for _ in signature.types(port, stored)]
        parts.append(group if signature.is_list(port) else group[0])
    fields = tuple(port.name for port in signature.outputs)
    return parts[0] if len(parts) == 1 else _tuple_class(fields)(*parts)


@functools.cache
def _tuple_class(fields: tuple[str, ...]) -> Any:
    return collections.namedtuple("Outputs", fields, rename=True)
