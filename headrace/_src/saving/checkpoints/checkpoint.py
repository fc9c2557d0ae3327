"""tf.train.Checkpoint: saving objects, and the variables that can be reached from them."""

from __future__ import annotations

import inspect
import os
import weakref
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

from headrace._src.core import dtypes, text, tracebacks
from headrace._src.formats import files
from headrace._src.formats.checkpoints import locations
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.frontend import replication, tracking
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.default_graph import executing_eagerly_outside_functions, get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.scopes import control_dependencies, init_scope
from headrace._src.ops import sources
from headrace._src.saving.checkpoints import containers, object_graph, soundness, state
from headrace._src.saving.checkpoints.object_graph import Node
from headrace._src.saving.checkpoints.restoration import Restoration
from headrace._src.saving.checkpoints.status import LoadStatus, session_or_default

_COUNTER = "save_counter"


class CheckpointOptions:
    """How to save or restore. A save is on the disk when it returns, even with `enable_async`."""

    def __init__(
        self,
        experimental_io_device: str | None = None,
        experimental_enable_async_checkpoint: bool = False,
        experimental_write_callbacks: Sequence[Callable[..., Any]] | None = None,
        enable_async: bool = False,
        experimental_skip_slot_variables: bool = False,
        experimental_sharding_callback: Any = None,
    ) -> None:
        if experimental_sharding_callback is not None:
            raise NotImplementedError("headrace writes one shard, and takes no sharding callback.")
        for callback in experimental_write_callbacks or ():
            if len(inspect.signature(callback).parameters) > 1:
                raise AssertionError("A write callback takes the path, or no argument.")
        self.experimental_io_device = experimental_io_device
        self.enable_async = enable_async or experimental_enable_async_checkpoint
        self.experimental_enable_async_checkpoint = self.enable_async
        self.experimental_write_callbacks = experimental_write_callbacks
        self.experimental_skip_slot_variables = experimental_skip_slot_variables
        self.experimental_sharding_callback = experimental_sharding_callback


def run_callbacks(options: CheckpointOptions | None, path: Any) -> None:
    for callback in (options and options.experimental_write_callbacks) or ():
        callback(*[path][: len(inspect.signature(callback).parameters)])


class _Checkpoint(tracking.AutoTrackable):
    """What the two versions of the API share."""

    _self_untracked = frozenset({"_root", "_counter", "_ops"})

    def __init__(self, root: Any, children: dict[str, Any]) -> None:
        vars(self).update(_root=root, _counter=None, _ops={})
        if root is not None:
            _check_trackable("root", self._top())
            children = {"root": self._top(), **children}
            vars(self)["_counter"] = containers.children(self._top()).get(_COUNTER)
        existing = {} if root is None else containers.children(self._top())
        for name, value in sorted(children.items()):
            _check_trackable(name, value)
            if name != "root" and existing.get(name, value) is not value:
                raise ValueError(f"Cannot add {name!r}: the root has another child of that name.")
            setattr(self, name, value)

    def _top(self) -> Any:
        """The object that the checkpoint's paths start from."""
        root = vars(self).get("_root")
        return self if root is None else root() if isinstance(root, weakref.ref) else root

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        found = super()._trackable_children(save_type, **kwargs)
        counter = vars(self).get("_counter")
        return found if counter is None else found | {_COUNTER: counter}

    def _children(self, value: Any) -> dict[str, Any]:
        """A root has the checkpoint's own children too."""
        found = containers.children(value)
        if value is containers.plain(self._top()):
            found |= {name: x for name, x in containers.children(self).items() if name not in found}
        return found

    def _nodes(self) -> list[Node]:
        return object_graph.traverse(self._top(), self._children)

    @property
    def save_counter(self) -> Variable:
        """How many times `save` has been called. It numbers the checkpoints."""
        if vars(self).get("_counter") is None:
            # It is no strategy's, so that one worker can save without the others.
            with init_scope(), replication.entered(replication.OUTSIDE):
                counter = Variable(0, trainable=False, name=_COUNTER, dtype=dtypes.int64)
            vars(self)["_counter"] = counter
            if isinstance(top := self._top(), tracking.Trackable):
                top._handle_deferred_dependencies(_COUNTER, counter)
        return vars(self)["_counter"]

    def _count_save(self, session: Any) -> int:
        if executing_eagerly():
            return int(self.save_counter.assign_add(1))
        if executing_eagerly_outside_functions():
            raise NotImplementedError("Cannot call save() in a tf.function. Call write().")
        session, counter = session_or_default(session), self.save_counter
        is_ready, count = self._once(
            _COUNTER, lambda: (counter.is_initialized(), counter.assign_add(1))
        )
        if not session.run(is_ready):
            session.run(counter.initializer)
        return int(session.run(count))

    def _once(self, key: Any, build: Callable[[], Any]) -> Any:
        """Keeps a graph from growing with each save."""
        made = vars(self).setdefault("_ops", {})
        if key not in made:
            made[key] = build()
        return made[key]

    def _write(self, prefix: Any, session: Any = None) -> Any:
        if not is_tensor(prefix):
            prefix = files.as_path(prefix)
            soundness.set_aside_if_damaged(prefix)
        nodes = self._nodes()
        if not (executing_eagerly() or get_default_graph().building_function):
            layout = tuple((id(x.value), x.path, *x.children.items()) for x in nodes)
            _, filename, op = self._once(layout, partial(_save_op, nodes))
            session = session_or_default(session)
            with getattr(session, "_holding", lambda *_: nullcontext())(op, filename):
                session.run(op, {filename: prefix})
            return prefix
        path = convert(prefix if is_tensor(prefix) else os.fsencode(prefix), dtypes.string)
        with _holding_servers(nodes) if executing_eagerly() else nullcontext():
            op = object_graph.save(path, *object_graph.serialize(nodes))
        if executing_eagerly():
            return text.as_text(path.numpy())
        with control_dependencies([op]):
            return sources.identity(path)

    def _save(self, prefix: Any, options: CheckpointOptions | None, session: Any = None) -> str:
        prefix = files.as_path(prefix.numpy() if is_tensor(prefix) else prefix)
        path = self._write(f"{prefix}-{self._count_save(session)}", session)
        folder = os.path.dirname(path)
        state.write_state(
            folder, state.generate_checkpoint_state_proto(folder, path), relative=True
        )
        run_callbacks(options, path)
        return path

    def _read(self, save_path: Any, options: CheckpointOptions | None) -> LoadStatus:
        if save_path is None:
            return LoadStatus(None, self._nodes)
        path = files.as_path(save_path.numpy() if is_tensor(save_path) else save_path)
        with tracebacks.hiding:
            reader = locations.open_reader(path)
            graph = object_graph.read(reader)
            with_slots = options is None or not options.experimental_skip_slot_variables
            restoration = Restoration(reader, graph or _by_names(self._nodes(), reader), with_slots)
            restoration.optional = () if graph else (_COUNTER,)
            restoration.restore(self._top(), self._children)
        return LoadStatus(restoration, self._nodes)

    def _restore(self, save_path: Any, options: CheckpointOptions | None) -> LoadStatus:
        self.save_counter  # noqa: B018  It is made now, so that it is restored with the rest.
        if isinstance(save_path, (str, bytes, os.PathLike)):
            in_model = os.path.join(files.as_path(save_path), "variables", "variables")
            if files.isdir(save_path) and locations.leading_files(in_model):
                save_path = in_model
        return self._read(save_path, options)


