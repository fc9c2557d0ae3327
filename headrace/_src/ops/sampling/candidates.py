"""Drawing the few classes that a loss over very many is estimated from."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec, State, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import philox, random

_COUNTERS_PER_CLASS = 512
_MAX_TRIES = 1 << 26
_FLOAT64, _INT64 = np.dtype(np.float64), np.dtype(np.int64)


class Candidates(NamedTuple):
    sampled_candidates: Tensor
    true_expected_count: Tensor
    sampled_expected_count: Tensor


class _Distribution(NamedTuple):
    draw: Callable[[Any, int], np.ndarray]
    """(a stream, a count) to that many classes."""
    chance: Callable[[np.ndarray], np.ndarray]


def _fractions(stream: Any, count: int) -> np.ndarray:
    columns = philox.uniform(philox.words(stream, count, _FLOAT64), _FLOAT64)
    return philox.interleaved(columns, [count])


def _uniform(size: int) -> _Distribution:
    def draw(stream: Any, count: int) -> np.ndarray:
        columns = philox.unsigned(philox.words(stream, count, _INT64), _INT64)
        return philox.interleaved(columns, [count]) % np.uint64(size)

    return _Distribution(draw, lambda classes: np.full(classes.shape, 1 / size))


def _log_uniform(size: int) -> _Distribution:
    span = math.log1p(size)
    return _Distribution(
        lambda stream, count: (np.exp(_fractions(stream, count) * span).astype(_INT64) - 1) % size,
        lambda classes: np.log((classes + 2.0) / (classes + 1.0)) / span,
    )


@functools.lru_cache(4)
def _unigram(
    size: int, unigrams: tuple[float, ...], distortion: float, num_reserved_ids: int
) -> _Distribution:
    if num_reserved_ids < 0 or num_reserved_ids + len(unigrams) != size:
        raise ValueError(f"range_max is {size}, which is not the number of classes given")
    weights = np.concatenate([np.zeros(num_reserved_ids), np.power(unigrams, distortion)])
    if not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
        raise ValueError("unigrams must be finite, not negative and not all zero")
    ends = np.cumsum(weights)
    return _Distribution(
        lambda stream, count: np.searchsorted(ends, _fractions(stream, count) * ends[-1], "right"),
        lambda classes: weights[classes] / ends[-1],
    )


def _distinct(draw: Callable[[int], np.ndarray], count: int) -> tuple[np.ndarray, int]:
    """The first `count` different classes that are drawn, and how many draws that takes."""
    tries = count
    while (tries := 2 * tries) <= _MAX_TRIES:
        drawn = draw(tries)
        firsts = np.sort(np.unique(drawn, return_index=True)[1])[:count]
        if len(firsts) == count:
            return drawn[firsts], firsts[-1] + 1
    raise ValueError(f"{count} different classes were not found in {_MAX_TRIES:,} draws")


def _sample(
    make: Callable[..., _Distribution],
    state: State,
    true_classes: np.ndarray,
    *,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    **attrs: Any,
) -> list[np.ndarray]:
    if np.any((true_classes < 0) | (true_classes >= range_max)):
        raise ValueError(f"true_classes must be in [0, {range_max})")
    distribution = make(range_max, **attrs)
    draw = partial(distribution.draw, philox.reserve(state, num_sampled * _COUNTERS_PER_CLASS))
    sampled, tries = _distinct(draw, num_sampled) if unique else (draw(num_sampled), num_sampled)
    chances = map(distribution.chance, (true_classes, sampled))
    if tries == num_sampled:
        return [sampled, *(chance * tries for chance in chances)]
    return [sampled, *(-np.expm1(tries * np.log1p(-chance)) for chance in chances)]


def _with_columns(true_classes: Spec, num_true: int) -> shapes.Shape:
    return shapes.merge(true_classes.shape, (None, num_true), "true_classes and [batch, num_true]")


def _infer(
    true_classes: Spec, num_true: int, num_sampled: int, unique: bool, range_max: int, **attrs: Any
) -> Any:
    if min(num_true, num_sampled, range_max) < 1:
        raise ValueError("num_true, num_sampled and range_max must be positive")
    if unique and num_sampled > range_max:
        raise ValueError(f"{num_sampled} different classes cannot be drawn from {range_max}")
    counts = Spec(dtypes.float32, _with_columns(true_classes, num_true))
    return [Spec(dtypes.int64, (num_sampled,)), counts, Spec(dtypes.float32, (num_sampled,))]


def _define(name: str, make: Callable[..., _Distribution], **attrs: Any) -> OpDef:
    kernel = partial(_sample, make)
    return random.define_random(
        name, "true_classes: int64", _infer, kernel, attrs=attrs, compiles=False
    )


UNIFORM = _define("UniformCandidateSampler", _uniform)
LOG_UNIFORM = _define("LogUniformCandidateSampler", _log_uniform)
UNIGRAM = _define(
    "FixedUnigramCandidateSampler", _unigram, unigrams=(), distortion=1.0, num_reserved_ids=0
)


def _sampler(definition: OpDef, description: str) -> Callable[..., Candidates]:
    def sampler(
        true_classes: Any,
        num_true: int,
        num_sampled: int,
        unique: bool,
        range_max: int,
        seed: int | None = None,
        name: str | None = None,
    ) -> Candidates:
        sizes = num_true, num_sampled, unique, range_max
        return _draw(definition, true_classes, *sizes, seed=seed, name=name)

    sampler.__doc__ = f"Classes from [0, range_max), {description}, and their expected counts."
    return sampler


def _draw(definition: OpDef, true_classes: Any, *sizes: Any, **attrs: Any) -> Candidates:
    attrs |= zip(("num_true", "num_sampled", "unique", "range_max"), sizes, strict=True)
    drawn: Any = random.draw(definition, true_classes, **attrs)
    return Candidates(*drawn)


uniform_candidate_sampler = _sampler(UNIFORM, "all equally likely")
log_uniform_candidate_sampler = _sampler(LOG_UNIFORM, "about as likely as 1 / (class + 1)")


def fixed_unigram_candidate_sampler(
    true_classes: Any,
    num_true: int,
    num_sampled: int,
    unique: bool,
    range_max: int,
    vocab_file: str = "",
    distortion: float = 1.0,
    num_reserved_ids: int = 0,
    num_shards: int = 1,
    shard: int = 0,
    unigrams: Sequence[float] = (),
    seed: int | None = None,
    name: str | None = None,
) -> Candidates:
    """Classes as likely as their `unigrams` to the power `distortion`."""
    if vocab_file or (num_shards, shard) != (1, 0):
        raise NotImplementedError("vocab_file and shards are not implemented: give unigrams.")
    return _draw(
        UNIGRAM,
        *(true_classes, num_true, num_sampled, unique, range_max),
        seed=seed,
        name=name,
        unigrams=tuple(map(float, unigrams)),
        distortion=float(distortion),
        num_reserved_ids=num_reserved_ids,
    )


def _infer_hits(true_classes: Spec, sampled: Spec, num_true: int, **seeds: int) -> list[Spec]:
    _with_columns(true_classes, num_true)
    shapes.with_rank(sampled.shape, 1, "sampled_candidates")
    return [Spec(dtype, (None,)) for dtype in (dtypes.int32, dtypes.int64, dtypes.float32)]


def _hits(true_classes: np.ndarray, sampled: np.ndarray, **attrs: Any) -> list[np.ndarray]:
    """Of a class that was drawn several times, only the last counts."""
    places = {label: place for place, label in enumerate(sampled.tolist())}
    rows, columns = np.nonzero(np.isin(true_classes, sampled))
    found = np.array([places[label] for label in true_classes[rows, columns].tolist()], np.int64)
    return [rows, found, np.full(len(rows), dtypes.float32.min)]


HITS = define(
    OpDef(
        "ComputeAccidentalHits",
        "true_classes: int64, sampled_candidates: int64",
        _infer_hits,
        _hits,
        no_gradient,
        {"seed": 0, "seed2": 0},
        compiles=False,
    )
)


def compute_accidental_hits(
    true_classes: Any,
    sampled_candidates: Any,
    num_true: int,
    seed: int | None = None,
    name: str | None = None,
) -> tuple[Tensor, ...]:
    """The row and place of each candidate that is a true class, and a logit that rules it out."""
    return tuple(apply(HITS, true_classes, sampled_candidates, name=name, num_true=num_true))
