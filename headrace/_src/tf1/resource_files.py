"""`tf.resource_loader`: the files beside the module that asks for them."""

from __future__ import annotations

import os
import sys


def _callers_folder() -> str:
    return os.path.dirname(sys._getframe(2).f_code.co_filename)


def get_data_files_path() -> str:
    """The caller's folder."""
    return _callers_folder()


def get_path_to_datafile(path: str) -> str:
    """`path`, from the caller's folder."""
    return os.path.join(_callers_folder(), path)
