"""The file layer that savers and loaders share, and its checksums."""

import errno
import os
import sys

import ml_dtypes
import numpy as np
import pytest

from headrace import errors
from headrace._src.formats import crc32c, files


@pytest.fixture(params=["disk", "file URL", "memory"])
def folder(request, tmp_path):
    """An empty folder on each kind of file system."""
    if request.param == "memory":
        pytest.importorskip("fsspec")
    prefix = {"disk": "", "file URL": "file://", "memory": "memory:/"}[request.param]
    files.makedirs(f"{prefix}{tmp_path}")
    return f"{prefix}{tmp_path}"


def test_files_are_written_listed_moved_and_removed(folder):
    files.makedirs(f"{folder}/a/b")
    files.write_atomically(f"{folder}/a/b/one", b"123")
    files.write_atomically(f"{folder}/a/two".encode(), "é")
    assert files.listdir(f"{folder}/a") == ["b", "two"]
    assert files.isdir(f"{folder}/a/b") and not files.isdir(f"{folder}/a/two")
    assert files.status(f"{folder}/a/two").length == 2
    files.rename(f"{folder}/a/b/one", f"{folder}/a/two")
    files.rename(f"{folder}/a", f"{folder}/c")
    assert files.read(f"{folder}/c/two") == b"123"
    files.remove(f"{folder}/c/two")
    files.remove(f"{folder}/c/two", missing_ok=True)
    assert not files.exists(f"{folder}/c/two")
    files.makedirs(f"{folder}/d/e")
    files.remove_tree(f"{folder}/d")
    assert not files.exists(f"{folder}/d")


@pytest.mark.parametrize("action", [files.read, files.listdir, files.remove, files.status])
def test_a_missing_file_is_named(folder, action):
    with pytest.raises(errors.NotFoundError, match="absent; No such file"):
        action(f"{folder}/absent")


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*.txt", [".h.txt", "a.txt", "b[1].txt"]),
        ("*/x", ["d/x"]),
        ("d/?", ["d/x"]),
        ("[^.b]*", ["a.txt", "d"]),
        (files.escape("b[1]") + "*", ["b[1].txt"]),
        ("a.txt", ["a.txt"]),
        ("absent/*", []),
    ],
)
def test_glob(folder, pattern, expected):
    files.mkdir(f"{folder}/d")
    for name in ("a.txt", "b[1].txt", ".h.txt", "d/x"):
        files.write_atomically(f"{folder}/{name}", b"")
    assert files.glob(f"{folder}/{pattern}") == [f"{folder}/{name}" for name in expected]


def test_a_failed_write_leaves_the_old_file_and_nothing_else(folder):
    files.write_atomically(f"{folder}/f", b"old")
    with (
        pytest.raises(errors.ResourceExhaustedError, match="/f; No space"),
        files.atomic_writer(f"{folder}/f") as file,
    ):
        file.write(b"new")
        raise OSError(errno.ENOSPC, "full")
    assert (files.listdir(folder), files.read(f"{folder}/f")) == (["f"], b"old")


def test_an_atomic_write_keeps_links_and_permissions(tmp_path):
    (tmp_path / "real").touch(0o600)
    (tmp_path / "link").symlink_to("real")
    files.write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "real").read_bytes() == b"new"
    assert os.stat(tmp_path / "real").st_mode & 0o777 == 0o600


def test_a_url_that_cannot_be_served_says_what_to_do(monkeypatch):
    monkeypatch.setitem(sys.modules, "fsspec", None)
    with pytest.raises(errors.UnimplementedError, match=r'pip install "\.\[remote\]"'):
        files.read("memory://f")


def test_crc_of_any_buffer():
    assert crc32c.extend(0, b"123456789") == 0xE3069283  # The algorithm's check value.
    assert crc32c.masked(b"") == 0xA282EAD8
    large = np.random.default_rng(0).normal(size=(600, 500)).astype(ml_dtypes.bfloat16)
    by_rows = 0
    for row in large:
        by_rows = crc32c.extend(by_rows, row)
    data = large.tobytes()
    assert {crc32c.extend(0, x) for x in (large, data, memoryview(bytearray(data)))} == {by_rows}
    assert crc32c.mask(np.uint32([by_rows])) == crc32c.masked(large)


def test_a_file_is_not_taken_for_a_folder(tmp_path):
    (tmp_path / "f").touch()
    with pytest.raises(errors.FailedPreconditionError, match="Not a directory"):
        files.makedirs(tmp_path / "f")
