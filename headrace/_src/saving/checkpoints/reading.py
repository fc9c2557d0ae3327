"""Looking into a checkpoint, with no variables to restore."""

from __future__ import annotations

from typing import Any

from headrace._src.core import text
from headrace._src.core.dtypes import DType
from headrace._src.formats import files
from headrace._src.formats.checkpoints import locations, stored
from headrace._src.formats.framework import DATA_TYPE
from headrace._src.saving.checkpoints import latest


class CheckpointReader:
    """The tensors of a checkpoint, by name."""

    def __init__(self, filepattern: Any) -> None:
        self._reader = locations.open_reader(files.as_path(filepattern))

    def has_tensor(self, tensor_str: str | bytes) -> bool:
        return _name(tensor_str) in self._reader.tensors

    def get_tensor(self, tensor_str: str | bytes) -> Any:
        """An array, or a scalar if the tensor has no axes."""
        array = self._reader.read(_name(tensor_str))
        return array if array.ndim else array[()]

    def get_variable_to_shape_map(self) -> dict[str, list[int]]:
        return {name: list(tensor.shape) for name, tensor in self._reader.tensors.items()}

    def get_variable_to_dtype_map(self) -> dict[str, DType]:
        return {name: self._reader.dtype(name) for name in self._reader.tensors}

    def debug_string(self) -> bytes:
        """A line for each tensor."""
        names = {value.number: value.name for value in DATA_TYPE.values}
        tensors = [(name, x.dtype_number, x.shape) for name, x in self._reader.tensors.items()]
        lines = [
            f"{name} ({names.get(number, number)}) [{','.join(map(str, shape))}]\n"
            for name, number, shape in tensors
        ]
        return stored.name_bytes("".join(lines))


def _name(name: str | bytes) -> str:
    return name if isinstance(name, str) else stored.name_text(text.as_bytes(name))


def NewCheckpointReader(filepattern: Any) -> CheckpointReader:  # noqa: N802
    """A reader of the checkpoint that has this prefix."""
    return CheckpointReader(filepattern)


def checkpoint_at(ckpt_dir_or_file: Any) -> str:
    """The prefix itself, or a folder's latest checkpoint."""
    path = files.as_path(ckpt_dir_or_file)
    found = latest.latest_checkpoint(path) if files.isdir(path) else path
    if found is None and not locations.leading_files(path):
        raise ValueError(f"Couldn't find a 'checkpoint' file or checkpoints in the folder {path}")
    return found or path


def load_checkpoint(ckpt_dir_or_file: Any) -> CheckpointReader:
    """A reader of a checkpoint, or of the latest one in a folder."""
    return CheckpointReader(checkpoint_at(ckpt_dir_or_file))


def load_variable(ckpt_dir_or_file: Any, name: str) -> Any:
    """The value of one tensor in a checkpoint."""
    return load_checkpoint(ckpt_dir_or_file).get_tensor(name.removesuffix(":0"))


def list_variables(ckpt_dir_or_file: Any) -> list[tuple[str, list[int]]]:
    """The name and the shape of each tensor in a checkpoint, by name."""
    return sorted(load_checkpoint(ckpt_dir_or_file).get_variable_to_shape_map().items())
