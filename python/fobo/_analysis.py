"""The analyses of a study: its model, recommendation, stationarity, advantage and report."""

import json
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import numpy as np

from fobo import _core
from fobo._codec import Codec
from fobo._numbers import Array
from fobo._params import Params
from fobo._trial import Trial


class Prediction(NamedTuple):
    """The median of what a model expects, and the ends of its 95% interval."""

    value: Any
    low: Any
    high: Any


@dataclass(frozen=True, eq=False)
class Recommendation:
    """The feasible trial with the best posterior mean, and an estimate of its noise-free objective.

    Attributes:
        value, low, high: As in `Prediction`. The value that was measured is `trial.value`.
    """

    params: Params
    value: float
    low: float
    high: float
    trial: Trial = field(repr=False)


@dataclass(frozen=True, eq=False)
class Stationarity:
    """How well the best trial satisfies the first-order optimality conditions.

    Attributes:
        optimality: The infinity norm of the projected gradient of the Lagrangian, in the user's
            units, or the largest product of a multiplier and its slack if that is larger.
        relative_optimality: The same error in [0, 1], independent of units and offsets.
        is_stationary: Whether `relative_optimality` is at most 1e-4.
        multipliers: For each measured constraint, the rate at which the objective improves as its
            limit rises from 0.
        linear_multipliers: The same for each row of a `Linear`: negative at its `low`.
        bound_multipliers: The same for each scalar parameter: negative at its lower bound.
    """

    optimality: float
    relative_optimality: float
    is_stationary: bool
    multipliers: Array
    linear_multipliers: Array
    bound_multipliers: Array


class Model:
    """A Gaussian process of one objective, as `Study.model` fitted it."""

    def __init__(self, core: _core.Model, codec: Codec) -> None:
        self._core, self._codec = core, codec

    def predict(self, params: Params) -> Prediction:
        """The noise-free objective: numbers at one point, and arrays at a list of points."""
        rows = self._core.predict(self._codec.encode_points(params))
        if self._codec.is_one_point(params):
            return Prediction(*rows[0])
        return Prediction(*np.reshape(rows, (-1, 3)).T)

    def importances(self) -> dict[str, float]:
        """Each parameter's share of the model's variation over the space."""
        return dict(self._core.importances())

    def leave_one_out(self) -> dict[int, Prediction]:
        """What the other trials predict for each one, by its number. A long study is sampled."""
        return {number: Prediction(*row) for number, row in self._core.leave_one_out()}


class Interval(NamedTuple):
    """An estimate, and the ends of its 90% interval."""

    low: float
    median: float
    high: float


@dataclass(frozen=True)
class Advantage:
    """How a study compares with a typical random search of its length. It prints as a sentence.

    Attributes:
        verdict: "ahead" or "behind" if the whole interval of the speed-up is on one side of 1.
        trials: The finished trials that fobo proposed since the space last changed.
        explored: How many of those were exploration, on which the estimate rests.
        speedup: At 4, a quarter of the trials gave what random search gets from all of them.
        chance: The probability that the speed-up is above 1.
        random_best: The best value that random search typically finds in as many trials.
        random_needs: A lower bound on the trials that it typically needs to match the best.
    """

    verdict: Literal["no-model", "too-few", "ahead", "unclear", "behind"]
    trials: int
    explored: int
    speedup: Interval | None
    random_best: Interval | None
    random_needs: float | None
    message: str = field(repr=False)
    chance: float | None = None

    @classmethod
    def _parse(cls, message: str, figures: str) -> Self:
        fields = json.loads(figures)
        for name in ("speedup", "random_best"):
            fields[name] = fields[name] and Interval(**fields[name])
        return cls(**fields, message=message)

    def __str__(self) -> str:
        return self.message


class Report(str):
    """The text of an HTML page, which a notebook shows inline."""

    def _repr_html_(self) -> str:
        import html

        # A frame keeps the page's styles and the notebook's apart.
        style, page = "width: 100%; height: 48rem; border: 0", html.escape(self)
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{page}"></iframe>'

    def __repr__(self) -> str:
        return f"<Report of {len(self)} characters>"
