"""One seed's graph, run in each way, and the first step at which two of them disagree."""

import collections
import contextlib
import copy
import functools
import os
from unittest import mock

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import sweep_plans, winograd
from headrace._src.compiler.tiling import Registers
from tests.graph_fuzz import excuses, noise, tapes
from tests.graph_fuzz.graphs import Failure, FuzzedGraph, attempt
from tests.graph_fuzz.guard_pages import guard_pages

MODES = {
    "compiled": contextlib.nullcontext,
    "guarded-ends": lambda: guard_pages(at_end=True),
    "guarded-starts": lambda: guard_pages(at_end=False),
}
TAPED_MODES = {
    "eager": tapes.run_eagerly,
    "calls": tapes.run_as_calls,
    "function": tapes.run_as_function,
}
OTHER_REGISTERS = {1: Registers(32, 64), 3: Registers(32, 16)}
"""AVX-512's and NEON's, by the seed's remainder from 7."""
_WINOGRAD_COSTS = ("_FEWEST_MULTIPLIES", "_PIXEL_COST", "_CONSTANT_COST", "_VARIABLE_COST")


def _jit(setting):
    return mock.patch.dict(os.environ, HEADRACE_JIT=setting)


@contextlib.contextmanager
def _compiler_for(seed):
    """Some seeds get another CPU's schedules, and some the passes that are for large programs."""
    with contextlib.ExitStack() as stack:
        stack.enter_context(_jit("always"))
        if registers := OTHER_REGISTERS.get(seed % 7):
            stack.enter_context(mock.patch.object(Target, "registers", registers))
        if seed % 3 == 0:
            stack.enter_context(mock.patch.multiple(winograd, **dict.fromkeys(_WINOGRAD_COSTS, 0)))
            stack.enter_context(
                mock.patch.multiple(sweep_plans, _WORTH_A_SWEEP=0, _FEWEST_EXAMPLES=2)
            )
        yield


def _as_array(x):
    """A scalar string comes as bytes from a Session."""
    return np.asarray(x, object if isinstance(x, bytes) else None)


def _is_as_static(ours, theirs):
    """Whether we know all that TensorFlow does of a tensor's shape. Each is a dtype and a shape."""
    return tf.TensorShape(ours[1]).is_subtype_of(tf.TensorShape(theirs[1]))


