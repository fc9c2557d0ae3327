"""tf.io.gfile, tf.gfile, and the ops on whole files."""

import pickle

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.core import confinement
from headrace._src.graph.building import apply
from headrace._src.ops.io.filesystem import WRITE_FILE

gfile = tf.io.gfile


@pytest.fixture(params=["", "memory:/"])
def folder(request, tmp_path):
    if request.param:
        pytest.importorskip("fsspec")
    folder = f"{request.param}{tmp_path}"
    gfile.makedirs(f"{folder}/d/e")
    with gfile.GFile(f"{folder}/d/a", "w") as file:
        file.write("é\r\nb\rc\n")
        file.write(b"d")
    return folder


def test_text_and_bytes(folder):
    path = f"{folder}/d/a"
    assert gfile.GFile(path).read() == "é\r\nb\rc\nd"
    assert tf.gfile.Open(path).readlines() == ["é\n", "bc\n", "d"]
    assert list(tf.gfile.FastGFile(path, "rb")) == [b"\xc3\xa9\n", b"bc\n", b"d"]
    with gfile.GFile(path) as file:
        assert (file.read(1), file.tell(), file.size()) == ("é", 2, 9)
        file.seek(-1, 2)
        assert (file.read(), file.read(), file.closed) == ("d", "", False)
        with pytest.raises(tf.errors.OutOfRangeError):
            file.seek(10)
    assert file.closed
    with gfile.GFile(path, "ab") as file:
        file.write("!")
        assert file.tell() == 10
    gfile.GFile(path, "w").close()
    assert gfile.stat(path).length == 0


def test_libraries_take_a_gfile(folder):
    with gfile.GFile(f"{folder}/f", "wb") as file:
        np.save(file, np.arange(20))
        pickle.dump({"k": b"\r\n"}, file)
    with gfile.GFile(f"{folder}/f", "rb") as file:
        assert (np.load(file).tolist(), pickle.load(file)) == (list(range(20)), {"k": b"\r\n"})


def test_misuse(folder):
    path = f"{folder}/d/a"
    for error, action in [
        (tf.errors.InvalidArgumentError, lambda: gfile.GFile(path, "x")),
        (tf.errors.PermissionDeniedError, lambda: gfile.GFile(path).write("x")),
        (tf.errors.PermissionDeniedError, lambda: gfile.GFile(path, "w").read()),
        (tf.errors.NotFoundError, lambda: gfile.GFile(f"{folder}/absent").read()),
        (tf.errors.NotFoundError, lambda: gfile.listdir(path)),
        (tf.errors.NotFoundError, lambda: gfile.rmtree(f"{folder}/absent")),
        (tf.errors.NotFoundError, lambda: gfile.copy(f"{folder}/absent", path, True)),
        (tf.errors.AlreadyExistsError, lambda: gfile.copy(path, path)),
        (tf.errors.AlreadyExistsError, lambda: gfile.rename(f"{folder}/d/e", path)),
    ]:
        with pytest.raises(error):
            action()
    with pytest.raises(KeyError), gfile.GFile(path, "w"):
        raise KeyError
    gfile.copy(path, path, overwrite=True)
    assert gfile.stat(path).length == 9


def test_walking_copying_and_removing(folder, tmp_path):
    top = gfile.join(folder, "d")
    expected = [(top, ["e"], ["a"]), (f"{top}/e", [], [])]
    assert list(gfile.walk(top)) == list(tf.gfile.Walk(top, in_order=False))[::-1] == expected
    failures = []
    assert list(gfile.walk(f"{top}/absent", onerror=failures.append)) == []
    assert isinstance(failures[0], tf.errors.NotFoundError)
    tf.gfile.Copy(f"{top}/a", tmp_path / "local")
    tf.gfile.Copy(tmp_path / "local", f"{top}/e/b[1]")
    tf.gfile.Rename(f"{top}/e/b[1]", f"{top}/e/c")
    assert tf.gfile.Glob([f"{top}/*/*", f"{top}/a"]) == [f"{top}/e/c", f"{top}/a"]
    tf.gfile.DeleteRecursively(top)
    assert not tf.gfile.Exists(top)


def test_file_ops(folder, eager):
    tf.io.write_file(f"{folder}/new/f", b"\0x")
    assert tf.io.read_file(f"{folder}/new/f").numpy() == b"\0x"
    found = tf.io.matching_files([f"{folder}/new/*", f"{folder}/d/a"])
    assert found.numpy().tolist() == [f"{folder}/d/a".encode(), f"{folder}/new/f".encode()]


def test_names_in_the_current_folder(tmp_path, monkeypatch, eager):
    monkeypatch.chdir(tmp_path)

    @tf.function
    def rewrite(text):
        tf.io.write_file("f.txt", text)
        return tf.io.read_file(tmp_path / "f.txt")

    assert [rewrite(tf.constant(text)).numpy() for text in ("a", "b")] == [b"a", b"b"]
    assert (gfile.glob("*.txt"), gfile.glob(b"f.txt")) == (["./f.txt"], ["f.txt"])


def test_a_confined_op_writes_only_where_it_is_allowed(tmp_path, eager):
    def write(name):
        apply(WRITE_FILE, f"{tmp_path}/{name}", "x", confined=True)

    with confinement.granting([tmp_path / "given"]):
        write("given")
        for name in ("other/f", "other/../given"):
            with pytest.raises(tf.errors.PermissionDeniedError):
                write(name)
    assert gfile.listdir(tmp_path) == ["given"]
