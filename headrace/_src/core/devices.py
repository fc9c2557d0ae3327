"""Device names, such as "/job:worker/task:1/device:GPU:0", whole or partial."""

from __future__ import annotations

import dataclasses
import functools
import importlib.util
import warnings
from typing import Any

from headrace._src.core import errors, namespaces

LOCAL_TASK = "/job:localhost/replica:0/task:0"
LOCAL_CPU = f"{LOCAL_TASK}/device:CPU:0"


@dataclasses.dataclass
class Local:
    """What `tf.config` has said of this process's devices."""

    virtual_cpus: int | None = None
    soft_placement: bool = True
    visible_cards: list[int] | None = None
    """The numbers of the physical GPUs that may be used, if not all."""
    virtual_gpus: dict[int, list[Any]] = dataclasses.field(default_factory=dict)
    """By a physical GPU's number, the configurations of the devices that it poses as."""
    memory_growth: dict[int, bool] = dataclasses.field(default_factory=dict)

    @property
    def cpu_names(self) -> list[str]:
        return cpus_of(LOCAL_TASK, self.virtual_cpus or 1)

    @property
    def gpu_names(self) -> list[str]:
        return list(map(local_gpu, range(len(self.gpus))))

    @property
    def gpus(self) -> tuple[Any, ...]:
        """The logical GPUs. The first use looks for them."""
        if not may_have_gpus() or self.visible_cards == []:
            return ()
        return namespaces.deferred("backends.cuda.discovery:logical_gpus")(self)

    def check(self, request: str) -> None:
        """Refuses a name that no device has, unless another device may take its place."""
        if any(matches(request, name) for name in self.cpu_names):
            return
        names = self.cpu_names + self.gpu_names
        if self.soft_placement:
            warn_if_gpu_is_unusable(request)
        elif not any(matches(request, name) for name in names):
            problem = f"There is no device {request}. The devices are {', '.join(names)}."
            raise errors.InvalidArgumentError(None, None, problem + why_no_gpu(request))


local = Local()


@functools.cache
def may_have_gpus() -> bool:
    """Whether CuPy is installed, which is far quicker to learn than whether it finds a GPU."""
    return importlib.util.find_spec("cupy") is not None


def why_no_gpu(request: str) -> str:
    """For a request for a GPU where none works, a sentence to add to a message."""
    if type_of(request) != "GPU":
        return ""
    problem = namespaces.deferred("backends.cuda.discovery:survey")().problem
    return f" No GPU is in use, because {problem}." if problem else ""


def warn_if_gpu_is_unusable(request: str) -> None:
    """Without CuPy, no one has meant to use a GPU, and the CPU stands in quietly."""
    if may_have_gpus() and (reason := why_no_gpu(request)):
        _warn_once(reason)


@functools.cache
def _warn_once(reason: str) -> None:
    warnings.warn(f"The CPU stands in for a GPU.{reason}", RuntimeWarning, stacklevel=1)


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
                problem = f"Cannot read {part!r:.200} in the device name {spec!r:.200}."
                raise ValueError(problem) from None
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


def local_gpu(index: int) -> str:
    return f"{LOCAL_TASK}/device:GPU:{index}"


@functools.lru_cache(4096)
def type_of(request: str) -> str | None:
    return DeviceSpec.from_string(request).device_type


@functools.lru_cache(4096)
def gpu_for(request: str, count: int) -> int | None:
    """Which of `count` GPUs meets a request, if any. The first stands in for a missing one."""
    spec = DeviceSpec.from_string(request)
    if spec.device_type != "GPU" or not count:
        return None
    return spec.device_index if (spec.device_index or count) < count else 0


def task_name(job: str, index: int) -> str:
    return f"/job:{job}/replica:0/task:{index}"


def task_of(device: str) -> str:
    """A name without its device: of a whole name, the task's."""
    return device.partition("/device:")[0]


def cpus_of(task: str, count: int) -> list[str]:
    return [f"{task}/device:CPU:{index}" for index in range(count)]
