"""A saved function's parameters, which a file keeps as a FunctionSpec."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from inspect import Parameter
from typing import Any, NamedTuple

from headrace._src.formats.meta_graph import FunctionSpec
from headrace._src.saving.objects import structures

Arguments = dict[str | int, Any]
"""By name, or by position where there is no name."""

_LOST_DEFAULT = "<a default that could not be saved>"


class Parameters(NamedTuple):
    """Unlike those of an `inspect.Signature`, their names may be any text."""

    positional: Sequence[str] = ()
    keyword_only: Sequence[str] = ()
    defaults: Mapping[str, Any] = {}
    more_positional: str | None = None
    more_keywords: str | None = None
    input_signature: tuple[Any, ...] | None = None

    def bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Arguments:
        """The arguments, in the order that a FunctionDef takes their tensors in."""
        names = [*self.positional, *range(len(self.positional), len(args))]
        arguments: Arguments = dict(zip(names, args, strict=False))
        for name in sorted(kwargs):
            if name in arguments:
                raise TypeError(f"there are two values for the argument {name!r}")
            arguments[name] = kwargs[name]
        return arguments

    def signature(self) -> inspect.Signature:
        groups = {
            Parameter.POSITIONAL_OR_KEYWORD: self.positional,
            Parameter.VAR_POSITIONAL: [self.more_positional],
            Parameter.KEYWORD_ONLY: self.keyword_only,
            Parameter.VAR_KEYWORD: [self.more_keywords],
        }
        named = [(name, kind) for kind, names in groups.items() for name in names if name]
        try:
            return inspect.Signature(
                [Parameter(*x, default=self.defaults.get(x[0], Parameter.empty)) for x in named]
            )
        except ValueError:
            return inspect.signature(lambda *args, **kwargs: None)

    def to_proto(self) -> Any:
        defaults = {name: _savable(value) for name, value in self.defaults.items()}
        arguments = inspect.FullArgSpec(
            list(self.positional),
            self.more_positional,
            self.more_keywords,
            tuple(defaults[name] for name in self.positional if name in defaults) or None,
            list(self.keyword_only),
            {name: defaults[name] for name in self.keyword_only if name in defaults} or None,
            {},
        )
        return FunctionSpec(
            fullargspec=structures.encode(arguments),
            input_signature=structures.encode(self.input_signature),
        )


def _savable(default: Any) -> Any:
    """No trace that used such a default is saved, so a call that leaves it out fits none."""
    try:
        structures.encode(default)
    except structures.UnsavableError:
        return _LOST_DEFAULT
    return default


def from_signature(signature: inspect.Signature, input_signature: Any = None) -> Parameters:
    def names(*kinds: Any) -> list[str]:
        return [name for name, each in signature.parameters.items() if each.kind in kinds]

    return Parameters(
        names(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD),
        names(Parameter.KEYWORD_ONLY),
        {x.name: x.default for x in signature.parameters.values() if x.default is not x.empty},
        next(iter(names(Parameter.VAR_POSITIONAL)), None),
        next(iter(names(Parameter.VAR_KEYWORD)), None),
        input_signature,
    )


def from_proto(proto: Any) -> Parameters:
    """Raises ValueError or TypeError for one that is malformed."""
    pairs = proto.fullargspec.named_tuple_value.values
    fields = {x.key: structures.decode(x.value) for x in pairs if x.key != "annotations"}
    positional, keyword_only = (list(fields.get(key) or ()) for key in ("args", "kwonlyargs"))
    more = fields.get("varargs"), fields.get("varkw")
    if not all(isinstance(x, str) for x in (*positional, *keyword_only, *filter(None, more))):
        raise ValueError("a parameter's name is not text")
    positional = positional[proto.is_method :]
    defaults = dict(zip(positional[::-1], (fields.get("defaults") or ())[::-1], strict=False))
    defaults.update(fields.get("kwonlydefaults") or {})
    declared = structures.decode(proto.input_signature)
    return Parameters(
        positional, keyword_only, defaults, *more, None if declared is None else tuple(declared)
    )
