"""`tf.compat.v1.spectral`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.signal.cosine import dct as dct, idct as idct
from headrace._src.ops.signal.fourier import (
    fft as fft,
    fft2d as fft2d,
    fft3d as fft3d,
    ifft as ifft,
    ifft2d as ifft2d,
    ifft3d as ifft3d,
    irfft as irfft,
    irfft2d as irfft2d,
    irfft3d as irfft3d,
    rfft as rfft,
    rfft2d as rfft2d,
    rfft3d as rfft3d,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
