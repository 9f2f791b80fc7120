"""The best strictly feasible value of Gramacy's toy problem on the unit square, after 40 trials."""

import numpy as np
from common.arguments import create_parser
from common.problem import Vector
from suites.classic_constrained import gramacy

import fobo


def evaluate(x: Vector) -> fobo.Outcome:
    value, *constraints = gramacy(x)
    return fobo.Outcome(value, constraints=constraints)


def main() -> None:
    parser = create_parser(__doc__)
    parser.add_argument("--seeds", type=int, default=11)
    args = parser.parse_args()
    results = [
        fobo.minimize(evaluate, [(0, 1)] * 2, budget=40, seed=seed, progress=False)
        for seed in range(args.seeds)
    ]
    best_values = np.array([result.fun if result.study.best else np.inf for result in results])
    print(
        f"median {np.median(best_values):.5f} (optimum 0.5998), "
        f"under 0.601 with {np.sum(best_values < 0.601)} of {args.seeds} seeds"
    )


if __name__ == "__main__":
    main()
