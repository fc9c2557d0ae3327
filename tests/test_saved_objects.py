"""TF2 SavedModels: those that TensorFlow wrote, our own, and the recorded public ones."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import headrace as tf
from headrace._src.formats.meta_graph import SavedModel
from headrace.python.framework.convert_to_constants import convert_variables_to_constants_v2
from tests import saved_object_cases as cases, saved_object_scenarios as scenarios

pytestmark = pytest.mark.usefixtures("eager")

FILES = Path(__file__).parent / "files" / "saved_objects"
ANSWERS = json.loads((FILES / "answers.json").read_text())
PUBLIC_MODELS = Path(__file__).parents[2] / "shared" / "cases" / "models.zip"


@pytest.mark.parametrize("case", cases.WRITTEN_BY_TENSORFLOW)
def test_what_tensorflow_wrote(case):
    cases.assert_close(cases.answers(tf, case, FILES / case), ANSWERS[case])


@pytest.mark.parametrize("case", cases.CASES)
def test_what_we_write(case, tmp_path):
    cases.write(tf, case, tmp_path / "first")
    moved = (tmp_path / "first").rename(tmp_path / "moved")
    cases.assert_close(cases.answers(tf, case, moved), ANSWERS[case])
    if case in cases.SERVED:
        cases.assert_close(cases.served(tf, case, moved), ANSWERS[f"{case} served"])


@pytest.mark.parametrize("case", cases.WRITTEN_BY_TENSORFLOW)
def test_a_loaded_model_is_saved_again(case):
    cases.assert_close(cases.saved_again(tf, case, FILES / case), ANSWERS[case])


def test_an_object_is_restored_by_its_own_functions(tmp_path):
    cases.write(tf, "own_state", tmp_path)
    assert cases.answers(tf, "own_state", tmp_path) == [[2.0, 4.0], [1.0, 2.0]]
    assert cases.saved_again(tf, "own_state", tmp_path) == [[2.0, 4.0], [1.0, 2.0]]


@pytest.mark.parametrize("name", scenarios.SCENARIOS)
def test_scenario(name, tmp_path):
    cases.assert_close(scenarios.run(tf, name, tmp_path), ANSWERS[name])


def test_slots_and_signatures_outlast_saving_again(tmp_path):
    tf.saved_model.save(tf.saved_model.load(FILES / "keras_2"), tmp_path)
    key = (
        "layer_with_weights-0/kernel/.OPTIMIZER_SLOT/optimizer/momentum/.ATTRIBUTES/VARIABLE_VALUE"
    )
    expected = tf.train.load_variable(str(FILES / "keras_2/variables/variables"), key)
    for model in map(tf.saved_model.load, (FILES / "keras_2", tmp_path)):
        slot = model.optimizer.get_slot(model.trainable_variables[0], "momentum")
        np.testing.assert_array_equal(slot, expected)
        assert list(model.signatures) == ["serving_default"]


def test_a_function_by_itself(tmp_path):
    function = tf.function(lambda x: x * 2, [tf.TensorSpec([])], autograph=False)
    for root in (function, function.get_concrete_function()):
        model = scenarios.reloaded(tf, root, tmp_path, root)
        assert model(3.0) == model.signatures["serving_default"](x=3.0)["output_0"] == 6.0


def test_a_tf1_model_that_names_no_initializer_has_its_tables_filled(tmp_path):
    v1 = tf.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [5]), 0)
        key = v1.placeholder(tf.int32, [])
        signature = v1.saved_model.predict_signature_def({"key": key}, {"y": table.lookup(key)})
        builder = v1.saved_model.Builder(str(tmp_path))
        builder.add_meta_graph_and_variables(session, ["serve"], {"find": signature})
        builder.save()
    assert tf.saved_model.load(tmp_path).signatures["find"](key=1)["y"] == 5


def test_a_trace_of_a_type_that_we_lack_is_left_out_of_a_new_save(tmp_path):
    path = shutil.copytree(FILES / "composites", tmp_path / "first") / "saved_model.pb"
    saved = SavedModel.FromString(path.read_bytes())
    objects = saved.meta_graphs[0].object_graph_def
    (name,) = (name for node in objects.nodes for name in node.function.concrete_functions)
    outputs = objects.concrete_functions[name].output_signature.dict_value.fields
    outputs["rows"].type_spec_value.type_spec_class = 0
    path.write_bytes(saved.SerializeToString())
    model = scenarios.reloaded(tf, tf.saved_model.load(path.parent), tmp_path / "again")
    assert (model.twice.concrete_functions, list(model.signatures)) == ([], ["serving_default"])


def test_second_gradients_through_a_loop_that_tensorflow_wrote(tmp_path):
    def second(model):
        def first():
            return cases.gradients(tf, lambda: model.run(x, 3)[0], [x])[0]

        x = tf.constant([1.0, 2.0])
        return cases.plain(tf, cases.gradients(tf, first, [x, model.rate]))

    original, _ = cases.make_loops(tf, tmp_path)
    cases.assert_close(second(tf.saved_model.load(FILES / "loops")), second(original))


def test_custom_gradients_in_branches_and_loops(tmp_path):
    @tf.custom_gradient
    def squared(x):
        y = x * x
        return y, lambda grad: grad * y

    def repeated(x):
        x = tf.cond(x > 0, lambda: squared(x), lambda: x)
        return tf.while_loop(lambda n, x: n < 2, lambda n, x: (n + 1, squared(x)), [0, x])[1]

    model, x = tf.Module(), tf.constant(2.0)
    model.repeated = tf.function(repeated, [tf.TensorSpec([])], autograph=False)
    loaded = scenarios.reloaded(tf, model, tmp_path)
    assert cases.gradients(tf, lambda: loaded.repeated(x), [x])[0] == 4 * 16 * 256
    loaded = scenarios.reloaded(tf, model, tmp_path, experimental_custom_gradients=False)
    with pytest.raises(LookupError, match="gradient"):
        cases.gradients(tf, lambda: loaded.repeated(x), [x])


def test_a_frozen_function_keeps_its_checks_and_tables_and_cannot_assign():
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [5.0]), 0.0)
    scale = tf.Variable(2.0)

    def frozen(function):
        concrete = tf.function(function, autograph=False).get_concrete_function(tf.constant(1))
        return convert_variables_to_constants_v2(concrete)

    def checked(key):
        tf.debugging.assert_positive(key)
        return table.lookup(key) * scale

    function = frozen(checked)
    scale.assign(3.0)
    assert cases.plain(tf, function(key=1)) == [10.0]
    with pytest.raises(tf.errors.InvalidArgumentError, match="x > 0"):
        function(-1)
    with pytest.raises(ValueError, match="would change a constant"):
        frozen(lambda key: scale.assign_add(1.0))


def public_models():
    if not PUBLIC_MODELS.exists():
        return []
    with zipfile.ZipFile(PUBLIC_MODELS) as archive:
        names = [Path(x) for x in archive.namelist() if x.endswith("case.json")]
    return [str(name.parent) for name in names if name.parent.parent.name == "savedmodel"]


def recorded(arrays, key):
    array = arrays[key]
    if array.dtype.kind != "S":
        return array
    items = array.ravel().tolist()
    lengths = arrays[f"{key}.lengths"].ravel() if f"{key}.lengths" in arrays else map(len, items)
    padded = [item.ljust(length, b"\0") for item, length in zip(items, lengths, strict=True)]
    return np.array(padded, object).reshape(array.shape)


@pytest.mark.parametrize("name", public_models())
def test_public_model(name, tmp_path):
    with zipfile.ZipFile(PUBLIC_MODELS) as archive:
        archive.extractall(tmp_path, [x for x in archive.namelist() if x.startswith(f"{name}/")])
    case = json.loads((tmp_path / name / "case.json").read_text())
    arrays = dict(np.load(tmp_path / name / "expected.npz"))
    model = tf.saved_model.load(tmp_path / name / case["dir"], case["tags"])
    for run in [case, *case.get("more_runs", [])]:
        feeds = {key: recorded(arrays, x) for key, x in run["feeds"].items()}
        if run.get("signature"):
            results = model.signatures[run["signature"]](**feeds)
        else:
            results = model.prune(list(feeds), {x: x for x in run["fetches"]})(*feeds.values())
        for key, stored in run["fetches"].items():
            found, expected = np.asarray(results[key]), recorded(arrays, stored)
            assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(found, expected, 5e-5, 5e-5 * np.abs(expected).max())
            else:
                np.testing.assert_array_equal(found, expected)


def test_a_function_that_is_the_root_is_its_only_descendant(eager, tmp_path):
    tf.saved_model.save(tf.function(lambda x: x * 2, [tf.TensorSpec([])]), tmp_path)
    loaded = tf.saved_model.load(tmp_path)
    assert tf.train.TrackableView(loaded).descendants() == [loaded]
