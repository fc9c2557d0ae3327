"""The tensor that has its value."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NoReturn

import numpy as np

from headrace._src.core import devices, dtypes, errors, shapes
from headrace._src.core.device_arrays import DeviceArray
from headrace._src.core.dtypes import DType
from headrace._src.core.tensor_shape import as_shape
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor

_LONGEST_SHAPE = 64


def _undefined(name: str) -> Any:
    def refuse(self: Tensor) -> NoReturn:
        raise AttributeError(f"Tensor.{name} is undefined when eager execution is enabled.")

    return property(refuse)


class EagerTensor(Tensor):
    """A tensor that has its value. A variable's handle has the variable's Cell for one.

    It takes the value as it is, so nothing else may change that afterwards.
    """

    name = "EagerTensor"
    device = backing_device = devices.LOCAL_CPU
    op = _undefined("op")
    graph = _undefined("graph")
    value_index = _undefined("value_index")

    def __init__(self, value: Any, spec: Spec) -> None:
        self.value = value
        self._type = spec

    @property
    def spec(self) -> Spec:  # type: ignore[override]
        value = self.value
        if type(value) is np.ndarray:
            return tuple.__new__(Spec, (self._type.dtype, value.shape, value, None, None))
        return self._type

    @property
    def signature(self) -> tuple[Any, ...]:
        """All that decides whether an op accepts it, and what the op's results are like."""
        value = self.value
        return (
            (value.dtype, value.shape) if type(value) is np.ndarray else (self._type, value.shape)
        )

    @property
    def stored(self) -> Any:
        """The value, wherever it is."""
        return self.value

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def ndim(self) -> int:
        return len(self.value.shape) if type(self.value) is np.ndarray else 0

    @property
    def is_handle(self) -> bool:
        return self._type.held is not None

    def set_shape(self, shape: Any) -> None:
        """Checks the shape, which is known already."""
        if type(shape) is not tuple or shape != self.stored.shape:
            shapes.merge(self.spec.shape, as_shape(shape), "A tensor's shape and the one for it")

    def consumers(self) -> NoReturn:
        raise NotImplementedError("Tensor.consumers is undefined when eager execution is enabled.")

    def eval(self, feed_dict: Any = None, session: Any = None) -> NoReturn:
        raise NotImplementedError("An eager tensor has its value already: use numpy(), not eval().")

    def _as_graph_element(self) -> NoReturn:
        raise TypeError("An eager tensor is in no graph. It has its value already: use numpy().")

    def _array(self) -> np.ndarray:
        if not isinstance(self.value, np.ndarray):
            problem = f"Cannot convert a tensor of dtype {self.dtype.name} to a NumPy array."
            raise errors.InvalidArgumentError(None, None, problem)
        return self.value

    def cpu(self) -> EagerTensor:
        """This tensor on the CPU."""
        return self

    def gpu(self, gpu_index: int = 0) -> EagerTensor:
        """A copy on a GPU."""
        if not 0 <= gpu_index < len(gpus := devices.local.gpus):
            request = devices.local_gpu(gpu_index)
            raise RuntimeError(f"There is no device {request}.{devices.why_no_gpu(request)}")
        return tensor_of(gpus[gpu_index].put(self.stored), self._type)

    def numpy(self) -> Any:  # type: ignore[override]
        """A copy of the value: an array, or a scalar if it has no axes."""
        array = self._array()
        return array.copy() if array.ndim else array[()]

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        view = self._array().view()
        view.flags.writeable = False
        if 0 in view.strides and view.size > 1 and copy is not False:
            return np.array(view, dtype, order="C")  # Other libraries do not expect a broadcast.
        return np.asarray(view, dtype, copy=copy)

    def __dlpack__(self, *, max_version: Any = None, **options: Any) -> Any:
        """Shares the memory with a consumer that can be told not to write it, and else copies."""
        array = self.__array__()
        if max_version is None or max_version[0] < 1:
            return array.copy().__dlpack__(stream=options.get("stream"))
        array = array.copy() if min(array.strides, default=0) < 0 else array
        return array.__dlpack__(max_version=max_version, **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._array().__dlpack_device__()

    def __bool__(self) -> bool:  # type: ignore[override]
        return bool(self._array())

    def __int__(self) -> int:
        return int(self._array())

    def __float__(self) -> float:
        return float(self._array())

    def __complex__(self) -> complex:
        return complex(self._array())

    def __round__(self, ndigits: int = 0) -> EagerTensor:
        return eager_tensor(np.asarray(np.round(self._array(), ndigits)))

    def __index__(self) -> int:
        return self._array().__index__()

    def __len__(self) -> int:
        if not self.stored.shape:
            raise TypeError("Scalar tensor has no `len()`.")
        return self.stored.shape[0]

    def __iter__(self) -> Iterator[Tensor]:
        if not self.stored.shape:
            raise TypeError("Cannot iterate over a scalar tensor.")
        return super().__iter__()

    def __copy__(self) -> EagerTensor:
        return self

    def __deepcopy__(self, memo: Any) -> EagerTensor:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return eager_tensor, (self._array().copy(),)

    def __format__(self, format_spec: str) -> str:
        return format(self.numpy(), format_spec) if self.dtype.is_numpy_compatible else str(self)

    def __repr__(self) -> str:
        return f"<tf.Tensor: shape={self.shape}, dtype={self.dtype.name}, numpy={self._text(True)}>"

    def __str__(self) -> str:
        return f"tf.Tensor({self._text(False)}, shape={self.shape}, dtype={self.dtype.name})"

    def _text(self, is_repr: bool) -> str:
        if not self.dtype.is_numpy_compatible:
            return "<Resource Tensor>" if self.is_handle else "<TensorList>"
        if self.value.ndim == 0:
            return repr(self.value.item()) if is_repr else str(self.value[()])
        text = repr(self.value) if is_repr else str(self.value)
        return "\n" + text if "\n" in text else text


class ResidentTensor(EagerTensor):
    """One whose value is on a GPU. Asking for `value` downloads it, once."""

    def __init__(self, array: DeviceArray, dtype: DType) -> None:
        self._resident, self._type = array, Spec(dtype, array.shape)

    @property
    def value(self) -> np.ndarray:
        return self._resident.on_host()

    @property
    def stored(self) -> Any:
        return self._resident

    @property
    def device(self) -> str:  # type: ignore[override]
        gpus, gpu = devices.local.gpus, self._resident.gpu
        return devices.local_gpu(gpus.index(gpu) if gpu in gpus else 0)

    backing_device = device

    @property
    def spec(self) -> Spec:  # type: ignore[override]
        """With the elements only if they could be a shape."""
        could_be_shape = self.dtype.is_integer and self._resident.size <= _LONGEST_SHAPE
        return self._type._replace(value=self.value) if could_be_shape else self._type

    @property
    def signature(self) -> tuple[Any, ...]:
        return self._resident.dtype, self._resident.shape

    @property
    def ndim(self) -> int:
        return len(self._resident.shape)

    def cpu(self) -> EagerTensor:
        return EagerTensor(self.value, self._type)


class ObjectTensor(EagerTensor):
    """A scalar that is a Python object. In an array, the garbage collector could not see that."""

    def __init__(self, tensor: EagerTensor) -> None:
        self.item, self._type = tensor.value.item(), Spec(tensor.dtype, ())

    @property
    def value(self) -> np.ndarray:
        box = np.empty((), object)
        box[()] = self.item
        return box


def tensor_of(value: Any, spec: Spec) -> EagerTensor:
    """The tensor of a value that may be on a GPU."""
    if isinstance(value, DeviceArray):
        return ResidentTensor(value, spec.dtype)
    return EagerTensor(value, spec)


def eager_tensor(array: np.ndarray) -> EagerTensor:
    """A tensor that takes ownership of `array`."""
    return EagerTensor(array, _spec_for(array.dtype, array.shape))


@lru_cache(1024)
def _spec_for(dtype: np.dtype[Any], shape: tuple[int, ...]) -> Spec:
    return Spec(dtypes.as_dtype(dtype), shape)
