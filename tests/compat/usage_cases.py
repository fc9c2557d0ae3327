"""Uses of every symbol that is common in public programs. This runs on Python 3.7 too.

Run as a script in an empty folder, it pickles to a file what each case gives with the
`tensorflow` that it finds. A case spells each symbol in full, so that a test can see it is here.
"""

import contextlib
import gzip
import io
import logging
import os
import pickle
import sys
import traceback
import unittest
from importlib import import_module as imported

import numpy as np

tf = None
CASES = {"v1": [], "v2": []}
_draw = np.random.RandomState(0).uniform
X, Y = _draw(-1, 1, (2, 4, 3)).astype(np.float32)
P = np.abs(X) / np.abs(X).sum(1, keepdims=True)
IMAGES = _draw(0, 1, (2, 6, 6, 3)).astype(np.float32)
TEXT = _draw(-1, 1, (2, 4, 3)).astype(np.float32)
IDS = np.array([2, 0, 1, 2], np.int32)


def case(*styles):
    def register(function):
        for style in styles:
            CASES[style].append(function)
        return function

    return register


def evaluated(results):
    """Values for the tensors among `results`. A graph's variables start from fixed numbers."""
    flat = tf.nest.flatten(results)
    tensors = [x for x in flat if tf.is_tensor(x)]
    if tf.executing_eagerly() or not tensors:
        return [x.numpy() if tf.is_tensor(x) else x for x in flat]
    with started() as session:
        values = iter(session.run(tensors))
    return [next(values) if tf.is_tensor(x) else x for x in flat]


def started():
    session = tf.Session()
    session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
    for v in tf.trainable_variables():
        v.load(np.cos(np.arange(v.shape.num_elements())).reshape(v.shape.as_list()) / 2, session)
    return session


def events(folder):
    """The tag and kind of each summary in a folder."""
    found = []
    for root, _, names in sorted(os.walk(folder)):
        for name in names:
            for event in tf.compat.v1.train.summary_iterator(os.path.join(root, name)):
                found += [(event.step, x.tag, x.WhichOneof("value")) for x in event.summary.value]
                found += ["graph"] * bool(event.graph_def)
    return found


@case("v2")
def devices():  # First, since devices cannot change once they are in use.
    (cpu,) = tf.config.list_physical_devices("CPU")
    halves = [tf.config.experimental.VirtualDeviceConfiguration() for _ in "ab"]
    with unittest.TestCase().assertRaises(ValueError):
        tf.config.experimental.set_memory_growth(cpu, True)
    tf.config.experimental.set_virtual_device_configuration(cpu, halves)
    tf.debugging.set_log_device_placement(True)
    logs = tf.debugging.get_log_device_placement()
    tf.debugging.set_log_device_placement(False)
    names = [x.name for x in tf.config.experimental.list_logical_devices("CPU")]
    strategy = tf.distribute.MirroredStrategy(names)
    with strategy.scope():
        v = tf.Variable(2.0)
    total = strategy.reduce("SUM", strategy.run(lambda: v * 3), None)
    return (
        logs,
        names,
        total,
        tf.config.experimental.list_physical_devices("GPU"),
        repr(v).split()[:2],
    )


@case("v1", "v2")
def dtypes():
    kinds = (
        tf.float16,
        tf.float32,
        tf.float64,
        tf.int8,
        tf.int16,
        tf.int32,
        tf.int64,
        tf.uint8,
        tf.bool,
    )
    return (
        [tf.cast(P * 100, kind) for kind in kinds],
        tf.constant("a", tf.string),
        tf.__version__[:4],
    )


@case("v1", "v2")
def arithmetic():
    unary = (
        tf.square,
        tf.exp,
        tf.abs,
        tf.tanh,
        tf.sigmoid,
        tf.sin,
        tf.cos,
        tf.round,
        tf.sign,
        tf.negative,
        tf.identity,
        tf.math.sin,
    )
    binary = (
        tf.add,
        tf.subtract,
        tf.multiply,
        tf.divide,
        tf.truediv,
        tf.maximum,
        tf.minimum,
        tf.math.minimum,
        tf.less,
        tf.greater,
    )
    positive = tf.sqrt, tf.math.sqrt, tf.math.rsqrt, tf.math.log
    x = tf.constant(X * 3)
    return (
        [f(x) for f in unary] + [f(x, Y) for f in binary] + [f(P) for f in positive],
        [tf.pow(P, Y), tf.add_n([x, x, x]), tf.equal(IDS, 2), tf.logical_and(X > 0, Y > 0)],
        [f(X, 1) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_max, tf.reduce_min, tf.argmax)],
        [tf.matmul(X, Y, transpose_b=True), tf.einsum("ij,ik->jk", x, x), tf.norm(X, axis=0)],
        [
            tf.clip_by_value(X, -0.2, 0.3),
            tf.clip_by_norm(X, 1.0),
            tf.clip_by_global_norm([X, Y], 1.0),
        ],
    )


