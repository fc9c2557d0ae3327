"""What a saved object may own besides variables: resources, and files."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, text
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph.building import convert
from headrace._src.graph.scopes import init_scope
from headrace._src.graph.tensor import Tensor


class TrackableResource(Trackable):
    """Owns a resource, such as a table. A SavedModel keeps the ops of its two methods."""

    _resource_handle: Tensor | None = None

    def __init__(self, device: str = "") -> None:
        self._resource_device = device

    def _create_resource(self) -> Any:
        """Makes the resource in the current graph or function, and gives its handle."""
        raise NotImplementedError(f"{type(self).__name__} must define _create_resource.")

    def _initialize(self) -> Any:
        """Fills the resource of `resource_handle`."""

    @property
    def resource_handle(self) -> Any:
        if self._resource_handle is None:
            with init_scope():
                self._resource_handle = self._create_resource()
        return self._resource_handle


class Asset(Trackable):
    """A file that a SavedModel keeps a copy of."""

    def __init__(self, path: Any) -> None:
        with init_scope():
            self._path = convert(text.path_to_str(path), dtypes.string, "asset_path")

    @property
    def asset_path(self) -> Tensor:
        """Where the file is: after loading, inside the SavedModel."""
        return self._path

    @property
    def dtype(self) -> dtypes.DType:
        return dtypes.string

    def _as_tensor(self) -> Tensor:
        return self.asset_path
