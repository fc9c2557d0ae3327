"""Expressions that use TensorFlow 1's layers, losses and metrics. They also run on Python 3.7."""
# ruff: noqa: E501

import importlib

import numpy as np


def _classes(count):
    return lambda x: ((x + 1) / 2 * count).astype(np.int64)


def _share(x):
    return (x + 1) / 2


INPUTS = {
    "x": ((4, 3), np.array),
    "y": ((4, 3), np.array),
    "text": ((2, 6, 3), np.array),
    "image": ((2, 5, 6, 4), np.array),
    "volume": ((2, 3, 4, 3, 2), np.array),
    "on": ((), lambda x: True),
    "off": ((), lambda x: False),
    "scores": ((12, 5), _share),
    "truth": ((12, 5), lambda x: x > 0),
    "guess": ((12, 5), lambda x: x > 0),
    "ids": ((12,), _classes(5)),
    "picks": ((12,), _classes(5)),
    "column": ((12, 1), _classes(5)),
    "any_ids": ((12, 1), _classes(5)),
    "tags": ((12, 3), lambda x: _classes(7)(x) - 1),
    "w": ((12,), lambda x: np.maximum(x + 0.5, 0)),
    "ws": ((12, 5), lambda x: np.maximum(x + 0.5, 0)),
    "any_w": ((12,), _share),
}
"""Each input's shape, and what makes its values of numbers between -1 and 1."""


class Outline(dict):
    """Facts about a network that is too large to run."""


def names(tf):
    """What the cases may use, besides the inputs."""

    def inside(scope, function):
        with scope:
            return function()

    def twice(layer, *args, **kwargs):
        return [layer(*args, **kwargs), layer(*args, **kwargs)]

    def sparse(dense):
        places = tf.where(dense > 0)
        return tf.SparseTensor(places, tf.gather_nd(dense, places), tf.shape(dense, None, tf.int64))

    C, F = tf.contrib.layers, tf.contrib.framework  # noqa: N806
    S, CL, CM = tf.contrib.slim, tf.contrib.losses, tf.contrib.metrics  # noqa: N806

    def quiet(metric):
        return metric[0], tf.group(metric[1])

    def net(module, name, defaults, inputs, *args, **kwargs):
        nets = importlib.import_module(f"{tf.__name__}.contrib.slim.python.slim.nets.{module}")
        with S.arg_scope(getattr(nets, f"{defaults}_arg_scope")()):
            args = [arg(nets) if callable(arg) else arg for arg in args]
            return getattr(nets, name)(inputs, *args, **kwargs)

    def outline(module, name, defaults, size, **kwargs):
        tf.set_random_seed(0)
        logits, ends = net(module, name, defaults, tf.zeros([1, size, size, 3]), 7, **kwargs)
        ops = tf.get_default_graph().get_operations()
        windows = [op for op in ops if op.type in ("Conv2D", "MaxPool", "AvgPool")]
        with tf.Session() as session:
            large = [v for v in tf.trainable_variables() if 5e4 < v.shape.num_elements() < 3e5]
            spreads = [np.std(x) for x in session.run([v.initial_value for v in large])]
        return Outline(
            logits=logits.name,
            ends=[(key, x.shape.as_list()) for key, x in ends.items()],
            windows=[(op.name, op.get_attr("strides"), op.get_attr("padding")) for op in windows],
            spreads=[int(np.log2(spread) + 0.13) for spread in spreads],
        )

    def error(inputs):
        return tf.reduce_sum(
            C.batch_norm(C.fully_connected(inputs, 2, tf.tanh), 0.5) * inputs[:, :2]
        )

    return {"tf": tf, "L": tf.layers, "M": tf.metrics, "l2": tf.nn.l2_loss, **locals()}


