"""The objects that a SavedModel keeps: those of a checkpoint, and all their functions."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass
from typing import Any, TypeGuard

from headrace._src.core import nest
from headrace._src.frontend.function import Function, function
from headrace._src.frontend.module import Module
from headrace._src.frontend.tracking import AutoTrackable, Trackable
from headrace._src.graph.operand import unwrapped
from headrace._src.library.resources import TrackableResource
from headrace._src.saving.checkpoints import containers, object_graph
from headrace._src.saving.checkpoints.object_graph import Node
from headrace._src.saving.objects import signatures, states, traces
from headrace._src.saving.objects.restored import SignatureMap
from headrace._src.saving.objects.signatures import as_function

_MODULE_NAMES = frozenset(dir(Module))


@dataclass(eq=False)
class Creator:
    """Stands for the function that makes a resource."""

    resource: TrackableResource


def is_resource(value: Any) -> TypeGuard[TrackableResource]:
    return isinstance(value, TrackableResource) and value.resource_handle is not None


class View:
    def __init__(self, root: Any, given_signatures: Any) -> None:
        self._root = root
        self._methods: dict[int, dict[str, Any]] = {}
        # Tracing may make variables, so everything is traced before anything is listed.
        object_graph.traverse(root, self._children)
        self.signatures = signatures.chosen(given_signatures, self._children(root))
        self.nodes: list[Node] = object_graph.traverse(root, self._with_signatures)
        for node in self.nodes:
            # TensorFlow cannot load a slot without Keras 2, but any loader takes a child.
            for slot in node.slots:
                name = f".OPTIMIZER_SLOT/{slot.original_variable_node_id}/{slot.slot_name}"
                node.children[name] = slot.slot_variable_node_id

    def _with_signatures(self, value: Any) -> dict[str, Any]:
        found = self._children(value)
        return found | {signatures.ATTRIBUTE: self.signatures} if value is self._root else found

    def _children(self, value: Any) -> dict[str, Any]:
        value = containers.plain(value)
        if isinstance(value, SignatureMap):
            return dict(value)
        if not isinstance(value, (Trackable, list, tuple, dict)):
            return {}
        functions = {name: x for name, x in _members(value).items() if _has_function(x)}
        for each in map(as_function, functions.values()):
            if isinstance(each, Function):
                traces.concrete_functions(each)
        found = containers.children(value, "savedmodel") | functions
        found = {name: as_function(x) or unwrapped(x) for name, x in found.items()}
        return found | self._resource_methods(value) if is_resource(value) else found

    def _resource_methods(self, resource: TrackableResource) -> dict[str, Any]:
        def initialize() -> int:
            resource._initialize()
            return states.DONE

        if id(resource) not in self._methods:
            initializer = function(initialize, autograph=False)
            self._methods[id(resource)] = {
                "_create_resource": Creator(resource),
                "_initialize": initializer,
            }
        return self._methods[id(resource)]


def _members(value: Any) -> dict[str, Any]:
    """All that could be a function, by name."""
    if isinstance(value, dict):
        return {key: item for key, item in value.items() if isinstance(key, str)}
    if isinstance(value, (list, tuple)):
        return {str(position): item for position, item in enumerate(value)}
    found = {}
    for name in dir(value) if isinstance(value, AutoTrackable) else ():
        if name not in _MODULE_NAMES and not name.startswith("_self_"):
            with contextlib.suppress(Exception):  # A property may fail for any reason.
                found[name] = getattr(value, name)
    return found


def _has_function(value: Any) -> bool:
    """A checkpoint has lists and dicts whatever is in them, but not a tuple of functions."""
    if isinstance(value, tuple):
        return any(map(as_function, nest.leaves(value)))
    return as_function(value) is not None
