"""Programs for a strategy of two replicas. Each gives plain values, on either library."""

import functools
import itertools
import tempfile

import numpy as np

CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def run(tf, name):
    cpu = tf.config.list_physical_devices("CPU")[0]
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(None, tf.distribute.ReductionToOneDevice())
    return plain(tf, strategy, CASES[name](tf, strategy))


def plain(tf, strategy, value):
    if isinstance(value, (list, tuple)):
        return [plain(tf, strategy, x) for x in value]
    if isinstance(value, dict):
        return {key: plain(tf, strategy, x) for key, x in value.items()}
    if isinstance(value, tf.distribute.DistributedValues):
        parts = strategy.experimental_local_results(value)
        return {"each": [_array(tf, x) for x in parts]}
    return value if value is None or isinstance(value, str) else _array(tf, value)


def _array(tf, value):
    if isinstance(value, tf.RaggedTensor):
        return value.to_list()
    value = tf.sparse.to_dense(value) if isinstance(value, tf.SparseTensor) else value
    array = tf.convert_to_tensor(value).numpy()
    return np.round(np.asarray(array, float), 4).tolist()


def outcome(function):
    try:
        return function()
    except Exception as error:
        return type(error).__name__


def own_id(tf):
    return tf.cast(tf.distribute.get_replica_context().replica_id_in_sync_group, tf.float32)


def both_ways(tf, function):
    return function(), tf.function(function)()


@case
def contexts(tf, strategy):
    def where():
        d = tf.distribute
        replica = d.get_replica_context()
        count = d.get_strategy().num_replicas_in_sync
        return [d.has_strategy(), d.in_cross_replica_context(), replica is None, count]

    def merging():
        return tf.distribute.get_replica_context().merge_call(lambda _: where())

    traced = tf.function(where)
    with strategy.scope():
        inside = where(), traced()
    devices = [
        *strategy.extended.worker_devices,
        *(x.name for x in tf.config.list_logical_devices()),
    ]
    return where(), traced(), inside, strategy.run(where), strategy.run(merging), merging(), devices


@case
def one_device(tf, _):
    strategy = tf.distribute.OneDeviceStrategy("/cpu:0")
    with strategy.scope():
        v = tf.Variable(1.0)
    data = strategy.experimental_distribute_dataset(tf.data.Dataset.range(3).batch(2))
    result = strategy.run(lambda x: v.assign_add(x) * 2, [2.0])
    return result, strategy.reduce("SUM", result, None), list(data)


@case
def reductions(tf, strategy):
    rows = strategy.experimental_distribute_values_from_function(
        lambda c: tf.ones([c.replica_id_in_sync_group + 1, 2]) * (c.replica_id_in_sync_group + 2)
    )
    ids = strategy.run(lambda: {"a": own_id(tf), "b": (own_id(tf) + 2,)})

    def reduce():
        along = itertools.product(("sum", tf.distribute.ReduceOp.MEAN), (0, (0, 1)))
        return (
            [strategy.reduce(op, rows, axis) for op, axis in along],
            strategy.reduce("MEAN", ids["a"], None),
            strategy.reduce("SUM", ids, None),
            strategy.gather(rows, 0),
        )

    refused = outcome(lambda: strategy.reduce("SUM", tf.constant(1.0), None))
    return both_ways(tf, reduce), strategy.experimental_local_results(ids), refused


@case
def collectives_and_their_gradients(tf, strategy):
    def step():
        replica, x = tf.distribute.get_replica_context(), (own_id(tf) + 1) * tf.ones([1, 2])
        with tf.GradientTape() as tape:
            tape.watch(x)
            mean, joined = replica.all_reduce("MEAN", x * x), replica.all_gather(x * x, 0)
            loss = mean * x
        return mean, joined, tape.gradient(loss, x)

    return both_ways(tf, lambda: strategy.run(step))


@case
def merging(tf, strategy):
    with strategy.scope():
        v = tf.Variable([1.0, 2.0])

    def merge(given, x):
        total = given.extended.reduce_to("SUM", x, v)
        given.extended.update(v, lambda var, delta: var.assign_add(delta), (total,))
        return total

    def step():
        before = v * 1
        total = tf.distribute.get_replica_context().merge_call(merge, (before + own_id(tf),))
        return before, total, v * 1

    return strategy.run(step), strategy.run(tf.function(step)), v


def variable_updates(tf, strategy, synchronization, aggregation):
    with strategy.scope():
        v = tf.Variable(
            1.0,
            synchronization=tf.VariableSynchronization[synchronization],
            aggregation=tf.VariableAggregation[aggregation],
        )
    seen = []
    for wrap in (lambda f: f, tf.function):
        seen.append(strategy.run(wrap(lambda: v.assign_add(own_id(tf) + v) * 1)))
        seen += [v.numpy(), wrap(lambda: v + 0)(), plain(tf, strategy, v)]
        v.assign(8.0)
        seen += [plain(tf, strategy, v), outcome(lambda: v.assign_add(1.0) is None), v.numpy()]
    return seen


