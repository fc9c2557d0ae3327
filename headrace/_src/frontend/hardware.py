"""What a program can learn of the devices that it may use, and what it can say of them."""

from __future__ import annotations

import dataclasses
from typing import Any, NamedTuple

from headrace._src.compiler.places import Gpus
from headrace._src.core import devices as names
from headrace._src.core.namespaces import deferred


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


_CPU = PhysicalDevice("/physical_device:CPU:0", "CPU")


def cards() -> list[Any]:
    """The physical GPUs. To learn of them starts CUDA on none."""
    return deferred("backends.cuda.discovery:survey")().cards if names.may_have_gpus() else []


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The devices that headrace can run on, or those of one type, such as "GPU".

    If GPUs are asked for and CuPy is installed, a warning says why there are none.
    """
    if device_type == "GPU":
        names.warn_if_gpu_is_unusable("/GPU:0")
    count = len(cards()) if device_type in (None, "GPU") else 0
    gpus = [PhysicalDevice(f"/physical_device:GPU:{number}", "GPU") for number in range(count)]
    return [_CPU] * (device_type in (None, "CPU")) + gpus


def _number_of(device: Any) -> int | None:
    """A physical GPU's number, or None for the CPU."""
    if device not in (every := list_physical_devices()):
        raise ValueError(f"{device!r} is not one of the physical devices.")
    return None if device == _CPU else every.index(device) - 1


def list_logical_devices(device_type: str | None = None) -> list[LogicalDevice]:
    """The devices that ops can be placed on."""
    whole = names.local.cpu_names + (names.local.gpu_names if device_type != "CPU" else [])
    every = (LogicalDevice(x.removeprefix(names.LOCAL_TASK), str(names.type_of(x))) for x in whole)
    return [device for device in every if device_type in (None, device.device_type)]


def set_logical_device_configuration(device: PhysicalDevice, logical_devices: Any) -> None:
    """Makes a device pose as one for each LogicalDeviceConfiguration."""
    number, given = _number_of(device), list(logical_devices)
    if not given or not all(isinstance(x, LogicalDeviceConfiguration) for x in given):
        raise ValueError(f"Expected one or more LogicalDeviceConfigurations, but got {given}.")
    if number is not None:
        if not all((x.memory_limit or 0) > 0 for x in given):
            raise ValueError("A virtual GPU needs a memory limit, in MiB.")
        if any(x.experimental_device_ordinal is not None for x in given):
            raise NotImplementedError("Virtual GPUs are numbered in order, and take no ordinal.")
        names.local.virtual_gpus[number] = given
    elif any(x != LogicalDeviceConfiguration() for x in given):
        raise ValueError("A virtual CPU cannot have a memory limit, a priority or an ordinal.")
    else:
        names.local.virtual_cpus = len(given)


def get_logical_device_configuration(device: PhysicalDevice) -> list[Any] | None:
    """What `set_logical_device_configuration` was given, if it has been called."""
    if (number := _number_of(device)) is not None:
        return names.local.virtual_gpus.get(number)
    count = names.local.virtual_cpus
    return None if count is None else [LogicalDeviceConfiguration()] * count


def set_soft_device_placement(enabled: bool) -> None:
    """Chooses whether, in eager mode, another device stands in for one that does not exist."""
    names.local.soft_placement = bool(enabled)


def get_soft_device_placement() -> bool:
    """What `set_soft_device_placement` last set. It starts as True."""
    return names.local.soft_placement


def set_visible_devices(devices: Any, device_type: str | None = None) -> None:
    """Hides the other devices of a type, or of all types. The CPU cannot be hidden."""
    kept = [devices] if isinstance(devices, PhysicalDevice) else list(devices)
    numbers = list(dict.fromkeys(map(_number_of, kept)))
    if device_type in (None, "CPU") and _CPU not in kept:
        raise ValueError("The CPU runs what no other device can, so it must stay visible.")
    if device_type in (None, "GPU"):
        names.local.visible_cards = [number for number in numbers if number is not None]


