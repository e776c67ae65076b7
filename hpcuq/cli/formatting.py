"""Plain-text formatting of tables and counts."""

from collections.abc import Iterable, Sequence


def format_table(header: Sequence[str], rows: Iterable[Sequence[object]], digits: int = 5) -> str:
    """Align the first column left and the others right. Floats get `digits` significant digits."""
    text_rows = [list(header), *([_format_cell(cell, digits) for cell in row] for row in rows)]
    first_width, *other_widths = (max(map(len, column)) for column in zip(*text_rows))
    lines = []
    for first_cell, *other_cells in text_rows:
        padded_cells = [first_cell.ljust(first_width), *map(str.rjust, other_cells, other_widths, strict=True)]
        lines.append("  ".join(padded_cells).rstrip())
    return "\n".join(lines)


def format_count(count: int, noun: str) -> str:
    """Return, for example, "1 rank" or "1,024 ranks"."""
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _format_cell(cell: object, digits: int) -> str:
    return f"{cell:.{digits}g}" if isinstance(cell, float) else str(cell)