@case("v1", "v2")
def arrays():
    x = tf.convert_to_tensor(X)
    return (
        [
            tf.zeros([2]),
            tf.ones([2], tf.int32),
            tf.zeros_like(X),
            tf.ones_like(IDS),
            tf.fill([2], 7),
        ],
        [
            tf.range(1, 9, 3),
            tf.linspace(0.0, 1.0, 4),
            tf.one_hot(IDS, 3),
            tf.meshgrid([1, 2], [3, 4, 5]),
        ],
        [tf.shape(X), tf.size(X), tf.reshape(X, [2, -1]), tf.transpose(X), x[tf.newaxis]],
        [
            tf.squeeze(tf.expand_dims(X, 1)),
            tf.concat([X, Y], 1),
            tf.stack([X, Y], 2),
            tf.unstack(X),
        ],
        [
            tf.split(X, [1, 2], 1),
            tf.slice(X, [1, 1], [2, -1]),
            tf.tile(X, [1, 2]),
            tf.pad(X, [[1, 0], [0, 2]]),
        ],
        [
            tf.gather(X, IDS),
            tf.gather_nd(X, [[1, 2]]),
            tf.where(X > 0, X, Y),
            tf.broadcast_to(X, [2, 4, 3]),
        ],
        [tf.unique(IDS), tf.TensorShape([None, 2]).as_list(), tf.is_tensor(x), tf.is_tensor(X)],
        tf.sparse.to_dense(tf.SparseTensor([[0, 1]], [5], [2, 2])),
        tf.TensorArray(tf.float32, 4).unstack(X).read(2),
    )


@case("v1", "v2")
def neural():
    activations = (
        tf.nn.relu,
        tf.nn.relu6,
        tf.nn.elu,
        tf.nn.leaky_relu,
        tf.nn.sigmoid,
        tf.nn.tanh,
        tf.nn.softplus,
        tf.nn.softmax,
        tf.math.softmax,
    )
    pools = tf.nn.max_pool, tf.nn.max_pool2d
    window = [1, 2, 2, 1]
    return (
        [f(X * 9) for f in activations] + [f(IMAGES, window, window, "SAME") for f in pools],
        [
            tf.nn.l2_loss(X),
            tf.nn.l2_normalize(X, 1),
            tf.nn.bias_add(X, Y[0]),
            tf.nn.moments(tf.constant(X), [0]),
        ],
        [tf.nn.top_k(X, 2), tf.math.top_k(X), tf.nn.embedding_lookup(X, IDS)],
        tf.nn.conv2d(IMAGES, X.reshape(2, 2, 3, 1), window, "SAME"),
        tf.nn.softmax_cross_entropy_with_logits(labels=P, logits=Y),
        tf.nn.sigmoid_cross_entropy_with_logits(labels=P, logits=Y),
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=IDS, logits=Y),
    )


@case("v1", "v2")
def chance():
    (tf.random.set_seed if tf.executing_eagerly() else tf.set_random_seed)(1)
    starts = (
        tf.random_normal_initializer(1, 2, seed=3),
        tf.random_uniform_initializer(seed=3),
        tf.constant_initializer(4),
        tf.zeros_initializer(),
    )
    return (
        [f([5], seed=2) for f in (tf.random.uniform, tf.random.normal, tf.random.truncated_normal)],
        [
            tf.random.shuffle(IDS, seed=2),
            tf.random.categorical(X, 5, seed=2),
            tf.nn.dropout(X, rate=0.5, seed=2),
        ],
        [tf.image.random_flip_left_right(IMAGES, 2), tf.image.random_flip_up_down(IMAGES, 4)],
        [tf.image.random_crop(IMAGES, [2, 3, 3, 3], seed=2), *(start([3]) for start in starts)],
    )