def _check_trackable(name: str, value: Any) -> None:
    if not tracking.can_track(value):
        raise ValueError(
            f"`Checkpoint` was expecting {name} to be a trackable object, such as a variable or "
            f"a tf.Module, but got {value!r}."
        )


def _holding_servers(nodes: Sequence[Node]) -> AbstractContextManager[None]:
    """Holds the updates to those of the variables that parameter servers keep."""
    parts = (part for node in nodes for part in getattr(node.value, "_shards", [node.value]))
    cells: Any = (getattr(x.handle, "value", None) for x in parts if isinstance(x, Variable))
    if not (remote := [cell for cell in cells if hasattr(cell, "new_executor")]):
        return nullcontext()
    return remote[0].new_executor().holding_at({cell.device for cell in remote})


def _save_op(nodes: list[Node]) -> tuple[Any, ...]:
    """The nodes are kept with the op, so that their ids are not used again."""
    with control_dependencies(None):
        filename = sources.placeholder(dtypes.string, (), "checkpoint_prefix")
        return nodes, filename, object_graph.save(filename, *object_graph.serialize(nodes))


def _by_names(nodes: list[Node], reader: Reader) -> Any:
    """The graph of the objects that exist, with the keys that a Saver gave their variables."""
    graph, _ = object_graph.serialize(nodes)
    for node in graph.nodes:
        found = [x for x in node.attributes if x.full_name in reader.tensors]
        for attribute in found:
            attribute.checkpoint_key = attribute.full_name
        if not found:
            node.ClearField("attributes")
    return graph


class Checkpoint(_Checkpoint):
    """Saves and restores the variables of its keyword arguments, and of `root`.

    A value is matched with its variable by the attribute names that lead there. A variable that
    does not exist yet gets its value when it is attached.
    """

    def __init__(self, root: Any = None, **kwargs: Any) -> None:
        super().__init__(root, kwargs)

    def save(self, file_prefix: Any, options: CheckpointOptions | None = None) -> str:
        """Writes the next numbered checkpoint, makes it its folder's latest, and gives its path."""
        return self._save(file_prefix, options)

    def write(self, file_prefix: Any, options: CheckpointOptions | None = None) -> Any:
        """Writes a checkpoint at just this prefix, and gives that. It works in a tf.function."""
        path = self._write(file_prefix)
        run_callbacks(options, path)
        return path

    def restore(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restores what `save` wrote, or a SavedModel's variables."""
        return self._restore(save_path, options)

    def read(self, save_path: Any, options: CheckpointOptions | None = None) -> LoadStatus:
        """Restores what `write` wrote, which need have no `save_counter`."""
        return self._read(save_path, options)

    def sync(self) -> None:
        """Returns at once, since no save goes on in the background."""


class CheckpointV1(_Checkpoint):
    """A Checkpoint that can be given a session."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(None, kwargs)

    def save(
        self, file_prefix: Any, session: Any = None, options: CheckpointOptions | None = None
    ) -> str:
        """Writes the next numbered checkpoint, makes it its folder's latest, and gives its path."""
        return self._save(file_prefix, options, session)

    def write(
        self, file_prefix: Any, session: Any = None, options: CheckpointOptions | None = None
    ) -> Any:
        """Writes a checkpoint at just this prefix, and gives that."""
        path = self._write(file_prefix, session)
        run_callbacks(options, path)
        return path

    def restore(self, save_path: Any) -> LoadStatus:
        """Restores a checkpoint. In a graph, call `run_restore_ops` on the result."""
        return self._restore(save_path, None)
