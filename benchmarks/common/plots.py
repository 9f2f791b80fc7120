"""Draws the figures of the manual, in one style."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from common import traces

IMAGE_DIRECTORY = Path(__file__).resolve().parents[2] / "docs" / "img"


def create_panels(row_count: int, column_count: int) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(max(3.6 * column_count, 6), 3.5 * row_count), layout="constrained")
    axes = list(figure.subplots(row_count, column_count, squeeze=False).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="0.92")
    return figure, axes


def draw_quartiles(panel: Axes, curves: np.ndarray, label: str, color: str) -> None:
    """The median and the quartiles of one curve per seed."""
    low, median, high = np.quantile(curves, [0.25, 0.5, 0.75], axis=0)
    trials = np.arange(1, len(median) + 1)
    panel.plot(trials, median, color=color, label=label)
    panel.fill_between(trials, low, high, color=color, alpha=0.12, linewidth=0)


def draw_relative_gaps(
    panel: Axes, problems: list[Any], recorded: dict[str, traces.Traces], colors: dict[str, str]
) -> None:
    """Each solver's median gap to the best value of any run, as a geometric mean over problems.

    Solvers that lack a problem are omitted. `colors` gains an entry for each new solver.
    """
    recorded = {k: runs for k, runs in recorded.items() if all(p.name in runs for p in problems)}
    fractions = np.linspace(0.05, 1, 96)
    log_gaps: dict[str, list[np.ndarray]] = {solver: [] for solver in recorded}
    for problem in problems:
        runs = {solver: recorded[solver][problem.name] for solver in recorded}
        best = min(run[-1][1] for solver_runs in runs.values() for run in solver_runs if run)
        gaps = {k: traces.compute_median_curve(runs[k], problem.budget) - best for k in runs}
        indices = np.ceil(fractions * problem.budget).astype(int) - 1
        scale = gaps["random"][problem.budget // 4] or 1.0
        for solver, gap in gaps.items():
            relative_gap = np.maximum(gap[indices] / scale, min(traces.TOLERANCES))
            log_gaps[solver].append(np.log(relative_gap))
    for solver, rows in log_gaps.items():
        color = colors.setdefault(solver, f"C{len(colors) - 2}")
        width = 2.4 if color == "black" else 1.2
        panel.plot(fractions, np.exp(np.mean(rows, axis=0)), color=color, lw=width, label=solver)
    panel.set(yscale="log", xlabel="fraction of the budget", ylabel="relative gap")


def save_figure(figure: Figure, path: Path) -> None:
    """Adds one legend for all panels, and writes a PNG with a palette, which keeps it small."""
    lines = {line.get_label(): line for panel in figure.axes for line in panel.get_lines()}
    figure.legend(lines.values(), lines, loc="outside right center", frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path, dpi=100)
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.FASTOCTREE).save(
        path, optimize=True
    )
