"""`tf.saved_model.load`. Nothing in a model is imported or evaluated: its names are only names."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property, partial
from typing import Any

from headrace._src.core import confinement, errors
from headrace._src.core.tracebacks import is_accident
from headrace._src.formats import files, message_files, tensors
from headrace._src.formats.checkpoints import locations
from headrace._src.formats.growth import Growth
from headrace._src.frontend.tracking import VARIABLE_VALUE, Trackable
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import constant_of, convert
from headrace._src.graph.default_graph import outside_functions
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.registry import Spec
from headrace._src.graph.scopes import GraphKeys, add_to_collection, init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.resources import Asset
from headrace._src.ops import sources
from headrace._src.saving.checkpoints import saveables
from headrace._src.saving.checkpoints.saveables import Saveable
from headrace._src.saving.importing.library import stored_sizes
from headrace._src.saving.objects import checks, load_v1, parameters, restored
from headrace._src.saving.objects.functions import FlatFunction, Keywords, RestoredFunction
from headrace._src.saving.objects.options import LoadOptions
from headrace._src.saving.objects.restored import LoadedObject, LoadedResource, SignatureMap
from headrace._src.saving.objects.saved_traces import SavedTraces, short_name
from headrace._src.saving.objects.saved_values import SavedValues
from headrace._src.saving.saved_models import folders

_RESOURCE_METHODS = ("_create_resource", "_initialize", "_destroy_resource")


def load(export_dir: Any, tags: Any = None, options: LoadOptions | None = None) -> Any:
    """The object that a SavedModel holds, with its variables, functions and `signatures`.

    In a graph, run the initializers of the variables and the tables before using it.
    """
    options = options or LoadOptions()
    meta = _meta_graph(folders.read_saved_model(export_dir), tags)
    folder = files.as_path(export_dir)
    folder = folder if "://" in folder else os.path.abspath(folder)
    with init_scope(), confinement.forbidding():
        if meta.HasField("object_graph_def"):
            root = _Loader(meta, folder, options).load()
        else:
            root = load_v1.load(meta, folder, options)
    for name in ("tensorflow_version", "tensorflow_git_version"):
        if isinstance(root, LoadedObject):
            vars(root).setdefault(name, getattr(meta.meta_info_def, name))
    return root


def _meta_graph(model: Any, tags: Any) -> Any:
    try:
        return folders.find_meta_graph(model, tags)
    except RuntimeError as error:
        is_tf2 = model.meta_graphs[0].HasField("object_graph_def")
        raise (ValueError(*error.args) if is_tf2 else error) from None


class _Loader:
    def __init__(self, meta: Any, folder: str, options: LoadOptions) -> None:
        self._meta, self._folder, self._options = meta, folder, options
        self._nodes = meta.object_graph_def.nodes
        self._root = outside_functions()
        self._path = folders.model_file(folder) or folder
        self._traces = SavedTraces(meta, self._path, self._captured)
        self._objects: dict[int, Any] = {}
        self._values: SavedValues | None = None
        self._prefix = folders.variables_prefix(folder)
        self._creating: set[int] = set()
        self._growth = Growth(stored_sizes(meta.graph_def))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with message_files.blaming(self._path, "has a malformed object graph", ValueError):
            try:
                yield
            except (AttributeError, LookupError, TypeError, ValueError) as error:
                if isinstance(error, ValueError) and not is_accident(error):
                    raise
                raise ValueError("a part of it is not of the kind that it must be") from error

    def load(self) -> Any:
        with self._reading():
            checks.check(self._meta)
        if not self._options.experimental_skip_checkpoint:
            reader = locations.open_reader(self._prefix)
            self._values = SavedValues(reader, self._meta.object_graph_def)
        # Functions are made only if they are children, and constants only if they are used.
        late = (*checks.FUNCTIONS, "constant", "captured_tensor")
        numbers = [n for n, node in enumerate(self._nodes) if node.WhichOneof("kind") not in late]
        for number in numbers:
            self._add_children(self._object(number), self._nodes[number])
        if self._nodes[0].WhichOneof("kind") in checks.FUNCTIONS:
            children = {x.local_name: x.node_id for x in self._nodes[0].children}
            if "signatures" in children:
                self._object(0).signatures = self._object(children["signatures"])
        self._add_slots()
        resources = [x for x in self._objects.values() if isinstance(x, LoadedResource)]
        for resource in resources:
            _attempt(resource, partial(getattr, resource, "resource_handle"))
        self._restore(numbers)
        with message_files.blaming(self._path, "has a bad initializer", TypeError):
            for resource in resources:
                _attempt(resource, resource._initialize)
        if self._options.experimental_load_function_aliases:
            self._object(0).function_aliases = self._aliases()
        return self._object(0)

    # Making objects

    def _object(self, number: int) -> Any:
        if number not in self._objects:
            with self._reading(), self._root.as_default(), init_scope():
                self._objects[number] = self._make(number, self._nodes[number])
        return self._objects[number]

    def _make(self, number: int, node: Any) -> Any:
        if node.registered_saver:
            problem = f"Cannot load an object that the saver {node.registered_saver!r} wrote."
            raise errors.UnimplementedError(None, None, problem)
        match node.WhichOneof("kind"):
            case "variable":
                return self._variable(number, node.variable)
            case "asset":
                return self._asset(self._meta.asset_file_def[node.asset.asset_file_def_index])
            case "constant":
                return self._constant(node.constant.operation)
            case "function":
                return self._function(node.function)
            case "bare_concrete_function":
                return self._bare_function(node.bare_concrete_function)
            case "resource":
                return self._resource(number, node)
        return self._user_object(node, LoadedObject)

    def _variable(self, number: int, proto: Any) -> Variable:
        spec = Spec(tensors.to_dtype(proto.dtype), tensors.to_shape(proto.shape))

        def initial() -> Tensor:
            if (key := self._keys(number).get(VARIABLE_VALUE)) is None:
                return sources.placeholder(spec.dtype, name="not_in_the_checkpoint")
            return saveables.read_tensors(os.fsencode(self._prefix), [(key, "", spec.dtype)])[0]

        variable = restored.new_variable(proto.name, spec, proto.trainable, initial)
        variable.synchronization = VariableSynchronization(proto.synchronization)
        variable.aggregation = VariableAggregation(proto.aggregation)
        return variable

    def _asset(self, proto: Any) -> Asset:
        asset = Asset(folders.asset_path(self._folder, proto.filename))
        if not executing_eagerly():
            add_to_collection(GraphKeys.ASSET_FILEPATHS, asset.asset_path)
        return asset

    @cached_property
    def _constants(self) -> dict[str, Any]:
        return {
            x.name: x.attr["value"].tensor for x in self._meta.graph_def.node if x.op == "Const"
        }

    def _constant(self, name: str) -> Tensor:
        return constant_of(self._growth.add(tensors.to_array(self._constants[name])))

    def _function(self, proto: Any) -> RestoredFunction:
        names, declared = proto.concrete_functions, parameters.from_proto(proto.function_spec)

        def make_traces() -> list[FlatFunction]:
            with self._reading():
                return [self._traces.function(name, declared) for name in names]

        return RestoredFunction(
            short_name(names[0]) if names else "function", declared, make_traces
        )

    def _bare_function(self, proto: Any) -> FlatFunction:
        keywords = Keywords(list(proto.argument_keywords), proto.allowed_positional_arguments)
        declared = parameters.from_proto(proto.function_spec)
        return self._traces.function(proto.concrete_function_name, declared, keywords)

    def _only_trace(self, number: int) -> FlatFunction:
        names = checks.trace_names(self._nodes[number])
        if len(names) != 1:
            raise ValueError(f"node {number} must be a function with one trace")
        return self._traces.function(names[0], parameters.Parameters())

    def _user_object(self, node: Any, base: type) -> Any:
        plain = {restored.LIST: list, restored.TUPLE: list, restored.DICT: dict}
        if kind := {**plain, restored.SIGNATURES: SignatureMap}.get(node.user_object.identifier):
            return kind()
        is_callable = any(child.local_name == "__call__" for child in node.children)
        states = dict(node.saveable_objects)
        if len(states) > 1:
            problem = f"Cannot load an object that has several states: {sorted(states)}."
            raise errors.UnimplementedError(None, None, problem)
        made = restored.object_class(base, is_callable, bool(states))()
        for name, functions in states.items():
            made._LEGACY_SAVEABLE_NAME = "" if name == restored.OWN_TENSORS else name
            made._self_save = self._only_trace(functions.save_function)
            made._self_restore = self._only_trace(functions.restore_function)
        return made

    def _resource(self, number: int, node: Any) -> LoadedResource:
        methods = {x.local_name: x.node_id for x in node.children}
        creators = methods.get("_create_resource")
        names = [] if creators is None else checks.trace_names(self._nodes[creators])
        if not names:
            raise ValueError(f"nothing creates the resource of node {number}")
        resource = self._user_object(node, LoadedResource)
        resource._self_create = partial(self._create_resource, number, names[0])
        if "_initialize" in methods:
            resource._self_initialize = self._only_trace(methods["_initialize"])
        return resource

    def _create_resource(self, number: int, name: str) -> Tensor:
        with self._reading():
            if number in self._creating or len(self._creating) > checks.MAX_NESTING:
                raise ValueError(f"the resource of node {number} is needed to create itself")
        self._creating.add(number)
        try:
            return self._traces.create_resource(name)
        finally:
            self._creating.remove(number)

    def _captured(self, number: int) -> Tensor:
        value = self._object(number)
        if isinstance(value, LoadedResource):
            return value.resource_handle
        return value.handle if isinstance(value, Variable) else convert(value)

    # Joining them

    def _add_children(self, owner: Any, node: Any) -> None:
        for reference in node.children:
            name = reference.local_name
            if isinstance(owner, LoadedResource) and name in _RESOURCE_METHODS:
                continue
            child = self._object(reference.node_id)
            if isinstance(owner, dict):
                owner[name] = child
            elif isinstance(owner, SignatureMap):
                owner._functions[name] = child
            elif isinstance(owner, Trackable):
                restored.attach(owner, name, child)
            elif (index := checks.index_of(name)) is not None:
                owner += [None] * (index + 1 - len(owner))
                owner[index] = child

    def _add_slots(self) -> None:
        slots = [(n, slot) for n, node in enumerate(self._nodes) for slot in node.slot_variables]
        for number, slot in (*slots, *(self._values.slots() if self._values else ())):
            optimizer = self._object(number)
            variable = self._object(slot.original_variable_node_id)
            value = self._object(slot.slot_variable_node_id)
            if isinstance(optimizer, LoadedObject) and isinstance(variable, Variable):
                restored.add_slot(optimizer, variable, slot.slot_name, value)

    def _aliases(self) -> dict[str, Any]:
        names: dict[str, set[str]] = {}
        for name, alias in self._meta.meta_info_def.function_aliases.items():
            if name in self._meta.object_graph_def.concrete_functions:
                names.setdefault(alias, set()).add(name)
        return {alias: self._aliased(names[alias]) for alias in sorted(names)}

    def _aliased(self, names: set[str]) -> Any:
        """The function that has just these traces, or else a list of them."""
        for number, node in enumerate(self._nodes):
            if set(node.function.concrete_functions) == names:
                return self._object(number)
        with self._reading():
            return [self._traces.function(x, parameters.Parameters()) for x in sorted(names)]

    # Their values

    def _keys(self, number: int) -> dict[str, str]:
        return self._values.keys(number) if self._values else {}

    def _restore(self, numbers: Iterable[int]) -> None:
        if self._values is None:
            return
        with self._reading():
            found = [x for x in map(self._saveable, numbers) if x is not None]
        if executing_eagerly():
            with message_files.blaming(
                self._path, f"does not fit {self._prefix}", TypeError, ValueError
            ):
                saveables.restore_now(self._values.reader, found)
        elif others := [x for x in found if x.handle is None]:
            restored.run_with_tables(saveables.restore_ops(os.fsencode(self._prefix), others))

    def _saveable(self, number: int) -> Saveable | None:
        owner = self._objects[number]
        if isinstance(owner, Variable):
            keys = {name: x for name, x in self._keys(number).items() if name == VARIABLE_VALUE}
        elif hasattr(owner, "_self_restore") and not getattr(owner, "_self_fault", ""):
            keys = owner._keys_among(self._keys(number))
        else:
            return None
        if not (keys or self._options.allow_partial_checkpoint):
            name = owner.name if isinstance(owner, Variable) else f"node {number}"
            raise AssertionError(f"The checkpoint {self._prefix} has no value for {name}.")
        return Saveable(owner, keys) if keys else None


def _attempt(resource: LoadedResource, step: Any) -> None:
    """A resource that needs ops which we lack fails only the functions that use it.

    It is still initialised, since one may be there only to fill the tables of a TF1 model.
    """
    try:
        result = step()
    except errors.UnimplementedError as error:
        return resource._disable(error.message)
    if not getattr(result, "is_handle", False):
        restored.run_with_tables(result)
