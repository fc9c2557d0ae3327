"""Has TensorFlow write each kind of checkpoint, or check those that headrace wrote.

    python tests/files/make_checkpoints.py write tests/files/checkpoints
    python tests/files/make_checkpoints.py check FOLDER

The tests call the same functions with headrace for `tf`.
"""

import collections
import contextlib
import importlib
import os
import sys
import tempfile

import ml_dtypes
import numpy as np

NUMBERS = [
    *("float16", "float32", "float64", "complex64", "complex128", "bool"),
    *("int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
]
VALUES = {
    **{name: (np.arange(6).reshape(2, 3) * 3 % 7).astype(name) for name in NUMBERS},
    "bfloat16": np.array([1.5, -2], ml_dtypes.bfloat16),
    "negative": np.array([-1, -128], np.int8),
    "string": np.array([[b"", b"a\0"], [b"\xff" * 200, "é".encode()]], object),
    "scope/scalar": np.array(2.5, np.float32),
    "empty": np.zeros((0, 3), np.float32),
}
OLD_NAMES = ("float16", "float32", "float64", "complex64", "bool", "int32", "int64", "uint8")
OLD_VALUES = {name: VALUES[name] for name in (*OLD_NAMES, "negative", "string", "scope/scalar")}
TABLE = np.arange(9000 * 2, dtype=np.int32).reshape(9000, 2).astype(np.uint8)
COUNTS = np.array([5, -6, 2**40])

Pair = collections.namedtuple("Pair", "first second")


def same(got, expected):
    got = np.array(got, object) if isinstance(got, bytes) else np.asarray(got)
    assert (got.dtype, got.shape) == (expected.dtype, expected.shape), (got, expected)
    assert got.tolist() == expected.tolist(), (got, expected)


def check_tensors(tf, path, values):
    reader = tf.train.load_checkpoint(path)
    assert reader.get_variable_to_shape_map() == {k: list(v.shape) for k, v in values.items()}
    for name, value in values.items():
        same(reader.get_tensor(name), value)


@contextlib.contextmanager
def named_variables(tf, values):
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        yield (
            session,
            {
                name: tf.compat.v1.Variable(value, name=name, use_resource=at % 2 == 0)
                for at, (name, value) in enumerate(values.items())
            },
        )


def by_name(values, **options):
    def write(tf, folder):
        with named_variables(tf, values) as (session, _):
            session.run(tf.compat.v1.global_variables_initializer())
            saver = tf.compat.v1.train.Saver(save_relative_paths=True, **options)
            saver.save(session, f"{folder}/model", 7, write_meta_graph=False)

    def check(tf, folder):
        path = tf.train.latest_checkpoint(folder)
        assert path.startswith(f"{folder}/model-7")
        with named_variables(tf, values) as (session, variables):
            tf.compat.v1.train.Saver(**options).restore(session, path)
            for name, value in session.run(variables).items():
                same(value, values[name])

    return write, check


def write_sliced(tf, folder):
    """Two shards, each with some slices of both tensors."""
    parts = [f"{folder}/temp/part-{shard}" for shard in range(2)]
    tf.raw_ops.SaveV2(
        prefix=parts[0],
        tensor_names=["table", "table", "counts"],
        shape_and_slices=["9000 2 0,100:-", "9000 2 8200,800:1,1", "3 0,1"],
        tensors=[TABLE[:100], TABLE[8200:, 1:], COUNTS[:1]],
    )
    tf.raw_ops.SaveV2(
        prefix=parts[1],
        tensor_names=["counts", "table", "table"],
        shape_and_slices=["3 1,2", "9000 2 100,8100:0,2", "9000 2 8200,800:0,1"],
        tensors=[COUNTS[1:], TABLE[100:8200], TABLE[8200:, :1]],
    )
    tf.raw_ops.MergeV2Checkpoints(checkpoint_prefixes=parts, destination_prefix=f"{folder}/model")


def check_slice(tf, path):
    (part,) = tf.raw_ops.RestoreV2(
        prefix=path,
        tensor_names=["table"],
        shape_and_slices=["9000 2 90,8200:1,1"],
        dtypes=[tf.uint8],
    )
    same(part, TABLE[90:8290, 1:])


def check_sliced(tf, folder):
    assert len(os.listdir(folder)) == 3
    check_tensors(tf, f"{folder}/model", {"table": TABLE, "counts": COUNTS})
    check_slice(tf, f"{folder}/model")


def write_old_sliced(tf, folder):
    for shard, (spec, rows) in enumerate([("0,100", TABLE[:100]), ("100,8900", TABLE[100:])]):
        tf.raw_ops.SaveSlices(
            filename=tf.raw_ops.ShardedFilename(basename=f"{folder}/m", shard=shard, num_shards=2),
            tensor_names=["table"],
            shapes_and_slices=[f"9000 2 {spec}:-"],
            data=[rows],
        )


def check_old_sliced(tf, folder):
    pattern = tf.raw_ops.ShardedFilespec(basename=f"{folder}/m", num_shards=2)
    same(tf.raw_ops.Restore(file_pattern=pattern, tensor_name="table", dt=tf.uint8), TABLE)
    check_slice(tf, pattern)


def model(tf, start):
    """A checkpoint with every kind of child, and its variables, which count up from `start`."""
    made = []

    def variable():
        made.append(tf.Variable(float(start + len(made)), name=f"v{len(made)}"))
        return made[-1]

    net = tf.Module()
    net.weight = net.alias = variable()
    net.layers = [variable(), "no variable", [variable()], []]
    net.pair = Pair(variable(), (1, variable()))
    net.by_name = {"z": variable(), "a/b.c": tf.Module()}
    net.by_name["a/b.c"].bias = variable()
    net.by_name["a/b.c"].parent = net
    net.sizes = (1, 2)
    return tf.train.Checkpoint(net=net, adam=tf.compat.v1.train.AdamOptimizer(0.5)), made


def step(checkpoint):
    checkpoint.adam.apply_gradients([(2.0, checkpoint.net.weight)])


def write_objects(tf, folder):
    checkpoint, _ = model(tf, 10)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=1)
    for _ in range(2):
        step(checkpoint)
        manager.save()


