"""Carries gradients in a trial's user attributes, where every Optuna storage keeps them."""

import operator
from collections.abc import Mapping
from typing import Any

from optuna.trial import BaseTrial, FrozenTrial

from fobo._numbers import to_number, to_numbers


def set_gradient(
    trial: BaseTrial, gradient: Any, *, objective: int = 0, constraint: str | int | None = None
) -> None:
    """Tells `FoboSampler` a gradient at this trial.

    Args:
        gradient: A dict by name, or an array in the order in which the parameters were suggested.
        objective: Which objective it belongs to.
        constraint: The key of the constraint that it belongs to instead, as in
            `trial.set_constraint`, or its index in the result of `constraints_func`.
    """
    params = trial.params
    if not isinstance(gradient, Mapping):
        entries = to_numbers(gradient, "the gradient")
        if len(entries) != len(params):
            raise ValueError(
                f"the gradient has {len(entries)} entries for {len(params)} parameters"
            )
        gradient = dict(zip(params, entries, strict=True))
    if unknown := gradient.keys() - params.keys():
        raise ValueError(f"there is no parameter {unknown.pop()!r}")
    partials = {name: to_number(x, f"the gradient of {name!r}") for name, x in gradient.items()}
    output = operator.index(objective) if constraint is None else str(constraint)
    trial.set_user_attr(_get_attribute_key(output), partials)


def get_gradient(trial: FrozenTrial, output: int | str) -> dict[str, float]:
    """Returns the gradient of the objective with index `output`, or the constraint of that key."""
    return dict(trial.user_attrs.get(_get_attribute_key(output), {}))


def _get_attribute_key(output: int | str) -> str:
    return f"fobo:gradient:{'objective' if isinstance(output, int) else 'constraint'}:{output}"
