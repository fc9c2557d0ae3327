"""What a ServerCore is told. The names and defaults are those of the server's flags."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    model_name: str = "default"
    model_base_path: str = ""
    model_config_file: str = ""
    """It overrides `model_name` and `model_base_path`."""
    model_config: Any = None
    """A ModelServerConfig or its text, in place of a file."""
    model_config_file_poll_wait_seconds: float = 0
    file_system_poll_wait_seconds: float = 1
    saved_model_tags: str = "serve"
    """Separated by commas."""
    allow_version_labels_for_unavailable_models: bool = False
    follow_model_links: bool = False

    version_transition_policy: str = "availability_preserving"
    """Or "resource_preserving"."""
    total_model_memory_limit_bytes: int = 0
    """0 is no limit."""
    max_num_load_retries: int = 5
    load_retry_interval_micros: int = 60_000_000
    num_load_threads: int = 0
    num_unload_threads: int = 0
    enable_model_warmup: bool = True
    num_request_iterations_for_warmup: int = 1

    tensorflow_session_parallelism: int = 0
    """Stands for both of the next two."""
    tensorflow_intra_op_parallelism: int = 0
    """The most threads that one request's kernels use. 0 is all of the cores."""
    tensorflow_inter_op_parallelism: int = 0
    """A step's ops run one after another, so any limit is met."""
    per_process_gpu_memory_fraction: float = 0
    enable_signature_method_name_check: bool = False

    enable_batching: bool = False
    batching_parameters_file: str = ""
    enable_per_model_batching_parameters: bool = False

    monitoring_config_file: str = ""
