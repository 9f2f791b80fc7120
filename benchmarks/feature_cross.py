"""Scores `auto` on each feature of a problem and on each pair, to expose weak combinations.

python benchmarks/feature_cross.py --instance 2
python benchmarks/feature_cross.py --features noise discrete --seeds 11 --each

The speed-up over random search saturates at 8, so each row also gives `digits`: log10 of random
search's final gap to the optimum over fobo's, averaged over the functions. A pair is expected to
reach the digits of its weaker feature, or less if both features cost digits: then the two losses
multiply. A pair is flagged if it reaches under half of that, or under 0.8 of its weaker feature's
speed-up. Any row is flagged if random search wins. Confirm a flag with more seeds.
"""

import argparse
import itertools
from dataclasses import dataclass

import numpy as np
from common import tables, traces
from common.arguments import add_process_count, create_parser
from common.multi_output_problem import MultiOutputRecorder
from common.runs import record_traces
from common.scores import clip_runs, compute_speedups
from solvers.multi_output import SOLVERS
from suites import crossed

import fobo

RANDOM_SEED_COUNT = 15
MIN_GAP = 1e-6  # a smaller gap counts as solved
MAX_GAP = 10.0  # the gap of a run without a feasible trial
MIN_DIGITS_FRACTION = 0.5
MIN_SPEEDUP_FRACTION = 0.8


@dataclass(frozen=True)
class Score:
    speedup: float
    digits: list[float]  # one entry per function

    @property
    def mean_digits(self) -> float:
        return float(np.mean(self.digits))


def run_random(run: MultiOutputRecorder, seed: int) -> None:
    """Samples with NumPy, since Optuna's random sampler would take longer than fobo here."""
    rng, columns = np.random.default_rng(seed), {}
    for name, param in run.problem.space.items():
        if isinstance(param, fobo.Choice):
            columns[name] = rng.choice(param.options, run.remaining)
        elif isinstance(param, fobo.Int):
            columns[name] = rng.integers(param.low, param.high, run.remaining, endpoint=True)
        else:
            columns[name] = rng.uniform(param.low, param.high, run.remaining)
    for row in zip(*columns.values(), strict=True):
        run.evaluate(dict(zip(columns, row, strict=True)))


def score_features(features: tuple[str, ...], args: argparse.Namespace) -> Score:
    problems = [crossed.build_problem(f, features, args.instance) for f in crossed.FUNCTIONS]
    solver = SOLVERS["fobo-gradients" if "gradients" in features else "fobo"]
    ours = record_traces(problems, solver, args.seeds, args.processes)
    random = record_traces(problems, run_random, RANDOM_SEED_COUNT, args.processes)
    digits = []
    for problem in problems:
        optimum = crossed.get_optimal_value(problem)
        our_gap, random_gap = (
            np.median([run[-1][1] for run in clip_runs(runs, optimum + MAX_GAP)]) - optimum
            for runs in (ours[problem.name], random[problem.name])
        )
        digits.append(float(np.log10(random_gap / max(our_gap, MIN_GAP))))
    speedups = compute_speedups(problems, ours, {"random": random})["random"]
    return Score(traces.compute_geometric_mean(list(speedups.values())), digits)


def compute_expected_digits(first: float, second: float, baseline: float) -> float:
    return min(first, second, first * second / baseline)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--features", nargs="+", choices=crossed.FEATURES, default=crossed.FEATURES)
    parser.add_argument("--instance", type=int, default=1)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--each", action="store_true", help="print the digits of each function")
    add_process_count(parser)
    args = parser.parse_args()

    subsets = (s for size in range(3) for s in itertools.combinations(args.features, size))
    scores = {features: score_features(features, args) for features in subsets}
    rows = []
    for features, score in scores.items():
        is_weak, singles, expected = score.speedup < 1, None, None
        if len(features) == 2:
            first, second = (scores[(feature,)].mean_digits for feature in features)
            expected = compute_expected_digits(first, second, scores[()].mean_digits)
            is_weak |= score.mean_digits < MIN_DIGITS_FRACTION * expected
            weaker_speedup = min(scores[(feature,)].speedup for feature in features)
            is_weak |= score.speedup < MIN_SPEEDUP_FRACTION * weaker_speedup
            singles = f"{first:.2f}, {second:.2f}"
        row = [" + ".join(features) or "none", score.speedup, score.mean_digits, singles, expected]
        rows.append([*row, "WEAK" if is_weak else None, *(score.digits if args.each else [])])
    header = ["features", "speed-up over random", "digits", "of each feature", "expected", "flag"]
    tables.print_table(header + [f.__name__ for f in crossed.FUNCTIONS if args.each], rows)


if __name__ == "__main__":
    main()
