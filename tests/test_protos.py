"""Protocol buffer messages, and the reading of our .proto files."""

import pickle

import pytest
from google.protobuf import descriptor_pool, message_factory, text_format

import headrace.compat.v1 as tf
from headrace._src.formats import proto_parser

# As TensorFlow 2.22 serialises the messages below.
CONFIG_BYTES = bytes.fromhex(
    "0a070a03475055100010022803320b09000000000000e03f20013801520f1a0d18ffffffffffffffffff0128015809"
)
RUN_OPTIONS_BYTES = bytes.fromhex("08031005")


def test_messages_read_what_tensorflow_writes():
    config = tf.ConfigProto(
        device_count={"GPU": 0},
        intra_op_parallelism_threads=2,
        inter_op_parallelism_threads=3,
        allow_soft_placement=True,
        operation_timeout_in_ms=9,
        gpu_options=tf.GPUOptions(allow_growth=True, per_process_gpu_memory_fraction=0.5),
    )
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.optimizer_options.global_jit_level = tf.OptimizerOptions.ON_1
    assert tf.ConfigProto.FromString(CONFIG_BYTES) == config
    assert pickle.loads(pickle.dumps(config)) == config
    assert text_format.Parse(str(config), tf.ConfigProto()) == config
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE, timeout_in_ms=5)
    assert options.SerializeToString() == RUN_OPTIONS_BYTES


def test_fields_that_we_lack_survive_a_rewrite():
    rpc_options = bytes.fromhex("6a020801")
    config = tf.ConfigProto.FromString(rpc_options)
    config.allow_soft_placement = True
    assert config.SerializeToString() == bytes.fromhex("3801") + rpc_options


def test_the_default_pool_is_left_to_other_libraries():
    assert tf.RunMetadata.DESCRIPTOR.full_name == "tensorflow.RunMetadata"
    with pytest.raises(KeyError):
        descriptor_pool.Default().FindMessageTypeByName("tensorflow.RunMetadata")


def test_the_parser_knows_what_graphs_are_made_of():
    kinds = 'syntax = "proto3"; package p; enum Kind { NONE = 0; SOME = -2; }'
    nodes = """
        syntax = "proto3";
        package p;
        import "kinds.proto";

        message Node {  // A comment, with { in it.
          message Value { oneof either { Kind kind = 1; Node node = 2; } }
          map<string, Value> by_name = 1;
          repeated int64 sizes = 2;
          Node.Value first = 3;
        }
    """
    pool = descriptor_pool.DescriptorPool()
    pool.Add(proto_parser.parse("kinds.proto", kinds))
    pool.Add(proto_parser.parse("nodes.proto", nodes))
    node = message_factory.GetMessageClass(pool.FindMessageTypeByName("p.Node"))(sizes=[1, 2])
    node.by_name["a"].kind = -2
    node.by_name["a"].node.SetInParent()
    assert node.by_name["a"].WhichOneof("either") == "node"
    assert node.SerializeToString().hex() == "0a070a016112021200" + "12020102"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("message A { int32 x = 1 }", "expected ;, but found }"),
        ("message A {", "expected more, but found the end"),
        ("service A {}", "expected a definition, but found service"),
    ],
)
def test_the_parser_refuses_what_it_does_not_know(text, message):
    with pytest.raises(ValueError, match=f"bad.proto: {message}"):
        proto_parser.parse("bad.proto", text)
