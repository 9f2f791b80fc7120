"""Small bound-constrained problems, many badly scaled or with the optimum on a bound.

The functions are those of Moré, Garbow and Hillstrom (1981) and of Hock and Schittkowski (1981).
The boxes are ours wherever the source leaves a side open.
"""

import autograd
import autograd.numpy as anp
import numpy as np
from common.problem import Param, Problem


def sum_squares(residuals):
    return anp.sum(residuals**2)


def powell_badly_scaled(x):
    return (1e4 * x[0] * x[1] - 1) ** 2 + (anp.sum(anp.exp(-x)) - 1.0001) ** 2


def jennrich_sampson(x):
    i = np.arange(1, 11)
    return sum_squares(2 + 2 * i - anp.exp(i * x[0]) - anp.exp(i * x[1]))


def helical_valley(x):
    turns = anp.arctan2(x[1], x[0]) / (2 * np.pi)
    return 100 * ((x[2] - 10 * turns) ** 2 + (anp.sqrt(sum_squares(x[:2])) - 1) ** 2) + x[2] ** 2


def bard(x):
    y = np.array([14, 18, 22, 25, 29, 32, 35, 39, 37, 58, 73, 96, 134, 210, 439]) / 100
    u = np.arange(1, 16)
    return sum_squares(y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2]))


def gaussian(x):
    rising = np.array([9, 44, 175, 540, 1295, 2420, 3521, 3989]) / 1e4
    y, t = np.r_[rising, rising[-2::-1]], np.linspace(3.5, -3.5, 15)
    return sum_squares(x[0] * anp.exp(-x[1] * (t - x[2]) ** 2 / 2) - y)


def kowalik_osborne(x):
    y = np.array([1957, 1947, 1735, 1600, 844, 627, 456, 342, 323, 235, 246]) / 1e4
    u = np.array([4, 2, 1, 0.5, 0.25, 0.167, 0.125, 0.1, 0.0833, 0.0714, 0.0625])
    return sum_squares(y - x[0] * (u**2 + u * x[1]) / (u**2 + u * x[2] + x[3]))


def brown_dennis(x):
    t = np.arange(1, 21) / 5
    return sum_squares(
        (x[0] + t * x[1] - np.exp(t)) ** 2 + (x[2] + x[3] * np.sin(t) - np.cos(t)) ** 2
    )


def biggs(x):
    t = np.arange(1, 14) / 10
    y = np.exp(-t) - 5 * np.exp(-10 * t) + 3 * np.exp(-4 * t)
    fit = x[2] * anp.exp(-t * x[0]) - x[3] * anp.exp(-t * x[1]) + x[5] * anp.exp(-t * x[4])
    return sum_squares(fit - y)


def watson(x):
    powers = np.vander(np.arange(1, 30) / 29, len(x), increasing=True)
    slopes = anp.dot(powers[:, :-1], np.arange(1, len(x)) * x[1:])
    return (
        sum_squares(slopes - anp.dot(powers, x) ** 2 - 1) + x[0] ** 2 + (x[1] - x[0] ** 2 - 1) ** 2
    )


def penalty(x):
    return 1e-5 * sum_squares(x - 1) + (sum_squares(x) - 0.25) ** 2


def trigonometric(x):
    i = np.arange(1, len(x) + 1)
    return sum_squares(len(x) - anp.sum(anp.cos(x)) + i * (1 - anp.cos(x)) - anp.sin(x))


def broyden_tridiagonal(x):
    padded = anp.concatenate([np.zeros(1), x, np.zeros(1)])
    return sum_squares((3 - 2 * x) * x - padded[:-2] - 2 * padded[2:] + 1)


def chebyquad(x):
    previous, chebyshev, total = 1.0, 2 * x - 1, 0.0
    for degree in range(1, len(x) + 1):
        total += (anp.mean(chebyshev) - (0 if degree % 2 else 1 / (1 - degree**2))) ** 2
        previous, chebyshev = chebyshev, 2 * (2 * x - 1) * chebyshev - previous
    return total


def hs2(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


def hs25(x):
    fractions = np.arange(1, 100) / 100
    u = 25 + (-50 * np.log(fractions)) ** (2 / 3)
    return sum_squares(anp.exp(-((u - x[1]) ** x[2]) / x[0]) - fractions)


def hs110(x):
    return sum_squares(anp.log(x - 2)) + sum_squares(anp.log(10 - x)) - anp.prod(x) ** 0.2


BOXES = {
    powell_badly_scaled: [(0, 1), (1, 9)],
    jennrich_sampson: [(-1, 0.6), (-0.5, 1)],
    helical_valley: [(-2, 0.8), (-1, 2), (-3, 5)],
    bard: [(0.1, 5), (0.01, 10), (0.01, 5)],
    gaussian: [(0, 2), (0.2, 4), (-1, 3)],
    kowalik_osborne: [(0, 2), (0, 1), (0.13, 2), (0.01, 1)],
    brown_dennis: [(-10, 25), (0, 15), (-5, 3), (-2, 0.2)],
    biggs: [(0, 2), (0, 8), (0, 1), (1, 7), (0, 5), (0, 5)],
    watson: [(-0.1, 1), (0, 2), (-1, 3), (-1, 1), (-2, 1), (0, 3)],
    penalty: [(0, 10), (-3, 8), (0.3, 5), (-6, 2)],
    trigonometric: [(-0.5, 1 + i / 10) for i in range(8)],
    broyden_tridiagonal: [(-0.65, 0.3 + i / 30) for i in range(15)],
    chebyquad: [(i / 20, 0.5 + i / 14) for i in range(8)],
    hs2: [(-3, 2), (1.5, 4)],
    hs25: [(0.1, 100), (0, 25.6), (0, 5)],
    hs110: [(2.001, 9.999)] * 10,
}


def build_problems(instance: int) -> list[Problem]:
    return [
        Problem(
            name=f"{function.__name__.replace('_', '-')}-{len(box)}d",
            params=[Param(*bounds) for bounds in box],
            budget=min(20 + 10 * len(box), 100),
            value=function,
            value_and_gradient=autograd.value_and_grad(function),
        )
        for function, box in BOXES.items()
    ]
