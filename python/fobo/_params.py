"""What a user declares: parameters and known constraints."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import Enum
from typing import Any, TypeAlias

Params: TypeAlias = Any
"""A point: an array in a box, and a dict of the active parameters in a space with names."""


class Unset(Enum):
    """Stands for an omitted argument where None is a valid one."""

    UNSET = 0


@dataclass(frozen=True)
class Float:
    """A real number from `low` to `high`, both included.

    Attributes:
        low, high: None or an infinity makes a bound open, which needs `x0`. With a `shape`, each
            may be an array.
        log: Search on a log scale.
        step: Take only `low`, `low + step`, and so on.
        when: Be active only under an earlier choice or integer, as in `{"optimizer": "sgd"}`. A
            list or a range gives several values, as in `{"layers": range(2, 5)}`.
        shape: Makes it an array of this length or shape, whose neighbouring elements the search
            may assume to be related.
        default: The best guess. The search starts there, and it stands in where a partial point,
            or a trial from before the parameter was added, has no value.
    """

    low: Any
    high: Any
    _: KW_ONLY
    log: bool = False
    step: float | None = None
    when: Mapping[str, Any] | None = None
    shape: int | Sequence[int] | None = None
    default: Any = None


@dataclass(frozen=True)
class Int:
    """An integer from `low` to `high`, both included. The keywords are those of `Float`."""

    low: Any
    high: Any
    _: KW_ONLY
    log: bool = False
    step: int = 1
    when: Mapping[str, Any] | None = None
    shape: int | Sequence[int] | None = None
    default: Any = None


@dataclass(frozen=True)
class Choice:
    """One of some options, which have no order and may be any objects. See `Float` for the rest."""

    options: Sequence[Any]
    _: KW_ONLY
    when: Mapping[str, Any] | None = None
    default: Any = Unset.UNSET


@dataclass(frozen=True)
class Fidelity:
    """A parameter that trades accuracy for cost, such as a mesh size or a share of the data.

    The search chooses a level for each trial. The best trial is always at the last level.

    Attributes:
        levels: From the cheapest approximation to the true objective. They may be any objects.
        costs: The cost of a trial at each level. If None, the levels must be positive numbers: the
            last costs 1, and the others in proportion to their size if they increase, or to its
            inverse if they decrease.
    """

    levels: Sequence[Any]
    costs: Sequence[float] | None = None


@dataclass(frozen=True, eq=False)
class Candidates:
    """A whole space whose points are the rows of a table. The objective gets one row as a dict.

    A column of numbers is a descriptor, and any other holds labels. Equal rows are one candidate.
    The model ignores a constant column, and one with another label in every row, such as a name.

    Attributes:
        table: A `DataFrame`, a dict of columns or a list of dicts. Cells may be empty.
    """

    table: Any = field(repr=False)


@dataclass(frozen=True)
class Linear:
    """A known constraint: `low <= sum(coefficient * parameter) <= high`.

    Equal bounds make it an equality. An inactive parameter counts as 0.

    Attributes:
        coefficients: A dict by name, or one for each parameter in the order of declaration. A
            matrix gives one constraint for each row, and `low` and `high` may then be arrays.
    """

    coefficients: Mapping[str, Any] | Iterable[Any]
    _: KW_ONLY
    low: Any = None
    high: Any = None


Param: TypeAlias = Float | Int | Choice
SpaceLike: TypeAlias = (
    Mapping[str, Any]
    | Iterable[Float | Int | Iterable[float | None] | float]
    | Float
    | Int
    | Candidates
)
"""Parameters and constants by name, a box of (low, high) pairs, a vector parameter, or a table."""
Known: TypeAlias = Linear | Callable[[Params], object]
"""A constraint that is checked before a trial is spent: linear, or any cheap predicate."""
