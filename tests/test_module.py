import copy

import pytest

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")


class DenseHTTPLayer2(tf.Module):
    def __init__(self, name=None):
        super().__init__(name)
        with self.name_scope:
            self.w = tf.Variable(2.0, name="w")
            self.b = tf.Variable(1.0, name="b", trainable=False)

    @tf.function
    @tf.Module.with_name_scope
    def __call__(self, x):
        if x > 0:
            x *= self.w
        return x + self.b


def test_names():
    assert DenseHTTPLayer2().name == "dense_http_layer2"
    with tf.name_scope("outer"):
        layer = DenseHTTPLayer2("inner")
    assert (layer.name_scope.name, layer.w.name) == ("outer/inner/", "outer/inner/w:0")
    with pytest.raises(ValueError):
        tf.Module("not valid")


def test_own_variables_come_first_and_each_comes_once():
    model = tf.Module()
    first, second = DenseHTTPLayer2("first"), DenseHTTPLayer2("second")
    first.inner, first.parent = DenseHTTPLayer2("inner"), model
    model.layers = {"z": [second], "a": (first, first)}
    model.scale = tf.Variable(1.0, name="scale")
    assert [m.name for m in model.submodules] == ["first", "second", "inner"]
    assert [v.name for v in model.trainable_variables] == [
        "scale:0",
        "first/w:0",
        "inner/w:0",
        "second/w:0",
    ]
    assert [v.name for v in second.variables] == ["second/b:0", "second/w:0"]
    assert [v.name for v in second.non_trainable_variables] == ["second/b:0"]


def test_a_method_in_a_name_scope_is_still_converted():
    layer = DenseHTTPLayer2()
    assert [layer(tf.constant(x)).numpy() for x in (3.0, -3.0)] == [7, -2]


def test_a_copy_has_its_own_variables_and_traces():
    layer = DenseHTTPLayer2()
    layer(tf.constant(1.0))
    other = copy.deepcopy(layer)
    other.w.assign(10.0)
    assert [m(tf.constant(1.0)).numpy() for m in (layer, other)] == [3, 11]
