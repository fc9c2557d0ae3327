"""MNIST, and anything else in its file format, in shuffled batches."""

from __future__ import annotations

import gzip
import math
import os
import struct
import zlib
from typing import IO, Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.formats import compression, files
from headrace._src.graph.seeds import get_seed
from headrace._src.tf1.datasets.downloads import maybe_download
from headrace._src.tf1.datasets.tables import Datasets

DEFAULT_SOURCE_URL = "https://storage.googleapis.com/cvdf-datasets/mnist/"
_FILES = (
    "train-images-idx3-ubyte.gz",
    "train-labels-idx1-ubyte.gz",
    "t10k-images-idx3-ubyte.gz",
    "t10k-labels-idx1-ubyte.gz",
)
MAX_IDX_BYTES = 1 << 32
_BYTES_MAGIC = 0x800  # Plus the array's rank.


class DataSet:
    """Images and their labels. Making one seeds NumPy's global generator, as in TensorFlow.

    Pixels stay bytes, in their first order, until `images` is read. A program that only takes
    batches thus needs a quarter of the memory, and no copy for each epoch.
    """

    def __init__(
        self,
        images: Any,
        labels: Any,
        fake_data: bool = False,
        one_hot: bool = False,
        dtype: Any = dtypes.float32,
        reshape: bool = True,
        seed: int | None = None,
    ) -> None:
        graph_seed, own_seed = get_seed(seed)
        np.random.seed(graph_seed if seed is None else own_seed)
        dtype = dtypes.as_dtype(dtype)
        if dtype not in (dtypes.uint8, dtypes.float32):
            raise TypeError(f"Images must be uint8 or float32, not {dtype.name}.")
        if not fake_data and len(images) != len(labels):
            raise ValueError(f"There are {len(images)} images but {len(labels)} labels.")
        if reshape and not fake_data:
            images = images.reshape(len(images), math.prod(images.shape[1:]))
        self.one_hot = one_hot
        self._pixels, self._labels = images, labels
        self._unscaled = dtype == dtypes.float32 and not fake_data
        self._order: np.ndarray | None = None
        self._num_examples = 10000 if fake_data else len(images)
        self._epochs_completed = self._index_in_epoch = 0

    @property
    def _images(self) -> Any:
        if self._unscaled or self._order is not None:
            self._images = self._images_at(slice(None))
        return self._pixels

    @_images.setter
    def _images(self, images: Any) -> None:  # Programs put in their own preprocessed images.
        self._pixels, self._unscaled, self._order = images, False, None

    @property
    def images(self) -> Any:
        return self._images

    @property
    def labels(self) -> Any:
        return self._labels

    @property
    def num_examples(self) -> int:
        return self._num_examples

    @property
    def epochs_completed(self) -> int:
        return self._epochs_completed

    def next_batch(
        self, batch_size: int, fake_data: bool = False, shuffle: bool = True
    ) -> tuple[Any, Any]:
        """The next images and labels. A batch that meets an epoch's end goes on into the next."""
        if fake_data:
            return [[1] * 784] * batch_size, [[1] + [0] * 9 if self.one_hot else 0] * batch_size
        if shuffle and self._epochs_completed == self._index_in_epoch == 0:
            self._shuffle()
        left = self._num_examples - self._index_in_epoch
        if batch_size <= left:
            return self._take(batch_size)
        old_images, old_labels = self._take(left)
        self._epochs_completed += 1
        self._index_in_epoch = 0
        if shuffle:
            self._shuffle()
        images, labels = self._take(batch_size - len(old_labels))
        return np.concatenate([old_images, images]), np.concatenate([old_labels, labels])

    def _take(self, count: int) -> tuple[Any, Any]:
        rows = slice(self._index_in_epoch, self._index_in_epoch + count)
        self._index_in_epoch = rows.stop
        return self._images_at(rows), self._labels[rows]

    def _images_at(self, rows: slice) -> Any:
        pixels = self._pixels[rows if self._order is None else self._order[rows]]
        return np.multiply(pixels, 1 / 255, dtype=np.float32) if self._unscaled else pixels

    def _shuffle(self) -> None:
        permutation = np.random.permutation(self._num_examples)
        self._order = permutation if self._order is None else self._order[permutation]
        self._labels = self._labels[permutation]


