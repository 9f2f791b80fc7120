"""Runs a solver on benchmark suites, and scores its evaluation counts against recorded peers.

python benchmarks/efficiency.py run gradient bbob --seeds 3         # record and score fobo
python benchmarks/efficiency.py run calibration --solver fobo-residuals --each
python benchmarks/efficiency.py compare gradient --baseline /tmp/old  # rescore the saved runs
python benchmarks/efficiency.py record engineering --solver ipopt --seeds 3   # add to peers/
"""

import argparse
import importlib
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from common import tables, traces
from common.arguments import add_process_count, create_parser
from common.design_problem import DesignProblem
from common.runs import record_traces
from common.scores import Scores, compute_speedups, print_speedups
from solvers import get_solvers

LOSS_THRESHOLD = 0.75  # one problem's speed-up is too noisy for a smaller loss to be significant


@dataclass(frozen=True)
class SuiteConfig:
    """`cheap_peers` are run, with these seed counts, on an instance that has no recorded peers."""

    seed_count: int
    cheap_peers: dict[str, int] = field(default_factory=dict)


SUITES = {
    "gradient": SuiteConfig(5, {"random": 21, "lbfgsb": 11, "slsqp": 11}),
    "noisy": SuiteConfig(7, {"random": 21, "lbfgsb": 11, "slsqp": 11}),
    "bounded": SuiteConfig(7),
    "bbob": SuiteConfig(11, {"random": 41, "cobyqa": 3, "cma": 5}),
    "rough": SuiteConfig(101, {"random": 301}),
    "tuning": SuiteConfig(41, {"random": 21, "optuna-tpe": 11}),
    "tables": SuiteConfig(41, {"random": 41, "optuna-tpe": 15}),
    "yahpo": SuiteConfig(11, {"random": 41}),
    "classic_constrained": SuiteConfig(21),
    "pareto": SuiteConfig(21),
    "selection": SuiteConfig(11, {"random": 21}),
    "unconstrained": SuiteConfig(1),
    "constrained": SuiteConfig(1),
    "least_squares": SuiteConfig(1),
    "engineering": SuiteConfig(5, {"slsqp": 5, "slsqp-scaled": 5}),
    "calibration": SuiteConfig(5, {"trf": 7}),
    "clusters": SuiteConfig(11, {"basinhopping": 21}),
    "curves": SuiteConfig(11, {"random": 41, "one-epoch": 11}),
    "lcbench": SuiteConfig(5, {"random": 41, "one-epoch": 7}),
}


@dataclass(frozen=True)
class Comparison:
    suite: str
    problems: list[Any]
    ours: traces.Traces
    peers: dict[str, traces.Traces]


def load_problems(suite: str, args: argparse.Namespace) -> list[Any]:
    try:
        problems = importlib.import_module(f"suites.{suite}").build_problems(args.instance)
    except FileNotFoundError as error:
        sys.exit(f"{suite}: {error}")
    if not (problems := [problem for problem in problems if args.only in problem.name]):
        sys.exit(f"{suite}: no problem name contains {args.only!r}")
    if args.solver not in (solvers := get_solvers(problems[0])):
        sys.exit(f"{suite}: --solver must be one of {', '.join(solvers)}, got {args.solver!r}")
    return problems


def get_trace_path(root: Path, suite: str, instance: int, solver: str) -> Path:
    return root / f"{suite}-{instance}" / f"{solver}{traces.SUFFIX}"


def load_peers(
    suite: str, problems: list[Any], args: argparse.Namespace
) -> dict[str, traces.Traces]:
    """The recorded peers, or else the cheap ones, which are cached in the output directory."""
    if not (peers := traces.load_directory(traces.PEER_DIRECTORY / f"{suite}-{args.instance}")):
        for peer, seed_count in SUITES[suite].cheap_peers.items():
            path = get_trace_path(args.output_directory / "peers", suite, args.instance, peer)
            solver = get_solvers(problems[0])[peer]
            peers[peer] = record_traces(problems, solver, seed_count, args.processes, path)
    if not peers:
        sys.exit(f"{suite} has no peers for --instance {args.instance}")
    if args.baseline:
        directory = args.baseline / f"{suite}-{args.instance}"
        if not (baselines := traces.load_directory(directory)):
            sys.exit(f"--baseline has no runs in {directory}")
        peers |= {f"baseline {solver}": runs for solver, runs in baselines.items()}
    return peers


def compute_scores(comparison: Comparison) -> Scores:
    subsets = {comparison.suite: comparison.problems}
    if held_out := [p for p in comparison.problems if getattr(p, "is_held_out", False)]:
        subsets[f"{comparison.suite}, held out"] = held_out
    return {
        (label, peer): speedups
        for label, problems in subsets.items()
        for peer, speedups in compute_speedups(problems, comparison.ours, comparison.peers).items()
    }


