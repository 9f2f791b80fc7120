"""The studies behind a search, and the scores that a store keeps for a resume."""

import contextlib
import json
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone

from fobo._core import Exhausted
from fobo._fingerprint import compute_fingerprint
from fobo._inspection import load_sources
from fobo._study import Path, Study
from fobo._trial import Trial
from fobo.sklearn._space import Candidate, SearchSpace

Fit = dict[str, Any]
"""The times and scores of one candidate on one split."""
Fingerprints = dict[str, str | None]


@dataclass(frozen=True)
class Row:
    """A row of `cv_results_`. It has no fits if the candidate failed."""

    candidate: Candidate
    score: float
    fits: list[Fit]


class SearchProgress:
    """Asks for candidates and records their rows, after those that the store holds.

    `study` has the estimator's values, so that a store stays valid when a list or a distribution
    changes. If the search uses indices or quantiles, a second study in memory proposes them.
    """

    def __init__(
        self,
        space: SearchSpace,
        seed: int | None,
        warm_start: Any,
        store: Path | None,
        fingerprints: Fingerprints,
    ) -> None:
        self._space, self._store, self._fingerprints = space, store, fingerprints
        # Deferred, so that a search that is refused below leaves the stored space unchanged.
        self.study = Study(
            space.reported,
            goals="maximize",
            seed=seed,
            store=store,
            warm_start=warm_start,
            _is_deferred=True,
        )
        trials = self.study.trials
        rows = [self._restore_row(trial) for trial in trials if trial.state != "running"]
        self.rows = [row for row in rows if row]
        self._unfinished = [trial for trial in trials if trial.state == "running"]
        self._proposer = self.study
        if space.is_encoded:
            sources = [space.encode_source(source) for source in load_sources(warm_start)]
            # With the same seed, a resumed search would explore the same points again.
            seed = (self.study.seed + len(trials)) % 2**64
            self._proposer = Study(space.searched, goals="maximize", seed=seed, warm_start=sources)
            space.add_encoded_trials(self._proposer, trials, space.searched)
            self._unfinished = []

    def ask_trials(self, count: int) -> list[Trial]:
        """Returns `count` trials, or those that remain in a finite space."""
        trials: list[Trial] = []
        with contextlib.suppress(Exhausted):
            for _ in range(count):
                trials.append(self._unfinished.pop(0) if self._unfinished else self._proposer.ask())
        return trials

    def get_candidate(self, trial: Trial) -> Candidate:
        """Returns the estimator's parameters in a trial of `ask_trials`."""
        return self._space.get_candidate(self._space.decode_point(trial.params))

    def add_row(self, trial: Trial, row: Row) -> None:
        """Records the result of a trial of `ask_trials`."""
        self.rows.append(row)
        info = {}
        if self._store is not None:
            info = {"fingerprints": self._fingerprints, "fits": json.dumps(row.fits, default=float)}
        self._proposer.tell(trial, row.score, info=info)
        if self._proposer is not self.study:
            self.study.add(self._space.decode_point(trial.params), row.score, info=info)

    def _restore_row(self, trial: Trial) -> Row | None:
        """Returns the row of a finished trial, unless it lies outside the present space."""
        candidate = self._space.get_candidate(trial.params)
        if trial.value is None:
            return Row(candidate, math.nan, [])
        stored = trial.info.get("fingerprints", {})
        if changed := [key for key, x in self._fingerprints.items() if stored.get(key, "") != x]:
            raise ValueError(
                f"the store {self._store} holds a search that differs in {', '.join(changed)}: "
                "give another `store`, and pass this one as `warm_start`"
            )
        return (
            Row(candidate, trial.value, json.loads(trial.info["fits"])) if trial.feasible else None
        )


def compute_fingerprints(search: Any, data: list[Any], params: dict[str, Any]) -> Fingerprints:
    """Returns a digest of each input on which the stored scores depend."""
    metric = search.refit if isinstance(search.refit, str) else None
    inputs = {
        "the data": [_get_content(x) for x in (*data, *(params[key] for key in sorted(params)))],
        "`estimator`": clone(search.estimator),
        "`cv`": search.cv,
        "the scoring": (search.scoring, metric, search.return_train_score),
    }
    return {key: compute_fingerprint(value) for key, value in inputs.items()}


def _get_content(data: Any) -> Any:
    """Returns the values alone, since a table or a sparse matrix also pickles its caches."""
    if sparse.issparse(data):
        return sparse.find(data)
    return np.ascontiguousarray(data) if hasattr(data, "__array__") else data
