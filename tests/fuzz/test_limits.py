"""A file past each limit in docs/limits.md is refused, and small files cannot ask for much."""

import gzip
import io
import os
import struct

import numpy as np
import pytest

import headrace as tf
from headrace._src.formats import growth, text_lines, varints
from headrace._src.formats.checkpoints import protos, single_file, stored, table
from headrace._src.formats.meta_graph import SavedModel
from headrace._src.ops.io import decoding
from headrace._src.saving.importing import library
from headrace._src.saving.objects import restored
from headrace._src.tf1.datasets import mnist
from tests import image_files
from tests.fuzz import extremes, mutation
from tests.fuzz.extremes import FLOAT, calls, constant, graph, node
from tests.fuzz.targets import TARGETS
from tests.onnx_import.models import model_of

pytestmark = pytest.mark.usefixtures("eager")


def tensor(shape, *values):
    return constant("c", shape, *values).attr["value"].tensor.SerializeToString()


def index(shards=1, **entries):
    header = protos.BundleHeaderProto(num_shards=shards).SerializeToString()
    values = {
        k.encode(): protos.BundleEntryProto(**x).SerializeToString() for k, x in entries.items()
    }
    return mutation.table_of({b"": header, **values})


def table_with_index(block, size=None):
    footer = (b"\0\0\0" + varints.encode(size or len(block))).ljust(40, b"\0") + table.MAGIC
    return block + b"\0" + mutation.framed([block + b"\0"])[-4:] + footer


def shared_keys(count, length):
    """Each key is the one before it, and a byte more."""
    rest = (varints.encode(length + n) + b"\1\0a" for n in range(count))
    return b"\0" + varints.encode(length) + b"\0" + b"a" * length + b"".join(rest) + bytes(4)


def with_lists(depth, position):
    model = SavedModel()
    nodes = model.meta_graphs.add().object_graph_def.nodes
    for n in range(depth):
        child = {"node_id": n + 1, "local_name": str(position)}
        nodes.add(user_object={"identifier": restored.LIST}, children=[child])
    nodes.add()
    return model.SerializeToString() + b"0"


def onnx_file(*arguments, **weights):
    return model_of(*arguments, **weights).SerializeToString()


SEQUENCE = "s = SplitToSequence (x) y = SequenceLength (s)"
POOL = "y, i = MaxPool <kernel_shape=[1025]> (x)"
GRID = f"float[{'1,' * 12}1] x, float[{'1,' * 12}11] g"
RANGE = "s = Range (a, b, c) y = ReduceSum (x, s)"
PAST = {
    "rank": ("tensor", lambda: tensor([1] * 65), "the limit is 64"),
    "tensor": ("tensor", lambda: tensor([2**38 + 1]), "limit of 1 TiB"),
    "padding": ("tensor", lambda: tensor([2**26 + 3], 1, 2), "lists only 2 elements"),
    "outputs": ("graph", lambda: extremes.splits(1, 65_537), r"not in \[0, 65536\]"),
    "deep calls": ("graph", lambda: calls(48, 1), "more than 48 deep"),
    "deep switches": ("graph", lambda: extremes.switches(100), "more than 48 deep"),
    "calls that multiply": ("graph", lambda: calls(40, 2), "more than 216,200 nodes"),
    "deep lists": ("object_model", lambda: with_lists(101, 0), "more than 100 deep"),
    "gaps": ("object_model", lambda: with_lists(1, 2**22 + 2), "more than 4,194,304 items"),
    "onnx calls that multiply": ("onnx", lambda: extremes.onnx_calls(40, 2), "too many nodes"),
    "onnx deep calls": ("onnx", lambda: extremes.onnx_calls(48, 1), "more than 48 deep"),
    "onnx deep bodies": (
        "onnx",
        lambda: extremes.onnx_calls(5, 1, extremes.onnx_branches(10)),
        "more than 48 deep",
    ),
    "onnx sparse": ("onnx", lambda: extremes.onnx_sparse(1, 2**27), "256 MiB and 64 times"),
    "onnx sequence": ("onnx", lambda: onnx_file("float[65537] x", SEQUENCE), "65,536 parts"),
    "onnx split": (
        "onnx",
        lambda: onnx_file("float[N] x", "y, z = Split <num_outputs=1000000000> (x)"),
        "it has 2 outputs",
    ),
    "onnx setting": ("onnx", lambda: onnx_file("float x", RANGE, a=0, b=2**30, c=1), "constant"),
    "onnx window": ("onnx", lambda: onnx_file("float[N,1,H] x", POOL, "y, i"), "1,024 places"),
    "onnx lrn": ("onnx", lambda: onnx_file("float[N,C] x", "y = LRN <size=1025> (x)"), "places"),
    "onnx grid": ("onnx", lambda: onnx_file(GRID, "y = GridSample (x, g)", opset=20), "places"),
    "block": ("bundle_index", lambda: table_with_index(b"", 2**31 + 1), "past the limit"),
    "keys": ("bundle_index", lambda: table_with_index(shared_keys(999, 5000)), "does not fit"),
    "shards": ("bundle_index", lambda: index(100_000), "the limit is 99999"),
    "slices": ("bundle_index", lambda: index(x={"slices": [{}] * 16_385}), "the limit is 16384"),
    "record": (
        "records",
        lambda: mutation.framed([struct.pack("<Q", 2**32 + 1)])[12:],
        "the limit is 4294967296",
    ),
    "idx that goes on": ("idx", lambda: extremes.idx(3, 5000), "too many values"),
    "groups": ("regex", lambda: b"(" * 101 + b")" * 101, "more than 100 deep"),
    "repeats": ("regex", lambda: b"a{1001}", "more than 1000 times"),
}


