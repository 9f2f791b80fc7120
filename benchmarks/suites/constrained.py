"""CUTEst problems whose inequalities and equalities are all measured, with gradients."""

from common.design_problem import DesignProblem

from suites import cutest


def build_problems(instance: int) -> list[DesignProblem]:
    return cutest.load_problems("constrained")
