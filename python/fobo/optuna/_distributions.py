"""Converts Optuna's distributions and values to fobo's."""

import math
from typing import Any, TypeAlias

from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)

from fobo._params import Choice, Float, Int, Param
from fobo._study import Study

Range: TypeAlias = FloatDistribution | IntDistribution


def create_param(distribution: BaseDistribution, when: dict[str, list[Any]] | None = None) -> Param:
    """Returns the parameter with the same values, by which `warm_start` matches its choices."""
    match distribution:
        case FloatDistribution(low=low, high=high, log=log, step=step):
            return Float(low, high, log=log, step=step, when=when)
        case IntDistribution(low=low, high=high, log=log, step=step):
            return Int(low, high, log=log, step=step, when=when)
        case CategoricalDistribution(choices=choices):
            # Optuna allows a repeated choice, and stores it under its first index.
            indices = dict.fromkeys(map(distribution.to_internal_repr, choices))
            return Choice([choices[int(index)] for index in indices], when=when)
    raise TypeError(f"unsupported distribution {distribution!r}")


def check_choices(name: str, distribution: BaseDistribution) -> None:
    """Rejects choices such as 1 and 1.0, whose results Optuna would all record under the first."""
    if isinstance(distribution, CategoricalDistribution):
        for choice in distribution.choices:
            stored = distribution.to_external_repr(distribution.to_internal_repr(choice))
            if repr(stored) != repr(choice):
                raise ValueError(
                    f"Optuna stores the choice {choice!r} of parameter {name!r} as {stored!r}, "
                    "because they compare equal: suggest strings and map them to these values"
                )


def drop_constants(space: dict[str, BaseDistribution]) -> dict[str, BaseDistribution]:
    """Returns the parameters that have more than one value."""
    return {name: d for name, d in space.items() if not d.single()}


def sample_value(name: str, distribution: BaseDistribution, **options: Any) -> Any:
    """Returns the first proposal of a `Study` with `options` and this parameter alone."""
    return Study({name: create_param(distribution)}, **options).ask().params[name]


def encode_fraction(distribution: Range, value: float) -> float:
    """Returns the relative position of `value` in the range, on the range's scale."""
    low, high = _get_scaled_bounds(distribution)
    scaled = math.log(value) if distribution.log else value
    return 0.5 if low == high else (scaled - low) / (high - low)


def decode_fraction(distribution: Range, fraction: float) -> float:
    """Returns the value at the relative position `fraction`, rounded to the range's step."""
    low, high = _get_scaled_bounds(distribution)
    value = low + fraction * (high - low)
    value = math.exp(value) if distribution.log else value
    if step := distribution.step:
        value = distribution.low + round((value - distribution.low) / step) * step
    value = min(max(value, distribution.low), distribution.high)
    return int(value) if isinstance(distribution, IntDistribution) else value


def _get_scaled_bounds(distribution: Range) -> tuple[float, float]:
    # Half a step on each side gives the end points bins as wide as the others.
    margin = (distribution.step or 0) / 2
    low, high = distribution.low - margin, distribution.high + margin
    return (math.log(low), math.log(high)) if distribution.log else (low, high)
