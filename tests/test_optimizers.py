"""Optimizers. The expected numbers and names were recorded from TensorFlow 2.22."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import headrace.compat.v1 as tf
from tests.native import ran_natively
from tests.variable_kinds import both_kinds, bytes_allocated, names, started_session

OPTIMIZERS = {
    "sgd": lambda: tf.train.GradientDescentOptimizer(0.1),
    "momentum": lambda: tf.train.MomentumOptimizer(0.1, 0.8),
    "nesterov": lambda: tf.train.MomentumOptimizer(0.1, 0.8, use_nesterov=True),
    "adam": lambda: tf.train.AdamOptimizer(0.1, 0.8, 0.9, 0.01),
    "adagrad": lambda: tf.train.AdagradOptimizer(0.1, 0.3),
    "adadelta": lambda: tf.train.AdadeltaOptimizer(0.7, 0.9, 0.01),
    "rmsprop": lambda: tf.train.RMSPropOptimizer(0.1, 0.8, 0.5, 0.01),
    "centered": lambda: tf.train.RMSPropOptimizer(0.1, 0.8, 0.5, 0.01, centered=True),
    "ftrl": lambda: tf.train.FtrlOptimizer(0.5),
    "ftrl_l1_l2": lambda: tf.train.FtrlOptimizer(
        0.5, -0.7, 0.2, 1.5, 0.1, l2_shrinkage_regularization_strength=0.05, beta=0.3
    ),
    "proximal": lambda: tf.train.ProximalGradientDescentOptimizer(0.1, 0.8, 0.3),
    "proximal_adagrad": lambda: tf.train.ProximalAdagradOptimizer(0.1, 0.3, 0.8, 0.2),
    "adagrad_da": lambda: tf.train.AdagradDAOptimizer(0.5, tf.constant(2, "int64"), 0.2, 0.3, 0.1),
}
START = [[1.0, -2.0], [0.5, 3.0], [-1.5, 0.25]]
BATCHES = [[0, 2, 0], [1, 1, 1], [2, 0, 2], [0, 1, 0]]
DENSE = {
    "sgd": [0.956375, -1.35212499, 0.425, 2.44374999, -1.2025, 0.29375],
    "momentum": [0.918875, -0.75962497, 0.425, 1.91874997, -0.93929999, 0.26575],
    "nesterov": [0.8977022, -0.47327136, 0.365, 1.61534996, -0.75984398, 0.32111],
    "adam": [1.0580147, -1.70464547, 0.43972131, 2.79824248, -1.2284404, 0.16261814],
    "adagrad": [0.97951487, -1.81922417, 0.41924271, 2.85528744, -1.36086005, 0.25391439],
    "adadelta": [1.00465339, -1.52145484, 0.29602999, 2.63110107, -1.10867644, 0.30779495],
    "rmsprop": [0.91444438, -1.44285017, 0.39718307, 2.53881758, -1.16082817, 0.30847197],
    "centered": [0.91130743, -1.38291439, 0.39493779, 2.49023905, -1.13366453, 0.30971189],
    "ftrl": [0.48553996, -0.9786521, 0.1267916, 0.1267916, 0.46311776, 0.14707137],
    "ftrl_l1_l2": [0.0, -1.10098935, 0.0, 0.0, 0.0, 0.0],
    "proximal": [0.58868522, -0.92457707, 0.09913257, 1.89276578, -0.77870321, 0.0],
    "proximal_adagrad": [0.53716287, -1.69036939, 0.0, 2.49768557, -0.93495428, 0.0],
    "adagrad_da": [0.03143692, 0.36857332, 0.0, 0.0, 0.19987665, 0.0],
}
SPARSE = {
    "sgd": [0.956375, -1.35212499, 0.425, 2.44374999, -1.2025, 0.29375],
    "momentum": [0.909375, -0.88312497, 0.425, 2.14374998, -1.1825, 0.24375],
    "nesterov": [0.891459, -0.55443296, 0.365, 1.78574997, -0.95209999, 0.29775],
    "adam": [1.0580147, -1.70464547, 0.43972131, 2.79824248, -1.2284404, 0.16261814],
    "adagrad": [0.97951487, -1.81922417, 0.41924271, 2.85528744, -1.36086005, 0.25391439],
    "adadelta": [1.00372475, -1.52274626, 0.29602999, 2.6332785, -1.10517662, 0.31120269],
    "rmsprop": [0.92236093, -1.47358171, 0.41411025, 2.60456187, -1.2726506, 0.26050825],
    "centered": [0.92017737, -1.41284477, 0.41281427, 2.56236169, -1.25571073, 0.26042776],
    "ftrl": [0.48553996, -0.9786521, -0.42257713, 2.051486, 0.46311776, 0.14707137],
    "ftrl_l1_l2": [0.0, -1.11151285, 0.0, 2.15329784, 0.0, 0.0],
    "proximal": [0.67281717, -1.02352232, 0.24988217, 2.15274765, -0.98440003, 0.13488547],
    "proximal_adagrad": [0.67882102, -1.72463801, 0.16775856, 2.78748551, -1.14616486, 0.10123842],
    "adagrad_da": [0.03143692, 0.36857332, -0.0, -0.40210124, 0.19987665, 0.0],
}


def trained(optimizer, sparse, resource, dtype="float64"):
    """The variable after a step on each batch of rows, and the session that ran them."""
    v = tf.Variable(np.array(START, dtype), use_resource=resource)
    batch = tf.placeholder(tf.int32, [None])
    rows = tf.gather(v, batch) if sparse else tf.one_hot(batch, 3, dtype=dtype) @ v
    step = optimizer.minimize(tf.reduce_sum(tf.square(rows - [[0.5], [-1.0], [2.0]])) / 4)
    session = started_session()
    for indices in BATCHES:
        session.run(step, {batch: indices})
    return session.run(v).ravel(), session


@both_kinds
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_trajectories(name, sparse, resource, jit):
    result, session = trained(OPTIMIZERS[name](), sparse, resource)
    assert_allclose(result, (SPARSE if sparse else DENSE)[name], atol=1e-8, rtol=0)
    assert jit == "never" or ran_natively(session)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 1e-5), ("float16", 1e-2)])
@pytest.mark.parametrize("name", ["sgd", "adam", "centered", "ftrl_l1_l2"])
def test_lower_precisions(name, dtype, tolerance, jit):
    result, _ = trained(OPTIMIZERS[name](), sparse=True, resource=True, dtype=dtype)
    assert result.dtype == dtype
    assert_allclose(result, SPARSE[name], atol=tolerance, rtol=0)


@both_kinds
@pytest.mark.parametrize("name", ["sgd", "momentum", "ftrl"])
def test_a_sparse_step_does_not_copy_the_table(name, resource, jit):
    v = tf.Variable(tf.ones([50_000, 32], tf.float16), use_resource=resource)
    batch = tf.placeholder(tf.int32, [None])
    step = OPTIMIZERS[name]().minimize(tf.reduce_sum(tf.square(tf.gather(v, batch))))
    assert bytes_allocated(step, {batch: [3, 7, 3]}) < 50_000 * 32 * 2 / 4


@both_kinds
@pytest.mark.parametrize("name", ["sgd", "adam", "adagrad"])
def test_sparse_gradients_that_are_empty_or_out_of_range(name, resource, jit):
    v = tf.Variable([1.0, 2.0], use_resource=resource)
    indices = tf.placeholder(tf.int32, [None])
    grad = tf.IndexedSlices(tf.ones_like(indices, tf.float32), indices)
    step, session = OPTIMIZERS[name]().apply_gradients([(grad, v)]), started_session()
    session.run(step, {indices: []})
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(step, {indices: [0, 2]})
    assert session.run(v).tolist() == [1, 2]


@both_kinds
@pytest.mark.parametrize(
    ("name", "slots", "expected"),
    [
        ("sgd", [], []),
        ("momentum", ["momentum"], ["w/Momentum"]),
        ("adam", ["m", "v"], ["beta1_power", "beta2_power", "w/Adam", "w/Adam_1"]),
        ("adagrad", ["accumulator"], ["w/Adagrad"]),
        ("adadelta", ["accum", "accum_update"], ["w/Adadelta", "w/Adadelta_1"]),
        ("centered", ["rms", "mg", "momentum"], ["w/RMSProp", "w/RMSProp_1", "w/RMSProp_2"]),
        ("ftrl", ["accum", "linear"], ["w/Ftrl", "w/Ftrl_1"]),
        ("proximal_adagrad", ["accumulator"], ["w/ProximalAdagrad"]),
    ],
)
def test_slots(name, slots, expected, resource):
    w, optimizer = tf.Variable([1.0], name="w", use_resource=resource), OPTIMIZERS[name]()
    step = optimizer.minimize(w * w)
    assert names()[1:] == names(optimizer.variables()) == expected
    assert optimizer.get_slot_names() == sorted(slots)
    assert (
        names(optimizer.get_slot(w, slot) for slot in slots)
        == expected[len(expected) - len(slots) :]
    )
    assert {v.op.type for v in tf.global_variables()} == {w.op.type}
    assert names(tf.trainable_variables()) == ["w"]
    assert step.name == optimizer.get_name()
    assert tf.get_collection(tf.GraphKeys.TRAIN_OP) == [step]


def test_slot_names_inside_scopes_and_for_a_second_optimizer():
    with tf.variable_scope("net"):
        loss = tf.get_variable("w", []) ** 2
        with tf.name_scope("train"):
            tf.train.AdamOptimizer().minimize(loss)
    for _ in range(2):
        optimizer = tf.train.AdamOptimizer()
        optimizer.minimize(loss)
        optimizer.minimize(loss)
    assert names() == [
        *["net/w", "net/train/beta1_power", "net/train/beta2_power"],
        *["net/net/w/Adam", "net/net/w/Adam_1"],
        *["beta1_power", "beta2_power", "net/w/Adam", "net/w/Adam_1"],
        *["beta1_power_1", "beta2_power_1", "net/w/Adam_2", "net/w/Adam_3"],
    ]


def test_adam_in_its_own_name_scope():
    w = tf.Variable(1.0, name="w")
    for _ in range(2):
        tf.train.AdamOptimizer(use_own_namescope_for_non_slot_vars=True).minimize(w * w)
    assert [name for name in names() if "beta1" in name] == [
        "Adam/beta1_power",
        "Adam_1/beta1_power",
    ]


@both_kinds
def test_slots_of_a_variable_whose_shape_is_open(resource):
    w = tf.Variable([1.0, 2.0], shape=[None], use_resource=resource)
    step, session = tf.train.MomentumOptimizer(0.25, 0.5).minimize(w * w), started_session()
    session.run(step)
    assert session.run(w).tolist() == [0.5, 1]


@both_kinds
def test_global_step_schedule_and_constraint(resource, jit):
    w = tf.Variable(8.0, constraint=lambda x: tf.maximum(x, 6.25), use_resource=resource)
    count = tf.Variable(0, trainable=False, use_resource=resource)
    rate = tf.train.exponential_decay(1.0, count, 1, 0.5)
    step = tf.train.GradientDescentOptimizer(rate).minimize(w + 0, count, name="train")
    session = started_session()
    for expected in ([7, 1], [6.5, 2], [6.25, 3], [6.25, 4]):
        assert session.run(step) is None
        assert session.run([w, count]) == expected
    assert step.name == "train"


@both_kinds
def test_the_loss_and_every_gradient_see_the_old_values(resource, jit):
    a, b = (tf.Variable(x, use_resource=resource) for x in (2.0, 3.0))
    loss = a * b
    step = tf.train.GradientDescentOptimizer(lambda: 1).minimize(loss, gate_gradients=2)
    session = started_session()
    assert session.run([step, loss]) == [None, 6]
    assert session.run([a, b]) == [-1, 1]


def test_compute_gradients():
    a, b, c = (tf.Variable(2.0) for _ in range(3))
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    pairs = optimizer.compute_gradients(a * c, [a, [b]], grad_loss=tf.constant(3.0))
    assert [(grad is None, v.name) for grad, v in pairs] == [(False, a.name), (True, b.name)]
    session = started_session()
    session.run(optimizer.apply_gradients(iter(pairs)))
    assert session.run([a, b, c]) == [-4, 2, 2]


def test_bad_requests():
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    with pytest.raises(ValueError, match="No variables to optimize"):
        optimizer.minimize(tf.constant(1.0))
    w = tf.Variable([1.0, 2.0], constraint=abs)
    with pytest.raises(ValueError, match="No gradients provided"):
        optimizer.minimize(tf.constant(1.0))
    with pytest.raises(ValueError, match="int32"):
        optimizer.minimize(tf.cast(w, tf.int32))
    with pytest.raises(ValueError, match="gate_gradients"):
        optimizer.minimize(w * w, gate_gradients=5)
    with pytest.raises(RuntimeError, match="constraint"):
        optimizer.minimize(tf.gather(w, [0]))
    with pytest.raises(ValueError):
        optimizer.apply_gradients([(tf.ones([3]), w)])
    with pytest.raises(ValueError):
        tf.train.GradientDescentOptimizer([1.0, 2.0]).minimize(w * w)
    with pytest.raises(ValueError, match="initial_accumulator_value"):
        tf.train.AdagradOptimizer(0.1, 0.0)
    with pytest.raises(ValueError, match="l1_regularization_strength"):
        tf.train.FtrlOptimizer(0.1, l1_regularization_strength=-1.0)
    step = tf.train.FtrlOptimizer(0.0).minimize(w * w)
    with pytest.raises(tf.errors.InvalidArgumentError, match="positive"):
        started_session().run(step)


class HandWrittenAdagrad(tf.train.Optimizer):
    def __init__(self):
        super().__init__(False, "Mine")

    def _create_slots(self, var_list):
        for var in var_list:
            self._get_or_make_slot(var, tf.ones_like(var) * 0.3, "sum", self._name)

    def _prepare(self):
        self._rate = tf.cast(0.1, tf.float64)

    def _apply_dense(self, grad, var):
        total = tf.assign_add(self.get_slot(var, "sum"), grad * grad)
        return tf.assign_sub(var, self._rate * grad / tf.sqrt(total))

    def _apply_sparse(self, grad, var):
        total = tf.scatter_add(self.get_slot(var, "sum"), grad.indices, grad.values**2)
        rows = self._rate * grad.values / tf.sqrt(tf.gather(total, grad.indices))
        return tf.scatter_sub(var, grad.indices, rows)


@both_kinds
@pytest.mark.parametrize("sparse", [False, True], ids=["dense", "sparse"])
def test_an_optimizer_written_by_a_user(sparse, resource, jit):
    result, _ = trained(HandWrittenAdagrad(), sparse, resource)
    assert_allclose(result, DENSE["adagrad"], atol=1e-8, rtol=0)
    assert names() == ["Variable", "Variable/Mine"]


@both_kinds
def test_an_overridden_sparse_update_gets_distinct_indices(resource):
    class SignDescent(tf.train.AdagradOptimizer):
        def _apply_sparse(self, grad, var):
            return tf.scatter_sub(var, grad.indices, tf.sign(grad.values))

    v = tf.Variable([0.0, 0.0, 0.0], use_resource=resource)
    step, session = SignDescent(1.0).minimize(tf.gather(v, [2, 0, 2])), started_session()
    session.run(step)
    assert session.run(v).tolist() == [-1, 0, -1]
