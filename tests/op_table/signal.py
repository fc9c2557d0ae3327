import numpy as np

from tests.op_table.row import Row, draw, positive

COMPLEX = ("complex128",)


def row(name, build, *inputs, dtypes=("float64",), order=2, native=False, tolerance=1.0):
    return Row(name, build, inputs, dtypes, order, native, tolerance)


def each(*names, arguments=()):
    return lambda tf, x: [getattr(tf.signal, name)(x, *arguments) for name in names]


def cosines(tf, x):
    forms = [(kind, norm) for kind in (2, 3, 4) for norm in (None, "ortho")]
    return [tf.signal.dct(x, 1), *(tf.signal.dct(x, kind, norm=norm) for kind, norm in forms)]


def windows(tf, length):
    signal = tf.signal
    return [
        signal.hann_window(length),
        signal.hann_window(length + 1),
        signal.hamming_window(length, periodic=False),
        signal.hamming_window(1),
        signal.vorbis_window(length),
        signal.kaiser_window(length, 3.0),
        signal.kaiser_bessel_derived_window(length),
    ]


def wav(tf, audio, rate):
    contents = tf.audio.encode_wav(audio, rate)
    return [contents, *tf.audio.decode_wav(contents), tf.audio.decode_wav(contents, 3, 7).audio]


def speech(tf, audio, rate):
    options = {"input": audio, "window_size": 50, "stride": 30}
    power = tf.raw_ops.AudioSpectrogram(magnitude_squared=True, **options)
    return [
        tf.raw_ops.AudioSpectrogram(**options),
        tf.raw_ops.Mfcc(spectrogram=power, sample_rate=rate),
        *(tf.raw_ops.Mfcc(spectrogram=power, sample_rate=low) for low in (7700, 7800)),
    ]


ROWS = [
    row("fft", each("fft", "fft2d", "fft3d"), draw(2, 3, 4, 5), dtypes=(*COMPLEX, "complex64")),
    row("ifft", each("ifft", "ifft2d", "ifft3d"), draw(2, 3, 4, 5), dtypes=COMPLEX),
    row("rfft", each("rfft", "rfft2d"), draw(2, 3, 4), dtypes=("float64", "float32")),
    row("rfft_odd", each("rfft", "rfft2d"), draw(4, 5)),
    row("rfft_padded", lambda tf, x, n: tf.signal.rfft2d(x, n), draw(2, 3), np.int32([4, 7])),
    row("irfft", each("irfft", "irfft2d"), draw(2, 3, 4), dtypes=COMPLEX),
    row("irfft_padded", each("irfft", arguments=[[9]]), draw(2, 3), dtypes=COMPLEX),
    row(
        "real_3d_cropped",
        lambda tf, x: tf.signal.irfft3d(tf.signal.rfft3d(x, [2, 5, 4]), [2, 3, 3]),
        draw(2, 3, 4, 5),
        order=0,
    ),
    row("shift", each("fftshift", "ifftshift"), draw(3, 4), native=True),
    row("shift_axis", each("fftshift", "ifftshift", arguments=[-1]), draw(2, 5), native=True),
    row("dct", cosines, draw(2, 5)),
    row("idct", lambda tf, x: [tf.signal.idct(x, n=n) for n in (3, 8)], draw(2, 5)),
    row("windows", windows, np.int32(6), order=0),
    row("frame", each("frame", arguments=[3, 2]), draw(2, 8), native=True),
    row("frame_padded", each("frame", arguments=[4, 3, True, 9, 0]), draw(7, 2), native=True),
    row(
        "frame_sizes", lambda tf, x, n: tf.signal.frame(x, n, n - 1, True), draw(2, 8), np.int32(4)
    ),
    row("overlap_and_add", each("overlap_and_add", arguments=[3]), draw(2, 3, 4), native=True),
    row("stft", each("stft", arguments=[6, 3]), draw(2, 16)),
    row("stft_sizes", lambda tf, x, n: tf.signal.stft(x, n, 2), draw(16), np.int32(5), order=0),
    row(
        "inverse_stft",
        lambda tf, x: tf.signal.inverse_stft(x, 7, 3, None, tf.signal.inverse_stft_window_fn(3)),
        draw(2, 3, 5),
        dtypes=COMPLEX,
    ),
    row("mdct", each("mdct", arguments=[8]), draw(2, 18)),
    row("inverse_mdct", each("inverse_mdct"), draw(2, 3, 4)),
    row(
        "mel_matrix",
        lambda tf, rate: tf.signal.linear_to_mel_weight_matrix(6, 17, rate, dtype=tf.float64),
        np.int32(8000),
        order=0,
        native=True,
    ),
    row("mfccs", each("mfccs_from_log_mel_spectrograms"), positive(2, 7)),
    row("wav", wav, draw(5, 2, low=-1.2, high=1.2), np.int32(8000), dtypes=("float32",), order=0),
    row("speech", speech, draw(140, 2), np.int32(16000), dtypes=("float32",), order=0),
]
