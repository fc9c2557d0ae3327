"""Checkpoint files: those that TensorFlow wrote, the ops, and what is said of damaged ones."""

import io
import os
import random
import re
import shutil
import tracemalloc

import numpy as np
import pytest

import headrace as tf
from headrace._src.core import confinement
from headrace._src.formats import crc32c, varints
from headrace._src.formats.checkpoints import bundle_index, locations, snappy, table
from headrace._src.formats.checkpoints.protos import TrackableObjectGraph
from headrace._src.graph.building import apply
from headrace._src.ops.checkpoints import files as ops
from headrace._src.saving.checkpoints.object_graph import GRAPH_KEY
from tests.files import make_checkpoints as kinds
from tests.processes import ROOT

pytestmark = pytest.mark.usefixtures("eager")

TENSORFLOWS = ROOT / "tests" / "files" / "checkpoints"
PATHS = {
    "by_name": "model-7",
    "old": "model-7",
    "old_sliced": "m-?????-of-00002",
    "sliced": "model",
    "objects": "ckpt-2",
}


@pytest.fixture
def prefix(tmp_path):
    return str(tmp_path / "model")


def save(prefix, specs=None, **values):
    tf.raw_ops.SaveV2(
        prefix=prefix,
        tensor_names=list(values),
        shape_and_slices=specs or [""] * len(values),
        tensors=list(values.values()),
    )


def everything(path):
    with locations.open_reader(str(path)) as reader:
        return {name: reader.read(name).tolist() for name in reader.tensors}


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_reading_what_tensorflow_wrote(kind):
    kinds.check(tf, TENSORFLOWS, kind)


@pytest.mark.parametrize("kind", kinds.KINDS)
def test_writing_the_files_that_tensorflow_does(kind, tmp_path):
    kinds.write(tf, tmp_path, kind)
    kinds.check(tf, tmp_path, kind)
    assert sorted(os.listdir(tmp_path / kind)) == sorted(os.listdir(TENSORFLOWS / kind))


def test_the_bytes_and_the_object_graph_are_tensorflows(tmp_path):
    for kind in ("by_name", "objects"):
        kinds.write(tf, tmp_path, kind)
    both = (tmp_path, TENSORFLOWS)
    ours, theirs = (bundle_index.read(f"{root}/by_name/model-7") for root in both)
    assert ours == theirs
    ours, theirs = (tf.train.load_variable(root / "objects", GRAPH_KEY) for root in both)
    assert TrackableObjectGraph.FromString(ours) == TrackableObjectGraph.FromString(theirs)


def test_a_reader(prefix):
    save(prefix, b=np.zeros((2, 3), np.int64), a=b"text")
    reader = tf.compat.v1.train.NewCheckpointReader(prefix)
    assert reader.debug_string() == b"a (DT_STRING) []\nb (DT_INT64) [2,3]\n"
    assert reader.get_variable_to_dtype_map() == {"a": tf.string, "b": tf.int64}
    assert (reader.has_tensor(b"a"), reader.has_tensor("c")) == (True, False)
    assert reader.get_tensor("a") == b"text"
    with pytest.raises(tf.errors.NotFoundError, match="Key c not found in checkpoint"):
        reader.get_tensor("c")
    with pytest.raises(tf.errors.NotFoundError):
        tf.train.load_checkpoint(f"{prefix}-absent")


def test_an_index_of_several_blocks(prefix):
    values = {f"{number:03}" + "x" * 2000: np.int32(number) for number in range(300)}
    save(prefix, **values)
    assert everything(prefix) == values
    tf.raw_ops.Save(filename=f"{prefix}-old", tensor_names=list(values), data=[*values.values()])
    assert tf.train.load_variable(f"{prefix}-old", max(values)) == 299


def test_large_tensors_in_any_layout(prefix):
    large = np.random.default_rng(0).random((700, 500))
    save(prefix, flipped=tf.transpose(large), filled=tf.constant(2, shape=[3, 2]))
    assert everything(prefix) == {"flipped": large.T.tolist(), "filled": [[2, 2]] * 3}


@pytest.mark.parametrize(
    ("names", "specs"),
    [
        (["a", "a"], ["", ""]),
        (["a", ""], ["", ""]),
        (["a", "a"], ["4 0,2", "4 1,2"]),
        (["a", "a"], ["4 0,2", "5 2,2"]),
        (["a", "b"], ["4 3,2", ""]),
        (["a", "b"], ["4 0,3", ""]),
        (["a", "b"], ["4 4 0,2", ""]),
        (["a", "b"], ["nonsense", ""]),
        (["a"], [""]),
    ],
)
def test_what_cannot_be_saved(prefix, tmp_path, names, specs):
    with pytest.raises(tf.errors.InvalidArgumentError):
        apply(ops.SAVE_V2, prefix, names, specs, [[1, 2], [3, 4]])
    assert os.listdir(tmp_path) == []