def get_visible_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The physical devices that `set_visible_devices` has not hidden."""
    visible, every = names.local.visible_cards, list_physical_devices(device_type)
    return [x for x in every if visible is None or _number_of(x) in (None, *visible)]


def set_memory_growth(device: PhysicalDevice, enable: bool) -> None:
    """A GPU's memory is taken as it is needed, whatever this says. The CPU is refused."""
    if (number := _number_of(device)) is None:
        raise ValueError(f"Memory growth can be set only on a GPU, but got {device!r}.")
    names.local.memory_growth[number] = bool(enable)


def get_memory_growth(device: PhysicalDevice) -> bool | None:
    """What `set_memory_growth` last set, or None."""
    number = _number_of(device)
    return None if number is None else names.local.memory_growth.get(number)


def get_device_details(device: PhysicalDevice) -> dict[str, Any]:
    """What is known of a GPU. Of the CPU, nothing."""
    if (number := _number_of(device)) is None:
        return {}
    card = cards()[number]
    return {"device_name": card.name, "compute_capability": card.capability}


def _gpu_named(device: str) -> Any:
    pairs = zip(names.local.gpu_names, names.local.gpus, strict=True)
    found = [gpu for name, gpu in pairs if names.matches(f"/{device.lstrip('/')}", name)]
    if len(found) != 1 or "GPU" not in device.upper():
        raise ValueError(f"Memory is counted for one GPU, such as 'GPU:0', but got {device!r}.")
    return found[0]


def get_memory_info(device: str) -> dict[str, int]:
    """The bytes that a GPU has in use, and the most that it has had."""
    gpu = _gpu_named(device)
    return {"current": gpu.used_bytes(), "peak": gpu.peak_bytes}


def reset_memory_stats(device: str) -> None:
    """Makes the peak what is in use now."""
    gpu = _gpu_named(device)
    gpu.peak_bytes = gpu.used_bytes()


def gpus_for(config: Any) -> Gpus:
    """The GPUs of a session."""
    count = getattr(config, "device_count", {}).get("GPU")
    if count == 0 or names.local.visible_cards == [] or not cards():
        return Gpus()
    if config is None:
        return Gpus(names.local.gpus)
    gpus = _seeing_only(config.gpu_options.visible_device_list).gpus[:count]
    limit_gpu_memory(gpus, config.gpu_options.per_process_gpu_memory_fraction)
    return Gpus(gpus)


def limit_gpu_memory(gpus: tuple[Any, ...], fraction: float) -> None:
    """It holds for the whole process, as in TensorFlow. Zero asks for nothing."""
    for gpu in gpus if fraction > 0 else ():
        gpu.limit_memory(int(fraction * gpu.card.memory))


def _seeing_only(listed: str) -> names.Local:
    """The devices of a `visible_device_list`. The rest may be other processes', so are let be."""
    if not listed:
        return names.local
    visible, words = names.local.visible_cards or range(len(cards())), listed.split(",")
    for word in words:
        if not word.strip().isdecimal() or int(word) >= len(visible):
            problem = f"visible_device_list names {word!r}, but there are {len(visible)} GPUs."
            raise ValueError(problem)
    return dataclasses.replace(names.local, visible_cards=[visible[int(word)] for word in words])


def get_build_info() -> dict[str, bool]:
    """Which libraries for accelerators headrace can use."""
    others = dict.fromkeys(["is_rocm_build", "is_tensorrt_build"], False)
    return {"is_cuda_build": is_built_with_cuda(), **others}


def is_gpu_available(cuda_only: bool = False, min_cuda_compute_capability: Any = None) -> bool:
    """Whether headrace can run on a GPU here."""
    least = tuple(min_cuda_compute_capability or ())
    return any(gpu.card.capability >= least for gpu in names.local.gpus)


def is_built_with_cuda() -> bool:
    """Whether the `cuda` extra is installed."""
    return names.may_have_gpus()


BUILD_INFO = get_build_info()


def is_built_with_rocm() -> bool:
    """Whether headrace has a back end for ROCm or XLA. It has neither."""
    return False


def gpu_device_name() -> str:
    """The name of a GPU, or the empty string if there is none."""
    return "/device:GPU:0" if is_gpu_available() else ""
