"""The ops for one node. A node that cannot have them gets one op that says why, when it is run."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._src.core import dtypes, shapes
from headrace._src.core.tracebacks import is_accident
from headrace._src.formats import tensors
from headrace._src.formats.framework import AttrValue, NameAttrList
from headrace._src.graph.building import make_op
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS, Spec
from headrace._src.graph.scopes import init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import grouping
from headrace._src.saving import reading, translation
from headrace._src.saving.importing import datasets
from headrace._src.saving.importing.calls import CALLS, Inline, Made
from headrace._src.saving.importing.frames import OLD_TYPES
from headrace._src.saving.importing.library import Library
from headrace._src.saving.importing.nodes import BadGraphError, Node

STRUCTURAL_TYPES = frozenset(
    {*CALLS, *datasets.TYPES, *OLD_TYPES, *OLD_TYPES.values(), "LoopCond", "ControlTrigger"}
)
"""The op types that the importer sees to itself."""
_FIRST_WITH_SCALAR_SHAPES = 22
_FAULTS = (ValueError, TypeError, NotImplementedError, LookupError, ArithmeticError, MemoryError)


class Built(NamedTuple):
    outputs: Sequence[Tensor]
    after: Sequence[Operation] = ()
    """What to wait for, in order to wait for the node."""


class NodeBuilder:
    """Builds one node in the default graph, under the control dependencies in force."""

    def __init__(self, library: Library, node: Node, name: str, is_named: bool) -> None:
        """If `is_named`, there will be an op called `name` with the node's outputs."""
        self._library, self._node, self._name, self._is_named = library, node, name, is_named
        self._graph = get_default_graph()
        self._start = self._graph.version

    def build(self, inputs: list[Tensor], inline: Inline) -> Built:
        return self.attempt(inputs, lambda: self._ops(inputs, inline))

    def attempt(self, inputs: list[Tensor], make: Callable[[], Operation | Made]) -> Built:
        with self._graph.name_scope(f"{self._name}/"):
            try:
                if self._node.fault:
                    raise NotImplementedError(self._node.fault)
                made = make()
            except BadGraphError:
                raise
            except _FAULTS as error:
                made = self._stand_in(inputs, error)
            built = (
                Built(made.outputs, [made]) if isinstance(made, Operation) else self._close(*made)
            )
        if isinstance(made, Operation):
            self._library.count_arrays(made)
        self._apply_marks(built, made)
        return built

    def _ops(self, inputs: list[Tensor], inline: Inline) -> Operation | Made:
        node = self._node
        if node.op in CALLS:
            return CALLS[node.op](inline, inputs, _Required(node))
        if node.op in datasets.TYPES:
            return datasets.build(self._library, node, inputs, inline)
        if node.op in self._library.functions and node.op not in OPS:
            return inline(NameAttrList(name=node.op, attr=node.attrs), inputs)
        if node.was == "RefIdentity" or (
            translation.RENAMES in node.attrs and node.op == "IdentityN"
        ):
            return inputs, []
        if not reading.is_known(node.op):
            raise NotImplementedError(reading.why_unknown(node.op))
        if node.signature is None:
            return reading.make_registered(node.op, inputs, node.attrs, f"{self._name}/")
        kinds = node.signature.kinds
        if "shared_name" in kinds and ("key_dtype" in kinds or not node.signature.inputs):
            return self._resource(inputs)
        return self._translated(inputs, f"{self._name}/")

    def _translated(self, inputs: list[Tensor], name: str) -> Operation | Made:
        node, remaining = self._node, iter(inputs)
        assert node.signature is not None
        types = node.port_types(node.signature.inputs)
        node.port_types(x for x in node.signature.outputs if x.count_attr)  # Checks the counts.
        groups = [list(itertools.islice(remaining, len(group))) for group in types]
        arguments = node.op, node.signature, groups, self._attrs()
        outputs = reading.translate(*arguments, confined=True)
        if outputs is None:
            return reading.make_same(*arguments, name, confined=True)
        if len(outputs) != len(node.output_types()):
            raise NotImplementedError(f"only {len(outputs)} of its outputs are implemented")
        return outputs, []

    def _attrs(self) -> Mapping[str, Any]:
        """Old files could not tell a scalar's shape from an unknown one."""
        node, producer = self._node, self._library.graph_def.versions.producer
        is_old = node.op == "Placeholder" and producer < _FIRST_WITH_SCALAR_SHAPES
        if (is_old or node.was == "Variable") and "shape" in node.attrs:
            if not node.attrs["shape"].shape.dim:
                return {**node.attrs, "shape": AttrValue(shape=tensors.shape_proto(None))}
        return node.attrs

    def _resource(self, inputs: list[Tensor]) -> Operation | Made:
        """A variable or a table is made outside all functions, and once for each shared name."""
        attrs, shared = self._node.attrs, self._library.resources
        container, name = (attrs[x].s if x in attrs else b"" for x in ("container", "shared_name"))
        if not name and "use_node_name_sharing" in attrs and attrs["use_node_name_sharing"].b:
            name = self._node.name.encode()
        if (container, name) in shared:
            return [shared[container, name]], []
        if self._graph.building_function:
            with init_scope():
                made = self._translated(inputs, self._node.op)
            made = (list(made.outputs) if isinstance(made, Operation) else made[0]), []
        else:
            made = self._translated(inputs, f"{self._name}/")
        if name not in (b"", translation.ANONYMOUS):
            shared[container, name] = (made.outputs if isinstance(made, Operation) else made[0])[0]
        return made

    def _close(self, outputs: list[Tensor], effects: list[Operation]) -> Built:
        ops = self._graph.ops_since(self._start)
        effects = list(dict.fromkeys([*effects, *(op for op in ops if op.definition.writes)]))
        mine = set(ops)
        own = [x.op for x in outputs if getattr(x, "op", None) in mine]
        awaited = self._graph._scopes.control_inputs
        if not (self._is_named or effects or (awaited and len(own) < len(outputs))):
            return Built(outputs, [*own, *awaited])
        with self._graph.control_dependencies(effects):
            op = make_op(grouping.NAMES, outputs, name=f"{self._name}/")
        pairs = zip(outputs, op.outputs, strict=True)
        renamed = [old if old.is_handle and not self._is_named else new for old, new in pairs]
        return Built(renamed, [*effects, *awaited] if effects else [op])

    def _stand_in(self, inputs: list[Tensor], error: Exception) -> Operation:
        """A fault in the inputs counts only if the op runs, since it may be in a branch."""
        node = self._node
        outputs = [Spec(translation.dtype_or_variant(x), None) for x in node.output_types()]
        why = str(error).partition("\n")[0].rstrip(".")
        why = why.partition("': ")[2] if f" op '{self._name}':" in why else why
        if is_accident(error):
            why = f"its inputs or attributes are not what its type takes ({why})"
        is_bad_input = type(error) is ValueError or (
            reading.is_known(node.op) and any(map(_is_opaque, inputs))
        )
        functions = self._library.functions_under(node.attrs)
        return translation.foreign_op(
            node.op, inputs, node.attrs, outputs, why, f"{self._name}/", functions, is_bad_input
        )

    def _apply_marks(self, built: Built, made: Operation | Made) -> None:
        attrs = self._node.attrs
        if isinstance(made, Operation) and "_gradient_op_type" in attrs:
            made.gradient_name = attrs["_gradient_op_type"].s.decode(errors="replace")
        if "_output_shapes" not in attrs or not self._library.trusts_shapes:
            return
        fresh = set(self._graph.ops_since(self._start))
        for tensor, proto in zip(built.outputs, attrs["_output_shapes"].list.shape, strict=False):
            if getattr(tensor, "op", None) in fresh and len(proto.dim) <= tensors.MAX_RANK:
                shape = tensors.to_shape(proto)
                if shapes.compatible(shape, tensor.spec.shape) and self._node.op != "Placeholder":
                    tensor.set_shape(shape)


class _Required(dict[str, Any]):
    def __init__(self, node: Node) -> None:
        super().__init__(node.attrs)
        self._node = node

    def __missing__(self, name: str) -> Any:
        raise self._node.error(f"it lacks the attribute {name!r}")


def _is_opaque(x: Tensor) -> bool:
    """Whether it is a handle that an op which cannot run has made."""
    is_handle = x.dtype in (dtypes.resource, dtypes.variant)
    return is_handle and x.spec.held is None and x.spec.element is None
