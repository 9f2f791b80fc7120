"""Turns the user's declaration of a space into the core's."""

import json
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum
from typing import Any, Self

import numpy as np

from fobo import _core
from fobo._candidates import encode_table
from fobo._choices import Choices
from fobo._codec import Codec, broadcast
from fobo._numbers import MAX_INTEGER, Array, describe, to_array, to_number, to_numbers
from fobo._params import (
    Candidates,
    Choice,
    Fidelity,
    Float,
    Int,
    Known,
    Linear,
    Param,
    Params,
    SpaceLike,
    Unset,
)

Predicate = Callable[[Params], object]
Dimension = Param | Fidelity


class Space:
    """A space of the core, with the codec of its points.

    Args:
        x0: Encoded starting points, which centre open bounds and seed walks within predicates.
        cells: Those of a table of candidates.
        core: The result of the other arguments, if it exists already.
    """

    def __init__(
        self,
        codec: Codec,
        rows: "list[_core.Row]",
        predicates: list[Predicate],
        x0: list[list[float]],
        cells: Array | None = None,
        core: _core.Space | None = None,
    ) -> None:
        self.codec, self._rows, self._predicates, self.x0 = codec, rows, predicates, x0
        # These hold no reference to `self`, which would make a cycle that Python cannot see.
        wrapped = [_wrap_predicate(predicate, codec) for predicate in predicates]
        declarations = json.dumps(codec.declarations)
        self.core = core or _core.Space(declarations, codec.is_array, rows, wrapped, x0, cells)

    @classmethod
    def from_declaration(
        cls,
        space: SpaceLike,
        subject_to: Known | Iterable[Known],
        x0: Params | None,
        fixed: Mapping[str, Any] | None = None,
    ) -> Self:
        """The space that a user declares."""
        if isinstance(space, Candidates):
            codec, cells = encode_table(space.table)
        else:
            codec, cells = _declare_params(space), None
        if fixed is not None:
            _hold_params(codec, fixed)
        known = list(subject_to) if isinstance(subject_to, Iterable) else [subject_to]
        rows = [row for x in known if isinstance(x, Linear) for row in _encode_rows(x, codec)]
        predicates = [x for x in known if not isinstance(x, Linear)]
        return cls(codec, rows, predicates, codec.encode_points(x0), cells)

    @classmethod
    def from_core(cls, core: _core.Space) -> Self:
        """The space of a store."""
        text, is_array, rows = core.describe()
        declarations = json.loads(text)
        choices = {
            x["name"]: Choices.from_store(x["name"], labels, x.get("choice_values", []))
            for x in declarations
            if (labels := x["domain"].get("choice"))
        }
        originals: dict[str, dict[float | None, Any]] = {}
        if (cells := _read_cells(core)) is not None:
            has_empty_cell = np.isnan(cells.reshape(-1, len(declarations))).any(axis=0)
            for x in (declarations[index] for index in np.flatnonzero(has_empty_cell)):
                originals[x["name"]] = {None: math.nan if "float" in x["domain"] else None}
        return cls(Codec(declarations, is_array, choices, originals), rows, [], [], core=core)

    def __reduce__(self) -> tuple[Any, ...]:
        return Space, (self.codec, self._rows, self._predicates, self.x0, _read_cells(self.core))


def _read_cells(core: _core.Space) -> Array | None:
    buffer = core.get_cells()
    return None if buffer is None else np.frombuffer(buffer)


def _declare_params(space: SpaceLike) -> Codec:
    params, is_array = _name_params(space), not isinstance(space, Mapping)
    choices = {
        name: Choices.from_options(
            name, param.options if isinstance(param, Choice) else param.levels
        )
        for name, param in params.items()
        if isinstance(param, Choice | Fidelity)
    }
    if is_array and (choices or any(getattr(param, "when", None) for param in params.values())):
        raise TypeError("a space with choices or a fidelity needs names: give it as a dict")
    declarations = [x for item in params.items() for x in _declare_scalars(*item, choices)]
    return Codec(declarations, is_array, choices)


