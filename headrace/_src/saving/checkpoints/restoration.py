"""Matching a checkpoint's objects with the program's, now and as the program makes more."""

from __future__ import annotations

import time
import weakref
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable, Mapping
from functools import partial
from typing import Any, NamedTuple

from headrace._src.core import dtypes, errors
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.frontend import tracking
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.tracking import VARIABLE_VALUE, Trackable
from headrace._src.frontend.variable_scope import graph_store
from headrace._src.frontend.variables import Variable
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import sources
from headrace._src.saving.checkpoints import containers, object_graph, saveables
from headrace._src.saving.checkpoints.containers import Place, Watched
from headrace._src.saving.checkpoints.saveables import Saveable

_OPTIONAL_ATTRIBUTE = "OBJECT_CONFIG_JSON"
"""Old Keras layers saved a description of themselves, which nothing restores."""
_KEYS_SHOWN = 5


class _Match(NamedTuple):
    number: int
    value: Any
    place: Place | None = None


class _NewSlot(NamedTuple):
    """Stands for a slot that is made from its saved value."""

    optimizer: Any
    variable: Variable
    name: str
    made: Callable[[Variable], None]

    def _restore_from_tensors(self, tensors: dict[str, Tensor]) -> None:
        self.made(self.optimizer._restore_slot(self.variable, self.name, tensors[VARIABLE_VALUE]))


def filename_tensor() -> Tensor:
    """What the default graph's restore ops are fed their checkpoint's path by."""
    make = partial(sources.placeholder, dtypes.string, (), "checkpoint_filename")
    return graph_store("checkpoint_filename", make)


class Restoration:
    """One restore of one checkpoint, whose TrackableObjectGraph is `graph`."""

    def __init__(self, reader: Reader, graph: Any, with_slots: bool = True) -> None:
        self.reader = reader
        self.objects: dict[int, Any] = {}
        """The object that each node has been matched with."""
        self.restored: dict[int, Any] = {}
        """By id, the objects whose own tensors the checkpoint has."""
        self.ops: list[Operation] = []
        """In a graph, the ops that restore those."""
        self.optional: tuple[str, ...] = ()
        """The paths of objects that the checkpoint need have no value for."""
        self._nodes, self._with_slots = graph.nodes, with_slots
        self._began = time.time_ns()
        self._watched: dict[int, Watched] = {}
        self._slots = _slots_by_node(graph) if with_slots else {}
        ignored = {x.slot_variable_node_id for node in graph.nodes for x in node.slot_variables}
        ignored = set() if with_slots else ignored
        own = {at: _attributes(x) for at, x in enumerate(graph.nodes) if at not in ignored}
        self._with_values = object_graph.leading_to(graph, filter(own.get, own))
        self.unused = {key: None for keys in own.values() for key in keys.values()}
        """The keys that have not been restored."""
        self._warning = weakref.finalize(self, _warn_of_unused, reader.path, self.unused)

    def needs_value(self, path: str) -> bool:
        """Whether it is a fault that the checkpoint has no value for the object at `path`."""
        is_skipped = not self._with_slots and object_graph.SLOT_MARK in path
        return not (is_skipped or path in self.optional)

    def expect_partial(self) -> None:
        self._warning.detach()

    def restore(self, root: Any, children: object_graph.Children = containers.children) -> None:
        """Restores what can be reached from `root`, and leaves word for what comes later."""
        self._restore([_Match(0, root)], children)

    def _restore_late(self, number: int, place: Place | None, value: Any) -> None:
        self._restore([_Match(number, value, place)], is_late=True)

    def _restore(
        self,
        matches: Iterable[_Match],
        children: object_graph.Children = containers.children,
        is_late: bool = False,
    ) -> None:
        batch = _Batch(deque(matches), [], [])
        with init_scope():
            while batch.pending:
                self._visit(batch.pending.popleft(), batch, children)
            found = [x for x in batch.saveables if not (is_late and self._is_superseded(x.owner))]
            try:
                self._load(found)
            except BaseException:
                self.expect_partial()  # The error says more than a warning would.
                raise
        for wait in batch.waits:
            wait()

    def _is_superseded(self, value: Any) -> bool:
        return getattr(value, "_self_restored_at", 0) > self._began

    def _visit(self, match: _Match, batch: _Batch, children: object_graph.Children) -> None:
        number, value = match.number, containers.plain(match.value)
        if number in self.objects:
            return
        self.objects[number] = value
        if id(value) not in self.restored and (keys := self._keys(number, value)):
            self.restored[id(value)] = value
            batch.saveables.append(Saveable(value, keys))
        present = children(value) if self._nodes[number].children else {}
        for child in self._nodes[number].children:
            name, owner = child.local_name, match.place if isinstance(value, tuple) else value
            place = None if owner is None else Place(owner, name)
            if name in present:
                batch.pending.append(_Match(child.node_id, present[name], place))
            elif child.node_id in self._with_values:
                batch.waits.append(partial(self._wait, match, name, child.node_id, place))
        for optimizer, slot in self._slots.get(number, ()):
            if optimizer in self.objects and slot.original_variable_node_id in self.objects:
                self._visit_slot(self.objects[optimizer], slot, batch)

    def _visit_slot(self, optimizer: Any, slot: Any, batch: _Batch) -> None:
        variable = self.objects[slot.original_variable_node_id]
        name, number = slot.slot_name, slot.slot_variable_node_id
        if not (isinstance(variable, Variable) and hasattr(optimizer, "get_slot")):
            return
        keys = _attributes(self._nodes[number])
        if (existing := optimizer.get_slot(variable, name)) is not None:
            batch.pending.append(_Match(number, existing))
        elif executing_eagerly() and hasattr(optimizer, "_restore_slot") and VARIABLE_VALUE in keys:
            new = _NewSlot(optimizer, variable, name, partial(self._note_slot, number))
            batch.saveables.append(Saveable(new, keys))
        else:
            key = tracking.slot_key(variable, name)
            batch.waits.append(partial(self._wait, _Match(0, optimizer), key, number, None))

    def _note_slot(self, number: int, slot: Variable) -> None:
        self.objects[number] = self.restored[id(slot)] = slot

    def _keys(self, number: int, value: Any) -> dict[str, str]:
        """The key of each of the object's tensors that the node has."""
        if not tracking.has_own_tensors(value):
            return {}
        if saver := self._nodes[number].registered_saver.name:
            problem = f"Cannot restore an object that the registered saver {saver!r} wrote."
            raise errors.UnimplementedError(None, None, problem)
        keys = _attributes(self._nodes[number])
        if isinstance(value, Variable):
            return {name: key for name, key in keys.items() if name == VARIABLE_VALUE}
        if not value._LEGACY_SAVEABLE_NAME:
            return keys
        start = keys.get(value._LEGACY_SAVEABLE_NAME)
        return {x[len(start) :]: x for x in self.reader.tensors if start and x.startswith(start)}

    def _wait(self, owner: _Match, name: Hashable, number: int, place: Place | None) -> None:
        holder = containers.plain(owner.value)
        if not isinstance(holder, Trackable):
            if isinstance(holder, tuple) or owner.place is None:
                return
            if id(holder) not in self._watched:
                current = owner.place.get()
                is_watched = type(current) is Watched and current.__wrapped__ is holder
                self._watched[id(holder)] = current if is_watched else Watched(holder)
                owner.place.set(self._watched[id(holder)])
            holder = self._watched[id(holder)]
        holder._wait_for(name, partial(self._restore_late, number, place))

    def _load(self, found: list[Saveable]) -> None:
        if executing_eagerly():
            saveables.restore_now(self.reader, found)
        else:
            self.ops += map(_restore_op, found)
        for owner, keys, _ in found:
            if isinstance(owner, Trackable):
                vars(owner)["_self_restored_at"] = self._began
            for name, key in keys.items():
                is_joint = getattr(owner, "_LEGACY_SAVEABLE_NAME", "")
                self.unused.pop(key.removesuffix(name) if is_joint else key, None)


