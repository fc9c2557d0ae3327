"""Large files are written past the page cache, and hold the same bytes."""

import errno
import os
import sys

import numpy as np
import pytest

import headrace as tf
from headrace._src.formats import bulk_writing
from tests.processes import output, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Only Linux writes directly.")


@pytest.fixture(autouse=True)
def small_buffers(monkeypatch):
    monkeypatch.setattr(bulk_writing, "LARGE_BYTES", 0)
    monkeypatch.setattr(bulk_writing, "_BUFFER_BYTES", 1 << 14)


def saved(prefix, length):
    """Each file's bytes, for a checkpoint of strings and of arrays of odd sizes."""
    arrays = [np.random.default_rng(n).integers(0, 256, n, np.uint8) for n in (0, 1, 999, length)]
    variables = [tf.Variable(x) for x in (*arrays, ["a" * 20_000, ""])]
    tf.train.Checkpoint(variables=variables).write(prefix)
    return contents(prefix.parent)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("buffer_bytes", [1 << 14, 1001], ids=["direct", "refused"])
@pytest.mark.parametrize("length", [5, 1 << 14, 300_001])
def test_the_bytes_are_those_of_a_plain_file(length, buffer_bytes, eager, tmp_path, monkeypatch):
    monkeypatch.setattr(bulk_writing, "_BUFFER_BYTES", buffer_bytes)
    direct = saved(tmp_path / "direct" / "c", length)
    monkeypatch.setattr(bulk_writing, "LARGE_BYTES", 1 << 40)
    assert direct == saved(tmp_path / "plain" / "c", length)


def test_short_writes_are_carried_on(eager, tmp_path, monkeypatch):
    whole, pwrite = saved(tmp_path / "whole" / "c", 100_000), os.pwrite
    monkeypatch.setattr(os, "pwrite", lambda file, data, at: pwrite(file, data[:4096], at))
    assert saved(tmp_path / "short" / "c", 100_000) == whole


@pytest.mark.parametrize("failing", [0, 5, 18, 19])
def test_any_write_that_fails_fails_the_save(failing, eager, tmp_path, monkeypatch):
    def pwrite(file, data, offset, real=os.pwrite):
        if offset == failing << 14:
            raise OSError(errno.ENOSPC, "full")
        return real(file, data, offset)

    before = saved(tmp_path / "c", 5)
    monkeypatch.setattr(os, "pwrite", pwrite)
    with pytest.raises(tf.errors.ResourceExhaustedError, match=r"c\.data.*No space left"):
        saved(tmp_path / "c", 300_001)
    assert contents(tmp_path) == before


def test_saving_as_python_exits(tmp_path):
    code = f"""
import atexit, numpy, headrace as tf
from headrace._src.formats import bulk_writing
bulk_writing.LARGE_BYTES = 0
checkpoint = tf.train.Checkpoint(v=tf.Variable(numpy.ones(1_100_000)))
atexit.register(checkpoint.save, {str(tmp_path / "c")!r})
"""
    assert output(python("-c", code)) == ""
    assert tf.train.load_variable(tmp_path, "v/.ATTRIBUTES/VARIABLE_VALUE").sum() == 1_100_000
