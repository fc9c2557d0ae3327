"""Working out whether a program takes top-level `tensorflow` for TF1's or TF2's."""

from __future__ import annotations

import importlib
import os
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType

from headrace._src.cli import sources
from headrace._src.cli.sources import Name, Source
from headrace._src.core.module_aliases import KERAS_MODULES

# Headrace's own two APIs show the version of most names. These are telling ones that it may lack.
_V1_ONLY = """
    app contrib distributions examples flags gfile layers logging python_io FIFOQueue
    FixedLenFeature GraphDef Print RandomShuffleQueue Summary TFRecordReader TextLineReader
    decode_raw parse_single_example read_file sparse_placeholder data.make_one_shot_iterator
    image.resize_images nn.bidirectional_dynamic_rnn nn.dynamic_rnn nn.rnn_cell nn.static_rnn
    summary.FileWriter summary.merge summary.merge_all train.MonitoredTrainingSession train.Saver
    train.Supervisor train.import_meta_graph train.start_queue_runners
"""
_V2_ONLY = """
    autodiff optimizers nn.gelu summary.create_file_writer summary.record_if summary.trace_on
"""
_LISTED = {
    sources.split(name): version
    for version, names in ((1, _V1_ONLY), (2, _V2_ONLY))
    for name in names.split()
}


def source_is_v1(text: bytes, folder: str) -> bool:
    """Whether a script in `folder` is written for TF1."""
    script = Source(text)
    modules = sources.read_local_modules(script.imports, local_folders(folder))
    return is_v1({**modules, ("__main__",): script})


def module_is_v1(name: str, folder: str) -> bool:
    """Whether a module, run from `folder`, is written for TF1."""
    parts = sources.split(name)
    folders = local_folders(folder, own_package=parts[:1])
    return is_v1(sources.read_local_modules({(*parts, "__main__")}, folders))


def local_folders(folder: str, own_package: Name = ()) -> sources.Folders:
    """Installed libraries have no say in a program's style, unless the program is part of one."""
    local = [folder, *filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))]
    special = {own_package: [folder, *sys.path[1:]], ("tensorflow",): [], ("headrace",): []}
    return lambda name: special.get(name[:1], local)


def is_v1(modules: Mapping[Name, Source]) -> bool:
    """Whether a program's modules use more names that only TF1 has than that only TF2 has."""
    names = {name for source in modules.values() for name in _tensorflow_names(source, modules)}
    versions = [_only_version(name) for name in names]
    return versions.count(1) > versions.count(2)


def _tensorflow_names(source: Source, modules: Mapping[Name, Source]) -> Iterator[Name]:
    """What `source` takes from top-level `tensorflow`, to a depth of two."""
    uses = [followed(source.meanings(use), modules) for use in source.uses]
    for meanings in (*uses, *({name} for name in source.imports)):
        names = [name[1:] for name in meanings if name[:1] == ("tensorflow",)]
        # A variable that may be compat.v1, as after `tf = tf.compat.v1`, is taken to be.
        if not any(name[:1] == ("compat",) for name in names):
            yield from (name[:length] for name in names for length in (1, 2) if name)


def followed(names: set[Name], modules: Mapping[Name, Source], depth: int = 4) -> set[Name]:
    """`names`, traced through local modules that pass them on, as in `from common import tf`."""
    traced = set(names)
    for name in names if depth else ():
        for length in range(1, len(name)):
            if source := modules.get(name[:length]):
                traced |= followed(source.meanings(name[length:]), modules, depth - 1)
    return traced


def _only_version(name: Name) -> int | None:
    """1 or 2 if only that version's API has `name`."""
    if name in _LISTED:
        return _LISTED[name]
    apis = [importlib.import_module(api) for api in ("headrace.compat.v1", "headrace")]
    if f"headrace.{name[0]}" in KERAS_MODULES:  # Looking there would import Keras.
        is_keras_only = name[0] != "keras" and len(name) > 1
        return 2 if is_keras_only and name[1] not in dir(getattr(apis[0], name[0], None)) else None
    if len(name) > 1:
        apis = [getattr(api, name[0], None) for api in apis]  # type: ignore[misc]
    in_v1, in_v2 = (isinstance(api, ModuleType) and name[-1] in dir(api) for api in apis)
    return None if in_v1 == in_v2 else 1 if in_v1 else 2
