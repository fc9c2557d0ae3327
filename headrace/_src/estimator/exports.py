"""Writing a model's graph for predictions as a SavedModel."""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.formats import files
from headrace._src.frontend.logs import get_logger
from headrace._src.saving.saved_models import constants
from headrace._src.saving.saved_models.builder import SavedModelBuilder
from headrace._src.training.scaffold import Scaffold


def signatures(receiver: Any, outputs: Mapping[str, Any]) -> dict[str, Any]:
    """One for each output and each set of inputs that suits it."""
    alternatives = receiver.receiver_tensors_alternatives or {}
    inputs = {f"{name}:": tensors for name, tensors in alternatives.items()}
    found = {}
    for prefix, tensors in {"": receiver.receiver_tensors, **inputs}.items():
        for key, output in outputs.items():
            try:
                found[prefix + key] = output.as_signature_def(tensors)
            except ValueError as error:
                get_logger().info("Leaving out the signature %r: %s", prefix + key, error)
    if constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY not in found:
        get_logger().warning("The export has no default signature. It has %s.", sorted(found))
    return found


def write(
    base: Any,
    session: Any,
    scaffold: Scaffold,
    signature_defs: Mapping[str, Any],
    assets_extra: Mapping[str, Any] | None,
    as_text: bool,
    strip_default_attrs: bool,
) -> bytes:
    """Adds a version to the folder `base`. A server that watches it never sees half of one."""
    folder = _next_version(files.as_path(base))
    temporary = files.temporary_name(folder)
    builder = SavedModelBuilder(temporary)
    try:
        builder.add_meta_graph_and_variables(
            session,
            [constants.SERVING],
            signature_defs,
            tf.get_collection(tf.GraphKeys.ASSET_FILEPATHS),
            clear_devices=True,
            main_op=tf.group(scaffold.local_init_op or Scaffold.default_local_init_op()),
            strip_default_attrs=strip_default_attrs,
            saver=scaffold.saver,
        )
        builder.save(as_text)
        for name, source in (assets_extra or {}).items():
            target = os.path.join(temporary, "assets.extra", name)
            files.makedirs(os.path.dirname(target))
            files.copy(source, target)
        files.rename(temporary, folder)
    except BaseException:
        files.remove_tree(temporary)
        raise
    get_logger().info("SavedModel written to: %s", folder)
    return os.fsencode(folder)


def versions(base: str) -> list[int]:
    """The numbers of the exports in a folder, oldest first."""
    names = [name.rstrip("/") for name in files.listdir(base)] if files.isdir(base) else []
    return sorted(int(name) for name in names if name.isdecimal() and len(name) == 10)


def _next_version(base: str) -> str:
    """Named by the time in seconds, or by the next number if exports come faster than that."""
    return os.path.join(base, str(max([int(time.time()), *(x + 1 for x in versions(base))])))
