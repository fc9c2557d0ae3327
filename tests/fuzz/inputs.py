"""Targets for what a program reads as data: records, text, images, and the state of datasets."""

import ctypes
import functools
import gzip
import io
import itertools
import struct
import zlib
from unittest import mock

import numpy as np
from google.protobuf import json_format

import headrace as tf
from headrace._src.backends.cpu.records import _loaded as native_scanner
from headrace._src.formats import compression, example_columns, example_scan, records
from headrace._src.formats.framework import TensorProto
from headrace._src.formats.queues import ReaderBaseState
from headrace._src.ops.images.codecs import common
from headrace._src.tf1.datasets import mnist
from tests import image_files, record_cases, test_stored_versions
from tests.fuzz import mutation
from tests.fuzz.judging import Target, put
from tests.gpu.simulator.memory import _Region

v1, errors, Dataset = tf.compat.v1, tf.errors, tf.data.Dataset
WANTED = (b"s", tf.string), (b"f", tf.float32), (b"i", tf.int64)
EXAMPLE = record_cases.example(s=[b"ab", b""], f=[1.5, 2.0], i=[-1, 300], other=[1])
SEQUENCE = record_cases.sequence_example({"i": [1]}, f=[[1.0], [2.0]], s=[[b"a"], [b"b", b"c"]])
RECORDS = mutation.framed([b"", b"abc", EXAMPLE])
CSV = 'n,x,s\r\n1,2.5,"a,""b""\nc"\r\n-3,1e9,é\r\n,,\r\n'
TEXTS = [CSV.encode(), CSV.encode("utf-16"), CSV.replace("\r\n", "\r").encode("utf-8-sig")]
IDX = gzip.compress(struct.pack(">2I3B", 0x801, 3, 1, 9, 0), mtime=0)
MOST_ELEMENTS = 60


def drain(elements):
    return list(itertools.islice(elements, MOST_ELEMENTS))


def compression_of(data):
    return compression.guess(data) if data[:1] in b"\x1f\x78" else ""


def read_records(data, folder):
    drain(tf.data.TFRecordDataset(put(folder / "records", data), compression_of(data)))


def mutate_records(rng, data):
    mutate = mutation.records(mutation.damaged)
    return (mutation.gzipped(mutate) if compression_of(data) else mutate)(rng, data)


@functools.cache
def _guarded_end(purpose):
    return _Region(None, 1 << 18)


def at_guard_page(purpose, data):
    """The address of a copy of `data`. To touch the byte after it is a crash."""
    region = _guarded_end(purpose)
    return ctypes.memmove(region.start + region.size - len(data), data, len(data))