LAYERS = """
L.dense(x, 2), L.dense(x, 2, tf.tanh, False), L.dense(x, 2, reuse=True)
L.dense(text, 2, "relu", kernel_regularizer=l2, bias_regularizer=l2, activity_regularizer=l2)
L.dense(x, 2, name="a", trainable=False), L.dense(y, 2, name="a", reuse=True, bias_regularizer=l2)
twice(L.Dense(2, kernel_initializer="ones", kernel_regularizer=l2), x), L.Dense(1, name="dense")(x)
inside(tf.variable_scope("s", initializer=tf.ones_initializer(), regularizer=l2), lambda: L.dense(x, 2))
inside(tf.variable_scope("s", reuse=tf.AUTO_REUSE), lambda: twice(L.dense, x, 2, name="d"))
inside(tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(2)), lambda: L.batch_normalization(L.dense(x, 2, kernel_regularizer=l2), training=True))
[inside(tf.variable_scope("s", reuse=r), lambda: twice(L.dense, x, 2)) for r in (False, True)]
L.dense(tf.cast(x, tf.float64), 2), L.flatten(image), L.flatten(w), L.flatten(image, data_format="channels_first")
L.dropout(x), L.dropout(x, 0.9, training=off), L.dropout(x, 0.0, [None, 1], training=True)
L.conv1d(text, 2, 3), L.conv1d(text, 2, 2, 2, "SAME"), L.conv1d(text, 2, 3, 1, "causal", dilation_rate=2)
L.conv2d(image, 2, 3, activation=tf.nn.relu), L.conv2d(image, 3, [2, 3], [2, 1], "same", use_bias=False)
L.conv2d(image, 2, 2, dilation_rate=2, padding="same"), L.Conv2D(2, 1, name="c")(image)
L.conv3d(volume, 2, 2), L.conv3d_transpose(volume, 3, 2, 2)
L.conv2d_transpose(image, 2, 3, 2), L.conv2d_transpose(image, 2, [1, 3], 2, "same"), L.conv2d_transpose(image, 1, 1, 2)
L.separable_conv1d(text, 2, 3, 2, depth_multiplier=2), L.separable_conv1d(text, 2, 2, 1, "causal", dilation_rate=2)
L.separable_conv2d(image, 2, 3, 2, "same", depth_multiplier=2, pointwise_regularizer=l2)
L.max_pooling1d(text, 2, 2), L.max_pooling2d(image, 3, 2, "same"), L.max_pooling3d(volume, 2, 1)
L.average_pooling1d(text, 3, 2, "same"), L.average_pooling2d(image, [2, 3], 1), L.average_pooling3d(volume, 2, 2)
L.batch_normalization(x), L.batch_normalization(x, momentum=0.5, training=True, gamma_regularizer=l2)
L.batch_normalization(image), L.batch_normalization(image, momentum=0.5, training=True, epsilon=1e-9)
[L.batch_normalization(z, momentum=0.5, training=t) for z in (x, image) for t in (on, off)]
L.batch_normalization(image, momentum=0.5, training=True, fused=False, center=False, scale=False)
L.batch_normalization(image, momentum=0.5, training=True, trainable=False)
L.batch_normalization(text, 1, 0.5, training=True), L.batch_normalization(image, [1, 3], 0.5, training=on)
L.batch_normalization(x, momentum=0.5, training=True, virtual_batch_size=2)
L.batch_normalization(x, training=on, adjustment=lambda shape: (tf.fill(shape[-1:], 2.0), tf.ones(shape[-1:])))
L.batch_normalization(x, momentum=0.5, training=True, renorm=True, renorm_momentum=0.7)
[L.batch_normalization(image, training=t, renorm=True, renorm_clipping={"rmin": 0.9, "rmax": 1.1, "dmax": 0.1}) for t in (on, off)]
tf.losses.mean_pairwise_squared_error(x, y), tf.losses.mean_pairwise_squared_error(text, text**2, [[[2.0]], [[0.0]]])
"""