class Comparison:
    """Each `against_` method yields descriptions of what is wrong."""

    def __init__(self, seed, tally=None, graph=None):
        self.seed, self.graph = seed, graph or FuzzedGraph(tf, seed)
        self.tally = collections.Counter() if tally is None else tally
        with _jit("never"):
            self.expected = self.graph.run()
        self._shaken = collections.defaultdict(list)

    def against_compiled(self, mode):
        """Most seeds fetch only a few steps, which leaves the others to be fused."""
        rng = np.random.default_rng(self.seed)
        failed = [n for n, result in self.expected.items() if isinstance(result, Failure)]
        good = [n for n in self.expected if n not in failed]
        share = 1 if self.graph.is_table else rng.choice([0.1, 0.3, 1])
        chosen = [n for n in good if n == good[-1] or rng.random() < share]
        with _compiler_for(self.seed), MODES[mode]():
            found = self.graph.run(chosen, twice=True) | self.graph.run(failed[:1])
        if not any(self._difference(*result, excuses.COMPILED) for result in found.items()):
            return
        with _compiler_for(self.seed):  # The steps between may show where a difference comes from.
            found = self.graph.run(good, twice=True) | found
        for n in sorted(found):
            if problem := self._own_difference(n, found, excuses.COMPILED):
                yield self._described(n, problem)

    def against_tape(self, mode):
        """As far as the first step that fails as it runs, which must fail eagerly too."""
        first = self._first_run
        failed = [n for n, result in first.expected.items() if isinstance(result, Failure)]
        end = min(failed, default=len(self.graph.steps)) + (mode != "function")
        turns = [turn for turn in self.graph.turns if turn.step_count <= end]
        with _jit("always" if mode == "function" else "auto"):
            found = attempt(TAPED_MODES[mode], self.graph, turns)
        if isinstance(found, Failure):
            yield f"as a whole: {found}"
            return
        for n, result in sorted(found.items()):
            expected = first.expected.get(n, self.graph.steps[n].tensors)
            are_refused = isinstance(expected, Failure) and isinstance(result, Failure)
            if are_refused or any(map(excuses.is_only_about_graphs, (expected, result))):
                self.tally["steps that are refused"] += 1
            elif n not in first.expected:
                yield self._described(n, f"no error in place of {expected}")
            elif problem := first._own_difference(n, found, excuses.TAPED[mode]):
                yield self._described(n, problem)

    @functools.cached_property
    def _first_run(self):
        """The comparison with what the graph gives before it has changed its variables."""
        if not self.graph.has_state:
            return self
        graph = copy.copy(self.graph)
        graph.has_state = False
        return Comparison(self.seed, self.tally, graph)

    def against_tensorflow(self, outline, turns, results):
        """Compiled results need no turn of their own: they are within rounding of these."""
        ours = self
        if turns != self.graph.turns:
            ours = Comparison(self.seed, self.tally, FuzzedGraph(tf, self.seed, turns))
        if len(ours.graph.steps) < len(outline):
            self.tally["graphs cut short by a step that only TensorFlow builds"] += 1
        yield from ours._against_alike(outline, results)

    def _against_alike(self, outline, results):
        for n, (ours, theirs) in enumerate(zip(self.graph.outline(), outline, strict=False)):
            failures = [
                next((x for x in stages if isinstance(x, Failure)), None)
                for stages in ((ours, self.expected.get(n)), (theirs, results.get(n)))
            ]
            if failures[1] and excuses.is_only_their_limit(failures[1]):
                self.tally["steps that TensorFlow cannot run"] += 1
            elif any(failures):
                if not (all(failures) or (failures[0] and excuses.is_only_our_check(failures[0]))):
                    yield self._described(n, "ours {}, and TensorFlow's {}".format(*failures))
                self.tally["steps that are refused"] += 1
            elif not all(map(_is_as_static, ours, theirs)):
                yield self._described(n, f"static shapes {ours} in place of {theirs}")
            elif problem := self._own_difference(n, results, excuses.TENSORFLOW):
                yield self._described(n, problem)

    def _own_difference(self, n, results, allowed):
        """Leaves out what step `n` only inherits from differences that have been accepted."""
        problem = self._difference(n, results[n], allowed)
        if not problem or self.graph.is_table:
            return problem
        graph = copy.copy(self.graph)
        for earlier, arrays in results.items():
            if earlier < n and isinstance(arrays, list) and earlier in self.expected:
                fed = zip(graph.steps[earlier].tensors, map(_as_array, arrays), strict=True)
                graph.feeds = graph.feeds | dict(fed)
        return Comparison(self.seed, self.tally, graph)._difference(n, results[n], allowed)

    def _difference(self, n, found, allowed):
        expected = self.expected[n]
        if isinstance(expected, Failure) or isinstance(found, Failure):
            is_same = isinstance(found, Failure) and found.kind == getattr(expected, "kind", None)
            is_clear = is_same and found.kind.endswith("Error") and hasattr(tf.errors, found.kind)
            if is_clear or self._may_fail(n, allowed):
                return None
            return f"{str(found)[:600]} in place of {str(expected)[:600]}"
        if len(found) != len(expected):
            return f"{len(found)} results in place of {len(expected)}"
        for position, pair in enumerate(zip(found, expected, strict=True)):
            if problem := self._array_difference(n, position, *map(_as_array, pair), allowed):
                return f"result {position} {problem}"
        self.tally["steps that agree"] += 1

    def _may_fail(self, n, allowed):
        """Whether it hangs on rounding if the step fails."""
        outcomes = [self.expected[n], *self._shaken_runs(n, 8, allowed)]
        return len({isinstance(outcome, Failure) for outcome in outcomes}) > 1

    def _array_difference(self, n, position, found, expected, allowed):
        if found.dtype != expected.dtype:
            return f"is {found.dtype} in place of {expected.dtype}"
        if found.shape == expected.shape:
            found = np.where(allowed.is_near(self.graph, found, expected), expected, found)
        if "gradient" in self.graph.steps[n].label and found.shape == expected.shape:
            is_free = (found == 0) & (expected == 0)
            is_free |= allowed.lone_nans(self.graph, n, self.expected, found, expected)
            found = np.where(is_free, expected, found)
        if found.shape == expected.shape and not noise.unexplained(found, expected, []).any():
            return None
        # More runs can only widen the allowance, so most comparisons end after the first few.
        for count in (2, 4, 8 if self.graph.is_large or self.graph.is_table else 32):
            runs = self._shaken_runs(n, count, allowed)
            if any(isinstance(x, Failure) or np.shape(x[position]) != expected.shape for x in runs):
                return None
            if found.shape != expected.shape:
                continue
            wrong = noise.unexplained(found, expected, [np.asarray(x[position]) for x in runs])
            if not wrong.any():
                return None
        if found.shape != expected.shape:
            return f"has shape {found.shape} in place of {expected.shape}"
        places = np.argwhere(wrong)[:: -(-wrong.sum() // 5)]
        examples = []
        for at in map(tuple, places.tolist()):
            operands = [x[at[:1]].tolist() for x in self.graph.steps[n].operands]
            examples.append(f"{found[at]!s} for {expected[at]!s} at {operands or at}")
        return f"differs in {wrong.sum()} of {wrong.size} places: {', '.join(examples)}"

    def _shaken_runs(self, n, count, allowed):
        runs = self._shaken[n, allowed.is_open]
        while len(runs) < count:
            with _jit("never"), noise.shaking(len(runs), allowed.is_open):
                runs.append(self.graph.run([n])[n])
        return runs[:count]

    def _described(self, n, problem):
        return f"step {n} ({self.graph.steps[n].label}): {problem}"
