"""The messages and enums of `tensorflow.core` that the rest of headrace has no name for."""

from __future__ import annotations

import os
from types import SimpleNamespace
from typing import Any

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from headrace._src.formats import messages
from headrace._src.formats.framework import DATA_TYPE
from headrace._src.frontend import hardware

_CLASSES = messages.load("device_attributes.proto", __name__)

DeviceAttributes = _CLASSES["DeviceAttributes"]
DeviceLocality = _CLASSES["DeviceLocality"]

types = SimpleNamespace(
    DataType=EnumTypeWrapper(DATA_TYPE), **{value.name: value.number for value in DATA_TYPE.values}
)


def list_local_devices(session_config: Any = None) -> list[Any]:
    """A DeviceAttributes for each device of this process."""
    count = getattr(session_config, "device_count", {}).get("CPU")
    has_sysconf = hasattr(os, "sysconf")
    memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if has_sysconf else 0
    cpus = [
        DeviceAttributes(name=f"/device:CPU:{index}", device_type="CPU", memory_limit=memory)
        for index in range(count or len(hardware.list_logical_devices("CPU")))
    ]
    return cpus + [
        DeviceAttributes(
            name=f"/device:GPU:{index}",
            device_type="GPU",
            memory_limit=gpu.card.memory,
            physical_device_desc=f"device: {gpu.card.ordinal}, name: {gpu.card.name}",
        )
        for index, gpu in enumerate(hardware.gpus_for(session_config).every)
    ]
