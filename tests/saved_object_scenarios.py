"""Short programs that save and load, for headrace and TensorFlow alike. Each gets a new folder."""

import importlib
from unittest import mock

import numpy as np

from tests import saved_object_cases as cases
from tests.saved_object_cases import failure, gradients

SCENARIOS = {}
_kept = []
"""In TensorFlow, a function does not keep its model's variables alive."""


def scenario(function):
    SCENARIOS[function.__name__] = function
    return function


def run(tf, name, folder):
    folder.mkdir(parents=True, exist_ok=True)
    _kept.clear()
    return cases.plain(tf, SCENARIOS[name](tf, folder))


def run_on_saved(tf, name, folder):
    """With the models that an earlier run left in `folder`, in place of those that it saves."""
    with mock.patch.object(tf.saved_model, "save"):
        with mock.patch.object(tf.compat.v1.saved_model, "save"):
            return run(tf, name, folder)


def load(tf, folder, **options):
    _kept.append(tf.saved_model.load(str(folder), options=tf.saved_model.LoadOptions(**options)))
    return _kept[-1]


def reloaded(tf, model, folder, signatures=None, **options):
    tf.saved_model.save(model, str(folder), signatures, tf.saved_model.SaveOptions(**options))
    return load(tf, folder)


def scaler(tf):
    model = tf.Module()
    model.scale = scale = tf.Variable(2.0, name="scale")
    model.apply = tf.function(lambda x: x * scale, [tf.TensorSpec([None])], autograph=False)
    return model


def write_v1(tf, folder, only_resources=False):
    """It has two MetaGraphs, a reference and a resource variable, a loop, and a table's file."""
    v1, words = tf.compat.v1, folder / "words.txt"
    if (folder / "v1").exists():
        return str(folder / "v1")
    words.write_text("red\ngreen\n")
    with v1.Graph().as_default(), v1.Session() as session:
        x, word = v1.placeholder(tf.float32, [None], "x"), v1.placeholder(tf.string, [None], "word")
        weight = v1.Variable(3.0, name="weight", use_resource=True)
        bias = v1.Variable(1.0, False, name="bias", use_resource=only_resources)
        hidden = tf.identity(x * weight, "hidden")
        step = lambda n, y: (n + 1, y * weight)  # noqa: E731
        y = tf.identity(tf.while_loop(lambda n, y: n < 2, step, [0, hidden])[1] + bias, "y")
        v1.assign_add(bias, 1.0, name="bump")
        lines = tf.lookup.TextFileInitializer(str(words), tf.string, -2, tf.int64, -1)
        ids = tf.lookup.StaticHashTable(lines, -1).lookup(word)
        session.run(v1.global_variables_initializer())
        signature = v1.saved_model.predict_signature_def
        signatures = {"y": signature({"x": x}, {"y": y}), "ids": signature({"w": word}, {"i": ids})}
        assets, init = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS), v1.tables_initializer()
        builder = v1.saved_model.Builder(str(folder / "v1"))
        builder.add_meta_graph_and_variables(session, ["serve"], signatures, assets, main_op=init)
        builder.add_meta_graph(["train", "gpu"], {"y": signatures["y"]})
        builder.save()
    words.unlink()
    return str(folder / "v1")


@scenario
def tf1_model(tf, folder):
    path, x = write_v1(tf, folder), tf.constant([1.0, 2.0])
    model = tf.saved_model.load(path, "serve")
    y, (weight,) = model.signatures["y"], [v for v in model.variables if v.trainable]
    hidden = model.prune("x:0", "hidden:0")
    results = [y(x), model.signatures["ids"](w=tf.constant(["green", "pink"]))]
    results += [gradients(tf, lambda: hidden(x), [x, weight]), model.prune("hidden:0", "y:0")(x)]
    weight.assign(2.0)
    return [
        [*results, y(x=x), weight.name, sorted(model.signatures)],
        list(tf.saved_model.load(path, ["gpu", "train"]).signatures),
        [failure(lambda t=tags: tf.saved_model.load(path, t)) for tags in (None, ["other"])],
    ]


