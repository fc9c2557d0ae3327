"""The flags of `headrace serve`: one for each option, spelled as TensorFlow Serving spells it."""

from __future__ import annotations

import argparse
import dataclasses
import math
from collections.abc import Callable
from importlib import metadata
from typing import Any

from headrace._src.serving.options import ServerOptions
from headrace._src.serving.protocols.options import NetworkOptions

_HELP = {
    "model_name": "the name of the model in --model_base_path",
    "model_base_path": "a folder with a numbered subfolder for each version",
    "model_config_file": "a ModelServerConfig as text, in place of the two flags above",
    "model_config_file_poll_wait_seconds": "how often to read it again, or 0 for never",
    "file_system_poll_wait_seconds": "how often to look for new versions, or 0 for once",
    "saved_model_tags": "the tags of the graph to serve, separated by commas",
    "allow_version_labels_for_unavailable_models": "let a new label name a version not yet loaded",
    "follow_model_links": "let links among a model's assets and variables lead anywhere",
    "version_transition_policy": "availability_preserving or resource_preserving",
    "total_model_memory_limit_bytes": "what loaded versions may take together, or 0 for any amount",
    "max_num_load_retries": "how often a failed load is tried again, or -1 for ever",
    "load_retry_interval_micros": "the wait between those tries",
    "num_load_threads": "how many versions load at once, where 0 is four",
    "num_unload_threads": "how many versions unload at once, where 0 is one",
    "enable_model_warmup": "replay a version's warm-up requests before it goes live",
    "num_request_iterations_for_warmup": "how often each of those is replayed",
    "tensorflow_session_parallelism": "sets both of the next two",
    "per_process_gpu_memory_fraction": "the share of each GPU's memory to use, or 0 for all",
    "tensorflow_intra_op_parallelism": "the most threads of one kernel, or 0 for every core",
    "tensorflow_inter_op_parallelism": "the most ops of one request at once, which is always one",
    "enable_signature_method_name_check": "refuse a call that a signature's method does not match",
    "enable_batching": "run requests together",
    "batching_parameters_file": "a BatchingParameters as text",
    "enable_per_model_batching_parameters": "read batching_params.pbtxt from each model",
    "monitoring_config_file": "a MonitoringConfig as text, which turns on the Prometheus route",
    "host": "the address to listen at, such as 0.0.0.0 for every IPv4 interface",
    "port": "the port of gRPC, or 0 for none",
    "grpc_socket_path": "a Unix socket for gRPC",
    "grpc_max_threads": "the most gRPC calls that one model runs at once",
    "grpc_channel_arguments": "gRPC's own settings, as NAME=VALUE,NAME=VALUE",
    "ssl_config_file": "an SSLConfig as text, which turns on TLS for gRPC",
    "enable_grpc_healthcheck_service": "offer grpc.health.v1.Health",
    "enable_serialization_as_tensor_content": "put gRPC's outputs in tensor_content",
    "enable_config_reload": "let any gRPC client replace the list of models",
    "rest_api_port": "the port of REST, the health routes and the page, or 0 for none",
    "rest_api_num_threads": "the most REST calls that one model runs at once",
    "rest_api_timeout_in_ms": "the deadline of a REST call",
    "rest_api_enable_cors_support": "let pages of any origin call the REST API",
    "rest_api_max_body_bytes": "the largest body, as it is sent and once it is unzipped",
    "max_queued_requests": "how many calls may wait for one model before more are refused",
    "drain_timeout_seconds": "how long calls in flight get after SIGTERM",
}
_LIBRARY_ONLY = {"model_config"}


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "1", "false", "0"):
        raise argparse.ArgumentTypeError(f"{text!r} must be true or false")
    return text.lower() in ("true", "1")


def _number(text: str) -> float:
    try:
        if math.isfinite(value := float(text)):
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} must be a number")


_KINDS: dict[str, dict[str, Any]] = {
    "bool": {"type": _boolean, "nargs": "?", "const": True, "metavar": "BOOL"},
    "int": {"type": int, "metavar": "N"},
    "float": {"type": _number, "metavar": "N"},
    "str": {"metavar": "TEXT"},
}

_WITHOUT_EFFECT = {
    "flush_filesystem_caches": "bool",
    "remove_unused_fields_from_bundle_metagraph": "bool",
    "xla_cpu_compilation_enabled": "bool",
    "xla_gpu_compilation_enabled": "bool",
    "skip_initialize_tpu": "bool",
    "num_tflite_pools": "int",
    "num_tflite_interpreters_per_pool": "int",
    "enable_profiler": "bool",
}
"""TensorFlow Serving's flags that tune parts which we lack, and cannot change a result."""

_REFUSED = {
    "platform_config_file": ("str", "Batching has --batching_parameters_file"),
    "tensorflow_session_config_file": ("str", "Threads have --tensorflow_intra_op_parallelism"),
    "thread_pool_factory_config_file": ("str", "Threads have --tensorflow_intra_op_parallelism"),
    "prefer_tflite_model": ("bool", "Only SavedModels are served"),
    "mixed_precision": ("str", "A model runs in the types that it was saved with"),
    "use_alts_credentials": ("bool", "TLS has --ssl_config_file"),
}
"""Those that would, and what there is instead. Empty or false, they ask for nothing."""


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="headrace serve",
        usage="%(prog)s (--model_base_path=DIR | --model_config_file=FILE) [--FLAG=VALUE ...]",
        description="Serves SavedModels over REST and gRPC, as tensorflow_model_server does.",
        allow_abbrev=False,
    )
    version = f"headrace {metadata.version('headrace')}"
    parser.add_argument("--version", action="version", version=version)
    for title, options in (("models", ServerOptions), ("network", NetworkOptions)):
        group = parser.add_argument_group(title)
        for field in _fields(options):
            text = _HELP.get(field.name, "") + (" (default: %(default)s)" if field.default else "")
            kind = _KINDS[str(field.type)]
            group.add_argument(f"--{field.name}", default=field.default, help=text, **kind)
    for name, kind_name in (_WITHOUT_EFFECT | {x: y[0] for x, y in _REFUSED.items()}).items():
        parser.add_argument(f"--{name}", help=argparse.SUPPRESS, **_KINDS[kind_name])
    return parser


def read(arguments: list[str], warn: Callable[[str], Any]) -> tuple[ServerOptions, NetworkOptions]:
    """Exits with status 2 if they are wrong."""
    parser = make_parser()
    given = vars(parser.parse_args(arguments))
    for name, (_, instead) in _REFUSED.items():
        if given[name]:
            parser.error(f"--{name} is not supported. {instead}.")
    if not (given["model_base_path"] or given["model_config_file"]):
        parser.error("give --model_base_path or --model_config_file")
    for name in _WITHOUT_EFFECT:
        if given[name]:
            warn(f"--{name} has no effect in headrace.")
    try:
        return _filled(ServerOptions, given), _filled(NetworkOptions, given)
    except ValueError as error:
        parser.error(str(error))


def _fields(options: Any) -> list[dataclasses.Field[Any]]:
    return [field for field in dataclasses.fields(options) if field.name not in _LIBRARY_ONLY]


def _filled(options: Any, given: dict[str, Any]) -> Any:
    return options(**{field.name: given[field.name] for field in _fields(options)})
