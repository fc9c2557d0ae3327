"""The JSON that describes models: their states, signatures and latency."""

from __future__ import annotations

from typing import Any

from google.protobuf import json_format

from headrace._src.core import errors
from headrace._src.serving.core import ServerCore
from headrace._src.serving.protocols.routes import Target
from headrace._src.serving.servables import VersionStatus
from headrace._src.serving.versions import Handle


def status(core: ServerCore, target: Target) -> dict[str, Any]:
    return {"model_version_status": [_version(x) for x in core.statuses(*target)]}


def every_model(core: ServerCore) -> dict[str, Any]:
    models = [
        {
            "name": name,
            "model_version_status": [_version(x) for x in core.manager.statuses(name)],
            "version_labels": {label: str(x) for label, x in sorted(core.labels(name).items())},
            "statistics": core.metrics.summary(name),
        }
        for name in core.models()
    ]
    return {"models": models}


def metadata(handle: Handle) -> dict[str, Any]:
    signatures = {
        name: json_format.MessageToDict(
            definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        for name, definition in sorted(handle.servable.signature_defs.items())
    }
    return {
        "model_spec": {"name": handle.name, "signature_name": "", "version": str(handle.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _version(status: VersionStatus) -> dict[str, Any]:
    code = errors.CODE_NAMES.get(status.error_code, "UNKNOWN")
    message = status.error_message.encode(errors="replace").decode()
    return {
        "version": str(status.version),
        "state": status.state.name,
        "status": {"error_code": code, "error_message": message},
    }
