"""The outputs of an exported model's signatures."""

from __future__ import annotations

import abc
from collections.abc import Mapping
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import is_tensor
from headrace._src.saving.saved_models import tensor_info
from headrace._src.saving.saved_models.constants import DEFAULT_SERVING_SIGNATURE_DEF_KEY


class ExportOutput(abc.ABC):
    @abc.abstractmethod
    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        """The signature from these inputs. Raises ValueError if they do not suit it."""


class ClassificationOutput(ExportOutput):
    """Scores, string labels or both, for a batch of serialised Examples."""

    def __init__(self, scores: Any = None, classes: Any = None) -> None:
        if scores is None and classes is None:
            raise ValueError("A ClassificationOutput needs scores, classes or both.")
        if scores is not None and not (is_tensor(scores) and scores.dtype.is_floating):
            raise ValueError(f"scores must be a float tensor, but is {scores!r}.")
        if classes is not None and not (is_tensor(classes) and classes.dtype is dtypes.string):
            raise ValueError(f"classes must be a string tensor, but is {classes!r}.")
        self.scores, self.classes = scores, classes

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        examples = _only(receiver_tensors)
        return tensor_info.classification_signature_def(examples, self.classes, self.scores)


class RegressionOutput(ExportOutput):
    """A number for each of a batch of serialised Examples."""

    def __init__(self, value: Any) -> None:
        if not (is_tensor(value) and value.dtype.is_floating):
            raise ValueError(f"A regression's value must be a float tensor, but is {value!r}.")
        self.value = value

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return tensor_info.regression_signature_def(_only(receiver_tensors), self.value)


class PredictOutput(ExportOutput):
    """Any tensors, by name. A single one is called "output"."""

    def __init__(self, outputs: Any) -> None:
        named = outputs if isinstance(outputs, Mapping) else {"output": outputs}
        self.outputs = {"/".join(k) if isinstance(k, tuple) else k: x for k, x in named.items()}
        for name, tensor in self.outputs.items():
            if not (isinstance(name, str) and is_tensor(tensor)):
                raise ValueError(f"Outputs must be tensors by name, unlike {name!r}: {tensor!r}.")

    def as_signature_def(self, receiver_tensors: Mapping[str, Any]) -> Any:
        return tensor_info.predict_signature_def(receiver_tensors, self.outputs)


def _only(receiver_tensors: Mapping[str, Any]) -> Any:
    if len(receiver_tensors) != 1:
        raise ValueError(f"it takes one string tensor, but there are {list(receiver_tensors)}")
    return next(iter(receiver_tensors.values()))


def with_default_signature(outputs: Any, predictions: Any) -> dict[str, ExportOutput]:
    """`outputs`, or else the predictions, with one of them as the default for serving."""
    default = DEFAULT_SERVING_SIGNATURE_DEF_KEY
    if outputs is None:
        return {default: PredictOutput(predictions)}
    if not isinstance(outputs, Mapping) or not all(
        isinstance(x, ExportOutput) for x in outputs.values()
    ):
        raise TypeError(f"export_outputs must be a dict of ExportOutputs, but is {outputs!r}.")
    if len(outputs) > 1 and default not in outputs:
        raise ValueError(f"One of several export_outputs must have the key {default!r}.")
    return {default: next(iter(outputs.values())), **outputs} if outputs else {}
