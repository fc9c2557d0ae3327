"""The program behind `make demo`, and its reading of data."""

import gzip
import re
import shlex
import shutil
import struct

import numpy as np
import pytest

from examples import image_data
from tests.event_logs import values_in
from tests.processes import ROOT, headrace, python

EXAMPLES = ROOT / "examples"


def idx(array):
    array = np.asarray(array, np.uint8)
    return struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def folder(tmp_path):
    """Noisy images of an odd size, in which the label is the row that is lit."""
    random = np.random.default_rng(0)
    for prefix, count in (("train", 450), ("t10k", 50)):
        labels = random.integers(10, size=count)
        images = random.integers(100, size=(count, 11, 5))
        images[np.arange(count), labels] = 255
        (tmp_path / f"{prefix}-images-idx3-ubyte").write_bytes(idx(images))
        (tmp_path / f"{prefix}-labels-idx1-ubyte").write_bytes(idx(labels))
    return tmp_path


def accuracy(done):
    assert done.returncode == 0, done.stderr
    return float(re.fullmatch(r"Test accuracy: (\d\.\d{3})", done.stdout.splitlines()[-1])[1])


def test_it_learns_from_a_folder(folder):
    done = headrace("run", EXAMPLES / "train_cnn.py", "--data", folder, "--epochs", 6)
    assert accuracy(done) > 0.9
    assert f"MNIST-format files in {folder} (450 training images, 50 test)" in done.stdout
    assert "Epoch 6/6: 100%" in done.stderr


def test_it_writes_a_log_and_says_how_to_open_it(folder):
    logs = folder / "my logs"
    arguments = "--data", folder, "--epochs", 1, "--logdir", logs
    done = headrace("run", EXAMPLES / "train_cnn.py", *arguments)
    program, *options = shlex.split(done.stdout.splitlines()[-1].removeprefix("To see the run: "))
    assert shutil.which(program)
    assert options == ["--logdir", str(logs)]
    (run,) = logs.iterdir()
    assert [step for step, value in values_in(run) if value.tag == "loss"] == [0, 1, 2, 3, 4]


def test_it_learns_the_digits_where_there_is_no_other_data(tmp_path):
    code = f"""if True:
        import pathlib, headrace, image_data
        headrace.install_as_tensorflow()
        image_data.DEBIAN_FOLDER = pathlib.Path({str(tmp_path / "absent")!r})
        import train_cnn
        train_cnn.main()
    """
    done = python("-c", code, "--epochs", 4, cwd=EXAMPLES)
    assert accuracy(done) > 0.85
    assert "scikit-learn's digits" in done.stdout


def test_bad_data_ends_it_with_one_line(tmp_path):
    done = headrace("run", EXAMPLES / "train_cnn.py", "--data", tmp_path / "absent")
    assert done.returncode == 1
    assert done.stderr == f"Cannot load the data: {tmp_path / 'absent'} is not a folder.\n"


def test_debians_files_are_the_default(folder, monkeypatch):
    monkeypatch.setattr(image_data, "DEBIAN_FOLDER", folder)
    assert image_data.load().source == f"Fashion-MNIST in {folder}"


def test_every_spelling_reads_alike(folder):
    expected = image_data.load(folder)
    for old, new, pack in [
        ("train-images-idx3-ubyte", "train-images-idx3-ubyte.gz", gzip.compress),
        ("train-labels-idx1-ubyte", "train-labels.idx1-ubyte.gz", gzip.compress),
        ("t10k-images-idx3-ubyte", "t10k-images.idx3-ubyte", bytes),
        ("t10k-labels-idx1-ubyte", "t10k-labels-idx1-ubyte.gz", bytes),
    ]:
        shutil.move(folder / old, folder / new)
        (folder / new).write_bytes(pack((folder / new).read_bytes()))
    np.testing.assert_equal(image_data.load(folder), expected)
    assert expected.train.images.shape == (450, 11, 5, 1)
    assert (expected.train.images.dtype, expected.train.images.max()) == (np.float32, 1)


IMAGES, LABELS = "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"
GOOD_LABELS = idx([1] * 50)
BAD_FILES = [
    (LABELS, None, "is missing"),
    (LABELS, b"", "is truncated: it has only 0 bytes"),
    (LABELS, GOOD_LABELS[:-1], "is truncated: it has 57 bytes, but should have 58"),
    (LABELS, GOOD_LABELS + b"x", "is too long"),
    (LABELS, gzip.compress(GOOD_LABELS)[:-9], "is truncated: its gzip data ends early"),
    (LABELS, gzip.compress(GOOD_LABELS)[:-8] + bytes(8), "is damaged"),
    (LABELS, b"<html>Not found</html>", "is not an MNIST-format file of labels"),
    (LABELS, idx([1] * 49), "has 49 labels, for 50 images"),
    (LABELS, idx([10] * 50), "has the label 10"),
    (IMAGES, GOOD_LABELS, "is not an MNIST-format file of images"),
    (IMAGES, idx(np.zeros((50, 5, 5))), "has images of size (5, 5), not (11, 5)"),
    (IMAGES, idx(np.zeros((0, 11, 5))), "is empty"),
]


@pytest.mark.parametrize(("name", "content", "cause"), BAD_FILES, ids=[row[2] for row in BAD_FILES])
def test_a_bad_file_is_named_with_the_cause(folder, name, content, cause):
    (folder / name).unlink()
    if content is not None:
        (folder / name).write_bytes(content)
    with pytest.raises(image_data.DataError, match=re.escape(f"{folder / name} {cause}")):
        image_data.load(folder)
