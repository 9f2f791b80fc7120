"""Constrained problems: Gramacy's toy, the G-series of CEC 2006, and engineering classics.

Each function gives the objective, then its constraints.
"""

import autograd
import autograd.numpy as anp
import numpy as np
from common.multi_output_problem import MultiOutputProblem, expand_bounds


def gramacy(x):
    a, b = x
    wave = 1.5 - a - 2 * b - 0.5 * anp.sin(2 * np.pi * (a**2 - 2 * b))
    return anp.array([a + b, wave, a**2 + b**2 - 1.5])


def g4(x):
    a, b, c, d, e = x
    u = 85.334407 + 0.0056858 * b * e + 0.0006262 * a * d - 0.0022053 * c * e
    v = 80.51249 + 0.0071317 * b * e + 0.0029955 * a * b + 0.0021813 * c**2
    w = 9.300961 + 0.0047026 * c * e + 0.0012547 * a * c + 0.0019085 * c * d
    value = 5.3578547 * c**2 + 0.8356891 * a * e + 37.293239 * a - 40792.141
    return anp.array([value, -u, u - 92, 90 - v, v - 110, 20 - w, w - 25])


def g6(x):
    a, b = x
    outside, inside = 100 - (a - 5) ** 2 - (b - 5) ** 2, (a - 6) ** 2 + (b - 5) ** 2 - 82.81
    return anp.array([(a - 10) ** 3 + (b - 20) ** 3, outside, inside])


def g7(x):
    a, b, c, d, e, f, g, h, i, j = x
    squares = anp.dot(
        np.array([1, 4, 1, 2, 5, 7, 2, 1]), (x[2:] - [10, 5, 3, 1, 0, 11, 10, 7]) ** 2
    )
    return anp.array(
        [
            a**2 + b**2 + a * b - 14 * a - 16 * b + squares + 45,
            4 * a + 5 * b - 3 * g + 9 * h - 105,
            10 * a - 8 * b - 17 * g + 2 * h,
            -8 * a + 2 * b + 5 * i - 2 * j - 12,
            3 * (a - 2) ** 2 + 4 * (b - 3) ** 2 + 2 * c**2 - 7 * d - 120,
            5 * a**2 + 8 * b + (c - 6) ** 2 - 2 * d - 40,
            a**2 + 2 * (b - 2) ** 2 - 2 * a * b + 14 * e - 6 * f,
            0.5 * (a - 8) ** 2 + 2 * (b - 4) ** 2 + 3 * e**2 - f - 30,
            -3 * a + 6 * b + 12 * (i - 8) ** 2 - 7 * j,
        ]
    )


def g8(x):
    a, b = x
    value = -(anp.sin(2 * np.pi * a) ** 3) * anp.sin(2 * np.pi * b) / (a**3 * (a + b))
    return anp.array([value, a**2 - b + 1, 1 - a + (b - 4) ** 2])


def g9(x):
    a, b, c, d, e, f, g = x
    first = (a - 10) ** 2 + 5 * (b - 12) ** 2 + c**4 + 3 * (d - 11) ** 2
    return anp.array(
        [
            first + 10 * e**6 + 7 * f**2 + g**4 - 4 * f * g - 10 * f - 8 * g,
            2 * a**2 + 3 * b**4 + c + 4 * d**2 + 5 * e - 127,
            7 * a + 3 * b + 10 * c**2 + d - e - 282,
            23 * a + b**2 + 6 * f**2 - 8 * g - 196,
            4 * a**2 + b**2 - 3 * a * b + 2 * c**2 + 5 * f - 11 * g,
        ]
    )


def g24(x):
    a, b = x
    first = -2 * a**4 + 8 * a**3 - 8 * a**2 + b - 2
    second = -4 * a**4 + 32 * a**3 - 88 * a**2 + 96 * a + b - 36
    return anp.array([-a - b, first, second])


def spring(x):
    wire, coil, turns = x
    shear = (4 * coil**2 - wire * coil) / (12566 * (coil * wire**3 - wire**4))
    return anp.array(
        [
            (turns + 2) * coil * wire**2,
            1 - coil**3 * turns / (71785 * wire**4),
            shear + 1 / (5108 * wire**2) - 1,
            1 - 140.45 * wire / (coil**2 * turns),
            (wire + coil) / 1.5 - 1,
        ]
    )


def welded_beam(x):
    weld, length, height, width = x
    load, span, young, rigidity = 6000, 14, 30e6, 12e6
    radius = anp.sqrt(length**2 + (weld + height) ** 2) / 2
    inertia = 2 * np.sqrt(2) * weld * length * (length**2 / 12 + (weld + height) ** 2 / 4)
    direct = load / (np.sqrt(2) * weld * length)
    torsion = load * (span + length / 2) * radius / inertia
    taper = 1 - height / (2 * span) * np.sqrt(young / (4 * rigidity))
    return anp.array(
        [
            1.10471 * weld**2 * length + 0.04811 * height * width * (span + length),
            anp.sqrt(direct**2 + direct * torsion * length / radius + torsion**2) - 13600,
            6 * load * span / (width * height**2) - 30000,
            weld - width,
            4 * load * span**3 / (young * height**3 * width) - 0.25,
            load - 4.013 * young * height * width**3 / (6 * span**2) * taper,
        ]
    )


def pressure_vessel(x):
    shell, head, radius, length = x
    material = 0.6224 * shell * radius * length + 1.7781 * head * radius**2
    return anp.array(
        [
            material + 3.1661 * shell**2 * length + 19.84 * shell**2 * radius,
            0.0193 * radius - shell,
            0.00954 * radius - head,
            1296000 - np.pi * radius**2 * (length + 4 / 3 * radius),
        ]
    )


TABLE = [  # the function, whether it is held out, its budget and its box as published
    (gramacy, False, 40, [(0, 1)] * 2),
    (g8, False, 50, [(1e-5, 10)] * 2),
    (spring, False, 60, [(0.05, 2), (0.25, 1.3), (2, 15)]),
    (g4, False, 50, [(78, 102), (33, 45), (27, 45), (27, 45), (27, 45)]),
    (g9, False, 80, [(-10, 10)] * 7),
    (g24, True, 40, [(0, 3), (0, 4)]),
    (g6, True, 40, [(13, 100), (0, 100)]),
    (welded_beam, True, 60, [(0.125, 2), (0.1, 10), (0.1, 10), (0.1, 2)]),
    (pressure_vessel, True, 60, [(0.0625, 6.1875)] * 2 + [(10, 200)] * 2),
    (g7, True, 80, [(-10, 10)] * 10),
]


def build_problems(instance: int) -> list[MultiOutputProblem]:
    rng = np.random.default_rng(1)
    return [
        MultiOutputProblem(
            name=function.__name__.replace("_", "-"),
            space=expand_bounds(box, rng),
            budget=budget,
            evaluate=function,
            compute_jacobian=autograd.jacobian(function),
            is_held_out=is_held_out,
        )
        for function, is_held_out, budget, box in TABLE
    ]
