"""Reads the earlier studies of `warm_start`, which may be Optuna's."""

from collections.abc import Iterable
from typing import Any

import optuna

from fobo._inspection import load_sources
from fobo._study import Study
from fobo.optuna._adapter import StudyAdapter
from fobo.optuna._distributions import drop_constants
from fobo.optuna._search_space import SearchSpaceTracker, get_goals


def convert_sources(warm_start: Any) -> list[Study]:
    """Returns a fobo study for each source."""
    is_many = isinstance(warm_start, Iterable) and not isinstance(warm_start, str | bytes)
    sources = [] if warm_start is None else warm_start if is_many else [warm_start]
    return load_sources(_convert_study(x) if isinstance(x, optuna.Study) else x for x in sources)


def _convert_study(study: optuna.Study) -> Study:
    """Returns the trials as the sampler would read them, dependent ranges included."""
    trials, tracker = study.get_trials(deepcopy=False), SearchSpaceTracker()
    tracker.update(trials)
    problem = tracker.infer_problem(
        drop_constants(tracker.get_fixed_distributions()), get_goals(study)
    )
    if not problem.space:
        raise ValueError(
            f"`warm_start`: the Optuna study {study.study_name!r} has no finished trial with a "
            "parameter"
        )
    adapter = StudyAdapter(problem, method="random", seed=0)
    adapter.update(trials)
    return adapter.study
