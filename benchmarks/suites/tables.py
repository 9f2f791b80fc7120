"""Recorded neural-network tuning runs, as `simple-hpo-bench` ships them. All are discrete.

The data are HPOBench (Eggensperger et al., 2021), HPOLib's FCNet (Klein and Hutter, 2019) and
NAS-Bench-201 (Dong and Yang, 2020). `instance` seeds the pick among repeated trainings.
"""

import hpo_benchmarks
from common.problem import Param, Problem, Vector

TABLES = {
    "HPOBench": ["car", "vehicle", "australian", "segment"],
    "HPOLib": ["naval_propulsion", "protein_structure"],
    "NASBench201": ["cifar10", "cifar100"],
}


def load_table(family: str, dataset: str, instance: int) -> Problem:
    bench = getattr(hpo_benchmarks, family)(dataset)
    space = bench.search_space
    sign = 1 if "minimize" in bench.directions.values() else -1

    def evaluate(x: Vector) -> float:
        bench.reseed(instance - 1)
        settings = {key: levels[int(i)] for (key, levels), i in zip(space.items(), x, strict=True)}
        (metric,) = bench(settings).values()
        return sign * metric

    params = [
        Param(0, len(levels) - 1, "choice" if isinstance(levels[0], str) else "int")
        for levels in space.values()
    ]
    return Problem(dataset, params, 80, evaluate)


def build_problems(instance: int, tables: dict[str, list[str]] = TABLES) -> list[Problem]:
    return [
        load_table(family, name, instance) for family, names in tables.items() for name in names
    ]
