"""The switches between TF1 and TF2 behaviour, and what programs ask before they start."""

import pytest

import headrace
import headrace.compat.v1 as tf


def switches():
    """Whether shapes, and then variables, behave as in TF2."""
    with tf.Graph().as_default():
        variable_type = tf.Variable(1.0).op.type
    assert tf.resource_variables_enabled() == (variable_type == "VarHandleOp")
    return isinstance(tf.TensorShape([2])[0], int), tf.resource_variables_enabled()


@pytest.mark.parametrize(
    ("what", "disabled"),
    [
        ("v2_behavior", (False, False)),
        ("v2_tensorshape", (False, True)),
        ("resource_variables", (True, False)),
    ],
)
def test_a_switch_changes_only_its_own_behaviour(what, disabled):
    assert switches() == (True, True)
    getattr(tf, f"disable_{what}")()
    assert switches() == disabled
    getattr(tf, f"enable_{what}")()
    assert switches() == (True, True)


def test_eager_execution_is_switched_for_both_apis():
    tf.enable_eager_execution()
    assert tf.executing_eagerly() is headrace.executing_eagerly() is True
    with tf.Graph().as_default():
        assert not tf.executing_eagerly()
    tf.disable_v2_behavior()
    assert tf.executing_eagerly() is headrace.executing_eagerly() is False
    tf.constant(1)
    with pytest.raises(ValueError, match="before any op is made"):
        tf.enable_eager_execution()


def test_the_version_is_that_of_tensorflows_api():
    assert {headrace.__version__, headrace.version.VERSION, tf.__version__, tf.VERSION} == {
        "2.22.0"
    }


def test_the_only_device_is_the_cpu():
    (cpu,) = headrace.config.list_physical_devices()
    assert repr(cpu) == "PhysicalDevice(name='/physical_device:CPU:0', device_type='CPU')"
    assert tf.config.list_physical_devices("CPU") == [cpu]
    assert tf.config.experimental.list_physical_devices("GPU") == []
    assert (tf.test.is_gpu_available(), tf.test.gpu_device_name()) == (False, "")
