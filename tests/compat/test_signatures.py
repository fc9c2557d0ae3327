"""Every public name is one of TensorFlow's, with the same parameters and defaults."""

import inspect

import pytest

import headrace
from tests.compat import probes

OUR_OWN = (
    "export",
    "extend",
    "onnx",
    "projector",
    "serving",
    "serving_client",
    "timeline",
    "python",  # TensorFlow has such modules, but hides the attribute.
    "install_as_tensorflow",
    "compat.v1.install_as_tensorflow",
)
ONLY_IN_OLDER_TENSORFLOW = (
    "estimator",
    *(
        f"compat.v1.{x}"
        for x in ("contrib", "estimator", "layers", "nn.rnn_cell", "pywrap_tensorflow")
    ),
)
OTHER_PACKAGES = ("compat.v1.flags", "compat.v1.app.flags")
"""These offer Abseil's names. Modules that are another package's outright are also passed over."""
NEVER_CONSTRUCTED = (
    *("DType", "Operation", "RowPartition", "Tensor", "TypeSpec"),
    *("Dataset", "Iterator", "Optional"),
    *("DistributedDataset", "DistributedIterator", "DistributedValues", "RemoteValue"),
    *("ConcreteFunction", "GenericFunction", "PolymorphicFunction", "TocoConverter"),
)
"""Classes whose instances only the library makes."""
SENTINEL_DEFAULTS = ("set_loop_options",)
"""TensorFlow's defaults are private objects, where ours are None."""


def public_paths(module, prefix, seen):
    seen.add(module)
    for name in module.__all__:
        path, value = prefix + name, getattr(module, name)
        if path not in (*OUR_OWN, *ONLY_IN_OLDER_TENSORFLOW, *OTHER_PACKAGES):
            yield path
            is_ours = inspect.ismodule(value) and value.__name__.startswith("headrace")
            if is_ours and value not in seen:
                yield from public_paths(value, f"{path}.", seen)


PATHS = list(public_paths(headrace, "", set()))


@pytest.fixture(scope="module")
def tensorflow_signatures(ask_tensorflow):
    return ask_tensorflow("signature", PATHS)


def test_no_name_that_tensorflow_lacks(tensorflow_signatures):
    assert "compat.v1.Session" in PATHS
    assert [path for path in PATHS if tensorflow_signatures[path] is False] == []


def compared(path, parameters):
    """The defaults of raw ops are TensorFlow's own attributes, which print differently."""
    parameters = [text.replace("=tf.q", "=tf.") for text in parameters]  # qint8 is int8 here.
    return [text.partition("=")[:2] for text in parameters] if "raw_ops." in path else parameters


def test_parameters_and_defaults(tensorflow_signatures):
    uninformative = (False, None, ["*args", "**kwargs"])
    differences = [
        f"{path}\n  ours:   {ours}\n  theirs: {theirs}"
        for path, theirs in tensorflow_signatures.items()
        if theirs not in uninformative
        and path.split(".")[-1] not in (*NEVER_CONSTRUCTED, *SENTINEL_DEFAULTS)
        and compared(path, ours := probes.signature(headrace, path)) != compared(path, theirs)
    ]
    assert not differences, "\n".join(differences)
