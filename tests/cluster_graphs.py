"""Programs for parameter servers, which headrace and TensorFlow can both build."""

import threading

import numpy as np

TABLE = np.arange(21, dtype=np.float32).reshape(7, 3)


def classic_devices(tf, resource):
    """The device of each variable, and of the ops that both libraries give the same name."""
    v1 = tf.compat.v1
    cluster = {"ps": ["a:1", "b:1", "c:1"], "worker": ["d:1", "e:1"]}
    setter = v1.train.replica_device_setter(cluster=cluster, worker_device="/job:worker/task:1")
    with v1.Graph().as_default() as graph, v1.device(setter):
        with v1.variable_scope("", use_resource=resource):
            step = v1.train.get_or_create_global_step()
            table = v1.get_variable("table", [7, 3], partitioner=v1.fixed_size_partitioner(2))
            weights = v1.get_variable("weights", [3, 2])
            with v1.device("/cpu:0"):
                bias = v1.Variable(v1.zeros([2]), name="bias")
            with v1.device("/job:worker"):
                v1.Variable(0, name="local", trainable=False)
            rows = v1.nn.embedding_lookup(table, v1.placeholder(v1.int32, [None], name="ids"))
            loss = v1.reduce_sum(v1.matmul(rows, weights, name="product") + bias, name="loss")
            v1.cond(loss > 0, lambda: v1.identity(bias), lambda: v1.identity(bias))
            v1.get_variable("last", [])
            v1.train.AdamOptimizer().minimize(loss, step, name="train")
            v1.train.ExponentialMovingAverage(0.9).apply([weights])
            with v1.colocate_with(weights):
                v1.square(loss, name="beside")
        variables = v1.global_variables()
    ops = [graph.get_operation_by_name(x) for x in ("ids", "product", "loss", "beside", "train")]
    ops += [op for op in graph.get_operations() if "Apply" in op.type and "table" not in op.name]
    ops += [variable.initializer for variable in variables]
    devices = {op.name: op.device for op in [*ops, *(variable.op for variable in variables)]}
    return devices, graph.get_operation_by_name("beside").colocation_groups()


def partitions(tf, case):
    name, options, shape, dtype = case
    v1 = tf.compat.v1
    return getattr(v1, name)(*options)(shape=v1.TensorShape(shape), dtype=v1.as_dtype(dtype))


def train_table(tf, case):
    """Takes an Adam step, from a checkpoint if given one, and saves. Gives names and values."""
    parts, axis, restore_from, save_to = case
    v1 = tf.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        with v1.variable_scope("model", partitioner=v1.fixed_size_partitioner(parts, axis)):
            table = v1.get_variable("table", [7, 3], initializer=v1.constant(TABLE))
        train = v1.train.AdamOptimizer(0.5).minimize(v1.reduce_sum(v1.square(table)))
        saver = v1.train.Saver()
        session.run(v1.global_variables_initializer())
        if restore_from:
            saver.restore(session, restore_from)
        session.run(train)
        saver.save(session, save_to, write_meta_graph=False)
        names = [variable.name for variable in v1.global_variables()]
        return names, v1.train.list_variables(save_to), session.run(table.as_tensor())


def accumulate(tf, reduction):
    """What a dense and a sparse accumulator give, with a stale gradient among the others."""
    v1 = tf.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        dense = v1.ConditionalAccumulator(v1.float32, [2], reduction_type=reduction)
        sparse = v1.SparseConditionalAccumulator(v1.float32, [5, 1], reduction_type=reduction)
        session.run([dense.set_global_step(2), sparse.set_global_step(2)])
        for step, rows, x in [(2, [0, 3], 1.0), (1, [0, 1], 50.0), (3, [3, 4], 4.0)]:
            session.run(dense.apply_grad([x, -x], step))
            session.run(sparse.apply_grad(rows, [[x], [x]], [5, 1], step))
        counts = [dense.num_accumulated(), sparse.num_accumulated()]
        results = session.run(counts) + session.run([dense.take_grad(1), *sparse.take_grad(2)])
        session.run(dense.apply_grad([1.0, 1.0], 2))
        return [x.tolist() for x in results + session.run(counts)]


def sync_graph(tf, resource):
    """The GraphDef of one synchronous worker, with a dense and a sparse gradient."""
    v1 = tf.compat.v1
    with v1.Graph().as_default() as graph, v1.variable_scope("", use_resource=resource):
        table, scale = v1.Variable(TABLE, name="table"), v1.Variable(0.5)
        loss = v1.reduce_sum(v1.square(v1.gather(table, [1, 4]) * scale))
        optimizer = v1.train.SyncReplicasOptimizer(v1.train.GradientDescentOptimizer(0.001), 1)
        v1.group(optimizer.minimize(loss, v1.train.get_or_create_global_step()), name="train")
        v1.group(optimizer.get_chief_queue_runner().enqueue_ops, name="update")
        v1.group(optimizer.chief_init_op, name="start")
        v1.group(
            v1.global_variables_initializer(), v1.local_variables_initializer(), name="initialize"
        )
        v1.identity(table, "result")
    return graph.as_graph_def().SerializeToString()


def run_sync_graph(tf, serialized):
    v1 = tf.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(v1.GraphDef.FromString(serialized), name="")
        session.run("initialize")
        session.run("start")
        chief = threading.Thread(target=lambda: [session.run("update") for _ in range(3)])
        chief.start()
        for _ in range(3):
            session.run("train")
        chief.join()
        return session.run("result:0")
