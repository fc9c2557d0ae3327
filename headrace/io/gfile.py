"""`tf.io.gfile`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    GFile="formats.file_object",
    copy="formats.gfile",
    exists="formats.files",
    get_registered_schemes="formats.gfile",
    glob="formats.gfile",
    isdir="formats.files",
    join="formats.gfile",
    listdir="formats.gfile",
    makedirs="formats.files",
    mkdir="formats.files",
    remove="formats.gfile",
    rename="formats.gfile",
    rmtree="formats.files:remove_tree",
    stat="formats.files:status",
    walk="formats.gfile",
)
