"""Checks the user's integer arguments."""

import operator
from typing import Any


def to_int(value: Any, name: str, minimum: int, maximum: int = 2**64 - 1) -> int:
    """`value` as an `int` in [minimum, maximum]. `name` names it in an error."""
    if not hasattr(value, "__index__") or value < minimum:
        raise ValueError(f"{name} must be an integer of at least {minimum}, not {value!r}")
    if value > maximum:
        raise ValueError(f"{name} must be at most {maximum}, not {value!r}")
    return operator.index(value)


def to_optional_int(value: Any, name: str, minimum: int, maximum: int = 2**64 - 1) -> int | None:
    """Like `to_int`, but None passes."""
    return None if value is None else to_int(value, name, minimum, maximum)
