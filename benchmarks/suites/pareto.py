"""Problems with two or three objectives, all minimized: ZDT, DTLZ and engineering classics."""

import autograd
import autograd.numpy as anp
import moocore
import numpy as np
from common.multi_output_problem import MultiOutputProblem, expand_bounds, shift_bounds

POSITION = (1e-6, 1)  # a parameter along the front; ZDT's slope is infinite at exactly 0


def zdt1(x):
    distance = 1 + 9 * anp.mean(x[1:])
    return anp.array([x[0], distance - anp.sqrt(x[0] * distance)])


def zdt3(x):
    return zdt1(x) - anp.array([0.0, x[0] * anp.sin(10 * np.pi * x[0])])


def dtlz2(x):
    elevation, azimuth = x[:2] * np.pi / 2
    sphere = [
        anp.cos(elevation) * anp.cos(azimuth),
        anp.cos(elevation) * anp.sin(azimuth),
        anp.sin(elevation),
    ]
    return (1 + anp.sum((x[2:] - 0.5) ** 2)) * anp.array(sphere)


def dtlz7(x):
    waves = anp.sum(x[:2] * (1 + anp.sin(3 * np.pi * x[:2])))
    return anp.array([x[0], x[1], 3 * (2 + 9 * anp.mean(x[2:])) - waves])


def branin_currin(x):
    a, b = x
    u, v = 15 * a - 5, 15 * b
    valley = v - 5.1 / (4 * np.pi**2) * u**2 + 5 / np.pi * u - 6
    ratio = (2300 * a**3 + 1900 * a**2 + 2092 * a + 60) / (100 * a**3 + 500 * a**2 + 4 * a + 20)
    branin = valley**2 + 10 * (1 - 1 / (8 * np.pi)) * anp.cos(u) + 10
    return anp.array([branin, (1 - anp.exp(-1 / (2 * b))) * ratio])


def fonseca_fleming(x):
    offset = 1 / np.sqrt(len(x))
    return 1 - anp.exp(-anp.array([anp.sum((x - offset) ** 2), anp.sum((x + offset) ** 2)]))


def four_bar_truss(x):
    """Its volume and the displacement of its joint."""
    root = np.sqrt(2)
    volume = 200 * anp.dot(np.array([2, root, root, 1]), x)
    return anp.array([volume, 0.01 * anp.dot(np.array([2, 2 * root, -2 * root, 2]), 1 / x)])


def vehicle_safety(x):
    """Mass, deceleration in a crash and intrusion of the toe board, by five thicknesses."""
    a, b, c, d, e = x
    mass = 1640.2823 + anp.dot(np.array([2.3573285, 2.3220035, 4.5688768, 7.7213633, 4.4559504]), x)
    deceleration = 6.5856 + 1.15 * a - 1.0427 * b + 0.9738 * c + 0.8364 * d - 0.3695 * a * d
    deceleration += 0.0861 * a * e + 0.3628 * b * d - 0.1106 * a**2 - 0.3437 * c**2 + 0.1764 * d**2
    intrusion = -0.0551 + 0.0181 * a + 0.1024 * b + 0.0421 * c - 0.0073 * a * b + 0.024 * b * c
    intrusion += -0.0118 * b * d - 0.0204 * c * d - 0.008 * c * e - 0.0241 * b**2 + 0.0109 * d**2
    return anp.array([mass, deceleration, intrusion])


def compute_reference_point(function, box: np.ndarray) -> np.ndarray:
    """Independent of any solver: 10% beyond the Pareto front of 1,000 random points."""
    points = np.random.default_rng(0).uniform(*box.T, (1000, len(box)))
    front = moocore.filter_dominated(np.array([function(x) for x in points]))
    return front.max(axis=0) + 0.1 * np.ptp(front, axis=0)


def build_problems(instance: int) -> list[MultiOutputProblem]:
    rng, unit = np.random.default_rng(2), [(0, 1)]
    table = [
        (branin_currin, False, 40, expand_bounds([POSITION] * 2, rng)),
        (fonseca_fleming, False, 50, shift_bounds([(-2, 2)] * 3, rng)),
        (zdt1, False, 50, np.r_[[POSITION], expand_bounds(unit * 4, rng)]),
        (dtlz2, False, 60, np.r_[[POSITION] * 2, shift_bounds(unit * 4, rng)]),
        (four_bar_truss, True, 40, expand_bounds([(1, 3), *[(2**0.5, 3)] * 2, (1, 3)], rng)),
        (zdt3, True, 50, np.r_[[POSITION], expand_bounds(unit * 3, rng)]),
        (dtlz7, True, 50, np.r_[[POSITION] * 2, expand_bounds(unit * 3, rng)]),
        (vehicle_safety, True, 50, expand_bounds([(1, 3)] * 5, rng)),
    ]
    return [
        MultiOutputProblem(
            name=function.__name__.replace("_", "-"),
            space=box,
            budget=budget,
            evaluate=function,
            compute_jacobian=autograd.jacobian(function),
            reference_point=compute_reference_point(function, box),
            is_held_out=is_held_out,
        )
        for function, is_held_out, budget, box in table
    ]