def print_losses(scores: Scores) -> None:
    rows = []
    for (label, peer), ratios in scores.items():
        losses = sorted((ratio, name) for name, ratio in ratios.items() if ratio < LOSS_THRESHOLD)
        if losses:
            rows.append([label, peer, ", ".join(f"{name} ({ratio:.2f})" for ratio, name in losses)])
    tables.print_table(["suite", "against", f"speed-up under {LOSS_THRESHOLD}"], rows)


def print_solved_counts(comparison: Comparison, solver: str) -> None:
    """Prints how many design problems each solver solves to a gap of 1e-6, averaged over seeds."""
    rows = []
    for name, recorded in (comparison.peers | {solver: comparison.ours}).items():
        problem_runs = [recorded[p.name] for p in comparison.problems if p.name in recorded]
        if flags := [[run[-1][1] == 0 for run in runs] for runs in problem_runs]:
            problem_count = f"{sum(map(np.mean, flags)):.1f} of {len(flags)}"
            run_count = f"{sum(map(sum, flags))} of {sum(map(len, flags))}"
            rows.append([name, problem_count, run_count])
    tables.print_table([comparison.suite, "problems solved to 1e-6", "runs solved"], rows)


def plot_comparisons(comparisons: list[Comparison], solver: str, path: Path) -> None:
    from common import plots  # only this needs matplotlib

    column_count = min(len(comparisons), 3)
    figure, panels = plots.create_panels(-(-len(comparisons) // column_count), column_count)
    colors = {solver: "black", "random": "0.7"}
    for comparison, panel in zip(comparisons, panels, strict=False):
        panel.set_title(comparison.suite)
        recorded = comparison.peers | {solver: comparison.ours}
        plots.draw_relative_gaps(panel, comparison.problems, recorded, colors)
    plots.save_figure(figure, path)


def parse_arguments() -> argparse.Namespace:
    parser = create_parser(__doc__)
    parser.add_argument("action", choices=["run", "compare", "record"])
    parser.add_argument("suites", nargs="+", choices=SUITES, metavar="SUITE", help="%(choices)s")
    parser.add_argument("--solver", default="fobo", help="a name in solvers/ (default: fobo)")
    parser.add_argument("--seeds", type=int, help="runs per problem (default: set by the suite)")
    parser.add_argument("--instance", type=int, default=1, help="other optima and data sets")
    parser.add_argument("--only", default="", help="problems whose name contains this")
    parser.add_argument("--each", action="store_true", help="print a row for every problem")
    parser.add_argument("--losses", action="store_true", help="list the problems that are lost")
    parser.add_argument("--plot", type=Path, metavar="PNG", help="plot the gap over the budget")
    parser.add_argument("--resume", action="store_true", help="keep the runs saved earlier")
    parser.add_argument(
        "--baseline", type=Path, help="an earlier output directory to score against"
    )
    parser.add_argument(
        "--output-directory",
        type=Path,
        default=Path(tempfile.gettempdir()) / "fobo-benchmarks",
        help="where `run` saves its runs (default: %(default)s)",
    )
    add_process_count(parser)
    return parser.parse_intermixed_args()


def main() -> None:
    args = parse_arguments()
    root = traces.PEER_DIRECTORY if args.action == "record" else args.output_directory
    comparisons = []
    for suite, problems in {suite: load_problems(suite, args) for suite in args.suites}.items():
        path = get_trace_path(root, suite, args.instance, args.solver)
        # Before any run, so that --baseline may be the output directory itself.
        peers = {} if args.action == "record" else load_peers(suite, problems, args)
        if args.plot and "random" not in peers:
            sys.exit(f"--plot needs runs of random search, which {suite} lacks")
        if args.action == "run" and not args.resume:
            path.unlink(missing_ok=True)
        if args.action != "compare":
            solver = get_solvers(problems[0])[args.solver]
            seed_count = args.seeds or SUITES[suite].seed_count
            record_traces(problems, solver, seed_count, args.processes, path)
        if not (ours := traces.load_traces(path)):
            sys.exit(f"{path} has no runs: use `run` first")
        comparisons.append(Comparison(suite, problems, ours, peers))
    if args.action == "record":
        return

    scores = {key: row for c in comparisons for key, row in compute_scores(c).items()}
    print_speedups(scores, per_problem=args.each)
    if args.losses:
        print_losses(scores)
    for comparison in comparisons:
        if isinstance(comparison.problems[0], DesignProblem):
            print_solved_counts(comparison, args.solver)
    if args.plot:
        plot_comparisons(comparisons, args.solver, args.plot)


if __name__ == "__main__":
    main()
