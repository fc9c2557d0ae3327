"""TensorFlow 2's API. `headrace.compat.v1` has TensorFlow 1's."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.core.devices import DeviceSpec as DeviceSpec
from headrace._src.core.dtypes import (
    DType as DType,
    as_dtype as as_dtype,
    bfloat16 as bfloat16,
    bool_ as bool,
    complex64 as complex64,
    complex128 as complex128,
    double as double,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    half as half,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    resource as resource,
    string as string,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
    variant as variant,
)
from headrace._src.core.tensor_shape import TensorShape as TensorShape
from headrace._src.graph.building import is_tensor as is_tensor
from headrace._src.graph.graph import Graph as Graph
from headrace._src.graph.indexed_slices import IndexedSlices as IndexedSlices
from headrace._src.graph.tensor import Operation as Operation, Tensor as Tensor
from headrace._src.ops.sources import (
    constant as constant,
    convert_to_tensor as convert_to_tensor,
    identity as identity,
    no_op as no_op,
    stop_gradient as stop_gradient,
)

__getattr__, __dir__ = _namespaces.hooks(__name__, "compat", "dtypes", "errors")
