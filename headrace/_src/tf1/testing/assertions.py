"""The assertions of `tf.test.TestCase`."""

# ruff: noqa: N802
from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import numpy as np
from absl.testing import absltest
from google.protobuf import text_format

from headrace._src.core import devices, dtypes, errors, nest
from headrace._src.graph.building import is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.library.ragged.tensor import RaggedTensor
from headrace._src.library.ragged.values import RaggedTensorValue

_LISTED_ELEMENTS = 10
_RAGGED = (RaggedTensor, RaggedTensorValue)


def _note(msg: Any) -> str:
    return f" {msg}" if msg else ""


def _comparable(array: np.ndarray) -> np.ndarray:
    """NumPy compares neither bfloat16 with a tolerance, nor objects with fixed-width text."""
    if array.dtype == dtypes.bfloat16.numpy:
        return array.astype(np.float32)
    return array.astype(object) if array.dtype.kind in "SU" else array


def _is_structure(value: Any) -> bool:
    """Whether `value` must be compared item by item, since it is no rectangular array."""
    if not isinstance(value, (list, tuple)):
        return isinstance(value, Mapping)
    try:
        return np.asarray(value).dtype == object
    except ValueError:
        return True


class Assertions(absltest.TestCase):
    """Each takes tensors as well as arrays."""

    def evaluate(self, tensors: Any) -> Any:
        raise NotImplementedError

    def _value(self, value: Any) -> Any:
        if any(is_tensor(x) or isinstance(x, RaggedTensor) for x in nest.leaves(value)):
            value = nest.map_leaves(self._evaluated, value)
        return value.to_list() if isinstance(value, _RAGGED) else value

    def _evaluated(self, leaf: Any) -> Any:
        return self.evaluate(leaf) if is_tensor(leaf) or isinstance(leaf, RaggedTensor) else leaf

    def _GetNdArray(self, a: Any) -> np.ndarray:
        return np.asarray(self._value(a))

    def _pairs(self, a: Any, b: Any, msg: Any, path: str = "") -> Iterator[tuple[Any, Any, str]]:
        """The arrays that correspond in two structures, with what to say if they differ."""
        a, b = (x._asdict() if hasattr(x, "_asdict") else x for x in map(self._value, (a, b)))
        where = (f" At {path}." if path else "") + _note(msg)
        if isinstance(a, Mapping) != isinstance(b, Mapping):
            raise ValueError(f"Cannot compare a {type(a).__name__} with a {type(b).__name__}.")
        if isinstance(a, Mapping):
            self.assertCountEqual(a, b, f"The keys differ.{where}")
            for key in a:
                yield from self._pairs(a[key], b[key], msg, f"{path}[{key!r}]")
        elif _is_structure(a) or _is_structure(b):
            self.assertEqual(len(a), len(b), f"The lengths differ.{where}")
            for index, (x, y) in enumerate(zip(a, b, strict=True)):
                yield from self._pairs(x, y, msg, f"{path}[{index}]")
        else:
            a, b = _comparable(np.asarray(a)), _comparable(np.asarray(b))
            self.assertEqual(a.shape, b.shape, f"Shape mismatch.{where}")
            yield a, b, where.strip()

    def assertAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        for x, y, where in self._pairs(a, b, msg):
            np.testing.assert_allclose(x, y, rtol, atol, err_msg=where)

    def assertAllCloseAccordingToType(
        self,
        a: Any,
        b: Any,
        rtol: float = 1e-6,
        atol: float = 1e-6,
        float_rtol: float = 1e-6,
        float_atol: float = 1e-6,
        half_rtol: float = 1e-3,
        half_atol: float = 1e-3,
        bfloat16_rtol: float = 1e-2,
        bfloat16_atol: float = 1e-2,
        msg: Any = None,
    ) -> None:
        a, b = self._GetNdArray(a), self._GetNdArray(b)
        by_dtype = {
            "float32": (float_rtol, float_atol),
            "complex64": (float_rtol, float_atol),
            "float16": (half_rtol, half_atol),
            "bfloat16": (bfloat16_rtol, bfloat16_atol),
        }
        tolerances = [(rtol, atol), *(by_dtype.get(x.dtype.name, (0, 0)) for x in (a, b))]
        rtol, atol = np.max(tolerances, axis=0)
        self.assertAllClose(a, b, rtol, atol, msg)

    def assertAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        for x, y, where in self._pairs(a, b, msg):
            np.testing.assert_array_equal(x, y, where)

    def _assert_fails(self, check: Callable[[], None], problem: str) -> None:
        try:
            check()
        except AssertionError:
            return
        self.fail(problem)

    def assertNotAllClose(
        self, a: Any, b: Any, rtol: float = 1e-6, atol: float = 1e-6, msg: Any = None
    ) -> None:
        problem = f"The two values are close at all elements.{_note(msg)}"
        self._assert_fails(lambda: self.assertAllClose(a, b, rtol, atol), problem)

    def assertNotAllEqual(self, a: Any, b: Any, msg: Any = None) -> None:
        problem = f"The two values are equal at all elements.{_note(msg)}"
        self._assert_fails(lambda: self.assertAllEqual(a, b), problem)

    def assertNear(self, f1: float, f2: float, err: float, msg: Any = None) -> None:
        self.assertTrue(f1 == f2 or abs(f1 - f2) <= err, f"{f1} != {f2} +/- {err}{_note(msg)}")

    def assertArrayNear(self, farray1: Any, farray2: Any, err: float, msg: Any = None) -> None:
        self.assertEqual(len(farray1), len(farray2), msg)
        for x, y in zip(farray1, farray2, strict=True):
            self.assertNear(float(x), float(y), err, msg)

    def assertNDArrayNear(self, ndarray1: Any, ndarray2: Any, err: float, msg: Any = None) -> None:
        difference = self._GetNdArray(ndarray1) - self._GetNdArray(ndarray2)
        self.assertLess(np.linalg.norm(difference), err, msg)

    def _assert_each(self, a: Any, test: Callable[[Any], Any], wanted: str) -> None:
        values = self._GetNdArray(a)
        wrong = np.argwhere(np.logical_not(test(values)))
        lines = [f"  {index.tolist()}: {values[*index]}" for index in wrong[:_LISTED_ELEMENTS]]
        if lines:
            self.fail("\n".join([f"{len(wrong)} of {values.size} are not {wanted}:", *lines]))

    def _assert_compares(self, a: Any, compare: np.ufunc, target: Any) -> None:
        bound = self._GetNdArray(target)
        self._assert_each(a, lambda x: compare(x, bound), f"{compare.__name__} ({bound})")

    def assertAllGreater(self, a: Any, comparison_target: Any) -> None:
        self._assert_compares(a, np.greater, comparison_target)

    def assertAllGreaterEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_compares(a, np.greater_equal, comparison_target)

    def assertAllLess(self, a: Any, comparison_target: Any) -> None:
        self._assert_compares(a, np.less, comparison_target)

    def assertAllLessEqual(self, a: Any, comparison_target: Any) -> None:
        self._assert_compares(a, np.less_equal, comparison_target)

    def assertAllInRange(
        self,
        target: Any,
        lower_bound: Any,
        upper_bound: Any,
        open_lower_bound: bool = False,
        open_upper_bound: bool = False,
    ) -> None:
        above = np.greater if open_lower_bound else np.greater_equal
        below = np.less if open_upper_bound else np.less_equal
        ends = "[("[open_lower_bound], "])"[open_upper_bound]
        wanted = f"in the range {ends[0]}{lower_bound}, {upper_bound}{ends[1]}"
        self._assert_each(target, lambda x: above(x, lower_bound) & below(x, upper_bound), wanted)

    def assertAllInSet(self, target: Any, expected_set: Any) -> None:
        self._assert_each(target, lambda x: np.isin(x, list(expected_set)), f"in {expected_set}")

    def assertDTypeEqual(self, target: Any, expected_dtype: Any) -> None:
        found = dtypes.as_dtype(self._GetNdArray(target).dtype)
        self.assertEqual(found, dtypes.as_dtype(expected_dtype))

    def assertShapeEqual(self, input_a: Any, input_b: Any, msg: Any = None) -> None:
        """Compares static shapes, so nothing is evaluated."""
        for value in (input_a, input_b):
            if not isinstance(value, (np.ndarray, np.generic, Tensor)):
                raise TypeError(f"Expected an array or a tensor, but got {value!r}.")
        a, b = (x.shape.as_list() if is_tensor(x) else list(x.shape) for x in (input_a, input_b))
        self.assertEqual(a, b, msg)

    def assertDeviceEqual(self, device1: Any, device2: Any, msg: Any = None) -> None:
        names = [x.to_string() if hasattr(x, "to_string") else x or "" for x in (device1, device2)]
        self.assertEqual(devices.merge("", names[0]), devices.merge("", names[1]), msg)

    def assertProtoEquals(
        self,
        expected_message_maybe_ascii: Any,
        validate_message: Any,
        msg: Any = None,
        relative_tolerance: float | None = None,
    ) -> None:
        if relative_tolerance is not None:
            raise NotImplementedError("assertProtoEquals has no relative_tolerance here.")
        expected = expected_message_maybe_ascii
        if isinstance(expected, (str, bytes)):
            expected = text_format.Merge(expected, type(validate_message)())
        self.assertIsInstance(expected, type(validate_message), msg)
        self.assertMultiLineEqual(str(expected), str(validate_message), msg)

    @contextmanager
    def assertRaisesWithPredicateMatch(  # type: ignore[override]
        self, exception_type: Any, expected_err_re_or_predicate: Any
    ) -> Iterator[None]:
        test = expected_err_re_or_predicate
        with self.assertRaises(exception_type) as caught:
            yield
        if not (
            test(caught.exception) if callable(test) else re.search(test, str(caught.exception))
        ):
            self.fail(f"{caught.exception!r} does not match {test!r}.")

    def assertRaisesOpError(self, expected_err_re_or_predicate: Any) -> AbstractContextManager[Any]:
        return self.assertRaisesWithPredicateMatch(errors.OpError, expected_err_re_or_predicate)

    # Python 3.12 dropped these spellings.
    assertAlmostEquals = absltest.TestCase.assertAlmostEqual  # noqa: N815
    assertEquals = absltest.TestCase.assertEqual  # noqa: N815
    assertItemsEqual = absltest.TestCase.assertCountEqual  # noqa: N815
    assertNotEquals = absltest.TestCase.assertNotEqual  # noqa: N815
    assertRaisesRegexp = absltest.TestCase.assertRaisesRegex  # noqa: N815
    assertRegexpMatches = absltest.TestCase.assertRegex  # noqa: N815


def assert_equal_graph_def(expected: Any, actual: Any) -> None:
    """Raises AssertionError unless two GraphDefs have the same nodes, in any order."""
    for graph_def in (expected, actual):
        if type(graph_def).__name__ != "GraphDef":
            raise TypeError(f"Expected a tf.GraphDef, but got a {type(graph_def).__name__}.")
    wanted, found = ({node.name: _canonical(node) for node in x.node} for x in (expected, actual))
    for name in sorted(wanted.keys() | found.keys()):
        if wanted.get(name) != found.get(name):
            raise AssertionError(
                f"The node {name!r} should be\n{wanted.get(name)}\nbut is\n{found.get(name)}"
            )


def _canonical(node: Any) -> tuple[Any, ...]:
    inputs = [name for name in node.input if not name.startswith("^")]
    attrs = {key: str(node.attr[key]) for key in node.attr if not key.startswith("_")}
    return node.op, node.device, inputs, sorted(set(node.input) - set(inputs)), attrs


def assert_equal_graph_def_v1(
    actual: Any, expected: Any, checkpoint_v2: bool = False, hash_table_shared_name: bool = False
) -> None:
    """The same. The two flags excuse random names, of which our graphs have none."""
    assert_equal_graph_def(expected, actual)
