"""From the body of a request to that of its reply, or to a future of it. These run in a lane."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.serving import futures, request_values
from headrace._src.serving.models import Model
from headrace._src.serving.protocols import json_replies, json_requests, json_text
from headrace._src.serving.protocols.calls import Call
from headrace._src.serving.protocols.http_messages import Request
from headrace._src.serving.protocols.lanes import Next
from headrace._src.serving.signatures import Arrays


def predict(message: Request, call: Call, model: Model) -> Any:
    inputs, name, write = _read_predict(message, model)
    is_brief = model.is_brief(inputs, name)

    def compute() -> Next:
        outputs = model.predict(inputs, name, (), call.deadline)
        return call.next(is_brief, futures.then, outputs, write)

    return call.next(is_brief, compute)


def stream(message: Request, call: Call, model: Model) -> Iterator[Any]:
    inputs, name, write = _read_predict(message, model)
    return (futures.then(x, write) for x in model.stream(inputs, name, (), call.deadline))


def classify(message: Request, call: Call, model: Model) -> Any:
    result = model.classify(*_examples_and_signature(message, call), call.deadline)
    return futures.then(result, json_replies.classifications)


def regress(message: Request, call: Call, model: Model) -> Any:
    result = model.regress(*_examples_and_signature(message, call), call.deadline)
    return futures.then(result, json_replies.regressions)


def _read_predict(message: Request, model: Model) -> tuple[Arrays, str, Callable[[Arrays], bytes]]:
    """The inputs, the signature's name, and what writes the reply in the form of the request."""
    request = json_text.read_request(message.body())
    name = json_requests.signature_name(request)
    inputs = json_requests.read_inputs(request, model.signature(name))
    return inputs, name, json_replies.rows if "instances" in request else json_replies.columns


def _examples_and_signature(message: Request, call: Call) -> tuple[list[bytes], str]:
    request = json_text.read_request(message.body())
    examples = request_values.read_examples(json_requests.read_examples(request))
    call.examples = len(examples)
    return examples, json_requests.signature_name(request)


METHODS = {
    ":predict": ("Predict", predict),
    ":classify": ("Classify", classify),
    ":regress": ("Regress", regress),
}
