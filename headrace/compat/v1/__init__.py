"""TensorFlow 1's API."""

from headrace._src.autodiff.custom import (
    RegisterGradient as RegisterGradient,
    custom_gradient as custom_gradient,
    grad_pass_through as grad_pass_through,
    no_gradient as NoGradient,
    no_gradient as NotDifferentiable,
    no_gradient as no_gradient,
    recompute_grad as recompute_grad,
)
from headrace._src.autodiff.gradients import (
    AggregationMethod as AggregationMethod,
    UnconnectedGradients as UnconnectedGradients,
    gradients_v1 as gradients,
    hessians_v1 as hessians,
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
    double as float64,
    float32 as float32,
    half as float16,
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
from headrace._src.core.errors import OpError as OpError
from headrace._src.core.tensor_shape import (
    Dimension as Dimension,
    TensorShape as TensorShape,
    dimension_at_index as dimension_at_index,
    dimension_value as dimension_value,
)
from headrace._src.frontend.behavior import (
    VERSION as VERSION,
    __version__ as __version__,
    disable_eager_execution as disable_eager_execution,
    disable_resource_variables as disable_resource_variables,
    disable_tensor_equality as disable_tensor_equality,
    disable_v2_behavior as disable_v2_behavior,
    disable_v2_tensorshape as disable_v2_tensorshape,
    enable_eager_execution as enable_eager_execution,
    enable_resource_variables as enable_resource_variables,
    enable_tensor_equality as enable_tensor_equality,
    enable_v2_behavior as enable_v2_behavior,
    enable_v2_tensorshape as enable_v2_tensorshape,
    executing_eagerly as executing_eagerly,
    resource_variables_enabled as resource_variables_enabled,
)
from headrace._src.frontend.control_flow import (
    case as case,
    cond_v1 as cond,
    switch_case as switch_case,
    while_loop_v1 as while_loop,
)
from headrace._src.frontend.function import function as function
from headrace._src.frontend.logs import get_logger as get_logger
from headrace._src.frontend.mapping import (
    foldl as foldl,
    foldr as foldr,
    map_fn as map_fn,
    scan as scan,
    vectorized_map as vectorized_map,
)
from headrace._src.frontend.module import Module as Module
from headrace._src.frontend.session import (
    InteractiveSession as InteractiveSession,
    Session as Session,
)
from headrace._src.frontend.tensor_array import TensorArray as TensorArray
from headrace._src.frontend.variable_creation import (
    variable_creator_scope as variable_creator_scope,
)
from headrace._src.frontend.variable_functions import (
    all_variables as all_variables,
    assert_variables_initialized as assert_variables_initialized,
    assign as assign,
    assign_add as assign_add,
    assign_sub as assign_sub,
    count_up_to as count_up_to,
    global_variables as global_variables,
    global_variables_initializer as global_variables_initializer,
    global_variables_initializer as initialize_all_variables,
    local_variables as local_variables,
    local_variables_initializer as initialize_local_variables,
    local_variables_initializer as local_variables_initializer,
    model_variables as model_variables,
    moving_average_variables as moving_average_variables,
    report_uninitialized_variables as report_uninitialized_variables,
    scatter_add as scatter_add,
    scatter_div as scatter_div,
    scatter_max as scatter_max,
    scatter_min as scatter_min,
    scatter_mul as scatter_mul,
    scatter_nd_add as scatter_nd_add,
    scatter_nd_sub as scatter_nd_sub,
    scatter_nd_update as scatter_nd_update,
    scatter_sub as scatter_sub,
    scatter_update as scatter_update,
    trainable_variables as trainable_variables,
    variables_initializer as initialize_variables,
    variables_initializer as variables_initializer,
)
from headrace._src.frontend.variable_options import (
    VariableAggregation as VariableAggregation,
    VariableSynchronization as VariableSynchronization,
)
from headrace._src.frontend.variable_scope import (
    AUTO_REUSE as AUTO_REUSE,
    VariableScope as VariableScope,
    get_variable_scope as get_variable_scope,
    variable_scope as variable_scope,
)
from headrace._src.frontend.variables import VariableV1 as Variable
from headrace._src.graph.building import is_tensor as is_tensor
from headrace._src.graph.default_graph import (
    executing_eagerly_outside_functions as executing_eagerly_outside_functions,
    get_default_graph as get_default_graph,
    reset_default_graph as reset_default_graph,
)
from headrace._src.graph.defaults import get_default_session as get_default_session
from headrace._src.graph.graph import Graph as Graph
from headrace._src.graph.indexed_slices import IndexedSlices as IndexedSlices
from headrace._src.graph.operation import Operation as Operation
from headrace._src.graph.scopes import (
    GraphKeys as GraphKeys,
    add_to_collection as add_to_collection,
    add_to_collections as add_to_collections,
    colocate_with as colocate_with,
    control_dependencies as control_dependencies,
    device_v1 as device,
    get_collection as get_collection,
    get_collection_ref as get_collection_ref,
    init_scope as init_scope,
    name_scope_v1 as name_scope,
)
from headrace._src.graph.seeds import get_seed as get_seed, set_seed as set_random_seed
from headrace._src.graph.tensor import Tensor as Tensor
from headrace._src.graph.type_specs import (
    TensorSpec as TensorSpec,
    TypeSpec as TypeSpec,
    type_spec_from_value as type_spec_from_value,
)
from headrace._src.library.checks import (
    assert_equal_v1 as assert_equal,
    assert_greater_equal_v1 as assert_greater_equal,
    assert_greater_v1 as assert_greater,
    assert_integer as assert_integer,
    assert_less_equal_v1 as assert_less_equal,
    assert_less_v1 as assert_less,
    assert_near_v1 as assert_near,
    assert_negative_v1 as assert_negative,
    assert_non_negative_v1 as assert_non_negative,
    assert_non_positive_v1 as assert_non_positive,
    assert_none_equal_v1 as assert_none_equal,
    assert_positive_v1 as assert_positive,
    assert_proper_iterable as assert_proper_iterable,
    assert_rank_at_least_v1 as assert_rank_at_least,
    assert_rank_in_v1 as assert_rank_in,
    assert_rank_v1 as assert_rank,
    assert_same_float_dtype as assert_same_float_dtype,
    assert_scalar_v1 as assert_scalar,
    assert_type as assert_type,
)
from headrace._src.library.clipping import (
    clip_by_average_norm as clip_by_average_norm,
    clip_by_global_norm as clip_by_global_norm,
    clip_by_norm as clip_by_norm,
    clip_by_value as clip_by_value,
    global_norm as global_norm,
)
from headrace._src.library.composite_specs import (
    RaggedTensorSpec as RaggedTensorSpec,
    SparseTensorSpec as SparseTensorSpec,
)
from headrace._src.library.initializers import (
    Constant as constant_initializer,
    GlorotNormal as glorot_normal_initializer,
    GlorotUniform as glorot_uniform_initializer,
    Ones as ones_initializer,
    Orthogonal as orthogonal_initializer,
    RandomNormal as random_normal_initializer,
    RandomUniform as random_uniform_initializer,
    TruncatedNormal as truncated_normal_initializer,
    UniformUnitScaling as uniform_unit_scaling_initializer,
    VarianceScaling as variance_scaling_initializer,
    Zeros as zeros_initializer,
)
from headrace._src.library.ragged.tensor import RaggedTensor as RaggedTensor
from headrace._src.library.shared_variables import (
    get_local_variable as get_local_variable,
    get_variable as get_variable,
    make_template as make_template,
    no_regularizer as no_regularizer,
)
from headrace._src.library.sparse.arithmetic import (
    add_v1 as sparse_add,
    maximum as sparse_maximum,
    minimum as sparse_minimum,
    reduce_max_sparse as sparse_reduce_max_sparse,
    reduce_max_v1 as sparse_reduce_max,
    reduce_sum_sparse as sparse_reduce_sum_sparse,
    reduce_sum_v1 as sparse_reduce_sum,
    softmax as sparse_softmax,
    sparse_dense_matmul as sparse_tensor_dense_matmul,
)
from headrace._src.library.sparse.layout import (
    concat_v1 as sparse_concat,
    fill_empty_rows as sparse_fill_empty_rows,
    mask as sparse_mask,
    merge as sparse_merge,
    reorder as sparse_reorder,
    reset_shape as sparse_reset_shape,
    reshape as sparse_reshape,
    retain as sparse_retain,
    slice as sparse_slice,
    split_v1 as sparse_split,
    to_indicator as sparse_to_indicator,
    transpose as sparse_transpose,
)
from headrace._src.library.sparse.lookups import (
    segment_mean_v1 as sparse_segment_mean,
    segment_sqrt_n_v1 as sparse_segment_sqrt_n,
    segment_sum_v1 as sparse_segment_sum,
)
from headrace._src.library.sparse.tensor import (
    SparseTensor as SparseTensor,
    SparseTensorValue as SparseTensorValue,
    convert_to_tensor_or_sparse_tensor as convert_to_tensor_or_sparse_tensor,
    placeholder as sparse_placeholder,
    sparse_to_dense as sparse_to_dense,
    to_dense as sparse_tensor_to_dense,
)
from headrace._src.ops.assertions import require as Assert
from headrace._src.ops.binary import (
    accumulate_n as accumulate_n,
    add as add,
    add_n as add_n,
    atan2 as atan2,
    div as div,
    divide as divide,
    divide_no_nan as div_no_nan,
    floor_div as floor_div,
    floordiv as floordiv,
    floormod as floormod,
    floormod as mod,
    maximum as maximum,
    minimum as minimum,
    multiply as multiply,
    pow as pow,
    realdiv as realdiv,
    scalar_mul as scalar_mul,
    squared_difference as squared_difference,
    subtract as subtract,
    truediv as truediv,
    truncatediv as truncatediv,
    truncatemod as truncatemod,
)
from headrace._src.ops.callbacks import numpy_function as numpy_function, py_func as py_func
from headrace._src.ops.casts import (
    angle as angle,
    bitcast as bitcast,
    cast as cast,
    complex as complex,
    conj as conj,
    imag as imag,
    real as real,
    saturate_cast as saturate_cast,
    to_bfloat16 as to_bfloat16,
    to_complex64 as to_complex64,
    to_complex128 as to_complex128,
    to_double as to_double,
    to_float as to_float,
    to_int32 as to_int32,
    to_int64 as to_int64,
)
from headrace._src.ops.contractions import (
    cross as cross,
    einsum as einsum,
    tensordot as tensordot,
    trace as trace,
)
from headrace._src.ops.diagonals import (
    band_part as matrix_band_part,
    diag as matrix_diag,
    diag_part as matrix_diag_part,
    set_diag as matrix_set_diag,
    tensor_diag as diag,
    tensor_diag_part as diag_part,
)
from headrace._src.ops.filling import (
    eye as eye,
    fill as fill,
    linspace as lin_space,
    linspace as linspace,
    meshgrid as meshgrid,
    one_hot as one_hot,
    ones as ones,
    ones_like_v1 as ones_like,
    range as range,
    sequence_mask as sequence_mask,
    zeros as zeros,
    zeros_like_v1 as zeros_like,
)
from headrace._src.ops.gamma import digamma as digamma, lgamma as lgamma, polygamma as polygamma
from headrace._src.ops.gathering import (
    batch_gather as batch_gather,
    gather_nd_v1 as gather_nd,
    gather_v1 as gather,
    scatter_nd as scatter_nd,
)
from headrace._src.ops.grouping import group as group, identity_n as identity_n, tuple_v1 as tuple
from headrace._src.ops.joining import (
    concat as concat,
    pad_v1 as pad,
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
    logical_xor as logical_xor,
    not_equal as not_equal,
    where as where_v2,
    where_v1 as where,
)
from headrace._src.ops.matmul import (
    matmul as matmul,
    matrix_transpose as matrix_transpose,
    sparse_matmul as sparse_matmul,
)
from headrace._src.ops.partitions import (
    dynamic_partition as dynamic_partition,
    dynamic_stitch as dynamic_stitch,
    unique as unique,
    unique_with_counts as unique_with_counts,
)
from headrace._src.ops.printing import print as print, print_v1 as Print
from headrace._src.ops.random import (
    crop as random_crop,
    multinomial as multinomial,
    normal as random_normal,
    shuffle as random_shuffle,
    truncated_normal as truncated_normal,
    uniform as random_uniform,
)
from headrace._src.ops.rearranging import (
    depth_to_space_v1 as depth_to_space,
    repeat as repeat,
    reverse as reverse,
    reverse as reverse_v2,
    reverse_sequence_v1 as reverse_sequence,
    roll as roll,
    space_to_depth_v1 as space_to_depth,
)
from headrace._src.ops.reductions_v1 import (
    arg_max as arg_max,
    arg_min as arg_min,
    argmax_v1 as argmax,
    argmin_v1 as argmin,
    count_nonzero_v1 as count_nonzero,
    norm_v1 as norm,
    reduce_all_v1 as reduce_all,
    reduce_any_v1 as reduce_any,
    reduce_logsumexp_v1 as reduce_logsumexp,
    reduce_max_v1 as reduce_max,
    reduce_mean_v1 as reduce_mean,
    reduce_min_v1 as reduce_min,
    reduce_prod_v1 as reduce_prod,
    reduce_sum_v1 as reduce_sum,
)
from headrace._src.ops.scans import cumprod as cumprod, cumsum as cumsum
from headrace._src.ops.scattering import (
    invert_permutation as invert_permutation,
    tensor_scatter_nd_add as tensor_scatter_add,
    tensor_scatter_nd_add as tensor_scatter_nd_add,
    tensor_scatter_nd_max as tensor_scatter_nd_max,
    tensor_scatter_nd_min as tensor_scatter_nd_min,
    tensor_scatter_nd_sub as tensor_scatter_nd_sub,
    tensor_scatter_nd_sub as tensor_scatter_sub,
    tensor_scatter_nd_update as tensor_scatter_nd_update,
    tensor_scatter_nd_update as tensor_scatter_update,
)
from headrace._src.ops.scoring import confusion_matrix_v1 as confusion_matrix
from headrace._src.ops.segments import (
    bincount_v1 as bincount,
    segment_max as segment_max,
    segment_mean as segment_mean,
    segment_min as segment_min,
    segment_prod as segment_prod,
    segment_sum as segment_sum,
    unsorted_segment_max as unsorted_segment_max,
    unsorted_segment_mean as unsorted_segment_mean,
    unsorted_segment_min as unsorted_segment_min,
    unsorted_segment_prod as unsorted_segment_prod,
    unsorted_segment_sqrt_n as unsorted_segment_sqrt_n,
    unsorted_segment_sum as unsorted_segment_sum,
)
from headrace._src.ops.shaping import (
    broadcast_dynamic_shape as broadcast_dynamic_shape,
    broadcast_static_shape as broadcast_static_shape,
    broadcast_to as broadcast_to,
    ensure_shape as ensure_shape,
    expand_dims_v1 as expand_dims,
    newaxis as newaxis,
    rank as rank,
    reshape as reshape,
    shape_n as shape_n,
    shape_v1 as shape,
    size_v1 as size,
    squeeze_v1 as squeeze,
    transpose_v1 as transpose,
)
from headrace._src.ops.slicing import (
    boolean_mask_v1 as boolean_mask,
    slice as slice,
    strided_slice as strided_slice,
)
from headrace._src.ops.sorting import argsort as argsort, sort as sort
from headrace._src.ops.sources import (
    constant_v1 as constant,
    convert_to_tensor_v1 as convert_to_tensor,
    guarantee_const as guarantee_const,
    identity as identity,
    no_op as no_op,
    placeholder as placeholder,
    placeholder_with_default as placeholder_with_default,
    stop_gradient as stop_gradient,
)
from headrace._src.ops.static_values import get_static_value as get_static_value
from headrace._src.ops.unary import (
    abs as abs,
    acos as acos,
    acosh as acosh,
    asin as asin,
    asinh as asinh,
    assert_all_finite_v1 as verify_tensor_all_finite,
    atan as atan,
    atanh as atanh,
    ceil as ceil,
    check_numerics as check_numerics,
    cos as cos,
    cosh as cosh,
    erf as erf,
    erfc as erfc,
    exp as exp,
    expm1 as expm1,
    floor as floor,
    is_finite as is_finite,
    is_inf as is_inf,
    is_nan as is_nan,
    log as log,
    log1p as log1p,
    log_sigmoid as log_sigmoid,
    negative as negative,
    reciprocal as reciprocal,
    rint as rint,
    round as round,
    rsqrt as rsqrt,
    sigmoid as sigmoid,
    sign as sign,
    sin as sin,
    sinh as sinh,
    sqrt as sqrt,
    square as square,
    tan as tan,
    tanh as tanh,
)
from headrace._src.ops.variables import is_variable_initialized as is_variable_initialized

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "audio",
    "autograph",
    "bitwise",
    "compat",
    "config",
    "debugging",
    "dtypes",
    "errors",
    "gfile",
    "graph_util",
    "image",
    "initializers",
    "io",
    "linalg",
    "lookup",
    "losses",
    "manip",
    "math",
    "nest",
    "nn",
    "python_io",
    "quantization",
    "ragged",
    "random",
    "raw_ops",
    "saved_model",
    "sets",
    "signal",
    "sparse",
    "spectral",
    "strings",
    "test",
    "train",
    "version",
    ConfigProto="formats.config",
    GPUOptions="formats.config",
    AttrValue="formats.framework",
    GraphDef="formats.framework",
    MetaGraphDef="formats.meta_graph",
    NameAttrList="formats.framework",
    NodeDef="formats.framework",
    TensorInfo="formats.meta_graph",
    import_graph_def="saving.importing.graphs",
    make_ndarray="formats.tensors",
    make_tensor_proto="formats.tensors",
    GraphOptions="formats.config",
    OptimizerOptions="formats.config",
    RunMetadata="formats.config",
    RunOptions="formats.config",
    batch_to_space="ops.neural.space_to_batch:batch_to_space_v1",
    batch_to_space_nd="ops.neural.space_to_batch:batch_to_space",
    fingerprint="ops.strings.hashing",
    initialize_all_tables="library.lookup.initializers:tables_initializer",
    required_space_to_batch_paddings="ops.neural.space_to_batch",
    space_to_batch="ops.neural.space_to_batch:space_to_batch_v1",
    space_to_batch_nd="ops.neural.space_to_batch:space_to_batch",
    string_split="library.strings.tokens",
    betainc="ops.special.distributions",
    edit_distance="library.sparse.sets",
    histogram_fixed_width="ops.arrays.histograms",
    histogram_fixed_width_bins="ops.arrays.histograms",
    igamma="ops.special.distributions",
    igammac="ops.special.distributions",
    is_non_decreasing="ops.arrays.numerics",
    is_numeric_tensor="ops.arrays.numerics",
    is_strictly_increasing="ops.arrays.numerics",
    lbeta="ops.special.distributions",
    random_gamma="ops.sampling.distributions:gamma",
    random_poisson="ops.sampling.distributions:poisson_v1",
    searchsorted="ops.arrays.searching",
    setdiff1d="ops.arrays.sets",
    timestamp="ops.arrays.numerics",
    unravel_index="ops.arrays.searching",
    zeta="ops.special.distributions",
    tables_initializer="library.lookup.initializers",
    deserialize_many_sparse="library.sparse.serialization",
    serialize_many_sparse="library.sparse.serialization:serialize_many_sparse_v1",
    serialize_sparse="library.sparse.serialization:serialize_sparse_v1",
)
