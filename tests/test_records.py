"""TFRecord files, sound and damaged."""

import gzip
import os
import struct
import threading
import tracemalloc
import zlib
from pathlib import Path

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.formats import crc32c, records
from tests.record_cases import COMPRESSIONS, RECORDS

FILES = Path(__file__).parent / "files" / "records"
each_compression = pytest.mark.parametrize("compression", COMPRESSIONS.values())


def write(path, items, options=None):
    with tf.io.TFRecordWriter(path, options) as writer:
        for item in items:
            writer.write(item)
    return path


def read_to_fault(path, options=None):
    """The records that a file gives, and then its error's message, if any."""
    found = []
    try:
        for record in tf.io.tf_record_iterator(path, options):
            found.append(record)
    except tf.errors.DataLossError as error:
        return found, error.message
    return found, None


@pytest.mark.parametrize(("name", "compression"), COMPRESSIONS.items())
def test_tensorflows_files(name, compression, tmp_path):
    theirs = FILES / f"{name}.tfrecord"
    assert read_to_fault(theirs, tf.io.TFRecordOptions(compression)) == (RECORDS, None)
    unpack = {"": bytes, "GZIP": gzip.decompress, "ZLIB": zlib.decompress}[compression]
    ours = write(tmp_path / "f", RECORDS, compression)
    assert unpack(ours.read_bytes()) == unpack(theirs.read_bytes())


@each_compression
@pytest.mark.parametrize("folder", ["", "memory:/"])
def test_records_of_all_sizes(compression, folder, tmp_path, monkeypatch):
    if folder:
        pytest.importorskip("fsspec")
    monkeypatch.setattr(records, "_TRUSTED_BYTES", 500_000)
    rng = np.random.default_rng(0)
    sizes = [*rng.integers(0, 200, 4000), 70_000, 5, 600_000, 300_000, 0, *[9000] * 40]
    items = [rng.bytes(size) for size in sizes]
    path = write(f"{folder}{tmp_path}/f", items, compression)
    assert read_to_fault(path, compression) == (items, None)
    assert read_to_fault(write(path, [], compression), compression) == ([], None)


def test_options_and_kinds_of_record(tmp_path):
    items = ["é" * 500, bytearray(b"b"), memoryview(b"c")]
    stored = tf.io.TFRecordOptions(tf.io.TFRecordCompressionType.GZIP, 2, 64, compression_level=0)
    assert os.path.getsize(write(tmp_path / "a", items, stored)) > 1000
    assert os.path.getsize(write(tmp_path / "b", items, "GZIP")) < 100
    (tmp_path / "both").write_bytes((tmp_path / "a").read_bytes() + (tmp_path / "b").read_bytes())
    assert read_to_fault(tmp_path / "both", "GZIP")[0] == ["é".encode() * 500, b"b", b"c"] * 2
    for options in ("gzip", tf.io.TFRecordOptions("ZLIB", compression_level=99)):
        with pytest.raises(ValueError, match=r"compress"):
            tf.io.TFRecordWriter(tmp_path / "a", options)
    assert len(read_to_fault(tmp_path / "a", "GZIP")[0]) == 3
    with tf.io.TFRecordWriter(tmp_path / "c") as writer, pytest.raises(TypeError):
        writer.write(3)
    with pytest.raises(tf.errors.FailedPreconditionError, match="closed"):
        writer.write(b"")
    with pytest.raises(tf.errors.NotFoundError, match="absent"):
        tf.python_io.tf_record_iterator(tmp_path / "absent")


@each_compression
def test_flushed_records_can_be_read_and_a_forgotten_writer_closes(compression, tmp_path):
    writer = tf.io.TFRecordWriter(tmp_path / "f", compression)
    writer.write(b"one")
    writer.flush()
    assert read_to_fault(tmp_path / "f", compression)[0] == [b"one"]
    writer.write(b"two")
    del writer
    assert read_to_fault(tmp_path / "f", compression) == ([b"one", b"two"], None)


