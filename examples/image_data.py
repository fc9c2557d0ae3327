"""Small greyscale images in ten classes: MNIST-format files, or scikit-learn's digits."""

import gzip
import math
import struct
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

CLASSES = 10
DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")


class DataError(Exception):
    """A file is missing, or is not what it should be."""


class Split(NamedTuple):
    images: np.ndarray  # float32 from 0 to 1, of shape [count, height, width, 1]
    labels: np.ndarray  # int32, of shape [count]


class Data(NamedTuple):
    source: str
    train: Split
    test: Split


def load(folder=None):
    """The files in `folder` if given, else Debian's Fashion-MNIST if present, else the digits."""
    if folder is not None:
        return from_folder(Path(folder).expanduser(), "MNIST-format files")
    if DEBIAN_FOLDER.is_dir():
        return from_folder(DEBIAN_FOLDER, "Fashion-MNIST")
    return digits()


def digits():
    from sklearn.datasets import load_digits  # noqa: PLC0415 - slow, and needed only here

    bunch = load_digits()
    images = (bunch.images[..., None] / 16).astype(np.float32)
    labels = bunch.target.astype(np.int32)
    is_test = np.arange(len(labels)) % 5 == 0
    train, test = (Split(images[rows], labels[rows]) for rows in (~is_test, is_test))
    return Data("scikit-learn's digits", train, test)


def from_folder(folder, description):
    if not folder.is_dir():
        raise DataError(f"{folder} is not a folder")
    train = _read_split(folder, "train")
    test = _read_split(folder, "t10k", image_size=train.images.shape[1:3])
    return Data(f"{description} in {folder}", train, test)


def _read_split(folder, prefix, image_size=None):
    image_file = _find(folder, f"{prefix}-images", "idx3-ubyte")
    label_file = _find(folder, f"{prefix}-labels", "idx1-ubyte")
    images, labels = _read_idx(image_file, rank=3), _read_idx(label_file, rank=1)
    if image_size not in (None, images.shape[1:]):
        raise DataError(f"{image_file} has images of size {images.shape[1:]}, not {image_size}")
    if len(labels) != len(images):
        raise DataError(f"{label_file} has {len(labels)} labels, for {len(images)} images")
    if labels.max() >= CLASSES:
        raise DataError(f"{label_file} has the label {labels.max()}, not one of 0 to {CLASSES - 1}")
    return Split(images[..., None] / np.float32(255), labels.astype(np.int32))


def _find(folder, stem, kind):
    paths = [folder / f"{stem}{joint}{kind}{suffix}" for suffix in ("", ".gz") for joint in "-."]
    for path in paths:
        if path.is_file():
            return path
    raise DataError(f"{paths[0]} is missing, with or without .gz")


def _read_idx(path, rank):
    """An IDX file has a type code and a rank, then its dimensions, then its elements."""
    content = _read_bytes(path)
    header_size = 4 + 4 * rank
    if not bytes([0, 0, 8, rank]).startswith(content[:4]):
        raise DataError(
            f"{path} is not an MNIST-format file of {'images' if rank > 1 else 'labels'}"
        )
    if len(content) < header_size:
        raise DataError(f"{path} is truncated: it has only {len(content)} bytes")
    shape = struct.unpack_from(f">{rank}I", content, offset=4)
    size = header_size + math.prod(shape)
    if len(content) != size:
        problem = "truncated" if len(content) < size else "too long"
        raise DataError(f"{path} is {problem}: it has {len(content)} bytes, but should have {size}")
    if 0 in shape:
        raise DataError(f"{path} is empty: its shape is {shape}")
    return np.frombuffer(content, np.uint8, offset=header_size).reshape(shape)


def _read_bytes(path):
    try:
        content = path.read_bytes()
        # Not by the suffix: browsers often unpack a download and keep its name.
        return gzip.decompress(content) if content.startswith(b"\x1f\x8b") else content
    except EOFError:
        raise DataError(f"{path} is truncated: its gzip data ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise DataError(f"{path} is damaged: {error}") from None
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}") from None
