"""The limit on the memory that a model's constants take, given the size of its file.

A file can ask for more than it holds by padding constants, storing them sparsely, or using one many
times over.
"""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

FREE_BYTES = 1 << 28
MAX_FACTOR = 64


class Growth:
    def __init__(self, stored_sizes: Iterable[int]) -> None:
        """The sizes of the file's parts are asked for only as needed, since that copies them."""
        self._sizes, self._left = iter(stored_sizes), FREE_BYTES

    def allow_for(self, stored_size: int) -> None:
        self._left += MAX_FACTOR * stored_size

    def add_bytes(self, count: int) -> None:
        """Raises ValueError past the limit."""
        self._left -= count
        while self._left < 0:
            if (size := next(self._sizes, None)) is None:
                raise ValueError(
                    f"its constants take more than {FREE_BYTES >> 20} MiB "
                    f"and {MAX_FACTOR} times the size of its file"
                )
            self.allow_for(size)

    def add(self, array: np.ndarray) -> np.ndarray:
        """One value that fills a shape takes no memory."""
        self.add_bytes(array.nbytes if any(array.strides) else 0)
        return array
