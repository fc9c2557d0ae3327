"""The datasets that read files."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from headrace._src.core import dtypes
from headrace._src.data import structure
from headrace._src.data.datasets import Dataset, DatasetV1
from headrace._src.data.op_inputs import as_filenames
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.ops import shaping

STRING = TensorSpec((), dtypes.string)


class FileDataset(Dataset):
    """The base of a dataset of the elements of files."""

    def _read(
        self, filenames: Any, num_parallel_reads: Any, of_files: Callable[[Tensor], Dataset]
    ) -> None:
        """Becomes the dataset. `filenames` are paths, a tensor of them, or a dataset of them.

        `of_files` makes the op that reads a tensor of names, with `Dataset._make`. Several files
        that are read in parallel give an element each in turn.
        """
        if isinstance(filenames, Dataset):
            if not STRING.is_compatible_with(structure.leaves(filenames.element_spec)[0]):
                raise TypeError(f"Expected a dataset of file names, but got {filenames}.")
        elif num_parallel_reads is None:
            filenames = as_filenames(filenames)
        else:
            filenames = Dataset.from_tensor_slices(shaping.reshape(as_filenames(filenames), [-1]))
        if num_parallel_reads is not None:
            made = filenames.interleave(of_files, num_parallel_reads, 1, num_parallel_reads)
        elif isinstance(filenames, Dataset):
            made = filenames.flat_map(of_files)
        else:
            made = of_files(filenames)
        super().__init__(made._tensor, made.element_spec)
        self._options = made._options


class TFRecordDataset(FileDataset):
    """The records of TFRecord files. A damaged one gives DataLossError, and ends its file."""

    def __init__(
        self,
        filenames: Any,
        compression_type: Any = None,
        buffer_size: Any = None,
        num_parallel_reads: Any = None,
        name: str | None = None,
    ) -> None:
        arguments = {
            "compression_type": "" if compression_type is None else compression_type,
            "buffer_size": 1 << 18 if buffer_size is None else buffer_size,
        }
        self._read(
            filenames,
            num_parallel_reads,
            lambda names: self._make("TFRecordDataset", STRING, name, filenames=names, **arguments),
        )


class TFRecordDatasetV1(TFRecordDataset, DatasetV1):
    """The records of TFRecord files."""
