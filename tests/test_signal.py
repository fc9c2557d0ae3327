"""FFTs, frames and WAV files: round trips, edges and errors."""

import io
import struct
import wave

import numpy as np
import pytest

import headrace as tf
from tests import test_ops
from tests.op_table.row import draw
from tests.op_table.signal import each, row

signal = tf.signal
Invalid = tf.errors.InvalidArgumentError
NOISE = np.random.default_rng(0).normal(size=(3, 4, 40)).astype(np.float32)

BEYOND_TENSORFLOW = [
    (row("cropped", each("rfft3d", arguments=[[2, 5, 3]]), draw(3, 4, 5)), "float64"),
    (row("cropped_inverse", each("irfft3d", arguments=[[2, 5, 4]]), draw(3, 4, 5)), "complex128"),
    (row("real_nd", each("rfftnd", arguments=[[3, 4], [2, 0]]), draw(3, 2, 5)), "float64"),
    (row("nd", each("fftnd", "ifftnd", "irfftnd", arguments=[[5], [0]]), draw(4, 2)), "complex128"),
]
"""Gradients that TensorFlow lacks or fails on."""


def close(actual, expected):
    assert np.shape(actual) == np.shape(expected)
    np.testing.assert_allclose(actual, expected, 1e-4, 1e-4)