def test_a_growing_file_is_followed(tmp_path):
    data = write(tmp_path / "whole", [b"one", b"two"]).read_bytes()
    with open(tmp_path / "f", "wb", buffering=0) as file:
        iterator = tf.io.tf_record_iterator(tmp_path / "f")
        assert list(iterator) == []
        file.write(data[:-2])
        assert next(iterator) == b"one"
        with pytest.raises(tf.errors.DataLossError):
            next(iterator)
        file.write(data[-2:])
        assert list(iterator) == [b"two"]


def test_a_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    writing = threading.Thread(target=write, args=(tmp_path / "pipe", RECORDS))
    writing.start()
    assert read_to_fault(tmp_path / "pipe") == (RECORDS, None)
    writing.join()


@pytest.mark.parametrize("seed", range(10))
def test_damage_gives_the_records_before_it_and_then_its_offset(seed, tmp_path):
    rng = np.random.default_rng(seed)
    items = [rng.bytes(rng.choice([0, 7, 90, 70_000])) for _ in range(30)]
    data = write(tmp_path / "f", items).read_bytes()
    starts = np.cumsum([0] + [len(item) + 16 for item in items])
    for index in rng.integers(0, len(items), 8):
        at = rng.integers(starts[index] + 1, starts[index + 1])
        flipped = data[:at] + bytes([data[at] ^ 1 << rng.integers(8)]) + data[at + 1 :]
        for damaged in (data[:at], flipped):
            (tmp_path / "f").write_bytes(damaged)
            found, message = read_to_fault(tmp_path / "f")
            assert found == items[:index]
            assert f"{tmp_path}/f: the record at offset {starts[index]} " in message


@pytest.mark.parametrize("compression", ["GZIP", "ZLIB"])
def test_damage_to_a_compressed_file(compression, tmp_path):
    rng = np.random.default_rng(0)
    items = [rng.bytes(20) * 5 for _ in range(200)]
    data = write(tmp_path / "f", items, compression).read_bytes()
    for at in [*rng.integers(20, len(data), 20), len(data) - 1]:
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 255]) + data[at + 1 :]):
            (tmp_path / "f").write_bytes(damaged)
            found, message = read_to_fault(tmp_path / "f", compression)
            assert found == items[: len(found)]
            assert len(found) >= len(items) * at / len(data) - 10 or at < 200
            assert f"offset {116 * len(found)} after decompression" in message
    assert found == items


@each_compression
@pytest.mark.parametrize(("name", "actual"), COMPRESSIONS.items())
def test_the_wrong_compression_is_named(name, actual, compression):
    message = read_to_fault(FILES / f"{name}.tfrecord", compression)[1]
    assert message is None if actual == compression else f"needs {actual!r}" in message


@pytest.mark.parametrize(("length", "problem"), [(2**60, "the limit is"), (2**32, "ends inside")])
def test_a_length_is_not_trusted(length, problem, tmp_path):
    size = struct.pack("<Q", length)
    (tmp_path / "f").write_bytes(size + struct.pack("<I", crc32c.masked(size)) + bytes(99))
    tracemalloc.start()
    assert problem in read_to_fault(tmp_path / "f")[1]
    assert tracemalloc.get_traced_memory()[1] < 2**25
    tracemalloc.stop()


@each_compression
def test_reading_takes_constant_memory(compression, tmp_path):
    write(tmp_path / "f", [bytes(4000)] * 5000, compression)
    tracemalloc.start()
    assert sum(1 for _ in tf.io.tf_record_iterator(tmp_path / "f", compression)) == 5000
    assert tracemalloc.get_traced_memory()[1] < 2**22
    tracemalloc.stop()


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="It needs a device that is full.")
@each_compression
def test_a_full_disk(compression):
    with pytest.raises(tf.errors.ResourceExhaustedError, match="/dev/full"):
        write("/dev/full", RECORDS, compression)


def test_a_record_that_does_not_fit_in_memory(tmp_path, monkeypatch):
    def inflate(file, window_bits):
        yield zlib.decompress(file.read())[:30]
        raise MemoryError

    write(tmp_path / "f", [b"a", bytes(99)], "ZLIB")
    monkeypatch.setattr("headrace._src.formats.compression.inflate", inflate)
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"f: the record at offset 17 "):
        list(tf.io.tf_record_iterator(tmp_path / "f", "ZLIB"))