@scenario
def tf1_model_inside_a_tf2_one(tf, folder):
    outer = tf.Module()
    outer.inner = inner = tf.saved_model.load(write_v1(tf, folder, True), "serve")
    outer.both = tf.function(
        lambda x, w: (inner.signatures["y"](x)["y"], inner.signatures["ids"](w)["i"]),
        [tf.TensorSpec([None]), tf.TensorSpec([None], tf.string)],
        autograph=False,
    )
    return reloaded(tf, outer, folder / "model").both([1.0], ["green"])


@scenario
def tf1_model_in_a_graph(tf, folder):
    v1, path = tf.compat.v1, write_v1(tf, folder)
    with v1.Graph().as_default(), v1.Session() as session:
        model = v1.saved_model.load_v2(path, "serve")
        fetches = [model.signatures["y"](tf.ones(1)), model.signatures["ids"](tf.constant(["red"]))]
        session.run([variable.initializer for variable in model.variables])
        session.run(v1.tables_initializer())
        return session.run(fetches)


@scenario
def training_in_a_graph(tf, folder):
    v1 = tf.compat.v1
    cases.write(tf, "loops", folder / "loops"), cases.write(tf, "tables", folder / "tables")
    with v1.Graph().as_default(), v1.Session() as session:
        model, tables = (tf.saved_model.load(str(folder / x)) for x in ("loops", "tables"))
        loss = tf.reduce_sum(model.run(tf.ones(2), 3)[0])
        step = v1.train.GradientDescentOptimizer(0.1).minimize(loss, var_list=[model.rate])
        session.run(v1.global_variables_initializer())
        session.run(v1.tables_initializer())
        losses = [(session.run(loss), session.run(step))[0] for _ in range(2)]
        found = session.run(tables.find(tf.constant(["red", "blue"])))
        return losses, found["ids"], found["note"].decode(), len(v1.global_variables())


@scenario
def saving_in_a_graph(tf, folder):
    v1 = tf.compat.v1
    with v1.Graph().as_default(), v1.Session() as session:
        model = scaler(tf)
        session.run(model.scale.initializer)
        session.run(model.scale.assign(5.0))
        v1.saved_model.save(model, str(folder))
    return load(tf, folder).apply([1.0])


@scenario
def loading_inside_a_function(tf, folder):
    cases.write(tf, "tables", folder / "tables")
    tf.saved_model.save(scaler(tf), str(folder / "scaler"))
    kept = []

    @tf.function(autograph=False)
    def call(x):
        if not kept:
            with tf.init_scope():
                kept.append(tf.saved_model.load(str(folder / "tables")))
            kept.append(tf.saved_model.load(str(folder / "scaler")))
        return kept[1].apply(x), kept[0].find(["green"])["ids"]

    return call(tf.ones(1)), call(tf.ones(2))


@scenario
def fine_tuning_with_a_new_head(tf, folder):
    model = tf.Module()
    model.base, model.head = reloaded(tf, scaler(tf), folder / "base"), tf.Variable(0.5)
    trained = [model.base.scale, model.head]

    @tf.function(input_signature=[tf.TensorSpec([None])], autograph=False)
    def train(x):
        grads = gradients(tf, lambda: (model.base.apply(x) * model.head - 3) ** 2, trained)
        return [v.assign_sub(0.01 * grad) for v, grad in zip(trained, grads, strict=True)]

    model.train = train
    train(tf.ones(2))
    loaded = reloaded(tf, model, folder / "model")
    return loaded.train(tf.ones(2)), loaded.base.apply([1.0]), len(model.trainable_variables)


@scenario
def a_saved_loop_with_its_gradient(tf, folder):
    model, _ = cases.make_loops(tf, folder)
    model.gradients = tf.function(lambda: cases.loop_gradients(tf, model)[::2], [], autograph=False)
    return reloaded(tf, model, folder, {}).gradients()


@scenario
def checkpoints_of_a_loaded_model(tf, folder):
    cases.write(tf, "tables", folder / "model")
    model = tf.saved_model.load(str(folder / "model"))
    path = tf.train.Checkpoint(model).write(str(folder / "checkpoint"))
    model.put("red", 7.0)
    tf.train.Checkpoint(model).read(path)
    tf.saved_model.save(scaler(tf), str(folder / "scaler"))
    fresh = scaler(tf)
    fresh.scale.assign(0.0)
    tf.train.Checkpoint(fresh).restore(str(folder / "scaler"))
    return model.find(["red"])["counts"], fresh.scale


