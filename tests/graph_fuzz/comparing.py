"""One seed's graph, run in each way, and the first step at which two of them disagree."""

import collections
import contextlib
import os
from unittest import mock

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import sweep_plans, winograd
from headrace._src.compiler.tiling import Registers
from tests.graph_fuzz import excuses, noise
from tests.graph_fuzz.graphs import Failure, FuzzedGraph
from tests.graph_fuzz.guard_pages import guard_pages

MODES = {
    "compiled": contextlib.nullcontext,
    "guarded-ends": lambda: guard_pages(at_end=True),
    "guarded-starts": lambda: guard_pages(at_end=False),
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


class Comparison:
    """Each `against_` method yields descriptions of what is wrong."""

    def __init__(self, seed, tally=None):
        self.seed, self.graph = seed, FuzzedGraph(tf, seed)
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
        for n, result in sorted(found.items()):
            if problem := self._difference(n, result, excuses.open_when_compiled):
                yield self._described(n, problem)

    def against_tensorflow(self, outline, results):
        """Compiled results need no turn of their own: they are within rounding of these."""
        for n, (ours, theirs) in enumerate(zip(self.graph.outline(), outline, strict=False)):
            failures = [
                next((x for x in stages if isinstance(x, Failure)), None)
                for stages in ((ours, self.expected.get(n)), (theirs, results.get(n)))
            ]
            if failures[1] and excuses.is_only_their_limit(failures[1]):
                self.tally["steps that TensorFlow cannot run"] += 1
            elif any(failures):
                if not all(failures):
                    yield self._described(n, "ours {}, and TensorFlow's {}".format(*failures))
                self.tally["steps that are refused"] += 1
            elif problem := self._difference(n, results[n], excuses.open_in_tensorflow):
                yield self._described(n, problem)
            are_refused = isinstance(ours, Failure) and isinstance(theirs, Failure)
            if ours != theirs and not are_refused and not self.graph.is_table:
                self.tally["graphs cut short, as they grow differently"] += 1
                return

    def _difference(self, n, found, is_open):
        expected = self.expected[n]
        if isinstance(expected, Failure) or isinstance(found, Failure):
            is_same = isinstance(found, Failure) and found.kind == getattr(expected, "kind", None)
            is_clear = is_same and found.kind.endswith("Error") and hasattr(tf.errors, found.kind)
            if is_clear or self._may_fail(n, is_open):
                return None
            return f"{str(found)[:600]} in place of {str(expected)[:600]}"
        if len(found) != len(expected):
            return f"{len(found)} results in place of {len(expected)}"
        for position, pair in enumerate(zip(found, expected, strict=True)):
            if problem := self._array_difference(n, position, *map(np.asarray, pair), is_open):
                return f"result {position} {problem}"
        self.tally["steps that agree"] += 1

    def _may_fail(self, n, is_open):
        """Whether it hangs on rounding if the step fails."""
        outcomes = [self.expected[n], *self._shaken_runs(n, 8, is_open)]
        return len({isinstance(outcome, Failure) for outcome in outcomes}) > 1

    def _array_difference(self, n, position, found, expected, is_open):
        if found.dtype != expected.dtype:
            return f"is {found.dtype} in place of {expected.dtype}"
        if "gradient" in self.graph.steps[n].label and found.shape == expected.shape:
            is_free = (found == 0) & (expected == 0)
            if is_open is excuses.open_in_tensorflow:
                is_free |= np.isnan(found) & excuses.may_be_nan_only_there(
                    self.graph, n, self.expected
                )
            found = np.where(is_free, expected, found)
        if found.shape == expected.shape and not noise.unexplained(found, expected, []).any():
            return None
        # More runs can only widen the allowance, so most comparisons end after the first few.
        for count in (2, 4, 8 if self.graph.is_large or self.graph.is_table else 32):
            runs = self._shaken_runs(n, count, is_open)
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

    def _shaken_runs(self, n, count, is_open):
        runs = self._shaken[n, is_open]
        while len(runs) < count:
            with _jit("never"), noise.shaking(len(runs), is_open):
                runs.append(self.graph.run([n])[n])
        return runs[:count]

    def _described(self, n, problem):
        return f"step {n} ({self.graph.steps[n].label}): {problem}"
