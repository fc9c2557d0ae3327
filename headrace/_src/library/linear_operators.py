"""Matrices as objects. Each kind says how to make its matrix, and may know shorter ways."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.namespaces import lacking
from headrace._src.core.tensor_shape import Dimension, TensorShape
from headrace._src.frontend.module import Module
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, diagonals, filling, matmul, reductions, shaping, unary
from headrace._src.ops.linalg import determinants, solvers, triangular

Hint = bool | None


def _kept(value: Any) -> Any:
    """A variable stays one, so that the operator follows it."""
    return value if is_tensor(value) else convert(value)


@lacking(
    "assert_non_singular", "assert_positive_definite", "assert_self_adjoint", "cond", "eigvals"
)
class LinearOperator(Module):
    """A batch of matrices. A subclass defines `_to_dense`, or else `_shape` and `_matmul`."""

    def __init__(
        self,
        dtype: Any,
        graph_parents: Any = None,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = None,
        name: str | None = None,
        parameters: Any = None,
    ) -> None:
        super().__init__(name or type(self).__name__)
        self.dtype = dtypes.as_dtype(dtype)
        self.is_non_singular = is_positive_definite or is_non_singular
        self.is_self_adjoint = is_self_adjoint
        self.is_positive_definite = is_positive_definite
        self._is_square = self.is_non_singular or is_self_adjoint or is_square

    def _shape(self) -> TensorShape:
        return self._to_dense().shape

    def _to_dense(self) -> Tensor:
        *batch, _, columns = self.shape.as_list()
        return self._matmul(filling.eye(columns, batch_shape=batch, dtype=self.dtype))

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return matmul.matmul(self._to_dense(), x, adjoint_a=adjoint, adjoint_b=adjoint_arg)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return solvers.solve(self._to_dense(), matmul.adjoint(rhs) if adjoint_arg else rhs, adjoint)

    @property
    def shape(self) -> TensorShape:
        return self._shape()

    @property
    def batch_shape(self) -> TensorShape:
        return self.shape[:-2]

    @property
    def tensor_rank(self) -> int | None:
        return self.shape.rank

    @property
    def domain_dimension(self) -> Dimension:
        return Dimension(self.shape[-1])

    @property
    def range_dimension(self) -> Dimension:
        return Dimension(self.shape[-2])

    @property
    def is_square(self) -> Hint:
        return self._is_square or self.domain_dimension == self.range_dimension

    def shape_tensor(self, name: str = "shape_tensor") -> Tensor:
        return shaping.shape(self._to_dense(), name=name)

    def batch_shape_tensor(self, name: str = "batch_shape_tensor") -> Tensor:
        return self.shape_tensor(name)[:-2]

    def domain_dimension_tensor(self, name: str = "domain_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-1]

    def range_dimension_tensor(self, name: str = "range_dimension_tensor") -> Tensor:
        return self.shape_tensor(name)[-2]

    def to_dense(self, name: str = "to_dense") -> Tensor:
        return self._to_dense()

    def matmul(
        self, x: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "matmul"
    ) -> Any:
        """The product with a matrix, or with another operator."""
        if isinstance(x, LinearOperator):
            pair = [self.adjoint() if adjoint else self, x.adjoint() if adjoint_arg else x]
            return LinearOperatorComposition(pair)
        return self._matmul(convert(x, self.dtype), adjoint, adjoint_arg)

    __matmul__ = matmul

    def matvec(self, x: Any, adjoint: bool = False, name: str = "matvec") -> Tensor:
        return self.matmul(convert(x, self.dtype)[..., None], adjoint)[..., 0]

    def solve(
        self, rhs: Any, adjoint: bool = False, adjoint_arg: bool = False, name: str = "solve"
    ) -> Any:
        if isinstance(rhs, LinearOperator):
            return self.inverse().matmul(rhs, adjoint, adjoint_arg)
        return self._solve(convert(rhs, self.dtype), adjoint, adjoint_arg)

    def solvevec(self, rhs: Any, adjoint: bool = False, name: str = "solve") -> Tensor:
        return self.solve(convert(rhs, self.dtype)[..., None], adjoint)[..., 0]

    def determinant(self, name: str = "det") -> Tensor:
        return determinants.det(self._to_dense())

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        return determinants.slogdet(self._to_dense())[1]

    def diag_part(self, name: str = "diag_part") -> Tensor:
        return diagonals.diag_part(self._to_dense())

    def trace(self, name: str = "trace") -> Tensor:
        return reductions.reduce_sum(self.diag_part(), -1)

    def add_to_tensor(self, x: Any, name: str = "add_to_tensor") -> Tensor:
        return self._to_dense() + x

    def adjoint(self, name: str = "adjoint") -> LinearOperator:
        return LinearOperatorAdjoint(self)

    H = property(adjoint)

    def inverse(self, name: str = "inverse") -> LinearOperator:
        return LinearOperatorInversion(self)

    def cholesky(self, name: str = "cholesky") -> LinearOperator:
        return LinearOperatorLowerTriangular(triangular.cholesky(self._to_dense()), True)


def _of_one(argument: str, has_name: bool = True) -> Any:
    """A class decorator for the constructor that most kinds share: one operand, and the hints."""

    def decorate(cls: Any) -> Any:
        hints = ("is_non_singular", "is_self_adjoint", "is_positive_definite", "is_square")
        kind = inspect.Parameter.POSITIONAL_OR_KEYWORD
        defaults = {**dict.fromkeys(hints), "name": cls.__name__ if has_name else None}
        required = [inspect.Parameter(name, kind) for name in ("self", argument)]
        optional = [inspect.Parameter(name, kind, default=x) for name, x in defaults.items()]
        signature = inspect.Signature(required + optional)

        def construct(*args: Any, **kwargs: Any) -> None:
            given = signature.bind(*args, **kwargs).arguments
            self, operand = given.pop("self"), given.pop(argument)
            operand = _kept(operand) if has_name else operand
            first = operand[0] if isinstance(operand, Sequence) else operand
            LinearOperator.__init__(self, first.dtype, **given)
            setattr(self, argument, operand)

        construct.__signature__ = signature  # type: ignore[attr-defined]
        cls.__init__ = construct
        return cls

    return decorate


@_of_one("matrix")
class LinearOperatorFullMatrix(LinearOperator):
    """Matrices that are given whole."""

    matrix: Any

    def _to_dense(self) -> Tensor:
        return convert(self.matrix)


class _Triangular(LinearOperator):
    def determinant(self, name: str = "det") -> Tensor:
        return reductions.reduce_prod(self.diag_part(), -1)

    def log_abs_determinant(self, name: str = "log_abs_det") -> Tensor:
        logs = unary.log(unary.abs(self.diag_part()))
        return casts.cast(reductions.reduce_sum(logs, -1), self.dtype)


@_of_one("tril")
class LinearOperatorLowerTriangular(_Triangular):
    """The lower triangles of matrices."""

    tril: Any

    def _to_dense(self) -> Tensor:
        return diagonals.band_part(self.tril, -1, 0)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        rhs = matmul.adjoint(rhs) if adjoint_arg else rhs
        return triangular.triangular_solve(self._to_dense(), rhs, adjoint=adjoint)


class _Diagonal(_Triangular):
    def _to_dense(self) -> Tensor:
        return diagonals.diag(self.diag_part())

    def _column(self, adjoint: bool) -> Tensor:
        return (casts.conj(self.diag_part()) if adjoint else self.diag_part())[..., None]

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return (matmul.adjoint(x) if adjoint_arg else x) * self._column(adjoint)

    def _solve(self, rhs: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return (matmul.adjoint(rhs) if adjoint_arg else rhs) / self._column(adjoint)


@_of_one("diag")
class LinearOperatorDiag(_Diagonal):
    """Diagonal matrices."""

    diag: Any

    def diag_part(self, name: str = "diag_part") -> Tensor:
        return convert(self.diag)


class LinearOperatorScaledIdentity(_Diagonal):
    """Multiples of the identity."""

    def __init__(
        self,
        num_rows: Any,
        multiplier: Any,
        is_non_singular: Hint = None,
        is_self_adjoint: Hint = None,
        is_positive_definite: Hint = None,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorScaledIdentity",
    ) -> None:
        self.multiplier, self._rows = _kept(multiplier), num_rows
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        super().__init__(self.multiplier.dtype, None, *hints, name)

    def diag_part(self, name: str = "diag_part") -> Tensor:
        return convert(self.multiplier)[..., None] * filling.ones([self._rows], self.dtype)


class LinearOperatorIdentity(LinearOperatorScaledIdentity):
    """Identity matrices."""

    def __init__(
        self,
        num_rows: Any,
        batch_shape: Any = None,
        dtype: Any = None,
        is_non_singular: Hint = True,
        is_self_adjoint: Hint = True,
        is_positive_definite: Hint = True,
        is_square: Hint = True,
        assert_proper_shapes: bool = False,
        name: str = "LinearOperatorIdentity",
    ) -> None:
        ones = filling.ones([] if batch_shape is None else batch_shape, dtype or dtypes.float32)
        hints = is_non_singular, is_self_adjoint, is_positive_definite, is_square
        super().__init__(num_rows, ones, *hints, name=name)


@_of_one("operator", has_name=False)
class LinearOperatorAdjoint(LinearOperator):
    """The conjugate transposes of another operator's matrices."""

    operator: LinearOperator

    def _to_dense(self) -> Tensor:
        return matmul.adjoint(self.operator.to_dense())


@_of_one("operator", has_name=False)
class LinearOperatorInversion(LinearOperator):
    """The inverses of another operator's matrices."""

    operator: LinearOperator

    def _to_dense(self) -> Tensor:
        return solvers.inv(self.operator.to_dense())

    def _matmul(self, x: Tensor, adjoint: bool = False, adjoint_arg: bool = False) -> Tensor:
        return self.operator.solve(x, adjoint, adjoint_arg)


@_of_one("operators", has_name=False)
class LinearOperatorComposition(LinearOperator):
    """The product of other operators."""

    operators: Sequence[LinearOperator]

    def _to_dense(self) -> Tensor:
        return functools.reduce(matmul.matmul, [each.to_dense() for each in self.operators])
