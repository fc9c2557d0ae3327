"""The base class of layers and of RNN cells."""

from __future__ import annotations

import copy
import inspect
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache, partial
from typing import Any

import numpy as np

from headrace._src.core import dtypes, nest
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend import autograph
from headrace._src.frontend.tracking import can_track
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variable_scope import VariableScope, graph_store, variable_scope
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, graph_of, is_tensor
from headrace._src.graph.default_graph import executing_eagerly_outside_functions, get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.library.partitioned_variables import PartitionedVariable
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import casts, shaping, sources
from headrace._src.tf1.layers import named
from headrace._src.tf1.layers.contents import Contents
from headrace._src.tf1.layers.input_spec import check_inputs

# These describe a Keras model's input, and mean nothing to a layer that is called on a tensor.
_KERAS_INPUT_OPTIONS = {"input_shape", "batch_input_shape", "batch_size", "input_dim"}


def snake_case(class_name: str) -> str:
    """Conv2DTranspose gives conv2d_transpose, and BasicLSTMCell gives basic_lstm_cell."""
    name = re.sub(r"(?<=.)(?=[A-Z][a-z0-9])|(?<=[a-z])(?=[A-Z])", "_", class_name).lower()
    return f"private{name}" if name.startswith("_") else name


@cache
def _takes_scope(function: Any) -> bool:
    return "scope" in inspect.signature(function).parameters


def _as_tensor(x: Any) -> Any:
    return convert(x) if isinstance(x, (np.ndarray, float, int)) else x


def _shapes_of(tensors: Any) -> Any:
    if all(hasattr(x, "shape") for x in nest.flatten(tensors)):
        return nest.map_structure(lambda x: x.shape, tensors)
    return None


