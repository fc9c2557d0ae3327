"""Programs that write every kind of summary, on headrace and on TensorFlow alike."""

import numpy as np

STEPS = 4
RATE = 8000
NOTE = "**bold** café <script>alert(1)</script>"
PICTURES = np.linspace(0, 1, 2 * 12 * 16 * 3, dtype=np.float32).reshape(2, 12, 16, 3)
TONES = np.sin(np.arange(RATE // 2) * np.array([[0.2], [0.4]]))[..., None].astype(np.float32) / 2
SAMPLES = np.random.default_rng(0).normal(size=500).astype(np.float32)


def v1_graph(tf):
    """Gives the training op. The loss is 64, 16, 4, 1."""
    with tf.name_scope("input"):
        x = tf.placeholder_with_default(np.ones([1, 1], np.float32), [None, 1], "x")
        tf.summary.image("pictures", PICTURES)
        tf.summary.audio("tones", TONES, RATE, max_outputs=1)
    with tf.name_scope("layer"):
        weight = tf.Variable([[8.0]], name="weight")
        y = tf.nn.relu(tf.matmul(x, weight))
        tf.summary.histogram("spread", SAMPLES * y[0, 0])
    with tf.name_scope("cost"):
        loss = tf.reduce_sum(tf.square(y))
    tf.summary.scalar("loss", loss)
    tf.summary.text("note", tf.constant(NOTE))
    with tf.name_scope("train"):
        return tf.train.GradientDescentOptimizer(0.25).minimize(loss)


def write_v1(tf, logdir):
    tf = tf.compat.v1
    with tf.Graph().as_default(), tf.Session() as session:
        train, merged = v1_graph(tf), tf.summary.merge_all()
        session.run(tf.global_variables_initializer())
        with tf.summary.FileWriter(str(logdir), session.graph) as writer:
            for step in range(STEPS):
                writer.add_summary(session.run(merged), step)
                traced, metadata = tf.RunOptions(trace_level="FULL_TRACE"), tf.RunMetadata()
                session.run(train, options=traced, run_metadata=metadata)
            writer.add_run_metadata(metadata, "last step", step)


def write_v2(tf, logdir):
    weight = tf.Variable([[8.0]], name="weight")

    @tf.function
    def train(x, step):
        with tf.GradientTape() as tape:
            with tf.name_scope("layer"):
                y = tf.nn.relu(tf.matmul(x, weight))
                tf.summary.histogram("spread", SAMPLES * y[0, 0], step)
            with tf.name_scope("cost"):
                loss = tf.reduce_sum(tf.square(y))
        tf.summary.scalar("loss", loss, step, description="How *wrong* it is")
        weight.assign_sub(0.25 * tape.gradient(loss, weight))

    writer = tf.summary.create_file_writer(str(logdir))
    for step in range(STEPS):
        with writer.as_default(step):
            with tf.name_scope("input"):
                tf.summary.image("pictures", PICTURES)
                tf.summary.audio("tones", TONES, RATE, max_outputs=1)
            tf.summary.text("note", NOTE)
            train(tf.ones([1, 1]), tf.constant(step, tf.int64))
    with writer.as_default():
        x, step = tf.ones([1, 1]), tf.constant(0, tf.int64)
        tf.summary.graph(train.get_concrete_function(x, step).graph)
        double = tf.function(lambda x: tf.multiply(x, 2.0, name="doubled"))
        tf.summary.trace_on()
        double(x)
        tf.summary.trace_export("trace", step=0)
    writer.close()
