"""Object code by content hash, in memory and on disk.

The folder is used only if it is private to this user. Each file starts with a digest of its key
and contents, so one that is lost or damaged is just compiled again.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

_KEPT_IN_MEMORY = 2048
_KEPT_ON_DISK = 20_000

_memory: dict[str, bytes] = {}


def get(key: str, compile_it: Callable[[], bytes]) -> bytes:
    code = _memory.pop(key, None)
    if code is None:
        folder = _private_folder()
        code = _read(folder / key) if folder else None
        if code is None:
            code = compile_it()
            if folder:
                _write(folder / key, code)
    _memory[key] = code
    if len(_memory) > _KEPT_IN_MEMORY:
        del _memory[next(iter(_memory))]
    return code


def _private_folder() -> Path | None:
    try:
        caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
        folder = Path(os.environ.get("HEADRACE_CACHE_DIR") or f"{caches}/headrace").expanduser()
        folder = folder / "kernels"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        status = folder.stat()
    except (OSError, RuntimeError):  # RuntimeError: there is no home.
        return None
    return folder if status.st_uid == os.getuid() and not status.st_mode & 0o077 else None


def _digest(path: Path, code: bytes) -> bytes:
    return hashlib.sha256(path.name.encode() + code).digest()


def _read(path: Path) -> bytes | None:
    try:
        contents = path.read_bytes()
    except OSError:
        return None
    digest, code = contents[:32], contents[32:]
    return code if digest == _digest(path, code) else None


def _write(path: Path, code: bytes) -> None:
    with contextlib.suppress(OSError):
        descriptor, temporary = tempfile.mkstemp(dir=path.parent)
        try:
            with open(descriptor, "wb") as file:
                file.write(_digest(path, code) + code)
            os.replace(temporary, path)
        finally:
            Path(temporary).unlink(missing_ok=True)
        # Keys are hashes, so this is one write in 256.
        if path.name.endswith("00"):
            _drop_oldest(path.parent)


def _drop_oldest(folder: Path) -> None:
    """It makes no list of the files, which would leave the process 10 MB larger for good."""
    if sum(1 for _ in _files(folder)) <= _KEPT_ON_DISK:
        return
    times = np.sort(np.fromiter((file.stat().st_mtime for file in _files(folder)), float))
    half = len(times) // 2
    older = (file for file in _files(folder) if file.stat().st_mtime <= times[half - 1])
    for file in itertools.islice(older, half):
        os.unlink(file)


def _files(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as files:
        yield from files
