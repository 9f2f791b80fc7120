"""Differentiable problems with exact gradients: textbook functions, then real models."""

import itertools
from collections.abc import Callable
from dataclasses import replace

import autograd
import autograd.numpy as anp
import numpy as np
from common.problem import Param, Problem, Vector
from sklearn import datasets
from sklearn.preprocessing import scale

Function = Callable[[Vector], float]

HARTMANN_WEIGHTS = np.array([1.0, 1.2, 3.0, 3.2])
HARTMANN_WIDTHS = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def rosenbrock(x: Vector) -> float:
    return anp.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def camel(x: Vector) -> float:
    a, b = x
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2


def hartmann(x: Vector) -> float:
    distances = anp.sum(HARTMANN_WIDTHS * (x - HARTMANN_CENTRES) ** 2, axis=1)
    return -anp.dot(HARTMANN_WEIGHTS, anp.exp(-distances))


def ackley(x: Vector) -> float:
    radius = anp.sqrt(anp.mean(x**2) + 1e-12)
    return 20 + np.e - 20 * anp.exp(-0.2 * radius) - anp.exp(anp.mean(anp.cos(2 * np.pi * x)))


def levy(x: Vector) -> float:
    w = 1 + (x - 1) / 4
    middle = anp.sum((w[:-1] - 1) ** 2 * (1 + 10 * anp.sin(np.pi * w[:-1] + 1) ** 2))
    last = (w[-1] - 1) ** 2 * (1 + anp.sin(2 * np.pi * w[-1]) ** 2)
    return anp.sin(np.pi * w[0]) ** 2 + middle + last


def styblinski_tang(x: Vector) -> float:
    return anp.sum(x**4 - 16 * x**2 + 5 * x) / 2


def dixon_price(x: Vector) -> float:
    return (x[0] - 1) ** 2 + anp.sum(np.arange(2, len(x) + 1) * (2 * x[1:] ** 2 - x[:-1]) ** 2)


def griewank(x: Vector) -> float:
    return 1 + anp.sum(x**2) / 4000 - anp.prod(anp.cos(x / np.sqrt(np.arange(1, len(x) + 1))))


def michalewicz(x: Vector) -> float:
    return -anp.sum(anp.sin(x) * anp.sin(np.arange(1, len(x) + 1) * x**2 / np.pi) ** 20)


def rastrigin(x: Vector) -> float:
    return anp.sum(x**2 + 10 * (1 - anp.cos(2 * np.pi * x)))


def build_rotated_ellipsoid(dim: int, rng: np.random.Generator) -> Function:
    rotation = np.linalg.qr(rng.normal(size=(dim, dim)))[0]
    return lambda x: anp.dot(np.logspace(0, 4, dim), anp.dot(rotation, x) ** 2)


