"""Named hyperparameters, each of which keeps the type of its first value."""

from __future__ import annotations

import json
import numbers
import re
from collections.abc import Iterator, Mapping
from typing import Any

from headrace._src.core import namespaces

_ASSIGNMENT = re.compile(
    r"""(?P<name>[a-zA-Z][\w.]*) (?:\[\s*(?P<index>\d{1,18})\s*\])? \s*=\s*+
    (?: \[(?P<items>[^\]]*)\] | (?P<item>[^,\[]*) ) (?:$|,\s*)""",
    re.VERBOSE,
)
_FIELDS = {bool: "bool", int: "int64", float: "float", str: "bytes", bytes: "bytes"}
_TRUTHS = {"true": 1, "True": 1, "false": 0, "False": 0}


def _assignments(text: str) -> Iterator[re.Match[str]]:
    position = 0
    while position < len(text):
        if (match := _ASSIGNMENT.match(text, position)) is None:
            rest = text[position:]
            raise ValueError(f"Expected name=value or name=[values], but got {rest!r:.200}.")
        yield match
        position = match.end()


def _parsed(name: str, kind: Any, text: str) -> Any:
    try:
        return bool(int(_TRUTHS.get(text, text))) if kind is bool else kind(text)
    except (ValueError, TypeError):
        problem = f"The hyperparameter {name} is a {kind.__name__}: got {text!r:.200}."
        raise ValueError(problem) from None


def parse_values(values: str, type_map: Mapping[str, Any], ignore_unknown: bool = False) -> Any:
    """A dict of text such as "a=1,b=[2,3],c[0]=4". One with indices gives a dict of its own."""
    found: dict[Any, Any] = {}
    for match in _assignments(values):
        name, index, items, item = match.group("name", "index", "items", "item")
        if name not in type_map and ignore_unknown:
            continue
        if name not in type_map:
            raise ValueError(f"There is no hyperparameter {name:.200}.")
        if items is None:
            value = _parsed(name, type_map[name], item)
        elif index is None:
            value = [_parsed(name, type_map[name], x) for x in re.split("[ ,]", items) if x]
        else:
            raise ValueError(f"{name}[{index}] takes one value, not a list.")
        place, key = (found, name) if index is None else (found.setdefault(name, {}), int(index))
        if not isinstance(place, dict) or key in place:
            raise ValueError(f"{name} is given more than one value in {values!r:.200}.")
        place[key] = value
    return found


def _as_kind(name: str, kind: type, value: Any) -> Any:
    """The value as a `kind`, unless that would change its meaning."""
    if kind is type(None):
        return value
    fits = issubclass(kind, bool) == isinstance(value, bool)
    families: list[Any] = [(str, bytes), numbers.Integral, numbers.Number]
    if not (fits and all(isinstance(value, x) for x in families if issubclass(kind, x))):
        raise ValueError(f"The hyperparameter {name} is a {kind.__name__}: got {value!r:.200}.")
    if kind is str and isinstance(value, bytes):
        return value.decode()
    try:
        return value if isinstance(value, kind) else kind(value)
    except OverflowError:
        raise ValueError(f"The hyperparameter {name} is too large for a {kind.__name__}.") from None


