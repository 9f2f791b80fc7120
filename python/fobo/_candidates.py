"""Turns a table of candidates into the core's parameters and cells."""

import math
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from fobo._choices import Choices
from fobo._codec import Codec
from fobo._numbers import MAX_INTEGER, Array, describe, is_missing


@dataclass
class _Column:
    """A column's cells as numbers, with an index for a label and NaN where empty."""

    numbers: Array
    is_integer: bool = False
    choices: Choices | None = None
    originals: dict[float | None, Any] = field(default_factory=dict)


def encode_table(table: Any) -> tuple[Codec, Array]:
    """The codec of a table's rows, and its cells with a row for each candidate."""
    columns = {name: _encode_column(name, cells) for name, cells in _read_columns(table).items()}
    row_count = max((len(column.numbers) for column in columns.values()), default=0)
    if not row_count:
        raise ValueError("the table of candidates is empty")
    for name, column in columns.items():
        if (count := len(column.numbers)) != row_count:
            raise ValueError(f"column {name!r} has {count} cells for {row_count} rows")
    codec = Codec(
        [_declare_column(*item) for item in columns.items()],
        False,
        {name: column.choices for name, column in columns.items() if column.choices},
        {name: column.originals for name, column in columns.items() if column.originals},
    )
    return codec, np.stack([column.numbers for column in columns.values()], axis=1)


def _read_columns(table: Any) -> dict[str, Any]:
    if not isinstance(table, Mapping) and not hasattr(table, "columns"):
        rows = list(table) if isinstance(table, Iterable) else [table]
        if not all(isinstance(row, Mapping) for row in rows):
            raise TypeError(
                "Candidates takes a DataFrame, a dict of columns or a list of dicts, not "
                f"{describe(table)}"
            )
        names = dict.fromkeys(name for row in rows for name in row)
        table = {name: [row.get(name) for row in rows] for name in names}
    columns = {}
    for name in getattr(table, "columns", table):
        if not isinstance(name, str):
            raise TypeError(f"the name of a column must be a string, not {name!r}")
        if name in columns:
            raise ValueError(f"the table has two columns named {name!r}")
        columns[name] = table[name]
    return columns


def _encode_column(name: str, cells: Any) -> _Column:
    is_flat = getattr(cells, "ndim", 1) == 1 and isinstance(cells, Iterable)
    if not is_flat or isinstance(cells, str | bytes | Mapping | set | frozenset):
        raise TypeError(f"column {name!r} must be a list of cells, not {describe(cells)}")
    dtype = getattr(cells, "dtype", None)
    if isinstance(dtype, np.dtype) and dtype.kind == "f" and not np.ma.isMaskedArray(cells):
        numbers = np.asarray(cells, dtype=float)
        return _Column(numbers, originals={None: math.nan} if np.isnan(numbers).any() else {})
    # Unlike iteration, tolist gives Python numbers and respects masks, but it converts dates.
    is_converted = hasattr(cells, "tolist") and getattr(dtype, "kind", "") not in ("M", "m")
    cells = cells.tolist() if is_converted else list(cells)
    types = set(map(type, cells))
    if types == {int} and max(map(abs, cells)) < MAX_INTEGER:
        return _Column(np.array(cells, dtype=float), is_integer=True)
    if types == {float}:
        return _encode_column(name, np.array(cells))

    present = [cell for cell in cells if not is_missing(cell)]
    originals: dict[float | None, Any] = {}
    if len(present) < len(cells):
        originals[None] = next(filter(is_missing, cells))
    if not all(map(_is_descriptor, present)):
        options = {_to_key(cell): cell for cell in present}
        indices = {key: index for index, key in enumerate(options)}
        numbers = np.array([math.nan if is_missing(x) else indices[_to_key(x)] for x in cells])
        choices = Choices.from_options(name, options.values())
        return _Column(numbers.astype(float), choices=choices, originals=originals)
    is_integer = all(isinstance(cell, Integral) for cell in present)
    core_type = int if is_integer else float
    originals |= {float(cell): cell for cell in present if type(cell) is not core_type}
    numbers = np.array([math.nan if is_missing(cell) else float(cell) for cell in cells])
    return _Column(numbers, is_integer, originals=originals)


def _is_descriptor(cell: Any) -> bool:
    """Whether `cell` is a number. A Boolean, or an integer that a float would round, is a label."""
    if isinstance(cell, Integral):
        return not isinstance(cell, bool) and abs(int(cell)) < MAX_INTEGER
    return isinstance(cell, Real | Decimal)


def _to_key(cell: Any) -> object:
    """A key under which equal labels meet, but not 1 and True."""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, list | tuple | dict):
        return type(cell), repr(cell)
    return type(cell), cell if isinstance(cell, Hashable) else id(cell)


def _declare_column(name: str, column: _Column) -> dict[str, Any]:
    """The core derives the bounds of a numeric column from its cells."""
    if choices := column.choices:
        return {"name": name, "domain": {"choice": choices.labels}, "choice_values": choices.values}
    kind, step = ("int", 1) if column.is_integer else ("float", None)
    return {"name": name, "domain": {kind: {"low": 0, "high": 0, "log": False, "step": step}}}
