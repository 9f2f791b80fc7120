"""Infers a search space from the trials of an objective that defines it as it runs.

A set of trials is held as a bit mask over their numbers.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

from optuna.distributions import BaseDistribution, CategoricalDistribution
from optuna.study import Study
from optuna.trial import FrozenTrial, TrialState

from fobo.optuna._constraints import get_constraints
from fobo.optuna._cursor import TrialCursor

Condition = dict[str, list[int]]
"""A parameter's parent, with the indices of the choices that activate the parameter."""


@dataclass(frozen=True)
class Problem:
    """The inferred problem. fobo's study is rebuilt when it changes."""

    space: dict[str, BaseDistribution | None]
    """None marks a range that depends on other parameters."""
    conditions: dict[str, Condition]
    constraints: list[str]
    goals: list[str]
    max_steps: int | None
    outdated_mask: int
    """The trials that ran before one of their parameters or constraints was added."""


@dataclass
class RangeHistory:
    """Distinguishes a range that depends on other parameters from one that the user edited."""

    # Edits are few, and most are this many trials apart.
    MIN_EDIT_INTERVAL = 3
    MAX_EDIT_COUNT = 3
    # A dependent range changes at about every exploration trial, which is one in ten.
    MAX_MEAN_CHANGE_INTERVAL = 20

    latest: BaseDistribution
    trial_count: int = 0
    last_change_index: int = 0
    change_count: int = 0
    quick_change_count: int = 0

    def add_distribution(self, distribution: BaseDistribution) -> None:
        """Records the distribution of one trial."""
        if distribution != self.latest:
            interval = self.trial_count - self.last_change_index
            self.change_count += 1
            self.quick_change_count += interval < self.MIN_EDIT_INTERVAL
            self.latest, self.last_change_index = distribution, self.trial_count
        self.trial_count += 1

    @property
    def is_dependent(self) -> bool:
        """Whether the range changes too often for edits."""
        return (
            (self.quick_change_count > 1 or self.change_count > self.MAX_EDIT_COUNT)
            and self.trial_count <= self.MAX_MEAN_CHANGE_INTERVAL * self.change_count
            and not isinstance(self.latest, CategoricalDistribution)
        )


class SearchSpaceTracker:
    """What the finished trials show of the parameters, their conditions and the constraints."""

    def __init__(self) -> None:
        self._cursor = TrialCursor()
        self._ranges: dict[str, RangeHistory] = {}
        self._complete_mask = 0
        # The other masks hold only trials with a value, since a failed one may stop at any line.
        self._valued_mask = 0
        self._param_masks: dict[str, int] = defaultdict(int)
        self._constraint_masks: dict[str, int] = defaultdict(int)
        self._choice_masks: dict[str, dict[int, int]] = defaultdict(lambda: defaultdict(int))

    def update(self, trials: list[FrozenTrial]) -> None:
        """Reads the trials that have finished since the last call."""
        for trial in self._cursor.get_updates(trials):
            if trial.state.is_finished():
                self._add_trial(trial)

    def get_fixed_distributions(self) -> dict[str, BaseDistribution]:
        """Returns the parameters whose range is not dependent, in order of first appearance."""
        return {name: r.latest for name, r in self._ranges.items() if not r.is_dependent}

    def infer_problem(
        self, fixed: Mapping[str, BaseDistribution], goals: list[str], max_steps: int | None = None
    ) -> Problem:
        """Returns the problem over the `fixed` parameters and the dependent ones."""
        space = {
            name: fixed.get(name)
            for name in {**self._ranges, **fixed}
            if name in fixed or self._ranges[name].is_dependent
        }
        conditions, outdated_mask = {}, 0
        parents: list[str] = []
        for name, distribution in space.items():
            if present_mask := self._param_masks[name]:
                condition, missing_mask = self._infer_condition(present_mask, parents)
                outdated_mask |= missing_mask
                if condition:
                    conditions[name] = condition
            if isinstance(distribution, CategoricalDistribution):
                parents.append(name)
        for present_mask in self._constraint_masks.values():
            earlier_mask = _get_earlier_mask(present_mask)
            if not self._complete_mask & ~present_mask & ~earlier_mask:
                outdated_mask |= self._complete_mask & earlier_mask
        constraints = sorted(self._constraint_masks)
        return Problem(space, conditions, constraints, goals, max_steps, outdated_mask)

    def _infer_condition(
        self, present_mask: int, parents: list[str]
    ) -> tuple[Condition | None, int]:
        """Returns a parameter's condition, and the trials that lack it because it was added later.

        It returns neither if no parent explains in which trials the parameter is present.
        """
        candidates: list[tuple[Condition | None, int]] = [(None, self._valued_mask)]
        for parent in parents:
            masks = {i: m for i, m in self._choice_masks[parent].items() if m & present_mask}
            candidates.append(({parent: sorted(masks)}, sum(masks.values())))
        for ignored_mask in 0, _get_earlier_mask(present_mask):
            for condition, active_mask in candidates:
                if active_mask & ~ignored_mask == present_mask:
                    return condition, active_mask & ignored_mask
        return None, 0

    def _add_trial(self, trial: FrozenTrial) -> None:
        for name, distribution in trial.distributions.items():
            self._ranges.setdefault(name, RangeHistory(distribution)).add_distribution(distribution)
        if trial.values is None:
            return
        bit = 1 << trial.number
        self._valued_mask |= bit
        if trial.state == TrialState.COMPLETE:
            self._complete_mask |= bit
        for key in get_constraints(trial):
            self._constraint_masks[key] |= bit
        for name, distribution in trial.distributions.items():
            self._param_masks[name] |= bit
            if isinstance(distribution, CategoricalDistribution):
                index = int(distribution.to_internal_repr(trial.params[name]))
                self._choice_masks[name][index] |= bit


def get_goals(study: Study) -> list[str]:
    """Returns the directions of an Optuna study as fobo's goals."""
    return [direction.name.lower() for direction in study.directions]


def _get_earlier_mask(mask: int) -> int:
    """Returns all trials before the first one in `mask`."""
    return (mask & -mask) - 1
