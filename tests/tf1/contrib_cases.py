"""Expressions for distributions, contrib's optimizers and its smaller libraries.

Under TensorFlow 1.15, `python -m tests.tf1.contrib_cases` rewrites contrib_digests.txt.
"""

import json
import os

import numpy as np

from tests.tf1.observing import digest

DIGESTS = os.path.join(os.path.dirname(__file__), "contrib_digests.txt")
OF_VALUES = "log_prob prob cdf log_cdf survival_function log_survival_function"
STATISTICS = "mean mode variance stddev covariance entropy quantile batch_shape_tensor"
GAUSSIANS = "D.MultivariateNormalDiag(m, s)", "D.MultivariateNormalTriL(v, L)"

# Each is a distribution, and values to try it on.
DISTRIBUTIONS = [
    ("D.Normal(m, s)", "v"),
    ("D.Normal(0.0, 0.02)", "v"),
    ("D.Laplace(m, s)", "v"),
    ("D.StudentT(s, m, v)", "v"),
    ("D.Uniform(m, [1.0, 2.0, 3.0])", "v"),
    ("D.Gamma(s, v)", "p"),
    ("D.Exponential(s)", "p"),
    ("D.Beta(s[0], 2.0)", "p"),
    ("D.Bernoulli(m)", "[1, 0, 1]"),
    ("D.Bernoulli(probs=p, dtype=tf.float32)", "1.0"),
    ("D.Categorical(m)", "[2, 0]"),
    ("D.Categorical(probs=p)", "[[1], [2]]"),
    ("D.Multinomial(4.0, m)", "[1.0, 0.0, 3.0]"),
    ("D.Dirichlet(s[1])", "p"),
    ("D.DirichletMultinomial(4.0, s)", "[1.0, 0.0, 3.0]"),
    ("D.Logistic(m, s)", "v"),
    ("D.Cauchy(m, s)", "p"),
    ("D.NormalWithSoftplusScale(v, m)", "p"),
    ("D.HalfNormal(s)", "p"),
    ("D.Chi2(s)", "v"),
    ("D.InverseGamma(s, v)", "p"),
    ("D.Poisson(s)", "[1.0, 0.0, 3.0]"),
    ("D.Binomial(4.0, m)", "[1.0, 0.0, 3.0]"),
    ("D.Geometric(m)", "[1.0, 0.0, 3.0]"),
    ("D.NegativeBinomial(3.0, m[0])", "[1.0, 0.0, 3.0]"),
    ("D.RelaxedBernoulli(2.0, m)", "p"),
    (GAUSSIANS[0], "v"),
    ("D.MultivariateNormalDiag(v, scale_identity_multiplier=2.0)", "m"),
    (GAUSSIANS[1], "m"),
    ("D.MultivariateNormalFullCovariance(v, L @ L.T)", "m"),
    ("D.OneHotCategorical(m)", "[0, 1, 0]"),
    ("D.ExpRelaxedOneHotCategorical(0.5, m)", "np.log(p)"),
    ("D.RelaxedOneHotCategorical(0.5, m)", "p"),
    ("D.Independent(D.Normal(m, s), 1)", "v"),
    ("D.Mixture(D.Categorical(m.T), [D.Normal(v, 1.0), D.Laplace(p, v)])", "v"),
    (f"D.MixtureSameFamily(D.Categorical([0.0, 1.0]), {GAUSSIANS[0]})", "v"),
    ("D.TransformedDistribution(D.Normal(m, s), B.Exp())", "p"),
    (
        f"D.TransformedDistribution({GAUSSIANS[0]}, "
        "B.Chain([B.Sigmoid(), B.AffineScalar(1.0, 2.0), B.Invert(B.Exp()), B.Softplus(2.0)]))",
        "p",
    ),
]
CASES = [
    *(f"described({distribution}, {values})" for distribution, values in DISTRIBUTIONS),
    *(f"D.kl_divergence(D.{x}(s, v), D.{x}(p, s))" for x in ("Normal", "Gamma", "Beta")),
    *(f"D.{x}(s).cross_entropy(D.{x}(p))" for x in ("Bernoulli", "Categorical", "Dirichlet")),
    "D.OneHotCategorical(s).kl_divergence(D.OneHotCategorical(m))",
    "D.Exponential(s).kl_divergence(D.Gamma(p, v))",
    "D.Independent(D.Normal(m, s)).kl_divergence(D.Independent(D.Normal(s, v)))",
    *(
        f"{a}.kl_divergence({b})"
        for a in GAUSSIANS
        for b in ("D.MultivariateNormalDiag(p, v)", GAUSSIANS[1])
    ),
    "D.fill_triangular(m.ravel()), D.fill_triangular(m, upper=True), D.softplus_inverse(s)",
    "D.matrix_diag_transform(L, tf.exp), D.percentile(image, 30)",
    "D.percentile(image, 40, [0, 2], 'lower', True), D.percentile(m, 70, -1, 'higher')",
    "trained(O.NadamOptimizer(0.1))",
    "trained(O.AdaMaxOptimizer(0.1))",
    "trained(O.LazyAdamOptimizer(0.1))",
    "trained(O.AddSignOptimizer())",
    "trained(O.PowerSignOptimizer(base=2.0))",
    "trained(O.LARSOptimizer(0.5, weight_decay=0.1, eeta=0.3), sparse=False)",
    "trained(O.AdamWOptimizer(0.1, 0.1))",
    "trained(O.MomentumWOptimizer(0.1, 0.1, 0.9))",
    "trained(O.extend_with_decoupled_weight_decay(T.AdagradOptimizer)(0.1, learning_rate=1))",
    "trained(O.MovingAverageOptimizer(tf.train.GradientDescentOptimizer(0.1), 0.5), sparse=False)",
    "C.image.rotate(image, [0.3, -1.0], 'BILINEAR'), C.image.rotate(image[0, :, :, 0], 0.4)",
    "C.image.translate(image[0], [1, -2]), C.image.transform(image, skew, output_shape=[3, 2])",
    "C.image.compose_transforms(skew, C.image.angles_to_projective_transforms(1.0, 4.0, 5.0))",
    "C.image.dense_image_warp(image, 2 * image), C.resampler.resampler(image, 4 * image)",
    "C.nn.scaled_softplus(m, 0.3, 0.5), C.nn.nth_element(m, 1), C.sparsemax.sparsemax(m)",
    "counted()",
    "clustered()",
    "clustered(distance_metric='cosine')",
    "operated(tf.linalg.LinearOperatorLowerTriangular(L + L.T))",
    "operated(tf.linalg.LinearOperatorFullMatrix(L + L.T).inverse())",
    "operated(tf.linalg.LinearOperatorDiag(v).matmul(tf.linalg.LinearOperatorFullMatrix(L).H))",
    "operated(tf.linalg.LinearOperatorScaledIdentity(3, 2.0))",
]


