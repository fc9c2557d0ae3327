"""What a program can learn of the devices that it may use: for now, one CPU."""

from __future__ import annotations

from typing import Any, NamedTuple


class PhysicalDevice(NamedTuple):
    """A device of this machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that `tf.device` can name."""

    name: str
    device_type: str


class SessionDevice(NamedTuple):
    """A device that a session can place ops on."""

    name: str
    device_type: str


_DEVICES = (PhysicalDevice("/physical_device:CPU:0", "CPU"),)


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices that headrace can run on, or those of one type, such as "GPU"."""
    return [device for device in _DEVICES if device_type in (None, device.device_type)]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that ops can be placed on: one for each physical device."""
    return [
        LogicalDevice(name.replace("physical_", ""), kind)
        for name, kind in list_physical_devices(device_type)
    ]


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hides the other devices of a type. There is only the CPU, which cannot be hidden."""
    kept = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    for device in kept:
        if device not in _DEVICES:
            raise ValueError(f"{device!r} is not one of the physical devices.")
    if any(device not in kept for device in list_physical_devices(device_type)):
        raise ValueError("The CPU is the only device, so it must stay visible.")


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Chooses how a GPU's memory is claimed. As in TensorFlow, any other device is refused."""
    raise ValueError(f"Memory growth can be set only on a GPU, but got {device!r}.")


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Whether headrace can run on a GPU here."""
    return bool(list_physical_devices("GPU"))


def is_built_with_cuda() -> bool:
    """Whether headrace has a CUDA back end."""
    return False


def gpu_device_name() -> str:
    """The name of a GPU, or the empty string if there is none."""
    return "/device:GPU:0" if is_gpu_available() else ""