@scenario
def signature_names(tf, folder):
    model, spec = tf.Module(), tf.TensorSpec([])

    def traced(function, *specs):
        return tf.function(function, autograph=False).get_concrete_function(*specs)

    signatures = {
        "listed": traced(lambda b, a: [b - a, a], spec, spec),
        "nested": traced(lambda xs: {"z": xs[0], "A b": xs[1] * 2}, [spec, spec]),
        "keyed": traced(lambda d: d["q"] - d["p"], {"q": tf.TensorSpec([], name="Q"), "p": spec}),
        "tupled": traced(lambda x, n: cases.Pair(x, x * n), spec, 3),
        "constant": traced(lambda: tf.constant(1)),
    }
    found = {}
    for key, function in reloaded(tf, model, folder, signatures).signatures.items():
        names = sorted(function.structured_input_signature[1])
        found[key] = names, function(**{x: tf.constant(n + 1.0) for n, x in enumerate(names)})
    return found


@scenario
def refusals(tf, folder):
    def saving(model, signatures=None):
        return failure(lambda: tf.saved_model.save(model, str(folder / "model"), signatures))

    def holding(function, *specs):
        model = tf.Module()
        model.function = tf.function(function, specs, autograph=False)
        return model

    stray, nested = tf.Variable(1.0), holding(lambda: {"a": [tf.ones(1)]})
    return [
        [saving(object()), saving(holding(lambda: stray + 1)), saving(nested, nested.function)],
        [saving(tf.Module(), tf.function(lambda x: x)), saving(tf.Module(), lambda x: x)],
        [failure(lambda: tf.saved_model.load(str(folder))), saving(nested)],
    ]


@scenario
def options(tf, folder):
    model = scaler(tf)
    reloaded(tf, model, folder, function_aliases={"twice": model.apply})
    empty = load(tf, folder, experimental_skip_checkpoint=True)
    empty.scale.assign(7.0)
    aliases = load(tf, folder, experimental_load_function_aliases=True).function_aliases
    return empty.apply([1.0]), list(aliases), aliases["twice"](tf.ones(1))


@scenario
def odd_attributes(tf, folder):
    model = tf.train.Checkpoint(part=scaler(tf))
    model.loose = tf.Variable([1.0], shape=[None])
    model.loose.assign([1.0, 2.0])
    model.text, model.flag = tf.Variable(["a", "bc"]), tf.Variable(True)
    model.half, model.cycle = tf.Variable([1.5], dtype=tf.bfloat16), model
    model.by_name = {"a/b.c": tf.Variable(1j), "0": [[model.flag]]}
    loaded = reloaded(tf, model, folder)
    values = [loaded.loose, loaded.text, loaded.flag, tf.cast(loaded.half, tf.float32)]
    facts = [loaded.cycle is loaded, loaded.by_name["0"][0][0] is loaded.flag]
    return values, facts, loaded.loose.shape.as_list(), tf.math.imag(loaded.by_name["a/b.c"])


@scenario
def randomness_and_checks(tf, folder):
    def noisy(x):
        tf.debugging.assert_positive(x)
        return tf.random.uniform([8]) + x

    model = tf.Module()
    model.noisy = tf.function(noisy, [tf.TensorSpec([])], autograph=False)
    loaded = reloaded(tf, model, folder)
    return bool(np.any(loaded.noisy(1.0) != loaded.noisy(1.0))), failure(lambda: loaded.noisy(-1.0))


