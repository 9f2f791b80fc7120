"""Converts points and derivatives between the user's form and the core's flat arrays."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fobo import _core
from fobo._choices import Choices
from fobo._numbers import Array, is_array_like, is_missing, to_array, to_number, to_numbers
from fobo._params import Params


@dataclass(frozen=True)
class Slot:
    """Where a scalar or a vector parameter lies in a flat array."""

    start: int
    size: int
    shape: tuple[int, ...]
    is_integer: bool
    is_continuous: bool


class Codec:
    """The core takes a point as numbers, with an index for a choice and NaN where inactive.

    Args:
        declarations: The scalar parameters, as the core serializes them.
        is_array: Whether a point is an array and not a dict.
        originals: For a column of a table, the cells that the core would return as another type, by
            their number, and its empty cell under None.
    """

    def __init__(
        self,
        declarations: list[dict[str, Any]],
        is_array: bool,
        choices: dict[str, Choices],
        originals: dict[str, dict[float | None, Any]] | None = None,
    ) -> None:
        self.declarations, self.is_array, self.choices = declarations, is_array, choices
        self._originals = originals or {}
        self.empty_cells = {name: x[None] for name, x in self._originals.items() if None in x}
        self.names: list[str] = [declaration["name"] for declaration in declarations]
        self.vectors: dict[str, Slot] = {}
        self._slots: dict[str, Slot] = {}
        self._vector_names: dict[str, str] = {}
        for index, (name, declaration) in enumerate(zip(self.names, declarations, strict=True)):
            [(kind, domain)] = declaration["domain"].items()
            traits = kind == "int", kind == "float" and domain["step"] is None
            self._slots[name] = Slot(index, 1, (), *traits)
            if shape := tuple(declaration.get("vector_shape", ())):
                vector_name = self._vector_names[name] = name.rpartition("[")[0]
                self.vectors.setdefault(vector_name, Slot(index, math.prod(shape), shape, *traits))
        self._slots |= self.vectors
        # An array keeps the shape of a single vector parameter, and is otherwise flat.
        shapes = (slot.shape for slot in self.vectors.values() if slot.size == len(self.names))
        self._array_shape = next(shapes, (len(self.names),))

    @property
    def constant_names(self) -> frozenset[str]:
        """The choices and the constants, which reach an objective as they were declared."""
        ranges = ((x["name"], x["domain"].get("float")) for x in self.declarations)
        constants = (name for name, x in ranges if x and x["low"] == x["high"] is not None)
        return frozenset([*self.choices, *constants])

    def decode_point(self, point: "_core.Named") -> Params:
        """The user's form of the active scalar parameters."""
        if self.is_array:
            return np.array([x for _, x in point], dtype=float).reshape(self._array_shape)
        params = self.decode_scalars(point)
        if not self.vectors:
            return params
        grouped: dict[str, Any] = {}
        for name, value in params.items():
            if (vector_name := self._vector_names.get(name)) is None:
                grouped[name] = value
            elif vector_name not in grouped:
                slot = self.vectors[vector_name]
                elements = [params[x] for x in self.names[slot.start : slot.start + slot.size]]
                grouped[vector_name] = np.array(elements).reshape(slot.shape)
        return grouped

    def decode_scalars(self, point: "_core.Named") -> dict[str, Any]:
        """The values of the active scalar parameters, by name."""
        choices = self.choices
        params = {name: choices[name].get_option(x) if name in choices else x for name, x in point}
        if not self._originals:
            return params
        row: dict[str, Any] = {name: params.get(name) for name in self.names} | params
        for name, originals in self._originals.items():
            if name not in choices or name not in params:
                row[name] = originals.get(row[name], row[name])
        return row

    def decode_derivatives(self, buffer: bytearray | None, params: Params) -> Params | None:
        """A gradient or a direction in the shape of `params`. A dict omits discrete parameters."""
        if buffer is None:
            return None
        entries = np.frombuffer(buffer)
        if self.is_array:
            return entries.reshape(self._array_shape)
        numbers = entries.tolist()
        return {
            name: entries[slot.start : slot.start + slot.size].reshape(slot.shape)
            if slot.shape
            else numbers[slot.start]
            for name in params
            if (slot := self._slots.get(name)) and slot.is_continuous
        }

    def encode_point(self, params: Params) -> list[float]:
        """The numbers of a point that is given by name, or flat in the order of declaration."""
        if not _has_names(params):
            if not self.choices:
                return to_numbers(params, "the point")
            if len(params) != len(self.names):
                count = len(self.names)
                raise ValueError(f"the point has {len(params)} values for {count} parameters")
            params = dict(zip(self.names, params, strict=True))
        numbers = [math.nan] * len(self.names)
        for name, value in params.items():
            slot, description = self.get_slot(name), f"parameter {name!r}"
            if name in self.choices:
                numbers[slot.start] = self.choices[name].find_index(value)
            elif is_missing(value):
                continue
            elif slot.shape:
                elements = broadcast(to_array(value, description), slot.shape, description)
                numbers[slot.start : slot.start + slot.size] = elements.ravel().tolist()
            else:
                numbers[slot.start] = to_number(value, description)
        return numbers

    def encode_points(self, points: Params | None) -> list[list[float]]:
        """The numbers of no point, one point or a list of points."""
        if points is None:
            return []
        return [*map(self.encode_point, [points] if self.is_one_point(points) else points)]

    def is_one_point(self, given: Any) -> bool:
        """Whether `given` is a point, and not a list of points."""
        if _has_names(given) or not isinstance(given, Collection):
            return True
        if not all(_has_names(entry) or is_array_like(entry) for entry in given):
            return True
        is_matrix = self.is_array and len(self._array_shape) > 1
        return is_matrix and to_array(given, "the point").shape == self._array_shape

    def encode_derivatives(
        self, entries: Any, description: str, row_count: int = 1, fill_value: float = math.nan
    ) -> Array:
        """A matrix with a row for each output, from an array or from a dict of columns by name.

        The core checks the number of columns. `fill_value` stands for the names that a dict omits.
        """
        if not _has_names(entries):
            return _split_rows(to_array(entries, description), row_count, description)
        matrix = np.full((row_count, len(self.names)), fill_value)
        for name, entry in entries.items():
            slot, entry_description = self.get_slot(name), f"{description} of {name!r}"
            if entry is None or (not slot.is_continuous and self._has_float_values(name)):
                continue
            if not slot.is_continuous:
                raise ValueError(f"parameter {name!r} is not continuous, so it has no derivative")
            columns = _split_rows(to_array(entry, entry_description), row_count, entry_description)
            if columns.shape[1] != slot.size:
                raise ValueError(
                    f"{entry_description} has {columns.size} entries, expected "
                    f"{row_count * slot.size}"
                )
            matrix[:, slot.start : slot.start + slot.size] = columns
        return matrix

    def get_slot(self, name: str) -> Slot:
        """The slot of a scalar parameter, of a vector parameter or of one of its elements."""
        if name not in self._slots:
            raise ValueError(f'there is no parameter "{name}"')
        return self._slots[name]

    def _has_float_values(self, name: str) -> bool:
        """Autodiff gives a derivative for every float, also on a grid or in a choice."""
        if name in self.choices:
            return any(isinstance(option, float) for option in self.choices[name].options)
        return not self._slots[name].is_integer


def broadcast(values: Any, shape: tuple[int, ...], description: str) -> Any:
    """`values` as an array of `shape`, by NumPy's rules."""
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise ValueError(f"{description} has shape {np.shape(values)}, expected {shape}") from None


def _split_rows(array: Array, row_count: int, description: str) -> Array:
    """Flattens the leading axes into `row_count` rows. A transposed matrix is refused."""
    leading_sizes = (math.prod(array.shape[:count]) for count in range(array.ndim + 1))
    if row_count not in leading_sizes:
        raise ValueError(
            f"{description} has shape {array.shape}, but needs one row for each of {row_count} "
            "values"
        )
    return array.reshape(row_count, array.size // max(row_count, 1))


def _has_names(given: Any) -> bool:
    """Whether it is a dict or, like a row of a pandas table, has names as one does."""
    if isinstance(given, Mapping):
        return not hasattr(given, "toarray")  # a sparse DOK matrix is a dict
    return hasattr(given, "keys") and all(isinstance(key, str) for key in given.keys())  # noqa: SIM118
