"""Random programs of nested branches and loops, as graphs and as plain Python.

A statement maps a state to the next. It is given `Graphs` or `Python` to do that with.
"""

import collections
import os
import random
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose

import headrace.compat.v1 as tf
from tests.native import ran_natively

SEEDS = range(int(os.environ.get("RANDOM_PROGRAMS", "8")))
WIDTH = 3
State = collections.namedtuple("State", "a b k rows")
"""Two vectors, a small integer, and an array of vectors."""


class Graphs:
    sin, real, total = map(staticmethod, (tf.sin, tf.identity, tf.reduce_sum))
    cond, switch = staticmethod(tf.cond), staticmethod(tf.switch_case)

    def __init__(self, resource):
        self.w = tf.placeholder(tf.float64, [WIDTH])
        self.tally = tf.Variable(0, use_resource=resource)

    def loop(self, test, step, state, limit):
        body = lambda i, s: (i + 1, step(i, s))  # noqa: E731
        return tf.while_loop(test, body, [0, state], maximum_iterations=limit)[1]

    def count(self, amount):
        return tf.identity(self.tally.assign_add(amount))

    def read(self, rows, index):
        return rows.read(index)

    def write(self, rows, index, row):
        return rows.write(index, row)

    def scan(self, function, rows, start):
        return rows.unstack(tf.scan(function, rows.stack(), start))


class Python:
    sin, real, total = map(staticmethod, (np.sin, np.real, np.sum))

    def __init__(self, w):
        self.w, self.tally = w, 0

    def cond(self, holds, yes, no):
        return yes() if holds else no()

    def switch(self, index, functions):
        return functions[min(index, len(functions) - 1)]()

    def loop(self, test, step, state, limit):
        i = 0
        while (limit is None or i < limit) and test(i, state):
            i, state = i + 1, step(i, state)
        return state

    def count(self, amount):
        self.tally += amount
        return self.tally

    def read(self, rows, index):
        return rows[index]

    def write(self, rows, index, row):
        return [row if n == index else old for n, old in enumerate(rows)]

    def scan(self, function, rows, start):
        return [start := function(start, row) for row in rows]


SIMPLE = [
    lambda m, s: s._replace(a=m.sin(s.a * m.w + s.b)),
    lambda m, s: s._replace(b=m.sin(s.a) * m.sin(s.b + 1)),
    lambda m, s: s._replace(a=s.b, b=s.a),
    lambda m, s: s._replace(b=s.a),
    lambda m, s: s._replace(a=m.w * 1),
    lambda m, s: s._replace(b=m.sin(s.b[::-1] + m.total(s.a))),
    lambda m, s: s._replace(k=(s.k + 1) % WIDTH),
    lambda m, s: s._replace(k=m.count(s.k + 1) % WIDTH),
    lambda m, s: s._replace(a=m.sin(s.a + m.read(s.rows, s.k))),
    lambda m, s: s._replace(rows=m.write(s.rows, s.k, s.b)),
    lambda m, s: s._replace(rows=m.scan(lambda h, row: m.sin(h + row), s.rows, s.a)),
]
TESTS = [
    lambda m, s: m.total(m.real(s.a)) > 0.1,
    lambda m, s: m.real(s.b)[s.k] < 0.3,
    lambda m, s: s.k > 0,
]


def block(rng, depth):
    statements = [statement(rng, depth) for _ in range(rng.randint(1, 3))]

    def run(m, state):
        for step in statements:
            state = step(m, state)
        return state

    return run


def looking_back(step):
    """`step`, and then a use of the state before it, which updates in place must not spoil."""

    def run(m, old):
        new = step(m, old)
        return new._replace(b=m.sin(new.b + old.a + m.read(old.rows, new.k)))

    return run


def statement(rng, depth):
    if rng.random() < 0.15:
        return looking_back(statement(rng, depth))
    if depth == 0 or rng.random() < 0.5:
        return rng.choice(SIMPLE)
    test, count = rng.choice(TESTS), rng.randint(0, 3)
    first, second = block(rng, depth - 1), block(rng, depth - 1)
    return rng.choice(
        [
            lambda m, s: m.cond(test(m, s), lambda: first(m, s), lambda: second(m, s)),
            lambda m, s: m.switch(s.k, [lambda: first(m, s), lambda: s]),
            lambda m, s: m.loop(lambda i, t: i < count, lambda i, t: first(m, t), s, None),
            lambda m, s: m.loop(lambda i, t: i <= s.k, lambda i, t: first(m, t), s, None),
            lambda m, s: m.loop(lambda i, t: test(m, t), lambda i, t: first(m, t), s, 3),
        ]
    )


def in_python(programs, x, w):
    m, state = Python(w), State(x[0], x[1], 0, list(x))
    for program in programs:
        state = program(m, state)
    loss = np.sum(state.a * state.b) + np.sum(np.sin(state.rows))
    return types.SimpleNamespace(loss=loss, k=state.k, tally=m.tally)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_program(jit, seed):
    rng, data = random.Random(seed), np.random.default_rng(seed)
    programs = [block(rng, depth) for depth in (3, 1)]
    m, x = Graphs(resource=seed % 2 == 0), tf.placeholder(tf.float64, [WIDTH, WIDTH])
    state = State(x[0], x[1], tf.constant(0), tf.TensorArray(tf.float64, WIDTH).unstack(x))
    for program in programs:
        state = program(m, state)
    loss = tf.reduce_sum(state.a * state.b) + tf.reduce_sum(tf.sin(state.rows.stack()))
    grads = tf.gradients(loss, [x, m.w], unconnected_gradients="zero")
    session = tf.Session()

    for _ in range(3):
        at, along = ([data.uniform(-1, 1, t.shape.as_list()) for t in (x, m.w)] for _ in range(2))
        # An imaginary step gives the derivative along it, exact to rounding.
        expected = in_python(programs, *(p + 1e-30j * d for p, d in zip(at, along, strict=True)))
        session.run(m.tally.initializer)
        value, k, found = session.run([loss, state.k, grads], {x: at[0], m.w: at[1]})
        assert (k, session.run(m.tally)) == (expected.k, expected.tally)
        slope = sum(np.vdot(grad, d) for grad, d in zip(found, along, strict=True))
        assert_allclose([value, slope], [expected.loss.real, expected.loss.imag * 1e30], 1e-9, 1e-9)
    assert ran_natively(session) is (jit == "always")
