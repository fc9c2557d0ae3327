"""Assert, the assert_* family, and the print ops. The printed texts are TensorFlow's."""

import collections
import logging
import re
import sys

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.native import ran_natively

checks = tf.compat.v2.debugging
Failure = tf.errors.InvalidArgumentError


def test_assert_compiles_and_shows_its_data(jit):
    x, session = tf.placeholder(tf.float32, [2, 2]), tf.Session()
    with tf.control_dependencies([tf.Assert(x[0, 0] > 0, ["x is", x, x[1] > 3])]):
        total = tf.reduce_sum(x)
    assert session.run(total, {x: np.ones((2, 2))}) == 4
    with pytest.raises(Failure) as caught:
        session.run(total, {x: [[-1.5, 2], [3, 4]]})
    assert "assertion failed: [x is] [[-1.5 2][3...]...] [0 1]" in caught.value.message
    assert ran_natively(session) is (jit == "always")


def test_a_failed_assert_stops_what_follows_it(jit):
    v, word, ok = tf.Variable(0), tf.placeholder(tf.string), tf.placeholder(tf.bool, [])
    session = tf.Session()
    session.run(v.initializer)
    for data in ([word], ["no"], []):
        with tf.control_dependencies([tf.Assert(ok, data)]):
            step = v.assign_add(1)
        with pytest.raises(Failure, match=r"failed: \[no\]" if data else "failed"):
            session.run(step, {ok: False, word: "no"})
    assert session.run(v) == 0


def test_eager_checks_raise_at_once(eager):
    assert tf.Assert(True, ["fine"]) is None
    assert checks.assert_less([1, 2], 3) is None
    assert checks.assert_shapes([(tf.ones([2, 3]), ("N", 3))]) is None
    with pytest.raises(Failure, match=r"\[bad\] \[1 2...\]"):
        tf.Assert(False, ["bad", [1, 2, 3]], summarize=2)
    with pytest.raises(
        Failure, match=r"\[note\] \[Condition x == y did not hold.*\[1 2\].*\[1 3\]"
    ):
        checks.assert_equal([1, 2], [1, 3], "note")


PASSING = {
    "equal": [0],
    "none_equal": [-1, 1],
    "less": [-1],
    "less_equal": [-1, 0],
    "greater": [1],
    "greater_equal": [0, 1],
    "near": [0],
    "negative": [-1],
    "non_positive": [-1, 0],
    "positive": [1],
    "non_negative": [0, 1],
}
"""Those of -1, 0 and 1 that each check lets through, against zero."""


@pytest.mark.parametrize("module", [tf.debugging, checks], ids=["v1", "v2"])
@pytest.mark.parametrize("name", PASSING)
def test_comparisons(module, name):
    x, session = tf.placeholder(tf.float32), tf.Session()
    operands = [x] if name.endswith("tive") else [x, 0]
    check = getattr(module, f"assert_{name}")(*operands, message="note")
    session.run(check, {x: PASSING[name]})
    session.run(check, {x: []})
    for bad in (
        {-1, 0, 1, np.nan} - set(PASSING[name]) - ({np.nan} if name == "none_equal" else set())
    ):
        with pytest.raises(Failure, match=r"\[note\]"):
            session.run(check, {x: [*PASSING[name], bad]})


def test_what_is_known_to_fail_raises_as_the_graph_is_built():
    with pytest.raises(Failure, match=r"failed: \[mine\]"):
        tf.assert_less(2, 1, data=["mine"])
    with pytest.raises(ValueError, match=r"note: x must have rank 0 or 2, but has shape \[\?\]"):
        tf.assert_rank_in(tf.placeholder(tf.float32, [None]), [0, 2], message="note")
    with pytest.raises(TypeError, match="must be float32, but is int32"):
        checks.assert_type(1, tf.float32)
    with pytest.raises(TypeError, match="integer"):
        checks.assert_integer(1.0)
    with pytest.raises(ValueError, match="scalar"):
        checks.assert_scalar([1])
    with pytest.raises(TypeError, match="collection"):
        checks.assert_proper_iterable("text")
    with pytest.raises(ValueError, match="one floating dtype"):
        checks.assert_same_float_dtype([tf.ones([])], tf.float64)
    assert checks.assert_same_float_dtype([tf.ones([], tf.float64), None]) is tf.float64


def test_assert_near_has_tolerances():
    session = tf.Session()
    session.run([checks.assert_near(1.0, 1.000001), checks.assert_near(10.0, 11.0, rtol=0.1)])
    with pytest.raises(Failure, match="tolerance"):
        session.run(checks.assert_near(1.0, 1.00001))


