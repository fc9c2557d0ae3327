"""A function of named arrays that a model offers."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import conversion, dtypes, errors, shapes
from headrace._src.formats import tensors
from headrace._src.formats.meta_graph import SignatureDef, TensorInfo
from headrace._src.saving.saved_models.constants import PREDICT_METHOD_NAME
from headrace._src.serving import futures
from headrace._src.serving.servables import invalid

Arrays = dict[str, np.ndarray]


class Port(NamedTuple):
    """An input or an output, as it is declared. `dtype` is None for one that we lack."""

    dtype: Any
    shape: shapes.Shape = None


class Signature:
    """`run` is what a subclass adds. `Signature.of` makes one from a function."""

    is_batchable = False
    """Whether it may be run on several requests' rows at once, and run again if that fails."""

    def __init__(self, definition: Any) -> None:
        self.definition, self.method_name = definition, definition.method_name
        self.inputs = {key: _port(info) for key, info in sorted(definition.inputs.items())}
        self.outputs = {key: _port(info) for key, info in sorted(definition.outputs.items())}
        self.defaults = {key: tensors.to_array(x) for key, x in definition.defaults.items()}
        self._every_output = tuple(self.outputs)

    @staticmethod
    def of(
        function: Callable[..., Any],
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Any],
        is_batchable: bool = False,
    ) -> Signature:
        """`inputs` and `outputs` are TensorSpecs by name.

        `function` takes the inputs as keywords, and gives a dict of arrays or a future of one. A
        generator function streams such results.
        """
        definition = SignatureDef(
            inputs=_infos(inputs), outputs=_infos(outputs), method_name=PREDICT_METHOD_NAME
        )
        is_generator = inspect.isgeneratorfunction(function)
        signature = (_StreamingSignature if is_generator else _FunctionSignature)(
            definition, function
        )
        signature.is_batchable = is_batchable
        return signature

    def run(self, inputs: Arrays, outputs: tuple[str, ...], deadline: float | None) -> Any:
        """Those outputs, or a future of them. Both arguments have been checked."""
        raise NotImplementedError

    def stream(self, inputs: Arrays, outputs: tuple[str, ...]) -> Iterator[Any] | None:
        """What `run` gives, any number of times. It is None if there is only ever one result."""
        return None

    def is_brief(self, inputs: Arrays) -> bool:
        """Whether `run` is sure to give a few numbers within about a tenth of a millisecond."""
        return False

    def prepare(self, rows: int) -> None:
        """Gets ready to be run on that many rows, with no request to learn from."""

    def checked_inputs(self, given: Mapping[str, Any]) -> Arrays:
        """Contiguous arrays, in the order of `inputs`. An array must have its input's dtype."""
        if given.keys() != self.inputs.keys():
            given = self._with_defaults(given)
        arrays = {}
        for key, (dtype, _) in self.inputs.items():
            value = given[key]
            is_typed = (
                type(value) is np.ndarray and dtype is not None and value.dtype == dtype.numpy
            )
            if not (is_typed and _is_plain(value)):
                value = _converted(key, value, dtype)
            arrays[key] = value
        return arrays

    def _with_defaults(self, given: Mapping[str, Any]) -> Mapping[str, Any]:
        extra = given.keys() - self.inputs.keys()
        missing = self.inputs.keys() - given.keys() - self.defaults.keys()
        if extra or missing:
            problem = f"Sent extra: {_listed(extra)}. Missing but required: {_listed(missing)}."
            raise invalid(f"The inputs are not the signature's {_listed(self.inputs)}. {problem}")
        return {**self.defaults, **given}

    def checked_outputs(self, output_filter: Collection[str]) -> tuple[str, ...]:
        if not output_filter:
            return self._every_output
        for key in output_filter:
            if key not in self.outputs:
                problem = f"output tensor alias not found in signature: {key:.200}"
                raise invalid(f"{problem} Outputs expected to be in {_listed(self.outputs)}.")
        if len(wanted := set(output_filter)) != len(output_filter):
            raise invalid(f"duplicate output tensor alias in {_listed(output_filter)}")
        return tuple(sorted(wanted))


class _FunctionSignature(Signature):
    def __init__(self, definition: Any, function: Callable[..., Any]) -> None:
        super().__init__(definition)
        self._function = function

    def run(self, inputs: Arrays, outputs: tuple[str, ...], deadline: float | None) -> Any:
        return self._picked(self._function(**inputs), outputs)

    def _picked(self, result: Any, outputs: tuple[str, ...]) -> Any:
        def pick(results: Mapping[str, Any]) -> Arrays:
            return {x: conversion.to_fed_array(results[x], self.outputs[x].dtype) for x in outputs}

        return futures.then(result, pick)


class _StreamingSignature(_FunctionSignature):
    def run(self, inputs: Arrays, outputs: tuple[str, ...], deadline: float | None) -> Any:
        problem = "This signature streams its results. Call stream, not predict."
        raise errors.FailedPreconditionError(None, None, problem)

    def stream(self, inputs: Arrays, outputs: tuple[str, ...]) -> Iterator[Any]:
        return (self._picked(result, outputs) for result in self._function(**inputs))


def _is_plain(array: np.ndarray) -> bool:
    flags = array.flags
    return flags.c_contiguous and flags.aligned and not array.dtype.hasobject


def _converted(key: str, value: Any, dtype: dtypes.DType | None) -> np.ndarray:
    if dtype is None or dtype in (dtypes.resource, dtypes.variant):
        raise errors.UnimplementedError(None, None, f"The input {key!r} is of no type to feed.")
    is_typed = isinstance(value, np.ndarray) and value.dtype.kind not in "SU"
    if is_typed and value.dtype != dtype.numpy:
        given = "string" if value.dtype == object else value.dtype.name
        raise invalid(f"Expects arg {key!r} to be {dtype.name} but {given} is provided")
    try:
        is_text = dtype is dtypes.string
        return conversion.to_fed_array(
            value if is_text else conversion.to_array(value, dtype), dtype
        )
    except (TypeError, ValueError, OverflowError) as error:
        raise invalid(f"The input {key!r} is not a {dtype.name} tensor: {error!s:.200}") from None


def _listed(keys: Collection[str]) -> str:
    return f"{{{','.join(sorted(keys)):.500}}}"


def _port(info: Any) -> Port:
    try:
        dtype = tensors.to_dtype(info.dtype)
    except (TypeError, ValueError, NotImplementedError):
        dtype = None
    return Port(
        dtype, tensors.to_shape(info.tensor_shape) if info.HasField("tensor_shape") else None
    )


def _infos(specs: Mapping[str, Any]) -> dict[str, Any]:
    def info(key: str, spec: Any) -> Any:
        is_plain = spec.shape is None or isinstance(spec.shape, (tuple, list))
        dims = spec.shape if is_plain else None if spec.shape.rank is None else spec.shape.as_list()
        dtype = dtypes.as_dtype(spec.dtype).as_datatype_enum
        return TensorInfo(name=f"{key}:0", dtype=dtype, tensor_shape=tensors.shape_proto(dims))

    return {key: info(key, spec) for key, spec in specs.items()}
