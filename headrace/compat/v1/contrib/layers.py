"""`tf.contrib.layers`."""

from headrace._src.contrib.layers.initializers import (
    variance_scaling_initializer as variance_scaling_initializer,
    xavier_initializer as xavier_initializer,
    xavier_initializer as xavier_initializer_conv2d,
)
from headrace._src.contrib.layers.normalization import (
    batch_norm as batch_norm,
    group_norm as group_norm,
    instance_norm as instance_norm,
    layer_norm as layer_norm,
    unit_norm as unit_norm,
)
from headrace._src.contrib.layers.plain import (
    bias_add as bias_add,
    dense_to_sparse as dense_to_sparse,
    dropout as dropout,
    flatten as flatten,
    images_to_sequence as images_to_sequence,
    legacy_fully_connected as legacy_fully_connected,
    legacy_linear as legacy_linear,
    legacy_relu as legacy_relu,
    one_hot_encoding as one_hot_encoding,
    repeat as repeat,
    scale_gradient as scale_gradient,
    sequence_to_images as sequence_to_images,
    softmax as softmax,
    stack as stack,
)
from headrace._src.contrib.layers.pooling import (
    avg_pool2d as avg_pool2d,
    avg_pool3d as avg_pool3d,
    max_pool2d as max_pool2d,
    max_pool3d as max_pool3d,
    maxout as maxout,
    pool as pool,
    spatial_softmax as spatial_softmax,
)
from headrace._src.contrib.layers.regularizers import (
    apply_regularization as apply_regularization,
    l1_l2_regularizer as l1_l2_regularizer,
    l1_regularizer as l1_regularizer,
    l2_regularizer as l2_regularizer,
    sum_regularizer as sum_regularizer,
)
from headrace._src.contrib.layers.weighted import (
    convolution as convolution,
    convolution1d as conv1d,
    convolution1d as convolution1d,
    convolution2d as conv2d,
    convolution2d as convolution2d,
    convolution2d_in_plane as conv2d_in_plane,
    convolution2d_in_plane as convolution2d_in_plane,
    convolution2d_transpose as conv2d_transpose,
    convolution2d_transpose as convolution2d_transpose,
    convolution3d as conv3d,
    convolution3d as convolution3d,
    convolution3d_transpose as conv3d_transpose,
    convolution3d_transpose as convolution3d_transpose,
    fully_connected as fully_connected,
    linear as linear,
    separable_convolution2d as separable_conv2d,
    separable_convolution2d as separable_convolution2d,
    with_elu as elu,
    with_relu as relu,
    with_relu6 as relu6,
)
from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    GDN="contrib.layers.divisive",
    RevBlock="contrib.layers.reversible",
    gdn="contrib.layers.divisive",
    rev_block="contrib.layers.reversible",
    bow_encoder="contrib.layers.embeddings",
    embed_sequence="contrib.layers.embeddings",
    embedding_lookup_unique="contrib.layers.embeddings",
    safe_embedding_lookup_sparse="contrib.layers.embeddings",
    OPTIMIZER_CLS_NAMES="contrib.layers.optimizers",
    OPTIMIZER_SUMMARIES="contrib.layers.optimizers",
    adaptive_clipping_fn="contrib.layers.optimizers",
    optimize_loss="contrib.layers.optimizers",
    summarize_activation="contrib.layers.summaries",
    summarize_activations="contrib.layers.summaries",
    summarize_biases="contrib.layers.summaries",
    summarize_collection="contrib.layers.summaries",
    summarize_tensor="contrib.layers.summaries",
    summarize_tensors="contrib.layers.summaries",
    summarize_variables="contrib.layers.summaries",
    summarize_weights="contrib.layers.summaries",
)
