"""Reading and checking config files."""

from __future__ import annotations

import os
from collections.abc import Collection
from typing import Any

from google.protobuf import message as protobuf, text_format

from headrace._src.formats import files, message_files
from headrace._src.formats.serving_config import ModelServerConfig, MonitoringConfig
from headrace._src.serving.options import ServerOptions
from headrace._src.serving.policies import All, Latest, Specific, VersionChoice
from headrace._src.serving.servables import invalid

SAVED_MODEL_PLATFORM = "tensorflow"
_TENSORFLOW_TYPE = 1
_METRICS_PATH = "/monitoring/prometheus/metrics"


def read_text_message(path: str, message_class: Any) -> Any:
    """Unlike in a model's files, a field that we do not know is a mistake here."""
    try:
        text = message_files.decode_text(files.read(path))
    except UnicodeDecodeError:
        raise invalid(f"{path} is not UTF-8 text.") from None
    return _parse_text(text, message_class, path)


def _parse_text(text: str, message_class: Any, what: str) -> Any:
    try:
        return text_format.Parse(text.replace("\r\n", "\n"), message_class())
    except (text_format.ParseError, RecursionError, ValueError) as error:
        raise invalid(f"{what} is not a {message_class.__name__}: {error!s:.300}") from None


def as_server_config(config: Any) -> Any:
    """A ModelServerConfig of our own, from any library's, or from its text or its bytes."""
    if isinstance(config, str):
        return _parse_text(config, ModelServerConfig, "The config")
    try:
        data = config if isinstance(config, bytes) else config.SerializeToString()
        return ModelServerConfig.FromString(data)
    except protobuf.DecodeError:
        raise invalid("The config is not a ModelServerConfig.") from None


def initial_config(options: ServerOptions) -> Any:
    if options.model_config is not None:
        return as_server_config(options.model_config)
    if options.model_config_file:
        return read_text_message(options.model_config_file, ModelServerConfig)
    if not (path := os.fspath(options.model_base_path)):
        raise invalid("Give model_base_path or model_config_file.")
    config = ModelServerConfig()
    config.model_config_list.config.add(
        name=options.model_name,
        base_path=path if files.is_remote(path) else os.path.abspath(path),
        model_platform=SAVED_MODEL_PLATFORM,
    )
    return config


def checked_models(config: Any, platforms: Collection[str]) -> dict[str, Any]:
    """The ModelConfigs by name."""
    if config.WhichOneof("config") != "model_config_list":
        raise invalid("The config must have a model_config_list.")
    models: dict[str, Any] = {}
    for model in config.model_config_list.config:
        if not model.name:
            raise invalid("A model in the config has no name.")
        if models.setdefault(model.name, model) is not model:
            raise invalid(f"Illegal to list model {model.name} multiple times in config list")
        if not (os.path.isabs(model.base_path) or "://" in model.base_path):
            problem = f"Expected model {model.name} to have an absolute path or URI"
            raise invalid(f"{problem}; got base_path()={model.base_path}")
        if model.model_type == _TENSORFLOW_TYPE and not model.model_platform:
            model.model_platform = SAVED_MODEL_PLATFORM
        if model.model_platform not in platforms:
            problem = f"Model {model.name} has the model_platform {model.model_platform!r}"
            raise invalid(f"{problem}, which is not one of {sorted(platforms)}.")
        _check_logging(model.name, model.logging_config)
    return models


def _check_logging(name: str, config: Any) -> None:
    rate, collector = config.sampling_config.sampling_rate, config.log_collector_config
    if not 0 <= rate <= 1:
        raise invalid(f"The sampling_rate of model {name} must be from 0 to 1.")
    if rate and not (collector.type in ("", "tfrecord") and collector.filename_prefix):
        raise invalid(f'The log of model {name} needs a filename_prefix, and the type "tfrecord".')


def version_choice(model: Any) -> VersionChoice:
    policy = model.model_version_policy
    match policy.WhichOneof("policy_choice"):
        case "all":
            return All()
        case "specific":
            return Specific(frozenset(policy.specific.versions))
    return Latest(policy.latest.num_versions or 1)


def metrics_path(options: ServerOptions) -> str | None:
    if not options.monitoring_config_file:
        return None
    config = read_text_message(options.monitoring_config_file, MonitoringConfig).prometheus_config
    if config.path and not config.path.startswith("/"):
        raise invalid(f"The path of the metrics must start with a slash, but is {config.path!r}.")
    return (config.path or _METRICS_PATH) if config.enable else None
