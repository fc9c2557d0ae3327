"""`tf.compat.v1.dtypes`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.core.dtypes import (
    DType as DType,
    as_dtype as as_dtype,
    bfloat16 as bfloat16,
    bool_ as bool,
    complex64 as complex64,
    complex128 as complex128,
    double as double,
    double as float64,
    float32 as float32,
    half as float16,
    half as half,
    int8 as int8,
    int8 as qint8,
    int16 as int16,
    int16 as qint16,
    int32 as int32,
    int32 as qint32,
    int64 as int64,
    resource as resource,
    string as string,
    uint8 as quint8,
    uint8 as uint8,
    uint16 as quint16,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
    variant as variant,
)
from headrace._src.ops.casts import cast as cast, complex as complex, saturate_cast as saturate_cast

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    as_string="ops.strings.numbers",
)
