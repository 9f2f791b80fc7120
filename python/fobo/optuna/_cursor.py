"""Selects the trials that may have changed, so that a long study is not reread at every trial."""

from optuna.trial import FrozenTrial


class TrialCursor:
    """One reader's position in a study."""

    def __init__(self) -> None:
        self._seen_count = 0
        self._unfinished: list[int] = []

    def get_updates(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        """Returns the trials that are new or were unfinished at the last call."""
        updates = [trials[number] for number in self._unfinished] + trials[self._seen_count :]
        self._seen_count = len(trials)
        self._unfinished = [trial.number for trial in updates if not trial.state.is_finished()]
        return updates
