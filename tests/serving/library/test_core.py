import codecs
import shutil
import threading

import numpy as np
import pytest

import headrace.compat.v1 as tf
from examples import serve_with_flask
from headrace import errors, serving
from tests.serving.library import building
from tests.serving.library.building import answer, config, core_of, eventually, states

ALL = "model_version_policy { all {} }"
TABLE = 'model_platform: "lookup_table"'


@pytest.fixture(scope="module")
def adders(tmp_path_factory):
    """Version n adds n. Tests must not change them."""
    folder = tmp_path_factory.mktemp("adders")
    for version in (1, 2, 3):
        building.save_adder(folder / str(version), version)
    (folder / "notes").mkdir()
    (folder / "4").touch()
    return folder


def available(core, name="m"):
    return sorted(n for n, state in states(core.manager, name).items() if state == "AVAILABLE")


def test_a_reload_changes_the_versions_the_labels_and_the_models(adders):
    with core_of(adders) as core:
        assert core.wait_until_ready(30) and available(core) == [3]
        for policy, versions in [
            ("latest { num_versions: 2 }", [2, 3]),
            ("specific { versions: 1 versions: 9 }", [1]),
            ("all {}", [1, 2, 3]),
        ]:
            core.reload_config(config(m=(adders, f"model_version_policy {{ {policy} }}")))
            eventually(lambda: available(core) == versions)  # noqa: B023
        core.reload_config(config(m=(adders, ALL + label("stable", 2))))
        assert [answer(core), answer(core, version=1), answer(core, label="stable")] == [3, 1, 2]
        with pytest.raises(
            errors.InvalidArgumentError, match="Unrecognized servable version label"
        ):
            core.handle("m", label="canary")
        core.reload_config(config(other=adders))
        assert answer(core, "other") == 3
        eventually(lambda: core.models() == ["other"])
        with pytest.raises(errors.NotFoundError, match=r"not found for request: Latest\(m\)"):
            core.handle("m")
    assert not core.ready


def label(name, version):
    return f' version_labels {{ key: "{name}" value: {version} }}'


def test_a_refused_config_changes_nothing(adders):
    refused = {
        "": "must have a model_config_list",
        "model_config_list { confg {} }": "confg",
        config(m="relative"): "absolute path",
        config(a=adders, b=adders).replace('"b"', '"a"'): "multiple times",
        config(m=(adders, 'model_platform: "onnx"')): "is not one of",
        config(m=(adders, label("stable", 1))): "not currently available",
        config(m=adders / "absent"): "Could not find base path",
        config(m=(adders, "logging_config { sampling_config { sampling_rate: 1 } }")): "prefix",
    }
    with core_of(adders) as core:
        core.wait_until_ready(30)
        for text, problem in refused.items():
            with pytest.raises(errors.OpError, match=problem):
                core.reload_config(text)
        assert (core.models(), answer(core)) == (["m"], 3)


def test_only_a_new_label_may_be_for_an_unavailable_version(adders):
    with pytest.raises(errors.FailedPreconditionError), core_of((adders, label("a", 1))):
        pass
    with core_of((adders, label("a", 3)), allow_version_labels_for_unavailable_models=True) as core:
        core.reload_config(config(m=(adders, label("a", 3) + label("b", 7))))
        with pytest.raises(errors.FailedPreconditionError):
            core.reload_config(config(m=(adders, label("a", 7))))
        assert core.labels("m") == {"a": 3, "b": 7}


def test_the_config_file_is_polled_as_an_editor_saves_it(adders, tmp_path, caplog):
    path = tmp_path / "models.config"
    path.write_bytes(codecs.BOM_UTF8 + f"# Ours\r\n{config(m=adders)}\r\n".encode())
    options = {"model_config_file_poll_wait_seconds": 0.01, "enable_model_warmup": False}
    with serving.ServerCore(serving.ServerOptions(model_config_file=path, **options)) as core:
        core.wait_until_ready(30)
        path.write_text("model_config_list {")
        eventually(lambda: "was not reloaded" in caplog.text)
        assert answer(core) == 3
        path.write_text(config(other=adders), "utf-16")
        eventually(lambda: core.models() == ["other"])


