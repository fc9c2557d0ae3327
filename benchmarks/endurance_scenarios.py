"""The work of endurance.py.

A scenario takes a folder, and a Counter of what it has done. After each round of work it yields the
id of the process to measure. It raises if an answer is wrong.
"""

import contextlib
import gc
import http.client
import itertools
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
from serving_load import running

import headrace as tf
from headrace._src.formats import serving_apis

v1 = tf.compat.v1
FEATURES, HIDDEN, BATCH, STEPS = 32, 64, 32, 200


def write_records(path):
    """Examples whose target is a linear function of their features."""
    rows = np.random.default_rng(0).normal(size=(2048, FEATURES))
    with tf.io.TFRecordWriter(path) as writer:
        for row in rows:
            example = tf.train.Example()
            example.features.feature["x"].float_list.value.extend(row)
            example.features.feature["y"].float_list.value.append(row[0] - row[1])
            writer.write(example.SerializeToString())


def batches(path):
    def parse(record):
        spec = {"x": tf.io.FixedLenFeature([FEATURES], "float32")}
        spec["y"] = tf.io.FixedLenFeature([1], "float32")
        example = tf.io.parse_single_example(record, spec)
        return example["x"], example["y"]

    records = tf.data.TFRecordDataset(path).repeat().shuffle(512)
    return records.map(parse, num_parallel_calls=2).batch(BATCH).prefetch(2)


def new_weights(features=FEATURES, hidden=HIDDEN):
    shapes = [features, hidden], [hidden, 1]
    return [tf.Variable(tf.random.normal(shape, stddev=0.1)) for shape in shapes]


def loss_of(weights, x, y):
    hidden = tf.nn.dropout(tf.tanh(x @ weights[0]), 0.05)
    return tf.reduce_mean(tf.square(hidden @ weights[1] - y))


def descend(weights, x, y):
    with tf.GradientTape() as tape:
        loss = loss_of(weights, x, y)
    for weight, gradient in zip(weights, tape.gradient(loss, weights), strict=True):
        weight.assign_sub(0.02 * gradient)
    return loss


class SessionTrainer:
    def __init__(self, folder, records):
        self.folder = folder
        with tf.Graph().as_default():
            self.iterator = v1.data.make_initializable_iterator(batches(records))
            weights = new_weights()
            self.loss = loss_of(weights, *self.iterator.get_next())
            self.count = v1.train.get_or_create_global_step()
            self.step = v1.train.AdamOptimizer().minimize(self.loss, self.count)
            v1.summary.scalar("loss", self.loss)
            v1.summary.histogram("weights", weights[0])
            self.summaries, self.saver = v1.summary.merge_all(), v1.train.Saver(max_to_keep=2)
            self.session = v1.Session()
            self.session.run([v1.global_variables_initializer(), self.iterator.initializer])

    def train(self):
        return np.mean([self.session.run([self.step, self.loss])[1] for _ in range(STEPS)])

    def record(self):
        with v1.summary.FileWriter(self.folder) as writer:
            writer.add_summary(*self.session.run([self.summaries, self.count]))
        return self.saver.save(self.session, f"{self.folder}/model", self.count)

    def resume(self, checkpoint):
        self.saver.restore(self.session, checkpoint)
        self.session.run(self.iterator.initializer)


class FunctionTrainer:
    def __init__(self, folder, records):
        self.dataset, self.weights = batches(records), new_weights()
        self.step, self.writer = tf.function(descend), tf.summary.create_file_writer(folder)
        self.checkpoint = tf.train.Checkpoint(weights=self.weights)
        self.manager = tf.train.CheckpointManager(self.checkpoint, folder, max_to_keep=2)

    def train(self):
        """Its iterator is dropped unfinished."""
        some = itertools.islice(self.dataset, STEPS)
        return np.mean([self.step(self.weights, x, y) for x, y in some])

    def record(self):
        step = self.checkpoint.save_counter
        with self.writer.as_default():
            tf.summary.scalar("loss", descend(self.weights, *next(iter(self.dataset))), step)
            tf.summary.histogram("weights", self.weights[0], step)
        return self.manager.save()

    def resume(self, checkpoint):
        self.checkpoint.restore(checkpoint).assert_consumed()


def training(folder, done):
    """Two threads share a session and two a function, while a fifth saves them."""
    records = str(folder / "records")
    write_records(records)
    trainers = [x(str(folder / x.__name__), records) for x in (SessionTrainer, FunctionTrainer)]
    with ThreadPoolExecutor(4) as pool:
        while True:
            losses = [pool.submit(trainer.train) for trainer in trainers * 2]
            checkpoints = [trainer.record() for trainer in trainers]
            worst = np.max([loss.result() for loss in losses])
            assert worst < 0.5 or done["steps"] < 20 * STEPS, f"The loss is {worst}."
            done.update(steps=len(losses) * STEPS, checkpoints=len(checkpoints))
            if done["checkpoints"] % 20 == 0:
                for trainer, checkpoint in zip(trainers, checkpoints, strict=True):
                    trainer.resume(checkpoint)
            yield os.getpid()


