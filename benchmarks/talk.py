"""The experiments of Ahmed, Shahriari and Schmidt (2016), with `auto` beside their methods.

python benchmarks/talk.py                 # prints the tables of docs/talk.md and draws its plots
python benchmarks/talk.py rosenbrock --seeds 5 --output-directory /tmp/plots
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from common import plots, tables
from common.arguments import add_process_count, create_parser
from common.processes import parallel_map
from scipy.optimize import rosen, rosen_der
from suites import rough

import fobo

METHODS = {  # each with its color and its options
    "random": ("0.55", {"method": "random"}),
    "bo": ("C0", {"method": "bo"}),
    "hbo": ("C9", {"method": "hbo"}),
    "bo, full gradient": ("C2", {"method": "bo", "jac": True}),
    "bo, along gradient": ("C1", {"method": "bo", "jac": True, "derivatives": "along-gradient"}),
    "bo, random direction": (
        "C4",
        {"method": "bo", "jac": True, "derivatives": "random-direction"},
    ),
    "auto": ("C3", {}),
    "auto, full gradient": ("black", {"jac": True}),
}
Problem = tuple[Callable, Callable | None, np.ndarray]  # a function, its gradient and its box


def record_best_values(
    build_problem: Callable[[int], Problem], method: str, budget: int, args
) -> np.ndarray:
    """The best value after each trial, with a row for each seed."""

    def run_seed(seed: int) -> np.ndarray:
        function, gradient, box = build_problem(seed)
        options = METHODS[method][1] | {"budget": budget, "seed": seed, "progress": False}
        options["jac"] = options.get("jac") and gradient
        trials = fobo.minimize(function, box, **options).study.trials
        return np.minimum.accumulate([trial.value for trial in trials])

    return np.array(
        list(parallel_map(run_seed, [(seed,) for seed in range(args.seeds)], args.processes))
    )


def run_student(args: argparse.Namespace) -> None:
    """A kernel smoother over heavy-tailed values in 10 dimensions, drawn anew for each seed."""

    def build_problem(seed: int) -> Problem:
        function = rough.build_smoothed_t(
            dim=10, bandwidth=0.1, rng=np.random.default_rng([seed, 7])
        )
        return function, None, np.tile([0.0, 1.0], (10, 1))

    figure, (panel,) = plots.create_panels(1, 1)
    rows = []
    for method in "random", "bo", "hbo", "auto":
        best = record_best_values(build_problem, method, 200, args)
        plots.draw_quartiles(panel, best, method, METHODS[method][0])
        low, high = np.quantile(best[:, -1], [0.25, 0.75])
        rows.append(
            [method, *np.median(best[:, [49, 99, 199]], axis=0), f"{low:.1f} to {high:.1f}"]
        )
    panel.set(title="Smoothed Student-t, 10-D", xlabel="trials", ylabel="best value")
    plots.save_figure(figure, args.output_directory / "talk-student.png")
    tables.print_table(
        ["method", "50 trials", "100 trials", "200 trials", "quartiles at 200"], rows
    )


def run_rosenbrock(args: argparse.Namespace) -> None:
    """Rosenbrock's function on [-20, 20], and on that box shifted to move its centre."""

    def build_problem(dim: int, max_shift: float) -> Callable[[int], Problem]:
        shifts = np.random.default_rng(0).uniform(-max_shift, max_shift, (args.seeds, dim, 1))
        return lambda seed: (rosen, rosen_der, shifts[seed] + [-20, 20])

    figure, panels = plots.create_panels(1, 3)
    gaps: dict[str, list[float]] = {}
    for dim, panel in zip((2, 3, 4), panels, strict=True):
        for method in (method for method in METHODS if method != "hbo"):
            best = record_best_values(build_problem(dim, 0), method, 50, args)
            plots.draw_quartiles(panel, np.maximum(best, 1e-8), method, METHODS[method][0])
            gaps.setdefault(method, []).append(np.median(best[:, -1]))
        for method in "auto", "auto, full gradient":
            best = record_best_values(build_problem(dim, 10), method, 50, args)
            gaps.setdefault(f"{method}, shifted box", []).append(np.median(best[:, -1]))
        panel.set(title=f"Rosenbrock, {dim}-D", xlabel="trials", ylabel="gap", yscale="log")
    plots.save_figure(figure, args.output_directory / "talk-rosenbrock.png")
    tables.print_table(
        ["gap after 50 trials", "2-D", "3-D", "4-D"], [[k, *v] for k, v in gaps.items()]
    )