@case("v1", "v2")
def tapes():
    v = tf.compat.v2.Variable([1.0, 2.0])
    with tf.name_scope("step") as scope, tf.device("/cpu:0"), tf.GradientTape() as tape:
        y = v * v * tf.stop_gradient(v)
    return scope, tape.gradient(y, v)


def write_example():
    features = {
        "n": tf.train.Feature(int64_list=tf.train.Int64List(value=[3, 4])),
        "b": tf.train.Feature(bytes_list=tf.train.BytesList(value=[b"\1\2"])),
    }
    return tf.train.Example(features=tf.train.Features(feature=features)).SerializeToString()


def write_jpeg():
    (data,) = evaluated(tf.image.encode_jpeg(np.full((8, 8, 3), 77, np.uint8)))
    with open("gray.jpg", "wb") as file:
        file.write(data)


@case("v2")
def inputs():
    with tf.io.TFRecordWriter("records") as writer:
        writer.write(write_example())
    spec = {"n": tf.io.FixedLenFeature([2], tf.int64)}
    records = tf.data.TFRecordDataset("records").map(
        lambda x: tf.io.parse_single_example(x, spec), tf.data.experimental.AUTOTUNE
    )
    write_jpeg()
    image = tf.image.decode_jpeg(tf.io.read_file("gray.jpg"))
    return (
        [*records, *tf.data.Dataset.from_tensor_slices(X).shuffle(4, seed=1).batch(3)],
        [
            tf.image.convert_image_dtype(image, tf.float32),
            tf.image.resize(IMAGES, [4, 9]),
            tf.image.flip_left_right(IMAGES),
        ],
    )


@case("v2")
def saving():
    model = tf.train.Checkpoint(v=tf.Variable(2.0))
    model.scale = tf.function(lambda x: model.v * x, input_signature=[tf.TensorSpec([None, 3])])
    manager = tf.train.CheckpointManager(model, "kept", max_to_keep=1)
    paths = [manager.save(), manager.save()]
    model.v.assign(5.0)
    model.restore(tf.train.latest_checkpoint("kept"))
    tf.saved_model.save(model, "exported")
    loaded = tf.saved_model.load("exported")
    return paths, sorted(os.listdir("kept")), loaded.scale(X)


@case("v2")
def reporting():
    with tf.summary.create_file_writer("log").as_default() as writer:
        tf.summary.trace_on()
        tf.print("x is", tf.function(lambda: tf.range(9))(), output_stream="file://printed")
        tf.summary.trace_export("trace", step=0)
        tf.summary.scalar("loss", 0.5, step=1)
        tf.summary.image("pictures", IMAGES, step=2)
    writer.close()
    with open("printed") as file:
        return file.read(), events("log")


@case("v1")
def old_names():
    square = tf.constant(X.T @ X)
    tf.set_random_seed(1)
    return (
        [f(X, Y) for f in (tf.div, tf.floordiv, tf.mod, tf.squared_difference)],
        [
            tf.log(P),
            tf.to_float(IDS),
            tf.diag(IDS),
            tf.matrix_determinant(square),
            tf.self_adjoint_eig(square)[0],
        ],
        [f([5], seed=2) for f in (tf.random_normal, tf.random_uniform, tf.truncated_normal)],
        [tf.multinomial(X, 5, seed=2), tf.truncated_normal_initializer(1, 2, seed=3)([4])],
        [
            tf.image.resize_bilinear(IMAGES, [4, 9]),
            tf.nn.softmax_cross_entropy_with_logits_v2(P, Y),
        ],
        imported("tensorflow.python.framework.tensor_shape").scalar().as_list(),
        imported("tensorflow.python.util.compat").as_bytes("é"),
    )


