"""The table of mappings from ONNX's ops to ours.

A mapping is a function whose parameters are the op's inputs, in order, and its attributes, by
name. An attribute that later opsets made an input therefore reaches the same parameter. A mapping
may also ask for `opset`, and for `outputs`, the number of results that the node has.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

Function = TypeVar("Function", bound=Callable[..., Any])


class Mapping(NamedTuple):
    function: Callable[..., Any]
    parameters: list[str]
    settings: frozenset[int]
    """The inputs that say how the op works, and so are never trained. A constant arrives as an
    array. Any other input arrives as a tensor."""


MAPPINGS: dict[str, Mapping] = {}


def maps(
    *op_types: str, settings: str = "", passes_on: Callable[..., Any] | None = None
) -> Callable[[Function], Function]:
    """Enters a mapping. `settings` names parameters, with spaces between.

    A mapping that hands its other keywords to `passes_on` takes that function's attributes too.
    """

    def enter(function: Function) -> Function:
        parameters = list(inspect.signature(function).parameters)
        if passes_on:
            parameters += inspect.getfullargspec(passes_on).kwonlyargs
        positions = frozenset(map(parameters.index, settings.split()))
        MAPPINGS.update(dict.fromkeys(op_types, Mapping(function, parameters, positions)))
        return function

    return enter


def map_all(**functions: Callable[..., Any]) -> None:
    """Enters mappings that have no settings."""
    for op_type, function in functions.items():
        maps(op_type)(function)
