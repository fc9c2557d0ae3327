"""The bodies of predict, classify and regress requests."""

from __future__ import annotations

import re
from collections.abc import Container, Mapping
from typing import Any

import msgspec
import numpy as np

from headrace._src.formats.serving_apis import Input
from headrace._src.serving.protocols import json_tensors, json_text
from headrace._src.serving.servables import invalid
from headrace._src.serving.signatures import Port, Signature

Fields = Mapping[str, msgspec.Raw]

_NAME = msgspec.json.Decoder(str)
_ROWS = msgspec.json.Decoder(list[dict[str, msgspec.Raw]])
_EMPTY_LIST = re.compile(rb"\[\s*\]")
_BINARY = rb'\{\s*"b64"\s*:\s*"[^"]*+"\s*\}'
_NAMED_INPUTS = re.compile(rb"(?!%b)\{" % _BINARY)
_NAMED_ROWS = re.compile(rb"\[\s*+" + _NAMED_INPUTS.pattern)


def signature_name(request: Fields) -> str:
    if "signature_name" not in request:
        return ""
    text = bytes(request["signature_name"])
    return json_text.decode(_NAME, text, "'signature_name' must be a string")


def read_inputs(request: Fields, signature: Signature) -> dict[str, np.ndarray]:
    ports = signature.inputs
    if "instances" in request:
        if "inputs" in request:
            raise invalid("Only one of 'instances' or 'inputs' must be specified.")
        texts = _from_rows(bytes(request["instances"]), ports)
    elif "inputs" in request:
        texts = _from_columns(bytes(request["inputs"]), ports, signature.defaults)
    else:
        raise invalid("Missing 'inputs' or 'instances' key.")
    return {name: json_tensors.read(text, ports[name].dtype, name) for name, text in texts.items()}


def _from_rows(text: bytes, names: Mapping[str, Port]) -> dict[str, bytes]:
    if not text.startswith(b"["):
        raise invalid("Expecting 'instances' to be a list.")
    if _EMPTY_LIST.match(text):
        raise invalid("No values in 'instances' list.")
    if not _NAMED_ROWS.match(text):
        return {_only(names, "'instances' is a plain list"): text}
    json_text.check_size(text, b"{:")
    rows = json_text.decode(_ROWS, text, "If one instance is an object, then all must be")
    for number, row in enumerate(rows):
        if row.keys() != names.keys():
            raise invalid(f"Instance {number} must have the keys {sorted(names)}, not {[*row]}.")
    return {name: b"[%b]" % b",".join([row[name] for row in rows]) for name in names}


def _from_columns(
    text: bytes, names: Mapping[str, Port], defaults: Container[str]
) -> dict[str, bytes]:
    if not _NAMED_INPUTS.match(text):
        return {_only(names, "'inputs' is a plain value or list"): text}
    columns = json_text.fields(text, "'inputs'")
    for name in names:
        if name not in columns and name not in defaults:
            raise invalid(f"Missing named input: {name} in 'inputs' object.")
    return {name: bytes(columns[name]) for name in names if name in columns}


def _only(names: Mapping[str, Port], problem: str) -> str:
    if len(names) != 1:
        raise invalid(f"{problem}, but the signature's inputs are {sorted(names)}. Use objects.")
    return next(iter(names))


def read_examples(request: Fields) -> Any:
    """The Input message of a classify or regress request."""
    if "examples" not in request:
        raise invalid("When method is classify or regress, key 'examples' is expected.")
    examples = json_text.values(bytes(request["examples"]))
    if type(examples) is not list or not examples:
        raise invalid("'examples' must be a list that is not empty.")
    message = Input()
    listed = message.example_list
    if "context" in request:
        listed = message.example_list_with_context
        _fill_example(listed.context, json_text.values(bytes(request["context"])))
    for example in examples:
        _fill_example(listed.examples.add(), example)
    return message


def _fill_example(example: Any, features: Any) -> None:
    if type(features) is not dict:
        raise invalid("An example or a context must be a JSON object.")
    for name, value in features.items():
        _fill_feature(example.features.feature[name], name, value)


def _fill_feature(feature: Any, name: str, value: Any) -> None:
    items = value if type(value) is list else [value]
    kinds = set(map(type, items))
    if not kinds:
        return
    if kinds == {float}:
        feature.float_list.value.extend(items)
    elif kinds <= {int, bool}:
        if min(items) < -(1 << 63) or max(items) >= 1 << 63:
            raise invalid(f"The feature {name!r} has an integer that does not fit in int64.")
        feature.int64_list.value.extend(map(int, items))
    elif None not in (strings := [json_text.as_bytes(item) for item in items]):
        feature.bytes_list.value.extend(strings)
    else:
        raise invalid(
            f"The feature {name!r} must hold only integers and booleans, only numbers with a "
            "point or an exponent, or only strings."
        )
