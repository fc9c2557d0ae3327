"""tf.compat.v1.train.Saver: saving variables by their names."""

from __future__ import annotations

import copy
import os
import time
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

from headrace._src.core import confinement, errors, tracebacks
from headrace._src.formats import files
from headrace._src.formats.checkpoints import locations
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.formats.meta_graph import SaverDef
from headrace._src.frontend.logs import get_logger
from headrace._src.graph.building import graph_of, is_tensor, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.scopes import GraphKeys
from headrace._src.saving import meta_graphs
from headrace._src.saving.checkpoints import (
    object_graph,
    saveables,
    saver_graph,
    session_restore,
    soundness,
    state,
)
from headrace._src.saving.exporting import sizes
from headrace._src.saving.meta_graphs import SAVER_NAMES


class Saver:
    """Saves and restores `var_list`, or by default the graph's variables and saveable objects.

    `var_list` is a list, or a dict from the names that they have in checkpoints. With `saver_def`,
    it drives ops that the graph has already. It keeps the last `max_to_keep` checkpoints that it
    wrote, and one for good every `keep_checkpoint_every_n_hours`.
    """

    def __init__(
        self,
        var_list: Any = None,
        reshape: bool = False,
        sharded: bool = False,
        max_to_keep: int | None = 5,
        keep_checkpoint_every_n_hours: float = 10000.0,
        name: str | None = None,
        restore_sequentially: bool = False,
        saver_def: Any = None,
        builder: Any = None,
        defer_build: bool = False,
        allow_empty: bool = False,
        write_version: int = SaverDef.V2,
        pad_step_number: bool = False,
        save_relative_paths: bool = False,
        filename: str | None = None,
    ) -> None:
        if defer_build and var_list:
            raise ValueError("With a var_list, the build cannot be deferred.")
        if builder is not None:
            raise NotImplementedError("headrace's Saver cannot use a custom builder.")
        self._is_eager = executing_eagerly()
        if self._is_eager and var_list is None:
            raise RuntimeError("In eager mode, a Saver needs a var_list.")
        if saver_def is not None and not hasattr(saver_def, "restore_op_name"):
            raise ValueError(f"saver_def must be a SaverDef, but is {saver_def!r}.")
        self._var_list, self._reshape, self._allow_empty = var_list, reshape, allow_empty
        self._name, self._filename = name, filename or "model"
        self._pad_step_number, self._save_relative_paths = pad_step_number, save_relative_paths
        self._settings = SaverDef(
            max_to_keep=max_to_keep,
            sharded=sharded,
            keep_checkpoint_every_n_hours=keep_checkpoint_every_n_hours,
            version=write_version,
        )
        self.saver_def = None if saver_def is None else _within(saver_def, name)
        self._items: list[saveables.Saveable] = []
        self._is_built = False
        self._saved: list[tuple[str, float]] = []
        self._preserved_until = time.time()
        if self._is_eager:
            self._collect()
            self.saver_def, self._is_built = self._settings if self._items else None, True
        elif not defer_build:
            self.build()

    def _collect(self) -> None:
        if self._var_list is None:
            keys = (GraphKeys.GLOBAL_VARIABLES, GraphKeys.SAVEABLE_OBJECTS)
            self._var_list = [x for key in keys for x in graph_of().get_collection(key)]
        self._items = saver_graph.collect(self._var_list)
        if not self._items and not self._allow_empty:
            raise ValueError("No variables to save")

    def build(self) -> None:
        """Adds the ops to the graph, if `defer_build` put that off."""
        if self._is_eager:
            raise RuntimeError("In eager mode, a Saver has no ops to build.")
        if self.saver_def is None and not self._is_built:
            self._collect()
            if self._items:
                self.saver_def = self._add_ops()
        if self.saver_def is not None and not all(getattr(self.saver_def, x) for x in SAVER_NAMES):
            raise ValueError(f"A saver_def needs {', '.join(SAVER_NAMES)}.")
        self._is_built = True

    def _add_ops(self) -> Any:
        settings = self._settings
        with op_scope(self._name, "save", [item.handle for item in self._items]):
            saver_def = saver_graph.add_ops(
                self._filename, self._items, self._reshape, settings.sharded, settings.version
            )
        saver_def.MergeFrom(settings)
        return saver_def

    # Saving

    def save(
        self,
        sess: Any,
        save_path: Any,
        global_step: Any = None,
        latest_filename: str | None = None,
        meta_graph_suffix: str = "meta",
        write_meta_graph: bool = True,
        write_state: bool = True,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> str | None:
        """Writes a checkpoint at `save_path`, or `save_path-STEP`, and gives its prefix."""
        if not self._is_built:
            raise RuntimeError("This Saver was made with defer_build=True. Call build() first.")
        if not self._is_eager and not hasattr(sess, "run"):
            raise TypeError(f"sess must be a Session, but is {sess!r}.")
        with holding(self, sess):
            prefix = self._prefix(sess, files.as_path(save_path), global_step, latest_filename)
            path = None if self.saver_def is None else self._write(sess, prefix)
        if write_meta_graph and not self._is_eager and not sizes.is_left_out(sess.graph):
            files.makedirs(os.path.dirname(prefix))
            with sess.graph.as_default():
                self.export_meta_graph(
                    state.meta_graph_path(prefix, meta_graph_suffix),
                    strip_default_attrs=strip_default_attrs,
                    save_debug_info=save_debug_info,
                )
        if path is not None and write_state:
            self._record(path, os.path.dirname(prefix), latest_filename, meta_graph_suffix)
        return path

    def _prefix(self, sess: Any, path: str, step: Any, latest_filename: str | None) -> str:
        if os.path.dirname(latest_filename or ""):
            raise ValueError(f"latest_filename must be a bare name, but is {latest_filename!r}.")
        if step is None:
            if os.path.basename(path) == (latest_filename or "checkpoint"):
                raise ValueError(f"Cannot save to {path!r}, which is the list of checkpoints.")
            return path
        number = int(sess.run(step) if is_tensor(step) and not self._is_eager else step)
        return f"{path}-{number:08d}" if self._pad_step_number else f"{path}-{number}"

    def _write(self, sess: Any, prefix: str) -> str:
        saver_def: Any = self.saver_def
        soundness.set_aside_if_damaged(prefix)
        if self._is_eager:
            path = saver_graph.save(prefix, self._items, saver_def.sharded, saver_def.version)
            return files.as_path(path.numpy())
        with confinement.granting([prefix]):
            path = sess.run(saver_def.save_tensor_name, {saver_def.filename_tensor_name: prefix})
            confinement.check(path)  # It will be deleted one day, and a model file may choose it.
        return files.as_path(path)

    def _record(self, path: str, folder: str, latest_filename: str | None, suffix: str) -> None:
        """An old checkpoint is deleted only once the folder's list no longer has it."""
        saver_def: Any = self.saver_def
        kept = [x for x in self._saved if os.path.abspath(x[0]) != os.path.abspath(path)]
        kept += [(path, time.time())] if saver_def.max_to_keep else []
        dropped = [kept.pop(0)] if 0 < saver_def.max_to_keep < len(kept) else []
        listing = state.generate_checkpoint_state_proto(folder, path, [x for x, _ in kept])
        state.write_state(folder, listing, latest_filename, self._save_relative_paths)
        self._saved = kept
        period = saver_def.keep_checkpoint_every_n_hours * 3600
        for oldest, saved_at in dropped:
            if saved_at > self._preserved_until + period:
                self._preserved_until += period
                continue
            try:
                soundness.set_aside_if_damaged(oldest)
                state.remove_checkpoint(oldest, saver_def.version, suffix)
            except errors.OpError as error:
                get_logger().warning("Could not delete an old checkpoint: %s", error)

    # Restoring

    def restore(self, sess: Any, save_path: Any) -> None:
        """Gives the variables their values from a checkpoint, or if it has a fault, leaves them."""
        if not self._is_built:
            raise RuntimeError("This Saver was made with defer_build=True. Call build() first.")
        if self.saver_def is None:
            return
        if save_path is None:
            raise ValueError("Can't load save_path when it is None.")
        path = files.as_path(save_path)
        if not state.checkpoint_exists(path):
            raise ValueError(f"The passed save_path is not a valid checkpoint: {path}")
        with tracebacks.hiding:
            if self._is_eager:
                self._restore_now(locations.open_reader(path))
                return
            op = sess.graph.as_graph_element(self.saver_def.restore_op_name)
            filename = sess.graph.as_graph_element(self.saver_def.filename_tensor_name)
            session_restore.run_restore(sess, [getattr(op, "op", op)], filename, path, object_keys)

    def _restore_now(self, reader: Reader) -> None:
        renamed = object_keys(reader)
        items = [
            item._replace(keys={name: renamed.get(key, key) for name, key in item.keys.items()})
            for item in self._items
        ]
        saveables.restore_now(reader, items, self._reshape)

    # The checkpoints that it looks after

    @property
    def last_checkpoints(self) -> list[str]:
        """The prefixes that may yet be deleted, oldest first."""
        return [path for path, _ in self._saved]

    def set_last_checkpoints(self, last_checkpoints: Iterable[str]) -> None:
        """Takes over checkpoints of unknown age, which are therefore never deleted."""
        self._saved = [(path, float("inf")) for path in last_checkpoints]

    def set_last_checkpoints_with_time(
        self, last_checkpoints_with_time: Iterable[tuple[str, float]]
    ) -> None:
        self._saved = list(last_checkpoints_with_time)

    def recover_last_checkpoints(self, checkpoint_paths: Iterable[str]) -> None:
        """Takes over those of the checkpoints that exist, as after a restart."""
        self._saved = [
            (path, mtime)
            for path in checkpoint_paths
            for mtime in state.get_checkpoint_mtimes([path])
        ]

    # As messages

    def as_saver_def(self) -> Any:
        return self.saver_def

    def to_proto(self, export_scope: str | None = None) -> Any:
        """The SaverDef, with names that start from `export_scope`. None if it is outside that."""
        if export_scope is None or self.saver_def is None:
            return self.saver_def
        proto = copy.copy(self.saver_def)
        for field in SAVER_NAMES:
            if not getattr(proto, field).startswith(export_scope):
                return None
            name = getattr(proto, field).removeprefix(export_scope.rstrip("/") + "/")
            setattr(proto, field, name)
        return proto

    @staticmethod
    def from_proto(saver_def: Any, import_scope: str | None = None) -> Saver:
        """A Saver for ops that were imported, under `import_scope` if they were given one."""
        return Saver(saver_def=saver_def, name=import_scope)

    def export_meta_graph(
        self,
        filename: Any = None,
        collection_list: Any = None,
        as_text: bool = False,
        export_scope: str | None = None,
        clear_devices: bool = False,
        clear_extraneous_savers: bool = False,
        strip_default_attrs: bool = False,
        save_debug_info: bool = False,
    ) -> Any:
        """The default graph as a MetaGraphDef with this saver. It is written to any `filename`."""
        return meta_graphs.export_meta_graph(
            filename,
            saver_def=self.saver_def,
            collection_list=collection_list,
            as_text=as_text,
            export_scope=export_scope,
            clear_devices=clear_devices,
            clear_extraneous_savers=clear_extraneous_savers,
            strip_default_attrs=strip_default_attrs,
            save_debug_info=save_debug_info,
        )


def holding(saver: Any, session: Any) -> AbstractContextManager[None]:
    """A block in which a cluster's updates are held for a save. Either may be a stand-in."""
    saver_def: Any = getattr(saver, "saver_def", None)
    if not (getattr(saver_def, "save_tensor_name", "") and hasattr(session, "_holding")):
        return nullcontext()
    return session._holding(saver_def.save_tensor_name, saver_def.filename_tensor_name)


def _within(saver_def: Any, scope: str | None) -> Any:
    """A copy whose names have the scope that its ops were imported under."""
    moved = SaverDef.FromString(saver_def.SerializeToString())
    for field in SAVER_NAMES if scope else ():
        setattr(moved, field, f"{(scope or '').rstrip('/')}/{getattr(moved, field)}")
    return moved


def object_keys(reader: Reader) -> dict[str, str]:
    """In an object-based checkpoint, the key of each variable by the name that it had."""
    graph = object_graph.read(reader)
    attributes = [x for node in (graph.nodes if graph else ()) for x in node.attributes]
    return {x.full_name: x.checkpoint_key for x in attributes if x.full_name not in reader.tensors}