def _name_params(space: Any) -> dict[str, Dimension]:
    if isinstance(space, Float | Int):
        return {"x": space}
    if isinstance(space, Mapping):
        # Under a name, a list of two numbers might as well mean a choice between them.
        return {name: _to_param(name, param, (tuple,)) for name, param in space.items()}
    entries = list(space) if isinstance(space, Iterable) else [space]
    if entries and not any(isinstance(entry, Dimension | Iterable) for entry in entries):
        raise TypeError(f"the space must be a dict or a list of pairs, not {describe(space)}")
    pair_types = tuple, list, np.ndarray
    return {f"x{i}": _to_param(f"x{i}", param, pair_types) for i, param in enumerate(entries)}


def _to_param(name: str, param: Any, pair_types: tuple[type[Any], ...]) -> Dimension:
    if not isinstance(name, str):
        raise TypeError(f"the name of a parameter must be a string, not {name!r}")
    if isinstance(param, Dimension):
        return param
    if isinstance(param, pair_types) and len(param) == 2:
        return Float(*param)
    if isinstance(param, Candidates):
        raise TypeError(f"parameter {name!r}: Candidates is a whole space, not a parameter")
    # A collection, or another library's distribution, was probably meant to be searched.
    is_collection = isinstance(param, Iterable) and not isinstance(param, str | bytes | Enum | type)
    if is_collection or any(hasattr(param, x) for x in ("rvs", "sample", "low", "choices")):
        raise TypeError(
            f"parameter {name!r} must be a Float, Int, Choice, Fidelity or (low, high) tuple, not "
            f"{describe(param)}. To pass it as a constant, write Choice([value])"
        )
    # As a range, a number can change or widen later and still keep the trials.
    if isinstance(param, float) and math.isfinite(param):
        return Float(param, param)
    return (
        Int(param, param) if type(param) is int and abs(param) <= MAX_INTEGER else Choice([param])
    )


def _declare_scalars(
    name: str, param: Dimension, choices: dict[str, Choices]
) -> Iterator[dict[str, Any]]:
    """The core's form of a scalar parameter, or of each element of a vector parameter."""
    common: dict[str, Any] = {"name": name}
    if name in choices:
        common |= {
            "domain": {"choice": choices[name].labels},
            "choice_values": choices[name].values,
        }
    if isinstance(param, Fidelity):
        description = f"`costs` of parameter {name!r}"
        costs = None if param.costs is None else to_numbers(param.costs, description)
        yield {
            **common,
            "fidelity": {"costs": costs and [_to_finite(x, description) for x in costs]},
        }
        return
    common["when"] = _encode_condition(name, param.when, choices)
    if isinstance(param, Choice):
        index = (
            math.nan if param.default is Unset.UNSET else choices[name].find_index(param.default)
        )
        yield {**common, "default": None if math.isnan(index) else index}
    elif param.shape is None:
        yield common | _encode_range(name, param, param.low, param.high, param.default)
    else:
        shape = _parse_shape(name, param.shape)
        names = _core.list_element_names(name, shape)
        columns = (
            broadcast(np.asarray(x), shape, f"a bound or default of parameter {name!r}").flat
            for x in (param.low, param.high, param.default)
        )
        for element, *numbers in zip(names, *columns, strict=True):
            scalar = _encode_range(element, param, *numbers)
            yield {**common, **scalar, "name": element, "vector_shape": shape}


def _hold_params(codec: Codec, fixed: Mapping[str, Any]) -> None:
    """Adds the `fixed` values to the declarations of `codec`."""
    if not isinstance(fixed, Mapping):
        raise TypeError(f"`fixed` must be a dict of values by name, not {describe(fixed)}")
    try:
        numbers = codec.encode_point(fixed)
    except (TypeError, ValueError) as error:
        raise type(error)(f"`fixed`: {error}") from None
    for name in fixed:
        slot = codec.get_slot(name)
        for index in range(slot.start, slot.start + slot.size):
            value = _to_finite(numbers[index], f"the `fixed` value of {name!r}")
            codec.declarations[index]["fixed"] = value


