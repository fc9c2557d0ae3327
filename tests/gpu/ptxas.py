"""NVIDIA's assembler, from the PATH or from its `nvidia-cuda-nvcc` wheel."""

import re
import shutil
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from headrace._src.backends.cuda import grid
from headrace._src.backends.llvm import jit
from tests import outside

_FROM_WHEEL = next(Path(sysconfig.get_path("purelib")).glob("nvidia/*/bin/ptxas"), None)
PTXAS = shutil.which("ptxas") or _FROM_WHEEL


def assemble(ptx, architecture):
    """What ptxas says of the registers and memory that the kernels take."""
    if not PTXAS:
        outside.lacking("ptxas, to assemble the PTX")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "a.ptx").write_bytes(ptx)
        command = [PTXAS, "-v", "--warning-as-error", f"-arch=sm_{architecture}", "a.ptx"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stderr


def assemble_all(modules):
    for text in modules:
        for architecture in (80, 90):
            said = assemble(jit.object_code(text, grid.target_for(architecture)), architecture)
            assert int(re.search(r"(\d+) bytes spill stores", said)[1]) <= 64, said
