"""The 13-atom Lennard-Jones clusters of `engineering.py`, with a budget of 1,000 evaluations."""

from dataclasses import replace

from common.design_problem import DesignProblem

from suites import engineering


def build_problems(instance: int) -> list[DesignProblem]:
    problems = engineering.build_problems(instance)
    return [replace(p, budget=1000) for p in problems if p.name.startswith("cluster")]