@pytest.mark.parametrize("policy", ["availability_preserving", "resource_preserving"])
def test_a_half_copied_version_waits_until_it_is_whole(adders, tmp_path, policy):
    shutil.copytree(adders / "1", tmp_path / "1")
    (tmp_path / "2/variables").mkdir(parents=True)
    names = "saved_model.pb variables/variables.index variables/variables.data-00000-of-00001"
    with core_of(tmp_path, version_transition_policy=policy, max_num_load_retries=0) as core:
        assert core.wait_until_ready(30)
        first = core.handle("m").servable
        for name in names.split():
            data = (adders / "2" / name).read_bytes()
            for part in (data[: len(data) // 2], data):
                assert answer(core) == 1 and core.handle("m").servable is first
                before = core.statuses("m", 2)
                (tmp_path / "2" / name).write_bytes(part)
                eventually(lambda: (x := core.statuses("m", 2)) != before and x[0].state > 20)  # noqa: B023
        eventually(lambda: states(core.manager) == {2: "AVAILABLE", 1: "END"})
        assert answer(core) == 2


@pytest.mark.parametrize("policy", ["availability_preserving", "resource_preserving"])
def test_a_broken_version_leaves_the_old_one_serving(adders, tmp_path, policy):
    shutil.copytree(adders / "1", tmp_path / "m/1")
    shutil.copytree(adders / "2", tmp_path / "2")
    (tmp_path / "2/variables/variables.data-00000-of-00001").write_bytes(b"four")
    with core_of(tmp_path / "m", version_transition_policy=policy) as core:
        core.wait_until_ready(30)
        (tmp_path / "2").rename(tmp_path / "m/2")
        eventually(lambda: core.statuses("m")[0].error_code == errors.DATA_LOSS)
        eventually(lambda: available(core) == [1])
        assert answer(core) == 1
        shutil.rmtree(tmp_path / "m/1")
        with pytest.raises(errors.DataLossError, match="Version 2 of n did not load"):
            core.reload_config(config(n=tmp_path / "m"))


def test_a_slow_load_of_another_platform_holds_up_no_other_model(adders):
    gate = threading.Event()
    platforms = {"slow": lambda path: serving.FunctionLoader(lambda: gate.wait(30) and path)}
    models = config(a=(adders, 'model_platform: "slow"'), m=adders)
    options = serving.ServerOptions(model_config=models, enable_model_warmup=False)
    with serving.ServerCore(options, platforms) as core:
        assert core.manager.wait_until_available("m", timeout=20) and not core.ready
        gate.set()
        assert core.wait_until_ready(30) and core.handle("a").servable == str(adders / "3")


def test_a_model_that_cannot_load_is_reported_at_the_start(adders):
    with core_of(adders, saved_model_tags="gpu", max_num_load_retries=0) as core:
        with pytest.raises(errors.NotFoundError, match="no MetaGraph with the tags"):
            core.wait_until_ready(30)


def test_a_vocabulary_that_was_cut_short_is_loaded_again(tmp_path):
    (words := tmp_path / "words.txt").write_text("a\nb\nc\n")

    def build():
        index = tf.lookup.TextFileIndex
        lines = tf.lookup.TextFileInitializer(
            str(words), tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
        )
        x = tf.placeholder(tf.string, [None])
        return {"x": x}, {"y": tf.lookup.StaticHashTable(lines, -1).lookup(x)}

    asset = building.save(tmp_path / "m/1", build, tf.tables_initializer) / "assets/words.txt"
    asset.unlink()
    with core_of(tmp_path / "m") as core:
        eventually(lambda: core.statuses("m")[0].error_code == errors.NOT_FOUND)
        asset.write_text("a\n")
        assert core.wait_until_ready(30)
        shutil.copy(words, asset)
        eventually(lambda: core.handle("m").servable.predict({"x": ["c"]})["y"] == 2)


def test_a_lookup_table_is_served_from_a_csv_file(tmp_path):
    for version, text in enumerate(['\ufeffa,1\r\n\r\n"b,c",\r\n', "a,1\na,2\n", "a\n"]):
        (tmp_path / str(version)).mkdir()
        (tmp_path / f"{version}/table.csv").write_text(text, "utf-8")
    with core_of((tmp_path, TABLE)) as core:
        core.wait_until_ready(30)
        outputs = core.handle("m").servable.predict({"keys": ["a", "b,c", "d"]})
        assert outputs["values"].tolist() == [b"1", b"", b""]
        assert outputs["found"].tolist() == [True, True, False]
        assert "line 1 has 1 fields" in core.statuses("m", 2)[0].error_message
        assert "line 2 gives 'a' a second value" in core.statuses("m", 1)[0].error_message


def test_metrics_have_no_series_for_names_that_clients_make_up(adders):
    with core_of(adders, enable_batching=True, enable_model_warmup=True) as core:
        core.wait_until_ready(30)
        answer(core)
        core.metrics.record_request("m", "Predict", "REST", errors.OK, 0.001, 2)
        for number in range(50):
            core.metrics.record_request(f"x{number}", "Predict", "REST", errors.NOT_FOUND, 0)
        eventually(lambda: b"runtime_latency_count" in core.metrics.exposition())
        lines = core.metrics.exposition().decode().replace(":tensorflow:serving:", "").splitlines()
    assert {
        'request_count{model_name="m",status="OK"} 1.0',
        'request_count{model_name="(unknown)",status="NOT_FOUND"} 50.0',
        'request_latency_sum{API="Predict",entrypoint="REST",model_name="m"} 1000.0',
        'request_example_counts_sum{model="m"} 2.0',
        f'model_warmup_latency_count{{model_path="{adders}",status="OK"}} 1.0',
        'batching_session:queuing_latency_count{thread_pool_name="model_server_batch_threads"} 1.0',
    } <= set(lines)
    assert core.metrics.summary("m")["p50_ms"] == pytest.approx(1, abs=0.5)


def test_logged_requests_are_a_warm_up_file(tmp_path):
    building.save_function(tmp_path / "m/1", lambda x: tf.Variable([0.0]).assign_add(x) + 0)
    collector = f'log_collector_config {{ filename_prefix: "{tmp_path}/log" }}'
    logging = f"logging_config {{ {collector} sampling_config {{ sampling_rate: 1 }} }}"
    with core_of((tmp_path / "m", logging), enable_model_warmup=True) as core:
        core.wait_until_ready(30)
        assert core.handle("m").servable.predict({"x": np.float32([5])})["y"] == 5
    (tmp_path / "m/1/assets.extra").mkdir()
    next(tmp_path.glob("log*")).rename(tmp_path / "m/1/assets.extra/tf_serving_warmup_requests")
    options = {"enable_model_warmup": True, "num_request_iterations_for_warmup": 3}
    with core_of(tmp_path / "m", **options) as core:
        core.wait_until_ready(30)
        assert answer(core) == 15


def test_a_model_may_have_its_own_batching_parameters(adders, tmp_path):
    shutil.copytree(adders / "1", tmp_path / "1")
    (tmp_path / "1/batching_params.pbtxt").write_text("max_batch_size { value: 7 }")
    with core_of(tmp_path, enable_batching=True, enable_per_model_batching_parameters=True) as core:
        core.wait_until_ready(30)
        assert (core.handle("m").servable.queue.options.max_batch_size, answer(core)) == (7, 1)


def test_the_flask_example_answers(adders):
    with serve_with_flask.watch(adders) as manager:
        manager.wait_until_available("model", timeout=30)
        client = serve_with_flask.make_app(manager).test_client()
        reply = client.post("/predict", json={"x": [1, 2]})
        assert reply.json == {"version": 3, "outputs": {"y": [4, 5]}}
        assert client.post("/predict", json={"x": ["a"]}).status_code == 400