CONTRIB_LAYERS = """
C.fully_connected(x, 2), C.linear(text, 2, biases_initializer=None), C.relu6(x, 2, scope="a"), C.elu(y, 2, scope="a", reuse=True), C.relu(x, 1)
C.fully_connected(x, 2, tf.tanh, C.batch_norm, {"decay": 0.5, "scale": True}, variables_collections=["mine"], outputs_collections="outs")
C.fully_connected(x, 2, weights_regularizer=C.l1_l2_regularizer(0.1, 0.2), biases_regularizer=C.l1_regularizer(0.3), trainable=False)
twice(C.fully_connected, x, 2, reuse=tf.AUTO_REUSE, scope="a", weights_regularizer=C.l2_regularizer(0.1), variables_collections={"biases": ["mine"]})
inside(tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(2)), lambda: C.fully_connected(x, 2, variables_collections=["mine"]))
C.conv2d(image, 2, 3, 2, outputs_collections=["outs"]), C.convolution2d(image, 2, [1, 2], padding="VALID", rate=2), C.conv1d(text, 2, 3)
C.conv3d(volume, 2, 2), C.convolution(text, 2, 2, normalizer_fn=C.layer_norm), C.conv3d_transpose(volume, 1, 2, 2)
C.conv2d_transpose(image, 2, 3, 2, outputs_collections="outs"), C.convolution2d_transpose(image, 2, 3, 2, "VALID", normalizer_fn=C.instance_norm)
C.separable_conv2d(image, 2, 3, 2, weights_regularizer=C.l2_regularizer(0.1), variables_collections=["mine"], outputs_collections="outs")
C.separable_conv2d(image, None, 3, 2, 2), C.separable_convolution2d(image, None, 2, rate=2, normalizer_fn=C.batch_norm), C.conv2d_in_plane(image, 2)
[f(image, 2, outputs_collections="outs") for f in (C.max_pool2d, C.avg_pool2d)], C.max_pool3d(volume, 2, 1, "SAME"), C.avg_pool3d(volume, [1, 2, 2])
C.maxout(image, 2), C.spatial_softmax(image, 0.5), C.unit_norm(x, 1), C.softmax(text), C.bias_add(x, tf.tanh), C.scale_gradient(x, 3.0)
[C.batch_norm(z, 0.5, scale=True, is_training=t) for z in (x, text, image) for t in (True, False)]
[C.batch_norm(z, 0.5, is_training=t, updates_collections=None) for z in (x, text, image) for t in (on, off)]
[C.batch_norm(z, 0.5, False, True, fused=False, variables_collections=["mine"], outputs_collections="outs") for z in (x, image)]
C.batch_norm(x, 0.5, trainable=False), C.batch_norm(image, 0.5, trainable=False), C.batch_norm(x, 0.5, batch_weights=y[:, 0] + 2)
C.batch_norm(image, 0.5, zero_debias_moving_mean=True, fused=False), C.batch_norm(text, 0.5, zero_debias_moving_mean=True, is_training=on)
C.batch_norm(image, 0.5, renorm=True, param_initializers={"beta": tf.ones_initializer()}, param_regularizers={"beta": l2})
tf.cond(on, lambda: C.batch_norm(x, 0.5, updates_collections=None, scope="n"), lambda: C.batch_norm(x, is_training=False, scope="n", reuse=True))
C.layer_norm(text), C.layer_norm(text, begin_norm_axis=-1, center=False), C.layer_norm(image, begin_params_axis=2, activation_fn=tf.tanh)
C.instance_norm(image), C.instance_norm(image, data_format="NCHW"), C.group_norm(image, 2), C.group_norm(image, 3, 2, [1], scale=False)
C.flatten(image, "outs"), C.dropout(x, 0.2, is_training=off, outputs_collections="outs"), C.dropout(x, 1.0), C.one_hot_encoding(ids, 5, 2.0, -1.0, "outs")
C.images_to_sequence(image), C.sequence_to_images(tf.ones([3, 4, 2]) * x[0, 0], 2), tf.sparse.to_dense(C.dense_to_sparse(tags, 1))
C.repeat(image, 2, C.conv2d, 2, 1), C.repeat(x, 2, C.linear, 2, scope="r"), C.stack(x, C.fully_connected, [2, 1]), C.stack(image, C.separable_conv2d, [(2, 1)])
C.embed_sequence(ids, 5, 2), C.embed_sequence(column, 5, 2, True, regularizer=l2), C.bow_encoder(tags % 5, 5, 2), C.bow_encoder(column, 5, 2, False)
C.safe_embedding_lookup_sparse(scores, sparse(tags)), C.embedding_lookup_unique(scores, column)
C.legacy_relu(text, 2), C.legacy_linear(x, 2), C.apply_regularization(C.sum_regularizer([l2, None, C.l1_regularizer(0.0)]))
inside(F.arg_scope([C.conv2d, C.fully_connected], activation_fn=None, normalizer_fn=C.batch_norm), lambda: C.fully_connected(C.conv2d(image, 2, 1), 2, normalizer_fn=None))
F.model_variable("a", [2]) + F.variable("b", [2], collections=["mine", "variables"]) + F.global_variable([1.0, 1.0]), F.reduce_sum_n([x, y])
[C.optimize_loss(error(x), tf.train.get_or_create_global_step(), 0.1, name, variables=tf.trainable_variables()[-3:]) for name in ("SGD", "Momentum", "Adagrad")][0]
C.optimize_loss(error(x), tf.train.create_global_step(), 0.1, tf.train.GradientDescentOptimizer, None, {"BatchNorm/beta:0": 3.0}, 0.5, lambda rate, step: rate / 2, summaries=C.OPTIMIZER_SUMMARIES)
C.optimize_loss(error(x), None, None, tf.train.GradientDescentOptimizer(0.1), clip_gradients=S.adaptive_clipping_fn(0.1, 0.5), name="o")
[C.summarize_activation(tf.nn.relu6(x)), C.summarize_tensors([x, x[0, 0]]), C.summarize_collection("variables"), x][-1]
S.learning.create_train_op(error(x), tf.train.MomentumOptimizer(0.1, 0.9), clip_gradient_norm=0.2, summarize_gradients=True, gradient_multipliers={"BatchNorm/beta": 0.1})
S.pool(text, 2, "AVG", dilation_rate=2, outputs_collections="outs"), S.pool(image, [2, 3], "MAX", stride=2)
CL.absolute_difference(scores, ws, w), CL.mean_squared_error(scores, ws, w), CL.mean_pairwise_squared_error(scores, ws, w + 1), CL.log_loss(scores, scores**2, 0.5), CL.get_total_loss()
[f(scores, tf.one_hot(ids, 5), w, 0.1) for f in (CL.sigmoid_cross_entropy, CL.softmax_cross_entropy)], CL.sparse_softmax_cross_entropy(scores, column, w)
net("resnet_v1", "resnet_v1", "resnet", image, lambda m: [m.resnet_v1_block("b", 1, 2, 2)], 2, False, include_root_block=False)[1]
net("resnet_v2", "resnet_v2", "resnet", image, lambda m: [m.resnet_v2_block(b, 1, 1, 2) for b in "ab"], None, False, False, 4)[0]
C.gdn(image), C.gdn(text, True, name="i"), C.GDN()(text)
C.rev_block(x, y, lambda z: L.dense(z, 3), lambda z, side: L.dense(z, 3) * side[0], 2, None, [y], False)
C.RevBlock(tf.tanh, lambda z: L.dense(z, 2), use_efficient_backprop=False).backward(image[..., :2], image[..., 2:])
[f(ids, scores, 0.7) for f in (CL.metric_learning.triplet_semihard_loss, CL.metric_learning.lifted_struct_loss)]
CL.metric_learning.contrastive_loss(ids % 2, scores, ws), CL.metric_learning.npairs_loss(ids, scores, ws, 0.1)
CL.metric_learning.npairs_loss_multilabel([sparse(tags[n : n + 1] + 2) for n in range(4)], x, y)
CL.cosine_distance(scores, ws, 1, w), CL.hinge_loss(x, tf.round(y**2)), CL.compute_weighted_loss(scores, ws), CM.accuracy(ids, picks, w)
"""