def check_objects(tf, folder):
    checkpoint, variables = model(tf, 0)
    manager = tf.train.CheckpointManager(checkpoint, folder, max_to_keep=1)
    assert manager.checkpoints == [f"{folder}/ckpt-2"]
    status = checkpoint.restore(manager.latest_checkpoint).assert_existing_objects_matched()
    np.testing.assert_allclose([v.numpy() for v in variables], [9, *range(11, 17)], 1e-4)
    step(checkpoint)
    status.assert_consumed()
    state = [variable.numpy() for variable in checkpoint.adam.variables()]
    np.testing.assert_allclose(state, [0.9**4, 0.999**4, 0.542, 0.011988], 1e-4)
    assert checkpoint.save_counter.numpy() == 2


def write_meta_graph(tf, folder):
    """A sharded Saver, whose ops are in the MetaGraph."""
    with named_variables(tf, {"counts": COUNTS, "rate": np.float32(1)}) as (session, _):
        session.run(tf.compat.v1.global_variables_initializer())
        saver = tf.compat.v1.train.Saver(sharded=True, save_relative_paths=True)
        saver.save(session, f"{folder}/model")


def check_meta_graph(tf, folder):
    with (
        tf.Graph().as_default(),
        tf.compat.v1.Session() as session,
        tempfile.TemporaryDirectory() as other,
    ):
        saver = tf.compat.v1.train.import_meta_graph(f"{folder}/model.meta")
        saver.restore(session, f"{folder}/model")
        for rate in (2, 3):
            session.run(tf.compat.v1.global_variables()[1].assign_add(1))
            path = saver.save(session, f"{other}/model")
            check_tensors(tf, path, {"counts": COUNTS, "rate": np.float32(rate)})
        assert len(os.listdir(other)) == 4


def table(tf):
    return tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1, name="ids")


def write_tables(tf, folder):
    ids = table(tf)
    ids.insert(["a", "b"], COUNTS[:2])
    tf.train.Checkpoint(ids=ids).write(f"{folder}/objects")
    with named_variables(tf, {"rate": np.float32(1)}) as (session, variables):
        session.run([table(tf).insert(["a", "b"], COUNTS[:2]), variables["rate"].initializer])
        saver = tf.compat.v1.train.Saver()
        saver.save(session, f"{folder}/by_name", write_meta_graph=False, write_state=False)


def check_tables(tf, folder):
    ids, expected = table(tf), np.array([-6, -1])
    ids.insert(["c"], COUNTS[:1])
    tf.train.Checkpoint(ids=ids).read(f"{folder}/objects").assert_consumed()
    same(ids.lookup(tf.constant(["b", "c"])), expected)
    with named_variables(tf, {"rate": np.float32(0)}) as (session, variables):
        found = table(tf).lookup(tf.constant(["b", "c"]))
        tf.compat.v1.train.Saver().restore(session, f"{folder}/by_name")
        same(session.run(found), expected)
        assert session.run(variables["rate"]) == 1
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        ids = table(tf)
        tf.train.Checkpoint(ids=ids).read(f"{folder}/objects").run_restore_ops()
        same(session.run(ids.lookup(tf.constant(["b", "c"]))), expected)


KINDS = {
    "tables": (write_tables, check_tables),
    "meta_graph": (write_meta_graph, check_meta_graph),
    "by_name": by_name(VALUES),
    "by_name_sharded": by_name(OLD_VALUES, sharded=True),
    "old": by_name(OLD_VALUES, write_version=1),
    "old_sharded": by_name(OLD_VALUES, write_version=1, sharded=True),
    "old_sliced": (write_old_sliced, check_old_sliced),
    "sliced": (write_sliced, check_sliced),
    "objects": (write_objects, check_objects),
}


def write(tf, root, kind):
    os.makedirs(f"{root}/{kind}")
    KINDS[kind][0](tf, f"{root}/{kind}")


def check(tf, root, kind):
    KINDS[kind][1](tf, f"{root}/{kind}")


if __name__ == "__main__":
    action, root = {"write": write, "check": check}[sys.argv[1]], sys.argv[2]
    for kind in KINDS:
        action(importlib.import_module("tensorflow"), root, kind)
