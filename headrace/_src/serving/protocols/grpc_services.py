"""PredictionService and ModelService."""

from __future__ import annotations

import asyncio
import contextlib
import math
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from concurrent.futures import Future
from functools import partial
from typing import Any, NamedTuple

import grpc
from google.protobuf.message import DecodeError

from headrace._src.core import errors
from headrace._src.formats import serving_apis as apis
from headrace._src.serving import futures, request_values
from headrace._src.serving.core import ServerCore
from headrace._src.serving.models import DEFAULT_SIGNATURE, Model
from headrace._src.serving.protocols import statuses, wire
from headrace._src.serving.protocols.calls import Call, Calls
from headrace._src.serving.protocols.options import NetworkOptions
from headrace._src.serving.protocols.routes import Target
from headrace._src.serving.servables import invalid

PACKAGE = "tensorflow.serving"
MAX_TASKS = 256

_CODES = {code.value[0]: code for code in grpc.StatusCode}
_METADATA_FIELD = "signature_def"

Method = Callable[[Any, float], Awaitable[Any]]
"""From a request and its deadline to the reply."""


class Services:
    def __init__(self, core: ServerCore, options: NetworkOptions) -> None:
        self.in_flight = 0
        self._core, self._options = core, options
        self._calls = Calls(core, "GRPC", options.grpc_max_threads, options.max_queued_requests)

    def handlers(self) -> list[Any]:
        unary, service = self._unary, grpc.method_handlers_generic_handler
        prediction = {
            "Predict": unary(apis.PredictRequest, self._predict),
            "PredictStreamed": grpc.unary_stream_rpc_method_handler(self._predict_streamed),
            "Classify": unary(apis.ClassificationRequest, partial(self._infer, _CLASSIFY)),
            "Regress": unary(apis.RegressionRequest, partial(self._infer, _REGRESS)),
            "MultiInference": unary(apis.MultiInferenceRequest, self._multi_inference),
            "GetModelMetadata": unary(apis.GetModelMetadataRequest, self._metadata),
        }
        model = {
            "GetModelStatus": unary(apis.GetModelStatusRequest, self._status),
            "HandleReloadConfigRequest": unary(apis.ReloadConfigRequest, self._reload),
        }
        return [
            service(f"{PACKAGE}.PredictionService", prediction),
            service(f"{PACKAGE}.ModelService", model),
        ]

    def _unary(self, request_class: Any, method: Method) -> Any:
        async def handle(data: bytes, context: Any) -> bytes:
            async with self._answering(context) as deadline:
                return (await method(_parsed(data, request_class), deadline)).SerializeToString()

        return grpc.unary_unary_rpc_method_handler(handle)

    @contextlib.asynccontextmanager
    async def _answering(self, context: Any) -> AsyncIterator[float]:
        """Gives the call's deadline, and turns an error into its status."""
        seconds = context.time_remaining()
        self.in_flight += 1
        try:
            yield math.inf if seconds is None else time.monotonic() + seconds
        except errors.OpError as error:
            code = _CODES.get(error.error_code or errors.UNKNOWN, grpc.StatusCode.UNKNOWN)
            await context.abort(code, statuses.brief(error.message))
        finally:
            self.in_flight -= 1

    async def _predict(self, request: Any, deadline: float) -> Any:
        def work(model: Model) -> Any:
            inputs, name = (
                request_values.read_inputs(request.inputs),
                request.model_spec.signature_name,
            )
            outputs = model.predict(inputs, name, request.output_filter, call.deadline)
            return futures.then(outputs, partial(self._predict_response, call, name))

        with Call(self._calls, _target(request.model_spec), "Predict", deadline) as call:
            return await call.run(work)

    async def _predict_streamed(self, data: bytes, context: Any) -> None:
        def work(model: Model) -> Iterator[Any]:
            inputs, name = (
                request_values.read_inputs(request.inputs),
                request.model_spec.signature_name,
            )
            for outputs in model.stream(inputs, name, request.output_filter, call.deadline):
                yield futures.then(outputs, partial(self._predict_response, call, name))

        async with self._answering(context) as deadline:
            request = _parsed(data, apis.PredictRequest)
            with Call(
                self._calls, _target(request.model_spec), "PredictStreamed", deadline
            ) as call:
                async for response in call.stream(work):
                    await context.write(response.SerializeToString())

    def _predict_response(self, call: Call, signature_name: str, outputs: Any) -> Any:
        response = apis.PredictResponse(model_spec=_spec(call, signature_name))
        as_content = self._options.enable_serialization_as_tensor_content
        wire.write_outputs(outputs, response.outputs, as_content)
        return response

    async def _infer(self, task: _Task, request: Any, deadline: float) -> Any:
        with Call(self._calls, _target(request.model_spec), task.api, deadline) as call:
            name = request.model_spec.signature_name
            result = await call.run(partial(task.run, call, request.input, name))
            return task.response_class(model_spec=_spec(call, name), result=result)

    async def _multi_inference(self, request: Any, deadline: float) -> Any:
        _check_tasks(request.tasks)
        response, target = apis.MultiInferenceResponse(), _target(request.tasks[0].model_spec)
        with Call(self._calls, target, "MultiInference", deadline) as call:
            for wanted in request.tasks:
                task, name = _TASKS[wanted.method_name], wanted.model_spec.signature_name
                result = await call.run(partial(task.run, call, request.input, name))
                response.results.add(model_spec=_spec(call, name), **{task.field: result})
        return response

    async def _metadata(self, request: Any, deadline: float) -> Any:
        target = _target(request.model_spec)
        if set(request.metadata_field) != {_METADATA_FIELD}:
            raise invalid(f"metadata_field must be {_METADATA_FIELD}, not {request.metadata_field}")
        with self._calls.handle(target) as handle:
            signatures = apis.SignatureDefMap(signature_def=handle.servable.signature_defs)
        response = apis.GetModelMetadataResponse()
        response.model_spec.name, response.model_spec.version.value = handle.name, handle.version
        packed = response.metadata[_METADATA_FIELD]
        packed.type_url = f"type.googleapis.com/{signatures.DESCRIPTOR.full_name}"
        packed.value = signatures.SerializeToString()
        return response

    async def _status(self, request: Any, deadline: float) -> Any:
        response = apis.GetModelStatusResponse()
        for each in self._core.statuses(*_target(request.model_spec)):
            status = {
                "error_code": each.error_code,
                "error_message": statuses.brief(each.error_message),
            }
            response.model_version_status.add(version=each.version, state=each.state, status=status)
        return response

    async def _reload(self, request: Any, deadline: float) -> Any:
        if not self._options.enable_config_reload:
            problem = "Reloading over the network is off. Start with --enable_config_reload."
            raise errors.PermissionDeniedError(None, None, problem)
        if request.metric_names:
            raise errors.UnimplementedError(None, None, "A reload does not report metric_names.")
        await asyncio.wrap_future(_in_background(self._core.reload_config, request.config))
        return apis.ReloadConfigResponse(status={})


