"""The state that a sampler and a pruner share: a fobo study, rebuilt when the problem changes."""

import random
import threading
import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.distributions import BaseDistribution
from optuna.trial import FrozenTrial

from fobo._inspection import list_scalar_names
from fobo._study import Method, Study
from fobo.optuna._adapter import StudyAdapter
from fobo.optuna._distributions import check_choices, drop_constants, sample_value
from fobo.optuna._search_space import Problem, SearchSpaceTracker, get_goals


class Optimizer:
    """Follows an Optuna study. It is thread-safe, and a pickle holds only its arguments."""

    def __init__(self, seed: int, method: Method = "auto", sources: Sequence[Study] = ()) -> None:
        self._seed, self._method, self._sources = seed, method, sources
        self._lock = threading.Lock()
        self._identity: tuple[str, object] = "", None
        self._tracker = SearchSpaceTracker()
        self._adapter: StudyAdapter | None = None
        self._max_steps: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Optimizer, (self._seed, self._method, self._sources)

    def infer_search_space(self, study: optuna.Study) -> dict[str, BaseDistribution]:
        """Returns every parameter seen so far whose range is fixed."""
        with self._lock:
            trials = self._read_trials(study)
            # Before any trial has finished, the running trials show the space.
            space = self._tracker.get_fixed_distributions() or max(
                (t.distributions for t in trials if not t.state.is_finished()), key=len, default={}
            )
            return drop_constants(space)

    def propose(
        self, study: optuna.Study, number: int, search_space: dict[str, BaseDistribution]
    ) -> dict[str, Any]:
        """Returns the values of the active parameters of `search_space` for trial `number`."""
        with self._lock:
            trials = self._read_trials(study)
            return self._update_adapter(study, trials, search_space, number).propose(number)

    def sample_value(self, number: int, name: str, distribution: BaseDistribution) -> Any:
        """Returns the value of a parameter that the proposal for trial `number` lacks."""
        with self._lock:
            value = self._adapter and self._adapter.get_dependent_value(number, name, distribution)
        if value is not None:
            return value
        if number == 0 and self._method == "auto":
            sources = [source for source in self._sources if name in list_scalar_names(source)]
            return sample_value(name, distribution, seed=0, warm_start=sources)
        return sample_value(
            name, distribution, method="random", seed=self._derive_seed(number, name)
        )

    def should_prune(self, study: optuna.Study, trial: FrozenTrial, max_steps: int | None) -> bool:
        """Records the new reports of a running trial, and returns whether it should stop."""
        with self._lock:
            adapter = self._adapter
            # Other workers' results are read at reports 1, 2, 4 and so on, which keeps most
            # reports free of any access to the storage.
            if (
                adapter is None
                or len(trial.intermediate_values).bit_count() == 1
                or not adapter.has_reports(trial.number)
                or study.study_name != self._identity[0]
            ):
                self._max_steps = max_steps
                trials = self._read_trials(study)
                # Until a trial has finished, there is no space and no curve to compare with.
                if not (search_space := drop_constants(self._tracker.get_fixed_distributions())):
                    return False
                adapter = self._update_adapter(study, trials, search_space)
            return adapter.should_prune(trial)

    def _read_trials(self, study: optuna.Study) -> list[FrozenTrial]:
        # Under Hyperband, the public get_trials shows one bracket, and another at the next call.
        trials = study._get_trials(deepcopy=False)
        identity = study.study_name, trials[0].datetime_start
        if identity != self._identity:
            self._identity, self._tracker, self._adapter = identity, SearchSpaceTracker(), None
        self._tracker.update(trials)
        return trials

    def _update_adapter(
        self,
        study: optuna.Study,
        trials: list[FrozenTrial],
        search_space: dict[str, BaseDistribution],
        next_number: int | None = None,
    ) -> StudyAdapter:
        """Returns an adapter that has read `trials`, and is ready to propose `next_number`."""
        problem = self._tracker.infer_problem(search_space, get_goals(study), self._max_steps)
        adapter = self._adapter
        if adapter is None or adapter.problem != problem or not adapter.is_consistent_with(trials):
            for name, distribution in search_space.items():
                check_choices(name, distribution)
            adapter = self._adapter = self._create_adapter(problem, trials, next_number)
        adapter.update(trials, next_number)
        return adapter

    def _create_adapter(
        self, problem: Problem, trials: list[FrozenTrial], next_number: int | None
    ) -> StudyAdapter:
        # A later trial may still show a parameter in common, so this is no error.
        sources = [
            source for source in self._sources if problem.space.keys() & list_scalar_names(source)
        ]
        if unused_count := len(self._sources) - len(sources):
            message = f"`warm_start`: skipped {unused_count} of {len(self._sources)} studies, "
            message += f"which have none of the parameters {list(problem.space)}"
            warnings.warn(message, RuntimeWarning, stacklevel=1)
        if next_number == 1:
            # If the first trial is fobo's own first proposal, the same sequence can continue.
            adapter = StudyAdapter(problem, self._method, self._seed, sources)
            adapter.propose(0)
            if adapter.is_consistent_with(trials):
                return adapter
        # With the same seed, each rebuild would explore the same points again.
        seed = self._derive_seed(len(trials) if next_number is None else next_number)
        return StudyAdapter(problem, self._method, seed, sources)

    def _derive_seed(self, *purpose: object) -> int:
        return random.Random(":".join(map(str, (self._seed, *purpose)))).getrandbits(32)
