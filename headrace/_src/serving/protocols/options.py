"""How a server listens. The names and defaults are those of its flags."""

from __future__ import annotations

from dataclasses import dataclass

from headrace._src.backends.cpu.cores import usable_cores


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    host: str = "127.0.0.1"
    port: int = 8500
    """For gRPC. Either port may be 0, which is off."""
    grpc_socket_path: str = ""
    grpc_max_threads: int = 4 * usable_cores()
    grpc_channel_arguments: str = ""
    ssl_config_file: str = ""
    enable_grpc_healthcheck_service: bool = False
    enable_serialization_as_tensor_content: bool = False
    enable_config_reload: bool = False

    rest_api_port: int = 0
    rest_api_num_threads: int = 4 * usable_cores()
    rest_api_timeout_in_ms: int = 30_000
    rest_api_enable_cors_support: bool = False
    rest_api_max_body_bytes: int = 64 << 20

    max_queued_requests: int = 1024
    """For each model, and each protocol."""
    drain_timeout_seconds: float = 30

    def __post_init__(self) -> None:
        if not self.host:
            raise ValueError("host must not be empty. For every interface, give 0.0.0.0 or ::.")
        for name in ("port", "rest_api_port"):
            if not 0 <= getattr(self, name) < 1 << 16:
                raise ValueError(f"{name} must be from 0 to 65535, but is {getattr(self, name)}.")
        if self.port and self.port == self.rest_api_port:
            raise ValueError(f"port and rest_api_port must differ, but both are {self.port}.")
        for name in _POSITIVE:
            if not getattr(self, name) > 0:
                raise ValueError(f"{name} must be more than 0, but is {getattr(self, name)}.")

    def address(self, port: int) -> str:
        return f"[{self.host.strip('[]')}]:{port}" if ":" in self.host else f"{self.host}:{port}"


_POSITIVE = (
    "grpc_max_threads",
    "rest_api_num_threads",
    "rest_api_timeout_in_ms",
    "rest_api_max_body_bytes",
    "max_queued_requests",
    "drain_timeout_seconds",
)
