"""Running an exported model in the real TensorFlow.js. One node process serves every model."""

from __future__ import annotations

import atexit
import base64
import contextlib
import functools
import itertools
import json
import shutil
import subprocess
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from headrace._src.core.dtypes import DType
from headrace._src.export.model import Arrays, ExportError, Model, Run
from headrace._src.export.targets import CannotCompareError
from headrace._src.export.tfjs import weights

_serials = itertools.count()
_lock = threading.Lock()


def load(path: Path, model: Model) -> dict[str, Run]:
    ((name, signature),) = model.items()
    which = {"folder": str(path.absolute()), "serial": next(_serials)}
    with _lock:
        _node()

    def run(feeds: Mapping[str, np.ndarray]) -> Arrays:
        inputs = [(key, _encoded(key, x)) for key, x in feeds.items()]
        answer = _ask({**which, "inputs": inputs, "outputs": list(signature.outputs)})
        if "error" in answer:
            raise ExportError(f"TensorFlow.js cannot run the result: {answer['error']}")
        pairs = zip(signature.outputs.items(), answer["outputs"], strict=True)
        return {key: _decoded(result, x.dtype) for (key, x), result in pairs}

    return {name: run}


def _encoded(name: str, array: np.ndarray) -> dict[str, Any]:
    array = weights.narrowed(np.asarray(array), f"the sample for {name!r}")
    data = base64.b64encode(array.tobytes()).decode()
    return {"dtype": array.dtype.name, "shape": array.shape, "data": data}


def _decoded(result: dict[str, Any], dtype: DType) -> np.ndarray:
    """In the original's type, if it came in the one that stands for that."""
    array = np.frombuffer(base64.b64decode(result["data"]), result["dtype"]).reshape(
        result["shape"]
    )
    return array.astype(dtype.numpy) if array.dtype == weights.held_as(dtype).numpy else array


@functools.cache
def _node() -> subprocess.Popen[str]:
    if (program := shutil.which("node")) is None:
        raise CannotCompareError("node is not installed")
    command, pipe = [program, str(Path(__file__).with_name("runner.js"))], subprocess.PIPE
    process = subprocess.Popen(command, stdin=pipe, stdout=pipe, encoding="utf-8")
    atexit.register(_stop, process)
    assert process.stdout is not None
    if not json.loads(process.stdout.readline() or "{}").get("ready"):
        _stop(process)
        raise CannotCompareError(
            "node does not find @tensorflow/tfjs (npm install @tensorflow/tfjs)"
        )
    return process


def _stop(process: subprocess.Popen[str]) -> None:
    with contextlib.suppress(BrokenPipeError), process:
        process.kill()


def _ask(request: dict[str, Any]) -> Any:
    with _lock:
        process = _node()
        assert process.stdin is not None and process.stdout is not None
        try:
            print(json.dumps(request), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())
        except BaseException as error:  # Its answer must not reach the next request.
            _stop(process)
            _node.cache_clear()
            if isinstance(error, (OSError, ValueError)):
                raise CannotCompareError("node stopped before it answered") from None
            raise
