"""Minimizing with another library, which sees all the variables as one vector."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.autodiff.gradients import gradients_v1
from headrace._src.frontend.variable_functions import trainable_variables
from headrace._src.graph import defaults
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling, joining, shaping, sources
from headrace._src.tf1 import logs

Function = Callable[[np.ndarray], Any]


def _packed(tensors: Any) -> Tensor:
    return joining.concat([shaping.reshape(convert(tensor), [-1]) for tensor in tensors], 0)


class ExternalOptimizerInterface:
    """A subclass defines `_minimize`. Equalities are held at zero, and inequalities above it."""

    def __init__(
        self,
        loss: Any,
        var_list: Any = None,
        equalities: Any = None,
        inequalities: Any = None,
        var_to_bounds: Any = None,
        **optimizer_kwargs: Any,
    ) -> None:
        self.optimizer_kwargs = optimizer_kwargs
        self._vars = list(trainable_variables() if var_list is None else var_list)
        if not self._vars:
            raise ValueError("No variables to optimize.")
        self._loss, self._packed_var = loss, _packed(self._vars)
        self._packed_loss_grad = self._gradient(loss)
        self._constraints = [
            [(x, self._gradient(x)) for x in given or ()] for given in (equalities, inequalities)
        ]
        self._packed_bounds = None if var_to_bounds is None else self._bounds(var_to_bounds)
        self._values = [sources.placeholder(v.dtype, v.shape) for v in self._vars]
        self._updates = [v.assign(x).op for v, x in zip(self._vars, self._values, strict=True)]

    def _gradient(self, tensor: Any) -> Tensor:
        pairs = zip(gradients_v1(tensor, self._vars), self._vars, strict=True)
        return _packed([filling.zeros_like(var) if grad is None else grad for grad, var in pairs])

    def _bounds(self, by_variable: Any) -> list[tuple[float, float]]:
        def side(index: int) -> list[float]:
            limits = (by_variable.get(var, (-np.inf, np.inf))[index] for var in self._vars)
            pairs = zip(limits, self._vars, strict=True)
            return [x for limit, var in pairs for x in np.broadcast_to(limit, var.shape).flat]

        return list(zip(side(0), side(1), strict=True))

    def _feeds(self, vector: np.ndarray) -> dict[Tensor, np.ndarray]:
        ends = np.cumsum([x.shape.num_elements() for x in self._values])
        pairs = zip(self._values, np.split(vector, ends[:-1]), strict=True)
        return {x: part.reshape(tuple(map(int, x.shape))) for x, part in pairs}

    def minimize(
        self,
        session: Any = None,
        feed_dict: Any = None,
        fetches: Any = None,
        step_callback: Any = None,
        loss_callback: Any = None,
        **run_kwargs: Any,
    ) -> None:
        """Leaves the best values in the variables. `loss_callback` gets `fetches` at each try."""
        session = defaults.session_for(self._packed_var, session)

        def at(vector: np.ndarray, tensors: Any) -> Any:
            session.run(self._updates, self._feeds(vector))
            return session.run(tensors, feed_dict)

        def loss_and_gradient(vector: np.ndarray) -> tuple[Any, Any]:
            loss, gradient, others = at(vector, [self._loss, self._packed_loss_grad, fetches or []])
            if loss_callback:
                loss_callback(*others)
            return loss, gradient

        def functions(kind: int, part: int) -> list[Function]:
            return [functools.partial(at, tensors=pair[part]) for pair in self._constraints[kind]]

        best = self._minimize(
            initial_val=session.run(self._packed_var),
            loss_grad_func=loss_and_gradient,
            equality_funcs=functions(0, 0),
            equality_grad_funcs=functions(0, 1),
            inequality_funcs=functions(1, 0),
            inequality_grad_funcs=functions(1, 1),
            packed_bounds=self._packed_bounds,
            step_callback=step_callback or (lambda vector: None),
            optimizer_kwargs=self.optimizer_kwargs,
        )
        session.run(self._updates, self._feeds(best), **run_kwargs)

    def _minimize(self, *args: Any, **problem: Any) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} does not define _minimize.")


class ScipyOptimizerInterface(ExternalOptimizerInterface):
    """`scipy.optimize.minimize`, which gets the other keywords. The default method is L-BFGS-B."""

    def _minimize(self, *args: Any, **problem: Any) -> np.ndarray:
        try:
            optimize = importlib.import_module("scipy.optimize")
        except ImportError:
            raise ImportError("ScipyOptimizerInterface needs SciPy: pip install scipy") from None
        constraints = [
            {"type": kind, "fun": _in_doubles(function), "jac": _in_doubles(gradient)}
            for kind, key in (("eq", "equality"), ("ineq", "inequality"))
            for function, gradient in zip(
                problem[f"{key}_funcs"], problem[f"{key}_grad_funcs"], strict=True
            )
        ]
        result = optimize.minimize(
            lambda x: tuple(np.asarray(part, np.float64) for part in problem["loss_grad_func"](x)),
            problem["initial_val"].astype(np.float64),
            jac=True,
            callback=problem["step_callback"],
            constraints=constraints,
            bounds=problem["packed_bounds"],
            **{"method": "L-BFGS-B", **problem["optimizer_kwargs"]},
        )
        logs.info("Optimization ended: %s The objective is %s.", result.message, result.fun)
        return result.x


def _in_doubles(function: Function) -> Function:
    return lambda x: np.asarray(function(x), np.float64)
