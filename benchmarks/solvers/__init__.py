"""One adapter per solver and problem type. A solver is imported only when its adapter runs."""

from collections.abc import Callable

from common.curve_problem import CurveProblem
from common.design_problem import DesignProblem
from common.multi_output_problem import MultiOutputProblem
from common.problem import Problem

from solvers import curve, design, multi_output, single_output


def get_solvers(problem: object) -> dict[str, Callable]:
    """The solvers that accept problems of this type, by name."""
    return {
        Problem: single_output.SOLVERS,
        CurveProblem: curve.SOLVERS,
        DesignProblem: design.SOLVERS,
        MultiOutputProblem: multi_output.SOLVERS,
    }[type(problem)]
