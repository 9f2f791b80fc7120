"""The search estimator."""

import math
import numbers
import warnings
from collections.abc import Callable
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
from joblib import effective_n_jobs
from sklearn.exceptions import FitFailedWarning
from sklearn.model_selection._search import BaseSearchCV
from sklearn.utils import check_random_state
from sklearn.utils._param_validation import Interval

from fobo._study import Path
from fobo.sklearn._progress import Fit, Row, SearchProgress, compute_fingerprints
from fobo.sklearn._space import Candidate, SearchSpace

# The key under which `_format_results` passes on the record of each fit.
FITS_KEY = "_fits"
# What `_format_results` reads of such a record.
FIT_FIELDS = "fit_time", "score_time", "test_scores", "train_scores"


class FoboSearchCV(BaseSearchCV):  # type: ignore[misc]
    """Searches an estimator's parameters by cross-validation, on the same folds throughout.

    It takes the other arguments of `RandomizedSearchCV`, and has its attributes and methods. With
    several metrics, it maximizes the one that `refit` names, or else the first.

    Args:
        space: By name: fobo's `Float`, `Int` and `Choice`, lists, or distributions with `rvs`.
            A list of numbers is searched in sorted order. A list of such dicts is a choice
            between them.
        n_iter: How many candidates to try in all, with those in `store`.
        warm_start: As in `fobo.Study`, such as the `study_` of an earlier search.
        store: An SQLite file that keeps every score, from which `fit` resumes.

    Attributes:
        study_: fobo's study of the search, with the estimator's values, for its report and
            importances.
    """

    _parameter_constraints: ClassVar = {
        **BaseSearchCV._parameter_constraints,
        "space": [dict, list],
        "n_iter": [Interval(numbers.Integral, 1, None, closed="left")],
        "random_state": ["random_state"],
        "store": [str, PathLike, None],
    }

    def __init__(
        self,
        estimator: Any,
        space: dict[str, Any] | list[dict[str, Any]],
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[..., int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: Any = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        warm_start: Any = None,
        store: Path | None = None,
    ) -> None:
        self.warm_start, self.store = warm_start, store
        self.space, self.n_iter, self.random_state = space, n_iter, random_state
        super().__init__(
            estimator,
            scoring=scoring,
            n_jobs=n_jobs,
            refit=refit,
            cv=cv,
            verbose=verbose,
            pre_dispatch=pre_dispatch,
            error_score=error_score,
            return_train_score=return_train_score,
        )

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        """Runs the search, as `RandomizedSearchCV.fit` does."""
        self._fingerprints = (
            {} if self.store is None else compute_fingerprints(self, [X, y], params)
        )
        super().fit(X, y, **params)
        return self

    def _run_search(self, evaluate_candidates: Callable[..., dict[str, Any]]) -> None:
        seed = self.random_state
        if not hasattr(seed, "__index__"):
            # A store draws a seed and keeps it.
            seed = check_random_state(seed).randint(2**31 - 1) if self.store is None else None
        space = SearchSpace(self.space, int(seed or 0))
        progress = SearchProgress(space, seed, self.warm_start, self.store, self._fingerprints)
        self.study_ = progress.study
        # A number of folds or a list of splits already gives the same folds at every call.
        splitter = _CachedSplitter(self.cv) if hasattr(self.cv, "split") else None
        job_count = effective_n_jobs(self.n_jobs)
        # Version 1.6 reveals the number of splits only with the first results.
        split_count = self.n_splits_ if hasattr(self, "_checked_cv_orig") else job_count
        results: dict[str, Any] = {}

        while trials := progress.ask_trials(
            min(math.ceil(job_count / split_count), self.n_iter - len(progress.rows))
        ):
            batch = [progress.get_candidate(trial) for trial in trials]
            try:
                results = evaluate_candidates(batch, cv=splitter)
                rows = self._read_last_rows(results, batch)
                split_count = len(rows[0].fits)
            except ValueError as error:
                # scikit-learn raises when every fit of one call fails.
                if self.error_score == "raise" or "fits failed" not in str(error):
                    raise
                warnings.warn(f"{batch} could not be fitted.{error}", FitFailedWarning, 2)
                rows = [Row(candidate, math.nan, []) for candidate in batch]
            for trial, row in zip(trials, rows, strict=True):
                progress.add_row(trial, row)

        if not results:
            # `fit` needs the results of one call. If every candidate failed, this raises the cause.
            row = max(progress.rows, key=lambda row: len(row.fits))
            results = evaluate_candidates([row.candidate], cv=splitter)
        # Updated in place, because `fit` holds this dict.
        fits = results.pop(FITS_KEY)
        results.update(
            self._format_rows(progress.rows, fits[0], len(fits) // len(results["params"]))
        )

    def _format_results(self, candidates: Any, split_count: int, fits: Any, *more: Any) -> Any:
        return super()._format_results(candidates, split_count, fits, *more) | {FITS_KEY: fits}

    def _read_last_rows(self, results: dict[str, Any], batch: list[Candidate]) -> list[Row]:
        """Returns the rows of `batch`, with which the cumulative `results` end."""
        keys = [key for key in results if key.startswith("mean_test_")]
        scores = results[key if (key := f"mean_test_{self.refit}") in keys else keys[0]]
        split_count = len(results[FITS_KEY]) // len(scores)
        fits = map(_select_fields, results[FITS_KEY][-len(batch) * split_count :])
        return [
            Row(candidate, score, [next(fits) for _ in range(split_count)])
            for candidate, score in zip(batch, scores[-len(batch) :], strict=True)
        ]

    def _format_rows(self, rows: list[Row], example: Fit, split_count: int) -> Any:
        """Returns the results, with `error_score` for each candidate that has no fits."""
        scores, error_score = example["test_scores"], self.error_score
        errors = dict.fromkeys(scores, error_score) if isinstance(scores, dict) else error_score
        failed = {key: errors if "scores" in key else 0.0 for key in _select_fields(example)}
        if any(len(row.fits) not in (0, split_count) for row in rows):
            raise ValueError(f"the store {self.store} holds a search without {split_count} splits")
        fits = [fit for row in rows for fit in row.fits or [failed] * split_count]
        return super()._format_results([row.candidate for row in rows], split_count, fits)


class _CachedSplitter:
    """Splits once, where a splitter that shuffles would split anew for each candidate."""

    def __init__(self, splitter: Any) -> None:
        self._splitter = splitter
        self._folds: list[Any] = []

    def split(self, *data: Any, **metadata: Any) -> list[Any]:
        self._folds = self._folds or list(self._splitter.split(*data, **metadata))
        return self._folds


def _select_fields(fit: Fit) -> Fit:
    return {key: fit[key] for key in FIT_FIELDS if key in fit}
