"""Measures how often the recommendation's 95% interval covers the noise-free value.

python benchmarks/recommendation_interval.py --seeds 3
"""

import argparse
import itertools
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from common import tables
from numpy.typing import NDArray

import fobo

Function = Callable[[NDArray[np.float64]], float]

# Each is evaluated on [-2, 2]^d, shifted at random by up to 0.8 in each dimension.
FUNCTIONS: dict[str, Function] = {
    "sphere": lambda x: x @ x,
    "rosenbrock": lambda x: np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2) / 100,
    "cone": lambda x: 2 * np.abs(x).sum(),
    "well": lambda x: -5 * np.exp(-2 * np.mean(x**2)),
    "multimodal": lambda x: np.sum(np.sin(3 * x) + 0.3 * x**2),
    "two of d": lambda x: np.exp(x[0]) - x[0] + 2 * np.tanh(x[1] - x[0]) ** 2,
}
DIMENSIONS = (2, 5, 10)
NOISE_SDS = (0.1, 1.0)
TRIAL_COUNTS = (20, 50, 100, 200)


class Case(NamedTuple):
    function: str
    dimension: int
    noise_sd: float
    told_errors: bool
    trials: int
    true_value: float
    low: float
    high: float


def run_study(
    name: str, dimension: int, noise_sd: float, told_errors: bool, seed: int
) -> Iterator[Case]:
    """Yields the recommendation at each of TRIAL_COUNTS."""
    rng = np.random.default_rng(seed)
    shift = rng.uniform(-0.8, 0.8, dimension)
    study = fobo.Study([(-2, 2)] * dimension, seed=seed)
    for count in range(1, max(TRIAL_COUNTS) + 1):
        trial = study.ask()
        value = FUNCTIONS[name](trial.params - shift) + rng.normal(0, noise_sd)
        study.tell(trial, value, error=noise_sd if told_errors else None)
        if count in TRIAL_COUNTS:
            estimate = study.recommendation
            true_value = FUNCTIONS[name](estimate.params - shift)
            settings = name, dimension, noise_sd, told_errors, count
            yield Case(*settings, true_value, estimate.low, estimate.high)


def summarize(label: str, cases: list[Case]) -> list[object]:
    below = np.mean([case.true_value < case.low for case in cases])
    above = np.mean([case.true_value > case.high for case in cases])
    width = np.median([(case.high - case.low) / case.noise_sd for case in cases])
    return [label, len(cases), *(f"{x:.1%}" for x in (1 - below - above, below, above)), width]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3, help="studies per combination")
    parser.add_argument("--first-seed", type=int, default=100_000)
    arguments = parser.parse_args()
    grid = list(itertools.product(FUNCTIONS, DIMENSIONS, NOISE_SDS, (False, True)))
    cases = [
        case
        for seed, settings in enumerate(grid * arguments.seeds, arguments.first_seed)
        for case in run_study(*settings, seed)
    ]
    rows = [summarize("all", cases)]
    for field in Case._fields[:5]:
        for level in dict.fromkeys(getattr(case, field) for case in cases):
            group = [case for case in cases if getattr(case, field) == level]
            rows.append(summarize(f"{field} = {level}", group))
    header = ["Group", "Intervals", "Covered", "Truth below", "Truth above", "Width / noise sd"]
    tables.print_table(header, rows)


if __name__ == "__main__":
    main()
