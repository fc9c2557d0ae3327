"""The weights, losses and updates that a layer has, with those of the layers in it."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from headrace._src.frontend.module import Module
from headrace._src.frontend.tracking import BOOKKEEPING
from headrace._src.frontend.variables import Variable
from headrace._src.graph import defaults, scopes
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import executing_eagerly_outside_functions, get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys


def distinct(items: Iterable[Any]) -> list[Any]:
    """Each object once, in order. Tensors cannot be compared or, in TF2, hashed."""
    return list({id(item): item for item in items}.values())


def _members(value: Any) -> Iterator[Any]:
    if isinstance(value, (list, tuple, dict)):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _members(item)
    else:
        yield value


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, (list, tuple)) else [value]


class Record:
    """What was added to one layer. It is no container, so checkpoints do not look inside."""

    def __init__(self) -> None:
        self.weights: list[tuple[Any, bool]] = []
        self.losses: list[tuple[Any, bool]] = []
        """Each is a tensor or a function that gives one, with whether it depends on inputs."""
        self.eager_losses: list[Any] = []
        """Those of the latest eager call."""
        self.updates: list[tuple[Any, bool]] = []
        self.calls: list[tuple[Any, Any]] = []

    def copy(self) -> Record:
        twin = Record()
        vars(twin).update({kind: list(items) for kind, items in vars(self).items()})
        return twin


class Contents(Module):
    """A module that also keeps losses and updates."""

    trainable = True
    stateful = False

    @property
    def _record(self) -> Record:
        return vars(self).setdefault("_own_record", Record())

    def _held(self) -> list[Any]:
        values = [value for name, value in vars(self).items() if name not in BOOKKEEPING]
        return distinct(_members([*values, *self._self_children.values()]))

    @property
    def _layers(self) -> list[Any]:
        """The layers among the attributes, Keras's included."""
        return [x for x in self._held() if hasattr(type(x), "trainable_weights") and x is not self]

    def _own_weights(self, trainable: bool) -> list[Any]:
        kinds = {id(weight): (weight, kind) for weight, kind in self._record.weights}
        for x in self._held():
            if isinstance(x, Variable):
                kinds.setdefault(id(x), (x, x.trainable))
        return [weight for weight, kind in kinds.values() if kind == trainable]

    def _weights_of_kind(self, trainable: bool) -> list[Any]:
        attribute = "trainable_weights" if trainable else "non_trainable_weights"
        inner = [weight for layer in self._layers for weight in getattr(layer, attribute)]
        return self._own_weights(trainable) + inner

    @property
    def trainable_weights(self) -> list[Any]:
        return distinct(self._weights_of_kind(True)) if self.trainable else []

    @property
    def non_trainable_weights(self) -> list[Any]:
        frozen = [] if self.trainable else self._weights_of_kind(True)
        return distinct(frozen + self._weights_of_kind(False))

    @property
    def weights(self) -> list[Any]:
        return distinct(self.trainable_weights + self.non_trainable_weights)

    @property
    def variables(self) -> Any:
        return self.weights

    @property
    def trainable_variables(self) -> Any:
        return self.trainable_weights

    @property
    def non_trainable_variables(self) -> Any:
        return self.non_trainable_weights

    def count_params(self) -> int:
        """How many numbers the weights hold."""
        if not getattr(self, "built", True):
            raise ValueError(f"Layer {self.name} has no weights to count until it is built.")
        return sum(weight.shape.num_elements() for weight in self.weights)

    def get_weights(self) -> list[np.ndarray]:
        """The weights' values. In a graph they are those of the default session."""
        if executing_eagerly():
            return [weight.numpy() for weight in self.weights]
        return [defaults.session_for(weight, None).run(weight) for weight in self.weights]

    def set_weights(self, weights: list[Any]) -> None:
        """Gives the weights values, in the order of `get_weights`."""
        wanted, given = ([tuple(x.shape) for x in xs] for xs in (self.weights, weights))
        if wanted != given:
            raise ValueError(f"Layer {self.name} has weights of shapes {wanted}, but got {given}.")
        for weight, value in zip(self.weights, weights, strict=True):
            weight.assign(value) if executing_eagerly() else weight.load(value)

    def add_loss(self, losses: Any, inputs: Any = None) -> None:
        """Adds tensors, or functions that give them, to `losses` and the regularization losses."""
        for loss in _as_list(losses):
            if callable(loss) and not executing_eagerly_outside_functions():
                loss = loss()
            if loss is None:
                continue
            if callable(loss):
                self._record.losses.append((loss, False))
            elif executing_eagerly_outside_functions():
                self._record.eager_losses.append(convert(loss))
            else:
                self._record.losses.append((loss := convert(loss), inputs is not None))
                collect_once(GraphKeys.REGULARIZATION_LOSSES, loss)

    def add_update(self, updates: Any, inputs: Any = None) -> None:
        """Adds ops, or functions that make them, to `updates` and the graph's update ops."""
        if not (self.trainable or self.stateful):
            return
        for update in _as_list(updates):
            update = update() if callable(update) else update
            if not executing_eagerly_outside_functions():
                update = update if isinstance(update, Operation) else convert(update)
                self._record.updates.append((update, inputs is not None))
                collect_once(GraphKeys.UPDATE_OPS, update)

    @property
    def losses(self) -> list[Any]:
        own = [loss() if callable(loss) else loss for loss, _ in self._record.losses]
        inner = [loss for layer in self._layers for loss in layer.losses]
        return [loss for loss in self._record.eager_losses + own + inner if loss is not None]

    @property
    def updates(self) -> list[Any]:
        if not (self.trainable or self.stateful):
            return []
        inner = [update for layer in self._layers for update in getattr(layer, "updates", ())]
        return [update for update, _ in self._record.updates] + inner

    def get_losses_for(self, inputs: Any) -> list[Any]:
        """The losses that were computed from `inputs`, or for None, from no inputs."""
        return _depending_on(self._entries("losses"), inputs)

    def get_updates_for(self, inputs: Any) -> list[Any]:
        """The updates that were computed from `inputs`, or for None, from no inputs."""
        return _depending_on(self._entries("updates"), inputs)

    def _entries(self, kind: str) -> list[tuple[Any, bool]]:
        inner = [x._entries(kind) for x in self._layers if isinstance(x, Contents)]
        return [entry for entries in (getattr(self._record, kind), *inner) for entry in entries]


def collect_once(key: str, item: Any) -> None:
    """Adds an item to a collection, unless it is there."""
    if not any(item is other for other in get_default_graph().get_collection_ref(key)):
        scopes.add_to_collection(key, item)


def _depending_on(entries: list[tuple[Any, bool]], inputs: Any) -> list[Any]:
    if inputs is None:
        return [x() if callable(x) else x for x, conditional in entries if not conditional]
    reached: set[Operation] = set()
    pending = [tensor.op for tensor in _members(inputs)]
    while pending:
        if (op := pending.pop()) not in reached:
            reached.add(op)
            pending += [user for tensor in op.outputs for user in tensor.consumers()]
    return [x for x, conditional in entries if conditional and getattr(x, "op", x) in reached]