METRICS = """
M.mean(scores), M.mean(scores, w), M.mean(ids, 2), M.mean_tensor(scores[0], ws[0]), M.mean(scores, any_w)
M.accuracy(ids, picks), M.accuracy(column, picks, w), M.accuracy(any_ids, picks), M.accuracy(truth, guess, ws)
M.mean_absolute_error(ws, scores, w), M.mean_squared_error(ws, scores), M.root_mean_squared_error(ws, scores)
M.mean_relative_error(scores, ws, ws), M.mean_cosine_distance(ws, scores, 1, w), M.percentage_below(scores, 0.3)
M.mean_iou(ids, picks, 6), M.mean_iou(ids, picks, 5, w), M.mean_per_class_accuracy(ids, picks, 6, w)
[f(truth, guess, ws) for f in (M.true_positives, M.true_negatives, M.false_positives, M.false_negatives, M.precision, M.recall)]
[f(truth, scores, [0.2, 0.7], w) for f in (M.true_positives_at_thresholds, M.true_negatives_at_thresholds, M.false_positives_at_thresholds)]
[f(truth, scores, [0.2, 0.7]) for f in (M.false_negatives_at_thresholds, M.precision_at_thresholds, M.recall_at_thresholds)]
M.auc(truth, scores), M.auc(truth, scores, ws, 9, curve="PR"), M.auc(truth, scores, thresholds=[0.6, 0.3])
[M.auc(truth, scores, None, 9, curve="PR", summation_method=s) for s in ("careful_interpolation", "minoring", "majoring")]
M.sensitivity_at_specificity(truth, scores, 0.6, w), M.specificity_at_sensitivity(truth, scores, 0.6, w)
M.precision_at_k(ids, scores, 2), M.sparse_precision_at_k(tags, scores, 2, 1, w), M.precision_at_top_k(sparse(tags), column)
M.recall_at_k(tags, scores, 2, weights=w), M.recall_at_k(sparse(tags), scores, 3, 2), M.recall_at_top_k(any_ids, tags)
M.average_precision_at_k(ids, scores, 3, w), M.sparse_average_precision_at_k(tags[:, :2] % 5, scores, 3)
M.average_precision_at_k(tf.concat([column, tags], 1), scores, 3), M.average_precision_at_k(sparse(tf.concat([column + 1, tags], 1)), scores, 4)
CM.streaming_accuracy(picks, ids), CM.streaming_auc(scores, truth, ws, 9), CM.streaming_mean(w), CM.count(scores, ws), CM.streaming_recall_at_k(scores, ids, 2)
[f(guess, truth, ws) for f in (CM.streaming_precision, CM.streaming_false_positive_rate, CM.streaming_false_negative_rate, CM.streaming_false_negatives)]
[f(scores, truth, [0.3, 0.6]) for f in (CM.streaming_false_positive_rate_at_thresholds, CM.streaming_false_negative_rate_at_thresholds)]
CM.streaming_sparse_precision_at_top_k(column, tags), CM.sparse_recall_at_top_k(tags, column, 2), CM.streaming_sparse_average_precision_at_top_k(column, tags % 5)
CM.streaming_covariance(scores, ws), CM.streaming_pearson_correlation(scores[:, 0], w, w), CM.cohen_kappa(ids, picks, 5, w)
CM.streaming_concat(ids), CM.streaming_concat(tf.transpose(scores), 1, 17)
CM.f1_score(truth, scores, ws), CM.precision_at_recall(truth, scores, 0.6), quiet(CM.streaming_curve_points(truth, scores, None, 5, curve="PR"))
CM.recall_at_precision(truth, scores, 0.55), CM.recall_at_precision(truth, scores, 0.55, strict_mode=True)
CM.auc_using_histogram(truth[:, 0], scores[:, 0], [0.1, 0.9], 8), CM.streaming_dynamic_auc(ids % 2, w), CM.streaming_dynamic_auc(ids % 2, scores[:, 0], "PR", weights=w + 1)
[(tf.stack(data), update) for data, update in [CM.precision_recall_at_equal_thresholds(truth, scores, ws, 5)]]
"""


def _lines(text):
    return text.strip().splitlines()


CASES = (
    _lines(LAYERS) + _lines(CONTRIB_LAYERS) + [f"list(zip(*({line})))" for line in _lines(METRICS)]
)

NETWORKS = _lines("""
outline("vgg", "vgg_a", "vgg", 224)
outline("vgg", "vgg_16", "vgg", 224)
outline("vgg", "vgg_19", "vgg", 256, spatial_squeeze=False)
outline("alexnet", "alexnet_v2", "alexnet_v2", 224)
outline("overfeat", "overfeat", "overfeat", 231)
outline("resnet_v1", "resnet_v1_50", "resnet", 224)
outline("resnet_v2", "resnet_v2_101", "resnet", 224, is_training=False)
outline("inception", "inception_v1", "inception_v1", 224)
outline("inception", "inception_v2", "inception_v2", 224)
outline("inception", "inception_v3", "inception_v3", 299)
tf.stop_gradient(net("inception", "inception_v3", "inception_v3", tf.tile(image[:1, :, :5, :3], [1, 28, 28, 1]), 3, False, min_depth=2, depth_multiplier=0.01)[0])
""")
"""Cases that are too slow for the quick tests."""