def morse_cluster(x: Vector) -> float:
    """Energy of atoms under a Morse pair potential."""
    atoms = anp.reshape(x, (-1, 3))
    i, j = np.triu_indices(len(x) // 3, 1)
    bond = anp.exp(3 * (1 - anp.sqrt(anp.sum((atoms[i] - atoms[j]) ** 2, axis=1) + 1e-12)))
    return anp.sum(bond * (bond - 2))


def build_qaoa_max_cut(rng: np.random.Generator, qubits: int = 6) -> Function:
    """Minus the expected cut of a random weighted graph under a QAOA circuit."""
    spins = np.array(list(itertools.product([1, -1], repeat=qubits)))
    weights = np.triu(rng.uniform(size=(qubits, qubits)), 1)
    cut = (weights.sum() - np.einsum("si,ij,sj->s", spins, weights, spins)) / 2
    bits = (1 - spins) // 2
    hadamard = (-1.0) ** (bits @ bits.T) / np.sqrt(len(spins))

    def energy(angles: Vector) -> float:
        state = hadamard[0] + 0j
        for gamma, beta in anp.reshape(angles, (-1, 2)):
            mixed = anp.dot(hadamard, anp.exp(-1j * gamma * cut) * state)
            state = anp.dot(hadamard, anp.exp(-1j * beta * spins.sum(axis=1)) * mixed)
        return -anp.dot(cut, anp.real(state * anp.conj(state)))

    return energy


def build_two_tone_fit(rng: np.random.Generator) -> Function:
    """Squared error of two damped oscillators fitted to noisy measurements."""
    t = np.linspace(0, 10, 80)

    def signal(p: Vector) -> Vector:
        return sum(a * anp.exp(-0.1 * k * t) * anp.sin(2 * w * t) for a, k, w in (p[:3], p[3:]))

    measurements = signal(rng.uniform(0.5, 2.0, 6)) + 0.05 * rng.normal(size=len(t))
    return lambda p: anp.mean((signal(p) - measurements) ** 2)


def compute_rbf(a: Vector, b: Vector) -> Vector:
    squared = anp.sum(a**2, axis=1)[:, None] + anp.sum(b**2, axis=1) - 2 * anp.dot(a, b.T)
    return anp.exp(-squared / 2)


def sample_rows(load: Callable, row_count: int, rng: np.random.Generator) -> tuple[Vector, Vector]:
    features, target = load(return_X_y=True)
    indices = rng.permutation(len(target))[:row_count]
    return scale(features[indices]), scale(target[indices].astype(float))


def build_gp_likelihood(rng: np.random.Generator) -> Function:
    """Negative log marginal likelihood of an ARD Gaussian process on the diabetes data."""
    x, y = sample_rows(datasets.load_diabetes, 100, rng)

    def loss(theta: Vector) -> float:
        z = x * anp.exp(-theta[2:])
        k = anp.exp(theta[0]) * compute_rbf(z, z) + anp.exp(theta[1] - 2) * np.eye(len(y))
        return (anp.dot(y, anp.linalg.solve(k, y)) + anp.linalg.slogdet(k)[1]) / 2

    return loss


def build_kernel_ridge_validation(load: Callable, rng: np.random.Generator) -> Function:
    """Validation error of kernel ridge regression: one penalty, and one scale per feature."""
    x, y = sample_rows(load, 160, rng)

    def loss(theta: Vector) -> float:
        z = x * anp.exp(-theta[1:] - 1)
        k = compute_rbf(z[:80], z[:80]) + anp.exp(theta[0] - 2) * np.eye(80)
        return anp.mean(
            (anp.dot(compute_rbf(z[80:], z[:80]), anp.linalg.solve(k, y[:80])) - y[80:]) ** 2
        )

    return loss


def build_shifted_problem(
    name: str, f: Function, low: float, high: float, dim: int, budget: int, rng: np.random.Generator
) -> Problem:
    """Translate the box by up to a quarter of its width, which moves its centre and its optimum."""
    params = [Param(low + s, high + s) for s in (high - low) * rng.uniform(-0.25, 0.25, dim)]
    return Problem(f"{name}-{dim}d", params, budget, f, autograd.value_and_grad(f))


def build_problems(instance: int) -> list[Problem]:
    """Three draws of each problem, since a start at the centre varies little by seed."""
    return [
        replace(problem, name=f"{problem.name}/{copy}")
        for copy in range(3)
        for problem in draw_problems(np.random.default_rng([instance, copy]))
    ]


def draw_problems(rng: np.random.Generator) -> list[Problem]:
    table = [
        ("rosenbrock", rosenbrock, -2, 2, 2, 40),
        ("rosenbrock", rosenbrock, -2, 2, 3, 50),
        ("rosenbrock", rosenbrock, -2, 2, 10, 100),
        ("rosenbrock", rosenbrock, -2, 2, 40, 200),
        ("ellipsoid", build_rotated_ellipsoid(20, rng), -3, 7, 20, 100),
        ("camel", camel, -3, 3, 2, 30),
        ("hartmann", hartmann, 0, 1, 6, 60),
        ("ackley", ackley, -10, 20, 5, 100),
        ("levy", levy, -10, 10, 8, 100),
        ("styblinski-tang", styblinski_tang, -5, 5, 6, 100),
        ("dixon-price", dixon_price, -10, 10, 5, 80),
        ("griewank", griewank, -20, 40, 4, 100),
        ("michalewicz", michalewicz, 0, np.pi, 5, 100),
        ("rastrigin", rastrigin, -3, 5, 3, 100),
        ("morse-cluster", morse_cluster, -1.5, 1.5, 21, 100),
        ("qaoa", build_qaoa_max_cut(rng), 0, np.pi, 6, 80),
        ("two-tone-fit", build_two_tone_fit(rng), 0.3, 2.5, 6, 100),
        ("gp-evidence", build_gp_likelihood(rng), -3, 4, 12, 60),
        ("ridge-wine", build_kernel_ridge_validation(datasets.load_wine, rng), -3, 3, 14, 60),
        (
            "ridge-cancer",
            build_kernel_ridge_validation(datasets.load_breast_cancer, rng),
            -3,
            3,
            31,
            100,
        ),
    ]
    return [build_shifted_problem(*row, rng) for row in table]
