"""A view's objects as a MetaGraph: the object graph, its functions, and the graph to serve with."""

from __future__ import annotations

import os
from collections import defaultdict
from typing import Any

from headrace._src.core import dtypes
from headrace._src.formats import files, tensors
from headrace._src.formats.meta_graph import MetaGraphDef
from headrace._src.frontend import tracking
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.function import Function
from headrace._src.frontend.variables import Variable
from headrace._src.graph import recording
from headrace._src.graph.graph import Graph
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.library.resources import Asset
from headrace._src.saving.checkpoints import object_graph
from headrace._src.saving.exporting import graphs
from headrace._src.saving.objects import restored, serving_graph, states, structures, traces
from headrace._src.saving.objects.function_writer import Gradient, GradientWriter, write_trace
from headrace._src.saving.objects.options import SaveOptions, VariablePolicy
from headrace._src.saving.objects.parameters import Parameters
from headrace._src.saving.objects.serving_graph import ServingGraph, State, Written
from headrace._src.saving.objects.signatures import as_function
from headrace._src.saving.objects.traces import Trace
from headrace._src.saving.objects.view import Creator, View, is_resource
from headrace._src.saving.saved_models import constants

_IDENTIFIERS = {
    restored.SignatureMap: restored.SIGNATURES,
    list: restored.LIST,
    tuple: restored.TUPLE,
    dict: restored.DICT,
}


