"""Where NodeDefs are written: the body of a GraphDef or of a FunctionDef."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats import op_signatures
from headrace._src.saving import translation


class Ref(NamedTuple):
    """A tensor that has been written."""

    node: str
    text: str
    """What names it as an input."""
    dtype: DType


class Sink:
    def __init__(
        self, nodes: Any, functions: dict[str, Any], in_function: bool, taken: Iterable[str]
    ) -> None:
        """`functions` is the file's library, by name. `unique` will give no name in `taken`."""
        self.nodes, self.functions, self.in_function = nodes, functions, in_function
        self._taken = set(taken)
        self._counts: Counter[str] = Counter()

    def unique(self, name: str) -> str:
        candidate = name
        while candidate in self._taken:
            self._counts[name] += 1
            candidate = f"{name}_{self._counts[name]}"
        self._taken.add(candidate)
        return candidate

    def add(
        self,
        op_type: str,
        name: str,
        inputs: Iterable[Ref],
        stored: Mapping[str, Any],
        after: Iterable[str],
        outputs: Sequence[DType],
    ) -> list[Ref]:
        """A node, just as it is given."""
        texts = [*(x.text for x in inputs), *(f"^{node}" for node in dict.fromkeys(after))]
        node = self.nodes.add(name=name, op=op_type, input=texts)
        for key, value in stored.items():
            node.attr[key].CopyFrom(value)
        labels = self._labels(op_type, stored, len(outputs))
        return [Ref(name, name + label, x) for label, x in zip(labels, outputs, strict=True)]

    def _labels(self, op_type: str, stored: Mapping[str, Any], count: int) -> list[str]:
        if not self.in_function:
            return [f":{n}" if n else "" for n in range(count)]
        signature = op_signatures.find(op_type)
        if signature is None:
            return [f":output:{n}" for n in range(count)]
        sizes = [(port.name, len(signature.types(port, stored))) for port in signature.outputs]
        return [f":{name}:{n}" for name, size in sizes for n in range(size)]

    def node(
        self, op_type: str, name: str, /, *inputs: Any, after: Iterable[str] = (), **attrs: Any
    ) -> list[Ref]:
        """A node whose inputs are Refs or lists of them, with the attributes that they imply."""
        signature = op_signatures.find(op_type)
        assert signature is not None
        groups = [[x] if isinstance(x, Ref) else list(x) for x in inputs]
        implied = translation.implied_attrs(signature, [[x.dtype for x in g] for g in groups])
        stored = translation.encoded(signature, implied | attrs)
        flat = [x for group in groups for x in group]
        outputs = translation.output_dtypes(signature, stored)
        return self.add(op_type, name, flat, stored, after, outputs)

    def inner(self, op_type: str, scope: str, /, *inputs: Any, **attrs: Any) -> Ref:
        """The first output of a node that takes a free name under `scope`."""
        name = self.unique(f"{scope}/{op_type}")
        outputs = self.node(op_type, name, *inputs, **attrs)
        return outputs[0] if outputs else Ref(name, name, dtypes.resource)

    def constant(self, scope: str, value: Any) -> Ref:
        return self.inner("Const", scope, value=np.asarray(value, np.int32), dtype=dtypes.int32)
