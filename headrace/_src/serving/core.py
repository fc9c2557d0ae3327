"""A whole model server but for its protocols: the manager, set up from options and a config."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from headrace._src.core import errors
from headrace._src.formats import files
from headrace._src.formats.serving_config import ModelServerConfig
from headrace._src.serving import background, config as configs
from headrace._src.serving.file_source import FileSystemSource, ModelFolder, version_paths
from headrace._src.serving.hosting import Hosting
from headrace._src.serving.manager import Manager, log
from headrace._src.serving.metrics import Metrics
from headrace._src.serving.options import ServerOptions
from headrace._src.serving.policies import AvailabilityPreserving, ResourcePreserving
from headrace._src.serving.servables import (
    Loader,
    State,
    VersionStatus,
    invalid,
)
from headrace._src.serving.versions import Handle

_LOAD_THREADS = 4
"""More than one, so that a load which is slow, or never ends, does not hold up the others."""
_POLICIES = {
    "availability_preserving": AvailabilityPreserving,
    "resource_preserving": ResourcePreserving,
}


@dataclass(frozen=True)
class _Served:
    """What a config says of one model."""

    config: Any
    folder: ModelFolder
    labels: dict[str, int]


class ServerCore:
    """Serves the models of a config, from `start` until `close`.

    `platforms` adds kinds of model. For a `model_platform`, it makes a loader of a version's path.
    """

    def __init__(
        self, options: ServerOptions, platforms: Mapping[str, Callable[[str], Loader]] = {}
    ) -> None:
        if options.version_transition_policy not in _POLICIES:
            raise invalid(f"version_transition_policy must be one of {list(_POLICIES)}.")
        self.options = options
        self.metrics = Metrics()
        self.metrics_path = configs.metrics_path(options)
        """The route of the metrics, or None if they are not to be offered."""
        self._hosting = Hosting(options, self.metrics, platforms)
        self._platforms = self._hosting.platforms
        self._served: dict[str, _Served] = {}
        self._source = FileSystemSource({}, options.file_system_poll_wait_seconds)
        self._reloading = threading.Lock()
        self._closing = threading.Event()
        self._was_ready = self._is_started = False
        self.manager = Manager(
            _POLICIES[options.version_transition_policy](),
            memory_budget=options.total_model_memory_limit_bytes or None,
            max_num_load_retries=options.max_num_load_retries,
            load_retry_seconds=options.load_retry_interval_micros / 1e6,
            num_load_threads=options.num_load_threads or _LOAD_THREADS,
            num_unload_threads=options.num_unload_threads,
        )

    def start(self) -> Self:
        """Raises if the config is bad. The models then load in the background."""
        served = self._plan(configs.initial_config(self.options))
        self._check_labels(served, _versions_to_load)
        background.load_compiler()
        self.manager.add_source(self._source)
        self._apply(served)
        self._is_started = True
        if self.options.model_config_file and self.options.model_config_file_poll_wait_seconds > 0:
            threading.Thread(target=self._poll_config, name="serving config", daemon=True).start()
        return self

    def handle(self, name: str, version: int | None = None, label: str | None = None) -> Handle:
        """A hold on an available version, by default the latest. Its `servable` is a Model."""
        if label is None:
            return self.manager.handle(name, version)
        while True:
            labelled = self.labelled_version(name, label)
            try:
                return self.manager.handle(name, labelled)
            except errors.NotFoundError:
                if self.labelled_version(name, label) == labelled:  # Or a reload has just moved it.
                    raise

    def labelled_version(self, name: str, label: str) -> int:
        try:
            return self._served[name].labels[label]
        except KeyError:
            raise invalid(f"Unrecognized servable version label: {label:.200}") from None

    def labels(self, name: str) -> dict[str, int]:
        served = self._served.get(name)
        return dict(served.labels) if served else {}

    def models(self) -> list[str]:
        """The names in the config, and those of any sources that were added to `manager`."""
        return sorted({*self._served, *self.manager.names()})

    def statuses(
        self, name: str, version: int | None = None, label: str | None = None
    ) -> list[VersionStatus]:
        """Newest first. Raises NotFoundError if there are none."""
        if label is not None:
            version = self.labelled_version(name, label)
        if found := self.manager.statuses(name, version):
            return found
        what = "any versions" if version is None else f"version {version}"
        raise errors.NotFoundError(None, None, f"Could not find {what} of model {name:.200}")

    @property
    def ready(self) -> bool:
        """True from when every model of the config first has a version available, until `drain`."""
        if self._is_started and not self._was_ready:
            self._was_ready = all(
                self._available(name) and self._source.is_settled(name) for name in self._served
            )
        return self._was_ready and not self._closing.is_set()

    def wait_until_ready(self, timeout: float | None = None) -> bool:
        """Raises the error of a model whose every version has failed, with no tries left."""

        def is_over() -> bool:
            return self.ready or self._closing.is_set() or bool(self._final_failure())

        self.manager.wait_until(is_over, timeout)
        if not self.ready and (failure := self._final_failure()):
            raise failure
        return self.ready

    def reload_config(self, config: Any) -> None:
        """Replaces the list of models, and waits for each to load or fail.

        `config` is a ModelServerConfig, or its text or bytes. One that is refused changes nothing.
        If a model has no version that loads, the config stands and that error is raised.
        """
        served = self._reload(configs.as_server_config(config))
        self.manager.wait_until(lambda: all(map(self._is_settled, served)))
        for name in served:
            if not self._available(name) and (failure := self._failure(name)):
                raise failure

    def drain(self) -> None:
        """Stops being ready, polling the config and filling batches. Requests are still served."""
        self._closing.set()
        self._hosting.drain()

    def close(self, timeout: float | None = None) -> bool:
        """Unloads each model once its requests are done. Says whether that ended in time."""
        self.drain()
        try:
            return self.manager.close(timeout)
        finally:
            self._hosting.close()

    def __enter__(self) -> Self:
        try:
            return self if self._is_started else self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _reload(self, config: Any) -> dict[str, _Served]:
        with self._reloading:
            served = self._plan(config)
            for name, model in served.items():
                old, path = self._served.get(name), model.folder.base_path
                if not (old and old.folder.base_path == path) and not files.isdir(path):
                    problem = f"Could not find base path {path} for servable {name}"
                    raise errors.NotFoundError(None, None, problem)
            self._check_labels(served, lambda model: self._available(model.config.name))
            self._apply(served)
            return served

    def _plan(self, config: Any) -> dict[str, _Served]:
        served = {}
        for name, model in configs.checked_models(config, self._platforms).items():
            old = self._served.get(name)
            if old and old.config.model_platform == model.model_platform:
                make_loader = old.folder.make_loader
            else:
                make_loader = partial(self._hosting.loader, name, model.model_platform)
            folder = ModelFolder(model.base_path, make_loader, configs.version_choice(model))
            served[name] = _Served(model, folder, dict(model.version_labels))
        return served

    def _check_labels(
        self, served: dict[str, _Served], usable: Callable[[_Served], set[int]]
    ) -> None:
        is_lenient = self.options.allow_version_labels_for_unavailable_models
        for name, model in served.items():
            old = self.labels(name)
            for label, version in model.labels.items():
                is_excused = is_lenient and old.get(label, version) == version
                if not is_excused and version not in usable(model):
                    problem = (
                        f"Request to assign label to version {version} of model {name}, "
                        "which is not currently available for inference."
                    )
                    raise errors.FailedPreconditionError(None, None, problem)

    def _apply(self, served: dict[str, _Served]) -> None:
        self._hosting.set_logging({name: model.config for name, model in served.items()})
        self._served = served
        self.metrics.set_models(served)
        self._source.set_folders({name: model.folder for name, model in served.items()})

    def _poll_config(self) -> None:
        complaint = ""
        while not self._closing.wait(self.options.model_config_file_poll_wait_seconds):
            try:
                config = configs.read_text_message(
                    self.options.model_config_file, ModelServerConfig
                )
                current = {name: model.config for name, model in self._served.items()}
                if configs.checked_models(config, self._platforms) != current:
                    self._reload(config)
                complaint = ""
            except errors.OpError as error:
                if error.message != complaint:
                    log.error("The config file was not reloaded: %s", complaint := error.message)

    def _is_settled(self, name: str) -> bool:
        return self._source.is_settled(name) and not self.manager.is_loading(name)

    def _available(self, name: str) -> set[int]:
        return {x.version for x in self.manager.statuses(name) if x.state is State.AVAILABLE}

    def _failure(self, name: str) -> errors.OpError | None:
        for status in self.manager.statuses(name):
            if status.error_code:
                problem = f"Version {status.version} of {name} did not load: {status.error_message}"
                return errors.error_of(status.error_code, problem)
        return None

    def _final_failure(self) -> errors.OpError | None:
        for name in self._served:
            has_ended = all(x.state is State.END for x in self.manager.statuses(name))
            if has_ended and self._source.is_settled(name) and (failure := self._failure(name)):
                return failure
        return None


def _versions_to_load(model: _Served) -> set[int]:
    return model.folder.versions.choose(version_paths(model.folder.base_path))
