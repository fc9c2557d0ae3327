import itertools
import time
import weakref

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace import errors, serving
from headrace._src.formats.serving_apis import PredictionLog
from headrace._src.saving.saved_models import folders
from headrace._src.serving import plain_files, warmup
from headrace._src.serving.protocols import statuses
from headrace._src.serving.saved_models import any_shape, compiling, rows
from tests.serving.library.building import eventually, save, save_adder, save_function


def load(path, warm_up=False):
    return serving.SavedModelLoader(path, warm_up=warm_up).load()


def runner_of(model):
    (plan,) = model.signature()._plans.values()
    return plan.runners[0]


def compiled_shapes(model):
    return [key[0] for key, variant in list(runner_of(model).variants.items()) if variant.compiled]


def test_a_request_is_checked(tmp_path):
    model, x = load(save_adder(tmp_path / "m", 1)), np.zeros((2, 2), "f")
    assert model.predict({"x": x})["y"].tolist() == [[1, 1], [1, 1]]  # Not the declared shape.
    for arguments, kind, problem in [
        (({},), errors.InvalidArgumentError, "Missing but required: {x}"),
        (({"x": x, "z": x},), errors.InvalidArgumentError, "Sent extra: {z}"),
        (({"x": x.astype(int)},), errors.InvalidArgumentError, "to be float32 but int64"),
        (({"x": [[1], []]},), errors.InvalidArgumentError, "is not a float32 tensor"),
        (({"x": x}, "other"), errors.FailedPreconditionError, 'key "other" not found'),
        (({"x": x}, "", ["z"]), errors.InvalidArgumentError, "alias not found"),
        (({"x": x}, "", ["y", "y"]), errors.InvalidArgumentError, "duplicate"),
        (({"x": x}, "", [], time.monotonic()), errors.DeadlineExceededError, None),
    ]:
        with pytest.raises(kind, match=problem):
            model.predict(*arguments)


def save_with_last_row_replaced(path):
    """By InplaceUpdate, whose translation works out the last row from the shape of its input."""

    def build():
        x = tf.placeholder(tf.float32, [2])
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [1.0]), 0.0)
        tf.add(tf.Variable([6.0], use_resource=False), table.lookup(tf.constant("a")), "seven")
        tf.constant([-1], name="rows")
        return {"x": x}, {"y": tf.identity(x, "y")}

    saved = folders.read_saved_model(save(path, build, tf.tables_initializer))
    (node,) = (x for x in saved.meta_graphs[0].graph_def.node if x.name == "y")
    node.op = "InplaceUpdate"
    node.input.extend(["rows", "seven"])
    (path / "saved_model.pb").write_bytes(saved.SerializeToString())
    return path


def test_no_declared_size_is_used_for_an_input_of_another(tmp_path, monkeypatch):
    model = load(save_with_last_row_replaced(tmp_path / "m"))
    for size in 2, 4, 1, 2:
        assert model.predict({"x": np.zeros(size, "f")})["y"].tolist() == [0] * (size - 1) + [7]
    monkeypatch.setattr(any_shape, "MAX_GRAPH_BYTES", 0)
    with pytest.raises(errors.InvalidArgumentError, match=r"shape \(3,\), not \(2,\)"):
        load(tmp_path / "m").predict({"x": np.ones(3, "f")})


def test_a_sparse_signature_is_refused_when_it_is_called_not_loaded(tmp_path):
    def build():
        x = tf.sparse_placeholder(tf.float32)
        return {"x": x}, {"y": x.values}

    model = load(save(tmp_path / "m", build), warm_up=True)
    with pytest.raises(errors.UnimplementedError, match="sparse"):
        model.predict({"x": [1.0]})


def test_a_filter_can_leave_out_a_sparse_output(tmp_path):
    def build():
        x = tf.placeholder(tf.float32, [1])
        return {"x": x}, {"dense": x + 1, "sparse": tf.SparseTensor([[0]], x, [2])}

    model = load(save(tmp_path / "m", build))
    assert model.predict({"x": [1.0]}, output_filter=["dense"]) == {"dense": [2]}
    with pytest.raises(errors.UnimplementedError, match="sparse"):
        model.predict({"x": [1.0]})


def test_a_client_is_told_an_ops_error_without_lines_of_the_server(tmp_path):
    model = load(save_function(tmp_path / "m", lambda x: tf.gather([1], x), (), tf.int32))
    with pytest.raises(errors.InvalidArgumentError, match="Made at") as caught:
        model.predict({"x": 5})
    assert statuses.brief(caught.value.message).endswith("is not in [0, 1).")


def test_only_so_many_filters_keep_a_plan(tmp_path):
    def build():
        x = tf.placeholder(tf.int32, [])
        return {"x": x}, {str(n): x + n for n in range(6)}

    model = load(save(tmp_path / "m", build))
    for keys in itertools.combinations("012345", 3):
        assert model.predict({"x": 0}, output_filter=keys) == {key: int(key) for key in keys}
    assert len(model.signature()._plans) < 20


