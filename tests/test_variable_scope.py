"""Variable scopes, `get_variable` and templates. The expected names are TensorFlow's."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.variable_kinds import names, started_session


def scalar(name="v", **options):
    return tf.get_variable(name, [], **options)


def op_name():
    return tf.no_op("op").name


def test_variables_ignore_name_scopes_but_ops_do_not():
    found = []
    for name in ("u", "v"):
        with tf.name_scope("n"), tf.variable_scope("a"), tf.variable_scope("b") as scope:
            found += [scalar(name).name, op_name(), scope.original_name_scope]
    assert found == ["a/b/u:0", "n/a/b/op", "n/a/b/", "a/b/v:0", "n_1/a/b/op", "n_1/a/b/"]


def test_reentering_a_scope():
    with tf.variable_scope("a"), tf.variable_scope("b") as inner:
        pass
    with tf.variable_scope("other"):
        with tf.variable_scope(inner) as again:
            assert (scalar().name, op_name()) == ("a/b/v:0", "other/b/op")
            assert again.original_name_scope == "a/b/"
        with tf.variable_scope(inner, auxiliary_name_scope=False):
            assert (scalar("w").name, op_name()) == ("a/b/w:0", "other/op")
        with tf.variable_scope("quiet", auxiliary_name_scope=False) as quiet:
            assert (scalar().name, op_name()) == ("other/quiet/v:0", "other/op_1")
            assert quiet.original_name_scope == "other/"
        with tf.variable_scope("") as empty:
            assert (scalar().name, op_name()) == ("other//v:0", "other/op_2")
            assert empty.original_name_scope == ""


def test_default_names():
    def layer():
        with tf.variable_scope(None, "layer") as scope:
            return scope.name

    assert [layer(), layer()] == ["layer", "layer_1"]
    for _ in range(2):
        with tf.variable_scope("net"):
            assert [layer(), layer()] == ["net/layer", "net/layer_1"]
    with tf.variable_scope(tf.get_variable_scope()):
        assert layer() == "layer_2"
    assert layer() == "layer_2"


def test_a_name_that_an_op_has_taken():
    tf.Variable(0.0, name="v")
    v = scalar()
    assert v.name == "v_1:0"
    tf.get_variable_scope().reuse_variables()
    assert scalar() is v


def test_reuse():
    with tf.variable_scope("a") as scope:
        v = tf.get_variable("v", [2])
        with pytest.raises(ValueError, match="a/v already exists"):
            tf.get_variable("v", [2])
        scope.reuse_variables()
        with (
            tf.variable_scope("b", reuse=False),
            pytest.raises(ValueError, match="a/b/v does not exist"),
        ):
            scalar()
    assert tf.get_variable_scope().reuse is False
    with tf.variable_scope("a", reuse=tf.AUTO_REUSE):
        assert tf.get_variable("v") is v
        assert scalar("w") is scalar("w")
        for options in ({"shape": [3]}, {"dtype": tf.int32}):
            with pytest.raises(ValueError, match="share variable a/v"):
                tf.get_variable("v", **options)
    assert names(scope.global_variables()) == ["a/v", "a/w"]


def test_each_graph_has_its_own_scopes():
    with tf.variable_scope("a"):
        scalar()
        with tf.Graph().as_default():
            assert scalar().name == "v:0"
    assert names() == ["a/v"]


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"name_or_scope": None}, TypeError),
        ({"name_or_scope": 3}, TypeError),
        ({"name_or_scope": "a", "reuse": "yes"}, ValueError),
        ({"name_or_scope": None, "default_name": "a", "reuse": True}, ValueError),
    ],
)
def test_bad_scopes(arguments, error):
    with pytest.raises(error), tf.variable_scope(**arguments):
        pass


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shape": [None, 2]},
        {"shape": [2], "initializer": [1.0, 2.0]},
        {"dtype": tf.int32, "initializer": [1.0, 2.0]},
        {"shape": [2], "dtype": tf.complex64},
        {"shape": [2], "custom_getter": 3},
    ],
)
def test_bad_variables(options):
    with pytest.raises(ValueError):
        tf.get_variable("v", **options)


def test_initializers():
    made = [
        tf.get_variable("a", initializer=np.array([1, 2])),
        tf.get_variable("b", 2, tf.int64),
        tf.get_variable("c", [2], initializer=tf.ones_initializer),
        tf.get_variable("d", [2], initializer=lambda shape, dtype: tf.fill(shape, 3.0)),
        tf.get_variable("e", [2], initializer=lambda shape, dtype, partition_info: [4.0, 4.0]),
        tf.get_variable("f", initializer=lambda: [5.0, 5.0]),
        tf.get_variable("g", [2], tf.bool),
        tf.get_variable("h", [2], tf.string),
    ]
    glorot = tf.get_variable("glorot", [40, 110])
    session = started_session()
    expected = [[1, 2], [0, 0], [1, 1], [3, 3], [4, 4], [5, 5], [False, False], [b"", b""]]
    assert [value.tolist() for value in session.run(made)] == expected
    assert 0.19 < np.abs(session.run(glorot)).max() <= 0.2
    assert glorot.initial_value.name.startswith("glorot/Initializer/")


def test_scopes_pass_on_their_defaults():
    options = {"initializer": tf.constant_initializer(3), "dtype": tf.float64, "constraint": abs}
    with tf.variable_scope("a", regularizer=tf.square, use_resource=False, **options):
        assert scalar(regularizer=tf.no_regularizer).constraint is abs
        with tf.variable_scope("b", reuse=tf.AUTO_REUSE):
            v = scalar()
            scalar()
            scalar("free", regularizer=tf.no_regularizer)
    assert (v.dtype.base_dtype, v.constraint, v.op.type) == (tf.float64, None, "VariableV2")
    (loss,) = tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)
    assert loss.name == "a/b/v/Regularizer/Square:0"
    assert started_session().run(loss) == 9


def test_local_variables():
    v = tf.get_local_variable("v", [], trainable=True)
    assert (names(tf.local_variables()), names(), v.trainable) == (["v"], [], False)
    session = tf.Session()
    session.run(tf.local_variables_initializer())
    assert session.run(tf.is_variable_initialized(v))


def test_custom_getters_nest():
    def suffix(text):
        return lambda getter, name, *args, **kwargs: getter(name + text, *args, **kwargs)

    with tf.variable_scope("a", custom_getter=suffix("_outer")):
        with tf.variable_scope("b", custom_getter=suffix("_inner")):
            assert scalar().name == "a/b/v_inner_outer:0"
            assert scalar(custom_getter=suffix("_own")).name == "a/b/v_own:0"


def test_templates():
    def scaled(x, factor):
        return tf.multiply(x * factor, scalar(initializer=tf.ones_initializer()), "out")

    with tf.variable_scope("made"):
        late, second = (tf.make_template("t", scaled, factor=2.0) for _ in range(2))
        early = tf.make_template("t", scaled, create_scope_now_=True, factor=3.0)
    assert late.variables == []
    with tf.variable_scope("called"):
        results = [template(1.0) for template in (late, late, second, early, early)]
    assert names() == ["called/t/v", "called/t_1/v", "made/t/v"]
    assert [r.op.name for r in results] == [
        f"called/t{n}/out" for n in ("", "_1", "_2", "_3", "_4")
    ]
    assert names(second.trainable_variables) == ["called/t_1/v"]
    assert started_session().run(results) == [2, 2, 2, 3, 3]


def test_a_template_refuses_unshared_trainable_variables():
    template = tf.make_template("t", lambda: tf.Variable(1.0))
    template()
    with pytest.raises(ValueError, match=r"[Tt]rainable variable"):
        template()
