"""The SavedModel target: a frozen model, in ops that TensorFlow runs too."""

from __future__ import annotations

from pathlib import Path

from headrace._src.core import dtypes
from headrace._src.export import rewriting, sources, targets
from headrace._src.export.model import Model, Run
from headrace._src.export.quantization import arithmetic, markers
from headrace._src.export.tables import ANY_TYPE, OpTable
from headrace._src.frontend.session import Session
from headrace._src.graph.building import apply
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.saving.saved_models import constants, tensor_info
from headrace._src.saving.saved_models.builder import SavedModelBuilder


def _needs_no_resource(op: Operation) -> bool:
    """Freezing leaves a table without its initializer."""
    return all(x.dtype is not dtypes.resource for x in op.outputs)


_OPS = OpTable()
_OPS.row(ANY_TYPE, when=_needs_no_resource)(rewriting.like)
_OPS.row("TensorListReserve", markers.QUANTIZE.name, markers.DEQUANTIZE.name)(rewriting.like)


def write(model: Model, path: Path) -> None:
    graph, definitions = Graph(), {}
    for name, marked in model.items():
        signature = arithmetic.without_markers(marked)
        with graph.as_default():
            inputs = {key: _placeholder_like(x) for key, x in signature.inputs.items()}
            given = {x: inputs[key] for key, x in signature.inputs.items()}
            results = rewriting.copy_ops(
                [*signature.outputs.values()], given, arithmetic.keep_casts
            )
            # TensorFlow cannot feed and fetch one tensor, or give it two names.
            outputs = [apply("Identity", x) for x in results]
            definitions[name] = tensor_info.build_signature_def(
                {key: tensor_info.build_tensor_info(x) for key, x in inputs.items()},
                dict(
                    zip(signature.outputs, map(tensor_info.build_tensor_info, outputs), strict=True)
                ),
                constants.PREDICT_METHOD_NAME,
            )
    builder = SavedModelBuilder(path)
    with Session(graph=graph) as session:
        builder.add_meta_graph_and_variables(session, [constants.SERVING], definitions)
    builder.save()


def _placeholder_like(x: Tensor) -> Tensor:
    return apply("Placeholder", name=x.op.name, dtype=x.dtype, shape=x.spec.shape)


def load(path: Path, model: Model) -> dict[str, Run]:
    return {name: x.run for name, x in sources.from_saved_model(str(path)).items()}


TARGET = targets.Target(
    "A SavedModel", _OPS, write, load, many_signatures=True, needs_ranks=False, keeps_ops=True
)
