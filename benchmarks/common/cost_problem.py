"""A problem whose evaluations differ in cost, and the recorder that charges for them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from common.problem import BaseRecorder, BudgetExhausted, Param, Vector


@dataclass(frozen=True)
class Evaluation:
    value: float
    cost: float
    gradient: Vector | None = None


@dataclass(frozen=True)
class CostProblem:
    name: str
    params: Sequence[Param]
    budget: int  # in units of cost
    evaluate: Callable[[Vector, int], Evaluation]  # at a point and a level of fidelity
    level_costs: Sequence[float] = (1,)  # the last level is the truth

    def from_unit(self, u: Sequence[float] | Vector) -> Vector:
        return np.array([p.from_unit(float(v)) for p, v in zip(self.params, u, strict=True)])

    def create_recorder(self, seed: int) -> "CostRecorder":
        return CostRecorder(self)


class CostRecorder(BaseRecorder):
    """Counts cost. Only a result at full fidelity that ends within the budget is scored."""

    spent = 0.0

    def evaluate(self, x: Sequence[float] | Vector, level: int) -> Evaluation:
        with self.time_objective():
            evaluation = self.problem.evaluate(np.array(x, dtype=float), level)
        self.spent += evaluation.cost
        if self.spent > self.problem.budget:
            raise BudgetExhausted
        self.count = math.ceil(self.spent)
        if level == len(self.problem.level_costs) - 1:
            self.record_value(evaluation.value)
        return evaluation
