"""TensorFlow 2's API. `headrace.compat.v1` has TensorFlow 1's."""

from headrace._src.autodiff.custom import (
    RegisterGradient as RegisterGradient,
    custom_gradient as custom_gradient,
    grad_pass_through as grad_pass_through,
    no_gradient as no_gradient,
    recompute_grad as recompute_grad,
)
from headrace._src.autodiff.gradients import (
    AggregationMethod as AggregationMethod,
    UnconnectedGradients as UnconnectedGradients,
    gradients as gradients,
    hessians as hessians,
)
from headrace._src.autodiff.py_function import py_function as py_function
from headrace._src.autodiff.tape import GradientTape as GradientTape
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
from headrace._src.core.tensor_shape import TensorShape as TensorShape
from headrace._src.frontend.behavior import (
    __version__ as __version__,
    executing_eagerly as executing_eagerly,
)
from headrace._src.frontend.control_flow import (
    case as case,
    cond as cond,
    switch_case as switch_case,
    while_loop as while_loop,
)
from headrace._src.frontend.function import function as function, inside_function as inside_function
from headrace._src.frontend.logs import get_logger as get_logger
from headrace._src.frontend.mapping import (
    foldl as foldl,
    foldr as foldr,
    map_fn as map_fn,
    scan as scan,
    vectorized_map as vectorized_map,
)
from headrace._src.frontend.module import Module as Module
from headrace._src.frontend.tensor_array import TensorArray as TensorArray
from headrace._src.frontend.variable_creation import (
    variable_creator_scope as variable_creator_scope,
)
from headrace._src.frontend.variable_options import (
    VariableAggregation as VariableAggregation,
    VariableSynchronization as VariableSynchronization,
)
from headrace._src.frontend.variables import Variable as Variable
from headrace._src.graph.building import (
    is_symbolic_tensor as is_symbolic_tensor,
    is_tensor_like as is_tensor,
    register_tensor_conversion_function as register_tensor_conversion_function,
)
from headrace._src.graph.graph import Graph as Graph
from headrace._src.graph.indexed_slices import IndexedSlices as IndexedSlices
from headrace._src.graph.operation import Operation as Operation
from headrace._src.graph.scopes import (
    control_dependencies as control_dependencies,
    device as device,
    get_current_name_scope as get_current_name_scope,
    init_scope as init_scope,
    name_scope as name_scope,
)
from headrace._src.graph.tensor import Tensor as Tensor
from headrace._src.graph.type_specs import (
    TensorSpec as TensorSpec,
    TypeSpec as TypeSpec,
    type_spec_from_value as type_spec_from_value,
)
from headrace._src.library.checks import (
    assert_equal as assert_equal,
    assert_greater as assert_greater,
    assert_less as assert_less,
    assert_rank as assert_rank,
)
from headrace._src.library.clipping import (
    clip_by_global_norm as clip_by_global_norm,
    clip_by_norm as clip_by_norm,
    clip_by_value as clip_by_value,
)
from headrace._src.library.composite_specs import (
    RaggedTensorSpec as RaggedTensorSpec,
    SparseTensorSpec as SparseTensorSpec,
)
from headrace._src.library.initializers_v2 import (
    Constant as constant_initializer,
    Ones as ones_initializer,
    RandomNormal as random_normal_initializer,
    RandomUniform as random_uniform_initializer,
    Zeros as zeros_initializer,
)
from headrace._src.library.ragged.tensor import RaggedTensor as RaggedTensor
from headrace._src.library.sparse.tensor import SparseTensor as SparseTensor
from headrace._src.ops.assertions import require as Assert
from headrace._src.ops.binary import (
    add as add,
    add_n as add_n,
    atan2 as atan2,
    divide as divide,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    pow as pow,
    realdiv as realdiv,
    scalar_mul as scalar_mul,
    subtract as subtract,
    truediv as truediv,
    truncatediv as truncatediv,
    truncatemod as truncatemod,
)
from headrace._src.ops.callbacks import numpy_function as numpy_function
from headrace._src.ops.casts import (
    bitcast as bitcast,
    cast as cast,
    complex as complex,
    saturate_cast as saturate_cast,
)
from headrace._src.ops.contractions import einsum as einsum, tensordot as tensordot
from headrace._src.ops.filling import (
    eye as eye,
    fill as fill,
    linspace as linspace,
    meshgrid as meshgrid,
    one_hot as one_hot,
    ones as ones,
    ones_like as ones_like,
    range as range,
    sequence_mask as sequence_mask,
    zeros as zeros,
    zeros_like as zeros_like,
)
from headrace._src.ops.gathering import gather as gather, gather_nd as gather_nd
from headrace._src.ops.grouping import group as group, identity_n as identity_n, tuple as tuple
from headrace._src.ops.joining import (
    concat as concat,
    pad as pad,
    parallel_stack as parallel_stack,
    split as split,
    stack as stack,
    tile as tile,
    unstack as unstack,
)
from headrace._src.ops.logic import (
    equal as equal,
    greater as greater,
    greater_equal as greater_equal,
    less as less,
    less_equal as less_equal,
    logical_and as logical_and,
    logical_not as logical_not,
    logical_or as logical_or,
    not_equal as not_equal,
    where as where,
)
from headrace._src.ops.matmul import matmul as matmul
from headrace._src.ops.norms import norm as norm
from headrace._src.ops.partitions import (
    dynamic_partition as dynamic_partition,
    dynamic_stitch as dynamic_stitch,
    unique as unique,
    unique_with_counts as unique_with_counts,
)
from headrace._src.ops.printing import print as print
from headrace._src.ops.rearranging import (
    repeat as repeat,
    reverse as reverse,
    reverse_sequence as reverse_sequence,
    roll as roll,
)
from headrace._src.ops.reductions import (
    argmax as argmax,
    argmin as argmin,
    reduce_all as reduce_all,
    reduce_any as reduce_any,
    reduce_logsumexp as reduce_logsumexp,
    reduce_max as reduce_max,
    reduce_mean as reduce_mean,
    reduce_min as reduce_min,
    reduce_prod as reduce_prod,
    reduce_sum as reduce_sum,
)
from headrace._src.ops.scans import cumsum as cumsum
from headrace._src.ops.scattering import (
    scatter_nd as scatter_nd,
    tensor_scatter_nd_add as tensor_scatter_nd_add,
    tensor_scatter_nd_max as tensor_scatter_nd_max,
    tensor_scatter_nd_min as tensor_scatter_nd_min,
    tensor_scatter_nd_sub as tensor_scatter_nd_sub,
    tensor_scatter_nd_update as tensor_scatter_nd_update,
)
from headrace._src.ops.shaping import (
    broadcast_dynamic_shape as broadcast_dynamic_shape,
    broadcast_static_shape as broadcast_static_shape,
    broadcast_to as broadcast_to,
    ensure_shape as ensure_shape,
    expand_dims as expand_dims,
    newaxis as newaxis,
    rank as rank,
    reshape as reshape,
    shape as shape,
    shape_n as shape_n,
    size as size,
    squeeze as squeeze,
    transpose as transpose,
)
from headrace._src.ops.slicing import (
    boolean_mask as boolean_mask,
    slice as slice,
    strided_slice as strided_slice,
)
from headrace._src.ops.sorting import argsort as argsort, sort as sort
from headrace._src.ops.sources import (
    constant as constant,
    convert_to_tensor as convert_to_tensor,
    guarantee_const as guarantee_const,
    identity as identity,
    no_op as no_op,
    stop_gradient as stop_gradient,
)
from headrace._src.ops.static_values import get_static_value as get_static_value
from headrace._src.ops.unary import (
    abs as abs,
    acos as acos,
    acosh as acosh,
    asin as asin,
    asinh as asinh,
    atan as atan,
    atanh as atanh,
    cos as cos,
    cosh as cosh,
    exp as exp,
    floor as floor,
    negative as negative,
    round as round,
    sigmoid as sigmoid,
    sign as sign,
    sin as sin,
    sinh as sinh,
    sqrt as sqrt,
    square as square,
    tan as tan,
    tanh as tanh,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "audio",
    "autodiff",
    "autograph",
    "bitwise",
    "compat",
    "config",
    "data",
    "debugging",
    "distribute",
    "dtypes",
    "errors",
    "estimator",
    "experimental",
    "export",
    "extend",
    "feature_column",
    "graph_util",
    "image",
    "io",
    "linalg",
    "lite",
    "lookup",
    "math",
    "nest",
    "nn",
    "onnx",
    "profiler",
    "projector",
    "quantization",
    "queue",
    "ragged",
    "random",
    "raw_ops",
    "saved_model",
    "serving",
    "serving_client",
    "sets",
    "signal",
    "sparse",
    "strings",
    "summary",
    "test",
    "timeline",
    "train",
    "types",
    "version",
    __git_version__="frontend.behavior:GIT_VERSION",
    OptionalSpec="data.iterators",
    as_string="ops.strings.numbers",
    batch_to_space="ops.neural.space_to_batch",
    edit_distance="library.sparse.sets",
    eig="ops.linalg.eigen",
    eigvals="ops.linalg.eigen",
    extract_volume_patches="ops.images.patches",
    fingerprint="ops.strings.hashing",
    histogram_fixed_width="ops.arrays.histograms",
    histogram_fixed_width_bins="ops.arrays.histograms",
    import_graph_def="saving.importing.graphs",
    install_as_tensorflow="cli.alias",
    make_ndarray="formats.tensors",
    make_tensor_proto="formats.tensors",
    matrix_square_root="ops.linalg.schur:sqrtm",
    required_space_to_batch_paddings="ops.neural.space_to_batch",
    searchsorted="ops.arrays.searching",
    space_to_batch="ops.neural.space_to_batch",
    space_to_batch_nd="ops.neural.space_to_batch:space_to_batch",
    timestamp="ops.arrays.numerics",
    unravel_index="ops.arrays.searching",
)
