"""Variables that are found by name: `get_variable`, and templates."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import as_shape
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variable_scope import (
    VariableScope,
    get_variable_scope,
    graph_store,
    variable_scope,
)
from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.default_graph import executing_eagerly_outside_functions, get_default_graph
from headrace._src.graph.scopes import GraphKeys
from headrace._src.library import initializers, partitioned_variables
from headrace._src.library.partitioned_variables import PartitionedVariable
from headrace._src.ops import filling


def get_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """The variable of this name in the current variable scope: new, unless the scope reuses."""
    scope = get_variable_scope()
    inherited = {
        "dtype": dtype,
        "initializer": initializer,
        "regularizer": regularizer,
        "caching_device": caching_device,
        "partitioner": partitioner,
        "use_resource": use_resource,
        "constraint": constraint,
    }
    options = {key: getattr(scope, key) if x is None else x for key, x in inherited.items()}
    options["dtype"] = dtypes.as_dtype(options["dtype"])
    if trainable is None:
        trainable = synchronization is not VariableSynchronization.ON_READ
    options.update(
        name=scope.full_name(name),
        shape=shape,
        reuse=scope.reuse,
        trainable=trainable,
        collections=collections,
        validate_shape=validate_shape,
        synchronization=synchronization,
        aggregation=aggregation,
    )
    custom_getter = scope.custom_getter if custom_getter is None else custom_getter
    with get_default_graph().name_scope(None):
        if dtype is not None and initializer is not None and not callable(initializer):
            _check_dtype(initializer, options["name"], options["dtype"])
        if custom_getter is None:
            return _find_or_create(**options)
        if not callable(custom_getter):
            raise ValueError(f"custom_getter must be callable, but is {custom_getter!r}.")
        if not _takes(custom_getter, "constraint"):
            del options["constraint"]
        return custom_getter(getter=_find_or_create, **options)


def get_local_variable(
    name: str,
    shape: Any = None,
    dtype: Any = None,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = False,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    validate_shape: bool = True,
    use_resource: bool | None = None,
    custom_getter: Any = None,
    constraint: Any = None,
    synchronization: VariableSynchronization = VariableSynchronization.AUTO,
    aggregation: VariableAggregation = VariableAggregation.NONE,
) -> Any:
    """`get_variable` for a local variable, which is never trainable."""
    return get_variable(
        name,
        shape,
        dtype,
        initializer,
        regularizer,
        False,
        [*(collections or ()), GraphKeys.LOCAL_VARIABLES],
        caching_device,
        partitioner,
        validate_shape,
        use_resource,
        custom_getter,
        constraint,
        synchronization,
        aggregation,
    )


def _check_dtype(value: Any, name: str, dtype: DType) -> None:
    # Converting an array, which may be a large table, would leave a copy of it in the graph.
    found = dtypes.as_dtype(value.dtype) if hasattr(value, "dtype") else convert(value).dtype
    if found is not dtype:
        raise ValueError(f"Variable {name} is {dtype.name}, but its initializer is {found.name}.")


def _find_or_create(
    name: str,
    shape: Any = None,
    dtype: Any = dtypes.float32,
    initializer: Any = None,
    regularizer: Any = None,
    reuse: Any = None,
    trainable: bool | None = None,
    collections: Any = None,
    caching_device: Any = None,
    partitioner: Any = None,
    **options: Any,
) -> Any:
    """The getter that custom getters are given. `name` is whole."""
    options.update(
        regularizer=regularizer,
        trainable=trainable,
        collections=collections,
        caching_device=caching_device,
    )
    dims, dtype = as_shape(shape), dtypes.as_dtype(dtype)
    if partitioner is not None and initializer is not None and not callable(initializer):
        given = initializer.shape if is_tensor(initializer) else np.shape(initializer)
        dims = shapes.merge(dims, as_shape(given), f"The shapes of {name} and its initializer")
    store: dict[str, PartitionedVariable] = graph_store("partitioned_variables_by_name", dict)
    if _is_claimed(name, store, reuse):
        return _shared_parts(store[name], dims, dtype, reuse, partitioner)
    if partitioner is None or dims == ():
        return _single(name, shape, dtype, initializer, reuse, **options)
    if _is_claimed(name, graph_store("variables_by_name", dict), reuse):
        raise ValueError(f"Variable {name} already exists, and is not partitioned.")
    _check_new(name, reuse)
    store[name] = _partitioned(name, dims, dtype, initializer, partitioner, reuse, options)
    return store[name]


def _is_claimed(name: str, store: dict[str, Any], reuse: Any) -> bool:
    # In eager mode a name is no claim: without reuse, each call makes a variable.
    return name in store and bool(reuse or not executing_eagerly_outside_functions())


def _check_new(name: str, reuse: Any) -> None:
    if reuse is True:
        raise ValueError(
            f"Variable {name} does not exist, or was not created with tf.get_variable(). "
            "To create it, open its variable scope with reuse=tf.AUTO_REUSE."
        )


def _partitioned(
    name: str,
    dims: shapes.Shape,
    dtype: DType,
    initializer: Any,
    partitioner: Any,
    reuse: Any,
    options: dict[str, Any],
) -> PartitionedVariable:
    counts = partitioned_variables.partition_counts(name, dims, dtype, partitioner)
    parts = []
    for number, box in enumerate(partitioned_variables.boxes(name, dims, counts)):
        part_name = f"{name}/part_{number}"
        if initializer is None or callable(initializer):
            start = _bound(initializer, part_name, tuple(box.var_shape), dtype, box)
        else:
            start = partial(partitioned_variables.cut, initializer, dtype, box)
        parts.append(_single(part_name, None, dtype, start, reuse, **options))
        parts[-1]._save_slice_info = box
    return PartitionedVariable(name, dims, dtype, parts, counts)


def _shared_parts(
    variable: PartitionedVariable, dims: shapes.Shape, dtype: DType, reuse: Any, partitioner: Any
) -> PartitionedVariable:
    name, own = variable.name, variable._get_partitions()
    _shared(variable, name, dims, dtype, reuse)
    if partitioner is not None:
        whole = as_shape(variable.shape)
        counts = partitioned_variables.partition_counts(name, whole, dtype, partitioner)
        if counts != own:
            raise ValueError(f"Cannot share variable {name}, which is split {own}, as {counts}.")
    return variable


def _single(
    name: str,
    shape: Any,
    dtype: DType,
    initializer: Any,
    reuse: Any,
    regularizer: Any,
    **options: Any,
) -> Variable:
    from_value = initializer is not None and not callable(initializer)
    if from_value and shape is not None:
        raise ValueError(f"The initializer of {name} is a value, so do not also give a shape.")
    dims = as_shape(shape)
    store: dict[str, Variable] = graph_store("variables_by_name", dict)
    if _is_claimed(name, store, reuse):
        return _shared(store[name], name, dims, dtype, reuse)
    _check_new(name, reuse)
    store[name] = variable = VariableV1(
        initializer if from_value else _bound(initializer, name, dims, dtype),
        name=name,
        dtype=None if from_value else dtype,
        shape=dims,
        **options,
    )
    if regularizer is not None and not executing_eagerly_outside_functions():
        with (
            variable.graph.as_default(),
            variable.graph.colocate_with(variable),
            variable.graph.name_scope(f"{name.rstrip('/')}/Regularizer/"),
        ):
            if (loss := regularizer(variable)) is not None:
                variable.graph.add_to_collection(GraphKeys.REGULARIZATION_LOSSES, loss)
    return variable


def _shared(variable: Any, name: str, dims: shapes.Shape, dtype: DType, reuse: Any) -> Any:
    if reuse is False:
        first = (
            variable._variable_list[0] if isinstance(variable, PartitionedVariable) else variable
        )
        raise ValueError(
            f"Variable {name} already exists. To share it, open its variable scope with "
            f"reuse=True or reuse=tf.AUTO_REUSE.\n  Made at {first.op.line}"
        )
    if dtype is not variable.dtype or not shapes.compatible(dims, as_shape(variable.shape)):
        raise ValueError(
            f"Cannot share variable {name}, which is {variable.dtype.name} and has shape "
            f"{variable.shape}, as {dtype.name} with shape {shapes.describe(dims)}."
        )
    return variable


def _bound(
    initializer: Any, name: str, dims: shapes.Shape, dtype: DType, box: Any = None
) -> Callable[[], Any]:
    """A function of no arguments that gives the initial value, or that of one part's `box`."""
    if initializer is None:
        if dtype.is_complex:
            raise ValueError(f"Variable {name} is {dtype.name}, so it needs an initializer.")
        initializer = initializers.GlorotUniform() if dtype.is_floating else filling.zeros
    if isinstance(initializer, type):
        initializer = initializer()
    if shapes.is_known(dims):
        extra = {"partition_info": box} if _takes(initializer, "partition_info") else {}
        return partial(initializer, list(dims), dtype=dtype, **extra)
    try:
        inspect.signature(initializer).bind()
    except TypeError:
        problem = f"The shape of the new variable {name} must be known, but is"
        raise ValueError(f"{problem} {shapes.describe(dims)}.") from None
    return initializer


