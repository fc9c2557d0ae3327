"""A TF1 SavedModel as an object. Each of its functions is a part of the model's graph."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

from headrace._src.formats import files, message_files
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import apply
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation, variable_behind
from headrace._src.graph.registry import Effect
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.library.resources import Asset, TrackableResource
from headrace._src.ops import grouping, sources
from headrace._src.ops.lookup import access, creation
from headrace._src.saving.meta_import import ImportedMeta
from headrace._src.saving.objects import restored, structures
from headrace._src.saving.objects.functions import FlatFunction
from headrace._src.saving.objects.options import LoadOptions
from headrace._src.saving.objects.wrapping import Pruner
from headrace._src.saving.saved_models import constants, folders

_TRAIN_OP_SIGNATURE_KEY = "__saved_model_train_op"


class _Table(TrackableResource):
    def __init__(self, op: Operation) -> None:
        super().__init__()
        self._op = op
        self.initialize: Any = None
        """One op fills all of a model's tables, so only one of them has this."""

    def _create_resource(self) -> Tensor:
        reserved_keys = (x.spec.constant for x in self._op.inputs)
        return creation.new_table(self._op.definition, *reserved_keys, **self._op.attrs)

    def _initialize(self) -> Any:
        return self.initialize and self.initialize()


class _MutableTable(_Table):
    _LEGACY_SAVEABLE_NAME = "table"

    def _serialize_to_tensors(self) -> dict[str, Any]:
        types = {"Tkeys": self._op.attrs["key_dtype"], "Tvalues": self._op.attrs["value_dtype"]}
        contents = apply(access.EXPORT, self.resource_handle, **types)
        return dict(zip(restored.TABLE_ENDINGS, contents, strict=True))

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        contents = map(restored_tensors.get, restored.TABLE_ENDINGS)
        return apply(access.IMPORT, self.resource_handle, *contents)


def load(meta: Any, folder: str, options: LoadOptions) -> restored.LoadedObject:
    path = folders.model_file(folder) or folder
    with message_files.blaming(path, "has a bad graph", KeyError, TypeError, ValueError):
        model = _Model(meta)
        signatures, initializer = dict(model.signatures()), model.initializer()
    root: Any = restored.LoadedObject()
    root.graph, root.prune = model.graph, model.pruner.prune
    root.variables = [x for x in model.state.values() if isinstance(x, Variable)]
    root._tables = [x for x in model.state.values() if isinstance(x, _Table)]
    names = [x.filename for x in folders.asset_files(meta)]
    root.asset_paths = [Asset(folders.asset_path(folder, name)) for name in names]
    root.signatures = restored.SignatureMap(signatures)
    if not options.experimental_skip_checkpoint:
        with message_files.blaming(path, "has a bad saver", TypeError):
            model.restore(folders.variables_prefix(folder), root.variables)
    if initializer:
        initialize = partial(initializer, *root.asset_paths)
        with (
            model.after_restoring(),
            message_files.blaming(path, "has a bad initializer", TypeError),
        ):
            restored.run_with_tables(initialize())
        for table in root._tables[:1]:
            table.initialize = initialize
    return root


class _Model:
    def __init__(self, meta: Any) -> None:
        self._meta, self.graph = meta, Graph()
        with self.graph.as_default():
            self._imported = ImportedMeta(meta, clear_devices=True)
            self._saver = self._imported.saver()
        listed = {variable_behind(x.handle): x for x in self._imported.variables.values()}
        ops = [op for op in self.graph.get_operations() if op.definition.effect is Effect.VARIABLE]
        self.state = {op: _stand_in(op, listed.get(op)) for op in ops}
        """The variable or the table that takes the place of each of the graph's."""
        self._handles = {op: _handle(value) for op, value in self.state.items()}
        self._restores: list[Operation] = []
        self.pruner = Pruner(self.graph, self._outside)

    def _outside(self, op: Operation) -> Tensor | None:
        return self._handles.get(op)

    def restore(self, prefix: str, variables: list[Variable]) -> None:
        # A model with no variables may still have a saver, and no checkpoint for it.
        has_values = self._imported.variables or files.glob(f"{files.escape(prefix)}*")
        if self._saver is None or not has_values:
            return
        names: Any = self._saver.saver_def
        restore = self.pruner.prune(names.filename_tensor_name, names.restore_op_name, "restore")
        op = restore(os.fsencode(prefix))
        if not executing_eagerly():
            self._restores.append(op)
            for variable in variables:
                variable.initializer = op

    def after_restoring(self) -> Any:
        graph = self._restores[0].graph if self._restores else Graph()
        return graph.control_dependencies(self._restores)

    def initializer(self) -> FlatFunction | None:
        """It takes the paths of the assets. A model that names no op has its tables filled."""
        name = folders.init_op_name(self._meta)
        if not (ops := name or self.graph.get_collection(GraphKeys.TABLE_INITIALIZERS)):
            return None
        if name is None:
            with self.graph.as_default():
                name = grouping.group(ops).name
        paths = [x.tensor_info.name for x in folders.asset_files(self._meta)]
        return self.pruner.deferred(paths, name, "initializer")

    def signatures(self) -> Iterator[tuple[str, FlatFunction]]:
        for key, signature in sorted(self._meta.signature_def.items()):
            if key not in (constants.INIT_OP_SIGNATURE_KEY, _TRAIN_OP_SIGNATURE_KEY):
                yield key, self._signature(key, signature)

    def _signature(self, key: str, signature: Any) -> FlatFunction:
        names = dict(pair for item in signature.inputs.items() for pair in _dense_parts(*item))
        feeds = {key: self.graph.get_tensor_by_name(name) for key, name in names.items()}
        specs = {key: structures.spec_of(x, key) for key, x in feeds.items()}
        return self.pruner.deferred(feeds, dict(signature.outputs), key, ((), specs))


def _stand_in(op: Operation, listed: Variable | None) -> Variable | _Table:
    if op.definition.new_state is not None:
        return (_Table if op.definition is creation.STATIC else _MutableTable)(op)
    spec = op.outputs[0].spec.content
    initial = partial(sources.placeholder, spec.dtype, name="restored")
    return restored.new_variable(op.name, spec, listed is not None and listed.trainable, initial)


def _handle(value: Variable | _Table) -> Tensor:
    return value.handle if isinstance(value, Variable) else value.resource_handle


def _dense_parts(key: str, info: Any) -> list[tuple[str, str]]:
    """A keyword and a tensor's name, for each dense tensor of a signature's input."""
    if info.HasField("coo_sparse"):
        parts = ("indices", "values", "dense_shape")
        return [(f"{key}_{x}", getattr(info.coo_sparse, f"{x}_tensor_name")) for x in parts]
    components = enumerate(info.composite_tensor.components)
    return [(f"{key}_component_{n}", x.name) for n, x in components] or [(key, info.name)]
