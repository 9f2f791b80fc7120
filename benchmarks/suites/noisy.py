"""Problems of the gradient suite with Gaussian noise on values and on gradients."""

from dataclasses import replace

from common.problem import Problem

from suites import gradient

NOISE = {
    "rosenbrock-3d": 5.0,
    "camel-2d": 0.3,
    "hartmann-6d": 0.1,
    "ackley-5d": 0.5,
    "levy-8d": 1.0,
    "styblinski-tang-6d": 5.0,
    "qaoa-6d": 0.05,
    "two-tone-fit-6d": 0.03,
    "gp-evidence-12d": 1.0,
}


def build_problems(instance: int) -> list[Problem]:
    levels = ((p, NOISE.get(p.name.split("/")[0])) for p in gradient.build_problems(instance))
    return [replace(p, noise=noise, budget=100) for p, noise in levels if noise]
