"""What a server does to each model that it loads: warm-up, batching, metrics and request logs."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from headrace._src.core import devices, errors
from headrace._src.formats import files
from headrace._src.frontend import hardware
from headrace._src.serving import warmup
from headrace._src.serving.batching.parameters import BatchingOptions
from headrace._src.serving.batching.scheduler import Batcher
from headrace._src.serving.config import SAVED_MODEL_PLATFORM
from headrace._src.serving.metrics import Metrics
from headrace._src.serving.models import Model
from headrace._src.serving.options import ServerOptions
from headrace._src.serving.request_logs import RequestLog
from headrace._src.serving.saved_models.loader import SavedModelLoader
from headrace._src.serving.servables import Loader, as_op_error, invalid
from headrace._src.serving.signatures import Arrays, Signature
from headrace._src.serving.tables import LookupTableLoader

_BATCHING_FILES = "assets.extra/batching_params.pbtxt", "batching_params.pbtxt"


class Hosting:
    def __init__(
        self,
        options: ServerOptions,
        metrics: Metrics,
        platforms: Mapping[str, Callable[[str], Loader]],
    ) -> None:
        self._options, self._metrics = options, metrics
        hardware.limit_gpu_memory(devices.local.gpus, options.per_process_gpu_memory_fraction)
        saved_model = partial(
            SavedModelLoader,
            tags=[tag.strip() for tag in options.saved_model_tags.split(",")],
            threads=options.tensorflow_session_parallelism
            or options.tensorflow_intra_op_parallelism,
            warm_up=False,
            follows_links=options.follow_model_links,
            checks_methods=options.enable_signature_method_name_check,
        )
        self.platforms: dict[str, Callable[[str], Loader]] = {
            SAVED_MODEL_PLATFORM: saved_model,
            "lookup_table": LookupTableLoader,
            **platforms,
        }
        self._batcher = _batcher(options, metrics)
        self._logs: dict[str, RequestLog] = {}

    def loader(self, name: str, platform: str, path: str) -> Loader:
        return _HostedLoader(self.platforms[platform](path), partial(self._adopt, name, path))

    def set_logging(self, configs: Mapping[str, Any]) -> None:
        """Takes the ModelConfigs by name. It changes the logs of loaded versions too."""
        old, new = self._logs, {}
        for name, config in ((name, model.logging_config) for name, model in configs.items()):
            if name in old and old[name].config == config:
                new[name] = old[name]
            elif config.sampling_config.sampling_rate:
                new[name] = RequestLog(name, config)
        self._logs = new
        for log in set(old.values()) - set(new.values()):
            log.close()

    def drain(self) -> None:
        if self._batcher:
            self._batcher.drain()

    def close(self) -> None:
        self.set_logging({})
        if self._batcher:
            self._batcher.close()

    def _adopt(self, name: str, path: str, model: Model) -> None:
        batching = self._batching_options(path)
        if self._options.enable_model_warmup:
            self._warm_up(model, path, batching.allowed_batch_sizes if batching else ())
        if self._batcher:
            self._batcher.add(model, batching)
        model.record_runtime = self._metrics.runtime_recorder(name)
        names = {signature: key for key, signature in model.signatures.items()}

        def log_request(api: str, signature: Signature, inputs: Arrays) -> None:
            if log := self._logs.get(name):
                log.add(api, names[signature], inputs)

        model.log_request, model.is_logged = log_request, lambda: name in self._logs

    def _batching_options(self, path: str) -> BatchingOptions | None:
        if self._options.enable_per_model_batching_parameters:
            for own in filter(files.exists, (os.path.join(path, x) for x in _BATCHING_FILES)):
                return BatchingOptions.read(own)
        return self._batcher.options if self._batcher else None

    def _warm_up(self, model: Model, path: str, batch_sizes: Any) -> None:
        start, code = time.monotonic(), errors.OK
        try:
            warmup.warm_up(
                model, path, self._options.num_request_iterations_for_warmup, batch_sizes
            )
        except Exception as error:
            code = as_op_error(error).error_code
            raise
        finally:
            self._metrics.record_warmup(os.path.dirname(path), code, time.monotonic() - start)


class _HostedLoader(Loader):
    def __init__(self, inner: Loader, adopt: Callable[[Model], None]) -> None:
        self._inner, self._adopt = inner, adopt

    def estimate_memory(self) -> int:
        return self._inner.estimate_memory()

    def load(self) -> Any:
        servable = self._inner.load()
        try:
            if isinstance(servable, Model):
                self._adopt(servable)
        except BaseException:
            self._inner.unload(servable)
            raise
        return servable

    def unload(self, servable: Any) -> None:
        self._inner.unload(servable)

    def is_outdated(self) -> bool:
        return self._inner.is_outdated()


def _batcher(options: ServerOptions, metrics: Metrics) -> Batcher | None:
    path = options.batching_parameters_file
    if options.enable_batching:
        return Batcher(BatchingOptions.read(path) if path else BatchingOptions(), metrics)
    if path or options.enable_per_model_batching_parameters:
        raise invalid("Batching parameters were given, but enable_batching is off.")
    return None
