"""Random programs of nested branches and loops, as graphs and as plain Python.

A statement maps a state to the next. It is given `Graphs` or `Python` to do that with.
"""

import collections
import random
import types

import numpy as np
from numpy.testing import assert_allclose

WIDTH = 3
State = collections.namedtuple("State", "a b k rows")
"""Two vectors, a small integer, and an array of vectors."""


class Graphs:
    def __init__(self, tf, resource):
        self.tf, self.cond = tf, tf.cond
        self.sin, self.real, self.total = tf.sin, tf.identity, tf.reduce_sum
        self.w = tf.placeholder(tf.float64, [WIDTH], "w")
        self.tally = tf.Variable(0, use_resource=resource, name="tally")

    def switch(self, index, functions):
        return self.tf.switch_case(index, functions)

    def rows(self, x):
        return self.tf.TensorArray(x.dtype, WIDTH, element_shape=[WIDTH]).unstack(x)

    def stack(self, rows):
        return rows.stack()

    def loop(self, test, step, state, limit):
        body = lambda i, s: (i + 1, step(i, s))  # noqa: E731
        return self.tf.while_loop(test, body, [0, state], maximum_iterations=limit)[1]

    def count(self, amount):
        return self.tf.identity(self.tally.assign_add(amount))

    def read(self, rows, index):
        return rows.read(index)

    def write(self, rows, index, row):
        return rows.write(index, row)

    def scan(self, function, rows, start):
        return rows.unstack(self.tf.scan(function, rows.stack(), start))


class SwitchGraphs(Graphs):
    """For TF1's control flow, in which an array's item can be written only once."""

    def switch(self, index, functions):
        return self.cond(self.tf.equal(index, 0), *functions)

    def loop(self, test, step, state, limit):
        """With `maximum_iterations`, TensorFlow would lose the state's structure."""
        limited = test if limit is None else lambda i, s: (i < limit) & test(i, s)
        return super().loop(limited, step, state, None)

    def rows(self, x):
        return x

    stack = rows

    def write(self, rows, index, row):
        chosen = self.tf.one_hot(index, WIDTH, dtype=rows.dtype)[:, None]
        return rows * (1 - chosen) + row * chosen

    def read(self, rows, index):
        return rows[index]

    def scan(self, function, rows, start):
        return self.tf.scan(function, rows, start)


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


def programs_of(seed):
    rng = random.Random(seed)
    return [block(rng, depth) for depth in (3, 1)]


def build(tf, seed, kind=Graphs, resource=None):
    """Adds a program to the default graph, with the names that `check` uses."""
    m = kind(tf, seed % 2 == 0 if resource is None else resource)
    x = tf.placeholder(tf.float64, [WIDTH, WIDTH], "x")
    state = State(x[0], x[1], tf.constant(0), m.rows(x))
    for program in programs_of(seed):
        state = program(m, state)
    loss = tf.reduce_sum(state.a * state.b) + tf.reduce_sum(tf.sin(m.stack(state.rows)))
    for_x, for_w = tf.gradients(loss, [x, m.w], unconnected_gradients="zero")
    tf.group(m.tally.initializer, name="start")
    results = {"loss": loss, "k": state.k, "for_x": for_x, "for_w": for_w, "count": m.tally}
    for name, tensor in results.items():
        tf.identity(tensor, name)


def written(tf, seed, switches=False):
    """A program as a GraphDef's bytes. TensorFlow must have been told which control flow to use."""
    with tf.Graph().as_default() as graph:
        is_theirs = tf.__name__.startswith("tensorflow")
        kind = SwitchGraphs if switches else Graphs
        build(tf, seed, kind, True if is_theirs and not switches else None)
    return graph.as_graph_def().SerializeToString()


def check(session, seed, runs=3):
    data = np.random.default_rng(seed)
    shapes = [(WIDTH, WIDTH), (WIDTH,)]
    for _ in range(runs):
        at, along = ([data.uniform(-1, 1, shape) for shape in shapes] for _ in range(2))
        # An imaginary step gives the derivative along it, exact to rounding.
        moved = (p + 1e-30j * d for p, d in zip(at, along, strict=True))
        expected = in_python(programs_of(seed), *moved)
        session.run("start")
        fetches = ["loss:0", "k:0", ["for_x:0", "for_w:0"]]
        value, k, found = session.run(fetches, {"x:0": at[0], "w:0": at[1]})
        assert (k, session.run("count:0")) == (expected.k, expected.tally)
        slope = sum(np.vdot(grad, d) for grad, d in zip(found, along, strict=True))
        assert_allclose([value, slope], [expected.loss.real, expected.loss.imag * 1e30], 1e-9, 1e-9)


def check_file(tf, serialized, seed):
    config = tf.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # It is slow on these.
    with tf.Graph().as_default():
        tf.import_graph_def(tf.GraphDef.FromString(serialized), name="")
        check(session := tf.Session(config=config), seed, runs=2)
    return session
