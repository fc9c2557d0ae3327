"""TensorFlow loads, trains and serves the TF2 SavedModels that we write, and the reverse."""

import itertools

import pytest

import headrace as tf
from headrace._src.core import settings
from tests import saved_object_cases as cases, saved_object_scenarios as scenarios
from tests.processes import ROOT, output, python
from tests.test_saved_objects import ANSWERS, FILES

pytestmark = pytest.mark.usefixtures("eager")

WRITABLE = [*cases.CASES, "keras"]
"""Keras 2 is a package of its own, so its model is only among the committed files."""
CROSSED = [name for name in scenarios.SCENARIOS if name not in ("refusals", "freezing_a_function")]
"""TensorFlow cannot freeze a function of ours that gathers from a variable."""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("saved_objects")


@pytest.fixture(scope="module")
def told(ask_tensorflow, folder):
    """TensorFlow's answers, by the function, the case and who wrote the model."""
    settings.behavior.eager = True
    for case in [*cases.CASES, "own_state"]:
        cases.write(tf, case, folder / "ours" / case)
    for case in cases.WRITTEN_BY_TENSORFLOW:
        tf.saved_model.save(tf.saved_model.load(FILES / case), folder / "both" / case)
    questions = [("write", case, "theirs") for case in WRITABLE]
    questions += [("answers", case, "ours") for case in [*cases.CASES, "own_state"]]
    questions += [("answers", case, "both") for case in cases.WRITTEN_BY_TENSORFLOW]
    questions += [("served", case, writer) for case in cases.SERVED for writer in ("ours", "both")]
    questions += [("saved_again", case, "ours") for case in cases.CASES]
    asked = [(function, case, folder / writer / case) for function, case, writer in questions]
    return dict(zip(questions, ask_tensorflow("saved_object", asked).values(), strict=True))


@pytest.mark.parametrize("case", WRITABLE)
def test_we_load_what_tensorflow_saves(case, told, folder):
    cases.assert_close(cases.answers(tf, case, folder / "theirs" / case), ANSWERS[case])


@pytest.mark.parametrize("case", cases.CASES)
@pytest.mark.parametrize("function", ["answers", "saved_again"])
def test_tensorflow_loads_what_we_save(function, case, told):
    cases.assert_close(told[function, case, "ours"], ANSWERS[case])


@pytest.mark.parametrize("case", cases.WRITTEN_BY_TENSORFLOW)
def test_tensorflow_loads_its_own_model_that_we_saved_again(case, told):
    cases.assert_close(told["answers", case, "both"], ANSWERS[case])


@pytest.mark.parametrize("case", cases.SERVED)
@pytest.mark.parametrize("writer", ["ours", "both"])
def test_the_session_loader_serves_what_we_save(writer, case, told):
    cases.assert_close(told["served", case, writer], ANSWERS[f"{case} served"])


def test_tensorflow_restores_an_object_by_its_own_functions(told):
    assert told["answers", "own_state", "ours"] == [[2.0, 4.0], [1.0, 2.0]]


@pytest.fixture(scope="module")
def scenario_answers(ask_tensorflow, folder):
    """TensorFlow's, with the models that we saved. It also leaves models of its own."""
    settings.behavior.eager = True
    for name in CROSSED:
        scenarios.run(tf, name, folder / "ours" / name)
    questions = [("run_on_saved", name, folder / "ours" / name) for name in CROSSED]
    questions += [("run", name, folder / "theirs" / name) for name in CROSSED]
    answers = ask_tensorflow("saved_object_scenario", questions)
    return dict(zip(CROSSED, answers.values(), strict=False))


@pytest.mark.parametrize("name", CROSSED)
def test_each_loads_what_the_other_saved_in_a_scenario(name, scenario_answers, folder):
    cases.assert_close(scenario_answers[name], ANSWERS[name])
    cases.assert_close(scenarios.run_on_saved(tf, name, folder / "theirs" / name), ANSWERS[name])


def test_tensorflow_loads_whatever_a_kill_leaves(ask_tensorflow, tmp_path):
    writer = ("-m", "tests.checkpoint_writer", "kill_at_each_step", "saved_model", tmp_path)
    count = int(output(python(*writer, cwd=ROOT)))
    questions = [("answers", "generation", tmp_path / f"killed-{step}") for step in range(count)]
    answers = ask_tensorflow("saved_object", questions).values()
    assert [key for key, _ in itertools.groupby(answers)] == [[1], [2]]
