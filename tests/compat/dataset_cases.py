"""Datasets that either library builds, runs eagerly, writes to a graph and reads from one."""

import tempfile

import numpy as np


def pairs():
    return ((n, [1.0] * n) for n in range(3))


def builders(tf, folder=""):
    d, paths = tf.data.Dataset, [f"{folder}/{n}.rec" for n in range(3)]

    def ragged():
        return tf.ragged.constant([[1, 2], [], [3, 4, 5]])

    def ragged_rows():
        yield (tf.ragged.constant([[1, 2], [3]]),)

    def deep():
        return tf.ragged.constant([[[1], [2, 3]], [], [[4]]])

    def sparse():
        return tf.sparse.SparseTensor([[0, 0], [1, 1]], [1, 2], [3, 2])

    def growing():
        return d.range(1, 6).map(lambda x: tf.range(x))

    return [
        lambda: d.range(12).shuffle(5, seed=1),
        lambda: d.range(6).shuffle(50, seed=1).repeat(3),
        lambda: d.range(6).repeat(2).shuffle(4, seed=7, reshuffle_each_iteration=False),
        lambda: d.range(6).shuffle(6, seed=tf.constant(4, tf.int64)),
        lambda: d.range(30).map(lambda x: tf.random.uniform([], 0, 100, tf.int32, seed=2)),
        lambda: d.range(3).map(lambda x: tf.random.uniform([], 0, 100, tf.int32, seed=2)).repeat(2),
        lambda: d.random(4).take(3),
        lambda: d.random(4, True).take(3),
        lambda: d.sample_from_datasets([d.range(5), d.range(10, 15)], [0.3, 0.7], seed=2),
        lambda: d.sample_from_datasets(
            [d.range(5), d.range(10, 15)], seed=2, stop_on_empty_dataset=True
        ),
        lambda: d.choose_from_datasets([d.range(5), d.range(10, 12)], d.range(2).repeat()),
        lambda: d.from_tensor_slices({"a": [1, 2], "b": ([3, 4], None)}),
        lambda: d.from_tensor_slices(ragged()),
        lambda: d.from_tensor_slices(ragged()).batch(2),
        lambda: d.from_tensor_slices(ragged()).map(lambda x: x + 1),
        lambda: d.from_tensor_slices(deep()).batch(2).unbatch(),
        lambda: d.from_tensor_slices(deep()).batch(1).batch(2),
        lambda: d.from_tensor_slices(sparse()).batch(2),
        lambda: d.from_tensor_slices(sparse()).batch(2).rebatch(1),
        lambda: d.from_tensors((sparse(), ragged(), [1, 2])).repeat(2),
        lambda: growing().padded_batch(2),
        lambda: growing().padded_batch(2, [6], np.int64(-1), True),
        lambda: growing().padded_batch(2, 3),
        lambda: growing().batch(2),
        lambda: growing().ragged_batch(2),
        lambda: growing().map(lambda x: tf.stack([x, x])).ragged_batch(2),
        lambda: growing().sparse_batch(2, [6]),
        lambda: growing().unbatch(),
        lambda: growing().bucket_by_sequence_length(
            lambda x: tf.shape(x)[0], [3, 7], [2, 2, 2], pad_to_bucket_boundary=True
        ),
        lambda: growing().bucket_by_sequence_length(lambda x: tf.shape(x)[0], [3], [2, 2]),
        lambda: d.range(10).group_by_window(lambda x: x % 3, lambda k, w: w.batch(5), 2),
        lambda: d.range(7).window(3, 2, 2),
        lambda: d.zip(d.range(7), d.range(9)).window(3, 1, drop_remainder=True),
        lambda: d.range(7).window(2, 4).flat_map(lambda w: w.batch(2)),
        lambda: d.range(1, 5).interleave(lambda x: d.from_tensors(x).repeat(x), 2, 2),
        lambda: d.range(6).interleave(lambda x: d.range(x), 3, 1, tf.data.AUTOTUNE),
        lambda: d.range(6).interleave(lambda x: d.range(x)),
        lambda: d.range(6).interleave(lambda x: d.range(x), num_parallel_calls=-1),
        lambda: d.range(5).scan(np.int64(0), lambda s, x: (s + x, s)),
        lambda: d.range(3).scan(tf.zeros([0], tf.int64), lambda s, x: (tf.concat([s, [x]], 0), s)),
        lambda: d.counter(2, 3, tf.int32).take_while(lambda x: x < 12).enumerate(5),
        lambda: d.counter().take(3),
        lambda: d.from_tensor_slices(["a", "b", "a"]).unique(),
        lambda: d.range(10).shard(3, 1).skip(1).concatenate(d.range(2)).cache(),
        lambda: d.range(10).batch(4).rebatch([1, 2]),
        lambda: d.range(8).batch(4, True).rebatch(2),
        lambda: d.range(10).batch(4, True).unbatch(),
        lambda: d.range(5).map(lambda x: 10 // (x - 2)).ignore_errors(),
        lambda: d.range(7).map(lambda x: 10 // (x - 3)).batch(2).ignore_errors(),
        lambda: d.zip(d.range(5).map(lambda x: 10 // (x - 2)), d.range(5)).ignore_errors(),
        lambda: d.range(7).map(lambda x: 10 // (x - 2)).shard(2, 0).take(3).ignore_errors(),
        lambda: d.range(4).map(lambda x: [x, x + 1]).filter(lambda a, b: a > 1),
        lambda: d.range(4).map(lambda x: x if x % 2 == 0 else -x),
        lambda: d.from_generator(pairs, (tf.int32, tf.float32), ((), (None,))),
        lambda: d.from_generator(
            lambda n: range(n), args=[3], output_signature=tf.TensorSpec((), tf.int64)
        ),
        lambda: d.from_generator(
            ragged_rows, output_signature=(tf.RaggedTensorSpec((2, None), tf.int32),)
        ),
        lambda: d.from_generator(pairs, (tf.int32, tf.float32), ((), (1,))),
        lambda: tf.data.TFRecordDataset(paths),
        lambda: tf.data.TFRecordDataset(paths, num_parallel_reads=2),
        lambda: tf.data.TFRecordDataset(d.list_files(folder + "/*.rec", seed=3)),
        lambda: tf.data.TFRecordDataset(folder + "/none"),
        lambda: d.list_files(folder + "/none*"),
        lambda: d.range(3).batch(0),
        lambda: d.range(3).shard(2, 2),
        lambda: d.range(3).shuffle(0),
        lambda: d.range(0, 3, 0),
        lambda: d.range(1, 5, 2, output_type=tf.float32),
        lambda: d.range(3).apply(tf.data.experimental.assert_cardinality(4)),
        lambda: tf.data.experimental.from_list([(1, "a"), (2, "b")]),
        lambda: d.from_tensor_slices([d.range(2), d.range(3)]).flat_map(lambda x: x),
        lambda: d.range(0).repeat(),
        lambda: d.range(3).skip(-1),
        lambda: d.from_tensor_slices(([1, 2], [1])),
        lambda: d.from_tensor_slices(1),
    ]


def plain(tf, x):
    if isinstance(x, dict):
        return {key: plain(tf, value) for key, value in x.items()}
    if isinstance(x, (tuple, tf.data.Dataset)):
        return [plain(tf, item) for item in x]
    if isinstance(x, tf.RaggedTensor):
        return "ragged", x.to_list()
    if isinstance(x, tf.SparseTensor):
        return "sparse", tf.sparse.to_dense(x).numpy().tolist()
    return x if x is None else np.asarray(x).tolist()


def eagerly(tf, number):
    """A case's type, its cardinality and two passes over it, as far as any error."""
    found = []
    with tempfile.TemporaryDirectory() as folder:
        for n in range(3):
            with tf.io.TFRecordWriter(f"{folder}/{n}.rec") as writer:
                for k in range(n + 2):
                    writer.write(b"%d-%d" % (n, k))
        try:
            dataset = builders(tf, folder)[number]()
            found += [str(dataset.element_spec), int(dataset.cardinality())]
            for element in (x for _ in range(2) for x in dataset):
                found.append(plain(tf, element))
        except (tf.errors.OpError, TypeError, ValueError) as error:
            found.append(type(error).__name__)
    return found


def graph_builders(v1):
    """Each gives the tensors to fetch, and leaves its initializers in a collection."""
    d = v1.data.Dataset

    def started(dataset):
        iterator = v1.data.make_initializable_iterator(dataset)
        v1.add_to_collection("start", iterator.initializer)
        return iterator.get_next()

    def one_shot():
        rows = d.from_tensor_slices((np.arange(14.0).reshape(7, 2), np.arange(7)))
        dataset = rows.shuffle(4, 1).repeat(2).map(lambda x, y: (x * 2, y), 2).batch(3).prefetch(1)
        return v1.data.make_one_shot_iterator(dataset).get_next()

    def captures():
        old, new = (v1.Variable(np.int64(2), use_resource=flag) for flag in (False, True))
        pairs = v1.lookup.KeyValueTensorInitializer(np.arange(3), np.arange(10, 13))
        table = v1.lookup.StaticHashTable(pairs, -1)
        return started(d.range(5).map(lambda x: table.lookup(x) * new + old))

    def nested():
        groups = d.range(9).filter(lambda x: x > 1).window(3).flat_map(lambda w: w.batch(2))
        rows = groups.interleave(d.from_tensor_slices, 2, num_parallel_calls=2)
        totals = rows.scan(np.int64(0), lambda total, x: (total + x, v1.range(total % 4)))
        return started(totals.bucket_by_sequence_length(v1.size, [2], [2, 2]).cache().skip(1))

    def composites():
        sparse = v1.sparse.SparseTensor([[0, 0], [2, 1]], [1, 2], [3, 2])
        rows = d.from_tensor_slices((sparse, v1.ragged.constant([[1], [], [2, 3]])))
        first, second = started(rows.batch(2))
        return v1.sparse.to_dense(first), second.to_tensor()

    def reduced():
        return started(d.range(3).enumerate()), d.range(5).reduce(np.int64(1), lambda a, b: a + b)

    return {x.__name__: x for x in (one_shot, captures, nested, composites, reduced)}


def write(tf, name):
    v1 = tf.compat.v1
    with tf.Graph().as_default():
        for tensor in tf.nest.flatten(graph_builders(v1)[name]()):
            v1.add_to_collection("fetches", tensor)
        v1.group(v1.global_variables_initializer(), v1.tables_initializer(), name="prepare")
        return v1.train.export_meta_graph().SerializeToString()


def run(tf, file):
    v1, results = tf.compat.v1, []
    with tf.Graph().as_default(), v1.Session() as session:
        v1.train.import_meta_graph(v1.MetaGraphDef.FromString(file))
        session.run("prepare")
        session.run(v1.get_collection("start"))
        try:
            while True:
                results.append([x.tolist() for x in session.run(v1.get_collection("fetches"))])
        except tf.errors.OutOfRangeError:
            return results
