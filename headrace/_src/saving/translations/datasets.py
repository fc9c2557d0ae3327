"""Dataset ops that call no function, iterators' states, and sparse tensors in variants."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.data import dataset_ops, resources, sparse_variants
from headrace._src.graph.building import apply
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.saving.translation import foreign, reads, writes

_RECORD = Spec(dtypes.string, ())


def _arguments(op_type: str, inputs: Any, attrs: dict[str, Any]) -> list[Spec]:
    """Adds the inputs to `attrs` by name, and gives the specs of the components."""
    signature = dataset_ops.signature_of(op_type)
    types, dims = attrs.pop("output_types", None), attrs.pop("output_shapes", None)
    for port, value in zip(signature.inputs, inputs, strict=True):
        attrs[port.name] = value
        if port.type in ("output_types", "Toutput_types"):
            types = [x.dtype for x in value]
    return [_RECORD] if dims is None else resources.specs_of(types, dims)


def _read_dataset(op_type: str) -> None:
    @reads(op_type)
    def make(*inputs: Any, confined: bool, **attrs: Any) -> Tensor:
        specs = _arguments(op_type, inputs, attrs)
        return dataset_ops.make_dataset(op_type, specs, confined=confined, **attrs)


for _op_type in dataset_ops.stages():
    if "func" not in dataset_ops.signature_of(_op_type).kinds.values():
        _read_dataset(_op_type)


@reads("ShuffleAndRepeatDataset")
def _shuffle_and_repeat(*inputs: Any, **attrs: Any) -> Tensor:
    specs = _arguments("ShuffleAndRepeatDataset", inputs, attrs)
    count = attrs.pop("count")
    shuffled = dataset_ops.make_dataset("ShuffleDataset", specs, **attrs)
    return dataset_ops.make_dataset("RepeatDataset", specs, input_dataset=shuffled, count=count)


# TensorFlow takes an iterator's state through a variant to a string. Ours is a string at once.


@writes("SaveIterator")
def _write_save(handle: Tensor) -> Tensor:
    return foreign("SerializeTensor", foreign("SerializeIterator", handle))


@writes("RestoreIterator")
def _write_restore(handle: Tensor, state: Tensor) -> Any:
    parsed = foreign("ParseTensor", state, out_type=dtypes.variant)
    return foreign("DeserializeIterator", handle, parsed)


@reads("SerializeIterator")
def _save(handle: Tensor, external_state_policy: int) -> Tensor:
    return apply(resources.SAVE, handle)


@reads("DeserializeIterator")
def _restore(handle: Tensor, state: Tensor) -> Any:
    return apply(resources.RESTORE, handle, state)


@reads("SerializeTensor", first=True)
def _serialize_state(tensor: Tensor) -> Any:
    op = getattr(tensor, "op", None)
    while op is not None and op.definition.renames:
        op = op.inputs[0].op
    return tensor if op is not None and op.definition is resources.SAVE else NotImplemented


@reads("ParseTensor", first=True)
def _parse_state(serialized: Tensor, out_type: DType) -> Any:
    return serialized if out_type is dtypes.variant else NotImplemented


def _read_packing(definition: Any) -> None:
    @reads(definition.name, first=True)
    def pack(*parts: Tensor, out_type: DType) -> Any:
        return apply(definition, *parts) if out_type is dtypes.variant else NotImplemented


_read_packing(sparse_variants.PACK_SPARSE)
_read_packing(sparse_variants.PACK_SPARSE_ROWS)


@reads("DeserializeSparse", first=True)
def _unpack_sparse(packed: Tensor, dtype: DType) -> Any:
    if packed.dtype is not dtypes.variant:
        return NotImplemented
    return apply(sparse_variants.UNPACK_SPARSE, packed, dtype=dtype)
