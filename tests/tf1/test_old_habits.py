"""What programs written for TensorFlow 1, Python 2 and old NumPy get away with."""

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from tests.processes import python, write_files


@pytest.fixture(autouse=True)
def tensorflow_1(fresh_defaults):
    tf.disable_v2_behavior()


def test_a_whole_float_is_a_size():
    image = tf.placeholder(tf.float32, [None, 16 / 2, np.float64(8), 1])
    pooled = tf.nn.max_pool(image, [1, 4 / 2, 2, 1], [1, 2.0, 2, 1], "SAME")
    assert pooled.shape.as_list() == [None, 4, 4, 1]
    assert tf.get_variable("w", [pooled.shape[1] * 2.0]).shape == [8]
    assert tf.FIFOQueue(0.5 * 4, tf.int32).queue_ref.op.get_attr("capacity") == 2
    with pytest.raises(TypeError, match=r"but is 2\.5"):
        tf.TensorShape([2.5])
    tf.enable_v2_tensorshape()
    with pytest.raises(TypeError, match=r"but is 2\.0"):
        tf.TensorShape([2.0])


def test_a_feed_may_mix_numbers_and_arrays_of_one():
    x, session = tf.placeholder(tf.float32, [None, 2]), tf.Session()
    assert session.run(x, {x: [[1, np.array([2.0])], [3, 4]]}).tolist() == [[1, 2], [3, 4]]
    for bad in ([[1, np.ones(2)]], [[1, 2], [3]]):
        with pytest.raises(ValueError, match="Cannot feed"):
            session.run(x, {x: bad})


def test_numpy_treats_symbolic_tensors_as_objects():
    x, v = tf.placeholder(tf.float32, [None]), tf.Variable(2.0)
    assert np.array([x, v]).tolist() == [x, v]
    results = np.sum([x, x, v]), np.prod([tf.shape(x)[0], 3])
    found = tf.Session().run(results, {x: [1], v: 2})
    assert (found[0].tolist(), found[1]) == ([4], 3)
    with pytest.raises(NotImplementedError, match="cannot be converted"):
        np.array(x, np.float32)


def test_private_names_in_common_use():
    with tf.variable_scope("s", reuse=True) as scope:
        scope._reuse = False
        v = tf.get_variable("v", initializer=1.0)
    graph = tf.get_default_graph()
    graph.finalize()
    graph._unsafe_unfinalize()
    step = tf.train.GradientDescentOptimizer(1.0).minimize(v * 1, var_list={"v": v}.values())
    with tf.Session() as session:
        session.run(v.initializer)
        session.run(step)
        assert (session.run(v._ref()), session._closed) == (0, False)
    assert session._closed
    assert step.traceback[-1].filename == __file__


def test_shapes_as_messages():
    for dims in (None, [], [None, 3]):
        assert tf.TensorShape(tf.TensorShape(dims).as_proto()) == dims


def test_a_partial_run_computes_each_op_once():
    a, b, count = tf.placeholder(tf.float32), tf.placeholder(tf.float32), tf.Variable(0.0)
    noise = tf.random_normal([]) + count.assign_add(1.0)
    first, second = noise + a, noise + a * b
    with tf.Session() as session:
        count.initializer.run()
        handle = session.partial_run_setup([first, second], [a, b])
        with pytest.raises(tf.errors.InvalidArgumentError, match="not been fed yet"):
            session.partial_run(handle, second, {a: 2})
        one = session.partial_run(handle, first, {a: 2})
        assert session.partial_run(handle, {"x": second}, {b: 3})["x"] == pytest.approx(one + 4)
        assert count.eval() == 1
        with pytest.raises(tf.errors.InvalidArgumentError, match="have been already"):
            session.partial_run(handle, first)


def test_checks_of_every_float_name_the_first_bad_one():
    x = tf.placeholder(tf.float32)
    tf.sqrt(tf.log(x, "logged"))
    check, session = tf.add_check_numerics_ops(), tf.Session()
    session.run(check, {x: 2})
    with pytest.raises(tf.errors.InvalidArgumentError, match="logged:0"):
        session.run(check, {x: -1})


