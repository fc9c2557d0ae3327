"""`tfe.Network`: a layer that is made of layers, and names them by its own count."""

from __future__ import annotations

import functools
import inspect
from collections import Counter
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

from headrace._src.contrib.eager.variables import restore_variables_on_create
from headrace._src.formats import files
from headrace._src.frontend.variable_scope import VariableScope, variable_scope
from headrace._src.graph.defaults import executing_eagerly, get_default_session
from headrace._src.library.slots import base_name
from headrace._src.saving.checkpoints import reading
from headrace._src.saving.checkpoints.saver import Saver
from headrace._src.tf1.layers.base import Layer


class Network(Layer):
    """A subclass passes its layers to `track_layer`, and uses them in `call`."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(name=name)
        self.layers: list[Layer] = []
        self._restoring: Callable[[], Any] = nullcontext
        self._taken: Counter[str] = Counter()

    def track_layer(self, layer: Layer) -> Layer:
        """Makes `layer` part of this network, and gives it a scope in here if it has none."""
        if not isinstance(layer, Layer):
            raise TypeError(f"track_layer needs a tf.layers.Layer, but got {layer!r}.")
        if any(layer is other for other in self.layers):
            return layer
        if layer._scope is None:
            self._name_layer(layer)
        self.layers.append(layer)
        if self._scope is not None:
            self._adopt(layer, self._scope)
        return layer

    def _name_layer(self, layer: Layer) -> None:
        base, is_chosen = layer._base_name, layer._name == layer._base_name
        if is_chosen and self._taken[base]:
            raise ValueError(f"The network already has a layer named {base!r}.")
        layer._name = f"{base}_{self._taken[base]}" if self._taken[base] else base
        self._taken[base] += 1

    def _adopt(self, layer: Layer, scope: VariableScope) -> None:
        with variable_scope(scope, auxiliary_name_scope=False):
            layer._set_scope(layer._name)

    def _set_scope(self, scope: Any = None) -> VariableScope:
        if self._scope is None:
            own = super()._set_scope(scope)
            self._name = own.name.rpartition("/")[2]
            for layer in self.layers:
                self._adopt(layer, own)
        return super()._set_scope()

    def get_layer(self, name: str | None = None, index: int | None = None) -> Layer:
        """A layer, by its name or by its place in the order of tracking."""
        found = [x for at, x in enumerate(self.layers) if at == index or x.name == name]
        if not found:
            raise ValueError(f"The network has no layer {index if name is None else name!r}.")
        return found[0]

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        with nullcontext() if self.built else self._restoring():
            return super().__call__(inputs, *args, **kwargs)


class Sequential(Network):
    """Layers and functions, each applied to the result of the one before."""

    def __init__(self, layers_funcs: Any = None, name: str | None = None) -> None:
        super().__init__(name)
        self._steps: list[Any] = []
        for step in layers_funcs or ():
            self.add(step)

    def add(self, layer_func: Any) -> None:
        if not callable(layer_func):
            raise TypeError(f"Expected a layer or a function, but got {layer_func!r}.")
        self._steps.append(
            self.track_layer(layer_func) if isinstance(layer_func, Layer) else layer_func
        )

    def call(self, inputs: Any, training: Any = None) -> Any:  # type: ignore[override]
        for step in self._steps:
            wanted = "training" in inspect.signature(getattr(step, "call", step)).parameters
            inputs = step(
                inputs, **{"training": training} if wanted and training is not None else {}
            )
        return inputs


def _saved_names(network: Network, map_func: Any) -> Callable[[str], str]:
    prefix = f"{network._set_scope().name}/"
    return map_func or (lambda name: name.removeprefix(prefix))


def _saver(network: Network, saved_name: Callable[[str], str]) -> Saver:
    by_name = {saved_name(base_name(variable)): variable for variable in network.variables}
    if len(by_name) < len(network.variables):
        raise ValueError("Two of the network's variables would have one name in the checkpoint.")
    return Saver(by_name)


def save_network_checkpoint(
    network: Network, save_path: Any, global_step: Any = None, map_func: Any = None
) -> Any:
    """Saves the variables, by default under their names inside the network. Gives the prefix."""
    if not network.built:
        raise ValueError("The network has no variables to save until it has been called.")
    if files.isdir(save_path):
        save_path = f"{files.as_path(save_path)}/{network.name}"
    saver = _saver(network, _saved_names(network, map_func))
    return saver.save(get_default_session(), save_path, global_step, write_meta_graph=False)


def restore_network_checkpoint(network: Network, save_path: Any, map_func: Any = None) -> None:
    """Restores the variables. In eager mode, those that are made later get their values then."""
    path, saved_name = reading.checkpoint_at(save_path), _saved_names(network, map_func)
    if network.variables:
        _saver(network, saved_name).restore(get_default_session(), path)
    elif executing_eagerly():
        network._restoring = functools.partial(restore_variables_on_create, path, saved_name)
    else:
        raise NotImplementedError("In a graph, call the network before restoring it.")
