"""Scores a solver's traces against a peer's, and prints the speed-ups."""

from collections.abc import Mapping, Sequence
from typing import Any

from common import tables, traces
from common.design_problem import DesignProblem
from common.multi_output_problem import MultiOutputProblem

Speedups = dict[str, float]  # problem name -> speed-up
Scores = dict[tuple[str, str], Speedups]  # (row label, peer) -> speed-ups


def clip_runs(runs: list[traces.Run], worst_value: float) -> list[traces.Run]:
    """Assigns `worst_value` to each run until its first better feasible trial."""
    return [[(1, worst_value), *((n, min(y, worst_value)) for n, y in run)] for run in runs]


def compute_speedups(
    problems: Sequence[Any], ours: traces.Traces, peers: Mapping[str, traces.Traces]
) -> dict[str, Speedups]:
    """The speed-ups over each peer, on the problems that both solvers have run.

    Except for design problems, `peers` must include "random", which sets the tie tolerance.
    """
    speedups: dict[str, Speedups] = {peer: {} for peer in peers}
    for problem in problems:
        our_runs = ours.get(problem.name)
        peer_runs = {k: runs for k, peer in peers.items() if (runs := peer.get(problem.name))}
        if not our_runs or not peer_runs:
            continue
        if isinstance(problem, MultiOutputProblem):
            worst_value = max(y for runs in peer_runs.values() for run in runs for _, y in run)
            our_runs = clip_runs(our_runs, worst_value)
            peer_runs = {peer: clip_runs(runs, worst_value) for peer, runs in peer_runs.items()}
        our_curve = traces.compute_median_curve(our_runs, problem.budget)
        curves = {k: traces.compute_median_curve(v, problem.budget) for k, v in peer_runs.items()}
        for peer, curve in curves.items():
            speedups[peer][problem.name] = (
                traces.compute_target_speedup(our_curve, curve)
                if isinstance(problem, DesignProblem)
                else traces.compute_speedup(our_curve, curve, curves["random"])
            )
    return {peer: ratios for peer, ratios in speedups.items() if ratios}


def print_speedups(scores: Scores, *, per_problem: bool) -> None:
    """Prints a row for each label and peer, and with `per_problem` one for each problem."""
    if per_problem:
        for label in dict.fromkeys(label for label, _ in scores):
            columns = {peer: ratios for (key, peer), ratios in scores.items() if key == label}
            names = dict.fromkeys(name for ratios in columns.values() for name in ratios)
            rows = [[name, *(ratios.get(name) for ratios in columns.values())] for name in names]
            tables.print_table([label, *columns], rows)
    rows = []
    for (label, peer), ratios in scores.items():
        worst = min(ratios, key=ratios.__getitem__)
        win_count = f"{sum(ratio >= 1 for ratio in ratios.values())} of {len(ratios)}"
        mean = traces.compute_geometric_mean(list(ratios.values()))
        rows.append([label, peer, f"{mean:.2f}", win_count, f"{ratios[worst]:.2f} on {worst}"])
    tables.print_table(["suite", "against", "speed-up", "at least 1 on", "worst"], rows)
