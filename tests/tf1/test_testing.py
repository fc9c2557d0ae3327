"""tf.test."""

import collections
import sys
import unittest

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from headrace.python.framework import test_util
from tests.processes import python, write_files

Pair = collections.namedtuple("Pair", "a b")
HALF = np.float16


def ragged():
    return tf.ragged.constant([[1.0], [2.0, 3.0]])


# Each has arguments that pass, and then arguments that fail.
ASSERTIONS = {
    "AllClose": lambda: [([1.0, tf.constant(2.0)], [1, 2 + 1e-7]), ([1.0], [1.1])],
    "AllClose shape": lambda: [(np.ones((1, 2)), [[1, 1]]), (np.ones((1, 2)), [1, 1])],
    "AllClose nest": lambda: [(Pair(1, [[1], [2, 3]]), {"a": 1, "b": ragged()}), ({1: 1}, {2: 1})],
    "AllCloseAccordingToType": lambda: [(HALF(1), 1.0005), (np.float32(1), 1.0005)],
    "AllEqual": lambda: [(tf.constant(["a"]), [b"a"]), ([b"a", b"b"], [b"a", b"c"])],
    "AllEqual nan": lambda: [([np.nan], [np.nan]), ([1, 1], 1)],
    "AllEqual ragged": lambda: [(ragged(), [[1], [2, 3]]), (ragged(), [[1, 2], [3]])],
    "AllGreater": lambda: [([2, 3], 1), ([1, 3], 1)],
    "AllGreaterEqual": lambda: [(1, 1), (np.nan, 1)],
    "AllInRange": lambda: [([0, 1], 0, 1), ([0, 1], 0, 1, False, True)],
    "AllInSet": lambda: [([1, 2], {1, 2}), ([1, 3], {1, 2})],
    "AllLess": lambda: [([0], tf.constant(1)), ([1], 1)],
    "AllLessEqual": lambda: [([1], 1), ([2], 1)],
    "ArrayNear": lambda: [([1], [1.05], 0.1), ([1], [1.2], 0.1)],
    "DTypeEqual": lambda: [(tf.constant(1), np.int32), (tf.constant(1), tf.int64)],
    "DeviceEqual": lambda: [("/cpu:0", "/device:CPU:0"), ("/cpu:0", "/cpu:1")],
    "NDArrayNear": lambda: [(np.ones(4), np.zeros(4), 2.1), (np.ones(4), np.zeros(4), 1.9)],
    "NotAllClose": lambda: [([1, 2], [1, 3]), ([1.0], [1.0])],
    "NotAllEqual": lambda: [([1, 2], [1, 3]), ([1], [1])],
    "ProtoEquals": lambda: [("op: 'A'", tf.NodeDef(op="A")), ("op: 'B'", tf.NodeDef(op="A"))],
    "ShapeEqual": lambda: [(np.ones(2), tf.zeros(2)), (np.ones(2), tf.zeros(3))],
}


@pytest.mark.parametrize("name", ASSERTIONS)
def test_an_assertion_passes_and_fails(name):
    check = getattr(tf.test.TestCase(), f"assert{name.split()[0]}")
    good, bad = ASSERTIONS[name]()
    check(*good)
    with pytest.raises(AssertionError):
        check(*bad)


def test_sessions_threads_and_modes():
    modes = []

    class Case(tf.test.TestCase):
        def test_cached(self):
            v = tf.Variable(np.random.rand())
            self.evaluate(v.initializer)
            with self.cached_session():
                self.assertEqual(v.eval(), np.float32(np.random.RandomState(87654321).rand()))
            with self.session(), self.assertRaisesOpError("initial"):
                v.eval()

        def test_thread_fails(self):
            thread = self.checkedThread(int, ["x"])
            thread.start()
            thread.join()

        def test_other_error_fails(self):
            with self.assertRaisesOpError("other"):
                self.evaluate(tf.Assert(False, ["this"]))

        def test_capture(self):
            with self.captureWritesToStream(sys.__stderr__) as printed:
                print("text", file=sys.__stderr__)
            self.assertEqual(printed.contents(), "text\n")

        @test_util.run_in_graph_and_eager_modes
        def test_both(self):
            modes.append((tf.executing_eagerly(), self.evaluate({"x": tf.constant(2) * 2})))

        @test_util.run_v2_only
        def test_skipped(self):
            self.fail()

    result = unittest.defaultTestLoader.loadTestsFromTestCase(Case).run(unittest.TestResult())
    names = lambda found: [test._testMethodName for test, _ in found]  # noqa: E731
    assert result.errors == []
    assert names(result.failures) == ["test_other_error_fails", "test_thread_fails"]
    assert names(result.skipped) == ["test_session", "test_skipped"]
    assert modes == [(False, {"x": 4}), (True, {"x": 4})]


def test_main_reports_each_test(tmp_path):
    program = """
        import headrace as tf

        class Sums(tf.test.TestCase):
            def test_right(self):
                self.assertAllEqual(tf.add(1, 1), 2)

            def test_wrong(self):
                self.assertAllEqual(tf.add(1, 1), 3)

        tf.test.main()
    """
    write_files(tmp_path, {"main.py": program})
    result = python("main.py", cwd=tmp_path)
    assert "[       OK ] Sums.test_right\n" in result.stderr
    assert "[  FAILED  ] Sums.test_wrong\n" in result.stderr
    assert result.returncode == 1


@headrace.custom_gradient
def wrongly_doubled(x):
    return 2 * x, lambda grad: 3 * grad


def test_gradient_checks_in_a_session():
    x, z = tf.placeholder(tf.float64, [2]), tf.placeholder(tf.complex128, [])
    with tf.Session():
        found = tf.test.compute_gradient(x, [2], x[:1] * x[1], [1], np.array([2.0, 3.0]))
        np.testing.assert_allclose(found, [[[3], [2]]] * 2)
        np.testing.assert_allclose(
            tf.test.compute_gradient(z, [], z * 1j, [])[0], [[0, 1], [-1, 0]]
        )
        assert tf.test.compute_gradient_error([z], [[]], z * z, []) < 1e-9
        assert tf.test.compute_gradient_error(x, [2], wrongly_doubled(x), [2]) == pytest.approx(1)


def test_gradient_checks_of_a_function(eager):
    values = [np.array([1.0, 2.0]), np.float64(5)]
    theoretical, numerical = headrace.test.compute_gradient(lambda x, y: x * y, values)
    for jacobians in (theoretical, numerical):
        assert [x.tolist() for x in jacobians] == [[[5, 0], [0, 5]], [[1], [2]]]
    found = headrace.test.compute_gradient(wrongly_doubled, values[1:])
    assert np.ravel(found).tolist() == [3, 2]


def test_graph_defs_compare_in_any_order():
    tf.constant(1), tf.constant(2)
    first = tf.get_default_graph().as_graph_def()
    second = tf.GraphDef(node=list(first.node)[::-1])
    tf.test.assert_equal_graph_def(first, second)
    second.node[0].device = "/cpu:0"
    with pytest.raises(AssertionError, match="'Const_1' should be"):
        headrace.test.assert_equal_graph_def(first, second)


def test_a_benchmark_reports_and_a_stub_is_undone(capsys):
    with tf.Session() as session:
        result = tf.test.Benchmark().run_op_benchmark(session, tf.no_op(), min_iters=3, name="n")
    assert f"[Benchmark.n] iters=3 wall_time={result['wall_time']}" in capsys.readouterr().out
    with tf.test.StubOutForTesting() as stubs:
        stubs.Set(Pair, "a", 5)
        assert Pair(1, 2).a == 5
    assert Pair(1, 2).a == 1
