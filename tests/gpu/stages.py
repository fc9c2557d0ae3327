"""A look at what a session has run on GPUs."""

from headrace._src.runtime.on_gpu import GpuStage
from tests.native import compiled_variants


def gpu_stages(session):
    return [stage for stage in compiled_variants(session) if isinstance(stage, GpuStage)]


def modules_of(session):
    return [text for x in gpu_stages(session) for text in x._executable.code.modules.values()]
