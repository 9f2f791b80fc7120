"""fobo as Optuna's sampler."""

import random
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from optuna.distributions import BaseDistribution
from optuna.samplers import BaseSampler
from optuna.samplers._base import _process_constraints_after_trial
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from fobo._study import Method, Source
from fobo.optuna._distributions import check_choices
from fobo.optuna._optimizer import Optimizer
from fobo.optuna._sources import convert_sources


class FoboSampler(BaseSampler):
    """Lets fobo choose the trials of an Optuna study.

    It infers the space, with its conditions and dependent ranges, from the finished trials, and
    samples a new parameter at random. Its whole state is rebuilt from Optuna's storage.

    Args:
        seed: Makes a sequential study repeatable.
        method: As in `fobo.Study`.
        constraints_func: As in Optuna's own samplers. `trial.set_constraint` needs none.
        warm_start: As in `fobo.Study`, and also Optuna studies.
    """

    def __init__(
        self,
        *,
        seed: int | None = None,
        method: Method = "auto",
        constraints_func: Callable[[FrozenTrial], Sequence[float]] | None = None,
        warm_start: "Source | Study | Iterable[Source | Study] | None" = None,
    ) -> None:
        seed = random.SystemRandom().getrandbits(32) if seed is None else seed
        self._optimizer = Optimizer(seed, method, convert_sources(warm_start))
        self._constraints_func = constraints_func

    def infer_relative_search_space(
        self, study: Study, trial: FrozenTrial
    ) -> dict[str, BaseDistribution]:
        """Every parameter seen so far whose range is fixed."""
        return self._optimizer.infer_search_space(study)

    def sample_relative(
        self, study: Study, trial: FrozenTrial, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """fobo's proposal, without the parameters that it expects to be inactive."""
        return self._optimizer.propose(study, trial.number, search_space) if search_space else {}

    def sample_independent(
        self,
        study: Study,
        trial: FrozenTrial,
        param_name: str,
        param_distribution: BaseDistribution,
    ) -> Any:
        """The proposal in a dependent range. Otherwise a random value, or fobo's first one."""
        check_choices(param_name, param_distribution)
        return self._optimizer.sample_value(trial.number, param_name, param_distribution)

    def after_trial(
        self, study: Study, trial: FrozenTrial, state: TrialState, values: Sequence[float] | None
    ) -> None:
        """Records the values of `constraints_func`."""
        if self._constraints_func is not None:
            _process_constraints_after_trial(self._constraints_func, study, trial, state)
