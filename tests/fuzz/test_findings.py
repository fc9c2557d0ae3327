"""Inputs that once gave a stray or endless error, or never finished."""

import gzip
import io
import json
import struct
import zipfile

import numpy as np
import pytest

import headrace as tf
from headrace._src.cli import sources
from headrace._src.core.tracebacks import is_accident
from headrace._src.data import stored
from headrace._src.data.chunks import Chunk, Loose
from headrace._src.formats import serving_apis as apis
from headrace._src.formats.checkpoints.protos import TrackableObjectGraph
from headrace._src.formats.framework import TensorProto
from headrace._src.formats.meta_graph import SavedModel
from headrace._src.formats.tensors import shape_proto
from headrace._src.ops.imported.ragged_variants import RaggedParts
from headrace._src.saving.checkpoints import warm_starts
from tests import saved_object_cases
from tests.fuzz import extremes, judging, mutation, side_files
from tests.fuzz.targets import TARGETS
from tests.onnx_import.models import model_of

pytestmark = pytest.mark.usefixtures("eager")
LONG = "a" * 100_000
DIGITS = b"1" * 100_000


def with_index(**changes):
    return lambda seed: json.dumps(json.loads(seed) | changes).encode()


def with_meta_graph(**fields):
    def change(seed):
        model = SavedModel.FromString(seed[:-1])
        model.meta_graphs[0].MergeFrom(tf.compat.v1.MetaGraphDef(**fields))
        return model.SerializeToString() + seed[-1:]

    return change


def with_false_signature(seed):
    model = SavedModel.FromString(seed[:-1])
    for node in model.meta_graphs[0].object_graph_def.nodes:
        if node.HasField("function"):
            node.function.function_spec.input_signature.bool_value = True
    return model.SerializeToString() + seed[-1:]


def warmup_of(shape, *values):
    inputs = {"x": extremes.constant("x", shape, *values).attr["value"].tensor}
    log = apis.PredictionLog(predict_log={"request": {"inputs": inputs}})
    return mutation.framed([log.SerializeToString()])


def with_table_key(key):
    def change(seed):
        graph = TrackableObjectGraph.FromString(seed)
        (table,) = (x for node in graph.nodes for x in node.attributes if x.name == "table")
        table.checkpoint_key = key
        return graph.SerializeToString()

    return change


def with_variant(value):
    """It takes the place of each variant of its own class."""

    def change(seed):
        chunk = stored.loads(mutation.unframed(seed)[0])
        for column in chunk.columns:
            for at, old in np.ndenumerate(column):
                column[at] = value if type(old) is type(value) else old
        return mutation.framed([stored.dumps(chunk)])

    return change


def with_worker(**changes):
    def change(seed):
        state = stored.loads(stored.loads(seed)[0, 1])
        return side_files.workers_file(stored.dumps(state | changes))

    return change


def npy(header):
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header


def zipped(content):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("x.npy", content)
    return file.getvalue()


def status_with(**changes):
    return json.dumps(side_files.STATUS | changes).encode()


