"""The source that finds versions as numbered folders."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from headrace._src.core import errors
from headrace._src.formats import files, gfile
from headrace._src.saving.saved_models.folders import contains_saved_model
from headrace._src.serving.manager import log
from headrace._src.serving.policies import Latest, VersionChoice
from headrace._src.serving.servables import Loader, Source, State, Target, VersionStatus

_RECHECK_SECONDS = 0.5
"""How often the files of a version that failed are looked at, however rarely folders are listed."""
_MAX_DIGITS = 18


@dataclass(frozen=True)
class ModelFolder:
    """A folder of versions. `make_loader` is given the path of one, and only notes it."""

    base_path: str
    make_loader: Callable[[str], Loader]
    versions: VersionChoice = field(default_factory=Latest)


class _Candidate:
    def __init__(self, path: str, folder: ModelFolder) -> None:
        self._path, self._contents = path, folder_contents(path)
        self.has_failed = False
        self.loader = folder.make_loader(path)
        try:  # One that is half copied must not displace another, even for a moment.
            self.loader.estimate_memory()
        except Exception:
            self.has_failed = True  # The manager will meet the same error, and report it.

    def is_current(self, path: str) -> bool:
        if path != self._path:
            return False
        if self.has_failed:
            return self._contents == folder_contents(path)
        return not self.loader.is_outdated()


@dataclass
class _Watched:
    folder: ModelFolder
    paths: dict[int, str] = field(default_factory=dict)
    candidates: dict[int, _Candidate] = field(default_factory=dict)
    complaint: str = ""
    is_stale: bool = False
    """Whether its candidates' loaders are of another kind than it now asks for."""


class FileSystemSource(Source):
    """Lists folders every `poll_seconds`, or just once if that is 0.

    A version that fails to load does not count as the latest, so the one before it is served. It is
    tried again as soon as its files change.
    """

    def __init__(self, folders: Mapping[str, ModelFolder] = {}, poll_seconds: float = 1.0) -> None:
        self._watched = {name: _Watched(folder) for name, folder in folders.items()}
        self._poll_seconds = poll_seconds
        self._target: Target | None = None
        self._lock = threading.RLock()
        self._woken = threading.Event()

    def start(self, target: Target) -> None:
        self._target = target
        target.subscribe(self._notice)
        self.poll()
        threading.Thread(target=self._watch, name="serving source", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._target = None
        self._woken.set()

    def set_folders(self, folders: Mapping[str, ModelFolder]) -> None:
        """Replaces the folders that are watched. The streams that are left out are unloaded."""
        with self._lock:
            for name in self._watched.keys() - folders.keys():
                del self._watched[name]
                if self._target:
                    self._target.set_aspired_versions(name, {})
            for name, folder in folders.items():
                old = self._watched.setdefault(name, _Watched(folder))
                old.is_stale |= old.folder.make_loader != folder.make_loader
                old.folder = folder
            self.poll()

    def poll(self) -> None:
        """Looks for versions now."""
        with self._lock:
            for name, watched in self._watched.items():
                self._list(name, watched)
                self._announce(name, watched)

    def is_settled(self, name: str) -> bool:
        """Whether each version that is to be served is available, or has failed at least once."""
        target, watched = self._target, self._watched.get(name)
        if target is None or watched is None:
            return True
        statuses = {status.version: status for status in target.statuses(name)}
        failed = {number for number, status in statuses.items() if _has_failed(status)}
        chosen = watched.folder.versions.choose(watched.paths.keys() - failed)
        return all(x in statuses and statuses[x].state is State.AVAILABLE for x in chosen)

    def _notice(self, name: str, status: VersionStatus) -> None:
        if name in self._watched and (status.error_code or status.state is State.AVAILABLE):
            self._woken.set()

    def _watch(self) -> None:
        interval = self._poll_seconds if self._poll_seconds > 0 else float("inf")
        due = time.monotonic() + interval
        while self._target:
            self._woken.wait(min(_RECHECK_SECONDS, max(due - time.monotonic(), 0)))
            self._woken.clear()
            with self._lock:
                if time.monotonic() >= due:
                    self.poll()
                    due = time.monotonic() + interval
                else:
                    for name, watched in self._watched.items():
                        self._announce(name, watched)

    def _list(self, name: str, watched: _Watched) -> None:
        """A folder that cannot be listed, as when a mount drops, unloads nothing."""
        base = watched.folder.base_path
        try:
            watched.paths = version_paths(base)
            complaint = "" if watched.paths else _why_none(base)
        except (errors.OpError, OSError) as error:
            complaint = str(error)
        if complaint and complaint != watched.complaint:
            log.warning("No versions of %s were found: %s", name, complaint)
        watched.complaint = complaint

    def _announce(self, name: str, watched: _Watched) -> None:
        try:
            if self._target is not None:
                self._aspire(self._target, name, watched)
        except Exception:  # A user's `make_loader` must not stop the other models' updates.
            log.exception("The versions of %s could not be announced.", name)

    def _aspire(self, target: Target, name: str, watched: _Watched) -> None:
        for status in target.statuses(name):
            if candidate := watched.candidates.get(status.version):
                candidate.has_failed = status.state is not State.AVAILABLE and (
                    candidate.has_failed or _has_failed(status)
                )
        old, watched.candidates = watched.candidates, _choose(watched)
        if old != watched.candidates or watched.is_stale:
            loaders = {number: x.loader for number, x in watched.candidates.items()}
            target.set_aspired_versions(name, loaders)
        watched.is_stale = False


def _choose(watched: _Watched) -> dict[int, _Candidate]:
    """The versions to serve, and the failed ones that would be if they had not."""
    chosen: dict[int, _Candidate] = {}
    sound = set(watched.paths)
    while fresh := watched.folder.versions.choose(sound) - chosen.keys():
        for number in fresh:
            old, path = watched.candidates.get(number), watched.paths[number]
            is_current = old and not watched.is_stale and old.is_current(path)
            chosen[number] = old if old and is_current else _Candidate(path, watched.folder)
        sound -= {number for number in fresh if chosen[number].has_failed}
    return chosen


def _has_failed(status: VersionStatus) -> bool:
    return status.error_code != errors.OK


def version_paths(base_path: str) -> dict[int, str]:
    names = (name.rstrip("/") for name in sorted(files.listdir(base_path)))
    numbered = (
        x for x in names if x.isascii() and x.isdigit() and len(x.lstrip("0")) <= _MAX_DIGITS
    )
    paths = {int(name): os.path.join(base_path, name) for name in numbered}
    return {number: path for number, path in paths.items() if files.isdir(path)}


def folder_contents(path: str) -> dict[str, tuple[int, int]]:
    """The size and the time of change of each file that is under a folder now."""
    try:
        found = [os.path.join(top, name) for top, _, names in gfile.walk(path) for name in names]
    except (errors.OpError, OSError):
        return {}
    contents = {}
    for each in found:
        with suppress(errors.OpError, OSError):  # It has just moved, or is a link to nothing.
            status = files.status(each)
            contents[each] = status.length, status.mtime_nsec
    return contents


def _why_none(base: str) -> str:
    if contains_saved_model(base):
        return f"{base} is itself a SavedModel. Move its files into {os.path.join(base, '1')}."
    return f"{base} has no folder that is named by a number."
