"""A graph's variable as a VariableDef, which names the ops that it is made of."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core import shapes
from headrace._src.core.namespaces import deferred
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import variable_behind
from headrace._src.ops import variables

NAMES = ("variable_name", "initial_value_name", "initializer_name", "snapshot_name")
"""The fields that name an op or a tensor."""


class SaveSliceInfo(NamedTuple):
    """The part of a larger variable that a variable is, in checkpoints."""

    full_name: str
    full_shape: Any
    var_offset: Any
    var_shape: Any

    @property
    def spec(self) -> str:
        extents = (f"{a},{n}" for a, n in zip(self.var_offset, self.var_shape, strict=True))
        return f"{' '.join(map(str, self.full_shape))} {':'.join(extents)}"


def to_proto(variable: Any, export_scope: str | None) -> Any:
    if variable._is_eager:
        raise RuntimeError("A variable that is made in eager mode has no VariableDef.")
    prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
    if not variable.name.startswith(prefix):
        return None
    parts = variable.handle, variable._initial_value, variable.initializer, variable._snapshot
    names = {
        key: x.name.removeprefix(prefix)
        for key, x in zip(NAMES, parts, strict=True)
        if x is not None
    }
    part = getattr(variable, "_save_slice_info", None)
    return deferred("formats.meta_graph:VariableDef")(
        is_resource=variables.is_resource(variable),
        trainable=variable.trainable,
        synchronization=variable.synchronization.value,
        aggregation=variable.aggregation.value,
        save_slice_info_def=part and {key: getattr(part, key) for key in SaveSliceInfo._fields},
        **names,
    )


def fill(variable: Any, proto: Any, import_scope: str | None) -> None:
    """Makes `variable` the one whose ops, in the default graph, `proto` names."""
    graph, prefix = get_default_graph(), f"{import_scope.rstrip('/')}/" if import_scope else ""
    handle, initial_value, initializer, snapshot = (
        graph.as_graph_element(prefix + name) if name else None
        for name in (getattr(proto, key) for key in NAMES)
    )
    if handle is None or variable_behind(handle) is None:
        raise ValueError(f"{prefix}{proto.variable_name} is not a variable that can be used here.")
    if snapshot is None:
        snapshot = variables.read(handle) if handle.is_handle else handle
    variable.handle, variable._shared_name = handle, handle.op.name
    variable._initial_value, variable._snapshot = initial_value, snapshot
    variable.initializer = getattr(initializer, "op", initializer)
    variable._validate_shape = shapes.is_known(handle.spec.content.shape)
    variable.trainable = proto.trainable
    variable.synchronization = VariableSynchronization(proto.synchronization)
    variable.aggregation = VariableAggregation(proto.aggregation)
    if proto.HasField("save_slice_info_def"):
        part = proto.save_slice_info_def
        sizes = map(list, (part.full_shape, part.var_offset, part.var_shape))
        variable._save_slice_info = SaveSliceInfo(prefix + part.full_name, *sizes)
