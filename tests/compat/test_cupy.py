"""What the CUDA back end asks of CuPy and cuBLAS is in the real ones. No GPU is needed.

The simulator has just what the back end uses, so it is the list. This needs the `cuda` extra.
"""

import importlib.util
import inspect
import re
from pathlib import Path

import pytest

from headrace._src.backends.cuda import blas
from tests.gpu.simulator import cupy as simulated
from tests.processes import headrace, output

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("cupy"), reason="CuPy is not installed."
)

OWN = {"Stream.add"}


def parameters_of(function):
    """Cython writes the signature as the docstring's first line."""
    if inspect.isfunction(function) or hasattr(function, "__code__"):
        return list(inspect.signature(function).parameters)
    listed = re.search(r"\((.*?)\)", function.__doc__)[1]
    return [x.partition("=")[0].split()[-1] for x in listed.split(",") if x]


def simulated_functions():
    yield "alloc_pinned_memory", simulated.alloc_pinned_memory
    for owner in ("driver", "runtime", "Stream", "Graph", "MemoryPool", "Module"):
        for name, function in inspect.getmembers(getattr(simulated, owner), inspect.isfunction):
            if not name.startswith("_") and f"{owner}.{name}" not in OWN:
                yield f"{owner}.{name}", function


@pytest.mark.parametrize(("path", "function"), list(simulated_functions()))
def test_cupy_has_each_function_with_these_parameters(path, function):
    real = importlib.import_module("cupy.cuda")
    for name in path.split("."):
        real = getattr(real, name)
    wanted = list(inspect.signature(function).parameters)
    assert parameters_of(real)[: len(wanted)] == wanted


def test_cupy_numbers_its_copies_and_errors_as_we_do():
    cuda = importlib.import_module("cupy.cuda")
    kinds = "memcpyHostToDevice", "memcpyDeviceToHost", "memcpyDefault"
    assert [getattr(cuda.runtime, kind) for kind in kinds] == [1, 2, 4]
    assert "non_blocking" in inspect.signature(cuda.Stream).parameters
    assert issubclass(cuda.memory.OutOfMemoryError, MemoryError)
    assert issubclass(cuda.runtime.CUDARuntimeError, RuntimeError)
    assert issubclass(cuda.driver.CUDADriverError, RuntimeError)
    assert "InsufficientDriver" in str(cuda.runtime.CUDARuntimeError(35))
    assert "out of memory" in str(cuda.runtime.CUDARuntimeError(2))
    assert "NoDevice" in str(cuda.runtime.CUDARuntimeError(100))


@pytest.mark.parametrize("name", blas.SIGNATURES)
def test_cublas_declares_each_function_as_we_call_it(name):
    assert getattr(blas.library(), name)
    header = (Path(blas.library()._name).parents[1] / "include" / "cublas_api.h").read_text()
    declared = re.search(rf"\b{name}\((.*?)\);", header, re.DOTALL)[1].split(",")
    wide = r"\*|Handle_t|Stream_t|long long|size_t"
    sizes = [8 if re.search(wide, parameter) else 4 for parameter in declared]
    assert sizes == [blas.ctypes.sizeof(kind) for kind in blas.SIGNATURES[name]]


def test_with_no_gpu_it_says_why():
    assert re.search("no NVIDIA driver|shows no GPU", output(headrace("devices")))