VAST = TensorProto(dtype=1, tensor_shape=shape_proto([2**31])).SerializeToString()
VAST_WEBP = b"RIFF\x16\0\0\0WEBPVP8L\x0a\0\0\0\x2f\xff\xff\xff\x0f" + bytes(5)
LONG_NAME_INDEX = mutation.table_of({b"": b"\x08\1", LONG.encode(): b"\x08\x63"})
LOST_OUTPUT = with_meta_graph(signature_def={"a": {"outputs": {"y": {"name": "gone:0"}}}})
INIT_KEY = "__saved_model_init_op"
REFUSED = [
    ("dataset_index", b"[" * 5000, "dataset.json is damaged"),
    ("dataset_index", b"{}", "dataset.json is damaged"),
    ("dataset_index", with_index(count=0.5), "dataset.json is damaged"),
    ("dataset_index", with_index(elements="../a"), "dataset.json is damaged"),
    ("dataset_index", with_index(spec="ff"), "dataset.json is not a whole"),
    ("dataset_index", with_index(spec=""), "dataset.json is damaged"),
    ("dataset_chunks", mutation.framed([stored.dumps(Chunk([np.ones(0)] * 5))]), "another type"),
    ("session_model", LOST_OUTPUT, "saved_model.pb has a bad graph"),
    (
        "session_model",
        with_meta_graph(signature_def={INIT_KEY: {"outputs": {INIT_KEY: {"name": "gone"}}}}),
        "has a bad initializer: 'gone' is not there",
    ),
    ("session_model", with_meta_graph(saver_def={"filename_tensor_name": "x"}), "not a tensor"),
    (
        "export_source",
        with_meta_graph(collection_def={"saved_model_main_op": {}}),
        "must have one saved_model_main_op",
    ),
    ("session_model", with_meta_graph(saver_def={"restore_op_name": "x:8"}), "not an output"),
    ("session_model", with_meta_graph(meta_info_def={"tags": [LONG]}), "no MetaGraph with"),
    (
        "export_source",
        with_meta_graph(signature_def={"a": {"outputs": {"y": {"name": LONG}}}}),
        "has no tensor 'aaa",
    ),
    (
        "session_model",
        with_meta_graph(collection_def={"unbound_inputs": {"bytes_list": {"value": [b"\xff"]}}}),
        "has an unbound input",
    ),
    ("inspect_model", LOST_OUTPUT, "In a signature, 'gone:0' is not there"),
    ("graph", extremes.graph(extremes.node("a", "NoOp", LONG)), "there is no node"),
    ("onnx", model_of("float[2] x", "y = MatMul (, x)").SerializeToString(), "A is left out"),
    (
        "onnx",
        model_of("float[2] x", "y = DepthToSpace <blocksize = 2> (x)").SerializeToString(),
        r"its inputs of shapes \(2,\), are not what ONNX requires",
    ),
    ("onnx_external", lambda seed: seed.replace(b"\x12\x014", b"\x12\x01\xff"), "not UTF-8"),
    ("checkpoint_objects", with_table_key("more"), "A MutableHashTable has the tensors"),
    ("object_model", with_false_signature, "not of the kind"),
    ("idx", gzip.compress(struct.pack(">2IB", 0x801, 1, 10)), "only 10 classes"),
    ("images", VAST_WEBP, "cannot decode the WebP"),
    ("dataset_chunks", with_variant(RaggedParts([], np.int32(1)[...])), "does not fit its type"),
    ("dataset_chunks", with_variant(np.ones(1)), "expected a sparse tensor of int32"),
    ("bundle_index", LONG_NAME_INDEX, "is not supported"),
    ("jpeg", b"\xff\xd8\xff\xc0\0\7\x08\0\1\0\1", "it is truncated"),
    ("warmup", warmup_of([-1]), "not a valid tensor"),
    ("warmup", warmup_of([2**36], 1), "bytes that it lacks"),
    ("strings", DIGITS + b"xx", "cannot convert"),
    ("strings", DIGITS + b"1", "cannot convert"),
    ("hparams", b"a=" + b" " * 1_000_000 + b"[", "Expected name=value"),
    ("slice_spec", DIGITS + b" -", "a slice is written as"),
    ("tf_config", b"[" * 100_000, "too deep"),
    ("csv_inference", f"{LONG},{LONG}\n1,2\n".encode(), "column 2"),
    ("server_config", b'model_config_list { config { name: "%b" } }' % DIGITS[:9999], "absolute"),
    *((kind, f"{LONG}[".encode(), "aaa") for kind in ("device_name", "einsum")),
    ("einsum", b"abc," * 60 + b"!", "not an einsum equation"),
    ("regex", b"a" * 3000 + b"[", "is not valid"),
    ("workers_file", stored.dumps(np.empty((2**31, 0), object)), "model.workers is damaged"),
    ("workers_file", with_worker(session=1), "model.workers is damaged"),
    ("workers_file", with_worker(session={"a": True}), "model.workers is damaged"),
    ("workers_file", with_worker(hooks=[["a", ["1", 2]]]), "model.workers is damaged"),
    ("projector_config", LONG.encode(), "pbtxt is damaged"),
    ("samples", npy(b"{'shape': ("), "not an .npy or .npz file"),
    ("samples", zipped(b"text"), "not an .npy or .npz file"),
    ("samples", zipped(b"").replace(b"\x14\0\0\0\0\0", b"\x14\0\0\0\x63\0"), "not an .npy"),
    (
        "samples",
        npy(b"{'descr': '<f4', 'fortran_order': False, 'shape': (%d,)}" % 2**58),
        "declares an array too large",
    ),
    ("labelled_csv", b"1,1\n\xe9,1\n", "iris.csv is not UTF-8 text, at offset 4"),
    ("labelled_csv", b"1,1\n\n1,99999999999\n", "line 3: '99999999999' is not a valid int32"),
    ("labelled_csv", b"1,1\n1;2\n", "line 2: commas must separate"),
    ("labelled_csv", b"1,1\n" + DIGITS * 2, "line 2: field larger"),
    ("served_table", b"a,1\n,\n \n,,\nb;2\n", r"line 5 has 1 fields.* comma between: \['b;2'"),
    ("vocabulary", b"a;1", "but has 1: 'a;1'"),
    ("task_status", b'{"task": "a"}', "No task answers"),
    ("task_status", status_with(config="/w=="), "No task answers"),
    ("task_status", b"[" * 5000, "No task answers"),
    ("server_reply", b"<html>\0", "not as a model server does"),
    ("server_reply", b'{"results": [1]}\2', "not as a model server does"),
    ("json_example", b'{"features": 1}', "features field: a value is of the wrong kind"),
    ("json_example", DIGITS, "too long a number"),
    ("json_example", b"[" * 5000, "too deep"),
    ("tensor", VAST, "lists at most one element"),
    ("hparams_json", b"", "are not JSON"),
    ("hparams_json", b"1.5", "must be a JSON object"),
    ("hparams_json", b"[" * 100_000, "too deep"),
    ("hparams_json", b'{"b": [%b]}' % DIGITS[:400], "too large for a float"),
    ("hparams_proto", b"\n\3\n\1a", "a has no value"),
]