def test_eager_ops_say_where_they_run(capsys):
    tf.enable_eager_execution()
    for enabled in (True, False):
        headrace.debugging.set_log_device_placement(enabled)
        assert headrace.debugging.get_log_device_placement() is enabled
        tf.sqrt(2.0)
    device = "/job:localhost/replica:0/task:0/device:CPU:0"
    assert capsys.readouterr().err == f"Executing op Sqrt in device {device}\n"


def test_small_names():
    tf.enable_eager_execution()
    v = tf.Variable([[0, 0], [0, 0]])
    assert tf.batch_scatter_update(v, [[1], [0]], [[5], [6]]).numpy().tolist() == [[0, 5], [6, 0]]
    nested = tf.RaggedTensor.from_nested_value_rowids([1, 2], [[0, 0], [0, 1]], [2, 2])
    assert nested.to_list() == [[[1], [2]], []]
    assert tf.TensorSpec([1]).most_specific_compatible_type(tf.TensorSpec([2])).shape == [None]
    assert tf.resource_loader.get_path_to_datafile("test_old_habits.py") == __file__
    assert isinstance(np.int8(1), tf.compat.integral_types)


def test_a_program_gets_its_old_numpy_and_libraries_do_not(tmp_path):
    program = """
        import sys, time
        from collections import Iterable
        import numpy as np, numpy.random
        import own

        rows = np.array([[1], [2, 3]])
        print(rows.dtype, np.zeros(1, np.int).dtype, own.float is float, isinstance(rows, Iterable))
        print(np.reshape([1, 2], newshape=[2, 1]).tolist(), np.fromstring(b"ab", np.uint8), np.NaN)
        print(hasattr(sys.modules["numpy"], "int"), time.clock() > 0, np.linalg.norm([3, 4]))
        np.array([[1], [2, 3]], np.float32)
    """
    write_files(tmp_path, {"main.py": program, "own.py": "from numpy import float"})
    result = python("-m", "headrace", "run", "--v1", "main.py", cwd=tmp_path)
    assert result.stdout.splitlines() == [
        "object int64 True True",
        "[[1], [2]] [97 98] nan",
        "False True 5.0",
    ]
    assert "ValueError: setting an array element with a sequence" in result.stderr


@pytest.mark.parametrize(("labels", "logits"), [([1, 6], [6]), ([6], [2, 3]), ([2, 3], [6])])
def test_labels_and_logits_need_only_have_as_many_rows(labels, logits):
    x, y = (tf.placeholder(tf.float32, [*[None] * len(dims), 2]) for dims in (labels, logits))
    loss = tf.nn.softmax_cross_entropy_with_logits_v2(x, y)
    feeds = {x: np.arange(12).reshape(*labels, 2), y: np.zeros([*logits, 2])}
    expected = np.arange(1, 24, 4).reshape(logits) * np.log(2)
    np.testing.assert_allclose(tf.Session().run(loss, feeds), expected, 1e-6)


def test_any_of_numpys_whole_numbers_is_a_size():
    classes = np.uint8(2) + 1
    assert tf.truncated_normal([classes]).shape == tf.zeros([classes]).shape == [3]
    assert tf.reshape(tf.zeros(6), np.array([3, 4]) / [1, 2]).shape == [3, 2]
    assert tf.gather([1, 2], np.uint32([1, 0, 1])).shape == [3]
    with pytest.raises(TypeError, match="is float64"):
        tf.reshape(tf.zeros(6), np.array([1.5, 4]))


def test_library_frames_can_be_kept_in_tracebacks():
    tf.enable_eager_execution()
    depths = []
    for choose in ("disable", "enable"):
        getattr(headrace.debugging, f"{choose}_traceback_filtering")()
        with pytest.raises(ZeroDivisionError) as caught:
            headrace.function(lambda: 1 / 0)()
        depths.append(len(caught.traceback))
    assert headrace.debugging.is_traceback_filtering_enabled()
    assert depths[0] > depths[1]
