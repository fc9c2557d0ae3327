"""A seeded job for any number of workers, which threads and processes both run."""

import numpy as np

import headrace as tf

BATCH, ROWS = 12, 40


def train(strategy, width=3):
    """The losses and the weights. A worker other than the chief starts from other weights."""
    rng = np.random.default_rng(getattr(strategy.cluster_resolver, "task_id", None) or 0)
    with strategy.scope():
        table = tf.Variable(rng.normal(size=(5, 3)).astype("f"))
        w = tf.Variable(rng.normal(size=(3, width)).astype("f"))
        level = tf.Variable(0.0, trainable=False, aggregation=tf.VariableAggregation.SUM)
        optimizer = tf.compat.v1.train.MomentumOptimizer(0.1, 0.9)

    def step(ids, y):
        level.assign_add(tf.reduce_sum(y))
        with tf.GradientTape() as tape:
            errors = (tf.reduce_mean(tf.gather(table, ids) @ w, 1) - y) ** 2
            loss = tf.nn.compute_average_loss(errors, global_batch_size=BATCH)
        optimizer.apply_gradients(zip(tape.gradient(loss, [table, w]), [table, w], strict=True))
        return loss

    @tf.function
    def train_step(batch):
        return strategy.reduce("SUM", strategy.run(step, batch), None)

    rng = np.random.default_rng(7)
    data = tf.data.Dataset.from_tensor_slices((rng.integers(5, size=ROWS), rng.random(ROWS, "f")))
    losses = [train_step(x) for x in strategy.experimental_distribute_dataset(data.batch(BATCH))]
    return np.concatenate([np.ravel(x) for x in (losses, table, w, level)])
