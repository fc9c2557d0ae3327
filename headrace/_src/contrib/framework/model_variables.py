"""Making variables that belong to a model, and finding variables by name."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any

from headrace._src.contrib.framework.arg_scopes import add_arg_scope
from headrace._src.core import dtypes
from headrace._src.core.devices import DeviceSpec
from headrace._src.frontend.variable_functions import assign
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variable_scope import VariableScope, get_variable_scope
from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph.scopes import GraphKeys, device_v1, get_collection
from headrace._src.library.global_step import assert_global_step, get_global_step
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops.filling import zeros
from headrace._src.tf1.layers.contents import collect_once


@add_arg_scope
def variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    use_resource: bool | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """`get_variable` on a device. A `custom_getter` is called in its place."""
    options = {k: x for k, x in locals().items() if k not in ("name", "device", "custom_getter")}
    keys = [GraphKeys.GLOBAL_VARIABLES] if collections is None else collections
    options["collections"] = list(dict.fromkeys(keys))
    getter = (
        partial(custom_getter, reuse=get_variable_scope().reuse) if custom_getter else get_variable
    )
    with device_v1(device) if device else nullcontext():
        return getter(name, **options)


@add_arg_scope
def model_variable(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    collections: Any = None,
    caching_device: Any = None,
    device: Any = None,
    partitioner: Any = None,
    custom_getter: Any = None,
    use_resource: bool | None = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """A `variable` that is also among the model variables."""
    collections = [*(collections or ()), GraphKeys.GLOBAL_VARIABLES, GraphKeys.MODEL_VARIABLES]
    return variable(**locals())


def _untrained_in(collection: str) -> Callable[..., Variable]:
    def make(
        initial_value: Any,
        validate_shape: bool = True,
        name: str | None = None,
        use_resource: bool | None = None,
    ) -> Variable:
        return VariableV1(
            initial_value, False, [collection], validate_shape, name=name, use_resource=use_resource
        )

    make.__doc__ = f"A variable in the collection {collection!r}, which is not trained."
    return make


local_variable = _untrained_in(GraphKeys.LOCAL_VARIABLES)
global_variable = _untrained_in(GraphKeys.GLOBAL_VARIABLES)


def add_model_variable(var: Any) -> None:
    """Counts a variable among the model's."""
    collect_once(GraphKeys.MODEL_VARIABLES, var)


def assert_or_get_global_step(graph: Any = None, global_step_tensor: Any = None) -> Any:
    """The global step that is given, once it is checked, or else the graph's."""
    if global_step_tensor is None:
        return get_global_step(graph)
    assert_global_step(global_step_tensor)
    return global_step_tensor


def get_variables(
    scope: Any = None, suffix: str | None = None, collection: str = GraphKeys.GLOBAL_VARIABLES
) -> list[Any]:
    """The variables whose names start with the pattern `scope` and end with `suffix`."""
    pattern = scope.name if isinstance(scope, VariableScope) else scope
    if suffix is not None:
        pattern = f"{pattern or ''}.*{suffix}{'' if ':' in suffix else ':'}"
    return get_collection(collection, pattern)


def _finder(collection: str) -> Callable[..., list[Any]]:
    def find(scope: Any = None, suffix: str | None = None) -> list[Any]:
        return get_variables(scope, suffix, collection)

    find.__doc__ = f"`get_variables` in the collection {collection!r}."
    return find


get_model_variables = _finder(GraphKeys.MODEL_VARIABLES)
get_local_variables = _finder(GraphKeys.LOCAL_VARIABLES)
get_trainable_variables = _finder(GraphKeys.TRAINABLE_VARIABLES)


def get_variables_to_restore(include: Any = None, exclude: Any = None) -> list[Any]:
    """The variables in the scopes of `include`, or else all, less those in `exclude`'s."""
    for name, scopes in (("include", include), ("exclude", exclude)):
        if not isinstance(scopes, (list, tuple, type(None))):
            raise TypeError(f"{name} must be a list of scopes, but is {scopes!r}.")
    unwanted = {id(v) for scope in exclude or () for v in get_variables(scope)}
    found = (v for scope in ([None] if include is None else include) for v in get_variables(scope))
    return [v for v in found if id(v) not in unwanted]


def get_variables_by_suffix(suffix: str, scope: Any = None) -> list[Any]:
    """The variables whose names end with `suffix`."""
    return get_variables(scope, suffix)


def get_variables_by_name(given_name: str, scope: Any = None) -> list[Any]:
    """The variables that were given this name, in whichever scope."""
    return get_variables(scope, f"/{given_name}:|^{given_name}:")


def get_unique_variable(var_op_name: str) -> Any:
    """The variable whose whole name this is."""
    for candidate in get_variables(re.escape(var_op_name)):
        if candidate.op.name == var_op_name:
            return candidate
    raise ValueError(f"No variable is named {var_op_name!r}.")


def get_variable_full_name(var: Any) -> str:
    """The name that a variable, or the whole that it is a part of, has in checkpoints."""
    return var._save_slice_info.full_name if var._save_slice_info else var.op.name


def filter_variables(
    var_list: Any,
    include_patterns: Any = None,
    exclude_patterns: Any = None,
    reg_search: bool = True,
) -> list[Any]:
    """The variables whose names have one of `include_patterns`, and none of `exclude_patterns`."""
    find = re.search if reg_search else re.match

    def has(variable: Any, patterns: Any) -> bool:
        return any(find(pattern, variable.name) for pattern in patterns)

    wanted = (v for v in var_list if include_patterns is None or has(v, include_patterns))
    return [v for v in wanted if not has(v, exclude_patterns or ())]


def zero_initializer(ref: Any, use_locking: bool = True, name: str = "zero_initializer") -> Any:
    """An op that starts a variable at zero."""
    return assign(ref, zeros(ref.shape, ref.dtype), name=name)


class VariableDeviceChooser:
    """A device function that deals variables out among a job's tasks."""

    def __init__(
        self,
        num_tasks: int = 0,
        job_name: str = "ps",
        device_type: str = "CPU",
        device_index: int = 0,
        replica: int | None = None,
    ) -> None:
        self._spec = DeviceSpec(replica=replica, device_type=device_type, device_index=device_index)
        self._job_name, self._tasks = job_name, itertools.cycle(range(num_tasks))

    def __call__(self, op: Any) -> str:
        task = next(self._tasks, None)
        spec = self._spec if task is None else self._spec.replace(job=self._job_name, task=task)
        return spec.to_string()
