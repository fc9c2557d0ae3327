"""Array, checking and variable ops in graph files, where the op table has no row for them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace.compat.v1 as tf
from headrace._src.core import confinement

INVALID = tf.errors.InvalidArgumentError


def run_imported(fetch, feeds=None):
    """Runs `fetch` in a graph that is read from the default graph's file."""
    graph_def = tf.get_default_graph().as_graph_def()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(graph_def, name="")
        return session.run(fetch.name, {x.name: value for x, value in (feeds or {}).items()})


def test_an_assertion_keeps_its_message():
    x = tf.placeholder(tf.int32, [2])
    check = tf.Assert(x[0] > 0, ["x is", x])
    run_imported(check, {x: [1, 2]})
    with pytest.raises(INVALID, match=r"\[x is\] \[0 2\]"):
        run_imported(check, {x: [0, 2]})


@pytest.mark.parametrize(
    ("indices", "problem"),
    [([[0, 0], [0, 3]], "out of bounds"), ([[1, 0], [0, 2]], "order"), ([[1, 1]] * 2, "repeated")],
)
def test_sparse_indices_are_still_checked(indices, problem):
    fed = tf.placeholder(tf.int64, [None, 2])
    dense = tf.sparse.to_dense(tf.SparseTensor(fed, [1, 2], [2, 3]))
    assert_array_equal(run_imported(dense, {fed: [[0, 2], [1, 0]]}), [[0, 0, 1], [2, 0, 0]])
    with pytest.raises(INVALID, match=problem):
        run_imported(dense, {fed: indices})


def test_shapes_and_row_splits_are_still_checked():
    dense, splits = tf.placeholder(tf.int32, None), tf.placeholder(tf.int64, [None])
    total = tf.sparse.add(tf.SparseTensor([[0, 1]], [1], [2, 2]), dense)
    rows = tf.RaggedTensor.from_row_splits([1, 2, 3], splits).row_lengths()
    for shape in ([2, 3], [2, 2, 2], [2]):
        with pytest.raises(INVALID, match="must be equal"):
            run_imported(total, {dense: np.zeros(shape)})
    with pytest.raises(INVALID, match="must split"):
        run_imported(rows, {splits: [0, 2, 4]})


def test_prints_keep_their_text(capsys):
    x = tf.constant([[1, 2], [3, 4]])
    run_imported(tf.print("a%s", {"k": x[0]}, tf.sparse.from_dense([5]), sep="|", end="!"))
    run_imported(tf.print(tf.constant("bare")))
    assert run_imported(tf.Print(7, [x], "note", summarize=4)) == 7
    assert capsys.readouterr().err.splitlines() == [
        "a%s|{'k': [1 2]}|'SparseTensor(indices=[[0]], values=[5], shape=[1])'!bare",
        "note[[1 2][3 4]]",
    ]


def test_an_imported_print_writes_only_where_the_caller_allows(tmp_path, jit):
    path = tmp_path / "log"
    op = tf.print(tf.constant("line"), output_stream=f"file://{path}")
    with pytest.raises(tf.errors.PermissionDeniedError):
        run_imported(op)
    assert not path.exists()
    with confinement.granting([str(path)]):
        run_imported(op)
    assert path.read_text() == "line\n"


def test_a_product_has_a_second_derivative_in_a_file():
    x = tf.placeholder(tf.float64, [None, 3])
    (slope,) = tf.gradients(tf.reduce_prod(x, 1), x)
    (curve,) = tf.gradients(slope, x, tf.constant([[1, 10, 100]], tf.float64))
    assert_allclose(run_imported(curve, {x: [[0, 2, 3]]}), [[230, 3, 2]])


def test_variables_are_read_and_written_by_raw_ops(eager):
    variable, raw = tf.Variable([[1, 2, 3], [4, 5, 6]]), tf.raw_ops
    source = {"resource": variable.handle, "dtype": tf.int32}
    assert_array_equal(raw.VariableShape(input=variable.handle), [2, 3])
    assert_array_equal(raw.ResourceGather(**source, indices=[2, 0], batch_dims=1), [3, 4])
    assert_array_equal(raw.ResourceGatherNd(**source, indices=[[1, 1]]), [5])
    raw.ResourceStridedSliceAssign(
        ref=variable.handle, begin=[0, 2], end=[2, 0], strides=[1, -1], value=[8, 9]
    )
    raw.ResourceScatterNdAdd(
        ref=variable.handle, indices=[[0, 3], [1, 0]], updates=[7, 7], bad_indices_policy="IGNORE"
    )
    assert_array_equal(variable, [[1, 9, 8], [11, 9, 8]])


