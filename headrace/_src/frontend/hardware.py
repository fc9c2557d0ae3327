"""What a program can learn of the devices that it may use: one CPU, which may pose as several."""

from __future__ import annotations

from typing import Any, NamedTuple

from headrace._src.core import devices as names


class PhysicalDevice(NamedTuple):
    """A device of this machine."""

    name: str
    device_type: str


class LogicalDevice(NamedTuple):
    """A device that `tf.device` can name."""

    name: str
    device_type: str


class LogicalDeviceConfiguration(NamedTuple):
    """One of the devices that a physical device poses as. Only a GPU's can have settings."""

    memory_limit: float | None = None
    experimental_priority: int | None = None
    experimental_device_ordinal: int | None = None


class SessionDevice(NamedTuple):
    """A device that a session can place ops on."""

    name: str
    device_type: str


_DEVICES = (PhysicalDevice("/physical_device:CPU:0", "CPU"),)


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices that headrace can run on, or those of one type, such as "GPU"."""
    return [device for device in _DEVICES if device_type in (None, device.device_type)]


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that ops can be placed on."""
    count = len(names.local.names) if device_type in (None, "CPU") else 0
    return [LogicalDevice(f"/device:CPU:{index}", "CPU") for index in range(count)]


def set_logical_device_configuration(device: PhysicalDevice, logical_devices: Any) -> None:
    """Makes the CPU pose as one device for each LogicalDeviceConfiguration."""
    _check_physical(device)
    given = list(logical_devices)
    if not given or not all(isinstance(x, LogicalDeviceConfiguration) for x in given):
        raise ValueError(f"Expected one or more LogicalDeviceConfigurations, but got {given}.")
    if any(x != LogicalDeviceConfiguration() for x in given):
        raise ValueError("A virtual CPU cannot have a memory limit, a priority or an ordinal.")
    names.local.virtual_cpus = len(given)


def get_logical_device_configuration(device: PhysicalDevice) -> list[Any] | None:
    """What `set_logical_device_configuration` was given, if it has been called."""
    _check_physical(device)
    count = names.local.virtual_cpus
    return None if count is None else [LogicalDeviceConfiguration()] * count


def set_soft_device_placement(enabled: bool) -> None:
    """Chooses whether, in eager mode, the CPU stands in for a device that does not exist."""
    names.local.soft_placement = bool(enabled)


def get_soft_device_placement() -> bool:
    """What `set_soft_device_placement` last set. It starts as True."""
    return names.local.soft_placement


def _check_physical(device: Any) -> None:
    if device not in _DEVICES:
        raise ValueError(f"{device!r} is not one of the physical devices.")


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hides the other devices of a type. There is only the CPU, which cannot be hidden."""
    kept = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    for device in kept:
        _check_physical(device)
    if any(device not in kept for device in list_physical_devices(device_type)):
        raise ValueError("The CPU is the only device, so it must stay visible.")


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """Chooses how a GPU's memory is claimed. As in TensorFlow, any other device is refused."""
    raise ValueError(f"Memory growth can be set only on a GPU, but got {device!r}.")


def get_memory_growth(device: PhysicalDevice) -> None:
    """None, since it can be set only on a GPU."""
    _check_physical(device)


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    """What is known of a GPU. Of the CPU, nothing."""
    _check_physical(device)
    return {}


BUILD_INFO = dict.fromkeys(["is_cuda_build", "is_rocm_build", "is_tensorrt_build"], False)


def get_build_info() -> dict[str, bool]:
    """Which libraries for accelerators headrace can use."""
    return dict(BUILD_INFO)


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Whether headrace can run on a GPU here."""
    return bool(list_physical_devices("GPU"))


def is_built_with_cuda() -> bool:
    """Whether headrace has a back end for CUDA, ROCm or XLA. It has none."""
    return False


def gpu_device_name() -> str:
    """The name of a GPU, or the empty string if there is none."""
    return "/device:GPU:0" if is_gpu_available() else ""
