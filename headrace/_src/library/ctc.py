"""The CTC loss and decoders, with sparse tensors for labels."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import filling, gathering, joining, logic, reductions, shaping
from headrace._src.ops.casts import cast
from headrace._src.ops.ctc import decoding, loss

Decoded = tuple[list[SparseTensor], Tensor]


def _decoded(*outputs: Tensor) -> Decoded:
    paths = len(outputs) // 3
    return [SparseTensor(*outputs[rank:-1:paths]) for rank in range(paths)], outputs[-1]


def ctc_greedy_decoder(
    inputs: Any, sequence_length: Any, merge_repeated: bool = True, blank_index: int | None = None
) -> Decoded:
    """The likeliest class of each frame, less the blanks, and minus the sum of their logits."""
    blank = -1 if blank_index is None else blank_index
    attrs: dict[str, Any] = {"merge_repeated": bool(merge_repeated), "blank_index": blank}
    return _decoded(*apply(decoding.GREEDY, inputs, sequence_length, **attrs))


def ctc_beam_search_decoder_v1(
    inputs: Any,
    sequence_length: Any,
    beam_width: int = 100,
    top_paths: int = 1,
    merge_repeated: bool = True,
) -> Decoded:
    """With `merge_repeated`, a label that is decoded twice in a row is given once."""
    attrs: dict[str, Any] = {"beam_width": beam_width, "top_paths": top_paths}
    attrs["merge_repeated"] = bool(merge_repeated)
    return _decoded(*apply(decoding.BEAM_SEARCH, inputs, sequence_length, **attrs))


def ctc_beam_search_decoder(
    inputs: Any, sequence_length: Any, beam_width: int = 100, top_paths: int = 1
) -> Decoded:
    """The likeliest labellings and their log probabilities. The last class is the blank."""
    return ctc_beam_search_decoder_v1(inputs, sequence_length, beam_width, top_paths, False)


def ctc_loss_v1(
    labels: Any,
    inputs: Any = None,
    sequence_length: Any = None,
    preprocess_collapse_repeated: bool = False,
    ctc_merge_repeated: bool = True,
    ignore_longer_outputs_than_inputs: bool = False,
    time_major: bool = True,
    logits: Any = None,
) -> Tensor:
    """Minus the log probability of each sequence's labels. The last class is the blank."""
    if not isinstance(labels, SparseTensor):
        raise TypeError(f"labels must be a SparseTensor, but is a {type(labels).__name__}.")
    if (inputs is None) == (logits is None):
        raise ValueError("Give just one of logits and inputs.")
    logits = convert(inputs if logits is None else logits, name="logits")
    return apply(
        loss.LOSS,
        logits if time_major else shaping.transpose(logits, [1, 0, 2]),
        *(labels.indices, labels.values, sequence_length),
        preprocess_collapse_repeated=bool(preprocess_collapse_repeated),
        ctc_merge_repeated=bool(ctc_merge_repeated),
        ignore_longer_outputs_than_inputs=bool(ignore_longer_outputs_than_inputs),
    )[0]


def _as_sparse(labels: Tensor, lengths: Tensor) -> SparseTensor:
    dims = shaping.shape(labels, out_type=dtypes.int64)
    indices = logic.where(filling.range(dims[1]) < cast(lengths, dtypes.int64)[:, None])
    return SparseTensor(indices, gathering.gather_nd(labels, indices), dims)


def ctc_loss(
    labels: Any,
    logits: Any,
    label_length: Any,
    logit_length: Any,
    logits_time_major: bool = True,
    unique: Any = None,
    blank_index: Any = None,
    name: str | None = None,
) -> Tensor:
    """Minus the log probability of each sequence's labels, which are padded or sparse.

    The blank is class 0 for padded labels, unless it is given. `unique` changes no result.
    """
    with op_scope(name, "ctc_loss", labels, logits, logit_length):
        if isinstance(labels, SparseTensor) and blank_index is None:
            raise ValueError("Sparse labels need a blank_index.")
        logits, lengths = convert(logits, name="logits"), cast(logit_length, dtypes.int32)
        logits = logits if logits_time_major else shaping.transpose(logits, [1, 0, 2])
        blank = convert(0 if blank_index is None else blank_index, dtypes.int32)
        blank = logic.where(blank < 0, blank + shaping.shape(logits)[2], blank)
        if not isinstance(labels, SparseTensor):
            labels = _as_sparse(cast(labels, dtypes.int32), convert(label_length))
            return _loss_of_any_labels(labels, logits, lengths, blank)
        values = cast(labels.values, dtypes.int32)
        parts = [logits[:, :, :blank], logits[:, :, blank + 1 :], logits[:, :, blank, None]]
        shifted = labels.with_values(logic.where(values < blank, values, values - 1))
        return ctc_loss_v1(shifted, joining.concat(parts, 2), lengths)


def _loss_of_any_labels(
    labels: SparseTensor, logits: Tensor, lengths: Tensor, blank: Tensor
) -> Tensor:
    """The blank may be among padded labels, as Keras's are, and then counts as a label does.

    A copy of its class serves as the op's blank. That changes only what each frame is divided by.
    """
    extended = joining.concat([logits, logits[:, :, blank, None]], 2)
    excess = reductions.reduce_logsumexp(extended, 2) - reductions.reduce_logsumexp(logits, 2)
    counts = filling.range(shaping.shape(logits)[0])[:, None] < lengths
    total_excess = reductions.reduce_sum(logic.where(counts, excess, filling.zeros_like(excess)), 0)
    return ctc_loss_v1(labels, extended, lengths) - total_excess