class _Batch(NamedTuple):
    """What is found in one pass, and is acted on only when the pass is over."""

    pending: deque[_Match]
    saveables: list[Saveable]
    waits: list[Callable[[], None]]


def _attributes(node: Any) -> dict[str, str]:
    needed = [x for x in node.attributes if x.name != _OPTIONAL_ATTRIBUTE]
    return {object_graph.unescape(x.name): x.checkpoint_key for x in needed}


def _slots_by_node(graph: Any) -> dict[int, list[tuple[int, Any]]]:
    """(optimizer's number, slot) pairs, under both the optimizer's node and the variable's."""
    found = defaultdict(list)
    for number, node in enumerate(graph.nodes):
        for slot in node.slot_variables:
            found[number].append((number, slot))
            found[slot.original_variable_node_id].append((number, slot))
    return found


def _restore_op(saveable: Saveable) -> Operation:
    """It is made once, so that restoring again does not grow the graph."""
    made = graph_store("checkpoint_restore_ops", dict)
    key = (id(saveable.owner), *saveable.keys.items())
    if key not in made:
        made[key] = saveable, saveables.restore_ops(filename_tensor(), [saveable])[0]
    return made[key][1]


def summary(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - _KEYS_SHOWN} more" if len(listed) > _KEYS_SHOWN else ""
    return ", ".join(listed[:_KEYS_SHOWN]) + more


def _warn_of_unused(path: str, unused: Mapping[str, None]) -> None:
    if unused:
        advice = "If that is meant, call expect_partial() on the status."
        get_logger().warning(
            "%s has values that were not restored: %s. %s", path, summary(unused), advice
        )
