"""Object code by content hash, in memory and on disk.

The folder is used only if it is private to this user. Each file starts with a digest of its key
and contents, so one that is lost or damaged is just compiled again.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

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
    files = list(folder.iterdir())
    if len(files) > _KEPT_ON_DISK:
        for file in sorted(files, key=lambda file: file.stat().st_mtime)[: len(files) // 2]:
            file.unlink(missing_ok=True)
