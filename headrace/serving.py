"""The model server as a library. See docs/serving-library.md."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.serving.batching.parameters import BatchingOptions as BatchingOptions
from headrace._src.serving.batching.scheduler import Batcher as Batcher
from headrace._src.serving.core import ServerCore as ServerCore
from headrace._src.serving.file_source import (
    FileSystemSource as FileSystemSource,
    ModelFolder as ModelFolder,
)
from headrace._src.serving.futures import result_of as result_of
from headrace._src.serving.loaders import (
    CompositeLoader as CompositeLoader,
    DeltaLoader as DeltaLoader,
    FunctionLoader as FunctionLoader,
)
from headrace._src.serving.manager import Manager as Manager
from headrace._src.serving.metrics import Metrics as Metrics
from headrace._src.serving.models import Classification as Classification, Model as Model
from headrace._src.serving.options import ServerOptions as ServerOptions
from headrace._src.serving.policies import (
    All as All,
    AvailabilityPreserving as AvailabilityPreserving,
    Latest as Latest,
    ResourcePreserving as ResourcePreserving,
    Specific as Specific,
    SwapPolicy as SwapPolicy,
    Transition as Transition,
    VersionChoice as VersionChoice,
)
from headrace._src.serving.saved_models.loader import SavedModelLoader as SavedModelLoader
from headrace._src.serving.servables import (
    Loader as Loader,
    Source as Source,
    State as State,
    VersionStatus as VersionStatus,
)
from headrace._src.serving.signatures import Signature as Signature
from headrace._src.serving.tables import (
    LookupTable as LookupTable,
    LookupTableLoader as LookupTableLoader,
)
from headrace._src.serving.versions import Handle as Handle

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    NetworkOptions="serving.protocols.options",
    RestApp="serving.protocols.asgi",
    Server="serving.protocols.server",
)
