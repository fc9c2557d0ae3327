"""The tables of op types that differ between TensorFlow's files and our graphs.

A reader makes our ops for one of TensorFlow's types, and a writer makes ops that TensorFlow has for
one of ours. Either takes the inputs in order and the attributes by name, and gives the outputs. It
may give NotImplemented, to leave the op to the next in its table or to be taken as it is.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn, TypeVar

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats import attr_values, op_signatures, tensors
from headrace._src.formats.op_signatures import Signature
from headrace._src.graph.building import convert, is_tensor, make_op
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OpDef, Spec

Translation = Callable[..., Any]
Function = TypeVar("Function", bound=Translation)

RENAMES = "_renames"
"""The attribute that marks an IdentityN as `grouping.NAMES`."""
ANONYMOUS = b"cd2c89b7-88b7-44c8-ad83-06c2a9158347"
"""The shared_name of a resource that is not shared."""

READERS: dict[str, list[Translation]] = defaultdict(list)
WRITERS: dict[str, list[Translation]] = defaultdict(list)


def _adding(table: dict[str, list[Translation]], *op_types: str, first: bool = False) -> Any:
    def add(function: Function) -> Function:
        for op_type in op_types:
            table[op_type].insert(0 if first else len(table[op_type]), function)
        return function

    return add


reads = functools.partial(_adding, READERS)
writes = functools.partial(_adding, WRITERS)


@functools.cache
def load_all() -> None:
    """Imports every family of ops and of translations."""
    for name in ("headrace._src.ops", "headrace._src.saving.translations"):
        for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
            importlib.import_module(module.name)


@functools.cache
def named_parameters(function: Callable[..., Any], skipped: int) -> tuple[frozenset[str], bool]:
    """The parameters after the first few positional ones, and whether it takes any other name."""
    parameters = inspect.signature(function).parameters.values()
    positional = [p.name for p in parameters if p.kind is p.POSITIONAL_OR_KEYWORD]
    by_name = [p.name for p in parameters if p.kind is p.KEYWORD_ONLY]
    takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters)
    return frozenset(positional[skipped:] + by_name), takes_any


def as_list(result: Any) -> list[Any]:
    """The outputs in what a translation or `apply` gave."""
    if result is None or isinstance(result, Operation):
        return []
    return list(result) if isinstance(result, (list, tuple)) else [result]


def implied_attrs(signature: Signature, inputs: Sequence[Sequence[DType]]) -> dict[str, Any]:
    """The attributes that follow from the dtypes of the tensors at each input."""
    attrs: dict[str, Any] = {}
    for port, types in zip(signature.inputs, inputs, strict=True):
        if port.count_attr:
            attrs[port.count_attr] = len(types)
        if signature.kinds.get(port.type) == "list(type)":
            attrs[port.type] = tuple(types)
        elif port.type in signature.kinds and types:
            attrs.setdefault(port.type, types[0])
    return attrs


def encoded(signature: Signature, attrs: Mapping[str, Any]) -> dict[str, Any]:
    """An AttrValue for each attribute, given or with a default."""
    given = {name: attr_values.encode(signature.kinds[name], x) for name, x in attrs.items()}
    return {**signature.defaults, **given}


def output_dtypes(signature: Signature, stored: Mapping[str, Any]) -> list[DType]:
    numbers = (number for port in signature.outputs for number in signature.types(port, stored))
    return list(map(dtype_or_variant, numbers))


def dtype_or_variant(number: int) -> DType:
    """A dtype that we lack is opaque, so that no op of ours takes it for another."""
    try:
        return tensors.to_dtype(number)
    except tensors.UnsupportedDTypeError:
        return dtypes.variant


def converted_inputs(signature: Signature, inputs: Sequence[Any]) -> list[list[Any]]:
    """The tensors at each input. Python values take the dtypes that the signature implies."""
    ports = signature.inputs
    groups = [list(x) if signature.is_list(p) else [x] for p, x in zip(ports, inputs, strict=True)]
    known = {
        port.type: x.dtype
        for port, group in zip(ports, groups, strict=True)
        for x in group
        if is_tensor(x) and signature.kinds.get(port.type) == "type"
    }

    def tensor(port: op_signatures.Port, value: Any) -> Any:
        if port.is_ref or port.type == "resource":
            return getattr(value, "handle", value)
        dtype = known.get(port.type) if port.type in signature.kinds else port.type
        default = signature.defaults.get(port.type)
        hint = dtype_or_variant(default.type) if default is not None and default.type else None
        return convert(value, None if is_tensor(value) else dtype, port.name, hint)

    return [[tensor(p, x) for x in group] for p, group in zip(ports, groups, strict=True)]


def foreign(op_type: str, /, *inputs: Any, name: str | None = None, **attrs: Any) -> Any:
    """For writers: a node of one of TensorFlow's types, which is written just as it is given."""
    signature = op_signatures.find(op_type)
    assert signature is not None, op_type
    groups = converted_inputs(signature, inputs)
    implied = implied_attrs(signature, [[x.dtype for x in group] for group in groups])
    stored = encoded(signature, implied | attrs)
    outputs = [Spec(dtype, None) for dtype in output_dtypes(signature, stored)]
    flat = [x for group in groups for x in group]
    op = foreign_op(op_type, flat, stored, outputs, "it is only for writing", name)
    return op.outputs[0] if len(op.outputs) == 1 else list(op.outputs) or op


def foreign_op(
    op_type: str,
    inputs: Sequence[Any],
    stored: Mapping[str, Any],
    outputs: Sequence[Spec],
    why: str,
    name: str | None,
    functions: Sequence[Any] = (),
    fails_late: bool = False,
) -> Operation:
    """An op that cannot run here, and that keeps its AttrValues and the FunctionDefs they name.

    A step that needs it is refused, or if it `fails_late`, fails only if the op is reached.
    """

    def refuse(*inputs: Any, **attrs: Any) -> NoReturn:
        raise ValueError(why)

    definition = OpDef(
        op_type,
        "input: list any",
        lambda *inputs, **attrs: outputs,
        refuse,
        compiles=False,
        meant_to_be_fed=True,
        unrunnable="" if fails_late else why,
    )
    return make_op(definition, inputs, name=name, stored=stored, functions=functions)