@pytest.mark.parametrize(("kind", "data", "message"), REFUSED, ids=[x[0] for x in REFUSED])
def test_it_is_refused_briefly(kind, data, message, tmp_path):
    target = TARGETS[kind]
    seed = next(iter(target.seeds(tmp_path)))
    with pytest.raises(target.refusals, match=message) as caught:
        target.read(data(seed) if callable(data) else data, tmp_path)
    assert len(str(caught.value)) < judging.LONGEST_MESSAGE


def test_a_worker_passes_over_a_saved_value_that_is_no_iterators(tmp_path, caplog):
    hook, _ = side_files.worker()
    state = stored.loads(hook._save())
    hook._private.restore(dict.fromkeys(state["session"], np.zeros(3)))
    assert "It was not an iterator then" in caplog.text
    assert stored.dumps(state) == hook._save()


@pytest.mark.parametrize("saved", [b"\xef\xbb\xbfa\r\nb\r\n\r\n", b"a\rb"])
def test_every_reader_of_a_vocabulary_finds_the_same_words(saved, tmp_path):
    path = judging.put(tmp_path / "words", saved)
    column = tf.feature_column.categorical_column_with_vocabulary_file("word", path)
    assert column.vocabulary_size == 2
    assert warm_starts._words(path, -1) == [b"a", b"b"]


def test_a_warm_starts_size_may_count_empty_lines_at_the_end(tmp_path):
    (tmp_path / "words").write_bytes(b"a\r\nb\r\n\r\n")
    assert warm_starts._words(tmp_path / "words", 3) == [b"a", b"b", b""]
    with pytest.raises(ValueError, match="has 3 words, and not 4"):
        warm_starts._words(tmp_path / "words", 4)


def test_a_main_op_that_is_not_one_op_is_a_runtime_error(tmp_path):
    meta = {"meta_info_def": {"tags": ["serve"]}, "collection_def": {"saved_model_main_op": {}}}
    (tmp_path / "saved_model.pb").write_bytes(SavedModel(meta_graphs=[meta]).SerializeToString())
    with pytest.raises(RuntimeError, match="must have one saved_model_main_op"):
        tf.compat.v1.saved_model.load(tf.compat.v1.Session(), ["serve"], str(tmp_path))
    with pytest.raises(RuntimeError, match="must have one saved_model_main_op"):
        tf.saved_model.load(str(tmp_path))


def test_a_tables_initializer_that_wants_an_argument(tmp_path):
    saved_object_cases.write(tf, "tables", tmp_path)
    model = SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    for name, function in model.meta_graphs[0].object_graph_def.concrete_functions.items():
        if "initialize" in name:
            arguments = function.canonicalized_input_signature.tuple_value.values[0]
            arguments.tuple_value.values.add(tensor_spec_value={"dtype": 1})
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(tf.errors.DataLossError, match="has a bad initializer"):
        tf.saved_model.load(str(tmp_path))


def test_a_tables_restore_function_that_takes_other_tensors(tmp_path):
    saved_object_cases.write(tf, "tables", tmp_path)
    model = SavedModel.FromString((tmp_path / "saved_model.pb").read_bytes())
    for node in model.meta_graphs[0].object_graph_def.nodes:
        for functions in node.saveable_objects.values():
            functions.restore_function = functions.save_function
    (tmp_path / "saved_model.pb").write_bytes(model.SerializeToString())
    with pytest.raises(tf.errors.DataLossError, match="restore function takes"):
        tf.saved_model.load(str(tmp_path))


def test_an_op_that_cannot_run_may_have_a_long_type():
    graph = tf.compat.v1.GraphDef(node=[{"name": "x", "op": LONG}])
    with tf.Graph().as_default(), pytest.raises(tf.errors.UnimplementedError) as caught:
        tf.compat.v1.Session().run(tf.import_graph_def(graph, return_elements=["x"]))
    assert len(str(caught.value)) < judging.LONGEST_MESSAGE


def test_an_integer_may_have_any_number_of_leading_zeros():
    texts = ["-" + "0" * 5000 + "12", "0" * 5000]
    assert tf.strings.to_number(texts, tf.int32).numpy().tolist() == [-12, 0]