def test_merging(prefix, tmp_path):
    a, b, absent = (f"{prefix}_temp/{name}" for name in "abc")
    save(a, x=1)
    save(b, x=2)
    with pytest.raises(tf.errors.InvalidArgumentError, match="more than one"):
        apply(ops.MERGE, [a, b], prefix)
    with pytest.raises(tf.errors.NotFoundError):
        apply(ops.MERGE, [a, absent], prefix)
    save(b, y=2)
    apply(ops.MERGE, [a, absent, b], prefix, allow_missing_files=True)
    assert (everything(prefix), len(os.listdir(tmp_path))) == ({"x": 1, "y": 2}, 3)
    save(prefix, z=3)
    apply(ops.MERGE, [prefix], f"{tmp_path}/./model")
    assert (everything(prefix), len(os.listdir(tmp_path))) == ({"z": 3}, 2)


def test_confined_ops_stay_at_the_path_that_is_granted(prefix, tmp_path):
    other = str(tmp_path / "other")
    save(other, x=1)
    escapes = [
        (ops.SAVE_V2, other, ["x"], [""], [2]),
        (ops.SAVE_SLICES, other, ["x"], [""], [2]),
        (ops.SAVE, other, ["x"], [2]),
        (ops.MERGE, [other], prefix),
        (ops.MERGE, [f"{prefix}_temp/part"], other),
    ]
    with confinement.granting([prefix]):
        apply(ops.SAVE_V2, f"{prefix}_temp/part", ["x"], [""], [3], confined=True)
        for escape in escapes:
            with pytest.raises(tf.errors.PermissionDeniedError):
                apply(*escape, confined=True)
        apply(ops.MERGE, [f"{prefix}_temp/part"], prefix, confined=True)
    assert (everything(other), everything(prefix)) == ({"x": 1}, {"x": 3})


# Snappy


def test_each_kind_of_snappy_element():
    literal = bytes(range(256)) * 2
    elements = [
        (b"\x08abc", b"abc"),
        (b"\x0d\x02", b"bcbcbcb"),
        (b"\xf4\xff\x01" + literal, literal),
        (b"\x21\x01", literal[255:259]),
        (b"\x0a\x0e\x02", b"abc"),
        (b"\x07\x03\0\0\0", b"ab"),
    ]
    stream, expected = (b"".join(column) for column in zip(*elements, strict=True))
    assert snappy.decompress(varints.encode(len(expected)) + stream) == expected


@pytest.mark.parametrize(
    "stream", [b"", b"\x02\x00a", b"\x01\x04ab", b"\x04\x01\x01", b"\x02\x04a", b"\xff\xff\x7f\0a"]
)
def test_bad_snappy_streams(stream):
    with pytest.raises(ValueError):
        snappy.decompress(stream)


def test_a_compressed_index(prefix, monkeypatch):
    def write_compressed(block, file, offset):
        plain = io.BytesIO()
        write_plain(block, plain, 0)
        data = plain.getvalue()[:-5]
        data = varints.encode(len(data)) + b"\xfc" + (len(data) - 1).to_bytes(4, "little") + data
        file.write(data + b"\1" + crc32c.masked(data + b"\1").to_bytes(4, "little"))
        return varints.encode(offset) + varints.encode(len(data)), offset + len(data) + 5

    write_plain = table._Block.write
    monkeypatch.setattr(table._Block, "write", write_compressed)
    save(prefix, a=1, b=[2.0])
    assert everything(prefix) == {"a": 1, "b": [2.0]}


# Damage


def damaged(data, generator):
    data, at = bytearray(data), generator.randrange(len(data))
    match generator.randrange(4):
        case 0:
            del data[at:]
        case 1:
            data[at] ^= 1 << generator.randrange(8)
        case 2:
            data[at : at + 8] = generator.choice([b"\xff" * 8, b"\0" * 8, generator.randbytes(8)])
        case 3:
            del data[at : at + generator.randrange(1, 9)]
    return data


def damaged_copies(kind, folder, seed):
    """Yields the path of each file in turn, while it is damaged."""
    shutil.copytree(TENSORFLOWS / kind, folder)
    generator = random.Random(seed)
    for path in sorted(set(folder.iterdir()) - {folder / "checkpoint"}):
        original = path.read_bytes()
        for _ in range(40):
            path.write_bytes(damaged(original, generator))
            yield path
        path.write_bytes(original)