class Layer(Contents):
    """A function with variables. Subclasses make those in `build`, and compute in `call`.

    The layer takes its variable scope when it is first called, and reuses it from then on.
    """

    def __init__(
        self, trainable: bool = True, name: Any = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        scope, self._reuse = kwargs.pop("_scope", None), kwargs.pop("_reuse", None)
        self.activity_regularizer = named.regularizer(kwargs.pop("activity_regularizer", None))
        if unknown := sorted(kwargs.keys() - _KERAS_INPUT_OPTIONS):
            raise TypeError(f"{type(self).__name__} does not take the argument {unknown[0]!r}.")
        self.trainable = trainable
        self.built = False
        self.input_spec: Any = None
        self.supports_masking = False
        self._dtype = None if dtype is None else dtypes.as_dtype(dtype).name
        self._choose_name(name)
        self._scope: VariableScope | None = None
        if scope:
            with variable_scope(scope) as self._scope:
                pass

    def _choose_name(self, name: Any) -> None:
        if name and not isinstance(name, VariableScope):
            self._name = self._base_name = name
            return
        kind, counts = snake_case(type(self).__name__), graph_store("layer_names", Counter)
        counts[kind] += 1
        self._name, self._base_name = f"{kind}_{counts[kind]}", name.name if name else kind

    @property
    def dtype(self) -> str | None:
        """The name of the variables' dtype. Unless it was given, it is the first input's."""
        return self._dtype

    @property
    def scope_name(self) -> str:
        if self._scope is None:
            raise ValueError(f"Layer {self.name} has no scope until it is first called.")
        return self._scope.name

    @property
    def name_scope(self) -> scopes.NameScope:
        return scopes.name_scope(self._scope.original_name_scope if self._scope else self.name)

    def _set_scope(self, scope: Any = None) -> VariableScope:
        """The layer's variable scope, which is `scope` or a new one if it has none yet."""
        if self._scope is None:
            # A layer that reuses must find the scope of that name, and not make it unique.
            wanted = self._base_name if self._reuse and scope is None else scope
            with variable_scope(wanted, self._base_name) as self._scope:
                pass
        return self._scope

    @contextmanager
    def _inside(self, scope: Any = None) -> Iterator[VariableScope]:
        own = self._set_scope(scope)
        reuse = (self.built and not executing_eagerly_outside_functions()) or self._reuse
        with variable_scope(own, reuse=reuse, auxiliary_name_scope=False) as entered:
            with get_default_graph().name_scope(own.original_name_scope):
                yield entered

    def add_weight(
        self,
        name: str,
        shape: Any,
        dtype: Any = None,
        initializer: Any = None,
        regularizer: Any = None,
        trainable: bool | None = None,
        constraint: Any = None,
        use_resource: bool | None = None,
        synchronization: VariableSynchronization = VariableSynchronization.AUTO,
        aggregation: VariableAggregation = VariableAggregation.NONE,
        partitioner: Any = None,
        **kwargs: Any,
    ) -> Any:
        """The variable `name` in the layer's scope, which is made unless that scope reuses."""
        if kwargs.keys() - {"experimental_autocast"}:
            raise TypeError(f"add_weight does not take the arguments {sorted(kwargs)}.")
        if synchronization is VariableSynchronization.ON_READ and trainable:
            raise ValueError("A variable that is synchronized on read cannot be trainable.")
        if trainable is None:
            trainable = synchronization is not VariableSynchronization.ON_READ
        made = get_default_graph().get_collection_ref(scopes.GraphKeys.GLOBAL_VARIABLES)
        count = len(made)
        with self._inside():
            variable = get_variable(
                name,
                () if shape is None else shape,
                dtypes.as_dtype(dtype or self.dtype or dtypes.float32),
                named.initializer(initializer),
                trainable=trainable and self.trainable,
                partitioner=partitioner,
                use_resource=use_resource or None,
                constraint=constraint,
                synchronization=synchronization,
                aggregation=aggregation,
            )
            new = made[count:]
            parts = list(variable) if isinstance(variable, PartitionedVariable) else [variable]
            if regularizer and (new or executing_eagerly_outside_functions()):
                for part in parts:
                    self.add_loss(partial(_penalty, named.regularizer(regularizer), part, name))
        # A custom getter may give a tensor, which it computed from the variables that it made.
        self._record.weights += [(x, trainable) for x in (parts if can_track(variable) else new)]
        if can_track(variable):
            self._track_trackable(variable, name, overwrite=True)
        return variable

    def add_variable(self, *args: Any, **kwargs: Any) -> Any:
        """An older name for `add_weight`."""
        return self.add_weight(*args, **kwargs)

    def build(self, input_shape: Any) -> None:
        """Makes the variables. It runs once, at the first call."""
        self.built = True

    def call(self, inputs: Any, **kwargs: Any) -> Any:
        """Computes the outputs."""
        return inputs

    def __call__(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Runs `call` in the layer's scope. The keyword `scope` chooses that scope, once."""
        if not isinstance(inputs, (list, tuple)) or any(map(is_tensor, nest.flatten(inputs))):
            inputs = nest.map_structure(_as_tensor, inputs)
        else:
            inputs = convert(inputs, hint=self.dtype)
        first = next((x for x in nest.flatten(inputs) if hasattr(x, "dtype")), None)
        with graph_of(first).as_default(), self._inside(kwargs.pop("scope", None)) as scope:
            if _takes_scope(type(self).call):
                kwargs["scope"] = scope
            check_inputs(self.input_spec, inputs, self.name)
            if not self.built:
                self._dtype = self._dtype or (None if first is None else first.dtype.name)
                self.build(_shapes_of(inputs))
                self.built = True
            self._record.eager_losses = []
            outputs = autograph.converted(self.call)(inputs, *args, **kwargs)
            if self.activity_regularizer is not None:
                self._regularize_activity(inputs, outputs)
        if not executing_eagerly():
            self._record.calls.append((inputs, outputs))
        return outputs

    def apply(self, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        """Calls the layer."""
        return self(inputs, *args, **kwargs)

    def _regularize_activity(self, inputs: Any, outputs: Any) -> None:
        with scopes.name_scope("ActivityRegularizer"):
            for output in nest.flatten(outputs):
                if (loss := self.activity_regularizer(output)) is not None:
                    self.add_loss(loss / casts.cast(shaping.shape(output)[0], loss.dtype), inputs)

    def compute_output_shape(self, input_shape: Any) -> Any:
        """The outputs' shapes, found by calling a copy of the layer in a graph of its own."""
        if self.built:
            twin = copy.copy(self)
            vars(twin).update(built=False, _own_record=type(self._record)(), _self_children={})
        else:
            twin = copy.deepcopy(self)
        vars(twin).update(_scope=None, _reuse=None, input_spec=None)
        with Graph().as_default():
            dtype = self.dtype or dtypes.float32
            return _shapes_of(twin(sources.placeholder(dtype, TensorShape(input_shape))))

    def _first_call(self, side: int) -> Any:
        if not self._record.calls:
            raise AttributeError(f"Layer {self.name} has not been called in a graph yet.")
        return self._record.calls[0][side]

    @property
    def input(self) -> Any:
        return self._first_call(0)

    @property
    def output(self) -> Any:
        return self._first_call(1)

    @property
    def input_shape(self) -> Any:
        return nest.map_structure(lambda x: tuple(x.shape.as_list()), self.input)

    @property
    def output_shape(self) -> Any:
        return nest.map_structure(lambda x: tuple(x.shape.as_list()), self.output)

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, as far as the layer keeps them under their own names."""
        names = ["name", "trainable", "dtype", *inspect.signature(type(self)).parameters]
        return {name: getattr(self, name) for name in names if hasattr(self, name)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Layer:
        return cls(**config)

    def __deepcopy__(self, memo: dict[int, Any]) -> Layer:
        """A copy that shares this layer's tensors, variables and scope."""
        shared = [x for x in self._held() if is_tensor(x)] + self.weights
        memo.update({id(x): x for x in shared})
        memo[id(self._record)] = self._record.copy()
        memo[id(self._scope)] = self._scope
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


def _penalty(regularizer: Any, variable: Any, name: str) -> Any:
    # In a graph, the total loss needs it outside the branch or loop that first called the layer.
    outside = nullcontext() if executing_eagerly_outside_functions() else scopes.init_scope()
    with outside, scopes.name_scope(f"{name}/Regularizer"):
        return regularizer(variable)
