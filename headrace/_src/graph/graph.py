"""The graph: its ops, their names, its collections, and the scopes that new ops are made in."""

from __future__ import annotations

import itertools
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from headrace._src.core import devices, locks
from headrace._src.core.namespaces import deferred, lacking
from headrace._src.graph import defaults, recording
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operation import Operation, variable_behind
from headrace._src.graph.registry import OPS, Effect, OpDef, Spec
from headrace._src.graph.tensor import Tensor

_TOP_NAME = re.compile(r"[A-Za-z0-9.][A-Za-z0-9_.\\/>-]*")
_INNER_NAME = re.compile(r"[A-Za-z0-9_.\\/>-]*")


class _Scopes(threading.local):
    """What one thread's `with` blocks have set."""

    name = ""
    container = ""
    control_inputs: tuple[Operation, ...] = ()
    devices: tuple[str | Callable[[Operation], Any], ...] = ()
    colocated_with: tuple[Operation, ...] = ()
    beside: Any = None
    """The eager variable that `colocate_with` was given, which has no op to be tied to."""
    gradient_overrides: Mapping[str, str] = {}


@lacking("create_op")
class Graph:
    """A dataflow graph. It only grows, so whatever has been planned from it stays valid."""

    def __init__(self) -> None:
        self.root = self
        """The graph that is around all the functions that this one is in."""
        self.ordered = False
        self.is_global = False
        """Whether its scopes are also those of eager mode."""
        self.seed: int | None = None
        self.synchronous_ops: set[Operation] = set()
        """A step that runs one of these must round the same way in a task that is restarted."""
        self._op_seeds = itertools.count()
        self._ops: dict[str, Operation] = {}
        self._unbuilt: dict[str, Callable[[], None]] = {}
        """What makes each imported op that is of use only to someone who asks for it by name."""
        self._name_counts: dict[str, int] = {}
        self._collections: dict[Any, list[Any]] = {}
        self._unfeedable: set[Tensor] = set()
        self._unfetchable: set[Operation] = set()
        self._constants: dict[Tensor, Tensor] = {}
        self._finalized = False
        self._leading_ops: list[tuple[str, Operation]] = []
        """Each with a name scope, whose later ops wait for it."""
        self._scopes = _Scopes()
        self._lock = locks.new_lock(threading.RLock)

    def as_default(self) -> AbstractContextManager[Graph]:
        return defaults.graphs.pushed(self)

    @property
    def version(self) -> int:
        return len(self._ops)

    @property
    def building_function(self) -> bool:
        return False

    @property
    def finalized(self) -> bool:
        return self._finalized

    def finalize(self) -> None:
        """Makes the graph read-only."""
        self._finalized = True

    def _unsafe_unfinalize(self) -> None:
        self._finalized = False

    def _check_not_finalized(self) -> None:
        if self._finalized:
            raise RuntimeError("Graph is finalized and cannot be modified.")

    # Ops

    def add_op(
        self,
        name: str,
        definition: OpDef,
        inputs: Sequence[Tensor],
        attrs: Mapping[str, Any],
        outputs: Sequence[Spec],
    ) -> Operation:
        """Adds an op under this thread's scopes. `name` is whole, and already unique."""
        self._check_not_finalized()
        if self._scopes.container and definition.effect is Effect.VARIABLE:
            attrs = {**attrs, "container": attrs.get("container") or self._scopes.container}
        op = Operation(self, name, definition, inputs, attrs, outputs)
        op.control_inputs = list(self._scopes.control_inputs)
        if self._leading_ops:
            self._leading_ops = [x for x in self._leading_ops if name.startswith(x[0])]
            op.control_inputs += [leading for _, leading in self._leading_ops]
        op.gradient_name = self._scopes.gradient_overrides.get(op.type, op.type)
        self._assign_device(op)
        with self._lock:
            if name in self._ops:
                raise ValueError(f"The graph already has an op named {name!r}.")
            op.serial = len(self._ops)
            self._ops[name] = op
        for tensor in inputs:
            tensor._consumers.append(op)
        if recording.active.recorders:
            for recorder in recording.interested(self, op.inputs):
                recorder.add(op)
        return op

    def run_before_rest_of_scope(self, op: Operation) -> None:
        """Makes the ops that are added from now on, until the name scope ends, wait for `op`."""
        if self._scopes.name:
            self._leading_ops.append((f"{self._scopes.name}/", op))

    def capture(self, tensor: Tensor) -> Tensor:
        """The tensor of this graph that stands for `tensor`."""
        if isinstance(tensor, EagerTensor):
            return self._constant_for(tensor)
        if tensor.graph is not self:
            raise out_of_scope(tensor)
        return tensor

    def _constant_for(self, tensor: EagerTensor) -> Tensor:
        if not tensor.dtype.is_numpy_compatible:
            raise RuntimeError(
                "A variable or list that was made in eager mode cannot be used in a tf.Graph. "
                "Make it in the graph, or use tf.function."
            )
        if tensor not in self._constants:
            attrs = {"value": tensor.value, "dtype": tensor.dtype}
            with self._setting(control_inputs=()):
                op = self.add_op(self.unique_name("Const"), OPS["Const"], (), attrs, [tensor.spec])
            self._constants[tensor] = op.outputs[0]
        return self._constants[tensor]

    def capture_variable(self, reference: Tensor) -> Tensor:
        """The same, for a tensor that is used as a variable and not for its value."""
        return self.capture(reference)

    def _awaited(self, op: Operation) -> Operation | None:
        """The op of this graph that must be waited for in order to follow `op`, if any."""
        return self.as_graph_element(op)

    def _seen_from_outside(self, op: Operation) -> Operation:
        """What other graphs wait for in place of an op of this one."""
        return op

    def _assign_device(self, op: Operation) -> None:
        if (variable := _variable_used(op)) and not self.building_function:
            op.colocate([variable])
            return
        for request in reversed(self._scopes.devices):
            if isinstance(request, str):
                op.device = devices.merge(request, op.device)
            else:
                op.device = _device_name(request(op) or "")
        if self._scopes.colocated_with:
            op.colocate(self._scopes.colocated_with)

    def get_operations(self) -> list[Operation]:
        return list(self._ops.values())

    def ops_since(self, version: int) -> list[Operation]:
        """The ops that were added after the graph had this version."""
        with self._lock:
            newest = list(itertools.islice(reversed(self._ops.values()), self.version - version))
        return newest[::-1]

    def as_graph_def(
        self,
        from_version: int | None = None,
        add_shapes: bool = False,
        use_pybind11_proto: bool = False,
    ) -> Any:
        """The graph in TensorFlow's format, with only op types that TensorFlow has."""
        return deferred("saving.exporting.graphs:graph_def")(self, from_version or 0, add_shapes)

    @property
    def graph_def_versions(self) -> Any:
        return deferred("saving.exporting.graphs:versions")()

    def _repr_svg_(self) -> str:
        return deferred("summary.picture:svg")(self)

    def get_operation_by_name(self, name: str) -> Operation:
        return self.as_graph_element(_text(name), allow_tensor=False)

    def get_tensor_by_name(self, name: str) -> Tensor:
        return self.as_graph_element(_text(name), allow_operation=False)

    def as_graph_element(
        self, obj: Any, allow_tensor: bool = True, allow_operation: bool = True
    ) -> Any:
        """The tensor or op of this graph that `obj` is, names or stands for."""
        wanted = " or ".join(["Tensor"] * allow_tensor + ["Operation"] * allow_operation)
        if isinstance(obj, (str, bytes)):
            name = _text(obj)
            if not (allow_tensor if ":" in name else allow_operation):
                raise ValueError(
                    f"{name!r} is not the name of a {wanted}. A tensor's name is its op's, "
                    "then a colon and the output's index."
                )
            return self._find(name)
        element = obj._as_graph_element() if hasattr(obj, "_as_graph_element") else None
        if element is None or not (
            allow_tensor if isinstance(element, Tensor) else allow_operation
        ):
            raise TypeError(f"Cannot convert a {type(obj).__name__} into a {wanted}.")
        if element.graph is not self:
            if isinstance(element, Tensor) and element.graph.building_function:
                raise ValueError(f"{out_of_scope(element)}.")
            raise ValueError(f"{element!r} is not an element of this graph.")
        return element

    def _find(self, name: str) -> Tensor | Operation:
        op_name, colon, index = name.partition(":")
        if colon and not index.isdecimal():
            raise ValueError(f"{name!r} is not a tensor's name, which is '<op>:<output index>'.")
        if op_name not in self._ops and op_name in self._unbuilt:
            self._unbuilt.pop(op_name)()
        if op_name not in self._ops:
            raise KeyError(f"The graph has no op named {op_name!r}.")
        op = self._ops[op_name]
        if colon and int(index) >= len(op.outputs):
            raise KeyError(f"There is no tensor {name!r}: its op has {len(op.outputs)} outputs.")
        return op.outputs[int(index)] if colon else op

    def prevent_feeding(self, tensor: Tensor) -> None:
        self._unfeedable.add(tensor)

    def is_feedable(self, tensor: Tensor) -> bool:
        return tensor not in self._unfeedable

    def prevent_fetching(self, op: Operation) -> None:
        self._unfetchable.add(op)

    def is_fetchable(self, tensor_or_op: Tensor | Operation) -> bool:
        return _op_of(tensor_or_op) not in self._unfetchable

    # Names

    def unique_name(self, name: str, mark_as_used: bool = True) -> str:
        """`name` in the current scope, with a suffix if it is taken. Case does not distinguish."""
        if self._scopes.name:
            name = f"{self._scopes.name}/{name}"
        key = name.lower()
        with self._lock:
            count = self._name_counts.get(key, 0)
            if mark_as_used:
                self._name_counts[key] = count + 1
            if count == 0:
                return name
            while f"{key}_{count}" in self._name_counts:
                count += 1
            if mark_as_used:
                self._name_counts[f"{key}_{count}"] = 1
        return f"{name}_{count}"

    def reserve_name(self, name: str) -> str:
        """`name` itself, whatever the scope, unless an op has it. No other op will be given it."""
        with self._lock, self._setting(name=""):
            if name in self._ops or name in self._unbuilt:
                return self.unique_name(name)
            self._name_counts.setdefault(name.lower(), 1)
        return name

    def get_name_scope(self) -> str:
        return self._scopes.name

    @contextmanager
    def name_scope(self, name: str | None) -> Iterator[str]:
        """Prefixes new ops' names. A name that ends in "/" re-enters that very scope."""
        name = _text(name or "")
        if name and not (_INNER_NAME if self._scopes.name else _TOP_NAME).fullmatch(name):
            if not (self.is_global and executing_eagerly()):  # Eager code may use any name.
                raise ValueError(f"{name!r} is not a valid scope name.")
        scope = name[:-1] if not name or name.endswith("/") else self.unique_name(name)
        with self._setting(name=scope):
            yield f"{scope}/" if scope else ""

    # Other scopes

    @contextmanager
    def _setting(self, **values: Any) -> Iterator[None]:
        previous = {key: getattr(self._scopes, key) for key in values}
        vars(self._scopes).update(values)
        try:
            yield
        finally:
            vars(self._scopes).update(previous)

    @contextmanager
    def container(self, container_name: str) -> Iterator[str]:
        """Puts new variables, queues and tables in a group that `Session.reset` can clear."""
        with self._setting(container=container_name or ""):
            yield container_name

    @contextmanager
    def control_dependencies(self, control_inputs: Iterable[Any] | None) -> Iterator[None]:
        """Makes new ops run after `control_inputs`. None clears the enclosing dependencies."""
        ops: list[Operation] = []
        if control_inputs is not None and not (self.is_global and executing_eagerly()):
            given = (_op_behind(x) for x in control_inputs if not _is_eager(x))
            awaited = (self._awaited(op.graph._seen_from_outside(op)) for op in given)
            ops = [*self._scopes.control_inputs, *filter(None, awaited)]
        with self._setting(control_inputs=tuple(dict.fromkeys(ops))):
            yield

    @contextmanager
    def device(self, device_name_or_function: Any) -> Iterator[None]:
        """Asks for new ops to be on a device. None clears the enclosing requests."""
        request = device_name_or_function
        stack: tuple[Any, ...] = ()
        if request is not None:
            stack = (*self._scopes.devices, request if callable(request) else _device_name(request))
        with self._setting(devices=stack):
            yield

    @contextmanager
    def colocate_with(self, op: Any, ignore_existing: bool = False) -> Iterator[None]:
        """Ties new ops to the device of `op`, whatever the enclosing device scopes ask for."""
        if op is None and not ignore_existing:
            raise ValueError("colocate_with(None) needs ignore_existing=True.")
        others = () if ignore_existing else self._scopes.colocated_with
        if op is not None and not _is_eager(op):
            others = (*others, _op_behind(op))
        beside = op if _is_eager(op) else None
        with self._setting(colocated_with=others, devices=(), beside=beside):
            yield

    @contextmanager
    def gradient_override_map(self, op_type_map: Mapping[str, str]) -> Iterator[None]:
        """Gives new ops of some types the gradients registered under other names."""
        if not all(isinstance(name, str) for pair in op_type_map.items() for name in pair):
            raise TypeError("op_type_map must map strings to strings.")
        with self._setting(gradient_overrides={**self._scopes.gradient_overrides, **op_type_map}):
            yield

    # Collections

    @property
    def collections(self) -> list[Any]:
        return list(self._collections)

    def get_all_collection_keys(self) -> list[str]:
        return [key for key in self._collections if isinstance(key, str)]

    def add_to_collection(self, name: Any, value: Any) -> None:
        self._check_not_finalized()
        self.get_collection_ref(name).append(value)

    def add_to_collections(self, names: Any, value: Any) -> None:
        for name in [names] if isinstance(names, str) else dict.fromkeys(names):
            self.add_to_collection(name, value)

    def get_collection_ref(self, name: Any) -> list[Any]:
        return self._collections.setdefault(name, [])

    def get_collection(self, name: Any, scope: str | None = None) -> list[Any]:
        """A copy of a collection, or of its items whose names start with the pattern `scope`."""
        items = self._collections.get(name, [])
        if scope is None:
            return list(items)
        return [item for item in items if hasattr(item, "name") and re.match(scope, item.name)]

    def clear_collection(self, name: Any) -> None:
        self._check_not_finalized()
        self._collections.pop(name, None)