def test_ranks_that_are_not_known_are_checked_in_the_step(jit):
    x, session = tf.placeholder(tf.float32), tf.Session()
    for check in (
        tf.assert_rank(x, 2),
        tf.assert_rank_at_least(x, 2),
        tf.assert_rank_in(x, [0, 2]),
    ):
        session.run(check, {x: [[1]]})
        with pytest.raises(Failure, match=r"must have rank.*\[3\]"):
            session.run(check, {x: [1, 2, 3]})


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize(
    ("shapes", "fits"),
    [
        ([(2, 3), (4, 5, 2), ()], True),
        ([(2, 3), (1, 2), (1,)], True),
        ([(2, 3), (1, 3), ()], False),
        ([(2, 4), (1, 2), ()], False),
        ([(2, 3), (2,), ()], False),
        ([(2, 3, 1), (1, 2), ()], False),
        ([(2, 3), (1, 2), (2,)], False),
    ],
)
def test_assert_shapes(shapes, fits, static):
    def check():
        xs = [tf.placeholder_with_default(tf.ones(s), s if static else None) for s in shapes]
        patterns = [("N", 3), (..., None, "N"), ()]
        return tf.Session().run(checks.assert_shapes(zip(xs, patterns, strict=True)))

    if fits:
        assert check() is None
    else:
        with pytest.raises(ValueError if static else Failure, match="must have"):
            check()


def counting(*shape):
    return tf.reshape(tf.range(np.prod(shape)), shape)


PRINTED = {
    "1 1.5e-07 123456792 0.333333343 1e+06 [nan inf -0]": lambda c: (
        *map(c, [1.0, 1.5e-7, 123456789.0, 1 / 3, 1e6, [np.nan, np.inf, -0.0]]),
    ),
    "0.33333333333333331 0.1 0.0999755859": lambda c: (
        c(1 / 3, tf.float64),
        c(0.1, tf.float64),
        c(0.1, tf.float16),
    ),
    '1 [1 0] "a b" ["a\\n\\"é" "b"]': lambda c: (
        c(True),
        c([True, False]),
        c("a b"),
        c(['a\n"é', "b"]),
    ),
    "a b": lambda c: [c("a b")],
    "[0 1 2 3 4 5] [0 1 2 ... 4 5 6]": lambda c: (counting(6), counting(7)),
    "[[0]\n [1]\n [2]\n ...\n [4]\n [5]\n [6]]": lambda c: [counting(7, 1)],
    "[[[0 1]\n  [2 3]]\n\n [[4 5]\n  [6 7]]]": lambda c: [counting(2, 2, 2)],
    "{} 2.5 None [1, 'x', 2] b'y'": lambda c: ("{}", 2.5, None, [1, "x", c(2)], b"y"),
    "{'a': (\"s\", 3), 'b': [1 2]}": lambda c: [{"b": c([1, 2]), "a": (c("s"), 3)}],
    "[{'a': 2, 'b': 1}, 3]": lambda c: [[{"b": c(1), "a": c(2)}, c(3)]],
    "N(a=1, b=2)": lambda c: [collections.namedtuple("N", "a b")(c(1), 2)],
    "[1 2]": lambda c: [tf.Variable([1.0, 2.0])],
    "'SparseTensor(indices=[[0 1]], values=[2], shape=[2 2])'": lambda c: [
        tf.SparseTensor([[0, 1]], [2.0], [2, 2])
    ],
    "[[1, 2], [3]]": lambda c: [tf.ragged.constant([[1, 2], [3]])],
    "": lambda c: [],
}


@pytest.mark.parametrize("text", PRINTED)
def test_print_formats(eager, capsys, text):
    assert tf.print(*PRINTED[text](tf.constant)) is None
    assert capsys.readouterr().err == text + "\n"


def test_print_keeps_an_ordered_dicts_values_with_their_keys(eager, capsys):
    tf.print(collections.OrderedDict(b=tf.constant(1), a=tf.constant(2)))
    assert re.findall(r"'(\w)'\W+(\d)", capsys.readouterr().err) == [("b", "1"), ("a", "2")]


def test_print_options(eager, capsys, caplog, tmp_path):
    tf.print(counting(9), counting(2), summarize=1, sep="|", end="<", output_stream=sys.stdout)
    tf.print(counting(8), summarize=-1, output_stream=sys.stdout)
    assert capsys.readouterr().out == "[0 ... 8]|[0 1]<[0 1 2 3 4 5 6 7]\n"
    for word in ("one", "two"):
        tf.print(word, output_stream=f"file://{tmp_path}/log")
    assert (tmp_path / "log").read_text() == "one\ntwo\n"
    tf.print("100%", output_stream=logging.warning)
    assert caplog.messages == ["100%"]
    for options in ({"colour": 1}, {"output_stream": "elsewhere"}):
        with pytest.raises(ValueError, match=next(iter(options))):
            tf.print(1, **options)


def test_v1_print_passes_its_input_on(jit, capsys):
    x = tf.constant([1.0, 2.0, 3.0, 4.0])
    y = tf.Print(x, [x, "s", counting(2, 3, 2)], "note", first_n=2, summarize=7)
    session = tf.Session()
    assert capsys.readouterr().err == ""
    for _ in range(3):
        assert session.run(y).tolist() == [1, 2, 3, 4]
    assert capsys.readouterr().err == "note[1 2 3 4][s][[[0 1][2 3][4 5]][[6...]]...]\n" * 2
    assert session.run(tf.gradients(y * 2, x))[0].tolist() == [2] * 4