def use_a_graph(x, y, hidden):
    """The losses of a few steps, with a loop, a branch and a Python function after them."""
    with tf.Graph().as_default(), v1.Session() as session:
        fed = v1.placeholder("float32", [None, x.shape[1]])
        loss = loss_of(new_weights(x.shape[1], hidden), fed, y)
        step = v1.train.MomentumOptimizer(0.02, 0.5).minimize(loss)
        _, total = tf.while_loop(lambda n, _: n < hidden, lambda n, t: (n + 1, t + loss), (0, 0.0))
        mean = tf.cond(total > 0, lambda: total / hidden, lambda: total)
        seen = v1.py_func(lambda value: value, [mean], "float32")
        session.run(v1.global_variables_initializer())
        return [session.run([step, seen], {fed: x})[1] for _ in range(3)]


def use_a_function(x, y, hidden):
    """The losses of a few steps, in a loop that AutoGraph converts, over a new dataset."""

    @tf.function
    def train(x, y):
        loss = 0.0
        for _ in tf.range(2):
            loss = descend(weights, x, y)
        return loss

    weights = new_weights(x.shape[1], hidden)
    dataset = tf.data.Dataset.from_tensors((x, y)).repeat(3).map(lambda x, y: (x * 0.5, y))
    return [train(*batch) for batch in dataset.prefetch(1)]


def graphs(folder, done):
    """Each is compiled at once, for new shapes, and then dropped. One function outlives them."""
    os.environ["HEADRACE_JIT"] = "always"
    random = np.random.default_rng(0)
    lasting = tf.function(lambda x: tf.reduce_sum(x * x), input_signature=[tf.TensorSpec(None)])
    while True:
        for use in use_a_graph, use_a_function:
            rows, features, hidden = map(int, random.integers(2, 100, 3))
            x = random.normal(size=(rows, features)).astype("float32")
            assert np.isfinite(use(x, x[:, :1], hidden)).all()
            for part in x, x[0], x[1:]:
                np.testing.assert_allclose(lasting(part), np.square(part).sum(), rtol=1e-4)
        done.update(graphs=1, functions=1)
        gc.collect()
        yield os.getpid()


def publish(folder, version):
    """A version of another size than the last, which answers a row of ones with its number."""
    hidden, module = 16 + version % 5, tf.Module()
    module.first = tf.Variable(tf.fill([FEATURES, hidden], 1 / FEATURES))
    module.second = tf.Variable(tf.fill([hidden, 1], version / hidden))

    @tf.function(input_signature=[tf.TensorSpec([None, FEATURES])])
    def predict(x):
        return {"y": tf.nn.relu(x @ module.first) @ module.second}

    tf.saved_model.save(module, str(folder / str(version)), predict)
    shutil.rmtree(folder / str(version - 3), ignore_errors=True)


@contextlib.contextmanager
def rest_client(server):
    def predict(x):
        connection.request("POST", "/v1/models/m:predict", json.dumps({"instances": x.tolist()}))
        return json.load(connection.getresponse())["predictions"]

    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        yield predict


@contextlib.contextmanager
def grpc_client(server):
    def predict(x):
        request = serving_apis.PredictRequest(model_spec={"name": "m"})
        request.inputs["x"].CopyFrom(tf.make_tensor_proto(x))
        reply = serving_apis.PredictResponse.FromString(call(request.SerializeToString()))
        return tf.make_ndarray(reply.outputs["y"])

    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    with grpc.insecure_channel(f"127.0.0.1:{server.grpc_port}", options) as channel:
        call = channel.unary_unary("/tensorflow.serving.PredictionService/Predict")
        yield predict


def ask_until(swapped, client, version):
    """How many requests it made, on a new connection. Either version may answer each."""
    with client as predict:
        for count in itertools.count(1):
            rows = 1 + count % 4 if count % 10 else 1 + (count + version) % 64
            y = np.array(predict(np.ones((rows, FEATURES), "float32")))
            assert y.shape == (rows, 1) and np.allclose(y, version - 0.5, 1e-5, 0.5), y
            if count >= STEPS and swapped.is_set():
                return count


def serving(folder, done):
    """Two REST and two gRPC clients call a model without a pause, while its version changes."""
    folder = folder / "m"
    publish(folder, 1)
    clients = [("REST requests", rest_client), ("gRPC requests", grpc_client)] * 2
    flag = "--file_system_poll_wait_seconds=0.1"
    with running("headrace", [folder], flag) as server, ThreadPoolExecutor(len(clients)) as pool:
        server.wait_for("/readyz")
        for version in itertools.count(2):
            swapped = threading.Event()
            counts = [pool.submit(ask_until, swapped, x(server), version) for _, x in clients]
            try:
                publish(folder, version)
                server.wait_for(f"/v1/models/m/versions/{version}/metadata")
            finally:
                swapped.set()
            for (name, _), count in zip(clients, counts, strict=True):
                done[name] += count.result()
            assert server.ask("/v1/models/m:predict", '{"instances": [[1]]}')[0] == 400
            done["swaps"] += 1
            yield server.process.pid


SCENARIOS = {"training": training, "graphs": graphs, "serving": serving}
