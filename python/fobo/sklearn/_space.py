"""Converts scikit-learn's lists and distributions to fobo's parameters."""

import bisect
import contextlib
import math
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from numbers import Integral, Real
from typing import Any

import numpy as np

from fobo._inspection import is_full_fidelity, list_scalar_names
from fobo._params import Choice, Float, Int
from fobo._study import Study
from fobo._trial import Trial

# The probability that is cut from each tail of a distribution that is searched by quantile.
TAIL_PROBABILITY = 1e-3
# The same for a uniform distribution. Its end points are never sampled, and are often invalid.
UNIFORM_TAIL_PROBABILITY = 1e-6
# The number of quantiles or samples that stand for a discrete or an opaque distribution.
SAMPLE_COUNT = 1000
# The same for samples that have no order, each of which is a level of a choice.
UNORDERED_SAMPLE_COUNT = 100
# In `study_`, a longer list of numbers is a range, since a model learns little of so many levels.
MAX_LEVEL_COUNT = 20
# The bound of a range that must hold the values of any earlier study.
MAX_MAGNITUDE = 10**15

Candidate = dict[str, Any]
# No `Fidelity`: scikit-learn would rank a candidate below full fidelity like any other.
Param = Float | Int | Choice


@dataclass(frozen=True)
class Dimension:
    """One of the estimator's parameters."""

    searched: Param
    reported: Param | None = None
    """The parameter in `study_`, if `searched` is only an index or a quantile."""
    decode: Callable[[Any], Any] = lambda value: value
    """Maps a value of `searched` to the estimator's value. If `reported` is set, it increases."""
    grid: Sequence[Any] = ()
    """If `reported` is set, the increasing values of `searched` to which `encode` rounds."""

    def encode(self, value: Any) -> Any:
        """Returns the first value of `grid` that reaches the estimator's `value`, or the last."""
        return self.grid[
            bisect.bisect_left(self.grid, value, hi=len(self.grid) - 1, key=self.decode)
        ]


class SearchSpace:
    """A dict of lists and distributions, or a list of such dicts."""

    def __init__(self, space: Mapping[str, Any] | list[dict[str, Any]], seed: int) -> None:
        branches = [space] if isinstance(space, Mapping) else space
        has_branches = len(branches) != 1 or not branches[0]
        random_state = np.random.RandomState(seed % 2**32)
        self._dimensions: dict[str, Dimension] = {}
        self._names: dict[str, str] = {}
        if has_branches:
            self._dimensions["branch"] = Dimension(Choice(range(len(branches))))
        for index, branch in enumerate(branches):
            for name, values in branch.items():
                key, dimension = name, _create_dimension(name, values, random_state)
                if has_branches:
                    key, own = f"{index}: {name}", dimension.searched.when or {}
                    when = {f"{index}: {k}": x for k, x in own.items()} or {"branch": index}
                    reported = dimension.reported and replace(dimension.reported, when=when)
                    searched = replace(dimension.searched, when=when)
                    dimension = replace(dimension, searched=searched, reported=reported)
                self._dimensions[key], self._names[key] = dimension, name
        self.searched = {key: d.searched for key, d in self._dimensions.items()}
        self.reported = {key: d.reported or d.searched for key, d in self._dimensions.items()}
        self._encoded = {key: d for key, d in self._dimensions.items() if d.reported}

    @property
    def is_encoded(self) -> bool:
        """Whether `searched` has an index or a quantile, and so differs from `reported`."""
        return bool(self._encoded)

    def decode_point(self, params: dict[str, Any]) -> dict[str, Any]:
        """Converts a point of `searched` to one of `reported`."""
        return {key: self._dimensions[key].decode(value) for key, value in params.items()}

    def get_candidate(self, params: dict[str, Any]) -> Candidate:
        """Returns the estimator's parameters at a point of `reported`."""
        return {self._names[key]: value for key, value in params.items() if key in self._names}

    def add_encoded_trials(
        self, study: Study, trials: Iterable[Trial], names: Container[str]
    ) -> None:
        """Adds finished `trials` with the estimator's values to an encoded study of `names`."""
        for trial in (trial for trial in trials if trial.state != "running"):
            # Another study may have a point that is invalid here, such as a string for a number.
            with contextlib.suppress(TypeError, ValueError):
                params = {
                    key: self._encoded[key].encode(value) if key in self._encoded else value
                    for key, value in trial.params.items()
                    if key in names
                }
                study.add(params, math.nan if trial.violation != 0 else trial.value)

    def encode_source(self, source: Study) -> Study:
        """Returns an earlier study with indices and quantiles where `searched` has them."""
        names = self.searched.keys() & list_scalar_names(source)
        if not names & self._encoded.keys():
            return source
        space = {}
        for key, param in self.searched.items():
            if key in names:
                when = param.when if names.issuperset(param.when or ()) else None
                if key not in self._encoded and not isinstance(param, Choice):
                    # Results beyond the present bounds are informative too.
                    param = type(param)(-MAX_MAGNITUDE, MAX_MAGNITUDE)
                space[key] = replace(param, when=when)
        encoded = Study(space, goals=source.goals[0], seed=0)
        self.add_encoded_trials(
            encoded, filter(partial(is_full_fidelity, source), source.trials), names
        )
        return encoded


