"""A seed as a graph, in headrace or in TensorFlow, and what comes of running it."""

import contextlib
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
FIRST_LONE_ROW = 1_000_000
OFTEN = {"op_unary": 6, "op_binary": 8, "op_reduce": 4, "op_cast": 2, "op_matmul": 2}


class Failure(NamedTuple):
    kind: str
    message: str

    @classmethod
    def of(cls, error):
        traces = r"\n  +File .*|Graph execution error:|Detected at node.*|Original stack trace.*"
        return cls(type(error).__name__, " ".join(re.sub(traces, "", str(error)).split())[:1500])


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


class Turn(NamedTuple):
    """How one move went, so that a program built in another way can grow alike."""

    verdicts: list
    """Its answers to the questions that hang on static shapes."""
    has_failed: bool
    random_state: dict
    step_count: int


class GrownError(Exception):
    """A program has followed its leader as far as it can."""


@functools.cache
def rows(*families):
    every = (row for family in families for row in op_table.rows_of(family))
    real = (row for row in every if row.dtypes[0] in REALS)
    return [row for row in real if not row.name.startswith(catalog.ROWS_LEFT_OUT)]


def lone_rows():
    return [row for row in rows(*catalog.LONE_FAMILIES) if Draw in map(type, row.inputs)]


class Program(WideMoves):
    """`tf` is a `compat.v1` module. A move that it refuses to build is a step too.

    With a `leader`, the turns of another program of this seed, it goes on from just the tensors
    that that one did.
    """

    def __init__(self, tf, seed, leader=None):
        super().__init__(tf, seed)
        self.seed, self.leader, self.is_table = seed, leader, seed < len(REALS)
        self.steps, self.turns, self.verdicts = [], [], []
        self.lone, self.variation = None, None
        """The row that is all of this program, if one is, and how its inputs are changed."""

    def build(self):
        with contextlib.suppress(GrownError):
            if self.is_table:
                self.table(REALS[self.seed])
            elif self.seed >= FIRST_LONE_ROW:
                self.lone_row()
            elif self.seed % 40 == 15:
                self.network()
            elif self.seed % 10 == 7:
                self.several_rows()
            elif self.seed % 30 == 3:
                self.convolutions()
            else:
                self.grow()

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

    def network(self):
        network = RandomNetwork(self.tf, self.seed, layers=3)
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

    def lone_row(self):
        """Seeds go through the rows in turn, and then again with the next kind of input."""
        every = lone_rows()
        turn, place = divmod(self.seed - FIRST_LONE_ROW, len(every))
        self.lone, self.variation = every[place], catalog.VARIATIONS[turn % len(catalog.VARIATIONS)]
        if re.search(catalog.ROWS_WITHOUT[self.variation], self.lone.name):
            self.variation = "usual"
        self.has_extremes, self.values = self.variation == "extreme", [self.tf.constant(0)]
        self.step("varied_row", self.values[0])
        if self.lone.gradient_order:
            self.step("op_gradient", self.values[-1])

    def grow(self, length=10):
        self.dtype = self.pick(DTYPES)
        self.values.append(self.source(self.shape()))
        self.steps.append(Step("source", self.values[:]))
        names = [name for name in dir(self) if name.startswith("op_")]
        names = [name for name in names for _ in range(OFTEN.get(name, 1))]
        names += ["through_complex"] * 20 * (self.seed % 10 == 9)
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
        if self.leader is not None and len(self.turns) == len(self.leader):
            raise GrownError
        count, self.verdicts = len(self.steps), []
        self.add_step(name, x)
        theirs = None if self.leader is None else self.leader[len(self.turns)]
        if theirs:  # A move that was dropped there, for its size, may have run and failed here.
            del self.steps[theirs.step_count :]
        has_failed = any(isinstance(step.tensors, Failure) for step in self.steps[count:])
        if theirs:
            if has_failed and not theirs.has_failed:
                raise GrownError
            self.rng.bit_generator.state = theirs.random_state
        state = self.rng.bit_generator.state
        self.turns.append(Turn(self.verdicts, has_failed, state, len(self.steps)))

    def decide(self, verdict):
        """The leader's answer stands. A move that failed there gave none, and leads nowhere."""
        if self.leader is not None:
            verdict = any(self.leader[len(self.turns)].verdicts[len(self.verdicts) :][:1])
        self.verdicts.append(verdict)
        return verdict

    def add_step(self, name, x):
        self.dtype, self.words, shape = x.dtype.name, [], x.shape.as_list()
        hides = self.chance(0.12) and name not in ("op_gradient", "op_update", "row", "varied_row")
        before = copy.deepcopy(self.rng)
        try:
            tensors = self.move(name, x, shape)
            if hides and tensors:
                self.rng, self.dtype, self.words = before, x.dtype.name, ["unsized"]
                tensors = self.again_without_sizes(name, x, tensors)
        except TooLargeError:
            return
        except Exception as error:
            tensors = Failure.of(error)
        label = " ".join([name.removeprefix("op_"), *self.words, x.dtype.name, str(shape)])
        if isinstance(tensors, Failure):
            self.steps.append(Step(label, tensors))
        elif tensors and not self.decide(any(map(self.is_too_large, tensors))):
            self.steps.append(Step(label, tensors))
            self.values += [y for y in tensors if self.can_go_on_from(y)]

    def move(self, name, x, shape, is_sized=True):
        """Each result is a new tensor, so a gradient means the same however the move was made."""
        if not is_sized:
            x = self.tf.placeholder_with_default(x, [None] * len(shape))
        return [self.tf.identity(y) for y in self.listed(getattr(self, name)(x, shape))]

    def is_too_large(self, y):
        return (y.shape.num_elements() or 0) > self.largest

    def can_go_on_from(self, y):
        return self.decide(
            y.shape.is_fully_defined() and y.dtype.name in REALS and y.shape.rank <= 5
        )

    def listed(self, result):
        results = result if isinstance(result, (list, tuple)) else [result]
        return [self.tf.convert_to_tensor(y) for y in results if y is not None]

    def again_without_sizes(self, name, x, sized):
        pairs = zip(self.move(name, x, x.shape.as_list(), is_sized=False), sized, strict=True)
        return [self.tf.ensure_shape(y, model.shape) for y, model in pairs]

    def op_gradient(self, y, shape):
        """Its results are values like any other, so higher orders follow."""
        earlier = [x for x in self.values if x.dtype.name in FLOATS and x is not y]
        if self.dtype in FLOATS and earlier:
            xs = list(dict.fromkeys([self.pick(earlier), self.pick(earlier[-3:]), earlier[0]]))
            if any(step.label.startswith("gradient") for step in self.steps):
                xs = earlier[:1]  # Which later values a gradient reads depends on its formula.
            weights = self.source(shape) if self.chance(0.6) else y
            grads = self.gradients(y, xs, weights, unconnected_gradients="zero")
            pairs = zip(self.listed(grads), xs, strict=True)
            return [self.tf.ensure_shape(grad, x.shape) for grad, x in pairs]

    def gradients(self, *arguments, **options):
        return self.tf.gradients(*arguments, **options)

    def row(self, x, shape):
        """A row of the op table, with extremes among its inputs."""
        row = self.pick(rows(*catalog.ROW_FAMILIES))
        is_tame = catalog.ROWS_WITHOUT_EXTREMES.search(row.name)
        return self.built(row, np.asarray if is_tame else self.with_extremes)

    def varied_row(self, x, shape):
        self.words.append(self.variation)
        return self.built(self.lone, functools.partial(self.varied, self.variation))

    def built(self, row, vary):
        self.dtype = self.pick([dtype for dtype in row.dtypes if dtype in REALS])
        self.words += [row.name, self.dtype]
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


class FuzzedGraph(Program):
    def __init__(self, tf, seed, leader=None):
        super().__init__(tf, seed, leader)
        self.graph = tf.Graph()
        with self.graph.as_default():
            self.build()
            self.initializers = [variable.initializer for variable in tf.global_variables()]
        self.has_state = any(x.label.startswith(("update", "network")) for x in self.steps)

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
