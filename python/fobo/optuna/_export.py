"""Converts a fobo study to an Optuna study."""

from datetime import timedelta
from decimal import Decimal
from typing import Any

import optuna
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from optuna.trial import TrialState

from fobo._choices import Choices
from fobo._inspection import is_full_fidelity
from fobo._study import Study
from fobo._trial import Trial
from fobo.optuna._sampler import FoboSampler

STATES = {
    "running": TrialState.RUNNING,
    "complete": TrialState.COMPLETE,
    "pruned": TrialState.PRUNED,
    "failed": TrialState.FAIL,
}


def to_optuna(study: Study, storage: Any = None, *, study_name: str | None = None) -> optuna.Study:
    """Copies the trials, with their curves, states, constraints and times, to a new Optuna study.

    A trial below full fidelity becomes a pruned one, and a vector parameter one parameter for each
    element. A trial's `info`, origin and cost become user attributes.

    Args:
        storage, study_name: As in `optuna.create_study`. optuna-dashboard opens that storage.
    """
    trials, codec = study.trials, study._codec
    # These points have scalar parameters, and labels in place of options.
    points: list[dict[str, Any]] = [dict(trial._source[1]) for trial in trials]
    distributions: dict[str, BaseDistribution] = {}
    options: dict[str, dict[str, Any]] = {}
    for declaration in codec.declarations:
        name = declaration["name"]
        values = [point[name] for point in points if name in point]
        if name in codec.choices:
            options[name] = _convert_options(codec.choices[name])
            distributions[name] = CategoricalDistribution(list(options[name].values()))
        elif values:
            distributions[name] = _convert_range(declaration["domain"], values)
    # Where no constraint shows why a trial is infeasible, one more keeps it from being the best.
    needs_flag = any(t.outcome and not t.feasible and not t.violation for t in trials)

    converted = []
    for trial, point in zip(trials, points, strict=True):
        is_approximate = not is_full_fidelity(study, trial)
        state = STATES["pruned" if is_approximate and trial.outcome else trial.state]
        frozen = optuna.trial.create_trial(
            state=state,
            values=trial.values or None,
            params={k: options[k][x] if k in options else x for k, x in point.items()},
            distributions={name: distributions[name] for name in point},
            user_attrs={**trial.info, "fobo:origin": trial.origin, "fobo:cost": trial.cost},
            system_attrs=_create_system_attrs(trial, needs_flag),
            intermediate_values=dict(trial.curve),
        )
        if trial.started_at:
            # Optuna's times are local and naive.
            frozen.datetime_start = trial.started_at.astimezone().replace(tzinfo=None)
            if state.is_finished():
                duration = timedelta(seconds=trial.duration or 0)
                frozen.datetime_complete = frozen.datetime_start + duration
        converted.append(frozen)

    result = optuna.create_study(
        storage=storage, study_name=study_name, directions=study.goals, sampler=FoboSampler()
    )
    result.add_trials(converted)
    return result


def _convert_options(choices: Choices) -> dict[str, Any]:
    """Returns Optuna's choice for each label."""
    options = dict(zip(choices.labels, choices.options, strict=True))
    # Optuna stores only these types, and cannot distinguish choices that compare equal.
    is_storable = all(x is None or type(x) in (bool, int, float, str) for x in options.values())
    if is_storable and len(set(options.values())) == len(options):
        return options
    return {label: label for label in options}


def _convert_range(domain: dict[str, Any], values: list[Any]) -> BaseDistribution:
    """Returns the declared range, widened for open bounds and for trials that now lie outside."""
    [(kind, declared)] = domain.items()
    ends = [*values, *(declared[key] for key in ("low", "high") if declared[key] is not None)]
    low, high, step = min(ends), max(ends), declared["step"]
    log = declared["log"]
    # Optuna has no step on a log scale, and needs every value and both bounds on the grid.
    if step and (
        log or any((Decimal(str(x)) - Decimal(str(low))) % Decimal(str(step)) for x in ends)
    ):
        step = None
    if kind == "int":
        return IntDistribution(low, high, log=log, step=step or 1)
    return FloatDistribution(low, high, log=log, step=step)


def _create_system_attrs(trial: Trial, needs_flag: bool) -> dict[str, Any]:
    if trial.outcome is None:
        return {"fail_reason": trial.failure} if trial.failure else {}
    constraints = [
        c.value if c.tolerance is None else abs(c.value) - c.tolerance
        for c in trial.outcome.constraints
    ]
    if needs_flag:
        constraints.append(float(not trial.feasible))
    # Optuna 4, Optuna 5 and optuna-dashboard all read this key.
    return {"constraints": constraints} if constraints else {}