def test_a_slice_of_a_reference_variable_is_assigned(jit):
    variable = tf.Variable([1.0, 2, 3], use_resource=False)
    value = tf.placeholder(tf.float32, [])
    assigned = tf.raw_ops.StridedSliceAssign(
        ref=variable, begin=[0], end=[3], strides=[2], value=value
    )
    with tf.Session() as session:
        session.run(variable.initializer)
        assert_array_equal(session.run(assigned, {value: 7}), [7, 2, 7])


def test_a_generators_counter_carries_into_its_upper_half(eager):
    state = tf.Variable([-256, 5, 9], dtype=tf.int64)
    before = tf.raw_ops.RngReadAndSkip(resource=state.handle, alg=1, delta=3)
    assert_array_equal([before, state], [[-256, 5, 9], [512, 6, 9]])


def test_a_generator_draws_from_its_counter_and_key(eager):
    state, raw = tf.Variable([7, 5, 9], dtype=tf.int64), tf.raw_ops
    drawn = raw.StatefulUniform(resource=state.handle, algorithm=1, shape=[2, 3])
    expected = raw.StatelessRandomUniformV2(shape=[2, 3], key=[9], counter=[7, 5], alg=1)
    assert_array_equal(drawn, expected)
    assert_array_equal(state, [7 + 6 * 256, 5, 9])
    assert len({int(raw.NonDeterministicInts(shape=[1])[0]) for _ in range(3)}) == 3


def test_indices_of_mixed_dtypes_are_written_as_one():
    x, begin = tf.placeholder(tf.float32, [4]), tf.placeholder(tf.int64, [1])
    part = tf.slice(x, begin, [-1])
    nodes = {node.name: node for node in tf.get_default_graph().as_graph_def().node}
    (written,) = [node for node in nodes.values() if node.op == "Slice"]
    assert written.attr["Index"].type == tf.int64.as_datatype_enum
    assert nodes[written.input[2]].op == "Cast"
    assert_array_equal(run_imported(part, {x: [1, 2, 3, 4], begin: [2]}), [3, 4])


def test_a_prevented_gradient_says_why():
    x = tf.constant(1.0)
    with pytest.raises(LookupError, match="not smooth"):
        tf.gradients(tf.raw_ops.PreventGradient(input=x, message="not smooth"), x)


def test_types_that_tensorflow_runs_only_in_old_graphs_or_with_xla(eager):
    raw = tf.raw_ops
    assert_array_equal(raw.TileGrad(input=[[1, 2, 3, 4]], multiples=[1, 2]), [[4, 6]])
    sums = raw.SegmentSumV2(data=[1, 2, 3], segment_ids=[0, 0, 2], num_segments=4)
    assert_array_equal(sums, [3, 0, 3, 0])


def test_each_row_has_truncated_normal_parameters_of_its_own(eager):
    draws = tf.raw_ops.ParameterizedTruncatedNormal(
        shape=[2, 999], means=[0.0, 9], stdevs=1.0, minvals=[-1.0, 8], maxvals=[1.0, 10], seed=1
    ).numpy()
    assert_allclose([draws.min(1), draws.max(1)], [[-1, 8], [1, 10]], atol=0.05)


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda: tf.unravel_index([6], [2, 3]), r"6 is not in \[0, 6\)"),
        (lambda: tf.histogram_fixed_width([1.0], [2.0, 2.0]), "must rise"),
        (lambda: tf.histogram_fixed_width([np.nan], [0.0, 2.0]), "NaN"),
        (lambda: tf.raw_ops.Bucketize(input=[1], boundaries=[2.0, 1.0]), "must be sorted"),
        (lambda: tf.raw_ops.LinSpace(start=0.0, stop=1.0, num=0), "must be positive"),
        (lambda: tf.sparse.bincount([1, -1]), "negative"),
        (lambda: tf.sets.union([[1]], [[1], [2]]), "must be equal"),
        (lambda: tf.random.stateless_gamma([3, 2], [1, 2], [1.0] * 3), "must be equal"),
    ],
)
def test_bad_input_is_refused(eager, make, problem):
    with pytest.raises(INVALID, match=problem):
        make()
