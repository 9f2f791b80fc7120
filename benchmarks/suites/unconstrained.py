"""CUTEst problems with gradients and no constraints but their box."""

from common.design_problem import DesignProblem

from suites import cutest


def build_problems(instance: int) -> list[DesignProblem]:
    return cutest.load_problems("unconstrained")
