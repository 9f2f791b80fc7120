"""Reads numbers and text from Python, NumPy, SciPy, PyTorch and JAX objects."""

import math
import reprlib
from typing import Any, SupportsFloat, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[np.float64]]
MAX_INTEGER = 2**53
"""Integers up to this size are exact in the core, which holds every value as a float."""


def to_number(value: Any, description: str) -> float:
    """The one real number in `value`. `description` names it in an error."""
    if isinstance(value, float):
        return value
    scalar = _to_builtin(value)
    while isinstance(scalar, list) and len(scalar) == 1:
        scalar = _to_builtin(scalar[0])
    if not isinstance(scalar, SupportsFloat):
        raise TypeError(f"{description} must be a number, but it is {describe(value)}")
    return float(scalar)


def to_array(values: Any, description: str, *, is_strict: bool = False) -> Array:
    """`values` as float64 in its own shape, without a copy if possible.

    None becomes NaN and text is parsed, unless `is_strict` refuses both.
    """
    try:
        array = np.asarray(_to_array_like(values))
        if array.dtype.kind == "c":
            raise TypeError
        if is_strict and array.dtype.kind not in "biuf":
            array = np.reshape([to_number(x, description) for x in array.flat], array.shape)
        return np.require(array, np.float64, "A")
    except (TypeError, ValueError):
        raise TypeError(f"{description} must hold numbers, but it is {describe(values)}") from None


def to_numbers(values: Any, description: str) -> list[float]:
    """The numbers in `values`, flattened, with NaN for None."""
    numbers: list[float] = to_array(values, description).ravel().tolist()
    return numbers


def is_array_like(value: Any) -> bool:
    """Whether `value` is a list, a tuple or an array with at least one dimension."""
    return isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0


def is_missing(value: Any) -> bool:
    """Whether `value` is None, NaN or pandas' NA or NaT, as in an empty cell of a table."""
    if isinstance(value, float | np.floating):
        return math.isnan(value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def escape_surrogates(text: str) -> str:
    """`text` with escapes for the lone surrogates of undecodable file names, which UTF-8 lacks."""
    return text.encode("utf-8", "backslashreplace").decode()


def describe(value: Any) -> str:
    """The type and a short form of `value`, for an error message."""
    return "None" if value is None else f"the {type(value).__name__} {reprlib.repr(value)}"


def _to_array_like(values: Any) -> Any:
    if isinstance(values, list | tuple):
        return [x if isinstance(x, float) else _to_array_like(x) for x in values]
    if hasattr(values, "toarray"):  # a SciPy sparse matrix
        return values.toarray()
    if hasattr(values, "detach"):  # a PyTorch tensor, which may be on a GPU or track gradients
        values = values.detach().cpu()
        return values.tolist() if values.is_complex() else values.double().numpy()
    if type(values) is np.ndarray or hasattr(values, "block_until_ready"):  # NumPy or JAX
        return values
    return _to_builtin(values)


def _to_builtin(value: Any) -> Any:
    # Unlike np.asarray, tolist respects masks, and reads arrays on a GPU.
    return value.tolist() if hasattr(value, "tolist") else value