def _create_dimension(name: str, values: Any, random_state: np.random.RandomState) -> Dimension:
    if isinstance(values, Param):
        return Dimension(values)
    if hasattr(values, "rvs"):
        return _convert_distribution(values, random_state)
    if isinstance(values, str) or not hasattr(values, "__len__"):
        raise TypeError(f"parameter {name!r} needs a list or a distribution, got {values!r}")
    return _convert_list(list(values))


def _convert_list(values: Sequence[Any]) -> Dimension:
    # Duplicates must match in type too: to an estimator, 1, 1.0 and True mean different things.
    unique = {(type(x), x if isinstance(x, str | Real) else id(x)): x for x in values}
    values = list(unique.values())
    if len(values) <= 2 or not all(map(_is_ordered, values)):
        return Dimension(Choice(values))
    values = sorted(values)
    low, high = values[0], values[-1]
    are_integers = all(isinstance(value, Integral) for value in values)
    if are_integers and len(set(np.diff(values))) == 1:
        return Dimension(Int(low, high, step=values[1] - low))
    reported: Param = Choice(values)
    if len(values) > MAX_LEVEL_COUNT and math.isfinite(high - low):
        log = _is_log_scaled(low, values[len(values) // 2], high)
        if are_integers:
            reported = Int(low, high, log=log)
        elif not any(isinstance(value, Integral) for value in values):
            reported = Float(low, high, log=log)
    return Dimension(Int(0, len(values) - 1), reported, values.__getitem__, range(len(values)))


def _convert_distribution(distribution: Any, random_state: np.random.RandomState) -> Dimension:
    sample = distribution.rvs(random_state=random_state)
    has_quantiles = _is_ordered(sample) and hasattr(distribution, "ppf")
    # `RandomizedSearchCV` requires nothing but `rvs`.
    if not (has_quantiles and np.isfinite(distribution.ppf(0.5))):
        count = SAMPLE_COUNT if _is_ordered(sample) else UNORDERED_SAMPLE_COUNT
        samples = [distribution.rvs(random_state=random_state) for _ in range(count)]
        return _convert_list(list({_get_sample_key(x): x for x in samples}.values()))

    family = getattr(getattr(distribution, "dist", distribution), "name", None)
    if family == "randint":
        return Dimension(Int(*distribution.support()))
    if family == "uniform" or (family in ("loguniform", "reciprocal") and distribution.ppf(0) > 0):
        bounds = distribution.ppf([UNIFORM_TAIL_PROBABILITY, 1 - UNIFORM_TAIL_PROBABILITY])
        return Dimension(Float(*bounds, log=family != "uniform"))
    convert = int if isinstance(sample, Integral) else float
    quantiles = np.linspace(TAIL_PROBABILITY, 1 - TAIL_PROBABILITY, SAMPLE_COUNT).tolist()
    if convert is int or hasattr(distribution, "pmf"):
        return _convert_list([convert(value) for value in distribution.ppf(quantiles)])

    @cache
    def decode(quantile: float) -> float:
        # A numerical `ppf` is monotonic only up to its tolerance.
        return min(max(float(distribution.ppf(quantile)), low), high)

    searched = Float(TAIL_PROBABILITY, 1 - TAIL_PROBABILITY)
    low, median, high = (float(distribution.ppf(q)) for q in (searched.low, 0.5, searched.high))
    reported = Float(low, high, log=_is_log_scaled(low, median, high))
    return Dimension(searched, reported, decode, quantiles)


def _get_sample_key(sample: Any) -> tuple[type, str]:
    """Returns a key under which equal samples, such as two tuples, coincide."""
    return type(sample), repr(sample.tolist() if isinstance(sample, np.ndarray) else sample)


def _is_ordered(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and not math.isnan(value)


def _is_log_scaled(low: float, median: float, high: float) -> bool:
    """Whether the median is nearer to the center of a log scale than to that of a linear one."""
    if low <= 0 or low == high:
        return False
    linear_position = (median - low) / (high - low)
    log_position = math.log(median / low) / math.log(high / low)
    return abs(log_position - 0.5) < abs(linear_position - 0.5)
