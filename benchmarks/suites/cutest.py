"""CUTEst problems from S2MPJ (Gratton and Toint, 2024), as `optiprofiler` ships them.

Each starts from its published point. Its box, in data/cutest, holds that point and a local minimum
with random margins, within the published bounds. `best_value` is the best of several local runs.
"""

import contextlib
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from common.design_problem import DesignProblem, Evaluation
from common.problem import Vector
from optiprofiler.problem_libs.s2mpj.s2mpj_tools import _import_native_problem

DATA_DIRECTORY = Path(__file__).parents[1] / "data" / "cutest"
INFINITY = 1e20


def load_native(name: str) -> Any:
    with contextlib.redirect_stdout(io.StringIO()):
        return getattr(_import_native_problem(name), name)()


def to_dense(matrix: Any) -> Vector:
    return np.asarray(matrix.toarray() if hasattr(matrix, "toarray") else matrix, dtype=float)


def list_constraints(native: Any) -> list[tuple[int, float, float, bool]]:
    """The index, sign, bound and equality flag of each one-sided constraint."""
    rows = []
    for index in range(getattr(native, "m", 0)):
        low, high = native.clower[index].item(), native.cupper[index].item()
        if high < INFINITY:
            rows.append((index, 1.0, high, low == high))
        if -INFINITY < low < high:
            rows.append((index, -1.0, low, False))
    return rows


def build_evaluator(
    native: Any, is_least_squares: bool, constraint_scales: Vector | float
) -> Callable[[Vector], Evaluation]:
    """S2MPJ states the residuals of a least-squares problem as equality constraints."""
    rows = list_constraints(native)
    indices, signs, offsets = (np.array([row[k] for row in rows]) for k in range(3))
    factors = signs / constraint_scales
    empty = np.empty(0), np.empty((0, native.n))

    def evaluate(x: Vector) -> Evaluation:
        column, (values, jacobian) = x.reshape(-1, 1), empty
        with np.errstate(all="ignore"):
            if rows:
                raw_values, raw_jacobian = map(to_dense, native.cJx(column))
                values = factors * (raw_values.ravel()[indices] - offsets)
                jacobian = factors[:, None] * raw_jacobian[indices]
            if is_least_squares:
                gradient = 2 * values @ jacobian
                return Evaluation(float(values @ values), gradient, *empty, values, jacobian)
            value, gradient = map(to_dense, native.fgx(column))
        return Evaluation(value.item(), gradient.ravel(), values, jacobian, *empty)

    return evaluate


def build_problem(name: str, is_least_squares: bool, entry: dict[str, Any]) -> DesignProblem:
    native = load_native(name)
    rows = [] if is_least_squares else list_constraints(native)
    low, high = np.array(entry["low"]), np.array(entry["high"])
    scales = np.array(entry["constraint_scales"]) if rows else 1.0
    return DesignProblem(
        name=name,
        low=low,
        high=high,
        x0=np.clip(native.x0.ravel(), low, high),
        is_equality=np.array([row[3] for row in rows], dtype=bool),
        evaluate=build_evaluator(native, is_least_squares, scales),
        best_value=entry["best_value"],
        value_scale=entry["value_scale"],
        budget=min(40 + 10 * len(low), 200),
    )


def load_problems(kind: str, directory: Path = DATA_DIRECTORY) -> list[DesignProblem]:
    entries = json.loads((directory / f"{kind}.json").read_text())
    return [build_problem(name, kind == "least_squares", entry) for name, entry in entries.items()]
