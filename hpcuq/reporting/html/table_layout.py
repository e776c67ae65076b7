"""Arrange a table for the page: one that is too wide to print continues in further parts."""

from dataclasses import dataclass, replace
from math import ceil

from hpcuq.reporting.html import settings
from hpcuq.reporting.tables import Table

CELL_PADDING = 2  # characters
MIN_WRAPPED_WIDTH = 14  # characters, as the style sheet gives a cell that wraps


@dataclass(frozen=True)
class TablePart:
    header: list[str]
    rows: list[list[str]]
    is_text_column: list[bool]


def split_table(table: Table, max_rows: int | None) -> list[TablePart]:
    """Format the first `max_rows` rows. Each part repeats the first column."""
    table = replace(table, rows=table.rows[:max_rows]).arrange_for_display()
    columns = zip(*table.format_rows())
    widths = [_estimate_width(heading, cells) for heading, cells in zip(table.header, columns)]
    part_count = ceil(sum(widths[1:]) / max(settings.MAX_TABLE_WIDTH - widths[0], 1))
    # Parts of similar width, so that none is left with a single column.
    max_width = min(settings.MAX_TABLE_WIDTH, widths[0] + sum(widths[1:]) / max(part_count, 1) + max(widths))
    index_groups = [[0]]
    for index, width in enumerate(widths[1:], start=1):
        if index > 1 and sum(widths[column_index] for column_index in index_groups[-1]) + width > max_width:
            index_groups.append([0])
        index_groups[-1].append(index)
    parts = map(table.select_columns, index_groups)
    return [
        TablePart(
            header=part.header,
            rows=part.format_rows(),
            is_text_column=[all(isinstance(cell, str) for cell in column) for column in zip(*part.rows)],
        )
        for part in parts
    ]


def _estimate_width(heading: str, cells: tuple[str, ...]) -> int:
    """Return the characters that a column needs. A heading wraps between words, and so does a long cell."""
    unbroken_texts = heading.split(" ")
    for cell in cells:
        unbroken_texts += [cell] if len(cell) <= settings.MAX_UNWRAPPED_LENGTH else cell.split()
    min_width = MIN_WRAPPED_WIDTH if max(map(len, cells)) > settings.MAX_UNWRAPPED_LENGTH else 0
    return CELL_PADDING + max(min_width, *map(len, unbroken_texts))
