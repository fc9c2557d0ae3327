"""`tf.compat.v1.distributions`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    Bernoulli="tf1.distributions.categories",
    Beta="tf1.distributions.bounded",
    Categorical="tf1.distributions.categories",
    Dirichlet="tf1.distributions.counts",
    DirichletMultinomial="tf1.distributions.counts",
    Distribution="tf1.distributions.base",
    Exponential="tf1.distributions.bounded",
    FULLY_REPARAMETERIZED="tf1.distributions.base",
    Gamma="tf1.distributions.bounded",
    Laplace="tf1.distributions.scalars",
    Multinomial="tf1.distributions.counts",
    NOT_REPARAMETERIZED="tf1.distributions.base",
    Normal="tf1.distributions.scalars",
    RegisterKL="tf1.distributions.base",
    ReparameterizationType="tf1.distributions.base",
    StudentT="tf1.distributions.scalars",
    Uniform="tf1.distributions.bounded",
    kl_divergence="tf1.distributions.base",
)
