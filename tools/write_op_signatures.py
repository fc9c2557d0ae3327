"""Writes headrace/_src/formats/op_signatures.txt. Run it with a Python that has TensorFlow."""

import inspect
import re
from pathlib import Path

import tensorflow as tf
from tensorflow.core.framework import op_def_pb2
from tensorflow.python.client import pywrap_tf_session

TARGET = Path(__file__).parent.parent / "headrace/_src/formats/op_signatures.txt"
HEADER = "# The signatures of TensorFlow's op types: name | inputs | outputs | attributes.\n"
IN_GRAPHS = ("_FusedConv2D", "_FusedMatMul", "_FusedDepthwiseConv2dNative", "_FusedBatchNormEx")
"""Private types that optimised graphs are saved with."""
OTHER_HARDWARE = re.compile("TPU|Tpu|Xla|Nccl|Cudnn|Infeed|Outfeed|SparseCore|^Experimental")


def spelled(name, in_python):
    return name if in_python in (None, name) else f"{name} as {in_python}"


def python_names(op):
    """What `tf.raw_ops` calls each input."""
    function = getattr(tf.raw_ops, op.name, None)
    return list(inspect.signature(function).parameters) if function else []


def argument(arg, in_python=None):
    kind = arg.type_attr or arg.type_list_attr or tf.as_dtype(arg.type).name
    count = f"{arg.number_attr}*" if arg.number_attr else ""
    return f"{spelled(arg.name, in_python)}: {'ref ' * arg.is_ref}{count}{kind}"


def plain(field, value):
    if field == "shape":
        return None if value.unknown_rank else tuple(tf.TensorShape(value).as_list())
    if field == "f":
        return float(str(tf.constant(value).numpy()))
    convert = {"s": bytes.decode, "type": lambda x: tf.as_dtype(x).name if x else None}
    return None if field in ("tensor", "func") else convert.get(field, lambda x: x)(value)


def attribute(attr):
    text, default = f"{attr.name}: {attr.type}", attr.default_value
    if not attr.HasField("default_value"):
        return text
    field = default.WhichOneof("value")
    if field == "list":
        value = tuple(plain(f.name, x) for f, items in default.list.ListFields() for x in items)
    else:
        value = plain(field, getattr(default, field))
    literal = repr(value).replace("inf", "1e999") if field == "f" else repr(value)
    return f"{text} = {literal}".replace("|", r"\x7c").replace(";", r"\x3b")


def line(op):
    names = python_names(op) or [None] * len(op.input_arg)
    inputs = ", ".join(map(argument, op.input_arg, names))
    outputs = ", ".join(map(argument, op.output_arg))
    return " | ".join([op.name, inputs, outputs, "; ".join(map(attribute, op.attr))]).rstrip()


def main():
    listed = pywrap_tf_session.TF_GetBuffer(pywrap_tf_session.TF_GetAllOpList())
    lines = [
        line(op)
        for op in op_def_pb2.OpList.FromString(listed).op
        if op.name in IN_GRAPHS
        or (hasattr(tf.raw_ops, op.name) and not OTHER_HARDWARE.search(op.name))
    ]
    TARGET.write_text(HEADER + "\n".join(sorted(lines)) + "\n")


if __name__ == "__main__":
    main()
