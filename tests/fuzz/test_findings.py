"""Inputs that once gave a stray or endless error, or never finished."""

import gzip
import json
import struct

import numpy as np
import pytest

import headrace as tf
from headrace._src.cli import sources
from headrace._src.data import stored
from headrace._src.data.chunks import Chunk, Loose
from headrace._src.formats import serving_apis as apis
from headrace._src.formats.meta_graph import SavedModel
from headrace._src.ops.imported.ragged_variants import RaggedParts
from tests.fuzz import extremes, judging, mutation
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


LOST_OUTPUT = with_meta_graph(signature_def={"a": {"outputs": {"y": {"name": "gone:0"}}}})
INIT_KEY = "__saved_model_init_op"
REFUSED = [
    ("dataset_index", b"[" * 5000, "dataset.json is damaged"),
    ("dataset_index", b"{}", "dataset.json is damaged"),
    ("dataset_index", with_index(count=0.5), "dataset.json is damaged"),
    ("dataset_index", with_index(elements="../a"), "dataset.json is damaged"),
    ("dataset_index", with_index(spec="ff"), "dataset.json is not a whole"),
    ("dataset_index", with_index(spec=""), "dataset.json is damaged"),
    ("dataset_chunks", mutation.framed([stored.dumps(Chunk([np.ones(0)] * 4))]), "another type"),
    ("session_model", LOST_OUTPUT, "saved_model.pb has a bad graph"),
    (
        "session_model",
        with_meta_graph(signature_def={INIT_KEY: {"outputs": {INIT_KEY: {"name": "gone"}}}}),
        "has a bad initializer: 'gone' is not there",
    ),
    ("session_model", with_meta_graph(saver_def={"filename_tensor_name": "x"}), "not a tensor"),
    ("inspect_model", LOST_OUTPUT, "In a signature, 'gone:0' is not there"),
    ("graph", extremes.graph(extremes.node("a", "NoOp", LONG)), "there is no node"),
    ("onnx", model_of("float[2] x", "y = MatMul (, x)").SerializeToString(), "A is left out"),
    ("object_model", with_false_signature, "not of the kind"),
    ("idx", gzip.compress(struct.pack(">2IB", 0x801, 1, 10)), "only 10 classes"),
    ("jpeg", b"\xff\xd8\xff\xc0\0\7\x08\0\1\0\1", "it is truncated"),
    ("warmup", warmup_of([-1]), "not a valid tensor"),
    ("warmup", warmup_of([2**36], 1), "bytes that it lacks"),
    ("strings", DIGITS + b"xx", "cannot convert"),
    ("strings", DIGITS + b"1", "cannot convert"),
    ("hparams", b"a=" + b" " * 1_000_000 + b"[", "Expected name=value"),
    ("slice_spec", DIGITS + b" -", "a slice is written as"),
    ("tf_config", b"[" * 5000, "too deep"),
    ("csv_inference", f"{LONG},{LONG}\n1,2\n".encode(), "column 2"),
    ("server_config", b'model_config_list { config { name: "%b" } }' % DIGITS[:9999], "absolute"),
    *((kind, f"{LONG}[".encode(), "aaa") for kind in ("device_name", "einsum")),
    ("einsum", b"abc," * 60 + b"!", "not an einsum equation"),
    ("regex", b"a" * 3000 + b"[", "is not valid"),
]


@pytest.mark.parametrize(("kind", "data", "message"), REFUSED, ids=[x[0] for x in REFUSED])
def test_it_is_refused_briefly(kind, data, message, tmp_path):
    target = TARGETS[kind]
    seed = next(iter(target.seeds(tmp_path)))
    with pytest.raises(target.refusals, match=message) as caught:
        target.read(data(seed) if callable(data) else data, tmp_path)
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


@pytest.mark.parametrize("change", [{"mapper": [0, True]}, {"input": {"most": -1}}])
def test_a_state_that_would_take_no_elements_for_ever(change):
    reader = iter(tf.data.Dataset.range(9).shuffle(3).map(tf.negative))._tensor.value.item()
    state = stored.loads(reader.save())
    state["cursor"] |= change | {"input": state["cursor"]["input"] | change.get("input", {})}
    with pytest.raises(tf.errors.InvalidArgumentError, match="another form"):
        reader.restore(stored.dumps(state))


def test_a_stored_bool_is_0_or_1():
    assert stored.loads(stored.dumps(np.array([True]))[:-1] + b"\7").tobytes() == b"\1"


@pytest.mark.parametrize(
    "change", [{"position": "3"}, {"ready": [5]}, {"ready": [Chunk([np.ones(2, np.int8)])]}]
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
