"""What an evaluation returns, and its conversion to and from the core's form."""

import json
import math
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from fobo import _core
from fobo._codec import Codec, broadcast
from fobo._numbers import Array, describe, escape_surrogates, is_array_like, to_array, to_number
from fobo._params import Params
from fobo._space import Space


@dataclass(frozen=True)
class Constraint:
    """A measured constraint, which holds where `value` is at most 0, or an array of them.

    Attributes:
        gradient: As in `Outcome`. For an array of values, the Jacobian: a matrix with a row for
            each value, or a dict of its columns by name.
        tolerance: Makes it an equality, which holds where `value` is this close to 0.
        slope, error: As in `Outcome`. Like `tolerance`, one for each value or one for all.
    """

    value: Any
    gradient: Any = None
    _: KW_ONLY
    tolerance: Any = None
    slope: Any = None
    error: Any = None


@dataclass(frozen=True)
class Residuals:
    """The residuals of a least-squares objective, whose value is their sum of squares.

    The objective returns it, alone or as the `value` of an `Outcome`.

    Attributes:
        residuals: An array, in the same order for every trial.
        jacobian: A matrix with a row for each residual, or a dict of its columns by name.
    """

    residuals: Any
    jacobian: Any = None


@dataclass(frozen=True)
class Outcome:
    """All that one evaluation found, in the user's units.

    With several objectives, `value`, `gradient`, `slope` and `error` hold one entry for each.

    Attributes:
        value: A number or `Residuals`. NaN or an infinity makes the trial a failed one.
        gradient: An array in the order of declaration, over all parameters or the continuous
            ones, or a dict by name. NaN or a missing name marks an unknown entry.
        slope: The derivative along `direction`.
        direction: What the slopes were measured along, if not the trial's own direction.
        error: The standard error of the value.
        constraints: Numbers that should be at most 0, (value, gradient) tuples or `Constraint`s,
            in the same order for every trial. A trial lists an array of them one by one.
        cost: What the evaluation cost, in the unit of `cost_budget`, such as seconds. In a report,
            the trial's total so far.
        info: Kept with the trial as JSON: other metrics, paths of artifacts. What JSON cannot
            hold is kept as text.
        residuals: In a trial, the `Residuals` whose sum of squares `value` is.
        is_marked_infeasible: Makes the trial infeasible whatever its constraints.
    """

    value: Any
    gradient: Any = None
    _: KW_ONLY
    slope: Any = None
    direction: Any = None
    error: Any = None
    constraints: Any = ()
    cost: Any = None
    info: Mapping[str, Any] = field(default_factory=dict)
    residuals: Residuals | None = None
    is_marked_infeasible: bool = False


def parse_report(value: Any, objective_count: int) -> float | Outcome:
    """The value of one step. A single number stays a float, which is far quicker to record."""
    if isinstance(value, Outcome):
        return value
    if objective_count > 1 or isinstance(value, Residuals):
        return Outcome(value)
    return to_number(value, "the value of a step")


def encode(outcome: Outcome, space: Space, objectives: int) -> "_core.Outcome[Array]":
    """The core's form of an outcome."""
    codec, direction, constraints = space.codec, outcome.direction, outcome.constraints
    residuals = outcome.value if isinstance(outcome.value, Residuals) else outcome.residuals
    if direction is not None:
        direction = codec.encode_derivatives(direction, "the direction", fill_value=0.0)
    if isinstance(constraints, Constraint):
        constraints = [constraints]
    if not isinstance(constraints, Iterable) or isinstance(constraints, Mapping):
        raise TypeError(f"the constraints must be a list, not {describe(constraints)}")
    if not isinstance(outcome.info, Mapping):
        raise TypeError(f"the info must be a dict, not {describe(outcome.info)}")
    return {
        "objectives": _encode_objectives(outcome, codec, objectives),
        "constraints": [row for given in constraints for row in _encode_constraint(given, codec)],
        "direction": direction,
        "residuals": None if residuals is None else _encode_residuals(residuals, codec),
        "is_marked_infeasible": bool(outcome.is_marked_infeasible),
        "cost": None if outcome.cost is None else to_number(outcome.cost, "the cost"),
        "info": json.dumps(_to_json_types(outcome.info)) if outcome.info else None,
    }


