"""`tf.contrib.predictor`: a model that stays loaded, as a function from dicts to dicts."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator.estimator import Estimator
from headrace._src.estimator.specs import ModeKeys
from headrace._src.saving.saved_models import constants, tensor_info
from headrace._src.training.session_creators import ChiefSessionCreator


class Predictor:
    def __init__(self, session: Any, signature: Any) -> None:
        self.session, self.graph = session, session.graph
        self.feed_tensors, self.fetch_tensors = (
            {key: tensor_info.get_tensor_from_tensor_info(x, self.graph) for key, x in side.items()}
            for side in (signature.inputs, signature.outputs)
        )

    def __call__(self, input_dict: Mapping[str, Any]) -> dict[str, Any]:
        if unknown := sorted(input_dict.keys() - self.feed_tensors.keys()):
            raise ValueError(f"The model takes {sorted(self.feed_tensors)}, and not {unknown}.")
        feeds = {self.feed_tensors[key]: x for key, x in input_dict.items() if x is not None}
        return self.session.run(self.fetch_tensors, feeds)

    def __repr__(self) -> str:
        return f"Predictor from {self.feed_tensors} to {self.fetch_tensors}"


def _chosen(signatures: Mapping[str, Any], key: str | None) -> Any:
    if (key := key or constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY) not in signatures:
        raise ValueError(f"The model has the signatures {sorted(signatures)}, but not {key!r}.")
    return signatures[key]


def from_saved_model(
    export_dir: Any,
    signature_def_key: str | None = None,
    signature_def: Any = None,
    input_names: Mapping[str, str] | None = None,
    output_names: Mapping[str, str] | None = None,
    tags: str | None = None,
    graph: Any = None,
    config: Any = None,
) -> Predictor:
    """Runs one of its signatures, one that is given, or the tensors with these names."""
    ways = signature_def_key, signature_def, input_names
    if sum(x is not None for x in ways) > 1 or (input_names is None) != (output_names is None):
        raise ValueError("Give signature_def_key, signature_def, or input_names and output_names.")
    with (graph or tf.Graph()).as_default():
        session = tf.Session(config=config)
        meta = tf.saved_model.loader.load(
            session, (tags or constants.SERVING).split(","), export_dir
        )
    if input_names is not None and output_names is not None:
        sides = (
            {k: tf.TensorInfo(name=x) for k, x in y.items()} for y in (input_names, output_names)
        )
        signature_def = tensor_info.build_signature_def(*sides)  # type: ignore[arg-type]
    if signature_def is None:
        signature_def = _chosen(meta.signature_def, signature_def_key)
    return Predictor(session, signature_def)


def from_estimator(
    estimator: Estimator,
    serving_input_receiver_fn: Any,
    output_key: str | None = None,
    graph: Any = None,
    config: Any = None,
) -> Predictor:
    """Runs what an export of the latest checkpoint would, without writing one."""
    with (graph or tf.Graph()).as_default():
        receiver = serving_input_receiver_fn()
        spec = estimator.model_fn(receiver.features, None, ModeKeys.PREDICT, estimator.config)
        output = _chosen(spec.export_outputs, output_key)
        signature = output.as_signature_def(receiver.receiver_tensors)
        creator = ChiefSessionCreator(spec.scaffold, "", config, None, estimator._trained())
        return Predictor(creator.create_session(), signature)
