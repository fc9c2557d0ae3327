"""A SavedModel's signatures, each planned once and then run without a Session's overhead."""

from __future__ import annotations

from typing import Any

from headrace._src.frontend.session import Session
from headrace._src.graph.graph import Graph
from headrace._src.saving.saved_models import constants, loader
from headrace._src.serving.models import Model
from headrace._src.serving.signatures import Arrays, Signature


class GraphSignature(Signature):
    def __init__(self, definition: Any, session: Session) -> None:
        super().__init__(definition)
        self._session = session
        self._plans: dict[tuple[str, ...], Any] = {}

    def run(self, inputs: Arrays, outputs: tuple[str, ...], deadline: float | None) -> Arrays:
        if outputs not in self._plans:
            find, definition = self._session.graph.get_tensor_by_name, self.definition
            feeds = [find(definition.inputs[key].name) for key in self.inputs]
            fetches = [find(definition.outputs[key].name) for key in outputs]
            self._plans[outputs] = self._session._executor.plan(feeds, fetches, [])
        return dict(
            zip(outputs, self._plans[outputs].compute([*inputs.values()], deadline), strict=True)
        )


def load_saved_model(path: str, tags: Any, checks_methods: bool) -> Model:
    session = Session(graph=Graph())
    meta = loader.load(session, tags, path)
    definitions = meta.signature_def.items()
    key = constants.INIT_OP_SIGNATURE_KEY
    model = Model(
        {n: GraphSignature(x, session) for n, x in definitions if n != key}, checks_methods
    )
    model.signature_defs = dict(definitions)
    return model