@pytest.mark.parametrize("kind", PATHS)
def test_damage_is_reported_with_its_file_and_offset_or_is_harmless(kind, tmp_path):
    expected, harmless = everything(TENSORFLOWS / kind / PATHS[kind]), []
    for path in damaged_copies(kind, tmp_path / kind, seed=1):
        try:
            harmless.append(everything(path.with_name(PATHS[kind])) == expected)
        except tf.errors.DataLossError as error:
            assert re.match(rf"{re.escape(str(path))} is damaged at offset \d+: ", error.message)
    assert all(harmless) and len(harmless) < 20


class AnyChecksum:
    def __ne__(self, other):
        return False


@pytest.mark.parametrize("kind", PATHS)
def test_nonsense_behind_good_checksums_gives_only_our_errors(kind, tmp_path, monkeypatch):
    monkeypatch.setattr(crc32c, "mask", lambda crc: AnyChecksum())
    failures = 0
    for path in damaged_copies(kind, tmp_path / kind, seed=2):
        try:
            everything(path.with_name(PATHS[kind]))
            if kind == "objects":
                kinds.model(tf, 0)[0].restore(path.with_name(PATHS[kind])).expect_partial()
        except tf.errors.OpError:
            failures += 1
    assert failures > 10


def edit_index(prefix, edit):
    index = bundle_index.read(prefix)
    edit(index.entries)
    with open(f"{prefix}.index", "wb") as file:
        bundle_index.write(file, index.shard_count, index.entries)


def resized(key, rows, size=None):
    def edit(entries):
        entries[key].shape.dim[0].size = rows
        entries[key].size = size or entries[key].size

    return edit


LIES = {
    "a shape that its size does not hold": resized(b"numbers", 2**30),
    "a size that the file does not hold": resized(b"numbers", 2**30, 2**32),
    "more strings than bytes": resized(b"strings", 2**30),
    "more than its slices cover": resized(b"parts", 2**30),
    "past the limit": resized(b"numbers", 2**62),
    "an unknown size": resized(b"numbers", -1),
    "a negative offset": lambda entries: setattr(entries[b"numbers"], "offset", -4),
    "a shard that is not there": lambda entries: setattr(entries[b"numbers"], "shard_id", 1),
    "a slice twice": lambda entries: entries[b"parts"].slices.append(entries[b"parts"].slices[0]),
    "a slice with no entry": lambda entries: entries.pop(min(entries)),
}


@pytest.mark.parametrize("lie", LIES)
def test_an_index_that_lies_is_refused_before_memory_is_taken(prefix, lie):
    names, specs = ["numbers", "strings", "parts", "parts"], ["", "", "2 0,1", "2 1,1"]
    apply(ops.SAVE_V2, prefix, names, specs, [[1], [b"a"], [2], [3]])
    edit_index(prefix, LIES[lie])
    tracemalloc.start()
    try:
        with pytest.raises(tf.errors.DataLossError, match="offset"):
            everything(prefix)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_dtype_that_we_lack_spoils_only_its_own_tensor(prefix):
    save(prefix, plain=1, quantized=np.int8(-3), iterator=1)

    def edit(entries):
        entries[b"quantized"].dtype, entries[b"iterator"].dtype = 11, 21

    edit_index(prefix, edit)
    reader = tf.train.load_checkpoint(prefix)
    assert (reader.get_tensor("plain"), reader.get_tensor("quantized")) == (1, -3)
    with pytest.raises(tf.errors.UnimplementedError, match="variant"):
        reader.get_tensor("iterator")


@pytest.mark.parametrize(
    ("content", "offset"),
    [(b"", 0), (b'model_checkpoint_path: "a"\nall_model_checkpoint_paths: "a', 27), (b"m\xff", 1)],
)
def test_a_damaged_list_of_checkpoints(tmp_path, content, offset):
    (tmp_path / "checkpoint").write_bytes(content)
    with pytest.raises(tf.errors.DataLossError, match=f"checkpoint is damaged at offset {offset}:"):
        tf.train.latest_checkpoint(tmp_path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_list_of_checkpoints_that_was_edited_on_windows(tmp_path, encoding):
    text = 'model_checkpoint_path: "é"\r\nall_model_checkpoint_paths: "é"\r\n'
    (tmp_path / "checkpoint").write_bytes(text.encode(encoding))
    assert tf.train.get_checkpoint_state(tmp_path).model_checkpoint_path == f"{tmp_path}/é"