@case("v1")
def sessions():
    with tf.Graph().as_default() as graph:
        x, rate = tf.placeholder(tf.float32, [None, 3], "x"), tf.placeholder_with_default(2.0, [])
        tf.cond(rate > 1, lambda: x * rate, lambda: x, name="choice")
        tf.identity(x * rate, "y")
        is_default = tf.get_default_graph() is graph
    definition = tf.GraphDef.FromString(graph.as_graph_def().SerializeToString())
    (y,) = tf.import_graph_def(definition, {"x:0": tf.constant(X)}, ["y:0"])
    sparse, v = tf.sparse_placeholder(tf.int32), tf.Variable(1)
    with tf.control_dependencies([tf.group(tf.assign(v, 5))]):
        later = v.read_value() + 1
    session = tf.InteractiveSession(config=tf.ConfigProto(allow_soft_placement=True))
    tf.variables_initializer([v]).run()
    results = [is_default, tf.get_default_session() is session, y.name, y.eval(), later.eval()]
    results.append(sparse.values.eval({sparse: ([[0]], [7], [2])}))
    results.append(tf.cond(v > 2, lambda: v * 2, lambda: v * 3).eval())
    session.close()
    return results


@case("v1")
def layers():
    x, images = tf.constant(X), tf.constant(IMAGES)
    with tf.variable_scope("net", reuse=tf.AUTO_REUSE):
        name = tf.get_variable_scope().name
        w, again = (tf.get_variable("w", [3, 3]) for _ in "ab")
    contrib = [
        f(images)
        for f in (
            tf.contrib.layers.layer_norm,
            tf.contrib.layers.batch_norm,
            tf.contrib.layers.flatten,
        )
    ]
    loss = tf.losses.mean_squared_error(Y, tf.layers.dense(x, 3, tf.nn.tanh))
    sampled = [0, 1], np.full((4, 1), 0.5, np.float32), [0.5, 0.25]
    return (
        [name, w is again, loss, tf.gradients(loss, tf.trainable_variables("dense")), contrib],
        tf.layers.max_pooling2d(tf.layers.conv2d(images, 2, 3), 2, 2),
        [
            tf.layers.batch_normalization(x, training=True),
            tf.layers.dropout(x, seed=1, training=True),
        ],
        [
            tf.contrib.layers.fully_connected(x, 2),
            tf.contrib.layers.xavier_initializer(seed=1)([3, 2]),
        ],
        tf.nn.nce_loss(w, w[0], tf.constant(IDS[:, None]), x, 2, 3, sampled_values=sampled),
        tf.metrics.accuracy(IDS, [2, 0, 0, 0])[1],
        [v.name for v in tf.global_variables() + tf.get_collection(tf.GraphKeys.LOCAL_VARIABLES)],
    )


@case("v1")
def keras_in_a_session():
    model = tf.keras.Sequential([tf.keras.layers.Conv2D(2, 3), tf.keras.layers.Flatten()])
    given = tf.keras.Input([6, 6, 3])
    head = tf.keras.Model(given, tf.keras.layers.Dense(2)(model(given)))
    y = tf.keras.losses.mean_squared_error(X[:2, :2], head(tf.constant(IMAGES)))
    return y, tf.gradients(y, tf.trainable_variables())


@case("v2")
def a_keras_layer_of_ones_own():
    class Scale(tf.keras.layers.Layer):
        def build(self, shape):
            self.factor = self.add_weight(shape=shape[1:], initializer=tf.constant_initializer(2))

        def call(self, x):
            return x * self.factor

    return Scale()(X)


@case("v1")
def recurrent():
    steps = tf.unstack(TEXT, axis=1)
    stack = tf.contrib.rnn.MultiRNNCell(
        [tf.contrib.rnn.BasicLSTMCell(2), tf.contrib.rnn.GRUCell(2)]
    )
    other = tf.nn.rnn_cell.MultiRNNCell(
        [tf.nn.rnn_cell.BasicLSTMCell(2), tf.nn.rnn_cell.BasicRNNCell(2)]
    )
    forward, backward, decoder = (tf.contrib.rnn.BasicRNNCell(3) for _ in "abc")
    dropped = tf.contrib.rnn.DropoutWrapper(other, output_keep_prob=0.999, seed=1)
    logits, _ = tf.contrib.legacy_seq2seq.rnn_decoder(steps, tf.zeros([2, 3]), decoder)
    return (
        tf.nn.dynamic_rnn(stack, tf.constant(TEXT), [4, 2], dtype=tf.float32),
        tf.contrib.rnn.static_rnn(dropped, steps, dtype=tf.float32, scope="static"),
        tf.contrib.rnn.static_bidirectional_rnn(forward, backward, steps, dtype=tf.float32),
        tf.contrib.legacy_seq2seq.sequence_loss_by_example(logits, [IDS[:2]] * 4, [P[0, :2]] * 4),
        [v.name for v in tf.global_variables()],
    )