@pytest.mark.parametrize("name", PAST)
def test_a_file_past_a_limit_is_refused(name, tmp_path):
    kind, make, message = PAST[name]
    (tmp_path / "0").mkdir()
    with pytest.raises(TARGETS[kind].refusals, match=message):
        TARGETS[kind].read(make(), tmp_path)


@pytest.mark.parametrize(
    ("name", "size", "read", "message"),
    [
        ("a.meta", 2**31, tf.compat.v1.train.import_meta_graph, "only 2 GiB"),
        ("checkpoint", 2**26 + 1, lambda x: tf.train.latest_checkpoint(x.parent), "this long"),
    ],
)
def test_a_file_that_is_too_long_is_not_read(name, size, read, message, tmp_path):
    (path := tmp_path / name).touch()
    os.truncate(path, size)
    with tf.Graph().as_default(), pytest.raises(tf.errors.OpError, match=message):
        read(path)


def test_an_image_and_an_idx_array_past_their_limits():
    with pytest.raises(tf.errors.InvalidArgumentError, match="1 to 536870912 numbers"):
        tf.io.decode_png(image_files.png(np.zeros((1, 1, 1)), 0, 8, (2**15, 2**14 + 1)))
    header = gzip.compress(struct.pack(">4I", 0x803, 2**16, 2**16, 2))
    with pytest.raises(ValueError, match="limit of 4 GiB"):
        mnist.extract_images(io.BytesIO(header))


def repeated_constant():
    return calls(8, 2, constant("c", [2000], *range(2000)))


LOWERED = {
    "padded constants": (growth, "FREE_BYTES", "graph", lambda: extremes.padded_constants(9, 9999)),
    "an inlined constant": (growth, "FREE_BYTES", "graph", repeated_constant),
    "many outputs": (library, "FREE_EXPANSION", "graph", lambda: extremes.splits(3, 500)),
    "a line": (text_lines, "MAX_LINE_BYTES", "csv", lambda: b"a" * 200 + b"\n"),
    "a string": (
        decoding,
        "MAX_DECOMPRESSED_BYTES",
        "compressed",
        lambda: gzip.compress(bytes(200)),
    ),
}


@pytest.mark.parametrize("name", LOWERED)
def test_a_limit_that_is_costly_to_reach_holds_when_it_is_lowered(name, tmp_path, monkeypatch):
    module, limit, kind, make = LOWERED[name]
    TARGETS[kind].read(make(), tmp_path)
    monkeypatch.setattr(module, limit, 100)
    with pytest.raises(TARGETS[kind].refusals, match=r"limit of 100|64 times|expand to more"):
        TARGETS[kind].read(make(), tmp_path)


def test_constants_that_the_file_holds_or_that_are_one_value_are_not_limited(monkeypatch):
    monkeypatch.setattr(growth, "FREE_BYTES", 0)
    data = graph(constant("a", [2000], *range(2000)), constant("b", [2**30], 1))
    assert imported(data, "b:0").shape == [2**30]


def test_onnx_tensors_cannot_multiply_one_external_file(tmp_path, monkeypatch):
    monkeypatch.setattr(growth, "FREE_BYTES", 0)
    (tmp_path / "data").write_bytes(bytes(40_000))
    model, place = model_of("float x", "y = Add (x, w0)"), [{"key": "location", "value": "data"}]
    fields = {"dims": [10_000], "data_type": 1, "data_location": 1, "external_data": place}
    model.graph.initializer.add(name="w0", **fields)
    TARGETS["onnx"].read(model.SerializeToString(), tmp_path)
    for n in range(1, 200):
        model.graph.initializer.add(name=f"w{n}", **fields)
    with pytest.raises(ValueError, match="64 times"):
        TARGETS["onnx"].read(model.SerializeToString(), tmp_path)


def imported(data, name):
    with tf.Graph().as_default():
        return tf.import_graph_def(tf.compat.v1.GraphDef.FromString(data), None, [name])[0]


def test_nesting_up_to_the_limit_fits_pythons_stack():
    assert imported(calls(47, 1), "c").name == "import/c"
    model = tf.onnx.load(extremes.onnx_calls(3, 1, extremes.onnx_branches(11)))
    assert model(2.0)["y"].numpy() == -2


def test_importing_does_not_work_out_what_is_vast():
    assert imported(extremes.summed_constant(2**37), "sum:0").spec.value is None
    assert imported(extremes.reshaped(2**31), "y:0").shape.rank is None
    filled = extremes.fed("x"), constant("s", [2**31], 1), node("y", "Reshape", "x", "s", T=FLOAT)
    reshaped = imported(graph(*filled), "y:0")
    with tf.compat.v1.Session(graph=reshaped.graph) as session:
        with pytest.raises(tf.errors.InvalidArgumentError, match="too many"):
            session.run(reshaped, {"import/x:0": 1})


def test_a_chain_of_waits_does_not_give_each_op_all_those_before_it():
    ops = imported(extremes.waits(300), "c").graph.get_operations()
    assert 100 < max(len(op.control_inputs) for op in ops) < 150


def test_an_old_checkpoints_block_is_not_parsed_again_for_each_tensor(tmp_path, monkeypatch):
    path, parses, parse = str(tmp_path / "model"), [], table._parse
    single_file.write(path, [stored.Item(f"x{n}", np.array(n)) for n in range(50)])
    monkeypatch.setattr(table, "_parse", lambda block: parses.append(1) or parse(block))
    reader = tf.train.load_checkpoint(path)
    assert [reader.get_tensor(f"x{n}") for n in range(50)] == list(range(50))
    assert len(parses) <= 4
