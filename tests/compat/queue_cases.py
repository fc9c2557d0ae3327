"""Programs with queues, readers and CSV, whose results are the same in TensorFlow."""

import gzip
import os
import tempfile
import zlib
from functools import partial

import numpy as np

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def run_case(tf, name):
    with tempfile.TemporaryDirectory() as folder, tf.Graph().as_default(), tf.Session() as session:
        return repr(plain(CASES[name](tf, session, folder))).replace(folder, "")


def plain(value):
    if isinstance(value, (np.ndarray, np.generic)):
        return str(value.dtype), value.shape, value.tolist()
    if isinstance(value, dict):
        return {key: plain(value[key]) for key in sorted(value)}
    return list(map(plain, value)) if isinstance(value, (list, tuple)) else value


def outcome(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return type(error).__name__


def until_the_end(session, fetches):
    results = []
    while not isinstance(result := outcome(session.run, fetches), str):
        results.append(result)
    return [*results, result]


def with_runners(tf, session, fetches):
    session.run(tf.local_variables_initializer())
    coord = tf.train.Coordinator()
    threads = tf.train.start_queue_runners(session, coord)
    results = until_the_end(session, fetches)
    coord.request_stop()
    coord.join(threads)
    return results


def write(folder, name, data):
    with open(os.path.join(folder, name), "wb") as file:
        file.write(data)
    return file.name


def closed_queue_of(tf, session, strings):
    queue = tf.FIFOQueue(99, tf.string, ())
    session.run(queue.enqueue_many([strings]))
    session.run(queue.close())
    return queue


@case
def fifo(tf, session, folder):
    queue = tf.FIFOQueue(9, [tf.int32, tf.string], [[2], []], names=["x", "s"])
    session.run(queue.enqueue({"x": [1, 2], "s": "a\0"}))
    session.run(queue.enqueue_many({"x": np.arange(8).reshape(4, 2), "s": list("bcde")}))
    steps = [queue.size(), queue.dequeue(), queue.dequeue_many(0), queue.dequeue_many(2)]
    steps += [queue.is_closed(), queue.close(), queue.is_closed(), queue.dequeue_many(3)]
    steps += [queue.size(), queue.enqueue({"x": [1, 2], "s": ""}), queue.dequeue_up_to(3)]
    steps += [queue.dequeue_up_to(3), queue.dequeue(), queue.dequeue_many(0)]
    names = [step["x"].name if isinstance(step, dict) else step.name for step in steps]
    return names, [outcome(session.run, step) for step in steps]


@case
def seeded_shuffle(tf, session, folder):
    queue = tf.RandomShuffleQueue(9000, 5, tf.int64, (), seed=7)
    session.run(queue.enqueue_many([np.arange(5000)]))
    first = session.run(queue.dequeue()), session.run(queue.dequeue_many(4900))
    session.run(queue.close())
    return first, until_the_end(session, queue.dequeue_up_to(30))


@case
def padding(tf, session, folder):
    queue = tf.PaddingFIFOQueue(9, [tf.float32, tf.string, tf.bool], [[None, 2], [None], []])
    for n in (1, 3, 0):
        session.run(queue.enqueue([np.ones((n, 2)), ["x"] * (4 - n), n > 1]))
    return session.run(queue.dequeue_many(0)), session.run(queue.dequeue_many(3))


@case
def priority(tf, session, folder):
    queue = tf.PriorityQueue(9, [tf.string], [[]])
    session.run(queue.enqueue_many([[5, -1, 3, 9], list("abcd")]))
    return queue.dtypes == [tf.int64, tf.string], session.run(queue.dequeue_many(4))


@case
def chosen_and_shared(tf, session, folder):
    queues = [tf.FIFOQueue(5, tf.int32, (), shared_name=name) for name in "aab"]
    index = tf.placeholder(tf.int32, ())
    chosen = tf.QueueBase.from_list(index, queues)
    enqueue, size, dequeue = chosen.enqueue(index * 10), chosen.size(), chosen.dequeue()
    for n in range(3):
        session.run(enqueue, {index: n})
    unlike = tf.FIFOQueue(6, tf.int32, (), shared_name="a").size()
    results = [outcome(session.run, x, {index: n}) for x in (size, dequeue) for n in range(4)]
    return results, outcome(session.run, unlike)


@case
def misuse(tf, session, folder):
    shaped, shapeless = tf.FIFOQueue(5, tf.int32, [[2]]), tf.FIFOQueue(5, [tf.int32] * 2)
    x = tf.placeholder(tf.int32)
    attempts = [
        lambda: shaped.enqueue([[1, 2, 3]]),
        lambda: shaped.enqueue({"a": [1, 2]}),
        lambda: shapeless.enqueue_many([[1], [1, 2]]),
        lambda: tf.FIFOQueue(5, tf.int32, [[None]]),
        lambda: tf.PaddingFIFOQueue(5, [tf.int32] * 2, [[None]]),
        lambda: tf.QueueBase.from_list(0, [shaped, shapeless]),
        lambda: session.run(shaped.enqueue(x), {x: [1]}),
        lambda: session.run(shaped.dequeue_many(x), {x: -1}),
        lambda: session.run(shapeless.dequeue_many(1)),
        lambda: session.run(shapeless.enqueue_many([x, [1]]), {x: [1, 2]}),
        lambda: tf.train.batch([x], 2),
        lambda: tf.train.batch([], 2),
        lambda: tf.train.maybe_batch([1], [True], 2),
        lambda: tf.train.string_input_producer([]),
        lambda: tf.train.limit_epochs(1, 0),
    ]
    return list(map(outcome, attempts))


def read_all(tf, session, make, names, counts_units=True):
    results = []
    for count in (None, 2):
        reader, queue = make(), closed_queue_of(tf, session, names)
        read = reader.read(queue) if count is None else reader.read_up_to(queue, count)
        results += [read._fields, until_the_end(session, read)]
        results += session.run([reader.num_records_produced(), reader.num_work_units_completed()])
    return results


@case
def line_reader(tf, session, folder):
    texts = [b"h\na\r\n\nb\rc\n", b"", b"h", b"h\nd\ne\nf\n\n"]
    names = [write(folder, str(n), text) for n, text in enumerate(texts)]
    return read_all(tf, session, lambda: tf.TextLineReader(1), names)


@case
def fixed_length_reader(tf, session, folder):
    results = []
    for encoding, compress in ((None, bytes), ("GZIP", gzip.compress), ("ZLIB", zlib.compress)):
        names = [write(folder, str(n), compress(bytes(range(n)))) for n in (14, 19)]
        for sizes in ((3, 2, 0, 0), (3, 2, 3, 0), (3, 1, 1, 2), (2, 0, 1, 5)):
            reader = partial(tf.FixedLengthRecordReader, *sizes, encoding=encoding)
            results.append(read_all(tf, session, reader, names))
    return results


@case
def record_reader(tf, session, folder):
    with tf.io.TFRecordWriter(f"{folder}/records") as writer:
        for record in (b"a", b"", b"ccc"):
            writer.write(record)
    return read_all(tf, session, tf.TFRecordReader, [f"{folder}/records"] * 2)


@case
def whole_readers(tf, session, folder):
    names = [write(folder, name, name.encode() * 2) for name in "abc"]
    results = [read_all(tf, session, x, names) for x in (tf.WholeFileReader, tf.IdentityReader)]
    reader = tf.IdentityReader()
    session.run(reader.read(closed_queue_of(tf, session, ["a"])))
    state, count = session.run(reader.serialize_state()), reader.num_records_produced()
    steps = [reader.reset(), count, reader.restore_state(state), count, reader.restore_state("?")]
    steps.append(tf.TextLineReader().serialize_state())
    return results, [outcome(session.run, step) for step in steps]


@case
def seeded_producers(tf, session, folder):
    word = tf.train.string_input_producer(list("abcde"), 2, seed=1).dequeue()
    rows = tf.train.slice_input_producer([np.arange(5), np.eye(5)], 2, seed=2)
    return with_runners(tf, session, [word, rows]), [x.name for x in tf.local_variables()]


@case
def batches(tf, session, folder):
    n = tf.train.range_input_producer(7, 1, False).dequeue()
    sparse = tf.SparseTensor(tf.cast([[n]], tf.int64), [n], tf.cast([n + 1], tf.int64))
    tensors = {"n": n, "padded": tf.range(n), "sparse": sparse}
    batch = tf.train.batch(tensors, 4, dynamic_pad=True, allow_smaller_final_batch=True)
    tags = [x.op.name for x in tf.get_collection(tf.GraphKeys.SUMMARIES)]
    return with_runners(tf, session, batch), batch["padded"].shape.as_list(), tags


@case
def filtered_batches(tf, session, folder):
    n = tf.train.range_input_producer(7, 1, False).dequeue()
    return with_runners(tf, session, tf.train.maybe_batch([n], tf.not_equal(n, 2), 2))


@case
def batches_of_many(tf, session, folder):
    rows = tf.train.limit_epochs(tf.range(5), 2)
    sparse = tf.SparseTensor([[0, 0], [3, 1]], ["a", "b"], [5, 2])
    batch = tf.train.maybe_batch([rows, sparse], tf.not_equal(rows, 1), 3, enqueue_many=True)
    return with_runners(tf, session, batch), batch[0].shape.as_list()


@case
def joined_batches(tf, session, folder):
    sources = [[tf.train.range_input_producer(n, 1).dequeue()] for n in (5, 8)]
    batch = tf.train.shuffle_batch_join(sources, 4, 20, 3, allow_smaller_final_batch=True)
    *values, end = with_runners(tf, session, batch)
    return batch.name, list(map(len, values)), np.sort(np.concatenate(values)), end


@case
def decode_csv(tf, session, folder):
    mixed, required = [[7], [0.5], ["x"]], [tf.constant([], tf.int64), tf.constant([], tf.float64)]
    attempts = [
        (["1,2.5,a", ",,", " 3 , 4 , b ", '"5","","a,""b""\n"'], mixed, {}),
        ([["1;nan;é"], ["+2;-inf;NA"]], mixed, {"field_delim": ";", "na_value": "NA"}),
        ("9007199254740993,0x1p-2", required, {}),
        ('1,1e60,"', mixed, {"use_quote_delim": False}),
        (["a,1,b,2", "c,3,d,4,e"], required, {"select_cols": [1, 3]}),
        (np.zeros([0], object), mixed, {}),
        *((row, required, {}) for row in ("1", "1,2,3", "1,", "1.0,2", "1_0,2", "1,2_0", "1,1 2")),
        *((row, mixed, {}) for row in ('1,2,a"b', '1,2,"a"b', '1,2,"a', "2147483648,2,a", "")),
        ("1,2,a\nb", mixed, {}),
    ]
    return [outcome(session.run, tf.decode_csv(x, y, **options)) for x, y, options in attempts]


def elements(tf, session, make):
    try:
        return until_the_end(session, tf.data.make_one_shot_iterator(make()).get_next())
    except ValueError:
        return "ValueError"


@case
def text_datasets(tf, session, folder):
    text, packed = b"ab\r\n\nc\rd\nef\n\n", gzip.compress(bytes(range(11)))
    paths = [write(folder, "text", text), write(folder, "empty", b""), write(folder, "b", b"x\ny")]
    makers = [
        lambda: tf.data.TextLineDataset(paths),
        lambda: tf.data.TextLineDataset(paths, num_parallel_reads=2),
        lambda: tf.data.FixedLengthRecordDataset(paths[0], 3, 3, 1),
        lambda: tf.data.FixedLengthRecordDataset(write(folder, "z", packed), 4, 1, 2, 9, "GZIP"),
        lambda: tf.data.TextLineDataset(f"{folder}/absent"),
    ]
    return [elements(tf, session, make) for make in makers]


@case
def csv_datasets(tf, session, folder):
    path = write(folder, "table", b'a,b,c\r\n1,"x\ny",?\r2,,1e3\n3,z\n4,"""",5\n')
    rows, mixed = tf.data.experimental.CsvDataset, [tf.int64, "-", 0.5]
    makers = [
        lambda: rows(path, mixed, header=True, na_value="?"),
        lambda: rows(path, mixed, na_value="?").ignore_errors(),
        lambda: rows(path, [0, ""], header=True, select_cols=[0, 1]),
        lambda: tf.compat.v2.data.experimental.CsvDataset(path, ["", ""], exclude_cols=[0]),
        lambda: rows(write(folder, "empty", b""), [0], header=True),
    ]
    return [elements(tf, session, make) for make in makers]


@case
def csv_batches(tf, session, folder):
    for part in (0, 1):
        lines = (b"%d,%d,%d.5,w%d,\n" % (n, n << 30, n, part) for n in range(part, 9))
        write(folder, f"{part}.csv", b"a,b,c,d,e\n" + b"".join(lines))
    paths, make = [f"{folder}/0.csv", f"{folder}/1.csv"], tf.data.experimental.make_csv_dataset
    choices = [
        {"shuffle": False, "label_name": "c"},
        {"shuffle": False, "num_parallel_reads": 2, "select_columns": ["d", 0]},
        {"shuffle": False, "select_columns": [2], "column_defaults": [tf.float64]},
        {"shuffle": False, "header": False, "column_names": list("vwxyz"), "select_columns": [3]},
        {"shuffle_seed": 3, "shuffle_buffer_size": 4, "select_columns": [0, 3]},
        {"label_name": "absent"},
        {"select_columns": [9]},
    ]
    return [elements(tf, session, partial(make, paths, 5, num_epochs=2, **x)) for x in choices]


def pipeline(tf, path):
    """The graph that goes from one library to the other."""
    _, line = tf.TextLineReader().read(tf.train.string_input_producer([path], 2))
    number, words = tf.decode_csv(line, [[0], [""]])
    split = tf.string_split([words])
    numbers, sparse = tf.train.shuffle_batch([number, split], 3, 10, 2)
    tf.add_to_collection("outputs", numbers)
    tf.add_to_collection("outputs", sparse.values)


def export_pipeline(tf, path):
    with tf.Graph().as_default():
        pipeline(tf, path)
        return tf.train.export_meta_graph().SerializeToString()


def run_exported(tf, serialized):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(tf.MetaGraphDef.FromString(serialized))
        *batches, end = with_runners(tf, session, tf.get_collection("outputs"))
        return [
            sorted(np.concatenate(column).tolist()) for column in zip(*batches, strict=True)
        ], end
