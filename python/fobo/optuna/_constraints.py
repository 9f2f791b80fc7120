"""Reads a trial's constraints in Optuna 4 and 5."""

from optuna.trial import FrozenTrial


def get_constraints(trial: FrozenTrial) -> dict[str, float]:
    """Returns the constraint values by key. Those of `constraints_func` are "0", "1" and so on."""
    if hasattr(trial, "constraints"):
        return trial.constraints
    # Optuna 4 has only `constraints_func`.
    return {str(i): x for i, x in enumerate(trial.system_attrs.get("constraints") or ())}


def is_feasible(trial: FrozenTrial) -> bool:
    """Whether every reported constraint holds, which is Optuna's definition."""
    return all(value <= 0 for value in get_constraints(trial).values())
