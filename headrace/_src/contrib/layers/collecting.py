"""Where a layer's variables and outputs are filed."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.contrib.framework.model_variables import model_variable
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.scopes import add_to_collections, get_collection
from headrace._src.library.partitioned_variables import PartitionedVariable
from headrace._src.tf1.layers.contents import collect_once

_OWN_NAMES = {
    "kernel": "weights",
    "bias": "biases",
    "depthwise_kernel": "depthwise_weights",
    "pointwise_kernel": "pointwise_weights",
}


def model_getter(rename: bool = True) -> Callable[..., Any]:
    """A custom getter that makes model variables of those of `tf.layers`, under contrib's names."""

    def get(getter: Any, name: str, **options: Any) -> Any:
        scope, slash, last = name.rpartition("/")
        name = scope + slash + (_OWN_NAMES.get(last, last) if rename else last)
        for key in ("reuse", "validate_shape"):  # The scope knows the one, and layers the other.
            options.pop(key, None)
        if (constraint := options.pop("constraint", None)) is not None:
            getter = partial(getter, constraint=constraint)
        return model_variable(name, custom_getter=getter, **options)

    return get


def get_variable_collections(variables_collections: Any, name: str) -> Any:
    """The collections for one kind of variable, from a list for all or a dict by kind."""
    is_by_kind = isinstance(variables_collections, dict)
    return variables_collections.get(name) if is_by_kind else variables_collections


def collect_variables(variables_collections: Any, **by_kind: Any) -> None:
    """Adds each variable that there is to the collections for its kind."""
    for kind, whole in by_kind.items():
        for key in get_variable_collections(variables_collections, kind) or ():
            for part in whole if isinstance(whole, PartitionedVariable) else [whole]:
                if part is not None:
                    collect_once(key, part)


def append_tensor_alias(tensor: Any, alias: str) -> Any:
    """Gives a tensor another name, by which `convert_collection_to_dict` lists it."""
    tensor.aliases = [*getattr(tensor, "aliases", ()), alias.removesuffix("/")]
    return tensor


def get_tensor_aliases(tensor: Any) -> list[str]:
    """A tensor's aliases, or else its own name."""
    return getattr(tensor, "aliases", None) or [tensor.name.removesuffix(":0")]


def gather_tensors_aliases(tensors: Any) -> list[str]:
    """The aliases of all the tensors."""
    return [alias for tensor in tensors for alias in get_tensor_aliases(tensor)]


def collect_named_outputs(collections: Any, alias: str, outputs: Any) -> Any:
    """`outputs`, once it is in the collections under an alias."""
    if collections:
        add_to_collections(collections, append_tensor_alias(outputs, alias))
    return outputs


def convert_collection_to_dict(collection: Any, clear_collection: bool = False) -> dict[str, Any]:
    """A collection's tensors by their aliases."""
    tensors = get_collection(collection)
    if clear_collection:
        get_default_graph().clear_collection(collection)
    return OrderedDict((alias, x) for x in tensors for alias in get_tensor_aliases(x))


def activated(outputs: Any, activation_fn: Any, collections: Any, alias: str) -> Any:
    """A layer's result: after its activation, and in its collections."""
    outputs = outputs if activation_fn is None else activation_fn(outputs)
    return collect_named_outputs(collections, alias, outputs)