@case("v1")
def training():
    step = tf.train.get_or_create_global_step()
    rate = tf.train.exponential_decay(0.1, step, 2, 0.5)
    optimizers = [
        f(rate)
        for f in (
            tf.train.GradientDescentOptimizer,
            tf.train.AdamOptimizer,
            tf.train.RMSPropOptimizer,
            tf.train.AdagradOptimizer,
        )
    ]
    optimizers.append(tf.train.MomentumOptimizer(rate, 0.9))
    weights = [tf.Variable(X) for _ in optimizers]
    updates = [x.minimize(tf.nn.l2_loss(w - Y)) for x, w in zip(optimizers, weights)]  # noqa: B905
    averages = tf.train.ExponentialMovingAverage(0.5)
    with tf.control_dependencies(updates):
        averaged = averages.apply(weights)
    with tf.control_dependencies([averaged]):
        counted = step.assign_add(1)
    with tf.train.MonitoredTrainingSession(
        hooks=[tf.train.StopAtStepHook(last_step=3)], checkpoint_dir="run"
    ) as session:
        while not session.should_stop():
            session.run(counted)
    path = tf.train.get_checkpoint_state("run").model_checkpoint_path
    with tf.Session() as session:
        tf.train.Saver().restore(session, tf.train.latest_checkpoint("run"))
        values = session.run([weights, averages.average(weights[0])])
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(path + ".meta").restore(session, path)
        return path, values, session.run("global_step:0")


@case("v1")
def clusters():
    cluster = tf.train.ClusterSpec(
        {"ps": ["localhost:1", "localhost:2"], "worker": ["localhost:3"]}
    )
    with tf.device(tf.train.replica_device_setter(cluster=cluster)):
        placed = [tf.Variable(0).device for _ in "abc"]
    return placed, cluster.num_tasks("ps")


@case("v1")
def queues():
    tf.gfile.MakeDirs("a/b")
    with tf.gfile.GFile("a/b/rows.csv", "w") as file:
        file.write("1,2\n3,\n5,6\n")
    _, line = tf.TextLineReader().read(tf.train.string_input_producer(["a/b/rows.csv"]))
    batch = tf.train.batch(tf.decode_csv(line, [[0], [9]]), 4)
    shuffled = tf.train.shuffle_batch([tf.constant(3)], 2, 8, 2)
    queue = tf.FIFOQueue(1, tf.int32)
    tf.train.add_queue_runner(tf.train.QueueRunner(queue, [queue.enqueue(7)]))
    fetches = batch, shuffled, queue.dequeue()
    with tf.Session() as session:
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        values = session.run(fetches)
        coordinator.request_stop()
        coordinator.join(threads)
    return (
        values,
        tf.gfile.Exists("a/b"),
        tf.gfile.Exists("b"),
        tf.gfile.FastGFile("a/b/rows.csv", "rb").read(),
    )


@case("v1")
def records():
    with tf.python_io.TFRecordWriter("records") as writer:
        writer.write(write_example())
    dataset = tf.data.Dataset.from_tensor_slices(list(tf.python_io.tf_record_iterator("records")))
    parsed = tf.parse_single_example(
        dataset.make_one_shot_iterator().get_next(), {"b": tf.FixedLenFeature([], tf.string)}
    )
    write_jpeg()
    with tf.Session() as session, unittest.TestCase().assertRaises(tf.errors.OutOfRangeError):
        first = session.run(tf.decode_raw(parsed["b"], tf.uint8))
        session.run(parsed)
    return first, tf.image.decode_jpeg(tf.read_file("gray.jpg"))


@case("v1")
def summaries():
    some = tf.summary.merge([tf.summary.scalar("loss", 0.5), tf.summary.histogram("x", X)])
    tf.summary.image("pictures", IMAGES)
    with tf.Session() as session, tf.summary.FileWriter("log", session.graph) as writer:
        writer.add_summary(some.eval(), 1)
        writer.add_summary(tf.summary.merge_all().eval(), 2)
    return events("log")


