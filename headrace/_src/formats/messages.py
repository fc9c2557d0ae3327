"""Message classes for the files in protos/.

They live in a pool of their own, so TensorFlow or TensorBoard can define the same names beside us.
"""

from __future__ import annotations

import functools
from importlib import resources
from typing import Any

from google.protobuf import descriptor_pool, message_factory

from headrace._src.core import locks
from headrace._src.formats import proto_parser

_POOL = descriptor_pool.DescriptorPool()
_lock = locks.new_lock()
"""Two threads may be importing modules that need the same file."""


def load(filename: str, module_name: str) -> dict[str, Any]:
    """The message classes of one file, by name. Pickles will look for them in `module_name`."""
    with _lock:
        descriptors = _file_descriptor(filename).message_types_by_name
        return {name: _message_class(item, module_name) for name, item in descriptors.items()}


@functools.cache
def _file_descriptor(filename: str) -> Any:
    text = (resources.files(__package__) / "protos" / filename).read_text("utf-8")
    file = proto_parser.parse(filename, text)
    for dependency in file.dependency:
        _file_descriptor(dependency)
    _POOL.Add(file)
    return _POOL.FindFileByName(filename)


def _message_class(descriptor: Any, module_name: str) -> Any:
    message_class = message_factory.GetMessageClass(descriptor)
    message_class.__module__ = module_name
    for nested in descriptor.nested_types:
        setattr(message_class, nested.name, _message_class(nested, module_name))
    return message_class
