"""Fetching a data file that is not in its folder yet."""

from __future__ import annotations

import os
import shutil
import urllib.request

from headrace._src.formats import files

_PATIENCE_SECONDS = 30


def maybe_download(filename: str, work_directory: str, source_url: str) -> str:
    """The path of `filename` in `work_directory`, fetched from `source_url` if it is not there."""
    path = os.path.join(work_directory, filename)
    if files.exists(path):
        return path
    files.makedirs(work_directory or ".")
    try:
        with (
            urllib.request.urlopen(source_url, timeout=_PATIENCE_SECONDS) as response,
            files.atomic_writer(path) as file,
        ):
            shutil.copyfileobj(response, file)
            if getattr(response, "length", 0):
                raise ConnectionError("the connection closed before the file's end")
    except Exception as error:
        if isinstance(error, urllib.request.HTTPError):
            error.close()
        raise OSError(
            f"{filename} is not in {os.path.abspath(work_directory)}, and downloading "
            f"{source_url} failed ({error}). Put the file there yourself."
        ) from None
    print("Successfully downloaded", filename, files.status(path).length, "bytes.")
    return path