def find_records(data, folder):
    room = bytes(8 * (len(data) // 16 + 1))
    addresses = at_guard_page("input", data), at_guard_page("output", room)
    count = native_scanner().find_records(addresses[0], 0, len(data), addresses[1])
    assert count == len(records._whole_records(data, 0))


class GuardedScanner:
    """The native scanner, with its input and its output each against a guard page."""

    def find_features(self, data, *others):
        return native_scanner().find_features(at_guard_page("input", data), *others)

    def read_features(self, data, *others):
        read = functools.partial(native_scanner().read_features, at_guard_page("input", data))
        size = read(*others[:-1], None)
        if others[-1]:
            read(*others[:-1], output := at_guard_page("output", bytes(size)))
            ctypes.memmove(others[-1], output, size)
        return size


def scan_examples(data, folder):
    """What the scanner reads must be what protobuf does, if protobuf takes it."""
    with mock.patch.object(example_scan, "native_scanner", GuardedScanner):
        scanned = example_scan.scan([EXAMPLE, data], WANTED)
    parsed = example_columns.read_examples(example_columns.Batch([EXAMPLE, data]), WANTED)
    for ours, theirs in zip(scanned or (), parsed, strict=False):
        np.testing.assert_array_equal(ours.counts, theirs.counts)
        np.testing.assert_array_equal(ours.values, theirs.values)


def parse_examples(data, folder):
    features = {"s": tf.io.FixedLenFeature([2], tf.string)}
    features["f"], features["i"] = map(tf.io.VarLenFeature, [tf.float32, tf.int64])
    features["other"] = tf.io.RaggedFeature(tf.int64)
    tf.io.parse_example([EXAMPLE, data] * 2, features)


def parse_sequences(data, folder):
    lists = {
        "f": tf.io.FixedLenSequenceFeature([], tf.float32),
        "s": tf.io.VarLenFeature(tf.string),
    }
    tf.io.parse_sequence_example([data], {"i": tf.io.FixedLenFeature([], tf.int64)}, lists)


def events(folder):
    with tf.summary.create_file_writer(str(folder / "log")).as_default():
        tf.summary.scalar("loss", 1.5, step=1)
    return [path.read_bytes() for path in (folder / "log").iterdir()]


@functools.cache
def pipelines():
    return test_stored_versions.pipelines()


def iterator_states(folder):
    """A state's last byte says which dataset it is of."""
    for number, dataset in enumerate(pipelines()):
        next(iterator := iter(dataset))
        prefix = tf.train.Checkpoint(x=iterator).write(str(folder / "state"))
        (key,) = (x for x, _ in tf.train.list_variables(prefix) if x.startswith("x/"))
        yield np.array(tf.train.load_variable(prefix, key), object).item() + bytes([number])


def restore_iterator(data, folder):
    iterator = iter(pipelines()[sum(data[-1:]) % len(pipelines())])
    (name,) = iterator._serialize_to_tensors()
    iterator._restore_from_tensors({name: tf.constant(data[:-1])})
    drain(iterator)


def saved_dataset(pattern):
    def seeds(folder):
        rows = {"x": [[1.0], [2.0]], "s": ["a", "bc"], "b": [True, False]}
        rows["r"] = tf.ragged.constant([[1], [2, 3]])
        rows["t"] = tf.SparseTensor([[0, 1], [1, 0]], [1, 2], [2, 2])
        Dataset.from_tensor_slices(rows).save(str(folder))
        return [next(folder.glob(pattern)).read_bytes()]

    def read(data, folder):
        put(next(folder.glob(pattern)), data)
        drain(Dataset.load(str(folder)))

    return seeds, read


def read_csv(data, folder):
    drain(tf.data.experimental.CsvDataset(put(folder / "a.csv", data), [0, 0.0, ""], header=True))


def infer_csv(data, folder):
    path = put(folder / "a.csv", data)
    drain(tf.data.experimental.make_csv_dataset(path, 9, shuffle=False, num_epochs=1))


def read_lines(data, folder):
    path, packing = put(folder / "a.csv", data), compression_of(data)
    tf.io.decode_csv(drain(tf.data.TextLineDataset(path, packing))[1:], [0, 0.0, ""])
    drain(tf.data.FixedLengthRecordDataset(path, 1, 2, 1, compression_type=packing))


def read_vocabulary(data, folder):
    path = put(folder / "words", data)
    tf.lookup.StaticHashTable(tf.lookup.TextFileInitializer(path, tf.string, 0, tf.int64, 1), -1)


def decode_image(data, folder):
    """A lower limit leaves the time for more files. The real one has a test of its own."""
    with mock.patch.object(common, "MOST_SAMPLES", 1 << 20):
        if data.startswith(b"\xff\xd8"):
            tf.io.extract_jpeg_shape(data)
            options = {"try_recover_truncated": len(data) % 2, "acceptable_fraction": 0.5}
            tf.io.decode_jpeg(data, ratio=1 << len(data) % 3, **options)
        tf.io.decode_image(data, [0, 1, 3, 4][len(data) % 4] if data[:2] == b"\x89P" else 0)


def read_idx(data, folder):
    mnist.extract_labels(io.BytesIO(data), one_hot=True)


def decode_strings(data, folder):
    tf.strings.unicode_decode_with_offsets([data], "UTF-8")
    tf.strings.unicode_transcode(data, "UTF-16-BE", "UTF-8")
    tf.strings.to_number(data.split(), [tf.float32, tf.int64][len(data) % 2])


def sparse_strings(folder):
    tensor = tf.SparseTensor([[0, 1], [1, 2]], [1.5, 2.0], [2, 3])
    return [mutation.framed(tf.io.serialize_sparse(tensor).numpy())]


def read_sparse(data, folder):
    tf.io.deserialize_many_sparse([[*mutation.unframed(data), b"", b"", b""][:3]] * 2, tf.float32)


def restore_reader(data, folder):
    with tf.Graph().as_default(), v1.Session() as session:
        reader, names = v1.IdentityReader(), v1.FIFOQueue(1, tf.string)
        session.run([reader.restore_state(data), names.enqueue("a")])
        session.run(reader.read(names))
        session.run([reader.serialize_state(), reader.num_records_produced()])


def merge_summaries(data, folder):
    with tf.Graph().as_default(), v1.Session() as session:
        session.run(v1.summary.merge([data, v1.summary.scalar("other", 1.0)]))


def given(*seeds):
    return lambda folder: seeds


LOST, INVALID = (errors.DataLossError,), (errors.InvalidArgumentError,)
AN_EXAMPLE = mutation.message(tf.train.Example)
TARGETS = {
    "records": Target(
        given(RECORDS, gzip.compress(RECORDS, mtime=0), zlib.compress(RECORDS)),
        read_records,
        LOST,
        mutate_records,
    ),
    "native_records": Target(given(RECORDS), find_records, ()),
    "native_examples": Target(given(EXAMPLE), scan_examples, (ValueError,)),
    "examples": Target(given(EXAMPLE), parse_examples, INVALID, AN_EXAMPLE),
    "sequence_examples": Target(
        given(SEQUENCE), parse_sequences, INVALID, mutation.message(tf.train.SequenceExample)
    ),
    "events": Target(
        events,
        lambda data, folder: drain(v1.train.summary_iterator(put(folder / "events", data))),
        LOST,
        mutation.records(mutation.message(v1.Event)),
    ),
    "compressed": Target(
        given(gzip.compress(RECORDS, mtime=0) * 2),
        lambda data, _: tf.io.decode_compressed(data, "GZIP"),
        LOST + INVALID,
    ),
    "iterator_state": Target(
        iterator_states, restore_iterator, (errors.OpError,), mutation.dataset_state
    ),
    "dataset_chunks": Target(
        *saved_dataset("*.chunks"), (errors.OpError,), mutation.records(mutation.dataset_state)
    ),
    "dataset_index": Target(*saved_dataset("*.json"), (errors.OpError,), mutation.json_text),
    "csv": Target(given(*TEXTS), read_csv, LOST + INVALID),
    "csv_inference": Target(given(*TEXTS), infer_csv, (*LOST, *INVALID, ValueError)),
    "lines": Target(given(*TEXTS, gzip.compress(TEXTS[0], mtime=0)), read_lines, LOST + INVALID),
    "vocabulary": Target(
        given(b"a\t1\nb c\t-2\r\n"),
        read_vocabulary,
        (*LOST, *INVALID, errors.FailedPreconditionError),
    ),
    "images": Target(
        lambda _: image_files.others().values(), decode_image, INVALID, mutation.image
    ),
    "jpeg": Target(lambda _: image_files.jpegs().values(), decode_image, INVALID),
    "wav": Target(
        lambda _: [tf.audio.encode_wav(np.zeros((3, 2), np.float32), 8000).numpy()],
        lambda data, _: tf.audio.decode_wav(data),
        INVALID,
    ),
    "idx": Target(given(IDX), read_idx, (ValueError,), mutation.gzipped(mutation.damaged)),
    "base64": Target(given(b"YWJj_-8="), lambda data, _: tf.io.decode_base64(data), INVALID),
    "json_example": Target(
        given(json_format.MessageToJson(tf.train.Example.FromString(EXAMPLE)).encode()),
        lambda data, _: tf.io.decode_json_example(data),
        INVALID,
        mutation.json_text,
    ),
    "sparse_strings": Target(
        sparse_strings, read_sparse, INVALID, mutation.records(mutation.message(TensorProto))
    ),
    "reader_state": Target(
        given(b"\x08\2\x10\1\x18\1\x22\1a"),
        restore_reader,
        INVALID,
        mutation.message(ReaderBaseState),
    ),
    "summaries": Target(
        given(v1.Summary(value=[{"tag": "a", "histo": {"bucket": [1]}}]).SerializeToString()),
        merge_summaries,
        INVALID,
        mutation.message(v1.Summary),
    ),
    "strings": Target(given(b"1 -20", b"1.5e3 -inf 0x1p3"), decode_strings, INVALID),
}