def test_warm_up_compiles_from_the_signature(tmp_path):
    assert compiled_shapes(load(save_adder(tmp_path / "m", 1), warm_up=True)) == [(1,)]


def test_closing_frees_the_weights_and_the_code_of_a_model_that_is_still_referred_to(tmp_path):
    model = load(save_adder(tmp_path / "m", 1), warm_up=True)
    held = [weakref.ref(cell.value) for cell in model._executor._cells.values()]
    held += [weakref.ref(x.compiled) for x in runner_of(model).variants.values()]
    model.close()
    assert [reference() for reference in held] == [None, None]


def test_warm_up_replays_and_checks_its_file(tmp_path):
    path, log = save_adder(tmp_path / "m", 1), PredictionLog()
    log.predict_log.request.inputs["x"].CopyFrom(tf.make_tensor_proto([1.0, 2, 3]))
    (path / "assets.extra").mkdir()

    def load_with(records):
        with tf.io.TFRecordWriter(path / warmup.REQUESTS_FILE) as writer:
            for record in records:
                writer.write(record)
        return load(path, warm_up=True)

    good = log.SerializeToString()
    assert compiled_shapes(load_with([good])) == [(3,)]
    for records, problem in [([b"\xff"], "parse"), ([b""], "log_type"), ([good] * 1001, "exceeds")]:
        with pytest.raises(errors.InvalidArgumentError, match=problem):
            load_with(records)


def test_a_shape_that_recurs_is_compiled_and_serves_similar_batch_sizes(tmp_path):
    model = load(save_adder(tmp_path / "m", 1))
    for _ in range(2):
        for count in range(17, 21):
            x = np.arange(count, dtype="f")
            assert model.predict({"x": x})["y"].tolist() == (x + 1).tolist()
        eventually(lambda: compiled_shapes(model) == [(20,)])
    assert all(n <= rows.bucket(n) <= 1.25 * n for n in range(1, 3000))
    assert len(set(map(rows.bucket, range(1, 1025)))) == 36


def test_varying_shapes_cause_bounded_compiling_and_memory(tmp_path, monkeypatch):
    for name, value in [
        ("_COMPILES_PER_DOUBLING", 1),
        ("_KEPT_COMPILED", 2),
        ("_COUNTED_SHAPES", 9),
    ]:
        monkeypatch.setattr(compiling, name, value)
    monkeypatch.setattr(compiling.Compiler, "offer", lambda self, job: job())
    model = load(save_function(tmp_path / "m", tf.reduce_sum))
    for count in range(1, 40):
        for _ in range(8):
            assert model.predict({"x": np.ones(count, "f")})["y"] == count
    runner = runner_of(model)
    assert (runner.compiles, len(runner.variants), compiled_shapes(model)) == (3, 9, [(2,), (3,)])


SQUARE = np.arange(9, dtype="f").reshape(3, 3)
BY_ROW = [
    lambda x: tf.nn.softmax(x @ SQUARE + [1, 2, 3]),
    lambda x: tf.reshape(x, [tf.shape(x)[0], 3, 1])[:, 1:],
    lambda x: tf.gather(SQUARE, tf.argmax(x, 1)),
    lambda x: tf.concat([x, tf.pad(x, [[0, 0], [1, 0]])], -1),
    lambda x: x - tf.reduce_mean(x, 1, keepdims=True),
]
ACROSS_ROWS = [
    lambda x: x - tf.reduce_mean(x, 0),
    lambda x: x / tf.cast(tf.shape(x)[0], tf.float32),
    lambda x: tf.nn.softmax(x[:, 0]),
    lambda x: tf.reshape(x, [-1]),
    lambda x: tf.concat([x, x], 0),
    lambda x: tf.pad(x, [[1, 0], [0, 0]]),
    lambda x: tf.gather(x, tf.argmax(x, 1)),
    lambda x: tf.split(tf.concat([x, x], 1), 3)[0],
    lambda x: x @ tf.transpose(x) @ x,
    lambda x: x[::-1],
    lambda x: x[1:],
    tf.cumsum,
]


@pytest.mark.parametrize("function", BY_ROW + ACROSS_ROWS)
def test_spare_rows_are_added_only_where_they_change_nothing(function, tmp_path):
    model = load(save_function(tmp_path / "m", function, (None, 3)))
    x = np.random.default_rng(0).random((9, 3), "f")
    with tf.Session() as session:
        expected = session.run(function(tf.constant(x)))
    np.testing.assert_allclose(model.predict({"x": x})["y"], expected, 1e-5, 1e-6)
    assert bool(model.signature()._row_shapes) == (function in BY_ROW)


def first_of(dataset):
    return tf.data.make_one_shot_iterator(dataset).get_next()


