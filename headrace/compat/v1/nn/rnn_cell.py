"""`tf.compat.v1.nn.rnn_cell`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    BasicLSTMCell="tf1.rnn.cells",
    BasicRNNCell="tf1.rnn.cells",
    DeviceWrapper="tf1.rnn.wrappers",
    DropoutWrapper="tf1.rnn.wrappers",
    GRUCell="tf1.rnn.cells",
    LSTMCell="tf1.rnn.cells",
    LSTMStateTuple="tf1.rnn.base",
    MultiRNNCell="tf1.rnn.wrappers",
    RNNCell="tf1.rnn.base",
    ResidualWrapper="tf1.rnn.wrappers",
)
