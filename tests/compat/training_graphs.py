"""A small model trained by each of TF1's optimizers, in headrace or in TensorFlow."""

import numpy as np

OPTIMIZERS = {
    "sgd": lambda train, step: train.GradientDescentOptimizer(0.1),
    "momentum": lambda train, step: train.MomentumOptimizer(0.1, 0.8),
    "nesterov": lambda train, step: train.MomentumOptimizer(0.1, 0.8, use_nesterov=True),
    "adam": lambda train, step: train.AdamOptimizer(0.1, 0.8, 0.9, 0.01),
    "adagrad": lambda train, step: train.AdagradOptimizer(0.1, 0.3),
    "adadelta": lambda train, step: train.AdadeltaOptimizer(0.7, 0.9, 0.01),
    "rmsprop": lambda train, step: train.RMSPropOptimizer(0.1, 0.8, 0.5, 0.01),
    "centered": lambda train, step: train.RMSPropOptimizer(0.1, 0.8, 0.5, 0.01, centered=True),
    "ftrl": lambda train, step: train.FtrlOptimizer(0.5, -0.7, 0.2, 0.01, 0.1),
    "shrinkage": lambda train, step: train.FtrlOptimizer(
        0.5, l2_shrinkage_regularization_strength=0.05, beta=0.3
    ),
    "proximal": lambda train, step: train.ProximalGradientDescentOptimizer(0.1, 0.05, 0.3),
    "proximal_adagrad": lambda train, step: train.ProximalAdagradOptimizer(0.1, 0.3, 0.05, 0.2),
    "adagrad_da": lambda train, step: train.AdagradDAOptimizer(0.5, step, 0.2, 0.01, 0.1),
}
BATCHES = [[0, 2, 0], [1, 1, 3], [2, 0, 2], [0, 1, 4]]


def _loss(tf, ids, resource):
    """The embedding's gradient is sparse, with repeated rows, and the others are dense."""
    rng = np.random.default_rng(0)

    def variable(*shape):
        return tf.Variable(np.float32(rng.normal(size=shape)), use_resource=resource)

    x = tf.gather(variable(5, 6, 6, 2), ids)
    x = tf.nn.depthwise_conv2d(x, variable(2, 2, 2, 2), [1, 1, 1, 1], "SAME")
    x, _, _ = tf.nn.fused_batch_norm(x, variable(4), variable(4))
    x = tf.nn.max_pool(tf.nn.lrn(tf.nn.elu(x), 1), [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    x = tf.nn.conv2d(x, variable(2, 2, 4, 3), [1, 1, 1, 1], "VALID")
    logits = tf.nn.bias_add(tf.einsum("nhwc,hw->nc", x, variable(2, 2)), variable(3))
    return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(ids % 3, logits))


def write(tf, case):
    """The serialized graph for an optimizer's name and a kind of variable."""
    (name, resource), tf = case, tf.compat.v1
    with tf.Graph().as_default() as graph:
        loss = _loss(tf, tf.placeholder(tf.int32, [None], "ids"), resource)
        step = tf.Variable(np.int64(0), trainable=False, use_resource=resource)
        OPTIMIZERS[name](tf.train, step).minimize(loss, step, name="train")
        state = [
            tf.reshape(tf.cast(v, tf.float32), [-1]) for v in [*tf.trainable_variables(), step]
        ]
        tf.concat(state, 0, name="state")
        tf.variables_initializer(tf.global_variables(), "start")
    return graph.as_graph_def().SerializeToString()


def train(tf, serialized):
    """The values of such a graph's variables after a step on each batch."""
    tf = tf.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString(serialized), name="")
        session.run("start")
        for batch in BATCHES:
            session.run("train", {"ids:0": batch})
        return session.run("state:0")
