"""Random programs of nested branches and loops agree with plain Python, in a file or not."""

import os

import pytest

import headrace.compat.v1 as tf
from tests import random_control_flow as programs
from tests.native import ran_natively

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", "8")))


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(jit, seed):
    programs.build(tf, seed)
    session = tf.Session()
    programs.check(session, seed)
    assert ran_natively(session) is (jit == "always")


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program_that_is_written_and_read(jit, seed):
    programs.check_file(tf, programs.written(tf, seed), seed)
