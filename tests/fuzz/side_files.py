"""Targets for the files that go with a model or a job, and for what a server answers."""

import contextlib
import functools
import http.client
import io
import json
import socket
import zipfile
from unittest import mock

import numpy as np
import onnx

import headrace as tf
from headrace import serving_client
from headrace._src.backends.llvm import code_cache
from headrace._src.data import stored
from headrace._src.distribute import rendezvous, server
from headrace._src.export import array_files
from headrace._src.formats import projector
from headrace._src.serving.tables import LookupTableLoader
from headrace._src.summary import embeddings
from headrace._src.tf1.datasets import tables
from headrace._src.training import cuts
from headrace._src.training.private_state import PrivateState
from tests.fuzz import mutation
from tests.fuzz.inputs import given
from tests.fuzz.judging import Target, put
from tests.fuzz.texts import mutate_json
from tests.onnx_import.models import model_of

v1, errors = tf.compat.v1, tf.errors
PROJECTOR = b"""embeddings { tensor_name: "a" tensor_shape: [1, 2] sprite { image_path: "a.png" } }
    model_checkpoint_path: "model" """
TABLE = 'a,1\r\n"b,""c""\nd",é\r\n\r\n'
STATUS = {
    "task": "/job:ps/replica:0/task:0",
    "addresses": {"/job:ps/replica:0/task:0": "localhost:1"},
    "config": "EAE=",
    "cpus": 1,
    "ray": ["localhost:2", True],
    "is_electing": False,
    "actor": "a",
    "fault": None,
}
REPLIES = {
    "predict": b'{"outputs":{"x":[[1.5,NaN]],"s":["a",{"b64":"/wA="}]}}',
    "stream": b'{"error":"a","error_code":"ABORTED"}',
    "classify": b'{"results":[[["a",0.5],["b",0.25]]]}',
    "regress": b'{"results":[1.5,2]}',
    "status": b'{"model_version_status":[{"version":"1","state":"AVAILABLE"}]}',
    "signatures": b'{"metadata":{"signature_def":{"signature_def":{"a":{}}}}}',
}


@functools.cache
def worker():
    """Its hook for cuts, and a function that runs a step."""
    with tf.Graph().as_default() as graph:
        total = v1.Variable([0.0], collections=[v1.GraphKeys.LOCAL_VARIABLES])
        item = v1.data.make_one_shot_iterator(tf.data.Dataset.range(9).repeat()).get_next()
        step, session = [total.assign_add(tf.random.uniform([1])), item], v1.Session()
        session.run(total.initializer)
        session.run(step)
        paced = v1.train.LoggingTensorHook([item], every_n_iter=2)
        paced.begin()
        hook = cuts._WorkerHook(None, [paced])
        hook._private = PrivateState(graph, ())
        hook._private.move_to(session)

    def run():
        session.run(step)
        paced.before_run(None)

    return hook, run


def workers_file(state):
    return stored.dumps(np.array([[b"worker", state]], object))


def mutate_workers(rng, data):
    with contextlib.suppress(errors.DataLossError, *stored.FAULTS):
        if rng.random() < 0.8:
            return workers_file(mutation.dataset_state(rng, stored.loads(data)[0, 1]))
    return mutation.dataset_state(rng, data)


def resume_worker(data, folder):
    hook, run = worker()
    for state in filter(None, cuts._read_states(put(folder / "model.workers", data)).values()):
        with mock.patch.object(hook._private, "_report"):
            hook._restore(state)
        run()


def add_embedding(data, folder):
    put(folder / "projector_config.pbtxt", data)
    with mock.patch.object(projector.files, "write_atomically"):
        embeddings.write_embedding(folder, "a", [[1.0]])


def sample_files(folder):
    for save in np.save, np.savez, np.savez_compressed:
        save(file := io.BytesIO(), np.float32([[1, 2], [3, 4]]))
        yield file.getvalue()


