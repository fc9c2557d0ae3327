"""The base class of TF1's optimizers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from headrace._src.autodiff.gradients import gradients_v1
from headrace._src.autodiff.tape import GradientTape
from headrace._src.core import dtypes, nest
from headrace._src.frontend import replication
from headrace._src.frontend.tracking import Trackable, slot_key
from headrace._src.frontend.variable_scope import VariableScope, variable_scope
from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph.building import convert, graph_of, op_scope
from headrace._src.graph.default_graph import executing_eagerly_outside_functions, outside_functions
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operand import unwrapped
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys
from headrace._src.library import slots
from headrace._src.library.partitioned_variables import parts_in
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import grouping, partitions, segments, shaping, variables


class Optimizer(Trackable):
    """Turns gradients into updates of variables.

    A subclass defines `_apply_dense` and, for IndexedSlices, `_apply_sparse`. It may also define
    `_create_slots`, `_prepare` and `_finish`, and the `_resource_apply_` methods if resource
    variables need other code.
    """

    # A step reads its variables before it writes them, so every kind of gating gives one result.
    GATE_NONE = 0
    GATE_OP = 1
    GATE_GRAPH = 2

    def __init__(
        self, use_locking: bool, name: str, use_own_namescope_for_non_slot_vars: bool = False
    ) -> None:
        if not name:
            raise ValueError("An optimizer needs a name.")
        self._use_locking = use_locking
        self._name = name
        self._own_scope: VariableScope | None = None
        if use_own_namescope_for_non_slot_vars:
            with variable_scope(None, name) as scope:
                self._own_scope = scope
        self._slots: dict[str, dict[Variable, Variable]] = {}
        self._non_slot_dict: dict[tuple[str, Graph | None], Variable] = {}

    def get_name(self) -> str:
        return self._name

    def minimize(
        self,
        loss: Any,
        global_step: Variable | None = None,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        name: str | None = None,
        grad_loss: Any = None,
    ) -> Operation:
        """An op that takes one step down the gradient of `loss`, and adds 1 to `global_step`."""
        pairs = self.compute_gradients(
            loss,
            var_list=var_list,
            gate_gradients=gate_gradients,
            aggregation_method=aggregation_method,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            grad_loss=grad_loss,
        )
        return self.apply_gradients(pairs, global_step=global_step, name=name)

    def compute_gradients(
        self,
        loss: Any,
        var_list: Any = None,
        gate_gradients: int = GATE_OP,
        aggregation_method: Any = None,
        colocate_gradients_with_ops: bool = False,
        grad_loss: Any = None,
    ) -> list[tuple[Any, Variable]]:
        """(gradient, variable) pairs, by default for the trainable variables."""
        if gate_gradients not in (self.GATE_NONE, self.GATE_OP, self.GATE_GRAPH):
            raise ValueError(f"gate_gradients must be 0, 1 or 2, but is {gate_gradients!r}.")
        if callable(loss) and executing_eagerly_outside_functions():
            return _taped_gradients(loss, var_list, grad_loss)
        if executing_eagerly():
            raise RuntimeError("In eager mode, the loss must be a function that computes it.")
        loss = loss() if callable(loss) else loss
        self._assert_valid_dtypes([loss] if grad_loss is None else [loss, grad_loss])
        if var_list is None:
            var_list = graph_of(loss).get_collection(GraphKeys.TRAINABLE_VARIABLES)
        targets = parts_in(var_list)
        if not targets:
            raise ValueError("No variables to optimize.")
        grads = gradients_v1(
            loss,
            targets,
            grad_loss,
            colocate_gradients_with_ops=colocate_gradients_with_ops,
            aggregation_method=aggregation_method,
        )
        pairs = list(zip(grads, targets, strict=True))
        self._assert_valid_dtypes([var for grad, var in pairs if grad is not None])
        return pairs

    def apply_gradients(
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
        skip_gradients_aggregation: bool = False,
    ) -> Operation:
        """An op that applies (gradient, variable) pairs, and then adds 1 to `global_step`.

        Under a strategy, the sums of all the replicas' gradients are applied once.
        """
        pairs, mode = _usable_pairs(list(grads_and_vars)), replication.current.mode
        if mode.replica is None:
            if mode.strategy and mode.strategy.num_replicas_in_sync > 1:
                raise RuntimeError("Under a strategy, call apply_gradients inside strategy.run.")
            return self._apply_pairs(pairs, global_step, name)

        def apply_once(strategy: Any, pairs: list[Any], global_step: Any) -> Operation:
            grads, var_list = zip(*pairs, strict=True)
            if not skip_gradients_aggregation:
                grads = strategy.extended.batch_reduce_to("SUM", pairs)
            firsts = [strategy.experimental_local_results(grad)[0] for grad in grads]
            return self._apply_pairs(list(zip(firsts, var_list, strict=True)), global_step, name)

        return mode.replica.merge_call(apply_once, (pairs, global_step))

    def _apply_pairs(
        self, pairs: list[tuple[Any, Variable]], global_step: Variable | None, name: str | None
    ) -> Operation:
        var_list = [var for _, var in pairs]
        graph = graph_of(var_list)
        with slots.beside(var_list[0]):
            self._create_slots(var_list)
        with op_scope(name, self._name, var_list) as scope:
            self._prepare()
            with graph.control_dependencies(_gate(pairs)):
                version = graph.version
                updates = [self._update(grad, var) for grad, var in pairs]
            for made in graph.ops_since(version):
                made.is_lock_free = not self._use_locking
            if global_step is None:
                step = self._finish(updates, scope)
            else:
                finished = self._finish(updates, "update")
                with graph.control_dependencies([finished]), graph.colocate_with(global_step):
                    step = global_step.assign_add(1, name=scope, read_value=False)
        op = getattr(step, "op", step)
        if executing_eagerly_outside_functions():
            return op
        if op not in graph.get_collection_ref(GraphKeys.TRAIN_OP):
            graph.add_to_collection(GraphKeys.TRAIN_OP, op)
        return op

    def _update(self, grad: Any, var: Variable) -> Any:
        graph = graph_of(var)
        with graph.name_scope(f"update_{slots.base_name(var)}"), graph.colocate_with(var):
            if isinstance(grad, IndexedSlices):
                if var.constraint is not None:
                    raise RuntimeError(f"{var.name!r} has a constraint, but a sparse gradient.")
                if variables.is_resource(var):
                    return self._resource_apply_sparse_duplicate_indices(
                        grad.values, var, grad.indices
                    )
                return self._apply_sparse_duplicate_indices(grad, var)
            dense = self._resource_apply_dense if variables.is_resource(var) else self._apply_dense
            update = dense(convert(grad), var)
            if var.constraint is None:
                return update
            with graph.control_dependencies([update]):
                return var.assign(var.constraint(var))

    def get_slot(self, var: Variable, name: str) -> Variable | None:
        """The variable that this optimizer keeps for `var` under `name`, if any."""
        return self._slots.get(name, {}).get(var)

    def get_slot_names(self) -> list[str]:
        return sorted(self._slots)

    def variables(self) -> list[Variable]:
        """The variables that hold this optimizer's state in the default graph, by name."""
        kept = [slot for by_variable in self._slots.values() for slot in by_variable.values()]
        kept += self._non_slot_dict.values()
        graph = _home(outside_functions())
        return sorted((v for v in kept if getattr(v, "graph", None) is graph), key=lambda v: v.name)

    # For checkpoints

    def _trackable_children(self, save_type: str = "checkpoint", **kwargs: Any) -> dict[str, Any]:
        home = _home(outside_functions())
        own = {name: var for (name, graph), var in self._non_slot_dict.items() if graph is home}
        return super()._trackable_children(save_type, **kwargs) | dict(sorted(own.items()))

    def _restore_slot(self, var: Variable, slot_name: str, value: Any) -> Variable:
        """Makes a slot that a checkpoint has, before any step has needed it."""
        return self._get_or_make_slot(var, value, slot_name, self._name)

    # For subclasses to define

    def _create_slots(self, var_list: list[Variable]) -> None:
        """Makes the slots of the variables that are about to be updated."""

    def _prepare(self) -> None:
        """Makes the tensors that all of the updates share."""

    def _apply_dense(self, grad: Any, var: Variable) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define _apply_dense.")

    def _apply_sparse(self, grad: IndexedSlices, var: Variable) -> Any:
        """The update for an IndexedSlices in which no index is repeated."""
        raise NotImplementedError(
            f"The gradient of {var.name!r} is sparse, but {type(self).__name__} does not define "
            "_apply_sparse."
        )

    def _resource_apply_dense(self, grad: Any, handle: Variable) -> Any:
        return self._apply_dense(grad, handle)

    def _resource_apply_sparse(self, grad: Any, handle: Variable, indices: Any) -> Any:
        return self._apply_sparse(IndexedSlices(grad, indices, shaping.shape(handle)), handle)

    def _apply_sparse_duplicate_indices(self, grad: IndexedSlices, var: Variable) -> Any:
        values, indices = _deduplicated(grad.values, grad.indices)
        return self._apply_sparse(IndexedSlices(values, indices, grad.dense_shape), var)

    def _resource_apply_sparse_duplicate_indices(
        self, grad: Any, handle: Variable, indices: Any
    ) -> Any:
        values, indices = _deduplicated(grad, indices)
        return self._resource_apply_sparse(values, handle, indices)

    def _finish(self, update_ops: list[Any], name_scope: str) -> Any:
        """One op, named `name_scope`, that does the whole step."""
        return grouping.group(*update_ops, name=name_scope)

    def _valid_dtypes(self) -> Any:
        return set(dtypes.FLOATS)

    # For subclasses to call

    def _assert_valid_dtypes(self, tensors: Iterable[Any]) -> None:
        for tensor in tensors:
            if tensor.dtype not in (valid := frozenset(self._valid_dtypes())):
                raise ValueError(
                    f"{tensor.name!r} is {tensor.dtype.name}, but {type(self).__name__} needs one "
                    f"of {dtypes.describe(valid)}."
                )

    def _call_if_callable(self, param: Any) -> Any:
        return param() if callable(param) else param

    def _slot(self, var: Variable, slot_name: str, create: Callable[[], Variable]) -> Variable:
        by_variable = self._slots.setdefault(slot_name, {})
        if var not in by_variable:
            by_variable[var] = create()
            self._handle_deferred_dependencies(slot_key(var, slot_name), by_variable[var])
        return by_variable[var]

    def _filled_slot(self, var: Variable, value: float, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, lambda: slots.create_filled_slot(var, value, op_name))

    def _zeros_slot(self, var: Variable, slot_name: str, op_name: str) -> Variable:
        return self._filled_slot(var, 0, slot_name, op_name)

    def _get_or_make_slot(self, var: Variable, val: Any, slot_name: str, op_name: str) -> Variable:
        return self._slot(var, slot_name, lambda: slots.create_slot(var, convert(val), op_name))

    def _get_or_make_slot_with_initializer(
        self, var: Variable, initializer: Any, shape: Any, dtype: Any, slot_name: str, op_name: str
    ) -> Variable:
        shape = shape if callable(initializer) else None
        return self._slot(
            var, slot_name, lambda: slots.create_slot(var, initializer, op_name, shape, dtype)
        )

    def _create_non_slot_variable(
        self, initial_value: Any, name: str, colocate_with: Variable
    ) -> Variable:
        """A variable that belongs to the optimizer as a whole, made once for each graph."""
        graph = getattr(colocate_with, "graph", None)
        if (name, graph) not in self._non_slot_dict:
            options = {"trainable": False, "use_resource": variables.is_resource(colocate_with)}
            with graph_of(colocate_with).colocate_with(colocate_with):
                self._non_slot_dict[name, graph] = self._new_variable(initial_value, name, options)
            self._handle_deferred_dependencies(name, self._non_slot_dict[name, graph])
        return self._non_slot_dict[name, graph]

    def _new_variable(self, initial_value: Any, name: str, options: dict[str, Any]) -> Variable:
        if self._own_scope is None:
            return VariableV1(initial_value, name=name, **options)
        with variable_scope(self._own_scope, auxiliary_name_scope=False):
            return get_variable(name, initializer=initial_value, **options)

    def _get_non_slot_variable(self, name: str, graph: Graph | None = None) -> Variable | None:
        return self._non_slot_dict.get((name, _home(graph)))


