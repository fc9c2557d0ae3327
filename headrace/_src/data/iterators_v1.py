"""TF1's iterators: one-shot, initializable, reinitializable and feedable."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, nest, shapes
from headrace._src.data import resources, structure
from headrace._src.data.functions import Function
from headrace._src.data.iterators import IteratorBase, Opaque
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation, needed_by
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor


class Iterator(IteratorBase):
    """An iterator in a graph. Each session has its own place in the dataset."""

    _initializer: Operation | None = None
    _string_handle: Tensor | None = None

    def __init__(
        self,
        iterator_resource: Tensor,
        initializer: Operation | None,
        output_types: Any,
        output_shapes: Any,
        output_classes: Any,
    ) -> None:
        spec = structure.from_legacy(output_types, output_shapes, output_classes)
        super().__init__(iterator_resource, spec)
        self._initializer = initializer

    @staticmethod
    def from_structure(
        output_types: Any,
        output_shapes: Any = None,
        shared_name: str | None = None,
        output_classes: Any = None,
    ) -> Iterator:
        """An iterator that `make_initializer` can start on any dataset of this type."""
        spec = structure.from_legacy(output_types, output_shapes, output_classes)
        return Iterator._of(_new_handle(spec, shared_name), spec)

    @staticmethod
    def from_string_handle(
        string_handle: Any, output_types: Any, output_shapes: Any = None, output_classes: Any = None
    ) -> Iterator:
        """Whichever iterator has the `string_handle` that is fed."""
        spec = structure.from_legacy(output_types, output_shapes, output_classes)
        attrs = resources.type_attrs(structure.components(spec))
        return Iterator._of(
            apply(resources.FROM_STRING, convert(string_handle, dtypes.string), **attrs), spec
        )

    @property
    def initializer(self) -> Operation:
        if self._initializer is None:
            raise ValueError("This iterator has no initializer. See make_initializer.")
        return self._initializer

    def make_initializer(self, dataset: Any, name: str | None = None) -> Operation:
        """The op that starts this iterator on `dataset`."""
        mine, theirs = self._element_spec, dataset.element_spec
        nest.assert_same_structure(mine, theirs)
        for a, b in zip(nest.flatten(mine), nest.flatten(theirs), strict=True):
            if a._kind != b._kind or not shapes.compatible(a._shape, b._shape):
                raise TypeError(f"The iterator gives {mine}, but the dataset has {theirs}.")
        return apply(resources.MAKE, dataset._tensor, self._tensor, name=name or "make_initializer")

    def string_handle(self, name: str | None = None) -> Tensor:
        """What names this iterator, in one session, to `from_string_handle`."""
        if name is not None:
            return apply(resources.TO_STRING, self._tensor, name=name)
        if self._string_handle is None:
            self._string_handle = apply(resources.TO_STRING, self._tensor)
        return self._string_handle


def _new_handle(element_spec: Any, shared_name: str | None) -> Tensor:
    """Iterators of one graph that have a shared name are one iterator."""
    attrs = resources.type_attrs(structure.components(element_spec))
    if executing_eagerly() or get_default_graph().building_function:
        return apply(resources.ANONYMOUS, **attrs)
    for op in get_default_graph().get_operations() if shared_name else ():
        if op.definition is resources.ITERATOR and op.attrs["shared_name"] == shared_name:
            return op.outputs[0]
    return apply(resources.ITERATOR, shared_name=shared_name or "", **attrs)


def make_initializable_iterator(dataset: Any, shared_name: str | None = None) -> Iterator:
    """An iterator that starts, or starts again, when its `initializer` is run."""
    if executing_eagerly():
        raise RuntimeError("An initializable iterator needs a graph. Use `for x in dataset`.")
    with dataset._tensor.graph.as_default():
        iterator = Iterator._of(
            _new_handle(dataset.element_spec, shared_name), dataset.element_spec
        )
        iterator._initializer = apply(resources.MAKE, dataset._tensor, iterator._tensor)
    return iterator


def make_one_shot_iterator(dataset: Any) -> Any:
    """An iterator that starts by itself. Its dataset can use no placeholder, variable or table."""
    if executing_eagerly() or get_default_graph().building_function:
        return iter(dataset)
    with dataset._tensor.graph.as_default():
        factory = Function.trace("make_dataset", [], lambda: [_copied(dataset._tensor)])
        handle = apply(resources.ONE_SHOT, dataset_factory=factory, **dataset._type_attrs())
    return Iterator._of(handle, dataset.element_spec)


def _copied(tensor: Tensor) -> Tensor:
    """The same value, from copies of its ops in the default graph."""
    graph, copies = get_default_graph(), dict[Tensor, Tensor]()
    for op in needed_by([tensor], []):
        if op.definition.effect is Effect.VARIABLE or op.type.startswith(
            ("Placeholder", "Iterator")
        ):
            raise ValueError(
                f"A one-shot iterator's dataset cannot use the {op.type} {op.name!r}. "
                "Use make_initializable_iterator."
            )
        inputs, specs = [copies[x] for x in op.inputs], [x.spec for x in op.outputs]
        copy = graph.add_op(graph.unique_name(op.name), op.definition, inputs, op.attrs, specs)
        copy.line = op.line
        copies.update(zip(op.outputs, copy.outputs, strict=True))
    return copies[tensor]


class _SaveableIterator(Trackable):
    def __init__(self, iterator: IteratorBase) -> None:
        self._iterator = iterator
        self.name = getattr(getattr(iterator._tensor, "op", None), "name", "Iterator")

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {"_STATE": self._iterator._serialize_to_tensors()["ITERATOR_STATE"]}

    def _restore_from_tensors(self, restored_tensors: dict[str, Any]) -> Any:
        with op_scope(None, "restore_iterator", self._iterator._tensor):
            return self._iterator._restore_from_tensors(
                {"ITERATOR_STATE": restored_tensors["_STATE"]}
            )


def make_saveable_from_iterator(iterator: Any, external_state_policy: str | None = None) -> Any:
    """What a Saver saves an iterator by, as in the collection SAVEABLE_OBJECTS.

    Variables and tables that its functions use are not part of it, whatever the policy.
    """
    if external_state_policy not in (None, "fail", "warn", "ignore"):
        raise ValueError(f"external_state_policy cannot be {external_state_policy!r}.")
    return _SaveableIterator(iterator)


def get_structure(dataset_or_iterator: Any) -> Any:
    """Its `element_spec`."""
    if not isinstance(dataset_or_iterator, Opaque):
        raise TypeError(f"Expected a dataset or an iterator, but got {dataset_or_iterator!r:.60}.")
    return dataset_or_iterator.element_spec


def get_output_types(dataset_or_iterator: Any) -> Any:
    return structure.output_types(get_structure(dataset_or_iterator))


def get_output_shapes(dataset_or_iterator: Any) -> Any:
    return structure.output_shapes(get_structure(dataset_or_iterator))


def get_output_classes(dataset_or_iterator: Any) -> Any:
    return structure.output_classes(get_structure(dataset_or_iterator))
