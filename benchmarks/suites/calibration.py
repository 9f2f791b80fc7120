"""Least-squares fits with many local minima, built as the problems of `engineering.py` are."""

from functools import partial

from common.design_problem import DesignProblem

from suites import engineering, simulators

FAMILIES: dict[str, engineering.Family] = {
    "predator-prey-6": (simulators.build_predator_prey, 300),
    "spectrum-9": (partial(simulators.build_spectrum, peak_count=3), 300),
    "spectrum-15": (partial(simulators.build_spectrum, peak_count=5), 300),
    "coating-4": (partial(simulators.build_coating, layer_count=4), 300),
    "coating-7": (partial(simulators.build_coating, layer_count=7), 300),
}


def build_problems(instance: int) -> list[DesignProblem]:
    return engineering.load_problems(engineering.list_names(FAMILIES, instance, 4))
