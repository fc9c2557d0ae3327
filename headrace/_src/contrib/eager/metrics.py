"""`tfe.metrics`: objects that are called on each batch, and then asked for their result."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from headrace._src.contrib import summaries
from headrace._src.core import dtypes
from headrace._src.frontend.tracking import Trackable
from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph.building import convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.scopes import GraphKeys, control_dependencies
from headrace._src.library import checks
from headrace._src.library.initializers import Zeros
from headrace._src.ops import casts, filling, grouping, logic, reductions, shaping, sources


class Metric(Trackable):
    """A subclass makes its variables in `build`, updates them in `call`, and defines `result`."""

    def __init__(self, name: str | None = None, use_global_variables: bool = False) -> None:
        self.name = name or type(self).__name__
        self.variables: list[Variable] = []
        self._starts: list[Any] = []
        self._collection = (
            GraphKeys.GLOBAL_VARIABLES if use_global_variables else GraphKeys.LOCAL_VARIABLES
        )
        self._built = False

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not self._built:
            self.build(*args, **kwargs)
            self._built = True
        return self.call(*args, **kwargs)

    def build(self, *args: Any, **kwargs: Any) -> None:
        raise NotImplementedError(f"{type(self).__name__} does not define build.")

    def call(self, *args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define call.")

    def result(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define result.")

    def value(self) -> Any:
        return self.result()

    def add_variable(
        self, name: str, shape: Any = None, dtype: Any = None, initializer: Any = None
    ) -> Variable:
        initializer = initializer() if isinstance(initializer, type) else initializer or Zeros()
        self._starts.append(initializer(shape or (), dtype or dtypes.float32))
        collections = [self._collection, GraphKeys.METRIC_VARIABLES]
        full_name = f"{re.sub(r'[^A-Za-z0-9.]', '_', self.name)}/{name}"
        made = VariableV1(self._starts[-1], False, collections, name=full_name, use_resource=True)
        self.variables.append(made)
        return made

    def init_variables(self) -> Any:
        """Starts again: at once in eager mode, and otherwise when the op that it gives is run."""
        pairs = zip(self.variables, self._starts, strict=True)
        return grouping.group([variable.assign(start) for variable, start in pairs])

    def aggregate(self, metrics: Iterable[Metric]) -> None:
        """Adds in the state of other metrics of this class."""
        for other in metrics:
            for own, added in zip(self.variables, other.variables, strict=True):
                own.assign_add(added)


class Mean(Metric):
    """The weighted mean of all the values."""

    def __init__(
        self, name: Any = None, dtype: Any = dtypes.float64, use_global_variables: bool = False
    ) -> None:
        super().__init__(name, use_global_variables)
        self.dtype = dtype

    def build(self, *args: Any, **kwargs: Any) -> None:
        self.numer = self.add_variable("numer", (), self.dtype)
        self.denom = self.add_variable("denom", (), self.dtype)

    def _add(self, values: Any, weights: Any, *given: Any) -> Any:
        """Gives back what was `given`, which in a graph runs the updates."""
        values = casts.cast(values, self.dtype)
        counts = filling.ones_like(values) if weights is None else casts.cast(weights, self.dtype)
        updates = [
            self.numer.assign_add(reductions.reduce_sum(values * counts)),
            self.denom.assign_add(reductions.reduce_sum(counts)),
        ]
        given = given if weights is None else (*given, weights)
        if not executing_eagerly():
            with control_dependencies(updates):
                given = tuple(map(sources.identity, given))
        return given[0] if len(given) == 1 else given

    def call(self, values: Any, weights: Any = None) -> Any:
        return self._add(values, weights, values)

    def result(self, write_summary: bool = True) -> Any:
        mean = self.numer / self.denom
        if write_summary:
            summaries.scalar(self.name, mean)
        return mean


class Accuracy(Mean):
    """How often predictions equal labels."""

    def __init__(self, name: str | None = None, dtype: Any = dtypes.float64) -> None:
        super().__init__(name, dtype)

    def _compared(self, labels: Any, predictions: Any) -> tuple[Any, Any]:
        return labels, predictions

    def call(self, labels: Any, predictions: Any, weights: Any = None) -> Any:  # type: ignore[override]
        wanted, found = map(convert, self._compared(labels, predictions))
        checks.assert_equal_v1(
            shaping.shape(wanted), shaping.shape(found), message="Shapes differ."
        )
        return self._add(logic.equal(wanted, found), weights, labels, predictions)


class CategoricalAccuracy(Accuracy):
    """How often the highest prediction is at the one-hot label."""

    def _compared(self, labels: Any, predictions: Any) -> tuple[Any, Any]:
        return reductions.argmax(labels, -1), reductions.argmax(predictions, -1)


class SparseAccuracy(Accuracy):
    """How often the highest prediction is at the label's index."""

    def _compared(self, labels: Any, predictions: Any) -> tuple[Any, Any]:
        return casts.cast(labels, dtypes.int64), reductions.argmax(predictions, -1)


class BinaryAccuracy(Accuracy):
    """How often a prediction is above `threshold` just when its label is true."""

    def __init__(
        self, threshold: Any, name: str | None = None, dtype: Any = dtypes.float64
    ) -> None:
        super().__init__(name, dtype)
        self.threshold = threshold

    def _compared(self, labels: Any, predictions: Any) -> tuple[Any, Any]:
        return casts.cast(labels, dtypes.bool_), convert(predictions) > self.threshold
