"""`tf.compat.v1.nn`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.convolution import (
    atrous_conv2d as atrous_conv2d,
    atrous_conv2d_transpose as atrous_conv2d_transpose,
    conv1d_transpose as conv1d_transpose,
    conv_transpose as conv_transpose,
    depthwise_conv2d_backprop_filter as depthwise_conv2d_backprop_filter,
    depthwise_conv2d_backprop_filter as depthwise_conv2d_native_backprop_filter,
    depthwise_conv2d_backprop_input as depthwise_conv2d_backprop_input,
    depthwise_conv2d_backprop_input as depthwise_conv2d_native_backprop_input,
)
from headrace._src.library.convolution_v1 import (
    conv1d as conv1d,
    conv2d as conv2d,
    conv2d_backprop_filter as conv2d_backprop_filter,
    conv2d_backprop_input as conv2d_backprop_input,
    conv2d_transpose as conv2d_transpose,
    conv3d as conv3d,
    conv3d_backprop_filter as conv3d_backprop_filter,
    conv3d_backprop_filter as conv3d_backprop_filter_v2,
    conv3d_transpose as conv3d_transpose,
    convolution as convolution,
    depthwise_conv2d as depthwise_conv2d,
    depthwise_conv2d_native as depthwise_conv2d_native,
    separable_conv2d as separable_conv2d,
)
from headrace._src.library.dropout import dropout_v1 as dropout
from headrace._src.library.embedding import embedding_lookup_v1 as embedding_lookup
from headrace._src.library.nn_losses import (
    compute_average_loss as compute_average_loss,
    log_poisson_loss as log_poisson_loss,
    scale_regularization_loss as scale_regularization_loss,
    sigmoid_cross_entropy_with_logits as sigmoid_cross_entropy_with_logits,
    weighted_cross_entropy_with_logits_v1 as weighted_cross_entropy_with_logits,
    zero_fraction as zero_fraction,
)
from headrace._src.library.normalization import (
    batch_norm_with_global_normalization_v1 as batch_norm_with_global_normalization,
    batch_normalization as batch_normalization,
    l2_normalize as l2_normalize,
    moments_v1 as moments,
    normalize_moments as normalize_moments,
    sufficient_statistics_v1 as sufficient_statistics,
    weighted_moments_v1 as weighted_moments,
)
from headrace._src.library.pooling import (
    avg_pool as avg_pool_v2,
    avg_pool1d as avg_pool1d,
    avg_pool3d as avg_pool3d,
    avg_pool_v1 as avg_pool,
    avg_pool_v1 as avg_pool2d,
    max_pool as max_pool_v2,
    max_pool1d as max_pool1d,
    max_pool2d as max_pool2d,
    max_pool3d as max_pool3d,
    max_pool_v1 as max_pool,
    max_pool_with_argmax_v1 as max_pool_with_argmax,
    pool_v1 as pool,
)
from headrace._src.library.sparse.lookups import (
    embedding_lookup_sparse_v1 as embedding_lookup_sparse,
    safe_embedding_lookup_sparse_v1 as safe_embedding_lookup_sparse,
)
from headrace._src.ops.activations import (
    bias_add as bias_add,
    crelu_v1 as crelu,
    elu as elu,
    leaky_relu as leaky_relu,
    relu as relu,
    relu6 as relu6,
    relu_layer as relu_layer,
    selu as selu,
    silu as silu,
    silu as swish,
    softsign as softsign,
    xw_plus_b as xw_plus_b,
)
from headrace._src.ops.rearranging import (
    depth_to_space_v1 as depth_to_space,
    space_to_depth_v1 as space_to_depth,
)
from headrace._src.ops.scoring import in_top_k_v1 as in_top_k, l2_loss as l2_loss
from headrace._src.ops.softmax import (
    log_softmax_v1 as log_softmax,
    softmax_cross_entropy_with_logits_v1 as softmax_cross_entropy_with_logits,
    softmax_cross_entropy_with_logits_v2_v1 as softmax_cross_entropy_with_logits_v2,
    softmax_v1 as softmax,
    sparse_softmax_cross_entropy_with_logits_v1 as sparse_softmax_cross_entropy_with_logits,
)
from headrace._src.ops.sorting import top_k as top_k
from headrace._src.ops.unary import sigmoid as sigmoid, softplus as softplus, tanh as tanh

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "rnn_cell",
    bidirectional_dynamic_rnn="tf1.rnn.looped",
    dynamic_rnn="tf1.rnn.looped",
    raw_rnn="tf1.rnn.looped",
    static_bidirectional_rnn="tf1.rnn.unrolled",
    static_rnn="tf1.rnn.unrolled",
    static_state_saving_rnn="tf1.rnn.unrolled",
    dilation2d="ops.neural.morphology:dilation2d_v1",
    erosion2d="ops.neural.morphology:erosion2d_v1",
    fractional_avg_pool="ops.neural.fractional_pooling:fractional_avg_pool_v1",
    fractional_max_pool="ops.neural.fractional_pooling:fractional_max_pool_v1",
    fused_batch_norm="ops.neural.batch_norm",
    local_response_normalization="ops.neural.local_response",
    lrn="ops.neural.local_response:local_response_normalization",
    quantized_avg_pool="saving.quantized_ops",
    quantized_conv2d="saving.quantized_ops",
    quantized_max_pool="saving.quantized_ops",
    quantized_relu_x="saving.quantized_ops",
    space_to_batch="ops.neural.space_to_batch:space_to_batch_v1",
    with_space_to_batch="ops.neural.space_to_batch",
    compute_accidental_hits="ops.sampling.candidates",
    ctc_beam_search_decoder="library.ctc:ctc_beam_search_decoder_v1",
    ctc_beam_search_decoder_v2="library.ctc:ctc_beam_search_decoder",
    ctc_greedy_decoder="library.ctc",
    ctc_loss="library.ctc:ctc_loss_v1",
    ctc_loss_v2="library.ctc:ctc_loss",
    nce_loss="library.sampled_losses:nce_loss_v1",
    sampled_softmax_loss="library.sampled_losses:sampled_softmax_loss_v1",
    fixed_unigram_candidate_sampler="ops.sampling.candidates",
    log_uniform_candidate_sampler="ops.sampling.candidates",
    uniform_candidate_sampler="ops.sampling.candidates",
)
