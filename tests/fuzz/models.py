"""Targets for checkpoints, graphs and models."""

import contextlib
import gzip
import itertools
import shutil

import numpy as np
import onnx
from google.protobuf import text_format
from google.protobuf.message import DecodeError

import headrace as tf
from headrace._src.cli.inspection import report
from headrace._src.export import sources
from headrace._src.formats import message_files, tensors
from headrace._src.formats.checkpoints import (
    bundle_index,
    bundle_strings,
    bundle_writer,
    protos,
    single_file,
    slices,
    snappy,
    stored,
    table,
)
from headrace._src.formats.framework import TensorProto
from headrace._src.formats.meta_graph import SavedModel
from headrace._src.saving.checkpoints.object_graph import GRAPH_KEY
from tests import op_table, saved_object_cases
from tests.fuzz import mutation
from tests.fuzz.judging import Target, put
from tests.onnx_import import test_mappings
from tests.processes import ROOT
from tests.row_graph import RowGraph

v1, errors = tf.compat.v1, tf.errors
FILES = ROOT / "tests" / "files"
SHARD = "model.data-00000-of-00001"
ARRAYS = [np.float32([[1, 2], [3, 4]]), np.array([b"a", b"bc"], object), np.array([True, False])]
ARRAYS += [np.complex64(1j), np.float16([1]), np.zeros((2, 0), np.int8), np.int64([-1, 2**40])]


def items():
    rows = [stored.Item("rows", ARRAYS[0], slices.parse(f"4 2 {n},2:-")) for n in (0, 2)]
    return [*rows, *(stored.Item(f"x{n}", np.asarray(x)) for n, x in enumerate(ARRAYS))]


def bundle(name):
    def seeds(folder):
        bundle_writer.write(str(folder / "model"), items())
        yield (folder / name).read_bytes()

    return seeds


def single_files(folder):
    single_file.write(str(folder / "model"), items())
    yield (folder / "model").read_bytes()
    yield (FILES / "checkpoints/old/model-7").read_bytes()


def checkpoint_reader(name):
    def read(data, folder):
        put(folder / name, data)
        reader = tf.train.load_checkpoint(str(folder / "model"))
        reader.debug_string()
        for key in reader.get_variable_to_dtype_map():
            reader.get_tensor(key)

    return read


def objects():
    weight, optimizer = tf.Variable([1.0, 2.0]), v1.train.MomentumOptimizer(0.1, 0.9)
    optimizer.apply_gradients([(weight, weight)])
    words = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    return tf.train.Checkpoint(w=weight, optimizer=optimizer, more={"a": [tf.Variable(1), words]})


def object_graphs(folder):
    prefix = objects().write(str(folder / "model"))
    yield tf.train.load_variable(prefix, GRAPH_KEY)


def put_object_graph(data, prefix, folder):
    """Without the writer, which would wait for the disk each time."""
    index = bundle_index.read(prefix)
    entry, old = index.entries[GRAPH_KEY.encode()], (folder / SHARD).read_bytes()
    new, entry.crc32c = bundle_strings.encode(np.array(data, object))
    entry.offset, entry.size = len(old), len(new)
    put(folder / SHARD.replace("model", "changed"), old + new)
    with open(folder / "changed.index", "wb") as file:
        bundle_index.write(file, 1, index.entries)


def restore_objects(data, folder):
    put_object_graph(data, str(folder / "model"), folder)
    objects().read(str(folder / "changed")).expect_partial()


def checkpoint_lists(folder):
    manager = tf.train.CheckpointManager(tf.train.Checkpoint(x=tf.Variable(1)), str(folder), 3)
    manager.save(), manager.save()
    yield (folder / "checkpoint").read_bytes()


def read_checkpoint_list(data, folder):
    put(folder / "checkpoint", data)
    tf.train.latest_checkpoint(str(folder))
    tf.train.CheckpointManager(tf.train.Checkpoint(), str(folder), 3)


def tensor_protos(folder):
    yield from (tf.make_tensor_proto(x).SerializeToString() for x in ARRAYS)
    yield TensorProto(dtype=7, tensor_content=b"\1a").SerializeToString()


def read_tensor(data, folder):
    dtype = tf.float32
    with contextlib.suppress(DecodeError, ValueError):
        dtype = tensors.to_dtype(TensorProto.FromString(data).dtype)
    tf.io.parse_tensor(data, dtype)


def small_graph():
    with tf.Graph().as_default() as graph:
        x, w = v1.placeholder(tf.float32, [None, 2], "x"), v1.get_variable("w", [2, 2])
        step = tf.function(lambda n, y: (n + 1, y @ w), autograph=False)
        y = tf.while_loop(lambda n, y: n < 3, step, (0, x))[1]
        y = tf.cond(y[0, 0] > 0, lambda: tf.fill([1, 2], 1.0), lambda: y)
        v1.add_to_collection("outputs", y)
    return graph, x, y