class _Task(NamedTuple):
    """Classification or regression."""

    api: str
    field: str
    response_class: Any
    write: Callable[[Any], Any]

    def run(self, call: Call, message: Any, signature_name: str, model: Model) -> Any:
        examples = request_values.read_examples(message)
        call.examples = len(examples)
        result = getattr(model, self.api.lower())(examples, signature_name, call.deadline)
        return futures.then(result, self.write)


_CLASSIFY = _Task(
    "Classify", "classification_result", apis.ClassificationResponse, wire.classification
)
_REGRESS = _Task("Regress", "regression_result", apis.RegressionResponse, wire.regression)
_TASKS = {"tensorflow/serving/classify": _CLASSIFY, "tensorflow/serving/regress": _REGRESS}


def _check_tasks(tasks: Any) -> None:
    if not 0 < len(tasks) <= MAX_TASKS:
        raise invalid(f"A request must have from 1 to {MAX_TASKS} tasks, but has {len(tasks)}.")
    first, names = _target(tasks[0].model_spec), set()
    for task in tasks:
        if _target(task.model_spec) not in (first, Target(first.name)):
            raise invalid("All ModelSpecs in a request must name the same model and version.")
        if task.method_name not in _TASKS:
            problem = f"Unsupported signature method_name: {task.method_name}"
            raise errors.UnimplementedError(None, None, problem)
        if (name := task.model_spec.signature_name or DEFAULT_SIGNATURE) in names:
            raise invalid(f"Duplicate evaluation of signature: {name}")
        names.add(name)


def _in_background(function: Callable[..., Any], *arguments: Any) -> Future[Any]:
    """Unlike an executor's thread, this one does not keep the process from ending."""
    future: Future[Any] = Future()
    settle = partial(futures.settle, future, partial(function, *arguments))
    threading.Thread(target=settle, name="serving reload", daemon=True).start()
    return future


def _parsed(data: bytes, request_class: Any) -> Any:
    try:
        return request_class.FromString(data)
    except DecodeError:
        raise invalid(f"The request is not a {request_class.__name__}.") from None


def _target(spec: Any) -> Target:
    if not spec.name:
        raise invalid("Missing ModelSpec name")
    version = spec.version.value if spec.HasField("version") else None
    return Target(spec.name, version, spec.version_label or None)


def _spec(call: Call, signature_name: str) -> Any:
    spec = apis.ModelSpec(name=call.name, signature_name=signature_name or DEFAULT_SIGNATURE)
    spec.version.value = call.version
    return spec