class HParams:
    """Hyperparameters as attributes, which text, dicts and JSON can override."""

    def __init__(self, hparam_def: Any = None, model_structure: Any = None, **kwargs: Any) -> None:
        self._hparam_types: dict[str, tuple[type, bool]] = {}
        """Each one's type, and whether it is a list of those."""
        self._model_structure = model_structure
        if hparam_def is not None and kwargs:
            raise ValueError("Give hparam_def or keywords, but not both.")
        for name, value in (kwargs if hparam_def is None else _stored_values(hparam_def)).items():
            self.add_hparam(name, value)

    def add_hparam(self, name: str, value: Any) -> None:
        """Adds one. A list or a tuple has the type of its first item."""
        if getattr(self, name, None) is not None:
            raise ValueError(f"The name {name} is taken, so no hyperparameter can have it.")
        is_list = isinstance(value, (list, tuple))
        if is_list and not value:
            raise ValueError(
                f"The hyperparameter {name:.200} is an empty list, and so has no type."
            )
        self._hparam_types[name] = type(value[0] if is_list else value), is_list
        setattr(self, name, value)

    def _checked(self, name: str, value: Any) -> Any:
        if name not in self._hparam_types:
            raise KeyError(f"There is no hyperparameter {name!s:.200}.")
        kind, is_list = self._hparam_types[name]
        if is_list != isinstance(value, list):
            needs = "a list" if is_list else "one value"
            raise ValueError(f"The hyperparameter {name} takes {needs}, but got {value!r:.200}.")
        return [_as_kind(name, kind, x) for x in value] if is_list else _as_kind(name, kind, value)

    def set_hparam(self, name: str, value: Any) -> None:
        """Changes one that exists, to a value of its type."""
        setattr(self, name, self._checked(name, value))

    def del_hparam(self, name: str) -> None:
        """Removes one, if it exists."""
        if self._hparam_types.pop(name, None):
            delattr(self, name)

    def parse(self, values: str) -> HParams:
        """Overrides some with text such as "rate=0.1,sizes=[64,32]"."""
        kinds = {name: kind for name, (kind, _) in self._hparam_types.items()}
        return self.override_from_dict(parse_values(values, kinds))

    def override_from_dict(self, values_dict: Mapping[str, Any]) -> HParams:
        for name, value in values_dict.items():
            self.set_hparam(name, value)
        return self

    set_from_map = override_from_dict

    def parse_json(self, values_json: str) -> HParams:
        """Overrides some with a JSON object."""
        try:
            values = json.loads(values_json)
        except json.JSONDecodeError as error:
            raise ValueError(f"The hyperparameters are not JSON: {error}.") from None
        except (RecursionError, ValueError):
            raise ValueError(
                "The hyperparameters are too deep, or have too long a number."
            ) from None
        if not isinstance(values, dict):
            raise ValueError(f"The hyperparameters must be a JSON object: got {values!r:.200}.")
        return self.override_from_dict(values)

    def to_json(self, indent: Any = None, separators: Any = None, sort_keys: bool = False) -> str:
        return json.dumps(self.values(), indent=indent, separators=separators, sort_keys=sort_keys)

    def values(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._hparam_types}

    def get(self, key: str, default: Any = None) -> Any:
        """The value, or if there is none, `default`, which must be of the right type."""
        if key not in self._hparam_types:
            return default
        if default is not None:
            self._checked(key, default)
        return getattr(self, key)

    def set_model_structure(self, model_structure: Any) -> None:
        self._model_structure = model_structure

    def get_model_structure(self) -> Any:
        return self._model_structure

    def to_proto(self, export_scope: Any = None) -> Any:
        """An HParamDef of the values, which must be numbers, bools or text."""
        proto = namespaces.deferred("formats.hparams:HParamDef")()
        for name, (kind, is_list) in self._hparam_types.items():
            if kind not in _FIELDS:
                raise ValueError(
                    f"The hyperparameter {name} is a {kind.__name__}: no proto can be."
                )
            given = getattr(self, name) if is_list else [getattr(self, name)]
            items = [x.encode() if isinstance(x, str) else x for x in given]
            if is_list:
                getattr(proto.hparam[name], f"{_FIELDS[kind]}_list").value.extend(items)
            else:
                setattr(proto.hparam[name], f"{_FIELDS[kind]}_value", items[0])
        return proto

    @staticmethod
    def from_proto(hparam_def: Any, import_scope: Any = None) -> HParams:
        return HParams(hparam_def)

    def __contains__(self, key: str) -> bool:
        return key in self._hparam_types

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in self.values().items())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({sorted(self.values().items())})"


def _stored_values(proto: Any) -> dict[str, Any]:
    def plain(x: Any) -> Any:
        if hasattr(x, "value"):
            return list(map(plain, x.value))
        return x.decode() if isinstance(x, bytes) else x

    def value(name: str, x: Any) -> Any:
        if (kind := x.WhichOneof("kind")) is None:
            raise ValueError(f"The hyperparameter {name:.200} has no value.")
        try:
            return plain(getattr(x, kind))
        except UnicodeDecodeError:
            raise ValueError(f"The hyperparameter {name:.200} is not UTF-8 text.") from None

    return {name: value(name, x) for name, x in proto.hparam.items()}
