"""Maps the options of a choice, which may be any objects, to labels and JSON values.

The label is what tables and reports show. The JSON value identifies the option in a store:

    None, a boolean, a number, a string, or a list of these    itself
    NaN or an infinity                                          {"float": "inf"}
    another Python literal, such as a tuple                     {"literal": "(8, 8)"}
    any other object                                            {"object": its name or content hash}
"""

import ast
import contextlib
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterable
from numbers import Number
from typing import Any, Self

import numpy as np

from fobo._numbers import escape_surrogates, is_missing


class Choices:
    """The options of one parameter, with a label and a JSON value for each."""

    def __init__(self, name: str, options: list[Any], labels: list[str], values: list[Any]) -> None:
        self._name, self.options, self.labels, self.values = name, options, labels, values
        self._options_by_label = dict(zip(labels, options, strict=True))
        self._indices_by_id = {id(option): index for index, option in enumerate(options)}
        self._indices_by_json = {json.dumps(value): index for index, value in enumerate(values)}

    @classmethod
    def from_options(cls, name: str, options: Iterable[Any]) -> Self:
        """The choices that a user declares."""
        # The order of a set changes from one process to the next, and the proposals with it.
        if isinstance(options, str | set | frozenset) or not isinstance(options, Iterable):
            raise TypeError(f"parameter {name!r} needs a list of options, not {options!r}")
        options = list(options)
        values = _identify_objects(options, [_encode_option(option) for option in options])
        return cls(name, options, _create_labels(options, values), values)

    @classmethod
    def from_store(cls, name: str, labels: list[str], values: list[Any]) -> Self:
        """The choices of a store. An object, or an option without a value, becomes its label."""
        options = [*map(_decode_option, labels, values)] if values else labels
        return cls(name, options, labels, values)

    def __reduce__(self) -> tuple[Any, ...]:
        return Choices, (self._name, self.options, self.labels, self.values)

    def get_option(self, label: Any) -> Any:
        """The option with this label. One that another process has added stays a label."""
        return self._options_by_label.get(label, label)

    def find_index(self, option: Any) -> float:
        """The index of `option`, or NaN for a missing value that matches no option."""
        if id(option) in self._indices_by_id:
            return self._indices_by_id[id(option)]
        value = _encode_option(option)
        if (index := self._indices_by_json.get(json.dumps(value))) is not None:
            return index
        if is_missing(option):
            # pandas turns None into NaN or NA.
            return self._indices_by_json.get("null", math.nan)
        matches = self._find_inexact_matches(option)
        if len(matches) > 1:
            labels = ", ".join(self.labels[index] for index in matches)
            raise ValueError(f"parameter {self._name!r}: {option!r} is ambiguous between {labels}")
        if not matches:
            raise ValueError(f"parameter {self._name!r} has no choice {option!r}")
        return matches[0]

    def _find_inexact_matches(self, option: Any) -> list[int]:
        """The options equal to a number of another type, or else those that print alike."""
        options = list(enumerate(self.options))
        if isinstance(option, Number | np.bool_):
            equal = [i for i, x in options if isinstance(x, Number | np.bool_) and x == option]
            if equal:
                return equal
        label = _format_label(option)
        if label in self._options_by_label:
            return [self.labels.index(label)]
        # JSON turns a tuple into a list.
        labels = {label, _format_label(tuple(option)) if isinstance(option, list) else label}
        matches = [index for index, known in options if _format_label(known) in labels]
        if len(matches) > 1:
            copy = {"object": f"{label} #{_compute_fingerprint(option)}"}
            return [index for index in matches if self.values[index] == copy] or matches
        return matches


def _encode_option(option: Any) -> Any:
    """The JSON value of `option`, with an object identified by its label alone."""
    is_numpy_scalar = isinstance(option, np.generic) and option.dtype.kind in "biufcSU"
    value = option.item() if is_numpy_scalar else option
    if _is_json(value):
        return value
    if type(value) is float:
        return {"float": repr(value)}
    if type(value) in (tuple, list, dict, str, bytes, int, complex):
        with contextlib.suppress(ValueError, SyntaxError, TypeError):
            if repr(ast.literal_eval(text := repr(value))) == text:
                return {"literal": text}
    return {"object": _format_label(option)}


def _is_json(value: Any) -> bool:
    """Whether the core's JSON returns `value` unchanged."""
    if type(value) is list:
        return all(map(_is_json, value))
    return (
        value is None
        or type(value) is bool
        or (type(value) is int and abs(value) < 2**63)
        or (type(value) is float and math.isfinite(value))
        or (type(value) is str and value == escape_surrogates(value))
    )


def _decode_option(label: str, value: Any) -> Any:
    match value:
        case {"float": str(text)}:
            return float(text)
        case {"literal": str(text)}:
            return ast.literal_eval(text)
        case dict():
            return label
    return value


def _identify_objects(options: list[Any], values: list[Any]) -> list[Any]:
    """`values`, with a content hash added to the objects that share a label.

    Objects whose content does not distinguish them either get a random identifier, so that a resume
    is refused rather than matched by position. An object that is listed twice keeps equal values,
    which the core refuses.
    """
    names = {
        id(option): value["object"]
        for option, value in zip(options, values, strict=True)
        if isinstance(value, dict) and "object" in value
    }
    name_counts = Counter(names.values())
    ambiguous = {id(x): x for x in options if name_counts[names.get(id(x))] > 1}
    fingerprints = {key: _compute_fingerprint(option) for key, option in ambiguous.items()}
    fingerprint_counts = Counter(fingerprints.values())
    for key, fingerprint in fingerprints.items():
        is_unique = fingerprint is not None and fingerprint_counts[fingerprint] == 1
        names[key] += f" #{fingerprint if is_unique else os.urandom(8).hex()}"
    return [
        {"object": names[id(option)]} if id(option) in names else value
        for option, value in zip(options, values, strict=True)
    ]


def _compute_fingerprint(option: Any) -> str | None:
    from fobo._fingerprint import compute_fingerprint

    return compute_fingerprint(option)


def _create_labels(options: list[Any], values: list[Any]) -> list[str]:
    """A distinct label for each distinct option: 1 and "1" become `1` and `'1'`."""
    labels = [_format_label(option) for option in options]
    counts = Counter(labels)
    labels = [
        repr(value) if counts[label] > 1 and not isinstance(value, dict) else label
        for label, value in zip(labels, values, strict=True)
    ]
    # A repeated option keeps its label, by which the core refuses it.
    counts = Counter(label for label, _ in set(zip(labels, map(json.dumps, values), strict=True)))
    return [f"{x} #{index}" if counts[x] > 1 else x for index, x in enumerate(labels)]


def _format_label(option: Any) -> str:
    if isinstance(option, str):
        return escape_surrogates(str(option))
    text = re.sub(r" at 0x[0-9a-fA-F]+", "", str(getattr(option, "__name__", option)))
    return escape_surrogates(text)
