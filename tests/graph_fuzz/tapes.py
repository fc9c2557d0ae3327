"""A seed's program without a Session: eager, in one `tf.function`, or in one for each move.

Each runner takes the seed's graph and the turns to follow, and gives each step's arrays or Failure.
"""

import headrace.compat.v1 as tf
from tests.graph_fuzz.catalog import FLOATS
from tests.graph_fuzz.graphs import Failure, Program


def _made_outside(next_creator, initial_value, **arguments):
    """A function that made variables would be traced twice, and draw other moves."""
    value = tf.convert_to_tensor(initial_value() if callable(initial_value) else initial_value)
    with tf.init_scope():
        variable = next_creator(initial_value=tf.zeros(value.shape, value.dtype), **arguments)
    variable.assign(value)
    return variable


class TapedProgram(Program):
    def build(self):
        with tf.GradientTape(persistent=True) as self.tape:
            super().build()

    def holder(self, array):
        with tf.init_scope():
            tensor = tf.convert_to_tensor(array)
        return self.watched(tensor)

    def watched(self, x):
        if x.dtype.name in FLOATS:
            self.tape.watch(x)
        return x

    def step(self, name, x):
        for value in self.values:
            self.watched(value)
        super().step(name, x)

    def gradients(self, *arguments, **options):
        return self.tape.gradient(*arguments, **options)

    def results(self):
        return {n: step.tensors for n, step in enumerate(self.steps)}


class CallingProgram(TapedProgram):
    """The tape is outside the functions, so gradients go through their calls and captures."""

    def move(self, name, x, shape, is_sized=True):
        move = super().move
        if name == "op_gradient":
            return move(name, x, shape, is_sized)

        @tf.function(autograph=False)
        def call(x):
            with tf.variable_creator_scope(_made_outside):
                return move(name, x, shape, is_sized)

        return call(None if name == "row" else x)  # A row makes its own inputs.


class TracedProgram(TapedProgram):
    def __init__(self, tf, seed, leader, arguments):
        super().__init__(tf, seed, leader)
        self.arguments = iter(arguments)

    def holder(self, array):
        return self.watched(next(self.arguments))


def _results_of(program):
    program.build()
    return program.results()


def run_eagerly(graph, turns):
    return _results_of(TapedProgram(tf, graph.seed, turns))


def run_as_calls(graph, turns):
    return _results_of(CallingProgram(tf, graph.seed, turns))


def run_as_function(graph, turns):
    results = {}

    @tf.function(autograph=False)
    def whole(*arguments):
        with tf.variable_creator_scope(_made_outside):
            results.update(_results_of(TracedProgram(tf, graph.seed, turns, arguments)))
        return {n: result for n, result in results.items() if not isinstance(result, Failure)}

    arrays = whole(*map(tf.convert_to_tensor, graph.feeds.values()))
    return results | arrays