def mutate_samples(rng, data):
    if not data.startswith(b"PK") or rng.random() < 0.5:
        return mutation.damaged(rng, data)
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo("x.npy"), mutation.damaged(rng, next(sample_files(None))))
    return file.getvalue()


def read_samples(data, folder):
    found = array_files.read(put(folder / "samples", data))
    assert all(type(x) is np.ndarray for x in (found.values() if type(found) is dict else [found]))


def load_table(data, folder):
    put(folder / "table.csv", data)
    loader = LookupTableLoader(folder)
    with mock.patch.object(type(loader._files), "settle"):  # It waits for the file to grow.
        loader.load()


def read_labelled(data, folder):
    tables.load_csv_with_header(put(folder / "iris.csv", data), np.int32, np.float32)


def external_models(folder):
    put(folder / "weights", bytes(16))
    model = model_of("float[2] x", "y = Add (x, w)")
    weight = model.graph.initializer.add(name="w", dims=[2], data_type=1, data_location=1)
    for key, value in {"location": "weights", "offset": "4", "length": "8"}.items():
        weight.external_data.add(key=key, value=value)
    return [model.SerializeToString()]


def cached_code(folder):
    code_cache._write(folder / "key", b"code")
    return [(folder / "key").read_bytes()]


def read_cached_code(data, folder):
    put(folder / "key", data)
    assert code_cache._read(folder / "key") in (None, b"code")


def answering(data):
    """In place of a socket."""
    found = mock.NonCallableMock(["makefile", "sendall"])
    found.makefile.side_effect = lambda *mode: io.BytesIO(data)
    return found


def find_task(data, folder):
    connection = contextlib.nullcontext(answering(data))
    gives_up = errors.UnavailableError(None, None, "No task answers.")
    with (
        mock.patch.object(socket, "create_connection", return_value=connection),
        mock.patch.object(rendezvous.Wait, "note", side_effect=gives_up),
    ):
        server.find("grpc://localhost:1")
        rendezvous.wait_for("localhost:1", "A task", awake=True)


def read_reply(data, folder):
    """A reply's last byte says which call it answers."""
    name = list(REPLIES)[sum(data[-1:]) % len(REPLIES)]
    reply = http.client.HTTPResponse(answering(b"HTTP/1.0 200 OK\r\n\r\n" + data[:-1]))
    reply.begin()
    client = serving_client.Client("localhost:1", "m")
    connection = mock.Mock(["request", "close"], getresponse=lambda: reply)
    with mock.patch.object(client, "_connection", return_value=connection):
        result = getattr(client, name)(*[] if name in ("status", "signatures") else [[]])
        with contextlib.suppress(errors.AbortedError):
            list(result) if name == "stream" else None


LOST = (errors.DataLossError,)
TARGETS = {
    "workers_file": Target(
        lambda _: [workers_file(worker()[0]._save())], resume_worker, LOST, mutate_workers
    ),
    "projector_config": Target(
        given(PROJECTOR),
        add_embedding,
        LOST,
        mutation.message(projector.ProjectorConfig, as_text=True),
    ),
    "samples": Target(sample_files, read_samples, (ValueError,), mutate_samples),
    "served_table": Target(given(TABLE.encode(), TABLE.encode("utf-16")), load_table, LOST),
    "labelled_csv": Target(given(b"2,2,a,b\n1.5,2,0\r\n3,4e1,1\n"), read_labelled, (ValueError,)),
    "onnx_external": Target(
        external_models,
        lambda data, folder: tf.onnx.load(put(folder / "model.onnx", data)),
        (ValueError, NotImplementedError),
        mutation.message(onnx.ModelProto),
    ),
    "code_cache": Target(cached_code, read_cached_code, ()),
    "task_status": Target(
        given(json.dumps(STATUS).encode()), find_task, (errors.UnavailableError,), mutate_json
    ),
    "server_reply": Target(
        given(*(x + bytes([n]) for n, x in enumerate(REPLIES.values()))),
        read_reply,
        (errors.OpError,),
        lambda rng, data: mutate_json(rng, data[:-1]) + data[-1:],
    ),
}
