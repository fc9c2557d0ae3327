"""A seed as a graph, in headrace or in TensorFlow, and what comes of running it."""

import copy
import functools
import re
from typing import NamedTuple

import numpy as np

from tests import op_table
from tests.graph_fuzz import catalog
from tests.graph_fuzz.catalog import FLOATS, INTEGERS, REALS, WIDE_FLOATS
from tests.graph_fuzz.moves import TooLargeError, WideMoves, extremes_of
from tests.op_table.row import Draw
from tests.random_networks import RandomNetwork

DTYPES = [*REALS, *["float32"] * 9, *["float64"] * 3, "int32"]
OFTEN = {"op_unary": 6, "op_binary": 8, "op_reduce": 4, "op_cast": 2, "op_matmul": 2}


class Failure(NamedTuple):
    kind: str
    message: str

    @classmethod
    def of(cls, error):
        return cls(type(error).__name__, re.sub(r"\n  +File .*", "", str(error))[:1500])


def attempt(function, *arguments):
    try:
        return function(*arguments)
    except Exception as error:
        return Failure.of(error)


class Step(NamedTuple):
    label: str
    tensors: list | Failure
    operands: tuple = ()
    """The arrays that it is a function of, if it is an entry in a table."""


@functools.cache
def rows():
    every = (row for family in catalog.ROW_FAMILIES for row in op_table.rows_of(family))
    real = (row for row in every if row.dtypes[0] in REALS)
    return [row for row in real if not row.name.startswith(catalog.ROWS_LEFT_OUT)]


