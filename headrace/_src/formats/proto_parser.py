"""Reads a .proto file into a descriptor, so that installing needs no protoc.

It knows the part of proto3 that TensorFlow's formats use: imports, nested messages and enums,
and plain, repeated, map and oneof fields.
"""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from typing import Any

from google.protobuf.descriptor_pb2 import FieldDescriptorProto as Field, FileDescriptorProto

_SCALARS = {name.removeprefix("TYPE_").lower(): number for name, number in Field.Type.items()}


class _Tokens:
    def __init__(self, filename: str, text: str) -> None:
        self._filename = filename
        self.left = deque(re.findall(r'"[^"]*"|[\w.-]+|\S', re.sub(r"//.*", "", text)))

    def take(self, expected: str | None = None) -> str:
        token = self.left.popleft() if self.left else None
        if token is None or expected not in (None, token):
            raise self.error(expected or "more", token or "the end")
        return token

    def take_number(self) -> int:
        """The `= 3;` that ends a field or an enum's value."""
        self.take("=")
        number = int(self.take())
        self.take(";")
        return number

    def block(self) -> Iterator[str]:
        """The first token of each statement between braces."""
        self.take("{")
        return iter(self.take, "}")

    def error(self, expected: str, found: str) -> ValueError:
        return ValueError(f"{self._filename}: expected {expected}, but found {found}.")


def parse(filename: str, text: str) -> Any:
    """The FileDescriptorProto of `text`. Type names stay as written: a pool resolves them."""
    file = FileDescriptorProto(name=filename)
    tokens = _Tokens(filename, text)
    while tokens.left:
        match tokens.take():
            case "message":
                _parse_message(tokens, file.message_type.add())
            case "enum":
                _parse_enum(tokens, file.enum_type.add())
            case "syntax":
                tokens.take("=")
                file.syntax = tokens.take('"proto3"').strip('"')
                tokens.take(";")
            case "package":
                file.package = tokens.take()
                tokens.take(";")
            case "import":
                file.dependency.append(tokens.take().strip('"'))
                tokens.take(";")
            case other:
                raise tokens.error("a definition", other)
    return file


def _parse_enum(tokens: _Tokens, enum: Any) -> None:
    enum.name = tokens.take()
    for name in tokens.block():
        enum.value.add(name=name, number=tokens.take_number())


def _parse_message(tokens: _Tokens, message: Any) -> None:
    message.name = tokens.take()
    for word in tokens.block():
        match word:
            case "message":
                _parse_message(tokens, message.nested_type.add())
            case "enum":
                _parse_enum(tokens, message.enum_type.add())
            case "oneof":
                _parse_oneof(tokens, message)
            case "map":
                _parse_map(tokens, message)
            case "repeated":
                _parse_field(tokens, message, tokens.take()).label = Field.LABEL_REPEATED
            case _:
                _parse_field(tokens, message, word)


def _parse_oneof(tokens: _Tokens, message: Any) -> None:
    index = len(message.oneof_decl)
    message.oneof_decl.add(name=tokens.take())
    for type_name in tokens.block():
        _parse_field(tokens, message, type_name).oneof_index = index


def _parse_map(tokens: _Tokens, message: Any) -> None:
    """A map is a repeated message of a key and a value."""
    _, key, _, value, _ = map(tokens.take, ("<", None, ",", None, ">"))
    name = tokens.take()
    entry = message.nested_type.add(name=name.title().replace("_", "") + "Entry")
    entry.options.map_entry = True
    _add_field(entry, key, "key", 1)
    _add_field(entry, value, "value", 2)
    _add_field(message, entry.name, name, tokens.take_number()).label = Field.LABEL_REPEATED


def _parse_field(tokens: _Tokens, message: Any, type_name: str) -> Any:
    return _add_field(message, type_name, tokens.take(), tokens.take_number())


def _add_field(message: Any, type_name: str, name: str, number: int) -> Any:
    kind = {"type": _SCALARS[type_name]} if type_name in _SCALARS else {"type_name": type_name}
    return message.field.add(name=name, number=number, label=Field.LABEL_OPTIONAL, **kind)
