"""Variables in parts: their names, values, checkpoints and lookups."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace
import headrace.compat.v1 as tf
from tests.cluster_graphs import TABLE, train_table
from tests.variable_kinds import both_kinds, names, started_session


def table_in(parts, name="t", axis=0, **options):
    partitioner = tf.fixed_size_partitioner(parts, axis)
    return tf.get_variable(name, initializer=TABLE, partitioner=partitioner, **options)


@both_kinds
def test_parts_and_assignments(resource):
    table = table_in(3, use_resource=resource)
    assert names(table) == ["t/part_0", "t/part_1", "t/part_2"]
    specs = [part._save_slice_info.spec for part in table]
    assert specs == ["7 3 0,3:0,3", "7 3 3,2:0,3", "7 3 5,2:0,3"]
    session = started_session()
    session.run(table.assign_add(TABLE))
    assert_array_equal(session.run(tf.identity(table)), 2 * TABLE)


def test_a_scope_partitions_all_but_scalars_and_slots():
    with tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(2)):
        whole = tf.get_variable("v", [4], regularizer=tf.nn.l2_loss)
        tf.get_variable("scalar", [])
        tf.train.MomentumOptimizer(1, 1).minimize(tf.reduce_sum(whole), var_list=[whole])
    slots = ["s/s/v/part_0/Momentum", "s/s/v/part_1/Momentum"]
    assert names() == ["s/v/part_0", "s/v/part_1", "s/scalar", *slots]
    assert len(tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)) == 2


def test_initializers_know_the_whole():
    halves = tf.fixed_size_partitioner(2)
    eye = tf.get_variable("eye", [4, 4], initializer=tf.initializers.identity(), partitioner=halves)
    tall = tf.get_variable("tall", [599, 1], partitioner=tf.fixed_size_partitioner(10))
    session = started_session()
    assert_array_equal(session.run(eye.as_tensor()), np.eye(4))
    assert 0.09 < np.abs(session.run(tall.as_tensor())).max() <= 0.1


def test_reuse():
    table = table_in(3)
    with pytest.raises(ValueError, match="already exists"):
        tf.get_variable("t", [7, 3])
    tf.get_variable_scope().reuse_variables()
    assert tf.get_variable("t") is table is table_in(3)
    with pytest.raises(ValueError, match=r"split \[3, 1\], as \[2, 1\]"):
        table_in(2)
    with pytest.raises(ValueError, match="does not exist"):
        table_in(2, "other")


@pytest.mark.parametrize(
    ("counts", "message"),
    [([2, 2], "one axis"), ([2], "2 counts"), ([0, 1], "Cannot split"), ([8, 1], "Cannot split")],
)
def test_bad_partitions(counts, message):
    with pytest.raises(ValueError, match=message):
        tf.create_partitioned_variables([7, 3], counts, TABLE)


def test_training_goes_on_with_other_parts(tmp_path):
    whole, split, last = (str(tmp_path / name) for name in "abc")
    train_table(headrace, (1, 0, None, whole))
    _, keys, _ = train_table(headrace, (3, 0, None, split))
    assert keys[2:] == [(f"model/table{x}", [7, 3]) for x in ("", "/Adam", "/Adam_1")]
    expected = train_table(headrace, (1, 0, whole, last))[2]
    assert_allclose(train_table(headrace, (2, 1, split, last))[2], expected, atol=1e-6)


def test_restoring_averages_and_warm_starts(tmp_path):
    table, averages = table_in(3), tf.train.ExponentialMovingAverage(0.5)
    update, session = averages.apply(), started_session()
    session.run(table.assign(3 * TABLE))
    session.run(update)
    path = tf.train.Saver().save(session, str(tmp_path / "model"))
    with tf.Graph().as_default(), tf.Session() as session:
        table = table_in(2)
        tf.train.Saver(tf.train.ExponentialMovingAverage(0.5).variables_to_restore()).restore(
            session, path
        )
        assert_array_equal(session.run(table.as_tensor()), 2 * TABLE)
        for assignment in ({"t": "t"}, {"/": "/"}, {"t": table}):
            tf.train.init_from_checkpoint(path, assignment)
            session.run(tf.global_variables_initializer())
            assert_array_equal(session.run(table.as_tensor()), 3 * TABLE)


@both_kinds
@pytest.mark.parametrize("strategy", ["mod", "div"])
@pytest.mark.parametrize("known", [True, False])
def test_no_shard_leaves_its_device(resource, strategy, known):
    pieces = [TABLE[n::3] for n in range(3)] if strategy == "mod" else np.array_split(TABLE, 3)
    with tf.device(tf.train.replica_device_setter(3)):
        options = {"use_resource": resource, "shape": None if known else [None, 3]}
        shards = [tf.Variable(piece, **options) for piece in pieces]
        ids = tf.SparseTensor([[0, 0], [0, 1], [1, 0]], [6, 1, 1], [2, 2])
        sums = tf.nn.embedding_lookup_sparse(shards, ids, None, strategy, combiner="sum")
        train = tf.train.AdagradOptimizer(1.0).minimize(tf.reduce_sum(sums))
        rows = [grad.indices for grad in tf.gradients(sums, shards)]
    for shard in shards:
        reads = [
            op for op in shard.op.outputs[0].consumers() if "Read" in op.type or "Id" in op.type
        ]
        users = [user for op in reads for user in op.outputs[0].consumers()]
        assert [op.name for op in reads + users if op.device != shard.device] == []
    session = tf.Session(config=tf.ConfigProto(allow_soft_placement=True))
    session.run(tf.global_variables_initializer())
    found, rows, _ = session.run([sums, rows, train])
    assert_array_equal(found, [TABLE[6] + TABLE[1], TABLE[1]])
    assert sum(map(len, rows)) == 3


def test_lookup_in_a_partitioned_variable():
    rows = tf.nn.embedding_lookup(table_in(3), [[6, 0], [3, 3]], "div")
    assert_array_equal(started_session().run(rows), TABLE[[[6, 0], [3, 3]]])
    with pytest.raises(ValueError, match="by rows"):
        tf.nn.embedding_lookup(table_in(3, "columns", axis=1), [0])
