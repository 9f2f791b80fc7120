"""Prints Markdown tables that also read well in a terminal."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints a table. Floats get three significant digits, and None is an empty cell."""
    lines = [list(header), *([_format_cell(cell) for cell in row] for row in rows)]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")
    print(flush=True)


def format_duration(seconds: float) -> str:
    """A time, in the unit that suits it."""
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size:
            return f"{_format_cell(seconds / size)} {unit}"
    return f"{_format_cell(seconds * 1e6)} µs"


def _format_cell(cell: object) -> str:
    if isinstance(cell, float):
        return f"{cell:,.0f}" if 100 <= abs(cell) < 1e5 else f"{cell:#.3g}"
    return "" if cell is None else str(cell)
