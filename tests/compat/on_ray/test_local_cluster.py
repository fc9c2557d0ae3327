"""tf.test.create_local_cluster."""

import headrace.compat.v1 as tf


def test_workers_share_a_parameter_servers_variable():
    workers, servers = tf.test.create_local_cluster(2, 1)
    assert [x.server_def.job_name for x in (*workers, *servers)] == ["worker", "worker", "ps"]
    with tf.device("/job:ps/task:0"):
        count = tf.Variable(1)
    first, second = (tf.Session(worker.target) for worker in workers)
    first.run(count.initializer)
    assert second.run(count.assign_add(2)) == first.run(count) == 3