def names(tf):
    """What the cases may use."""
    m = np.float32([[0.3, -0.8, 0.1], [-0.4, 0.2, 0.9]])
    s, v, p = (
        np.float32([[0.7, 1.5, 2.5], [3.0, 1.2, 1.9]]),
        *np.float32([[0.6, 0.1, 1.4], [0.2, 0.5, 0.3]]),
    )
    image = np.sin(np.arange(80, dtype=np.float32)).reshape(2, 4, 5, 2)

    def described(distribution, values):
        found = {}
        for method in f"{OF_VALUES} {STATISTICS}".split():
            arguments = [values] if method in OF_VALUES.split() else [p] * (method == "quantile")
            try:
                found[method] = getattr(distribution, method)(*arguments)
            except NotImplementedError:
                pass
        return found

    def trained(optimizer, sparse=True):
        dense, table = tf.Variable(m, name="dense"), tf.Variable(m.T, name="table")
        rows = tf.placeholder(tf.int32, [None])
        looked_up = tf.gather(table, rows) if sparse else table
        # A gradient that read the variables would race with TensorFlow's weight decay.
        slope = tf.sin(tf.cast(rows[0], tf.float32) * 2 + m)
        step = optimizer.minimize(
            tf.reduce_sum(slope * dense) + tf.reduce_sum(looked_up * slope[:, 0])
        )
        tf.global_variables_initializer().run()
        for batch in ([0, 2, 0], [1], [2, 1]):
            step.run({rows: batch})
        return {variable.name: variable for variable in tf.global_variables()}

    def clustered(**options):
        points = tf.constant(image.reshape(-1, 2))
        graph = tf.contrib.factorization.KMeans(points, 3, m.T, **options).training_graph()
        for op in (tf.global_variables_initializer(), graph[4], graph[5], graph[5]):
            tf.get_default_session().run(op)
        return [graph[:4], tf.global_variables()]

    def counted():
        filters, weights = tf.Variable(np.ones([2, 2, 2, 3], "f")), tf.Variable(m)
        pooled = tf.nn.max_pool(tf.nn.conv2d(image, filters, 1, "SAME"), 2, 2, "VALID")
        logits = tf.matmul(tf.reshape(pooled, [-1, 3]), weights, transpose_b=True)
        tf.reduce_mean(tf.nn.softmax(logits - 1))
        builder = tf.profiler.ProfileOptionBuilder
        quiet = builder(builder.float_operation()).with_empty_output().build()
        flops = tf.profiler.profile(tf.get_default_graph(), cmd="op", options=quiet).total_float_ops
        return tf.constant(flops), tf.constant(
            tf.profiler.profile(tf.get_default_graph()).total_parameters
        )

    def operated(operator):
        dense = [operator.to_dense(), operator.trace(), operator.log_abs_determinant()]
        return dense, operator.matmul(m, True, True), operator.solvevec(v), operator.determinant()

    distributions = tf.contrib.distributions
    lower, skew = (
        np.float32([[1, 0, 0], [0.5, 2, 0], [-1, 0.3, 0.7]]),
        [1, 0.2, 0, 0.1, 1, 1, 0.01, 0],
    )
    short = {
        "C": tf.contrib,
        "D": distributions,
        "B": distributions.bijectors,
        "O": tf.contrib.opt,
        "T": tf.train,
    }
    return {**locals(), **short, "L": lower, "np": np}


def observe(tf, source):
    """The shape and the digest of each result, by its name or its position."""
    with tf.Graph().as_default(), tf.Session() as session:
        results = eval(source, names(tf))
        if not isinstance(results, dict):
            results = {str(at): x for at, x in enumerate(tf.nest.flatten(results))}
        values = session.run(results)
    return {
        key: [list(np.shape(x)), *digest([np.clip(x + 0.0, -1e6, 1e6)])]
        for key, x in values.items()
    }


def read_digests():
    with open(DIGESTS, encoding="utf-8") as file:
        return dict(map(json.loads, file))


if __name__ == "__main__":
    import tensorflow

    with open(DIGESTS, "w", encoding="utf-8") as output:
        for case in CASES:
            print(json.dumps([case, observe(tensorflow, case)]), file=output)