def _takes(function: Callable[..., Any], keyword: str) -> bool:
    parameters = inspect.signature(function).parameters
    return keyword in parameters or any(p.kind is p.VAR_KEYWORD for p in parameters.values())


def create_partitioned_variables(
    shape: Any,
    slicing: Any,
    initializer: Any,
    dtype: Any = dtypes.float32,
    trainable: bool = True,
    collections: Any = None,
    name: str | None = None,
    reuse: Any = None,
) -> list[Variable]:
    """The parts of a variable that has `slicing[axis]` of them along each axis."""
    with variable_scope(name, "PartitionedVariable", reuse=reuse) as scope:
        with get_default_graph().name_scope(None):
            options = {"trainable": trainable, "collections": collections, "reuse": scope.reuse}
            partitioner = lambda shape, dtype: slicing  # noqa: E731
            return list(
                _find_or_create(
                    scope.name,
                    shape,
                    dtype,
                    initializer,
                    partitioner=partitioner,
                    use_resource=scope.use_resource,
                    **options,
                )
            )


def no_regularizer(_: Any) -> None:
    """A regularizer that switches off the variable scope's."""


class Template:
    """A function that creates its variables at its first call, and shares them with later ones."""

    def __init__(
        self,
        name: str,
        func: Callable[..., Any],
        create_scope_now: bool,
        unique_name: str | None,
        custom_getter: Any,
    ) -> None:
        self.name = name
        self.func = func
        self.variable_scope: VariableScope | None = None
        self._open = partial(variable_scope, unique_name, name, custom_getter=custom_getter)
        self._called = False
        if create_scope_now:
            with self._open(auxiliary_name_scope=False) as scope:
                self.variable_scope = scope

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self.variable_scope is None:
            with self._open() as self.variable_scope:
                return self._call(args, kwargs)
        with variable_scope(self.variable_scope, reuse=self._called):
            return self._call(args, kwargs)

    def _call(self, args: Any, kwargs: Any) -> Any:
        trainable = get_default_graph().get_collection_ref(GraphKeys.TRAINABLE_VARIABLES)
        count = len(trainable)
        result = self.func(*args, **kwargs)
        if self._called and len(trainable) > count:
            raise ValueError(
                f"The template {self.name!r} made the trainable variable {trainable[count].name!r} "
                "after its first call. Use tf.get_variable, not tf.Variable, so that it is shared."
            )
        self._called = True
        return result

    @property
    def variable_scope_name(self) -> str | None:
        return None if self.variable_scope is None else f"{self.variable_scope.name.rstrip('/')}/"

    def _collection(self, key: str) -> list[Variable]:
        found = get_default_graph().get_collection(key, self.variable_scope_name)
        if self._called and executing_eagerly_outside_functions():
            made = graph_store("variables_by_name", dict).values()
            own = [v for v in made if v.name.startswith(self.variable_scope_name)]
            trainable = [variable for variable in own if variable.trainable]
            kinds = {GraphKeys.GLOBAL_VARIABLES: own, GraphKeys.TRAINABLE_VARIABLES: trainable}
            return kinds.get(key, [])
        return found if self._called else []

    @property
    def global_variables(self) -> list[Variable]:
        return self._collection(GraphKeys.GLOBAL_VARIABLES)

    @property
    def local_variables(self) -> list[Variable]:
        return self._collection(GraphKeys.LOCAL_VARIABLES)

    @property
    def trainable_variables(self) -> list[Variable]:
        return self._collection(GraphKeys.TRAINABLE_VARIABLES)

    @property
    def non_trainable_variables(self) -> list[Variable]:
        return [variable for variable in self.global_variables if not variable.trainable]

    @property
    def variables(self) -> list[Variable]:
        return self.global_variables + self.local_variables


def make_template(
    name_: str,
    func_: Callable[..., Any],
    create_scope_now_: bool = False,
    unique_name_: str | None = None,
    custom_getter_: Any = None,
    **kwargs: Any,
) -> Template:
    """`func_` in a variable scope of its own, so that all of its calls share their variables."""
    if name_ is None:
        raise ValueError("A template needs a name.")
    function = partial(func_, **kwargs) if kwargs else func_
    return Template(name_, function, create_scope_now_, unique_name_, custom_getter_)