def _to_finite(value: Any, description: str, open_bound: float | None = None) -> float | None:
    """JSON has no infinity, so an open bound is None."""
    if value is None or (number := to_number(value, description)) == open_bound:
        return None
    if not math.isfinite(number):
        raise ValueError(f"{description} is {number}")
    return number


def _parse_shape(name: str, shape: Any) -> tuple[int, ...]:
    lengths = list(shape) if isinstance(shape, tuple | list) else [shape]
    if not all(hasattr(length, "__index__") and 0 < length < 2**63 for length in lengths):
        raise ValueError(f"parameter {name!r}: `shape` needs positive integers, got {shape!r}")
    return tuple(map(operator.index, lengths))


def _encode_range(
    name: str, param: Float | Int, low: Any, high: Any, default: Any
) -> dict[str, Any]:
    description = f"a bound or step of parameter {name!r}"

    def to_int(value: Any) -> int:
        if not (to_number(value, description).is_integer() and abs(value) < 2**63):
            raise ValueError(f"parameter {name!r} needs integers up to 2^53, not {value}")
        return int(value)

    log = bool(param.log)
    step: float | None
    if isinstance(param, Int):
        kind, (low, high, step) = "int", map(to_int, (low, high, param.step))
    else:
        ends = (low, -math.inf), (high, math.inf), (param.step, None)
        kind, (low, high, step) = "float", (_to_finite(x, description, end) for x, end in ends)
    return {
        "domain": {kind: {"low": low, "high": high, "log": log, "step": step}},
        "default": _to_finite(default, f"`default` of parameter {name!r}"),
    }


def _encode_condition(
    name: str, when: Mapping[str, Any] | None, choices: dict[str, Choices]
) -> dict[str, Any] | None:
    if when is None:
        return None
    if not isinstance(when, Mapping) or len(when) != 1:
        raise ValueError(f"parameter {name!r}: `when` takes one parent, as {{'name': value}}")
    [(parent, values)] = when.items()
    if parent not in choices:
        if isinstance(values, range) and values.step == 1:
            return {"parent": parent, "labels": [f"{values.start}..{values.stop - 1}"]}
        is_several = isinstance(values, Iterable) and not isinstance(values, str)
        return {"parent": parent, "labels": [*map(str, values if is_several else [values])]}
    options = values if isinstance(values, list | range) else [values]
    indices = [*map(choices[parent].find_index, options)]
    if any(map(math.isnan, indices)):
        raise ValueError(f"parameter {name!r}: {parent!r} has no choice {values!r}")
    return {"parent": parent, "labels": [choices[parent].labels[int(i)] for i in indices]}


def _encode_rows(linear: Linear, codec: Codec) -> "Iterator[_core.Row]":
    """One row for a dict or a vector of coefficients, and one for each row of a matrix."""
    if isinstance(linear.coefficients, Mapping):
        terms: list[tuple[str, float]] = []
        for name, coefficients in linear.coefficients.items():
            slot, description = codec.get_slot(name), f"the coefficient of {name!r}"
            weights = broadcast(to_array(coefficients, description), slot.shape, description)
            terms += zip(codec.names[slot.start :], weights.ravel().tolist(), strict=False)
        rows = [terms]
    else:
        matrix = np.atleast_2d(to_array(linear.coefficients, "the coefficients"))
        if matrix.shape[1:] != (len(codec.names),):
            actual, expected = math.prod(matrix.shape[1:]), len(codec.names)
            raise ValueError(f"a constraint has {actual} coefficients for {expected} parameters")
        rows = [[x for x in zip(codec.names, row, strict=True) if x[1]] for row in matrix.tolist()]
    lows, highs = (
        broadcast(np.asarray(bound), (len(rows),), f"`{name}` of a Linear").tolist()
        for name, bound in (("low", linear.low), ("high", linear.high))
    )
    return zip(rows, lows, highs, strict=True)


def _wrap_predicate(predicate: Predicate, codec: Codec) -> Callable[["_core.Named"], object]:
    if not callable(predicate):
        raise TypeError(f"subject_to takes Linear constraints and predicates, not {predicate!r}")
    return lambda point: predicate(codec.decode_point(point))
