"""Where a SavedModel's checkpoint has the values of each of the model's objects."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import Any

from headrace._src.core import errors
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.saving.checkpoints import object_graph
from headrace._src.saving.checkpoints.object_graph import Slot


class SavedValues:
    """The two files number their objects separately, so the objects are matched by their paths."""

    def __init__(self, reader: Reader, objects: Any) -> None:
        graph = object_graph.read(reader)
        if graph is None:
            problem = f"{reader.path} is not this model's checkpoint: it has no object graph."
            raise errors.DataLossError(None, None, problem)
        self.reader = reader
        self._stored, self._objects = graph.nodes, objects.nodes
        self._numbers = {0: 0}
        """The checkpoint's number for each of the model's."""
        self._match_children()
        self._match_slots()

    def _match_children(self) -> None:
        pending = deque([0])
        while pending:
            number = pending.popleft()
            stored = {x.local_name: x.node_id for x in self._stored[self._numbers[number]].children}
            for child in self._objects[number].children:
                if child.local_name in stored and child.node_id not in self._numbers:
                    self._numbers[child.node_id] = stored[child.local_name]
                    pending.append(child.node_id)

    def _match_slots(self) -> None:
        for number, stored_number in list(self._numbers.items()):
            stored = {
                (x.original_variable_node_id, x.slot_name): x.slot_variable_node_id
                for x in self._stored[stored_number].slot_variables
            }
            for slot in self._objects[number].slot_variables:
                key = self._numbers.get(slot.original_variable_node_id, -1), slot.slot_name
                if key in stored:
                    self._numbers[slot.slot_variable_node_id] = stored[key]

    def keys(self, number: int) -> dict[str, str]:
        """The checkpoint's key for each of an object's attributes."""
        stored = self._stored[self._numbers[number]].attributes if number in self._numbers else ()
        return {object_graph.unescape(x.name): x.checkpoint_key for x in stored}

    def slots(self) -> Iterator[tuple[int, Slot]]:
        """Each optimizer and slot that the checkpoint has, by the model's numbers."""
        own = {stored: number for number, stored in self._numbers.items()}
        for stored_number, number in own.items():
            for slot in self._stored[stored_number].slot_variables:
                variable, value = slot.original_variable_node_id, slot.slot_variable_node_id
                if variable in own and value in own:
                    yield number, Slot(own[variable], slot.slot_name, own[value])
