"""`headrace.onnx.load`. It imports the onnx package only when it is called."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import namespaces


def load(
    model: Any,
    outputs: Sequence[str] | None = None,
    trainable: bool | Callable[[str], bool] = True,
) -> Any:
    """The ONNX model at a path, in bytes or in a ModelProto, as a module.

    `outputs` names the tensors to return, in place of the model's own outputs. `trainable` may be
    a function of a weight's name.
    """
    if importlib.util.find_spec("onnx") is None:
        advice = 'In headrace\'s folder, run: pip install ".[onnx]"'
        raise ImportError(f"Reading an ONNX model needs the onnx package. {advice}")
    return namespaces.deferred("export.onnx_import.loading:load")(model, outputs, trainable)