def build_weierstrass(smoothness: float, dim: int) -> Callable[[int], Problem]:
    """A sum of sinusoids of amplitude frequency^-ν with a common minimum. It has ν derivatives."""

    def build_problem(seed: int) -> Problem:
        rng, frequencies = np.random.default_rng(seed), np.geomspace(2, 2e9, 180)
        minimizer, wave_vectors = (
            rng.uniform(0.1, 0.9, dim),
            rng.normal(size=(len(frequencies), dim)),
        )
        wave_vectors *= (frequencies / np.linalg.norm(wave_vectors, axis=1))[:, None]
        amplitudes = frequencies**-smoothness
        return (
            lambda x: 2 * amplitudes @ np.sin(wave_vectors @ (x - minimizer) / 2) ** 2,
            lambda x: amplitudes * np.sin(wave_vectors @ (x - minimizer)) @ wave_vectors,
            np.tile([0.0, 1.0], (dim, 1)),
        )

    return build_problem


def run_rates(args: argparse.Namespace) -> None:
    """The error against the trials at a known smoothness, and the exponent that fits it."""
    dim, smoothnesses = 3, (0.5, 1.5, 2.5)
    trial_counts = np.geomspace(10, 100, 12).round().astype(int)  # the trial counts of the fit
    figure, panels = plots.create_panels(1, 3)
    cells: dict[str, list[str]] = {}
    for smoothness, panel in zip(smoothnesses, panels, strict=True):
        medians = {}
        for method in "random", "bo", "bo, full gradient", "auto", "auto, full gradient":
            best = record_best_values(
                build_weierstrass(smoothness, dim), method, trial_counts[-1], args
            )
            plots.draw_quartiles(panel, best, method, METHODS[method][0])
            medians[method] = np.median(best, axis=0)[trial_counts - 1]
            exponent = np.polyfit(np.log(trial_counts), np.log(medians[method]), 1)[0]
            cells.setdefault(method, []).append(f"{exponent:.2f} ({medians[method][-1]:.2g})")
        for label, power, line_style in ("n^(-1/d)", 1, ":"), ("n^(-ν/d)", smoothness, "--"):
            line = medians["random"][0] * (trial_counts / trial_counts[0]) ** (-power / dim)
            panel.plot(trial_counts, line, line_style, color="0.2", linewidth=1, label=label)
            cells.setdefault(label, []).append(f"{-power / dim:.2f}")
        panel.set(title=f"ν = {smoothness}", xlabel="trials", ylabel="error")
        panel.set(xscale="log", yscale="log")
    plots.save_figure(figure, args.output_directory / "talk-rates.png")
    header = ["exponent (error at 100 trials)", *(f"ν = {nu}" for nu in smoothnesses)]
    tables.print_table(header, [[label, *row] for label, row in cells.items()])


def main() -> None:
    experiments = {"student": run_student, "rosenbrock": run_rosenbrock, "rates": run_rates}
    parser = create_parser(__doc__)
    parser.add_argument("names", nargs="*", default=list(experiments), help=", ".join(experiments))
    parser.add_argument("--seeds", type=int, default=21)
    parser.add_argument(
        "--output-directory", type=Path, default=plots.IMAGE_DIRECTORY, help="for the plots"
    )
    add_process_count(parser)
    args = parser.parse_args()
    warnings.filterwarnings("ignore", "the gradients contradict")  # as they do where ν < 1
    for name in args.names:
        experiments[name](args)


if __name__ == "__main__":
    main()
