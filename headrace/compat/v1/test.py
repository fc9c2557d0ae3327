"""`tf.compat.v1.test`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.frontend.hardware import (
    gpu_device_name as gpu_device_name,
    is_built_with_cuda as is_built_with_cuda,
    is_built_with_cuda as is_built_with_gpu_support,
    is_built_with_rocm as is_built_with_rocm,
    is_built_with_rocm as is_built_with_xla,
    is_gpu_available as is_gpu_available,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    Benchmark="tf1.testing.benchmarks",
    StubOutForTesting="tf1.testing.running",
    TestCase="tf1.testing.case",
    assert_equal_graph_def="tf1.testing.assertions:assert_equal_graph_def_v1",
    benchmark_config="tf1.testing.benchmarks",
    compute_gradient="tf1.testing.gradients:compute_gradient_v1",
    compute_gradient_error="tf1.testing.gradients",
    create_local_cluster="tf1.testing.running",
    disable_with_predicate="tf1.testing.modes",
    get_temp_dir="tf1.testing.case",
    main="tf1.testing.running",
    mock="tf1.testing.running",
    test_src_dir_path="tf1.testing.running:src_dir_path",
)
