"""Random programs of nested branches and loops, with gradients, cross between the libraries."""

import os

import pytest

import headrace.compat.v1 as tf
from tests import random_control_flow as programs

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", "16")))


@pytest.fixture(scope="module", params=["switches", "functions"])
def their_files(request, ask_tensorflow):
    answers = ask_tensorflow("random_program", [(seed, request.param) for seed in SEEDS])
    return {seed: file for (seed, _), file in answers.items()}


@pytest.fixture(scope="module")
def their_verdicts(ask_tensorflow):
    questions = [(seed, programs.written(tf, seed)) for seed in SEEDS]
    return list(ask_tensorflow("random_program_verdict", questions).values())


@pytest.mark.parametrize("seed", SEEDS)
def test_we_run_tensorflows_program(their_files, seed, jit):
    programs.check_file(tf, their_files[seed], seed)


@pytest.mark.parametrize("seed", SEEDS)
def test_tensorflow_runs_our_program(their_verdicts, seed):
    assert their_verdicts[seed] is True
