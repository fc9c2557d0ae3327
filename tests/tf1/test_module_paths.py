"""The deep import paths that come from a table."""

import importlib
import importlib.util

import pytest

import headrace
import headrace.compat.v1 as tf
from headrace._src.core import module_paths
from tests.processes import run_code


def test_every_row_leads_to_something():
    for module_name, entry in module_paths.entries().items():
        if "keras" in module_name:  # Which would install `tensorflow` in this process.
            continue
        module = importlib.import_module(module_name)
        assert {*entry.names} <= {*dir(module)}
        for name in (*entry.names, *entry.children):
            getattr(module, name)


def test_a_path_offers_the_public_objects():
    from headrace.python.ops import array_ops, math_ops  # noqa: PLC0415

    assert array_ops.concat is tf.concat
    assert (math_ops.range, math_ops.log_softmax) == (tf.range, tf.math.log_softmax)
    assert tf.python.ops.array_ops is headrace.python.ops.array_ops is array_ops
    assert "concat" in array_ops.__all__
    assert "print" not in array_ops.__all__
    with pytest.raises(AttributeError, match=r"not have tf\.python\.ops\.array_ops\.absent\."):
        _ = array_ops.absent
    with pytest.raises(ImportError, match=r"not have tf\.python\.ops\.absent\."):
        importlib.import_module("headrace.python.ops.absent")
    assert importlib.util.find_spec("headrace.python.ops.absent") is None


@pytest.mark.parametrize("v1", [False, True])
def test_paths_import_under_tensorflows_name(v1):
    code = f"""
        import headrace, headrace.compat.v1
        from headrace._src.core import module_paths

        assert module_paths.entries.cache_info().currsize == 0
        headrace.install_as_tensorflow(v1={v1})
        import tensorflow.python.ops.nn_ops
        from tensorflow.python.framework.dtypes import float32
        from tensorflow.python.ops import array_ops

        assert tensorflow.python.ops.nn_ops.relu is headrace.nn.relu
        assert float32 is headrace.float32 and array_ops is headrace.python.ops.array_ops
    """
    assert run_code(code) == ""
