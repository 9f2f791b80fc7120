"""Lipschitz functions that mislead a smooth model, on the unit cube. Values only."""

from collections.abc import Callable

import numpy as np
from common.problem import Problem, Vector, build_box
from scipy.ndimage import map_coordinates
from scipy.special import softmax

Function = Callable[[Vector], float]


def build_smoothed_t(dim: int, bandwidth: float, rng: np.random.Generator) -> Function:
    """A Nadaraya-Watson smoother over heavy-tailed values at scattered sites."""
    sites, heights = rng.uniform(size=(2000, dim)), rng.standard_t(2, 2000)
    return lambda x: softmax(-((sites - x) ** 2).sum(axis=1) / (2 * bandwidth**2)) @ heights


def build_lattice_noise(dim: int, cells: int, rng: np.random.Generator) -> Function:
    """Independent values on a fine lattice, joined linearly: no model can predict them."""
    heights = rng.normal(size=(cells + 1,) * dim)
    return lambda x: map_coordinates(heights, cells * x[:, None], order=1, mode="nearest")[0]


def build_wells(dim: int, radius: float, count: int, rng: np.random.Generator) -> Function:
    """Cones of different depths, in an otherwise constant function."""
    centres, depths = rng.uniform(0.15, 0.85, (count, dim)), rng.uniform(0.3, 1, count)
    return lambda x: min(0.0, (depths * (np.linalg.norm(centres - x, axis=1) / radius - 1)).min())


def build_decoy(dim: int, radius: float, rng: np.random.Generator) -> Function:
    """A convex quadratic leads away from a deeper well that fills about 3% of the cube."""
    well = 0.5 + (0.5 - radius) * rng.choice([-1, 1], dim)
    local_minimum = np.where(well > 0.5, 0.2, 0.8)
    return lambda x: min(
        ((x - local_minimum) ** 2).mean(), -1 + (np.linalg.norm(x - well) / radius) ** 4
    )


def build_fractal(dim: int, rng: np.random.Generator) -> Function:
    """Random sinusoids whose amplitude decays as frequency^-0.2."""
    frequencies = np.geomspace(5, 400, 60)
    waves = frequencies[:, None] * rng.normal(size=(60, dim))
    phases = rng.uniform(0, 2 * np.pi, 60)
    return lambda x: frequencies**-0.2 @ np.cos(waves @ x + phases)


def build_spikes(dim: int, rng: np.random.Generator) -> Function:
    """A convex quadratic with scattered values up to a million times larger."""
    centre, noise = rng.uniform(0.2, 0.8, dim), build_lattice_noise(dim, 12, rng)
    return lambda x: ((x - centre) ** 2).sum() + 1e6 * max(0.0, noise(x) - 0.2)


def build_problems(instance: int) -> list[Problem]:
    rng = np.random.default_rng(instance)
    table = [
        ("smoothed-t", 10, build_smoothed_t(10, 0.1, rng)),
        ("smoothed-t", 4, build_smoothed_t(4, 0.03, rng)),
        ("lattice-noise", 2, build_lattice_noise(2, 200, rng)),
        ("lattice-noise", 4, build_lattice_noise(4, 30, rng)),
        ("wells", 2, build_wells(2, 0.05, 5, rng)),
        ("wells", 5, build_wells(5, 0.25, 6, rng)),
        ("decoy", 2, build_decoy(2, 0.1, rng)),
        ("decoy", 4, build_decoy(4, 0.28, rng)),
        ("fractal", 6, build_fractal(6, rng)),
        ("spikes", 4, build_spikes(4, rng)),
    ]
    return [Problem(f"{name}-{dim}d", build_box(0, 1, dim), 100, f) for name, dim, f in table]