@case("v1")
def estimators():
    def model(features, mode):
        doubled = features["x"] * 2 + tf.Variable(1.0)
        return tf.estimator.EstimatorSpec(
            mode, doubled if mode == tf.estimator.ModeKeys.PREDICT else None
        )

    batches = tf.estimator.inputs.numpy_input_fn({"x": X}, batch_size=3, shuffle=False)
    return list(tf.estimator.Estimator(model, "estimator").predict(batches))


@case("v1")
def texts_and_digits():
    words = tf.contrib.learn.preprocessing.VocabularyProcessor(4)
    ids = list(words.fit_transform(["the cat, the hat", "a hat"]))
    os.mkdir("digits")
    for prefix in ("train", "t10k"):
        for name, head in (("images-idx3", [2051, 4, 3, 1]), ("labels-idx1", [2049, 4])):
            body = np.arange(np.prod(head[1:]), dtype=np.uint8)
            with gzip.open(f"digits/{prefix}-{name}-ubyte.gz", "wb") as file:
                file.write(np.array(head, ">i4").tobytes() + body.tobytes())
    digits = imported("tensorflow.examples.tutorials.mnist.input_data").read_data_sets(
        "digits", one_hot=True, validation_size=1
    )
    settings = tf.contrib.training.HParams(depth=1, rate=0.5).parse("depth=2")
    return (
        ids,
        digits.train.next_batch(2, shuffle=False),
        digits.validation.images,
        settings.values(),
    )


@case("v1")
def command_line():
    tf.app.flags.DEFINE_string("a", "x", "")
    tf.app.flags.DEFINE_integer("b", 1, "")
    tf.app.flags.DEFINE_float("c", 1, "")
    tf.app.flags.DEFINE_boolean("d", True, "")
    tf.flags.DEFINE_string("e", "x", "")
    tf.flags.DEFINE_integer("f", 1, "")
    tf.flags.DEFINE_float("g", 1, "")
    tf.flags.DEFINE_boolean("h", False, "")
    tf.flags.DEFINE_bool("i", False, "")
    seen, logged = [], io.StringIO()
    with contextlib.suppress(SystemExit):
        tf.app.run(seen.append, ["program", "--a=y", "--b=2", "--nod", "--g", "0.5", "--i", "rest"])
    tf.get_logger().addHandler(logging.StreamHandler(logged))
    for level in (tf.logging.ERROR, tf.logging.INFO):
        tf.logging.set_verbosity(level)
        tf.logging.info("at %d", level)
    return (
        seen,
        [getattr(tf.app.flags.FLAGS, x) for x in "abcdefgh"],
        tf.flags.FLAGS.i,
        [x for x in logged.getvalue().splitlines() if x.startswith("at ")],
    )


@case("v1")
def unit_tests():
    class Sums(tf.test.TestCase):
        def test_sum(self):
            with self.cached_session():
                self.assertAllClose(tf.add(1.0, 2.0).eval(), self.expected)

    def status(expected):
        Sums.expected, sys.modules["__main__"].Sums = expected, Sums
        try:
            return tf.test.main(["program"])
        except SystemExit as done:
            return bool(done.code)

    return status(3.0), status(4.0)


def early_eager():
    """It comes first, before any graph is made."""
    tf.contrib.eager.enable_eager_execution()
    total = tf.contrib.eager.Variable(np.zeros(3, np.float32))
    for row in tf.contrib.eager.Iterator(tf.data.Dataset.from_tensor_slices(X)):
        total.assign_add(row)
    results = evaluated([total, tf.executing_eagerly()])
    tf.disable_v2_behavior()
    return results, tf.executing_eagerly()


def main(path):
    global tf
    tf = imported("tensorflow")
    style, results = "v" + tf.__version__[0], {}
    if style == "v1":
        results["early_eager"] = plain(evaluated(early_eager()))
    for function in CASES[style]:
        with tf.Graph().as_default() if style == "v1" else contextlib.nullcontext():
            try:
                results[function.__name__] = plain(evaluated(function()))
            except Exception:
                results[function.__name__] = traceback.format_exc()
    with open(path, "wb") as file:
        pickle.dump(results, file)


def plain(values):
    """What any version of NumPy can read: the dtype, shape and items of each value."""
    return [(x.dtype.name, x.shape, x.ravel().tolist()) for x in map(np.asarray, values)]


if __name__ == "__main__":
    main(sys.argv[1])
