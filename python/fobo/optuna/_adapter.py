"""A fobo study that follows an Optuna study for as long as the problem stays the same."""

import contextlib
import math
from collections.abc import Sequence
from typing import Any, cast

from optuna.distributions import BaseDistribution, FloatDistribution
from optuna.trial import FrozenTrial, TrialState

from fobo._outcome import Constraint, Outcome
from fobo._params import Float
from fobo._study import Method, Study
from fobo._trial import Trial
from fobo.optuna._constraints import get_constraints, is_feasible
from fobo.optuna._cursor import TrialCursor
from fobo.optuna._distributions import (
    Range,
    create_param,
    decode_fraction,
    encode_fraction,
    sample_value,
)
from fobo.optuna._gradient import get_gradient
from fobo.optuna._search_space import Problem

FRACTION = FloatDistribution(0, 1)


class StudyAdapter:
    """Holds a value in a dependent range as a fraction of that range."""

    def __init__(
        self, problem: Problem, method: Method, seed: int, sources: Sequence[Study] = ()
    ) -> None:
        self.problem = problem
        distributions = {name: d or FRACTION for name, d in problem.space.items()}
        self._conditions = {
            name: {k: [*map(distributions[k].to_external_repr, x)] for k, x in condition.items()}
            for name, condition in problem.conditions.items()
        }
        space = {k: create_param(d, self._conditions.get(k)) for k, d in distributions.items()}
        self.study = Study(
            space,
            goals=problem.goals,
            max_steps=problem.max_steps,
            warm_start=sources,
            repeats=True,
            method=method,
            seed=seed,
        )
        # The chain rule through a dependent range would need the derivatives of its bounds.
        self._differentiable = {
            name
            for name, param in space.items()
            if isinstance(param, Float) and not param.step and None not in problem.space.values()
        }
        self._center = {name: sample_value(name, d, seed=0) for name, d in distributions.items()}
        self._constraint_scales = dict.fromkeys(problem.constraints, 0.0)
        self._running: dict[int, Trial] = {}
        self._last_steps: dict[int, int] = {}
        self._cursor = TrialCursor()
        self._sign = 1 if problem.goals[0] == "minimize" else -1
        self._outdated: list[FrozenTrial] = []

    def propose(self, number: int) -> dict[str, Any]:
        """Returns the values of the parameters with a fixed range for Optuna's trial `number`."""
        trial = self._running[number] = self._ask_best_outdated() or self.study.ask()
        return {name: value for name, value in trial.params.items() if self.problem.space[name]}

    def get_dependent_value(
        self, number: int, name: str, distribution: BaseDistribution
    ) -> float | None:
        """Returns the proposed value of `name`, if it has a dependent range."""
        trial = self._running.get(number)
        if trial is None or name not in trial.params or self.problem.space[name]:
            return None
        return decode_fraction(cast(Range, distribution), trial.params[name])

    def is_consistent_with(self, trials: list[FrozenTrial]) -> bool:
        """Whether the running trials took the proposed values. An enqueued one may not."""
        try:
            return all(
                self._encode_point(trials[number]).items() <= proposal.params.items()
                for number, proposal in self._running.items()
            )
        except ValueError:
            return False

    def has_reports(self, number: int) -> bool:
        """Whether it holds a report of the running trial `number`."""
        return number in self._last_steps

    def update(self, trials: list[FrozenTrial], next_number: int | None = None) -> None:
        """Reads new reports and results, also of other samplers. It skips other spaces' trials."""
        updates = self._cursor.get_updates(trials)
        for trial in updates:
            for key, value in get_constraints(trial).items():
                if self._constraint_scales.get(key) == 0 and math.isfinite(value):
                    self._constraint_scales[key] = abs(value)
        for trial in updates:
            if self.problem.outdated_mask >> trial.number & 1:
                self._outdated.append(trial)
                continue
            if trial.params and trial.number != next_number and trial.number not in self._running:
                with contextlib.suppress(ValueError):
                    self._add_trial(trial)
            if trial.number in self._running:
                self._report_new_steps(trial)
                if trial.state.is_finished():
                    self._end_trial(trial)

    def should_prune(self, trial: FrozenTrial) -> bool:
        """Records the new reports of `trial`, and returns fobo's advice."""
        if trial.number not in self._running:
            return False
        self._report_new_steps(trial)
        return self._running[trial.number].should_prune()

    def _add_trial(self, trial: FrozenTrial) -> None:
        """Records a trial that fobo did not propose. One with a curve is left running."""
        point = self._center | self._encode_point(trial)
        if trial.state.is_finished() and not trial.intermediate_values:
            self.study.add(point, self._create_outcome(trial))
        elif trial.intermediate_values or self._has_all_params(trial):
            self._running[trial.number] = self.study.ask(at=point)

    def _has_all_params(self, trial: FrozenTrial) -> bool:
        """Whether a running trial has suggested every parameter that is active in it."""
        return not any(
            all(
                parent in trial.params and trial.params[parent] in choices
                for parent, choices in self._conditions.get(name, {}).items()
            )
            for name in self.problem.space.keys() - trial.params.keys()
        )

    def _report_new_steps(self, trial: FrozenTrial) -> None:
        values, last_step = trial.intermediate_values, self._last_steps.get(trial.number, -1)
        max_steps = self.problem.max_steps or math.inf
        for step in sorted(step for step in values if last_step < step <= max_steps):
            self._running[trial.number].report(values[step], step)
            self._last_steps[trial.number] = step

    def _end_trial(self, trial: FrozenTrial) -> None:
        end = self.study.prune if trial.state == TrialState.PRUNED else self.study.tell
        end(self._running.pop(trial.number), self._create_outcome(trial))
        self._last_steps.pop(trial.number, None)

    def _ask_best_outdated(self) -> Trial | None:
        """Restarts from the best trial that the models cannot use, once."""
        outdated, self._outdated = self._outdated, []
        candidates = [t for t in outdated if t.state == TrialState.COMPLETE and is_feasible(t)]
        for trial in sorted(candidates, key=lambda trial: self._sign * trial.values[0]):
            with contextlib.suppress(ValueError):
                return self.study.ask(at=self._center | self._encode_point(trial))
        return None

    def _encode_point(self, trial: FrozenTrial) -> dict[str, Any]:
        point = {}
        for name in trial.params.keys() & self.problem.space.keys():
            value, actual = trial.params[name], trial.distributions[name]
            if fixed := self.problem.space[name]:
                point[name] = fixed.to_external_repr(fixed.to_internal_repr(value))
            elif self.get_dependent_value(trial.number, name, actual) == value:
                point[name] = self._running[trial.number].params[name]
            else:
                point[name] = encode_fraction(cast(Range, actual), value)
        return point

    def _create_outcome(self, trial: FrozenTrial) -> Outcome:
        reported, is_complete = get_constraints(trial), trial.state == TrialState.COMPLETE
        # A trial that was pruned before it reported a constraint counts as failed. The search then
        # avoids such points, whereas an imputed value would distort the constraint's boundary.
        if trial.values is None or (not is_complete and self._constraint_scales.keys() - reported):
            return Outcome(math.nan)
        values = list(trial.values)
        if not is_complete:
            # Optuna's value of a pruned trial is its last report, and fobo's is its best.
            reports = filter(math.isfinite, trial.intermediate_values.values())
            values[0] = min(reports, key=lambda value: self._sign * value, default=values[0])

        def read_gradient(output: int | str) -> dict[str, float] | None:
            partials = get_gradient(trial, output)
            return {k: x for k, x in partials.items() if k in self._differentiable} or None

        # A complete trial satisfies the constraints that it omits. 0 would put it on the boundary.
        constraints = [
            Constraint(reported.get(key, -scale), read_gradient(key))
            for key, scale in self._constraint_scales.items()
        ]
        gradients = [read_gradient(index) for index in range(len(values))]
        if len(values) == 1:
            return Outcome(values[0], gradients[0], constraints=constraints)
        return Outcome(values, gradients, constraints=constraints)
