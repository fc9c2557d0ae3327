"""Queues that a runner fills with the rows of a tensor, epoch after epoch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.variables import VariableV1
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.queues import fullness, runners
from headrace._src.library.queues.queues import FIFOQueue
from headrace._src.ops import assertions, filling, gathering, random, shaping, sources
from headrace._src.ops.io import filesystem


def _local_variable(value: Tensor, name: str | None, **options: Any) -> Any:
    collections = [scopes.GraphKeys.LOCAL_VARIABLES]
    return VariableV1(value, False, collections, name=name, **options)


def match_filenames_once(pattern: Any, name: str | None = None) -> Any:
    """A local variable, which its initializer sets to the paths that match `pattern`."""
    with op_scope(name, "matching_filenames", pattern) as scope:
        paths = filesystem.matching_files(pattern)
        return _local_variable(paths, scope or name, validate_shape=False)


def limit_epochs(tensor: Any, num_epochs: int | None = None, name: str | None = None) -> Any:
    """`tensor`, `num_epochs` times, and then OutOfRangeError. The count is a local variable."""
    if num_epochs is None:
        return tensor
    if num_epochs <= 0:
        raise ValueError(f"num_epochs must be above 0, but is {num_epochs}.")
    with op_scope(name, "limit_epochs", tensor) as scope:
        epochs = _local_variable(convert(0, dtypes.int64), "epochs")
        with scopes.control_dependencies([epochs.count_up_to(num_epochs)]):
            return sources.identity(tensor, scope)


def input_producer(
    input_tensor: Any,
    element_shape: Any = None,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    summary_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of the rows of `input_tensor`, which are shuffled anew for each epoch."""
    runners.refuse_eager("An input producer")
    with op_scope(name, "input_producer", input_tensor) as scope:
        rows = convert(input_tensor, name="input_tensor")
        shape = rows.shape[1:].merge_with(element_shape)
        if not shape.is_fully_defined():
            raise ValueError(f"The rows have the shape {shape}. Give all of it as element_shape.")
        rows = limit_epochs(random.shuffle(rows, seed) if shuffle else rows, num_epochs)
        queue = FIFOQueue(capacity, [rows.dtype], [shape], shared_name=shared_name, name=scope)
        enqueue = queue.enqueue_many([rows])
        runners.add_queue_runner(runners.QueueRunner(queue, [enqueue], cancel_op=cancel_op))
        if summary_name is not None:
            fullness.summarize(queue, summary_name, capacity)
        return queue


def string_input_producer(
    string_tensor: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
    cancel_op: Any = None,
) -> FIFOQueue:
    """A queue of the strings of a vector, such as file names."""
    runners.refuse_eager("An input producer")
    problem = "string_input_producer was given no strings. Does the file pattern match anything?"
    if not is_tensor(string_tensor) and not len(string_tensor):
        raise ValueError(problem)
    with op_scope(name, "input_producer", string_tensor) as scope:
        strings = convert(string_tensor, dtypes.string)
        check = assertions.require(shaping.size(strings) > 0, [problem], 0)
        with scopes.control_dependencies([check]):
            strings = sources.identity(strings)
        summary = f"fraction_of_{capacity}_full"
        return input_producer(
            strings, [], num_epochs, shuffle, seed, capacity, shared_name, summary, scope, cancel_op
        )


def range_input_producer(
    limit: Any,
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> FIFOQueue:
    """A queue of the integers from 0 to below `limit`."""
    with op_scope(name, "input_producer", limit) as scope:
        numbers, summary = filling.range(limit), f"fraction_of_{capacity}_full"
        return input_producer(
            numbers, [], num_epochs, shuffle, seed, capacity, shared_name, summary, scope
        )


def slice_input_producer(
    tensor_list: Sequence[Any],
    num_epochs: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    capacity: int = 32,
    shared_name: str | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """The same row of each tensor, and at each run the next."""
    if not len(tensor_list):
        raise ValueError("slice_input_producer needs at least one tensor.")
    with op_scope(name, "input_producer", tensor_list):
        tensors = [convert(tensor) for tensor in tensor_list]
        count = shaping.shape(tensors[0])[0]
        queue = range_input_producer(count, num_epochs, shuffle, seed, capacity, shared_name)
        index = queue.dequeue()
        return [gathering.gather(tensor, index) for tensor in tensors]
