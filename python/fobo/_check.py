"""Compares an objective's derivatives with finite differences."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fobo import _core, _outcome
from fobo._evaluation import Evaluator
from fobo._numbers import Array
from fobo._objective import Jac, Objective
from fobo._params import Params, SpaceLike
from fobo._study import Study


class Comparison(NamedTuple):
    """One derivative beside its finite difference. `param` is None for a slope."""

    quantity: str
    param: str | None
    told: float
    estimate: float
    agrees: bool


@dataclass(frozen=True)
class GradientCheck:
    """What `check_gradient` found. It is true if it passed, and prints the disagreements."""

    passed: bool
    message: str
    comparisons: list[Comparison] = field(repr=False)

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        return self.message


def check_gradient(
    fun: Callable[..., Any],
    space: SpaceLike,
    *,
    jac: Jac = True,
    jvp: bool = False,
    objectives: int = 1,
    at: Params | None = None,
) -> GradientCheck:
    """Compares every derivative that `fun` returns, of constraints too, with finite differences.

    That takes two to eight evaluations for each continuous parameter, near `at` or a random point.
    The other arguments are those of `minimize`.
    """
    study = Study(space, method="random", seed=0, directional=jvp, x0=at)
    trial, checked, codec = study.ask(at), study._link.space, study._codec
    objective = Objective(fun, not jvp and jac, jvp, objectives, codec.constant_names)
    evaluator = Evaluator(objective, (), lambda *_: "continue")

    def evaluate(point: "_core.Named") -> "_core.Outcome[Array]":
        outcome = evaluator.evaluate(replace(trial, params=codec.decode_point(point))).outcome
        if outcome is None:
            raise TypeError("check_gradient needs an objective that returns its result")
        if outcome.direction is None:
            outcome = replace(outcome, direction=trial.direction)
        return _outcome.encode(outcome, checked, objectives)

    message, rows = _core.check_gradient(checked.core, codec.encode_point(trial.params), evaluate)
    comparisons = [Comparison(*row) for row in rows]
    return GradientCheck(all(c.agrees for c in comparisons), message, comparisons)
