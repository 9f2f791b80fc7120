"""Learning curves of real training runs over full grids, with their noise and divergences.

Each file in data/curves holds `curves`, indexed by the level of each parameter and then by the
step, and `meta`, which describes the task and credits its data. An `instance` above 1 reverses the
levels of random parameters.
"""

import json
from pathlib import Path

import numpy as np
from common.curve_problem import CurveProblem
from common.problem import Param, Vector

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "curves"


def load_table(path: Path, instance: int) -> CurveProblem:
    with np.load(path) as table:
        curves, axes = table["curves"], json.loads(str(table["meta"]))["axes"]
    if instance > 1:
        is_reversed = np.random.default_rng(instance).random(len(axes)) < 0.5
        curves = np.flip(curves, tuple(np.flatnonzero(is_reversed)))

    def get_curve(x: Vector) -> Vector:
        return curves[tuple(x.astype(int))].astype(float)

    params = [Param(0, len(a["levels"]) - 1, "int" if a["ordered"] else "choice") for a in axes]
    return CurveProblem(path.stem, params, curves.shape[-1], get_curve)


def build_problems(instance: int, directory: Path = DATA_DIRECTORY) -> list[CurveProblem]:
    return [load_table(path, instance) for path in sorted(directory.glob("*.npz"))]
