"""The 24 noiseless BBOB functions (Hansen et al., 2009) as `ioh` ships them. Values only."""

import ioh
from common.problem import Problem, build_box

BUDGETS = {2: 50, 5: 100, 10: 150}


def build_problems(instance: int, budgets: dict[int, int] = BUDGETS) -> list[Problem]:
    return [
        Problem(
            f"f{fid:02}-{dim}d", build_box(-5, 5, dim), budget, ioh.get_problem(fid, instance, dim)
        )
        for dim, budget in budgets.items()
        for fid in range(1, 25)
    ]
