"""`tf.compat.v1.random`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.graph.seeds import get_seed as get_seed, set_seed as set_random_seed
from headrace._src.ops.random import (
    categorical as categorical,
    multinomial as multinomial,
    normal as normal,
    shuffle as shuffle,
    truncated_normal as truncated_normal,
    uniform as uniform,
)
from headrace._src.ops.stateless_random import (
    fold_in as fold_in,
    split as split,
    stateless_categorical as stateless_categorical,
    stateless_multinomial as stateless_multinomial,
    stateless_normal as stateless_normal,
    stateless_truncated_normal as stateless_truncated_normal,
    stateless_uniform as stateless_uniform,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    gamma="ops.sampling.distributions",
    poisson="ops.sampling.distributions:poisson_v1",
    stateless_gamma="ops.sampling.distributions",
    stateless_parameterized_truncated_normal="ops.sampling.distributions",
    stateless_poisson="ops.sampling.distributions",
    fixed_unigram_candidate_sampler="ops.sampling.candidates",
    log_uniform_candidate_sampler="ops.sampling.candidates",
    uniform_candidate_sampler="ops.sampling.candidates",
)
