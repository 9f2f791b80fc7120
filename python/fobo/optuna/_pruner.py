"""fobo as Optuna's pruner."""

from optuna.pruners import BasePruner
from optuna.study import Study
from optuna.trial import FrozenTrial

from fobo._arguments import to_optional_int
from fobo.optuna._optimizer import Optimizer
from fobo.optuna._sampler import FoboSampler


class FoboPruner(BasePruner):
    """Prunes trials by what the study's own curves show of how early values predict final ones.

    It shares the model of a `FoboSampler`, and never prunes its guaranteed exploration trials.
    Beside another sampler it keeps its own model of the same trials, and none is guaranteed.

    Args:
        max_steps: The number of steps of a full curve. By default the complete trials show it.
    """

    def __init__(self, max_steps: int | None = None) -> None:
        self._max_steps = to_optional_int(max_steps, "`max_steps`", minimum=1)
        self._optimizer = Optimizer(seed=0)

    def prune(self, study: Study, trial: FrozenTrial) -> bool:
        """Whether `trial` should stop after its latest report."""
        if not trial.intermediate_values:
            return False
        if self._max_steps and (step := max(trial.intermediate_values)) > self._max_steps:
            raise ValueError(
                f"trial {trial.number} reports step {step}, but `max_steps` is {self._max_steps}"
            )
        owner = study.sampler if isinstance(study.sampler, FoboSampler) else self
        return owner._optimizer.should_prune(study, trial, self._max_steps)