def graphs(folder):
    yield small_graph()[0].as_graph_def().SerializeToString()
    yield gzip.decompress((FILES / "graphs/switches-6.pb.gz").read_bytes())
    yield (FILES / "graphs/references/frozen.pb").read_bytes()
    yield gzip.decompress((FILES / "graphs/functions-1.pb.gz").read_bytes())


def op_graphs(folder):
    """Every op of the op table, so that each one's reader and shape rule gets bad attributes."""
    for row in op_table.all_rows().values():
        with tf.Graph().as_default():
            graph = RowGraph(v1, row, row.dtypes[0], "shape").graph
        yield graph.as_graph_def().SerializeToString()


def set_numbers(value, number):
    """Those of an AttrValue that may be sizes."""
    if value.HasField("i"):
        value.i = number
    if value.list.i:
        value.list.i[:] = [number] * len(value.list.i)
    for dim in value.shape.dim:
        dim.size = number
    if value.tensor.dtype in (tf.int32.as_datatype_enum, tf.int64.as_datatype_enum):
        array = tensors.to_array(value.tensor)
        value.tensor.CopyFrom(tensors.to_proto(np.full(array.shape, number).astype(array.dtype)))


def mutate_op_graph(rng, data):
    with contextlib.suppress(DecodeError, ValueError, IndexError):
        if rng.random() < 0.6:
            graph_def = v1.GraphDef.FromString(data)
            values = [x.attr[key] for x in graph_def.node for key in sorted(x.attr)]
            sizes = [x for x in values if x.WhichOneof("value") in ("i", "list", "shape", "tensor")]
            set_numbers(rng.choice(sizes), rng.choice(mutation.INTEGERS))
            return graph_def.SerializeToString()
    return mutation.message(v1.GraphDef)(rng, data)


def import_graph(data, folder):
    graph_def = message_files.parse(data, v1.GraphDef, "graph")
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(graph_def, name="")
        for node in graph_def.node[::20]:  # A node in a branch is built when it is asked for.
            if node.name in graph._unbuilt:
                graph.get_operation_by_name(node.name)


def meta_graphs(folder):
    with small_graph()[0].as_default():
        v1.train.add_queue_runner(v1.train.QueueRunner(q := v1.FIFOQueue(1, tf.int32), [q.close()]))
        v1.get_variable("parts", [4], partitioner=v1.fixed_size_partitioner(2))
        meta = v1.train.Saver().export_meta_graph()
    yield meta.SerializeToString()
    yield (FILES / "checkpoints/meta_graph/model.meta").read_bytes()


def import_meta_graph(data, folder):
    with tf.Graph().as_default():
        v1.train.import_meta_graph(put(folder / "model.meta", data))


def session_models(folder):
    with v1.Session(graph=tf.Graph()) as session:
        x, words = v1.placeholder(tf.string, [None], "x"), tf.constant(put(folder / "words", b"a"))
        v1.add_to_collection(v1.GraphKeys.ASSET_FILEPATHS, words)
        lines = tf.lookup.TextFileInitializer(words, tf.string, -2, tf.int64, -1)
        y = tf.lookup.StaticHashTable(lines, -1).lookup(x) + v1.Variable(1, dtype=tf.int64)
        session.run(v1.global_variables_initializer())
        ends = {"x": x}, {"y": y}
        v1.saved_model.simple_save(session, str(folder / "0"), *ends, v1.tables_initializer())
    yield numbered(folder, 0)
    shutil.copytree(FILES / "graphs/references/export", folder / "1")
    yield numbered(folder, 1)


def object_models(folder):
    for number, case in enumerate(saved_object_cases.CASES):
        saved_object_cases.write(tf, case, folder / str(number))
        yield numbered(folder, number)


def numbered(folder, number):
    """A model's last byte names the folder that has its variables."""
    return (folder / str(number) / "saved_model.pb").read_bytes() + b"%d" % number


def mutate_model(rng, data):
    """The graph is most of the file, and has targets of its own, so half the time it is spared."""
    mutate = mutation.message(SavedModel)
    with contextlib.suppress(DecodeError, IndexError):
        if rng.random() < 0.5:
            model = SavedModel.FromString(data[:-1])
            graph_def = model.meta_graphs[0].graph_def.SerializeToString()
            model.meta_graphs[0].ClearField("graph_def")
            model.ParseFromString(mutate(rng, model.SerializeToString()))
            model.meta_graphs[0].graph_def.ParseFromString(graph_def)
            return model.SerializeToString() + data[-1:]
    return mutate(rng, data[:-1]) + data[-1:]


