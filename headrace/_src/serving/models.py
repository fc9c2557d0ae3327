"""The kind of servable that the server's protocols can call: one with signatures."""

from __future__ import annotations

import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import errors, waiting
from headrace._src.saving.saved_models import constants as names
from headrace._src.serving import futures
from headrace._src.serving.servables import invalid
from headrace._src.serving.signatures import Arrays, Signature

DEFAULT_SIGNATURE = names.DEFAULT_SERVING_SIGNATURE_DEF_KEY
_METHODS = names.PREDICT_METHOD_NAME, names.CLASSIFY_METHOD_NAME, names.REGRESS_METHOD_NAME


class Classification(NamedTuple):
    """Each has a row for an example and a column for a class. One of them may be None."""

    classes: np.ndarray | None
    scores: np.ndarray | None

    def filled(self) -> tuple[np.ndarray, np.ndarray]:
        """With empty labels or zero scores for the one that is missing."""
        shape = next(x.shape for x in self if x is not None)
        classes = np.full(shape, b"", object) if self.classes is None else self.classes
        return classes, np.zeros(shape, np.float32) if self.scores is None else self.scores


class Model:
    """Signatures by name.

    Each method gives its result, or a `concurrent.futures.Future` of it if the model is batched or
    answers later. A deadline is a time of `time.monotonic`. Results must not be written to.
    """

    def __init__(self, signatures: Mapping[str, Signature], checks_methods: bool = False) -> None:
        self.signatures = dict(signatures)
        self.signature_defs = {name: x.definition for name, x in signatures.items()}
        self.queue: Any = None
        """Where its requests wait to be batched, if they do."""
        self.record_runtime: Callable[[str, float], None] | None = None
        self.log_request: Callable[[str, Signature, Arrays], None] | None = None
        self.is_logged: Callable[[], bool] = bool
        """Whether `log_request` may write to a file at present."""
        self._checks_methods = checks_methods

    @property
    def is_batched(self) -> bool:
        """If so, no call blocks, and each gives a future."""
        return self.queue is not None

    def signature(self, name: str = "") -> Signature:
        try:
            return self.signatures[name or DEFAULT_SIGNATURE]
        except KeyError:
            problem = f'Serving signature key "{name or DEFAULT_SIGNATURE:.200}" not found.'
            problem += f" The model has {sorted(self.signatures)!s:.500}."
            raise errors.FailedPreconditionError(None, None, problem) from None

    def predict(
        self,
        inputs: Mapping[str, Any],
        signature_name: str = "",
        output_filter: Collection[str] = (),
        deadline: float | None = None,
    ) -> Any:
        """The outputs, as arrays by name."""
        signature = self.signature(signature_name)
        if self._checks_methods and signature.method_name not in _METHODS:
            raise _wrong_method(signature, "prediction", f"one of {{{', '.join(_METHODS)}}}")
        outputs = signature.checked_outputs(output_filter)
        return self._run("Predict", signature, signature.checked_inputs(inputs), outputs, deadline)

    def is_brief(self, inputs: Arrays, signature_name: str = "") -> bool:
        """Whether `predict` is sure to give a few numbers at once, without waiting for anything."""
        is_direct = self.queue is None and not self.is_logged()
        return is_direct and self.signature(signature_name).is_brief(inputs)

    def stream(
        self,
        inputs: Mapping[str, Any],
        signature_name: str = "",
        output_filter: Collection[str] = (),
        deadline: float | None = None,
    ) -> Iterator[Any]:
        """Each result of a streaming signature. Any other gives the one that `predict` does."""
        signature = self.signature(signature_name)
        inputs, outputs = signature.checked_inputs(inputs), signature.checked_outputs(output_filter)
        results = signature.stream(inputs, outputs)
        return results or iter([self.predict(inputs, signature_name, output_filter, deadline)])

    def classify(
        self, examples: Sequence[bytes], signature_name: str = "", deadline: float | None = None
    ) -> Any:
        """A Classification of serialized Examples."""
        signature = self._example_signature(signature_name, "classification", _METHODS[1])
        keys = names.CLASSIFY_OUTPUT_CLASSES, names.CLASSIFY_OUTPUT_SCORES
        if not signature.outputs or not signature.outputs.keys() <= set(keys):
            raise invalid(f"Expected the outputs classes, scores or both: {[*signature.outputs]}")
        outputs = self._run_examples("Classify", signature, examples, deadline)
        return futures.then(outputs, lambda x: _classification(len(examples), *map(x.get, keys)))

    def regress(
        self, examples: Sequence[bytes], signature_name: str = "", deadline: float | None = None
    ) -> Any:
        """A float32 vector with a number for each serialized Example."""
        signature = self._example_signature(signature_name, "regression", _METHODS[2])
        if list(signature.outputs) != [names.REGRESS_OUTPUTS]:
            raise invalid(f"Expected one output Tensor, named outputs: {[*signature.outputs]}")
        outputs = self._run_examples("Regress", signature, examples, deadline)
        return futures.then(outputs, lambda x: _regression(len(examples), *x.values()))

    def warming_up(self) -> AbstractContextManager[None]:
        """Is around the requests that come before it goes live, which may take their time."""
        return nullcontext()

    def close(self) -> None:
        """Frees what it holds. It is called when its version is unloaded."""

    def _example_signature(self, name: str, task: str, method: str) -> Signature:
        signature = self.signatures.get(name or DEFAULT_SIGNATURE)
        if signature is None:
            raise invalid(f"No signature was found with the name: {name or DEFAULT_SIGNATURE:.200}")
        if self._checks_methods and signature.method_name != method:
            raise _wrong_method(signature, task, method)
        if list(signature.inputs) != [names.CLASSIFY_INPUTS]:
            raise invalid(f"Expected one input Tensor, named inputs: {[*signature.inputs]}")
        return signature

    def _run_examples(
        self, api: str, signature: Signature, examples: Sequence[bytes], deadline: float | None
    ) -> Any:
        if not len(examples):
            raise invalid("Input is empty.")
        inputs = signature.checked_inputs({names.CLASSIFY_INPUTS: np.array(examples, object)})
        return self._run(api, signature, inputs, signature.checked_outputs(()), deadline)

    def _run(
        self,
        api: str,
        signature: Signature,
        inputs: Arrays,
        outputs: tuple[str, ...],
        deadline: float | None,
    ) -> Any:
        start, record = time.monotonic(), self.record_runtime
        if deadline is not None and start > deadline:
            raise waiting.deadline_exceeded()
        if self.log_request is not None:
            self.log_request(api, signature, inputs)
        if self.queue is None:
            result = signature.run(inputs, outputs, deadline)
        else:
            result = self.queue.submit(signature, inputs, outputs, deadline)
        if record is not None:
            if not isinstance(result, Future):
                record(api, time.monotonic() - start)
            else:
                result.add_done_callback(lambda _: record(api, time.monotonic() - start))
        return result


def _wrong_method(signature: Signature, task: str, expected: str) -> errors.OpError:
    problem = f"Expected {task} signature method_name to be {expected}"
    return invalid(f"{problem}. Was: {signature.method_name}")


def _classification(count: int, classes: Any, scores: Any) -> Classification:
    for key, array, dtype in (("classes", classes, object), ("scores", scores, np.float32)):
        if array is not None and (array.ndim != 2 or len(array) != count or array.dtype != dtype):
            kind = "string" if dtype is object else "float32"
            problem = f"Expected {key} to be {kind}, of shape [{count} num_classes]"
            raise invalid(f"{problem}, but got {array.dtype} of shape {list(array.shape)}")
    if classes is not None and scores is not None and classes.shape != scores.shape:
        raise invalid(f"The classes have shape {classes.shape}, but the scores {scores.shape}")
    return Classification(classes, scores)


def _regression(count: int, values: np.ndarray) -> np.ndarray:
    if values.shape not in ((count,), (count, 1)) or values.dtype != np.float32:
        problem = f"Expected output Tensor to be float32, of shape [{count}] or [{count} 1]"
        raise invalid(f"{problem}, but got {values.dtype} of shape {list(values.shape)}")
    return values.reshape(count)
