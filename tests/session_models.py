"""A small recurrent model, written to each kind of TF1 file and read back, by either library."""

from pathlib import Path

import numpy as np

KINDS = ("references", "resources")
WORDS = [["a", "b", "c", "a"], ["c", "zzz", "b", "b"]]
FEEDS = {"words:0": WORDS, "target:0": [0.5, -1.0]}
FORMS = ("meta_graph", "text_meta_graph", "saved_model", "frozen")


def _build(tf, vocabulary, resource):
    rng = np.random.default_rng(0)

    def variable(name, *shape, **options):
        return tf.Variable(
            np.float32(rng.normal(size=shape)), name=name, use_resource=resource, **options
        )

    words, target = (
        tf.placeholder(tf.string, [None, None], "words"),
        tf.placeholder(tf.float32, [None], "target"),
    )
    training = tf.placeholder_with_default(False, [], "training")
    table = tf.lookup.StaticHashTable(
        tf.lookup.TextFileInitializer(vocabulary, tf.string, -2, tf.int64, -1), 0
    )
    ids = tf.identity(table.lookup(words), "ids")
    embedded = tf.gather(variable("embeddings", 3, 4), tf.transpose(ids))
    weights, steps = variable("weights", 4, 4), variable("steps", trainable=False)
    states = tf.scan(
        lambda state, x: tf.tanh(state @ weights + x), embedded, tf.zeros_like(embedded[0])
    )
    output = tf.reduce_mean(states, [0, 2], name="output")

    def counted():
        with tf.control_dependencies([tf.assign_add(steps, 1.0)]):
            return output * 2

    loss = tf.reduce_sum((tf.cond(training, counted, lambda: output) - target) ** 2, name="loss")
    train = tf.train.MomentumOptimizer(0.1, 0.5).minimize(
        loss, tf.train.get_or_create_global_step()
    )
    tf.add_to_collection("ends", output)
    tf.add_to_collection("notes", "kept")
    return words, output, train


def write(tf, folder, kind):
    """Trains for a step, and writes each of FORMS."""
    folder = Path(folder)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "words.txt").write_text("a\nb\nc\n")
    with tf.Graph().as_default() as graph, tf.Session() as session:
        words, output, train = _build(tf, str(folder / "words.txt"), kind == "resources")
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        session.run(train, FEEDS)
        saver = tf.train.Saver(save_relative_paths=True)
        saver.save(session, str(folder / "model"))
        saver.export_meta_graph(str(folder / "model.metatxt"), as_text=True)
        tf.saved_model.simple_save(
            session,
            str(folder / "export"),
            {"words": words},
            {"y": output},
            tf.tables_initializer(),
        )
        frozen = tf.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["output"]
        )
        tf.io.write_graph(frozen, str(folder), "frozen.pb", as_text=False)


def read(tf, folder, form):
    """The output, and if the file can be trained, the loss of each further step and the counts."""
    folder = Path(folder)
    ids = {"ids:0": [[0, 1, 2, 0], [2, 0, 1, 1]], "target:0": FEEDS["target:0"]}
    with tf.Graph().as_default(), tf.Session() as session:
        if form == "frozen":
            tf.import_graph_def(
                tf.GraphDef.FromString((folder / "frozen.pb").read_bytes()), name=""
            )
            return session.run("output:0", {"ids:0": ids["ids:0"]}).tolist()
        if form == "saved_model":
            tf.saved_model.loader.load(session, ["serve"], str(folder / "export"))
        else:
            name = "model.meta" if form == "meta_graph" else "model.metatxt"
            saver = tf.train.import_meta_graph(str(folder / name))
            saver.restore(session, tf.train.latest_checkpoint(str(folder)))
        assert tf.get_collection("notes") == [b"kept"]
        assert [x.op.name for x in tf.trainable_variables()] == ["embeddings", "weights"]
        feeds = FEEDS if form == "saved_model" else ids
        results = session.run(tf.get_collection("ends")[0], feeds).tolist()
        (steps,) = tf.global_variables("steps")
        for training in (True, False, True):
            fetches = ["loss:0", tf.get_collection("train_op")]
            results.append(session.run(fetches, {**feeds, "training:0": training})[0])
        return results + session.run([steps, tf.train.get_global_step()])


def expected(form):
    """What TensorFlow reads from its own files."""
    output = [0.01599416, 0.08031062]
    return output if form == "frozen" else [*output, 1.5660766, 1.1961691, 0.9301891, 1.5422742, 4]