@pytest.mark.parametrize(
    "value",
    [
        Chunk([[1, 2]]),
        Loose(np.array([b"a"], object)),
        RaggedParts(True, np.ones(1)),
        RaggedParts([np.ones(2)], np.ones(1)),
    ],
)
def test_stored_elements_must_have_their_own_structure(value):
    with pytest.raises(tf.errors.DataLossError, match="damaged"):
        stored.loads(stored.dumps(value))


def test_a_node_whose_type_is_the_invalid_one_fails_only_when_it_runs():
    empty = extremes.node("x", "Empty", "shape", dtype=0)
    data = extremes.graph(
        extremes.constant("shape", [0]), empty, extremes.node("y", "Neg", "x", T=1)
    )
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data), name="")
        with pytest.raises(tf.errors.InvalidArgumentError, match="names no dtype"):
            session.run("x:0")


@pytest.mark.parametrize(
    ("op_type", "inputs", "attrs", "message"),
    [
        ("CTCBeamSearchDecoder", "xn", {"beam_width": 1, "top_paths": 0}, "must be from 1 to 1"),
        ("Const", "", {"dtype": 2, "value": np.int8([1])}, "not of its dtype, float64"),
        ("RaggedTensorToSparse", "x", {"RAGGED_RANK": 0, "T": 1}, "at least one row partition"),
    ],
)
def test_a_node_that_makes_no_sense_says_why_when_it_runs(op_type, inputs, attrs, message):
    fed = extremes.fed("x"), extremes.fed("n", extremes.INT)
    data = extremes.graph(*fed, extremes.node("y", op_type, *inputs, **attrs))
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data), name="")
        with pytest.raises(tf.errors.InvalidArgumentError, match=message):
            session.run("y:0", {"x:0": 0, "n:0": 0})


def test_an_error_that_python_raises_is_told_from_one_that_is_worded():
    with pytest.raises(ValueError) as pythons:
        _, _ = [1]
    with pytest.raises(ValueError) as ours:
        with tf.Graph().as_default():
            tf.matmul([[1, 2]], [[1, 2]])
    assert is_accident(pythons.value) and not is_accident(ours.value)


@pytest.mark.parametrize("change", [{"mapper": [0, True]}, {"input": {"most": -1}}])
def test_a_state_that_would_take_no_elements_for_ever(change):
    reader = iter(tf.data.Dataset.range(9).shuffle(3).map(tf.negative))._tensor.value.item()
    state = stored.loads(reader.save())
    state["cursor"] |= change | {"input": state["cursor"]["input"] | change.get("input", {})}
    with pytest.raises(tf.errors.InvalidArgumentError, match="another form"):
        reader.restore(stored.dumps(state))


def test_a_stored_shape_is_made_of_integers():
    outline = json.dumps(["strings", [["list"], 2**62]]).encode()
    with pytest.raises(tf.errors.DataLossError):
        stored.loads(stored.dumps(None)[:16] + struct.pack("<Q", len(outline)) + outline)


def test_a_long_tag_that_is_merged_twice():
    summary = tf.compat.v1.Summary(value=[{"tag": LONG}]).SerializeToString()
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"Duplicate tag a{200}\b"):
        tf.raw_ops.MergeSummary(inputs=[summary, summary])


def test_a_stored_bool_is_0_or_1():
    assert stored.loads(stored.dumps(np.array([True]))[:-1] + b"\7").tobytes() == b"\1"


@pytest.mark.parametrize(
    "change",
    [
        {"position": "3"},
        {"position": -(2**31)},
        {"ready": [5]},
        {"ready": [Chunk([np.ones(2, np.int8)])]},
    ],
)
def test_an_iterators_state_that_makes_no_sense(change):
    iterator = iter(tf.data.Dataset.range(9))
    ((name, saved),) = iterator._serialize_to_tensors().items()
    state = stored.loads(saved.numpy())
    state["cursor"] |= change
    with pytest.raises(tf.errors.OpError, match=r"another form|state, which is damaged"):
        iterator._restore_from_tensors({name: tf.constant(stored.dumps(state))})
        next(iterator)


def test_a_script_too_deep_for_python_is_reported(tmp_path, capsys):
    assert TARGETS["check_script"].read(b"-" * 100_000 + b"1", tmp_path) == 2
    assert "nested too deeply" in capsys.readouterr().out


def test_a_variable_that_is_assigned_its_own_attributes_has_few_meanings():
    lines = ["import tensorflow as x", *(f"x = x.a{n}" for n in range(60))]
    meanings = sources.Source("\n".join(lines).encode()).bindings["x"]
    assert ("tensorflow",) in meanings and len(meanings) == 64
