"""What the tests of variables share."""

import tracemalloc

import pytest

import headrace.compat.v1 as tf

both_kinds = pytest.mark.parametrize("resource", [False, True], ids=["reference", "resource"])


def started_session():
    """A session in which the global variables have been initialised."""
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def bytes_allocated(step, feeds):
    """The most memory that the second run of a step takes at once."""
    session = started_session()
    session.run(step, feeds)
    tracemalloc.start()
    try:
        session.run(step, feeds)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def names(variables=None):
    return [v.op.name for v in (tf.global_variables() if variables is None else variables)]