def _variable_used(op: Operation) -> Operation | None:
    """The variable, table or queue that `op` acts on, and so can only run beside."""
    if op.inputs and "bodies" not in op.attrs and op.definition.arguments[0].is_variable:
        return variable_behind(op.inputs[0])
    return None


def _is_eager(value: Any) -> bool:
    """Whether `value` is an eager tensor or variable, or what an eager op returned."""
    if hasattr(value, "op"):
        return False
    return isinstance(getattr(value, "handle", getattr(value, "values", value)), EagerTensor)


def _op_of(element: Tensor | Operation) -> Operation:
    return element.op if isinstance(element, Tensor) else element


def _op_behind(value: Any) -> Operation:
    op = getattr(value, "op", value)
    if not isinstance(op, Operation):
        raise TypeError(f"Expected a Tensor or an Operation, but got a {type(value).__name__}.")
    return op


def out_of_scope(tensor: Tensor) -> Exception:
    """The error for a tensor that is used in a graph that cannot reach it."""
    if not tensor.graph.building_function:
        if executing_eagerly():
            return TypeError(
                f"{tensor.name!r} is out of scope: it belongs to a tf.Graph, but ops are running "
                "eagerly. Use it inside `with graph.as_default():`"
            )
        return ValueError(f"{tensor.name!r} is from another graph than the other inputs")
    return TypeError(
        f"{tensor.name!r} is out of scope: it was made inside {tensor.graph.name!r}, at "  # type: ignore[attr-defined]
        f"{tensor.op.line.filename}:{tensor.op.line.number}. Return it from there to use it here"
    )


def _text(name: Any) -> str:
    if not isinstance(name, (str, bytes)):
        raise TypeError(f"A name must be a string, but is {name!r}.")
    return name.decode() if isinstance(name, bytes) else name


def _device_name(device: Any) -> str:
    return devices.merge("", device if isinstance(device, str) else device.to_string())