def read_with_reader(path):
    queue = tf.FIFOQueue(1, tf.string, [()])
    with tf.control_dependencies([queue.enqueue(path)]):
        return tf.WholeFileReader().read(queue)[1]


def after(effect):
    with tf.control_dependencies([effect]):
        return tf.constant("done")


def table_size(path):
    lines = tf.lookup.TextFileInitializer(tf.identity(path), tf.string, -2, tf.int64, -1)
    return after(tf.lookup.StaticHashTable(lines, -1).initializer)


FILE_USES = {
    "read": tf.read_file,
    "list": lambda path: tf.matching_files(tf.strings.join([path, "*"])),
    "write": lambda path: after(tf.write_file(path, "lost")),
    "restore": lambda path: tf.raw_ops.RestoreV2(
        prefix=path, tensor_names=["a"], shape_and_slices=[""], dtypes=[tf.string]
    )[0],
    "table": table_size,
    "reader": read_with_reader,
    "dataset": lambda path: tf.data.experimental.get_single_element(
        tf.data.TextLineDataset(path).prefetch(1)
    ),
    "map": lambda path: tf.data.experimental.get_single_element(
        tf.data.Dataset.from_tensors(path).map(tf.read_file, num_parallel_calls=2)
    ),
}


@pytest.mark.parametrize("use", FILE_USES)
def test_a_model_has_no_access_to_files(use, tmp_path):
    (secret := tmp_path / "secret").write_text("secret")
    model = load(save_function(tmp_path / "m", FILE_USES[use], (), tf.string))
    with pytest.raises(errors.PermissionDeniedError):
        model.predict({"x": str(secret)})

    def build():
        return {"x": tf.constant(0)}, {"y": tf.constant(1)}

    save(tmp_path / "n", build, lambda: tf.group(FILE_USES[use](tf.constant(str(secret)))))
    with pytest.raises(errors.PermissionDeniedError):
        load(tmp_path / "n")
    assert secret.read_text() == "secret"


def save_with_asset(folder):
    (folder / "words").write_text("words")

    def build():
        path, text = tf.constant(str(folder / "words")), tf.Variable("")
        tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, path)
        tf.add_to_collection("init", text.assign(tf.read_file(path)))
        return {"x": tf.constant(0)}, {"y": tf.identity(text)}

    return save(folder / "m", build, lambda: tf.group(tf.get_collection("init")))


def move_behind_link(path, target):
    path.rename(target)
    path.symlink_to(target)


@pytest.mark.parametrize("name", ["assets/words", "variables/variables.data-00000-of-00001"])
def test_a_file_may_not_be_a_link_out_of_the_model(tmp_path, name):
    (tmp_path / "linked").symlink_to(save_with_asset(tmp_path))
    assert load(tmp_path / "linked").predict({"x": 0})["y"] == b"words"
    move_behind_link(tmp_path / "m" / name, tmp_path / "outside")
    with pytest.raises(errors.PermissionDeniedError, match="follow_model_links"):
        load(tmp_path / "m")
    model = serving.SavedModelLoader(tmp_path / "m", warm_up=False, follows_links=True).load()
    assert model.predict({"x": 0})["y"] == b"words"


@pytest.mark.parametrize(
    ("names", "store"),
    [
        ("assets variables saved_model.pb", "base/1/..data"),
        ("assets/* variables/* saved_model.pb", "blobs"),
        ("assets variables", "base/shared"),
        ("variables", "weights"),
    ],
)
def test_links_may_lead_to_the_models_own_folders(tmp_path, names, store):
    (tmp_path / "base").mkdir()
    version = save_with_asset(tmp_path).rename(tmp_path / "base/1")
    (tmp_path / store).mkdir()
    for path in [x for name in names.split() for x in version.glob(name)]:
        move_behind_link(path, tmp_path / store / path.name)
    assert load(version).predict({"x": 0})["y"] == b"words"


def test_a_link_to_nothing_hides_no_other_file(tmp_path):
    path = save_adder(tmp_path / "m", 1)
    before = serving.SavedModelLoader(path).estimate_memory()
    (path / "stale").symlink_to(tmp_path / "nothing")
    assert serving.SavedModelLoader(path).estimate_memory() == before > 0


def test_an_asset_that_is_being_written_does_not_load(tmp_path, monkeypatch):
    asset = save_with_asset(tmp_path) / "assets/words"
    monkeypatch.setattr(plain_files.time, "sleep", lambda _: asset.write_text("more words"))
    with pytest.raises(errors.UnavailableError, match="still being written"):
        load(tmp_path / "m")


def test_a_model_that_calls_python_does_not_load(tmp_path):
    path = save_function(tmp_path / "m", lambda x: tf.py_func(abs, [x], tf.float32))
    with pytest.raises(errors.UnimplementedError, match="calls Python"):
        load(path)