@pytest.mark.parametrize(("case", "dtype"), BEYOND_TENSORFLOW, ids=lambda x: getattr(x, "name", x))
def test_gradients(case, dtype, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    test_ops.test_gradients(case, dtype)


@pytest.mark.parametrize("kind", ["fft", "ifft", "rfft", "irfft"])
@pytest.mark.parametrize(
    "arguments", [(None, None, None), ([5, 7], [2, 0], "ortho"), (None, [1], "forward")]
)
def test_any_axes_as_numpy(eager, kind, arguments):
    x = NOISE if kind == "rfft" else NOISE + 1j * NOISE[::-1]
    close(getattr(signal, f"{kind}nd")(x, *arguments), getattr(np.fft, f"{kind}n")(x, *arguments))


def test_empty_signals(eager):
    assert signal.fft2d(np.zeros((3, 0), np.complex64)).shape == (3, 0)
    assert signal.rfft(tf.zeros([2, 0])).shape == (2, 0)
    assert signal.irfft(np.zeros((0, 3), np.complex64)).shape == (0, 4)
    close(signal.rfft(tf.zeros([0]), [4]), np.zeros(3))
    assert signal.stft(NOISE, 50, 10).shape == (3, 4, 0, 33)


def test_frames(eager):
    assert signal.frame(tf.range(5), 3, 2).numpy().tolist() == [[0, 1, 2], [2, 3, 4]]
    assert signal.frame(tf.range(3), 2, 2, True, 9).numpy().tolist() == [[0, 1], [2, 9]]
    assert signal.overlap_and_add([[1, 2], [3, 4]], 1).numpy().tolist() == [1, 5, 4]
    assert signal.overlap_and_add([[1, 2], [3, 4]], 3).numpy().tolist() == [1, 2, 0, 3, 4]


def test_only_a_window_of_even_length_is_periodic(eager):
    close(signal.hann_window(4), [0, 0.5, 1, 0.5])
    close(signal.hann_window(5), [0, 0.5, 1, 0.5, 0])
    close(signal.kaiser_window(7, 5.0), np.kaiser(7, 5.0))


def test_inverse_stft_restores_all_but_the_ends(eager):
    window = signal.inverse_stft_window_fn(3)
    restored = signal.inverse_stft(signal.stft(NOISE, 10, 3), 10, 3, window_fn=window)
    close(restored[..., 10:-10], NOISE[..., 10:-10])


@pytest.mark.parametrize(
    "window", [None, signal.vorbis_window, signal.kaiser_bessel_derived_window]
)
@pytest.mark.parametrize("norm", [None, "ortho"])
def test_inverse_mdct_restores_all_but_the_ends(eager, window, norm):
    restored = signal.inverse_mdct(signal.mdct(NOISE, 8, window, norm=norm), window, norm)
    close(restored[..., 4:-4], NOISE[..., 4:-4])


@pytest.mark.parametrize("kind", [2, 3, 4])
def test_orthonormal_idct_undoes_dct(eager, kind):
    close(signal.idct(signal.dct(NOISE, kind, norm="ortho"), kind, norm="ortho"), NOISE)


def test_sizes_may_be_fed():
    v1 = tf.compat.v1
    x, length = v1.placeholder(tf.float32), v1.placeholder(tf.int32, [])
    spectra = signal.stft(x, length, length // 2, window_fn=None)
    with v1.Session() as session:
        first = session.run(spectra, {x: NOISE, length: 12})[..., 0, :]
    close(first, np.fft.rfft(NOISE[..., :12], 16))


def wav_file():
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((2, 2, 8000, 0, "NONE", ""))
        writer.writeframes(struct.pack("<4h", 16384, -32768, 1, 32767))
    return file.getvalue()


def test_wav_files_are_those_of_pythons_wave(eager):
    contents = wav_file()
    assert tf.audio.encode_wav([[0.5, -3.0], [0.5 / 32768, 1.0]], 8000).numpy() == contents
    audio, rate = tf.audio.decode_wav(contents[:36] + b"LIST\1\0\0\0x\0" + contents[36:], 3, 3)
    assert rate == 8000
    assert (audio * 32768).numpy().tolist() == [[16384, -32768, -32768], [1, 32767, 32767], [0] * 3]


@pytest.mark.parametrize("is_extensible", [False, True])
@pytest.mark.parametrize(
    ("coding", "data"),
    [
        (1, bytes([192, 0])),
        *((1, bytes(n - 1) + b"\x40" + bytes(n - 1) + b"\x80") for n in (2, 3, 4)),
        *((3, struct.pack(f"<2{kind}", 0.5, -1)) for kind in "fd"),
    ],
)
def test_other_kinds_of_sample_written_to_a_pipe(eager, coding, data, is_extensible):
    sizes = 1, 100, 50 * len(data), len(data) // 2, 4 * len(data)
    header = struct.pack("<HHIIHH", 0xFFFE if is_extensible else coding, *sizes)
    header += struct.pack("<HHIH14x", 22, sizes[-1], 4, coding) * is_extensible
    start = b"RIFF\xff\xff\xff\xffWAVEfmt " + struct.pack("<I", len(header)) + header
    audio, rate = tf.audio.decode_wav(start + b"data\xff\xff\xff\xff" + data)
    assert (audio.numpy().tolist(), rate) == ([[0.5], [-1]], 100)


def test_every_truncation_of_a_wav_file_is_refused(eager):
    contents = wav_file()
    for length in range(len(contents)):
        with pytest.raises(Invalid, match="WAV"):
            tf.audio.decode_wav(contents[:length])


@pytest.mark.parametrize(
    ("offset", "patch", "message"),
    [
        (16, b"\xff\xff\xff\x7f", "claims"),
        (40, b"\xfe\xff\xff\xff", "claims"),
        (20, b"\3\0", "16 bits and coding 3"),
        (22, b"\0\0", "0 channels"),
        (24, b"\xff\xff\xff\xff", "do not fit"),
    ],
)
def test_a_faulty_wav_header_is_refused(eager, offset, patch, message):
    contents = wav_file()
    with pytest.raises(Invalid, match=message):
        tf.audio.decode_wav(contents[:offset] + patch + contents[offset + len(patch) :])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: signal.fft(tf.ones([2])), ValueError, "complex64"),
        (lambda: signal.rfft2d([1.0]), ValueError, "rank 2 or more"),
        (lambda: signal.rfft([1.0], [2, 2]), ValueError, "fft_length"),
        (lambda: signal.rfft([1.0], [-2]), ValueError, "at least 0"),
        (lambda: tf.raw_ops.RFFT(input=[1.0], fft_length=[4]), Invalid, "length 4 or more"),
        (lambda: signal.rfftnd(NOISE, axes=[0, -3]), Invalid, "must differ"),
        (lambda: signal.frame(NOISE, 4, 0), ValueError, "frame_step"),
        (lambda: signal.dct(NOISE, 1, norm="ortho"), ValueError, "norm"),
        (lambda: signal.dct(NOISE, axis=0), NotImplementedError, "axis"),
        (lambda: signal.mdct(NOISE, 6), ValueError, "multiple of 4"),
        (lambda: signal.linear_to_mel_weight_matrix(sample_rate=100), ValueError, "twice"),
        (lambda: tf.audio.encode_wav([[0.0]], 0), Invalid, "0 Hz"),
        (lambda: tf.audio.decode_wav(wav_file(), 2**20, 2**20), Invalid, "more than"),
    ],
)
def test_errors(eager, call, error, message):
    with pytest.raises(error, match=message):
        call()
