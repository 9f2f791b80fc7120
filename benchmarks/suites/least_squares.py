"""CUTEst least-squares problems, many of them fits to measured data."""

from common.design_problem import DesignProblem

from suites import cutest


def build_problems(instance: int) -> list[DesignProblem]:
    return cutest.load_problems("least_squares")
