"""A few seeded mutations for each parser, with no atheris. `make fuzz` is the long run."""

import itertools
import random

import pytest

from tests.fuzz import judging
from tests.fuzz.targets import TARGETS

SLOW_TARGETS = {
    "regex",
    "checkpoint_objects",
    "graph",
    "graph_text",
    "meta_graph",
    "session_model",
    "object_model",
    "export_source",
    "inspect_model",
}


@pytest.mark.parametrize("name", TARGETS)
def test_sound_input_is_read_and_damaged_input_is_read_or_refused(name, tmp_path, eager):
    target, rng = TARGETS[name], random.Random(0)
    seeds = list(itertools.islice(target.seeds(tmp_path), 1 if name in SLOW_TARGETS else 3))
    assert all(judging.accepts(target, seed, tmp_path) for seed in seeds)
    for _ in range(8 if name in SLOW_TARGETS else 25):
        judging.accepts(target, target.mutate(rng, rng.choice(seeds)), tmp_path)


@pytest.mark.parametrize(
    "error", [KeyError("a"), ValueError("a" * 3000), ValueError("list index out of range")]
)
def test_a_bad_error_is_a_finding(error, tmp_path):
    def read(data, folder):
        raise error

    with pytest.raises(judging.Finding):
        judging.accepts(judging.Target(list, read, (ValueError,)), b"", tmp_path)
