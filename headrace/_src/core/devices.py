"""Device names, such as "/job:worker/task:1/device:GPU:0", whole or partial."""

from __future__ import annotations

import dataclasses
import functools
from typing import Any

from headrace._src.core import errors

LOCAL_TASK = "/job:localhost/replica:0/task:0"
LOCAL_CPU = f"{LOCAL_TASK}/device:CPU:0"


@dataclasses.dataclass
class Local:
    """What `tf.config` has said of this process's devices."""

    virtual_cpus: int | None = None
    soft_placement: bool = True

    @property
    def names(self) -> list[str]:
        return cpus_of(LOCAL_TASK, self.virtual_cpus or 1)

    def check(self, request: str) -> None:
        """Refuses a name that no device has, unless another device may take its place."""
        if not (self.soft_placement or any(matches(request, name) for name in self.names)):
            problem = f"There is no device {request}. The devices are {', '.join(self.names)}."
            raise errors.InvalidArgumentError(None, None, problem)


local = Local()


@dataclasses.dataclass(frozen=True)
class DeviceSpec:
    """A device name in parts. A part that is None is left open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __post_init__(self) -> None:
        if self.device_type in ("cpu", "gpu"):
            object.__setattr__(self, "device_type", self.device_type.upper())

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        fields: dict[str, Any] = {}
        for part in filter(None, spec.split("/")):
            try:
                fields.update(_parse_part(part))
            except ValueError:
                raise ValueError(f"Cannot read {part!r} in the device name {spec!r}.") from None
        return cls(**fields)

    def parse_from_string(self, spec: str) -> DeviceSpec:
        return self.from_string(spec)

    def to_string(self) -> str:
        parts = (("job", self.job), ("replica", self.replica), ("task", self.task))
        text = "".join(f"/{key}:{value}" for key, value in parts if value is not None)
        if self.device_type is None:
            return text
        index = "*" if self.device_index is None else self.device_index
        return f"{text}/device:{self.device_type}:{index}"

    def replace(self, **kwargs: Any) -> DeviceSpec:
        return dataclasses.replace(self, **kwargs)

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """This spec with every part that `dev` sets taken from `dev`."""
        return self.replace(**{k: v for k, v in vars(dev).items() if v is not None})


def _parse_part(part: str) -> dict[str, Any]:
    match part.split(":"):
        case ["job", job]:
            return {"job": job}
        case [("replica" | "task") as key, number]:
            return {key: int(number)}
        case ["device", kind, index] | [("cpu" | "gpu" | "CPU" | "GPU") as kind, index]:
            return {"device_type": kind, "device_index": None if index == "*" else int(index)}
        case ["device", kind] | [("cpu" | "gpu" | "CPU" | "GPU") as kind]:
            return {"device_type": kind}
    raise ValueError(part)


def merge(outer: str, inner: str) -> str:
    """The name that `inner` gives, with its open parts filled from `outer`."""
    return DeviceSpec.from_string(outer).make_merged_spec(DeviceSpec.from_string(inner)).to_string()


@functools.lru_cache(4096)
def matches(request: str, device: str) -> bool:
    """Whether `device` satisfies a partial name."""
    return merge(device, request) == device


def task_name(job: str, index: int) -> str:
    return f"/job:{job}/replica:0/task:{index}"


def task_of(device: str) -> str:
    """A name without its device: of a whole name, the task's."""
    return device.partition("/device:")[0]


def cpus_of(task: str, count: int) -> list[str]:
    return [f"{task}/device:CPU:{index}" for index in range(count)]
