"""The functions by which a loader saves and restores an object's own tensors, such as a table's."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.function import function
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.ops.strings import joining
from headrace._src.saving.checkpoints.object_graph import Node, escape

DONE = 1
"""The result of a function that is called for its effect. TensorFlow needs a tensor to wait for."""


class Functions(NamedTuple):
    tensors: ConcreteFunction
    """It gives the tensors by name."""
    save: ConcreteFunction
    restore: ConcreteFunction


def functions_for(owner: Any) -> Functions:
    """An object whose tensors are one attribute has functions of an older form."""

    def tensors() -> dict[str, Tensor]:
        return {name: convert(x) for name, x in owner._serialize_to_tensors().items()}

    def restore(restored_tensors: dict[str, Tensor]) -> int:
        owner._restore_from_tensors(restored_tensors)
        return DONE

    def save_parts(checkpoint_key: Tensor) -> list[dict[str, Any]]:
        return [
            {"name": joining.join([checkpoint_key, ending]), "slice_spec": "", "tensor": tensor}
            for ending, tensor in sorted(tensors().items())
        ]

    def restore_parts(*restored_tensors: Tensor) -> int:
        return restore(dict(zip(specs, restored_tensors, strict=True)))

    by_name = _traced(tensors)
    specs = {k: TensorSpec(x.shape, x.dtype) for k, x in sorted(by_name.structured_outputs.items())}
    if not owner._LEGACY_SAVEABLE_NAME:
        return Functions(by_name, by_name, _traced(restore, specs))
    key = TensorSpec((), dtypes.string)
    return Functions(by_name, _traced(save_parts, key), _traced(restore_parts, *specs.values()))


def _traced(python_function: Any, *arguments: Any) -> ConcreteFunction:
    return function(python_function, autograph=False).get_concrete_function(*arguments)


def keys_of(node: Node, functions: Functions) -> list[str]:
    """The checkpoint's key for each tensor, in the order of the functions."""
    joint_name, names = node.value._LEGACY_SAVEABLE_NAME, functions.tensors.structured_outputs
    return [f"{node.path}/.ATTRIBUTES/{escape(escape(joint_name + x))}" for x in sorted(names)]
