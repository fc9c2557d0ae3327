"""`tf.contrib.cudnn_rnn`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    CudnnCompatibleGRUCell="contrib.rnn.blocks",
    CudnnCompatibleLSTMCell="contrib.rnn.blocks",
    CudnnGRU="contrib.rnn.cudnn",
    CudnnLSTM="contrib.rnn.cudnn",
    CudnnRNNRelu="contrib.rnn.cudnn",
    CudnnRNNTanh="contrib.rnn.cudnn",
)