class FuzzedGraph(WideMoves):
    """`tf` is a `compat.v1` module. A move that it refuses to build is a step too."""

    def __init__(self, tf, seed, length=10):
        super().__init__(tf, seed)
        self.steps, self.graph = [], tf.Graph()
        self.is_table = seed < len(REALS)
        with self.graph.as_default():
            if self.is_table:
                self.table(REALS[seed])
            elif seed % 40 == 15:
                self.network(seed)
            elif seed % 10 == 7:
                self.several_rows()
            elif seed % 30 == 3:
                self.convolutions()
            else:
                self.grow(length)
            self.has_state = any(x.label.startswith(("update", "network")) for x in self.steps)
            self.initializers = [variable.initializer for variable in tf.global_variables()]

    def table(self, dtype):
        """Each function on each pair of extremes, in steps that do not depend on each other."""
        self.dtype = dtype
        small = np.array([0, 1, 2, 3, -1, -7]).astype(dtype)
        extremes = small[:2] if dtype == "bool" else np.concatenate([extremes_of(dtype), small[2:]])
        if dtype in INTEGERS:
            extremes = np.concatenate([extremes, small[:2]])
        first, second = np.stack(np.meshgrid(extremes, extremes, indexing="ij")).reshape(2, -1)
        x, pairs = self.feed(extremes), self.feed(np.stack([first, second], 1))
        for name in catalog.UNARY[dtype]:
            self.entry(name, x)
        for name in dict.fromkeys(catalog.BINARY[dtype]):
            kept = slice(None)
            if dtype in INTEGERS and re.search("div|mod|pow", name):
                kept = (second > 0) | (second < -1) & (name != "pow")
            self.entry(name, self.feed(first[kept]), self.feed(second[kept]))
        for name in dict.fromkeys(catalog.REDUCTIONS[dtype] + catalog.ALONG_AN_AXIS[dtype]):
            self.entry(name, pairs, axis=1)

    def entry(self, name, *operands, **options):
        def add(label, tensors):
            self.steps.append(
                Step(f"{label} {self.dtype}", tensors, [self.feeds[x] for x in operands])
            )

        def gradients(weight):
            weights = self.feed(np.full(y.shape.as_list(), weight, y.dtype.name))
            return self.listed(self.tf.gradients(y, operands, weights))

        y = attempt(lambda: self.function(name)(*operands, **options))
        add(name, y if isinstance(y, Failure) else [y])
        for weight in (1, 0) if self.dtype in WIDE_FLOATS and y.dtype == self.dtype else ():
            add(f"{weight} times the gradient of {name}", attempt(gradients, weight))

    def network(self, seed):
        network = RandomNetwork(self.tf, seed, layers=3)
        self.feeds, (values, training) = network.feeds, network.fetches
        with self.tf.control_dependencies([training]):
            self.steps.append(Step("network", [self.tf.identity(x) for x in values]))

    def convolutions(self):
        self.dtype, self.largest = self.pick(WIDE_FLOATS), 300_000
        self.values.append(self.source([self.between(1, most) for most in (12, 14, 14, 20)]))
        for name in ["op_convolve", "op_unary"] * 2 + ["op_gradient"] * 2:
            self.step(name, self.values[-1])

    def several_rows(self):
        self.has_extremes, start = True, self.tf.constant(0)
        for _ in range(5):
            self.values = [start]
            self.step("row", start)
            self.step("op_gradient", self.values[-1])

    def grow(self, length):
        self.dtype = self.pick(DTYPES)
        self.values.append(self.source(self.shape()))
        self.steps.append(Step("source", self.values[:]))
        names = [name for name in dir(self) if name.startswith("op_")]
        names = [name for name in names for _ in range(OFTEN.get(name, 1))]
        if self.chance(0.3):
            self.step("row", self.values[0])
        while len(self.steps) < length:
            x = self.values[-1] if self.chance(0.7) else self.pick(self.values)
            self.step(self.pick(names), x)
        for _ in range(self.pick([0, 1, 2, 2])):
            self.step("op_gradient", self.values[-1])
        if self.chance(0.15):
            self.step("misuse", self.pick(self.values))

    def step(self, name, x):
        self.dtype, self.words, shape = x.dtype.name, [], x.shape.as_list()
        hides = self.chance(0.12) and name not in ("op_gradient", "op_update", "row")
        before = copy.deepcopy(self.rng)
        try:
            tensors = self.listed(getattr(self, name)(x, shape))
            if hides and tensors:
                self.rng, self.dtype, self.words = before, x.dtype.name, ["unsized"]
                tensors = self.again_without_sizes(getattr(self, name), x, tensors)
        except TooLargeError:
            return
        except Exception as error:
            tensors = Failure.of(error)
        label = " ".join([name.removeprefix("op_"), *self.words, x.dtype.name, str(shape)])
        if isinstance(tensors, Failure):
            self.steps.append(Step(label, tensors))
        elif tensors and all((y.shape.num_elements() or 0) <= self.largest for y in tensors):
            self.steps.append(Step(label, tensors))
            self.values += [y for y in tensors if self.can_go_on_from(y)]

    def can_go_on_from(self, y):
        return y.shape.is_fully_defined() and y.dtype.name in REALS and y.shape.rank <= 5

    def listed(self, result):
        results = result if isinstance(result, (list, tuple)) else [result]
        return [self.tf.convert_to_tensor(y) for y in results if y is not None]

    def again_without_sizes(self, move, x, sized):
        hidden = self.tf.placeholder_with_default(x, [None] * x.shape.rank)
        pairs = zip(self.listed(move(hidden, x.shape.as_list())), sized, strict=True)
        return [self.tf.ensure_shape(y, model.shape) for y, model in pairs]

    def op_gradient(self, y, shape):
        """Its results are values like any other, so higher orders follow."""
        earlier = [x for x in self.values if x.dtype.name in FLOATS and x is not y]
        if self.dtype in FLOATS and earlier:
            xs = list(dict.fromkeys([self.pick(earlier), self.pick(earlier[-3:]), earlier[0]]))
            if any(step.label.startswith("gradient") for step in self.steps):
                xs = earlier[:1]  # Which later values a gradient reads depends on its formula.
            weights = self.source(shape) if self.chance(0.6) else y
            grads = self.tf.gradients(y, xs, weights, unconnected_gradients="zero")
            pairs = zip(self.listed(grads), xs, strict=True)
            return [self.tf.ensure_shape(grad, x.shape) for grad, x in pairs]

    def row(self, x, shape):
        """A row of the op table, with extremes among its inputs."""
        row = self.pick(rows())
        self.dtype = self.pick([dtype for dtype in row.dtypes if dtype in REALS])
        self.words += [row.name, self.dtype]
        vary = np.asarray if catalog.ROWS_WITHOUT_EXTREMES.search(row.name) else self.with_extremes
        inputs = [
            self.feed(vary(given.array(self.rng, self.dtype)))
            if isinstance(given, Draw)
            else self.feed(np.asarray(given))
            for given in row.inputs
        ]
        results = row.build(self.tf, *inputs)
        self.values += [x for x in inputs if self.can_go_on_from(x)]
        return results

    def misuse(self, x, shape):
        """A call with arguments that are probably wrong."""
        tf, other, axis = self.tf, self.source(self.shape()), self.between(-6, 6)
        numbers = [self.between(-2, 5) for _ in range(len(shape) + self.pick([0, 0, 1]))]
        numbers = np.array(numbers, "int32")
        arguments = {
            "equal": (x, other),
            "matmul": (x, other),
            "concat": ([x, other], axis),
            "stack": ([x, x], axis),
            "reshape": (x, numbers),
            "transpose": (x, numbers),
            "tile": (x, numbers),
            "broadcast_to": (x, numbers),
            "reverse": (x, numbers),
            "count_nonzero": (x, numbers),
            "slice": (x, numbers, numbers[::-1]),
            "strided_slice": (x, numbers, numbers[::-1], np.roll(numbers, 1)),
            "pad": (x, np.stack([numbers, numbers[::-1]], 1)),
            "split": (x, self.between(1, 4), axis),
            "squeeze": (x, [axis]),
            "expand_dims": (x, axis),
            "argmax": (x, axis),
            "roll": (x, 1, axis),
        }
        function = self.function(list(arguments))
        given = arguments[self.words[-1]]
        self.words.append(str([getattr(x, "shape", x) if tf.is_tensor(x) else x for x in given]))
        return function(*given)

    def outline(self):
        """For each step, how it failed to build, or its tensors' dtypes and static shapes."""
        return [
            tensors if isinstance(tensors, Failure) else [_static(x) for x in tensors]
            for _, tensors, _ in self.steps
        ]

    def run(self, chosen=None, twice=False):
        """By each chosen step's number, its arrays or its Failure. With state, of a second run."""
        built = [n for n, step in enumerate(self.steps) if not isinstance(step.tensors, Failure)]
        fetches = {n: self.steps[n].tensors for n in (built if chosen is None else chosen)}
        try:
            with self.tf.Session(graph=self.graph, config=self.config()) as session:
                session.run(self.initializers, self.feeds)
                if twice or self.has_state:
                    session.run(fetches, self.feeds)
                return session.run(fetches, self.feeds)
        except Exception as error:
            if len(fetches) == 1:
                return dict.fromkeys(fetches, Failure.of(error))
            failure = Failure.of(error)
        results = {n: self.run([n])[n] for n in fetches}
        has_culprit = any(isinstance(result, Failure) for result in results.values())
        return results if has_culprit else dict.fromkeys(fetches, failure)

    def config(self):
        """TensorFlow is to run just the ops that were asked for, as they were written."""
        config = self.tf.ConfigProto(inter_op_parallelism_threads=-1)
        config.graph_options.place_pruned_graph = True
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = -1
        return config


def _static(x):
    return x.dtype.name, None if x.shape.rank is None else x.shape.as_list()
