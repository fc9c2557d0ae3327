"""The mappings, a file for each family. Importing this enters them all in the table."""

from headrace._src.export.onnx_import.mappings import (  # noqa: F401
    control,
    convolution,
    elementwise,
    indexing,
    layouts,
    normalization,
    pooling,
    products,
    quantization,
    recurrent,
    reductions,
    resampling,
    sequences,
    sources,
)
