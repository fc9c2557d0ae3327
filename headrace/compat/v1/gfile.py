"""`tf.compat.v1.gfile`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    Copy="formats.gfile:copy_v1",
    DeleteRecursively="formats.gfile:rmtree_v1",
    Exists="formats.gfile:exists_v1",
    FastGFile="formats.file_object",
    GFile="formats.file_object",
    Glob="formats.gfile:glob_v1",
    IsDirectory="formats.gfile:isdir_v1",
    ListDirectory="formats.gfile:listdir_v1",
    MakeDirs="formats.gfile:makedirs_v1",
    MkDir="formats.gfile:mkdir_v1",
    Open="formats.file_object:GFile",
    Remove="formats.gfile:remove_v1",
    Rename="formats.gfile:rename_v1",
    Stat="formats.gfile:stat_v1",
    Walk="formats.gfile:walk_v1",
)