@scenario
def frozen_graph_recipe(tf, folder):
    v1 = tf.compat.v1
    with v1.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 2], "x")
        hidden = tf.nn.relu(x @ [[1.0, -1.0], [2.0, 0.5]], "hidden")
        tf.reduce_sum(hidden * v1.placeholder_with_default(2.0, [], "gain"), 1, name="y")
        v1.placeholder(tf.int32, name="unused")
    wrapped = v1.wrap_function(lambda: v1.import_graph_def(graph.as_graph_def(), name=""), [])
    element, x = wrapped.graph.as_graph_element, tf.constant([[1.0, 2.0]])
    model = tf.Module()
    model.run = wrapped.prune(element("x:0"), {"y": element("y:0"), "h": [element("hidden:0")]})
    model.tail = wrapped.prune(["hidden:0", "gain:0"], "y:0")
    loaded = reloaded(tf, model, folder, model.tail)
    return [
        [model.run(x), model.tail(x, tf.constant(3.0)), loaded.run(x)],
        loaded.signatures["serving_default"](hidden=x, gain=tf.constant(1.0)),
        gradients(tf, lambda: model.run(x)["y"], [x]),
        failure(lambda: wrapped.prune([], "y:0")) is not None,
    ]


@scenario
def wrapped_variables(tf, folder):
    v1 = tf.compat.v1

    def network(x, add):
        with v1.variable_scope("layer"):
            total = v1.get_variable("total", initializer=5.0)
        with tf.control_dependencies([total.assign_add(x) if add else total.assign_sub(x)]):
            return total.read_value()

    up, down = (v1.wrap_function(network, [tf.TensorSpec([]), add]) for add in (True, False))
    one, model = tf.constant(1.0), tf.Module()
    model.up, model.kept = up.prune(up.inputs[0], up.outputs[0]), list(up.variables)
    results = [up(one), up(one), down(one), [v.name for v in up.graph.variables]]
    return results, reloaded(tf, model, folder, {}).up(one)


@scenario
def graph_of_a_function(tf, folder):
    scales = tf.constant([2.0, 3.0])

    def affine(x):
        return x * scales + 1

    concrete = tf.function(affine, autograph=False).get_concrete_function(tf.TensorSpec([2]))
    graph_def, signature = concrete.graph.as_graph_def(), concrete.function_def.signature
    names = [x.name for x in (concrete.graph.inputs[0], *concrete.graph.outputs)]
    (result,) = tf.function(
        lambda x: tf.graph_util.import_graph_def(graph_def, {names[0]: x}, names[1:]),
        autograph=False,
    )(tf.ones(2))
    return result, names[0], signature.input_arg[0].type, len(signature.output_arg)


@scenario
def own_resource(tf, folder):
    class Table(tf.saved_model.experimental.TrackableResource):
        def _create_resource(self):
            return tf.raw_ops.HashTableV2(key_dtype=tf.int64, value_dtype=tf.int64, shared_name="t")

        def _initialize(self):
            keys = tf.constant([1, 2], tf.int64)
            tf.raw_ops.LookupTableImportV2(
                table_handle=self.resource_handle, keys=keys, values=-keys
            )

    def find(keys):
        handle, zero = model.table.resource_handle, tf.constant(0, tf.int64)
        return tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=keys, default_value=zero)

    model = tf.Module()
    model.table = Table()
    model.table._initialize()
    model.find = tf.function(find, [tf.TensorSpec([None], tf.int64)], autograph=False)
    return reloaded(tf, model, folder).find([2, 3])


@scenario
def freezing_a_function(tf, folder):
    module = importlib.import_module(f"{tf.__name__}.python.framework.convert_to_constants")
    freeze, v1, x = module.convert_variables_to_constants_v2, tf.compat.v1, tf.ones(2)
    cases.write(tf, "loops", folder)
    model, small = load(tf, folder), scaler(tf)
    looping, simple = (
        freeze(model.signatures["serving_default"]),
        freeze(small.apply.get_concrete_function()),
    )
    model.rate.assign(9.0), small.scale.assign(9.0)
    graph_def = simple.graph.as_graph_def()
    wrapped = v1.wrap_function(lambda: v1.import_graph_def(graph_def, name=""), [])
    return [
        [looping(tf.constant(3), x), simple(x), wrapped.prune("x:0", "Identity:0")(x)],
        [[t.name.lower() for t in (*f.inputs, *f.outputs)] for f in (looping, simple)],
        [len(looping.variables), sorted({node.op for node in graph_def.node} - {"NoOp"})],
    ]
