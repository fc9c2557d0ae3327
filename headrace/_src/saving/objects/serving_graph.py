"""The top-level graph of a TF2 SavedModel, by which a Session or a server runs its functions."""

from __future__ import annotations

import uuid
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, nest
from headrace._src.formats.meta_graph import SaverDef, SignatureDef, TensorInfo
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import apply, constant_of
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation, variable_behind
from headrace._src.graph.scopes import control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.library.resources import TrackableResource
from headrace._src.ops import assignments, grouping, sources, variables
from headrace._src.saving import translation
from headrace._src.saving.checkpoints import object_graph, saveables
from headrace._src.saving.objects import structures
from headrace._src.saving.objects.functions import op_name
from headrace._src.saving.objects.traces import Trace
from headrace._src.saving.saved_models import constants, tensor_info


class Written(NamedTuple):
    """A trace that is in the library."""

    trace: Trace
    name: str
    bound: Sequence[int]
    """The node of the object graph that each of its captures is."""


class State(NamedTuple):
    """The functions that save and restore an object's own tensors."""

    keys: Sequence[str]
    """The checkpoint's key for each tensor, in the order that `restore` takes them."""
    tensors: Written
    restore: Written


def create_resource(resource: TrackableResource, shared_name: str) -> Tensor:
    """A resource's op in the default graph. Ops of one shared name are one table in TensorFlow."""
    handle = resource._create_resource()
    op = variable_behind(handle)
    if op is not None and "shared_name" in op.attrs:
        op.attrs = {**op.attrs, "shared_name": shared_name}
    return handle


def new_shared_name() -> str:
    return f"table_{uuid.uuid4()}"


class ServingGraph:
    """Its methods add to the default graph."""

    def __init__(self) -> None:
        self.tensors: dict[int, Tensor] = {}
        """What stands for each node of the object graph that a function can capture."""
        self._assets: dict[int, Operation] = {}
        """What gives each asset's variable its path."""

    def add_variable(self, number: int, variable: Variable) -> None:
        spec, name = variable._spec, op_name(variable._shared_name)
        handle = apply(variables.VARIABLE_HANDLE, name=name, dtype=spec.dtype, shape=spec.shape)
        self.tensors[number] = handle

    def add_asset(self, number: int) -> Tensor:
        """The tensor that the path is fed to. A variable keeps it for later runs."""
        path = sources.placeholder(dtypes.string, (), "asset_path_initializer")
        handle = apply(variables.VARIABLE_HANDLE, name="asset_path", dtype=dtypes.string, shape=())
        self._assets[number] = apply("AssignVariableOp", handle, path)
        self.tensors[number] = handle
        return path

    def add_constant(self, number: int, value: np.ndarray) -> Tensor:
        self.tensors[number] = constant_of(value.view())
        return self.tensors[number]

    def call(self, function: Written, arguments: Sequence[Tensor]) -> Operation:
        captured = [
            variables.read(self.tensors[n]) if n in self._assets else self.tensors[n]
            for n in function.bound
        ]
        results = function.trace.results
        attrs: dict[str, Any] = {"Tout": [x.dtype for x in results], "f": function.name}
        made = translation.foreign("StatefulPartitionedCall", [*arguments, *captured], **attrs)
        op = made if isinstance(made, Operation) else translation.as_list(made)[0].op
        for output, result in zip(op.outputs, results, strict=True):
            output.set_shape(result.spec.shape)
        return op

    def signature_def(self, key: str, function: Written) -> Any:
        inputs = {
            name: sources.placeholder(spec.dtype, spec.shape, op_name(f"{key}_{name}"))
            for name, spec in sorted(function.trace.inputs[1].items())
        }
        op = self.call(function, list(inputs.values()))
        outputs = structures.assembled(function.trace.outputs, op.outputs)
        return SignatureDef(
            inputs=_infos(inputs),
            outputs=_infos(outputs),
            method_name=constants.PREDICT_METHOD_NAME,
        )

    def init_op(self, initializers: Sequence[Written]) -> Operation:
        assignments = list(self._assets.values())
        with control_dependencies(assignments):
            calls = [self.call(function, ()) for function in initializers]
        return grouping.group(assignments, calls, name="NoOp")

    def saver_def(self, keys: Mapping[int, str], states: Sequence[State], objects: Any) -> Any:
        """`keys` has each variable's, and `objects` is the checkpoint's TrackableObjectGraph."""
        path = sources.placeholder(dtypes.string, (), "saver_filename")
        with get_default_graph().name_scope("save"):
            values = {key: variables.read(self.tensors[number]) for number, key in keys.items()}
            for state in states:
                values.update(zip(state.keys, self.call(state.tensors, ()).outputs, strict=True))
            with control_dependencies([object_graph.save(path, objects, values)]):
                saved = sources.identity(path, "control_dependency")
            entries = [(key, "", x.dtype) for key, x in values.items()]
            found = saveables.read_tensors(path, entries) if entries else []
            read = dict(zip(values, found, strict=True))
            restores = [assignments.ASSIGN(self.tensors[n], read[key]) for n, key in keys.items()]
            restores += [self.call(x.restore, [read[key] for key in x.keys]) for x in states]
            restore = grouping.group(nest.flatten(restores), name="restore_all")
        return SaverDef(
            filename_tensor_name=path.name,
            save_tensor_name=saved.name,
            restore_op_name=restore.name,
            version=SaverDef.V2,
        )


def _infos(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tensor_info.build_tensor_info(x) for name, x in tensors.items()}


def init_signature(op: Operation) -> Any:
    info = TensorInfo(name=op.name, tensor_shape={"unknown_rank": True})
    return SignatureDef(outputs={constants.INIT_OP_SIGNATURE_KEY: info})
