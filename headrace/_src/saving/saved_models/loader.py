"""Loading a SavedModel into a Session."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from headrace._src.core import confinement
from headrace._src.formats import files, message_files
from headrace._src.frontend.session import Session
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.saving.importing.nodes import BadGraphError
from headrace._src.saving.meta_import import ImportedMeta
from headrace._src.saving.saved_models import folders


def load(
    sess: Session,
    tags: Iterable[str],
    export_dir: Any,
    import_scope: str | None = None,
    **saver_kwargs: Any,
) -> Any:
    """Imports the MetaGraph that has `tags`, restores its variables and fills its tables.

    It gives the MetaGraphDef. `saver_kwargs` are those of `import_meta_graph`.
    """
    meta = folders.find_meta_graph(folders.read_saved_model(export_dir), tags)
    path = folders.model_file(export_dir) or files.as_path(export_dir)
    load_meta_graph(sess, meta, export_dir, path, import_scope=import_scope, **saver_kwargs)
    return meta


def load_meta_graph(
    sess: Session, meta: Any, export_dir: Any, path: str, **options: Any
) -> ImportedMeta:
    """`path` is the file that `meta` is from."""
    graph = sess.graph if sess else get_default_graph()
    with graph.as_default(), message_files.blaming(path, "has a bad graph", BadGraphError):
        imported = ImportedMeta(meta, **options)
        saver, prefix = imported.saver(), folders.variables_prefix(export_dir)
        # A model with no variables may still have a saver, and no checkpoint for it.
        if saver is not None and (imported.variables or files.glob(f"{files.escape(prefix)}*")):
            saver.restore(sess, prefix)
        if (name := folders.init_op_name(meta)) is not None:
            named = folders.asset_files(meta)
            with message_files.blaming(path, "has a bad initializer", KeyError, ValueError):
                initializer = imported.nodes.element(name)
                feeds = [imported.nodes.element(x.tensor_info.name) for x in named]
            paths = [folders.asset_path(export_dir, x.filename) for x in named]
            with confinement.forbidding():
                sess.run(initializer, dict(zip(feeds, paths, strict=True)))
    return imported