class Description:
    def __init__(self, view: View, options: SaveOptions, stored: Any) -> None:
        """`stored` is the TrackableObjectGraph of the model's checkpoint."""
        self.meta = MetaGraphDef()
        self.assets: dict[str, str] = {}
        """The name in the SavedModel of each file that it needs."""
        self._view, self._options, self._stored = view, options, stored
        self._objects = self.meta.object_graph_def
        self._graph, self._serving = Graph(), ServingGraph()
        self._sink = graphs.new_writer(self.meta.graph_def, ()).sink
        self._gradients: list[Gradient] = []
        self._numbers: dict[Tensor, int] = {}
        """The node that stands for each tensor that a function may capture."""
        self._written: dict[Any, list[Written]] = {}
        """The traces of each function."""
        self._shared_names: dict[Tensor, str] = defaultdict(serving_graph.new_shared_name)
        self._states: list[State] = []
        self._add_nodes()
        self._add_gradients()
        self._add_aliases()
        with self._graph.as_default():
            self._add_entry_points()
        self._write_graph()

    # Objects

    def _add_nodes(self) -> None:
        """Functions come second, since they refer to what they capture."""
        for number, node in enumerate(self._view.nodes):
            proto = self._objects.nodes.add()
            for name, child in node.children.items():
                proto.children.add(node_id=child, local_name=name)
            self._describe_object(number, node.value, proto)
        for number, node in enumerate(self._view.nodes):
            self._describe_function(node.value, self._objects.nodes[number])
            if tracking.has_own_tensors(node.value) and not isinstance(node.value, Variable):
                self._add_state(node, self._objects.nodes[number])

    def _describe_object(self, number: int, value: Any, proto: Any) -> None:
        if isinstance(value, Variable):
            self._numbers[value.handle] = number
            self._describe_variable(value, proto.variable)
            with self._graph.as_default():
                self._serving.add_variable(number, value)
        elif isinstance(value, Asset):
            self._numbers[value.asset_path] = number
            proto.asset.asset_file_def_index = len(self.meta.asset_file_def)
            with self._graph.as_default():
                info = {"name": self._serving.add_asset(number).name}
            self.meta.asset_file_def.add(tensor_info=info, filename=self._asset_name(value))
        elif is_resource(value):
            self._numbers.setdefault(value.resource_handle, number)
            proto.resource.SetInParent()
            self._serving.tensors[number] = self._create_resource(value, self._graph)
        elif isinstance(value, Tensor):
            self._describe_constant(number, value)
        else:
            kinds = (name for kind, name in _IDENTIFIERS.items() if isinstance(value, kind))
            proto.user_object.identifier = next(kinds, restored.OBJECT)
            proto.user_object.version.producer = proto.user_object.version.min_consumer = 1

    def _describe_variable(self, variable: Variable, proto: Any) -> None:
        proto.name, proto.trainable = variable._shared_name, bool(variable.trainable)
        proto.dtype = variable.dtype.as_datatype_enum
        proto.shape.CopyFrom(tensors.shape_proto(variable._spec.shape))
        proto.synchronization = variable.synchronization.value
        proto.aggregation = variable.aggregation.value
        if self._options.experimental_variable_policy is VariablePolicy.SAVE_VARIABLE_DEVICES:
            proto.device = variable.device

    def _describe_constant(self, number: int, tensor: Tensor) -> None:
        if tensor.spec.constant is None:
            raise ValueError(f"Cannot save {tensor!r}, which is not a constant.")
        self._numbers[tensor] = number
        with self._graph.as_default():
            made = self._serving.add_constant(number, tensor.spec.constant)
        self._objects.nodes[number].constant.operation = made.op.name

    def _asset_name(self, asset: Asset) -> str:
        if asset.asset_path.spec.constant is None:
            raise ValueError("Cannot save an asset whose path is not a constant.")
        source = files.as_path(asset.asset_path.spec.constant.item())
        if source not in self.assets:
            name = stem = os.path.basename(source).replace("\\", "_")
            taken = set(self.assets.values())
            for count in range(1, len(taken) + 1):
                name = f"{stem}_{count}" if name in taken else name
            self.assets[source] = name
        return self.assets[source]

    def _create_resource(self, resource: Any, graph: Graph) -> Tensor:
        shared_name = self._shared_names[resource.resource_handle]
        with graph.as_default():
            return serving_graph.create_resource(resource, shared_name)

    # Functions

    def _describe_function(self, value: Any, proto: Any) -> None:
        if isinstance(value, ConcreteFunction):
            (written,), keywords = self._traces(value), traces.keywords_of(value)
            bare = proto.bare_concrete_function
            bare.concrete_function_name = written.name
            bare.argument_keywords[:], bare.allowed_positional_arguments = keywords
            bare.function_spec.CopyFrom(traces.parameters_of(value).to_proto())
        elif isinstance(value, (Function, Creator)):
            declared = traces.parameters_of(value) if isinstance(value, Function) else Parameters()
            proto.function.concrete_functions[:] = [x.name for x in self._traces(value)]
            proto.function.function_spec.CopyFrom(declared.to_proto())

    def _traces(self, value: Any) -> list[Written]:
        if value not in self._written:
            if isinstance(value, Creator):
                handle = self._create_resource(value.resource, graph := Graph())
                spec = TensorSpec((), dtypes.resource)
                found = [Trace("create_resource", graph, ((), {}), [], spec, [handle])]
            elif isinstance(value, Function):
                found = traces.traces_of(value)
            else:
                found = [traces.trace_of(value)]
            self._written[value] = [self._write(trace) for trace in found]
        return self._written[value]

    def _write(self, trace: Trace, is_gradient: bool = False) -> Written:
        bound = [self._number_of(outside, trace.name) for outside, _ in trace.captures]
        saves_gradients = self._options.experimental_custom_gradients and not is_gradient
        writer = GradientWriter(self._sink, self._gradients if saves_gradients else None)
        # The number keeps apart traces that differ only in what they capture.
        stem = f"inference_{trace.name}_{len(self._objects.concrete_functions)}"
        saved = self._objects.concrete_functions[name := write_trace(writer, trace, stem)]
        saved.bound_inputs[:] = bound
        try:
            saved.canonicalized_input_signature.CopyFrom(structures.encode(trace.inputs))
            saved.output_signature.CopyFrom(structures.encode(trace.outputs))
        except structures.UnsavableError as error:
            raise ValueError(f"Cannot save the function {trace.name}: {error}.") from None
        return Written(trace, name, bound)

    def _number_of(self, captured: Tensor, function_name: str) -> int:
        if captured not in self._numbers:
            if captured.spec.constant is None:
                raise _untracked(captured, function_name)
            self._objects.nodes.add()
            self._describe_constant(len(self._objects.nodes) - 1, captured)
        return self._numbers[captured]

    def _add_state(self, node: object_graph.Node, proto: Any) -> None:
        functions = states.functions_for(node.value)
        entry = proto.saveable_objects[node.value._LEGACY_SAVEABLE_NAME or restored.OWN_TENSORS]
        entry.save_function = self._add_function_node(functions.save)
        entry.restore_function = self._add_function_node(functions.restore)
        written = (self._traces(x)[0] for x in (functions.tensors, functions.restore))
        self._states.append(State(states.keys_of(node, functions), *written))

    def _add_function_node(self, function: ConcreteFunction) -> int:
        number = len(self._objects.nodes)
        self._describe_function(function, self._objects.nodes.add())
        return number

    def _add_gradients(self) -> None:
        for gradient in self._gradients:
            for tensor, name in gradient.names.items():
                self._numbers[tensor] = len(self._objects.nodes)
                fields = {"name": name, "concrete_function": gradient.forward}
                self._objects.nodes.add(captured_tensor=fields)
            self.meta.graph_def.library.registered_gradients.add(
                gradient_func=self._write(gradient.trace, is_gradient=True).name,
                registered_op_type=gradient.op_type,
            )

    def _add_aliases(self) -> None:
        for alias, given in self._options.function_aliases.items():
            for each in given if isinstance(given, (list, tuple)) else [given]:
                if (function := as_function(each)) is None:
                    raise TypeError(f"The alias {alias!r} must be for a tf.function, not {each!r}.")
                for written in self._traces(function):
                    self.meta.meta_info_def.function_aliases[written.name] = alias

    # The graph

    def _add_entry_points(self) -> None:
        meta, nodes = self.meta, self._view.nodes
        for key, function in self._view.signatures.items():
            signature = self._serving.signature_def(key, self._traces(function)[0])
            meta.signature_def[key].CopyFrom(signature)
        initializers = [
            nodes[x.children["_initialize"]].value for x in nodes if is_resource(x.value)
        ]
        op = self._serving.init_op([self._traces(function)[0] for function in initializers])
        meta.signature_def[constants.INIT_OP_SIGNATURE_KEY].CopyFrom(
            serving_graph.init_signature(op)
        )
        meta.collection_def[constants.MAIN_OP_KEY].node_list.value.append(op.name)
        if not self._options.experimental_skip_saver:
            keys = {
                number: self._stored.nodes[number].attributes[0].checkpoint_key
                for number, node in enumerate(nodes)
                if isinstance(node.value, Variable)
            }
            meta.saver_def.CopyFrom(self._serving.saver_def(keys, self._states, self._stored))

    def _write_graph(self) -> None:
        ops = self._graph.get_operations()
        writer = graphs.new_writer(self.meta.graph_def, (op.name for op in ops))
        writer.sink.functions.update(self._sink.functions)
        writer.adds_shapes = True
        writer.write_all(ops)
        graphs.finish(self.meta.graph_def, writer)


def _untracked(captured: Tensor, function_name: str) -> Exception:
    if not (captured.is_handle or recording.variable_of(captured) is not None):
        return ValueError(
            f"Cannot save {function_name}, which captures {captured!r}: that is not a constant."
        )
    variable = recording.variable_of(captured)
    what = "a table, or a variable that is gone"
    return AssertionError(
        f"Cannot save {function_name}, which uses an 'untracked' resource: "
        f"{what if variable is None else f'the variable {variable.name!r}'}. "
        "Assign it to an attribute of the object that is saved, or of one inside that."
    )