def model_folder(data, folder):
    own = folder / (data[-1:].decode() if data[-1:].isdigit() else "0")
    own = own if own.exists() else folder / "0"
    put(own / "saved_model.pb", data[:-1])
    return str(own)


def load_objects(data, folder):
    """Tracing a call builds a function's body, but does not run it, which might never end."""
    model = tf.saved_model.load(model_folder(data, folder))
    for child in tf.train.TrackableView(model).descendants()[:50]:
        getattr(child, "concrete_functions", None)
    signatures = getattr(model, "signatures", None)
    for function in signatures.values() if hasattr(signatures, "values") else ():
        getattr(function, "graph", None)


def load_in_session(data, folder):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], model_folder(data, folder))
    load_objects(data, folder)


def inspect_file(data, folder):
    list(report.report(put(folder / "file", data)))


def inspected_files(folder):
    yield from single_files(folder)
    yield (FILES / "records/gzip.tfrecord").read_bytes()
    yield from itertools.chain(itertools.islice(graphs(folder), 1), meta_graphs(folder))


def mutate_inspected(rng, data):
    if data.endswith(table.MAGIC):
        return mutation.sorted_table(*[protos.SavedTensorSlices] * 2)(rng, data)
    if data.startswith(b"\x1f\x8b"):
        return mutation.gzipped(mutation.records(mutation.damaged))(rng, data)
    return mutation.message(v1.MetaGraphDef if b"variables" in data else v1.GraphDef)(rng, data)


def onnx_models(folder):
    return (make().SerializeToString() for make in test_mappings.MODELS.values())


BAD_CHECKPOINT = (errors.DataLossError, errors.NotFoundError, errors.UnimplementedError)
BAD_MODEL = (errors.OpError, ValueError)
TARGETS = {
    "bundle_index": Target(
        bundle("model.index"),
        checkpoint_reader("model.index"),
        BAD_CHECKPOINT,
        mutation.sorted_table(protos.BundleHeaderProto, protos.BundleEntryProto),
    ),
    "bundle_data": Target(bundle(SHARD), checkpoint_reader(SHARD), BAD_CHECKPOINT),
    "single_file": Target(
        single_files,
        checkpoint_reader("model"),
        BAD_CHECKPOINT,
        mutation.sorted_table(protos.SavedTensorSlices, protos.SavedTensorSlices),
    ),
    "snappy": Target(
        lambda _: [b"\x14\x0cabcd\x01\x04\x1e\x08\0\x0f\2\0\0\0"],
        lambda data, _: snappy.decompress(data),
        (ValueError,),
    ),
    "slice_spec": Target(
        lambda _: [b"4 5 0,2:-"],
        lambda data, _: slices.parse(data.decode("latin-1")),
        (ValueError,),
    ),
    "checkpoint_objects": Target(
        object_graphs, restore_objects, BAD_MODEL, mutation.message(protos.TrackableObjectGraph)
    ),
    "checkpoint_list": Target(
        checkpoint_lists,
        read_checkpoint_list,
        BAD_CHECKPOINT,
        mutation.message(protos.CheckpointState, as_text=True),
    ),
    "tensor": Target(
        tensor_protos, read_tensor, (errors.InvalidArgumentError,), mutation.message(TensorProto)
    ),
    "graph": Target(graphs, import_graph, BAD_MODEL, mutation.message(v1.GraphDef)),
    "graph_ops": Target(op_graphs, import_graph, BAD_MODEL, mutate_op_graph),
    "graph_text": Target(
        lambda folder: map(text_format.MessageToBytes, [small_graph()[0].as_graph_def()]),
        import_graph,
        BAD_MODEL,
    ),
    "meta_graph": Target(
        meta_graphs, import_meta_graph, BAD_MODEL, mutation.message(v1.MetaGraphDef)
    ),
    "session_model": Target(
        session_models, load_in_session, (*BAD_MODEL, RuntimeError), mutate_model
    ),
    "object_model": Target(
        object_models, load_objects, (*BAD_MODEL, AssertionError, RuntimeError), mutate_model
    ),
    "export_source": Target(
        session_models,
        lambda data, folder: sources.open_model(model_folder(data, folder)),
        BAD_MODEL,
        mutate_model,
    ),
    "inspect": Target(inspected_files, inspect_file, BAD_MODEL, mutate_inspected),
    "inspect_model": Target(
        object_models,
        lambda data, folder: list(report.report(model_folder(data, folder))),
        BAD_MODEL,
        mutate_model,
    ),
    "onnx": Target(
        onnx_models,
        lambda data, folder: tf.onnx.load(put(folder / "model.onnx", data)),
        (ValueError, NotImplementedError),
        mutation.message(onnx.ModelProto),
    ),
}