def dense_to_one_hot(labels_dense: np.ndarray, num_classes: int) -> np.ndarray:
    """A row of zeros for each label, with a one in the label's place."""
    return np.eye(num_classes)[labels_dense.ravel()]


def extract_images(f: IO[bytes]) -> np.ndarray:
    """The images of a gzipped IDX file, as bytes of shape [count, rows, columns, 1]."""
    return _read_idx(f, rank=3)[..., None]


def extract_labels(f: IO[bytes], one_hot: bool = False, num_classes: int = 10) -> np.ndarray:
    """The labels of a gzipped IDX file."""
    labels = _read_idx(f, rank=1)
    if one_hot and (largest := labels.max(initial=0)) >= num_classes:
        raise ValueError(f"A label is {largest}, but there are only {num_classes} classes.")
    return dense_to_one_hot(labels, num_classes) if one_hot else labels


def _read_idx(file: IO[bytes], rank: int) -> np.ndarray:
    name = getattr(file, "name", "the file")
    print("Extracting", name)
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as stream:
            magic, *shape = struct.unpack(f">{rank + 1}I", stream.read(4 * (rank + 1)))
            if magic != _BYTES_MAGIC + rank:
                raise ValueError(f"{name} has the magic number {magic}, not {_BYTES_MAGIC + rank}.")
            if (size := math.prod(filter(None, shape))) > MAX_IDX_BYTES:
                raise ValueError(f"{name} has the shape {shape}, which is past the limit of 4 GiB.")
            data = (
                bytearray()
            )  # It grows with the file, and stops if that passes the header's size.
            while len(data) <= size and (block := stream.read(compression.BLOCK_BYTES)):
                data += block
    except (OSError, EOFError, zlib.error, struct.error) as error:
        raise ValueError(f"{name} is not a whole gzipped IDX file: {error}") from None
    if len(data) != math.prod(shape):
        count = len(data) if len(data) < size else "too many"
        raise ValueError(f"{name} has {count} values for an array of shape {shape}.")
    return np.frombuffer(data, np.uint8).reshape(shape)


def read_data_sets(
    train_dir: str,
    fake_data: bool = False,
    one_hot: bool = False,
    dtype: Any = dtypes.float32,
    reshape: bool = True,
    validation_size: int = 5000,
    seed: int | None = None,
    source_url: str = DEFAULT_SOURCE_URL,
) -> Datasets:
    """The three splits, from the four files in `train_dir`. Missing files are downloaded."""
    if fake_data:
        return Datasets(*(DataSet([], [], True, one_hot, dtype, seed=seed) for _ in range(3)))
    arrays = []
    for path in _paths(train_dir, source_url or DEFAULT_SOURCE_URL):
        with files.opened(path) as file:
            is_images = path.endswith("idx3-ubyte.gz")
            arrays.append(extract_images(file) if is_images else extract_labels(file, one_hot))
    images, labels, test_images, test_labels = arrays
    if not 0 <= validation_size <= len(images):
        raise ValueError(f"validation_size must be from 0 to {len(images)}, not {validation_size}.")
    splits = (
        (images[validation_size:], labels[validation_size:]),
        (images[:validation_size], labels[:validation_size]),
        (test_images, test_labels),
    )
    return Datasets(*(DataSet(*split, dtype=dtype, reshape=reshape, seed=seed) for split in splits))


def _paths(folder: str, source_url: str) -> list[str]:
    try:
        return [maybe_download(name, folder, source_url + name) for name in _FILES]
    except OSError as error:
        missing = [name for name in _FILES if not files.exists(os.path.join(folder, name))]
        raise OSError(f"{error} The folder lacks {', '.join(missing)}.") from None


def load_mnist(train_dir: str = "MNIST-data") -> Datasets:
    """`read_data_sets`, with its defaults."""
    return read_data_sets(train_dir)


def load_dataset(name: str, size: str = "small", test_with_fake_data: bool = False) -> Datasets:
    """The data set called `name`. Only MNIST is offered, for which the rest has no meaning."""
    if name != "mnist":
        raise ValueError(
            f"headrace does not ship the data set {name!r}. Read a copy of your own with "
            "tf.contrib.learn.datasets.base.load_csv_with_header."
        )
    return load_mnist()