def _home(graph: Graph | None) -> Graph | None:
    """The graph that holds the variables that `graph` uses, or None if they are eager."""
    return None if graph is None or executing_eagerly_outside_functions() else graph.root


def _taped_gradients(loss: Callable[[], Any], var_list: Any, grad_loss: Any) -> list[Any]:
    with GradientTape() as tape:
        if var_list is not None:
            tape.watch(var_list)
        value = loss()
    targets = tape.watched_variables() if var_list is None else nest.leaves(var_list)
    return list(zip(tape.gradient(value, targets, grad_loss), targets, strict=True))


def _gate(pairs: list[tuple[Any, Variable]]) -> list[Operation]:
    """What the updates wait for.

    Here a read always comes before a write. But if TensorFlow runs this graph, it may update a
    reference variable while another gradient has still to read it.
    """
    if all(variables.is_resource(var) for _, var in pairs):
        return []
    grads = [grad.values if isinstance(grad, IndexedSlices) else grad for grad, _ in pairs]
    return [grouping.group([convert(grad) for grad in grads], name="gate")]


def _usable_pairs(pairs: list[tuple[Any, Variable]]) -> list[tuple[Any, Variable]]:
    if not pairs:
        raise ValueError("No variables provided.")
    usable = [(grad, unwrapped(var)) for grad, var in pairs if grad is not None]
    if not usable:
        raise ValueError(
            f"No gradients provided for any variable: the loss does not depend on "
            f"{[var.name for _, var in pairs]} through ops that have gradients."
        )
    for _, var in usable:
        if not isinstance(var, Variable):
            raise NotImplementedError(f"Cannot update {var!r}, which is not a variable.")
    return usable


def _deduplicated(values: Any, indices: Any) -> tuple[Any, Any]:
    distinct, positions = partitions.unique(indices)
    return segments.unsorted_segment_sum(values, positions, shaping.size(distinct)), distinct
