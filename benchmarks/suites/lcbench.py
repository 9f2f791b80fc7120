"""Learning curves of 52 epochs from the LCBench surrogate of `yahpo.py`. They are smooth."""

from collections.abc import Callable

from common.curve_problem import CurveProblem
from common.problem import Vector

from suites import yahpo

EPOCHS = range(1, 53)


def build_curve(task: str) -> Callable[[Vector], Vector]:
    return lambda x: yahpo.predict("lcbench", task, x, EPOCHS)[0]


def build_problems(instance: int) -> list[CurveProblem]:
    return [
        CurveProblem(f"lcbench/{task}", yahpo.get_params("lcbench"), len(EPOCHS), build_curve(task))
        for task in yahpo.get_tasks("lcbench", instance)
    ]
