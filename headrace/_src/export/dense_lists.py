"""Tensor lists as tensors, with the items along a first axis."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.export.expressions import known
from headrace._src.export.model import Signature, bodies, body_ops, with_inner_ops
from headrace._src.export.rewriting import rewrite
from headrace._src.export.simplifying import simplify
from headrace._src.graph.building import apply, convert
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, control, filling, joining, shaping

_WRITES = ("TensorListSetItem", "TensorListPushBack", "TensorListScatterIntoExistingList")
_PLAIN_READS = ("TensorListLength", "TensorListStack", "TensorListGetItem", "TensorListConcat")
_KNOWN = frozenset(
    [
        *_WRITES,
        *_PLAIN_READS,
        "TensorListReserve",
        "TensorListFromTensor",
        "TensorListResize",
        "TensorListSplit",
    ]
)


def without_lists(signature: Signature) -> Signature:
    """Lists that no tensor can stand for stay as they are, and so are listed as obstacles."""
    left = math.inf
    # The shape of one list's items may be known only once another list is a tensor.
    while 0 < len((families := _Families(signature)).members) < left:
        left = len(families.members)
        signature = simplify(rewrite(signature, partial(_rule, families)))
    return signature


def _rule(families: _Families, op: Operation, inputs: list[Tensor]) -> Any:
    lists = [x for x in (*op.outputs, *op.inputs) if x.spec.element]
    item = families.item_shape(lists[0]) if lists else None
    return None if item is None else _dense(op, inputs, item)


class _Families:
    """Lists that are versions of one another, and what all their uses say of their items."""

    def __init__(self, signature: Signature) -> None:
        self.members: dict[Tensor, list[Tensor]] = {}
        self._shapes: dict[Tensor, list[shapes.Shape]] = {}
        self._unfit: set[Tensor] = set()
        self._in_pieces: set[Tensor] = set()
        self._of_any_length: set[Tensor] = set()
        self._read_singly: set[Tensor] = set()
        self._writes: Counter[Tensor] = Counter()
        self._looped = {x for op in signature.all_ops() for x in _repeated(op)}
        for op in signature.all_ops():
            if bodies(op):
                self._join_across(op)
            elif lists := [x for x in (*op.inputs, *op.outputs) if x.spec.element]:
                self._join(*lists)
                self._note(op, lists[0])

    def item_shape(self, items: Tensor) -> shapes.Shape:
        family = self.members[items]
        found = [x for member in family for x in self._shapes.get(member, ()) if x is not None]
        may_be_ragged = all(x.intersection(family) for x in (self._in_pieces, self._of_any_length))
        if not found or may_be_ragged or self._unfit.intersection(family):
            return None
        shape: shapes.Shape = None
        for each in found:
            if not shapes.compatible(shape, each):
                return None
            shape = shapes.merge(shape, each)
        return shape if shapes.is_known(shape) or not self._hides_shapes(family) else None

    def _hides_shapes(self, family: list[Tensor]) -> bool:
        """Whether items may differ in shape, with no op that would object. A stack would."""
        is_written_twice = sum(self._writes[x] for x in family) > 1
        return is_written_twice and not self._read_singly.isdisjoint(family)

    def _note(self, op: Operation, items: Tensor) -> None:
        element = items.spec.element
        assert element is not None
        if op.type not in _KNOWN or element.element is not None:
            self._unfit.add(items)
        found = self._shapes.setdefault(items, [element.shape])
        if op.type in ("TensorListSetItem", "TensorListPushBack"):
            found.append(op.inputs[-1].spec.shape)
        elif op.type == "TensorListScatterIntoExistingList" and op.inputs[1].spec.shape:
            found.append(op.inputs[1].spec.shape[1:])
        elif op.type == "TensorListGetItem":
            found.append(op.outputs[0].spec.shape)
        if op.type == "TensorListGetItem" and not op.inputs[1].spec.rank:
            self._read_singly.add(items)
        if op.type in (*_WRITES, "TensorListFromTensor"):
            self._writes[items] += 2 if op in self._looped else 1
        if op.type in ("TensorListConcat", "TensorListSplit"):
            self._in_pieces.add(items)
        if op.type in ("TensorListSetItem", "TensorListPushBack", "TensorListSplit"):
            if all(not shape or shape[0] is None for shape in (element.shape, found[-1])):
                self._of_any_length.add(items)

    def _join_across(self, op: Operation) -> None:
        for body in bodies(op):
            for at, parameter in body.parameters.items():
                self._join(op.inputs[at], parameter)
        for body in bodies(op)[op.type == control.WHILE :]:
            for at, result in enumerate(body.results):
                self._join(op.outputs[at], result)
                if op.type == control.WHILE:
                    self._join(op.outputs[at], op.inputs[at])

    def _join(self, *lists: Tensor) -> None:
        if lists[0].spec.element is not None:
            family = list({x: None for each in lists for x in self.members.get(each, [each])})
            self.members.update(dict.fromkeys(family, family))


def _repeated(op: Operation) -> Iterator[Operation]:
    for body in bodies(op) if op.type == control.WHILE else ():
        yield from with_inner_ops(body_ops(body))


def _dense(op: Operation, inputs: list[Any], item: shapes.Dims) -> Tensor:
    items = inputs[0]
    match op.type.removeprefix("TensorList"):
        case "Reserve":
            # A dimension that is not known yet is 1, until the first write broadcasts it.
            dims = [1 if dim is None else dim for dim in item]
            count = casts.cast(inputs[0], dtypes.int32)
            return filling.zeros(joining.stack([count, *dims]), op.attrs["element"].dtype)
        case "Split":
            rest = shaping.shape(items)[1:]
            return shaping.reshape(items, joining.concat([[inputs[1].shape[0], item[0]], rest], 0))
        case "FromTensor":
            return items
        case "Length":
            return shaping.shape(items)[0]
        case "GetItem":
            return apply("GatherV2", items, inputs[1], 0)
        case "Stack":
            length = (inputs[1].spec.items() or (None,))[0]
            is_exact = length == -1 or (length is not None and length == items.shape[0])
            if is_exact:
                return items
            wanted = casts.cast(inputs[1][0], dtypes.int32)
            own = shaping.shape(items)[0]
            return _resized(items, apply("SelectV2", wanted < 0, own, wanted))
        case "Concat":
            size = shaping.shape(items)
            return shaping.reshape(items, joining.concat([size[:1] * size[1:2], size[2:]], 0))
        case "Resize":
            return _resized(items, inputs[1])
        case "PushBack":
            row = shaping.expand_dims(inputs[1], 0)
            return joining.concat([_fitted(items, row, item), row], 0)
        case "SetItem":
            indices, rows = shaping.reshape(inputs[1], [1]), shaping.expand_dims(inputs[2], 0)
            grows = op.attrs.get("resize_if_index_out_of_bounds")
        case _:
            indices, rows, grows = inputs[2], inputs[1], not op.definition.compiles
    if items.shape[0] is not None and known(indices) == list(range(items.shape[0])):
        return rows
    items = _fitted(items, rows, item)
    if grows:
        needed = casts.cast(apply("Max", indices, 0), dtypes.int32) + 1
        items = _padded(items, needed)
    return apply("TensorScatterUpdate", items, shaping.expand_dims(indices, 1), rows)


def _fitted(items: Tensor, rows: Tensor, item: shapes.Dims) -> Tensor:
    if shapes.is_known(item):
        return items
    dims = joining.concat([shaping.shape(items)[:1], shaping.shape(rows)[1:]], 0)
    fitted = apply("BroadcastTo", items, dims)
    fitted.set_shape((items.shape[0], *item))
    return fitted


def _padded(items: Any, least: Tensor) -> Tensor:
    missing = apply("Maximum", least - shaping.shape(items)[0], 0)
    widths = convert([[0, 1]] + [[0, 0]] * (items.spec.rank - 1)) * missing
    padded = apply("Pad", items, widths)
    padded.set_shape((None, *items.spec.shape[1:]))
    return padded


def _resized(items: Any, count: Tensor) -> Tensor:
    rest = items.spec.rank - 1
    sizes = joining.stack([count, *[-1] * rest])
    return apply("Slice", _padded(items, count), [0] * (rest + 1), sizes)
