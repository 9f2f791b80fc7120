"""Calls the user's function in whichever way it gives its derivatives."""

import copy
import math
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, TypeAlias

import numpy as np

from fobo._numbers import describe, to_array, to_number
from fobo._outcome import Outcome, Residuals, parse_report
from fobo._params import Params

Jac: TypeAlias = bool | Callable[[Params], Any] | None

CONSTANT_NAMES: ContextVar[frozenset[str]] = ContextVar("CONSTANT_NAMES", default=frozenset())
"""While an objective runs, the names of its choices and constants, which autodiff skips."""


@dataclass(frozen=True)
class Objective:
    """A function with its calling convention. An executor may pickle it."""

    fun: Callable[..., Any]
    jac: Jac
    jvp: bool
    objectives: int
    constant_names: frozenset[str]

    def __post_init__(self) -> None:
        if not callable(self.fun):
            raise TypeError(f"the objective must be a function, not {describe(self.fun)}")
        if not (callable(self.jac) or self.jac in (True, False, None)):
            raise TypeError(f"jac must be True or a function, not {describe(self.jac)}")
        if self.jac and self.jvp:
            raise ValueError("give either jac or jvp: a gradient already holds every slope")

    def call(self, params: Params, direction: Params | None) -> Any:
        """Returns what the function returns, which may be a generator."""
        arguments = (params, direction) if self.jvp else (params,)
        return self.fun(*map(self._copy_point, arguments))

    def parse_report(self, value: Any) -> float | Outcome:
        """The value of one step, which needs no derivative."""
        if (self.jac is True or self.jvp) and isinstance(value, tuple | list):
            return self._parse(value)
        return parse_report(value, self.objectives)

    def parse_result(self, returned: Any, params: Params) -> Outcome:
        """The outcome at `params`, with the derivative from a `jac` function."""
        outcome = self._parse(returned)
        if not callable(self.jac) or _is_undefined(outcome.value):
            return outcome
        derivative = self.jac(self._copy_point(params))
        if isinstance(outcome.value, Residuals):
            return replace(outcome, value=replace(outcome.value, jacobian=derivative))
        return replace(outcome, gradient=derivative)

    def _copy_point(self, point: Params) -> Params:
        """A copy that a call may change. The options of choices keep their identity."""
        if isinstance(point, dict):
            return {k: x if k in self.constant_names else copy.copy(x) for k, x in point.items()}
        return copy.copy(point)

    def _parse(self, returned: Any) -> Outcome:
        if isinstance(returned, Outcome):
            return returned
        if isinstance(returned, Residuals):
            return Outcome(returned)
        is_pair = isinstance(returned, tuple | list) and len(returned) == 2
        if self.jvp or (self.jac and not callable(self.jac)):
            if is_pair:
                return Outcome(returned[0], slope=returned[1]) if self.jvp else Outcome(*returned)
            if not _is_undefined(returned):
                flag, second = ("jvp", "slope") if self.jvp else ("jac", "gradient")
                raise TypeError(
                    f"with {flag}=True the objective must return (value, {second}), but it "
                    f"returned {describe(returned)}"
                )
        elif is_pair and self.objectives == 1:
            raise TypeError(
                f"the objective must return a number, but it returned {describe(returned)}. For a "
                "value with its gradient pass jac=True, and for two objectives pass objectives=2"
            )
        return Outcome(returned)


def _is_undefined(value: Any) -> bool:
    try:
        if isinstance(value, Residuals):
            return not np.isfinite(to_array(value.residuals, "the residuals")).all()
        return not math.isfinite(to_number(value, "the value"))
    except TypeError:
        return False
