"""SignatureDefs, and the TensorInfos that name their tensors."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.core import dtypes
from headrace._src.formats import tensors
from headrace._src.formats.meta_graph import SignatureDef, TensorInfo, TypeSpecProto
from headrace._src.graph.building import is_tensor
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.library.ragged.tensor import RaggedTensor
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.saving.saved_models import constants as names


def build_tensor_info(tensor: Any) -> Any:
    """The TensorInfo of a graph's dense, sparse or ragged tensor."""
    if executing_eagerly():
        raise RuntimeError("build_tensor_info needs a graph: eager tensors have no names.")
    info = TensorInfo(dtype=tensor.dtype.as_datatype_enum)
    if isinstance(tensor, RaggedTensor):
        return _ragged_info(tensor)
    info.tensor_shape.CopyFrom(tensors.shape_proto(_dims(tensor)))
    if isinstance(tensor, SparseTensor):
        info.coo_sparse.values_tensor_name = tensor.values.name
        info.coo_sparse.indices_tensor_name = tensor.indices.name
        info.coo_sparse.dense_shape_tensor_name = tensor.dense_shape.name
    else:
        info.name = tensor.name
    return info


def _dims(tensor: Any) -> Any:
    return None if tensor.shape.rank is None else tensor.shape.as_list()


def _ragged_info(tensor: RaggedTensor) -> Any:
    info, parts = TensorInfo(), [tensor.flat_values, *tensor.nested_row_splits]
    spec = info.composite_tensor.type_spec
    spec.type_spec_class = TypeSpecProto.RAGGED_TENSOR_SPEC
    spec.type_spec_class_name, spec.num_flat_components = "RaggedTensorSpec", len(parts)
    state = spec.type_state.tuple_value.values
    state.add(tensor_shape_value=tensors.shape_proto(_dims(tensor)))
    state.add(tensor_dtype_value=tensor.dtype.as_datatype_enum)
    state.add(int64_value=tensor.ragged_rank)
    state.add(tensor_dtype_value=parts[1].dtype.as_datatype_enum)
    info.composite_tensor.components.extend(map(build_tensor_info, parts))
    return info


def get_tensor_from_tensor_info(
    tensor_info: Any, graph: Graph | None = None, import_scope: str | None = None
) -> Any:
    """The tensor that a TensorInfo names, in a graph that its model was loaded into."""
    graph, prefix = graph or get_default_graph(), f"{import_scope}/" if import_scope else ""
    with graph.as_default():
        return described(tensor_info, lambda name: graph.get_tensor_by_name(prefix + name))


def described(info: Any, find: Callable[[str], Any]) -> Any:
    """What a TensorInfo describes, from what `find` gives for each name in it."""
    if info.HasField("name"):
        return find(info.name)
    if info.HasField("coo_sparse"):
        parts = info.coo_sparse
        fields = parts.indices_tensor_name, parts.values_tensor_name, parts.dense_shape_tensor_name
        return SparseTensor(*map(find, fields))
    kind = info.composite_tensor.type_spec.type_spec_class
    components = [described(part, find) for part in info.composite_tensor.components]
    if kind == TypeSpecProto.SPARSE_TENSOR_SPEC:
        return SparseTensor(*components)
    if kind == TypeSpecProto.RAGGED_TENSOR_SPEC and components:
        return RaggedTensor.from_nested_row_splits(components[0], components[1:], validate=False)
    raise ValueError("The TensorInfo describes no dense, sparse or ragged tensor.")


def build_signature_def(
    inputs: Mapping[str, Any] | None = None,
    outputs: Mapping[str, Any] | None = None,
    method_name: str | None = None,
    defaults: Mapping[str, Any] | None = None,
) -> Any:
    """A SignatureDef from TensorInfos by key. `defaults` has constant tensors for some inputs."""
    signature = SignatureDef(inputs=inputs, outputs=outputs, method_name=method_name)
    for key, tensor in (defaults or {}).items():
        if not is_tensor(tensor) or tensor.spec.constant is None:
            raise ValueError(f"The default for {key!r} must be a constant tensor.")
        tensors.to_proto(tensor.spec.constant, signature.defaults[key])
    return signature


def _signature(method: str, inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    def infos(tensors: Mapping[str, Any]) -> dict[str, Any]:
        return {key: build_tensor_info(x) for key, x in tensors.items()}

    return build_signature_def(infos(inputs), infos(outputs), method)


def _checked(what: str, tensor: Any, dtype: dtypes.DType) -> Any:
    if not is_tensor(tensor) or tensor.dtype is not dtype:
        raise ValueError(f"{what} must be a {dtype.name} tensor, but is {tensor!r}.")
    return tensor


def predict_signature_def(inputs: Mapping[str, Any], outputs: Mapping[str, Any]) -> Any:
    """The signature of any function of tensors by key."""
    if not inputs or not outputs:
        raise ValueError("A prediction's signature needs both inputs and outputs.")
    return _signature(names.PREDICT_METHOD_NAME, inputs, outputs)


def regression_signature_def(examples: Any, predictions: Any) -> Any:
    """The signature of a number for each serialised Example."""
    inputs = {names.REGRESS_INPUTS: _checked("examples", examples, dtypes.string)}
    outputs = {names.REGRESS_OUTPUTS: _checked("predictions", predictions, dtypes.float32)}
    return _signature(names.REGRESS_METHOD_NAME, inputs, outputs)


def classification_signature_def(examples: Any, classes: Any, scores: Any) -> Any:
    """The signature of labels, scores or both for each serialised Example."""
    inputs = {names.CLASSIFY_INPUTS: _checked("examples", examples, dtypes.string)}
    outputs = {}
    if classes is not None:
        outputs[names.CLASSIFY_OUTPUT_CLASSES] = _checked("classes", classes, dtypes.string)
    if scores is not None:
        outputs[names.CLASSIFY_OUTPUT_SCORES] = _checked("scores", scores, dtypes.float32)
    if not outputs:
        raise ValueError("A classification's signature needs classes, scores or both.")
    return _signature(names.CLASSIFY_METHOD_NAME, inputs, outputs)


def is_valid_signature(signature_def: Any) -> bool:
    """Whether a server could offer it for its method."""
    if signature_def is None or not (signature_def.inputs and signature_def.outputs):
        return False
    text, number = dtypes.string.as_datatype_enum, dtypes.float32.as_datatype_enum
    allowed = {
        names.REGRESS_METHOD_NAME: {names.REGRESS_OUTPUTS: number},
        names.CLASSIFY_METHOD_NAME: {
            names.CLASSIFY_OUTPUT_CLASSES: text,
            names.CLASSIFY_OUTPUT_SCORES: number,
        },
    }.get(signature_def.method_name)
    if allowed is None:
        return signature_def.method_name == names.PREDICT_METHOD_NAME
    inputs = {key: info.dtype for key, info in signature_def.inputs.items()}
    outputs = {key: info.dtype for key, info in signature_def.outputs.items()}
    return inputs == {names.CLASSIFY_INPUTS: text} and outputs.items() <= allowed.items()