def decode(outcome: "_core.Outcome[bytearray]", codec: Codec, params: Params) -> Outcome:
    """The user's form of the outcome at `params`."""

    def gather(column: tuple[Any, ...]) -> Any:
        return column if len(column) > 1 and any(x is not None for x in column) else column[0]

    rows = [
        (value, codec.decode_derivatives(gradient, params), slope, error)
        for value, gradient, slope, error in outcome["objectives"]
    ]
    value, gradient, slope, error = map(gather, zip(*rows, strict=True))
    return Outcome(
        value,
        gradient,
        slope=slope,
        direction=codec.decode_derivatives(outcome["direction"], params),
        error=error,
        constraints=[
            Constraint(
                value,
                codec.decode_derivatives(gradient, params),
                tolerance=tolerance,
                slope=slope,
                error=error,
            )
            for (value, gradient, slope, error), tolerance in outcome["constraints"]
        ],
        cost=outcome["cost"],
        info=json.loads(outcome["info"]) if outcome["info"] else {},
        residuals=_decode_residuals(*outcome["residuals"]) if outcome["residuals"] else None,
        is_marked_infeasible=outcome["is_marked_infeasible"],
    )


def _encode_objectives(outcome: Outcome, codec: Codec, count: int) -> "list[_core.Measure[Array]]":
    names = "value", "gradient", "slope", "error"
    parts = outcome.value, outcome.gradient, outcome.slope, outcome.error
    if isinstance(outcome.value, Residuals):
        if count > 1:
            raise ValueError(f"Residuals are one objective, but the study has {count}")
        if any(part is not None for part in parts[1:]):
            raise ValueError("Residuals take a `jacobian`, and no `gradient`, `slope` or `error`")
        return []
    if count == 1:
        return [_encode_measure(codec, "the objective's value", *parts)]
    if isinstance(outcome.value, float) and not math.isfinite(outcome.value):
        return [(outcome.value, None, None, None)] * count
    columns = [_split_by_objective(x, name, count) for x, name in zip(parts, names, strict=True)]
    rows = zip(*columns, strict=True)
    return [_encode_measure(codec, "the objective's value", *row) for row in rows]


def _encode_measure(
    codec: Codec, description: str, value: Any, gradient: Any, slope: Any, error: Any
) -> "_core.Measure[Array]":
    return (
        to_number(value, description),
        None if gradient is None else codec.encode_derivatives(gradient, "the gradient"),
        None if slope is None else to_number(slope, "the slope"),
        None if error is None else to_number(error, "the standard error"),
    )


def _encode_constraint(
    given: Any, codec: Codec
) -> "Iterable[tuple[_core.Measure[Array], float | None]]":
    """The scalar constraints in `given`, each with its tolerance."""
    if not isinstance(given, Constraint):
        is_pair = isinstance(given, tuple) and len(given) == 2
        given = Constraint(*given) if is_pair else Constraint(given)
    if not is_array_like(given.value):
        parts = given.value, given.gradient, given.slope, given.error
        return [(_encode_measure(codec, "a constraint", *parts), given.tolerance)]
    values = to_array(given.value, "a constraint", is_strict=True)
    absent: list[Any] = [None] * values.size

    def spread(name: str) -> list[Any]:
        if (part := getattr(given, name)) is None:
            return absent
        description = f"`{name}` of a Constraint"
        array = broadcast(to_array(part, description), values.shape, description)
        return list(array.ravel().tolist())

    gradients = absent
    if given.gradient is not None:
        gradients = list(codec.encode_derivatives(given.gradient, "the Jacobian", values.size))
    measures = zip(
        values.ravel().tolist(), gradients, spread("slope"), spread("error"), strict=True
    )
    return zip(measures, spread("tolerance"), strict=True)


def _encode_residuals(given: Residuals, codec: Codec) -> tuple[Array, Array | None]:
    values = to_array(given.residuals, "the residuals", is_strict=True).ravel()
    if values.size == 0:
        raise ValueError("`residuals` is empty")
    if given.jacobian is None:
        return values, None
    return values, codec.encode_derivatives(given.jacobian, "the Jacobian", values.size)


def _decode_residuals(buffer: bytearray, jacobian: bytearray | None) -> Residuals:
    values = np.frombuffer(buffer)
    return Residuals(values, np.frombuffer(jacobian).reshape(values.size, -1) if jacobian else None)


def _split_by_objective(part: Any, name: str, count: int) -> list[Any]:
    if part is None:
        return [None] * count
    entries = list(part) if is_array_like(part) else []
    if len(entries) != count:
        raise ValueError(
            f"the {name} needs an entry for each of {count} objectives, but it is {describe(part)}"
        )
    return entries


def _to_json_types(value: Any) -> Any:
    """`value` in the types that the core's JSON holds exactly."""
    match value.tolist() if hasattr(value, "tolist") else value:
        case Mapping() as mapping:
            return {escape_surrogates(str(k)): _to_json_types(x) for k, x in mapping.items()}
        case list(entries) | tuple(entries):
            return [_to_json_types(entry) for entry in entries]
        case float(number) if math.isfinite(number):
            return number
        case int(number) if -(2**63) <= number < 2**64:
            return number
        case None:
            return None
        case other:
            return escape_surrogates(str(other))
