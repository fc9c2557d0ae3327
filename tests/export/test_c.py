"""What a model computes once it is a C library, and which models can be one."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.export import targets
from headrace._src.export.c.library import Library
from headrace._src.export.model import DEFAULT_SIGNATURE, ExportError
from tests.export import c_programs, harness, survey
from tests.export.c_programs import AARCH64
from tests.export.cases import CASES, weights
from tests.export.harness import Case, check_case
from tests.outside import needs

pytestmark = needs("cc")

needs_qemu = needs("qemu-aarch64", f"{AARCH64}-gcc")


def library_of(case, folder, **options):
    harness.exported(harness.source_of(case), "c", folder, **options)
    return Library(folder / "exported" / "libmodel.so")


def _time_major(x):
    rows = tf.reshape(tf.transpose(x, [1, 0, 2]), [-1, 2]) @ weights(2, 3)
    first, _, last = tf.split(rows, 3)
    return tf.reshape(tf.concat([last, first], 0), [2, -1, 3])[0] + tf.ones([tf.shape(x)[0], 3])


def _growing(x):
    def step(n, rows, joined):
        return n + 1, rows.write(n, x * tf.cast(n, x.dtype)), tf.concat([joined, x + 1], 1)

    start = 0, tf.TensorArray(x.dtype, 0, dynamic_size=True), x
    shapes = [tf.TensorShape(dims) for dims in ([], None, [None, None])]
    _, rows, joined = tf.while_loop(lambda n, *_: n < 3, step, start, shapes)
    return tf.transpose(rows.stack(), [1, 0, 2]), joined


def _until_large(x):
    return tf.while_loop(lambda x: tf.reduce_max(tf.abs(x)) < 50, lambda x: [2 * x], [x])


INDEPENDENT = {
    **{name: CASES[name] for name in ("attention", "recurrent")},
    "time_major": Case(_time_major, [(None, 3, 2)]),
    "growing": Case(_growing, [(None, 2)]),
    "two_inputs": Case(lambda x, y, z: [x * y + z, x, z * 2], [(None, 3), (None, 1), (3,)]),
    "constants": Case(lambda x: [tf.zeros_like(x), x[:, :0], tf.constant(3)], [(None, 2)]),
    "scans": Case(lambda x: [tf.cumsum(x, 1, True, True), tf.cumprod(x, 1)], [(None, 6)]),
    "top_k": Case(lambda x: tf.nn.top_k(x, 2), [(None, 5)]),
    "own_rows": Case(lambda x: tf.gather(x, tf.argmax(x[..., 0], 1), batch_dims=1), [(None, 4, 2)]),
}
DEPENDENT = {
    "Mean 'Mean' may mix": lambda x: x - tf.reduce_mean(x, 0),
    "ReverseV2 'ReverseV2' may mix": lambda x: tf.reverse(x, [0]),
    "MatMul 'MatMul' may mix": lambda x: tf.matmul(x, x, transpose_b=True) @ x,
    "Reshape 'Reshape' may mix": lambda x: tf.reshape(tf.transpose(x), [-1, 4]) + x,
    "Max '.*' may mix|While 'While' may mix": _until_large,
    "'y0' has not one row for each": lambda x: tf.reshape(x, [-1, 2]),
    "'y0' depends on the size": lambda x: tf.shape(x)[0],
    "RealDiv 'truediv' depends on the size": lambda x: x / tf.cast(tf.shape(x)[0], x.dtype),
    "Greater 'Greater' depends on the size": lambda x: tf.cond(
        tf.shape(x)[0] > 5000, lambda: x, lambda: -x
    ),
    "StridedSlice 'strided_slice' depends on the size": lambda x: x[:7000],
    "does not work for a batch of 6": lambda x: x + tf.ones([3, 4]),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_a_model_of_fixed_shapes_gives_the_originals_results(name, tmp_path):
    check_case(CASES[name], "c", tmp_path, pin=True)


@pytest.mark.parametrize("case", INDEPENDENT.values(), ids=INDEPENDENT)
def test_any_batch_of_independent_examples_is_run_in_pieces(case, tmp_path):
    check_case(case, "c", tmp_path, batches=(1, 3, 4, 5, 7, 13), batch_sizes=[4])


@pytest.mark.parametrize("why", DEPENDENT)
def test_a_model_that_pieces_might_change_needs_its_shape(why, tmp_path):
    with pytest.raises(ExportError, match=f"({why}).*--shape x0=N,4"):
        library_of(Case(DEPENDENT[why], [(None, 4)]), tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_a_loop_may_run_for_as_long_as_the_data_says(tmp_path):
    check_case(Case(_until_large, [(None, 4)]), "c", tmp_path, pin=True)


def test_a_batch_of_one_that_is_squeezed_away_is_no_piece_of_another(tmp_path):
    case = Case(lambda x: tf.nn.softmax(tf.squeeze(x), 1), [(None, 2, 3)])
    library, source = library_of(case, tmp_path, batch_sizes=[1]), harness.source_of(case)
    for feeds in (harness.feeds_of(case, batch) for batch in (1, 3)):
        wanted = source[DEFAULT_SIGNATURE].run(feeds)["y0"]
        np.testing.assert_allclose(library.run([feeds["x0"]])[0].ravel(), wanted.ravel(), 1e-5)


@pytest.mark.parametrize("k", [3, 20])
def test_top_k_puts_nan_first_and_keeps_ties_in_order(k, tmp_path):
    x = np.random.default_rng(0).integers(4, size=(2, 20)).astype(np.float32)
    x[0, [3, 9]], x[1, 2:] = np.nan, -np.inf
    check_case(Case(lambda x: tf.nn.top_k(x, k), [x]), "c", tmp_path)


def test_each_example_and_each_run_draws_numbers_of_its_own(tmp_path):
    case = Case(lambda x: x + tf.random_uniform(tf.shape(x)), [(None, 3)])
    library = library_of(case, tmp_path, batch_sizes=[1])
    drawn = np.array([library.run([np.zeros((4, 3))]) for _ in range(2)])
    assert len(np.unique(drawn)) == 24 and 0 <= drawn.min() < drawn.max() < 1


def test_the_batch_sizes_share_one_copy_of_the_weights(tmp_path):
    library_of(Case(lambda x: x @ weights(1024, 96), [(None, 1024)]), tmp_path, batch_sizes=[2, 24])
    assert (tmp_path / "exported" / "libmodel.so").stat().st_size < 1.2 * 4 * 1024 * 96


def test_one_error_lists_every_op_that_cannot_be_compiled(tmp_path):
    def on_host(x):
        return tf.unique(x)[0], tf.py_func(np.sin, [x], x.dtype, stateful=False)

    def varying(n):
        return tf.range(n), tf.fill([n], 1.0)

    with pytest.raises(ExportError, match=r"C cannot .*\n  PyFunc.*\n  Unique"):
        library_of(Case(on_host, [(4,)]), tmp_path)
    with pytest.raises(ExportError, match=r"C cannot .*\n  Range.*shape depends.*\n  Fill"):
        library_of(Case(varying, [np.int32(2)]), tmp_path)


def _wide(x):
    """Large enough for threads, a sweep and Winograd's method."""
    for _ in range(2):
        x = tf.nn.relu(tf.nn.conv2d(x, weights(3, 3, 32, 32) / 8, 1, "SAME"))
    return tf.nn.log_softmax(tf.reshape(x, [-1, 16 * 16 * 32]) @ (weights(8192, 40) / 64))


WIDE = Case(_wide, [(None, 16, 16, 32)])


@needs_qemu
@pytest.mark.parametrize(
    "name",
    [pytest.param(x, marks=[pytest.mark.slow] * (x != "convolutions")) for x in ["wide", *CASES]],
)
def test_aarch64_gives_the_originals_results(name, tmp_path, monkeypatch):
    monkeypatch.setattr(targets, "find", lambda _: c_programs.aarch64_target(callers=2))
    check_case(CASES.get(name, WIDE), "c", tmp_path, [24 if name == "wide" else 3], pin=True)


@pytest.mark.slow
@pytest.mark.skipif(not survey.CASES.exists(), reason="needs the recorded cases")
@pytest.mark.parametrize("emulated", [False, pytest.param(True, marks=needs_qemu)])
def test_nine_in_ten_public_models_export(emulated, monkeypatch):
    if emulated:
        monkeypatch.setattr(targets, "find", lambda _: c_programs.aarch64_target())
    errors = dict(survey.survey("c", "models", pin=emulated or "samples"))
    failed = {name: error for name, error in errors.items() if error}
    assert len(failed) <= len(errors) / 10 and all(
        isinstance(x, ExportError) for x in failed.values()
    )