for pair in itertools.product(("AUTO", "ON_READ"), ("SUM", "MEAN", "ONLY_FIRST_REPLICA")):
    CASES["-".join(pair)] = functools.partial(
        variable_updates, synchronization=pair[0], aggregation=pair[1]
    )


@case
def batches(tf, strategy):
    numbers = tf.data.Dataset.range
    datasets = [
        *(numbers(n).batch(size) for n, size in ((7, 4), (5, 4), (6, 4), (7, 3), (2, 1))),
        numbers(3).batch(2).repeat(2),
        numbers(9).batch(4, drop_remainder=True).map(lambda x: {"x": x, "y": (x, -x)}),
        tf.data.Dataset.from_tensor_slices(np.arange(10).reshape(2, 5)),
        numbers(7).map(lambda x: tf.range(x)).ragged_batch(4),
        numbers(7).map(lambda x: tf.sparse.from_dense([x, 1])).batch(4),
    ]
    spread = [strategy.experimental_distribute_dataset(x) for x in datasets]
    return [list(x) for x in spread], [str(x.element_spec) for x in spread[:8]]


@case
def datasets_from_functions(tf, strategy):
    numbers = tf.data.Dataset.range
    makers = [
        lambda c: numbers(5).batch(c.get_per_replica_batch_size(4)),
        lambda c: numbers(c.num_input_pipelines + c.input_pipeline_id + 2),
        lambda c: numbers(6).batch(2, drop_remainder=True),
    ]
    return [list(strategy.distribute_datasets_from_function(make)) for make in makers]


@case
def iteration_in_functions(tf, strategy):
    def total(batch):
        return strategy.reduce("SUM", strategy.run(lambda x: x * x, (batch,)), 0)

    @tf.function
    def over(elements):
        result = tf.constant(0, tf.int64)
        for batch in elements:
            result += total(batch)
        return result

    @tf.function
    def until_none(iterator):
        count = 0
        for _ in tf.range(10):
            optional = iterator.get_next_as_optional()
            if not optional.has_value():
                break
            count += tf.cast(total(optional.get_value()), tf.int32)
        return count

    found = []
    for data in (
        strategy.experimental_distribute_dataset(tf.data.Dataset.range(5).batch(4)),
        strategy.distribute_datasets_from_function(lambda _: tf.data.Dataset.range(5).batch(2)),
    ):
        step, iterator = tf.function(lambda it: total(next(it))), iter(data)
        typed = tf.function(total, input_signature=[data.element_spec])
        found += [over(data), over(iter(data)), until_none(iter(data)), list(map(typed, data))]
        found += [outcome(functools.partial(step, iterator)) for _ in range(3)]
    return found


@case
def training(tf, strategy):
    rng = np.random.default_rng(0)
    with strategy.scope():
        table = tf.Variable(rng.normal(size=(5, 3)).astype("f"))
        w = tf.Variable(rng.normal(size=3).astype("f"))
        count = tf.Variable(0, dtype=tf.int64)
        optimizer = tf.compat.v1.train.AdamOptimizer(0.1)

    def step(ids, y):
        with tf.GradientTape() as tape:
            errors = (tf.reduce_sum(tf.gather(table, ids) * w, 1) - y) ** 2
            loss = tf.nn.compute_average_loss(errors, y[:, None], global_batch_size=4)
            loss += tf.nn.scale_regularization_loss(w * w)
        optimizer.apply_gradients(zip(tape.gradient(loss, [table, w]), [table, w]), count)  # noqa: B905
        return loss, tf.nn.compute_average_loss(errors)

    data = tf.data.Dataset.from_tensor_slices((rng.integers(5, size=9), rng.random(9, "f")))
    train = tf.function(lambda batch: strategy.reduce("SUM", strategy.run(step, batch), None))
    losses = [train(batch) for batch in strategy.experimental_distribute_dataset(data.batch(4))]
    return losses, table, w, count


@case
def files(tf, strategy):
    def model():
        made = tf.Module()
        made.w = tf.Variable(2.0)
        made.seen = tf.Variable(
            0.0,
            synchronization=tf.VariableSynchronization.ON_READ,
            aggregation=tf.VariableAggregation.SUM,
        )
        made.call = tf.function(lambda x: made.w * x + made.seen.assign_add(x))
        return made

    with strategy.scope():
        spread, again = model(), model()
    alone, folder = model(), tempfile.TemporaryDirectory()
    with folder:
        first = strategy.run(lambda: spread.call(own_id(tf) + 1))
        path = tf.train.Checkpoint(model=spread).save(f"{folder.name}/checkpoint")
        for target in (again, alone):
            tf.train.Checkpoint(model=target).restore(path).assert_consumed()
        tf.saved_model.save(spread, f"{folder.name}/model")
        loaded = tf.saved_model.load(f"{folder.name}/model")
        return first, again.seen, alone.seen * 1, loaded.seen * 1, loaded.call(tf.constant(1.0))
