"""Choosing, among the lines of a file, the shape of the table's rows and the columns to read."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from hpcuq.errors import suggest_name
from hpcuq.models.readers.protocol import OutputParseError
from hpcuq.models.readers.table_fields import NUMBER, list_heading_splits
from hpcuq.models.readers.table_lines import Block, TextLines


@dataclass(frozen=True)
class TableLayout:
    """A shape that could be the table's.

    Attributes:
        shape: The kind of each field of a row.
        block_index: The first block with that shape, below the header if a column is given by its heading.
        column_indices: Of `column`, and of `time_column` if there is one.
    """

    shape: str
    block_index: int
    column_indices: tuple[int, ...]


def is_numeric(shape: str) -> bool:
    return set(shape) == {NUMBER}


def is_header_line(line: bytes, column_count: int) -> bool:
    """Whether a line of text has one heading per column."""
    return any(len(headings) == column_count for headings in list_heading_splits(line))


def select_layout(text: TextLines, columns: Sequence[int | str], takes_first_table: bool) -> TableLayout:
    """Return the layout of the table that has numbers in `columns`, or raise `OutputParseError`.

    Lines of numbers are preferred to lines with text fields, which can also be a solver's log.
    """
    stop_index = _find_end_of_first_table(text) if takes_first_table else len(text.blocks)
    candidates = _list_candidates(text, columns, stop_index)
    if not candidates:
        raise _explain_missing_table(text, columns, stop_index)

    line_counts: Counter[str] = Counter()
    tabular_shapes = set()
    for block_index, block in enumerate(text.blocks[:stop_index]):
        if block.shape in candidates and block_index >= candidates[block.shape].block_index:
            line_counts[block.shape] += block.stop - block.start
            if block.shape not in tabular_shapes and _is_tabular(text, block_index):
                tabular_shapes.add(block.shape)
    numeric_shape = max(filter(is_numeric, candidates), key=len, default=None)
    mixed_shapes = [shape for shape, _ in line_counts.most_common() if not is_numeric(shape)]
    mixed_shapes = [shape for shape in mixed_shapes if shape in tabular_shapes] or mixed_shapes

    if numeric_shape:
        rival_shape = next((shape for shape in mixed_shapes if shape in tabular_shapes), None)
        if rival_shape is None or line_counts[rival_shape] < line_counts[numeric_shape]:
            return candidates[numeric_shape]
        rival = candidates[rival_shape]
        numeric_index = candidates[numeric_shape].block_index
        is_stray_line = line_counts[numeric_shape] == 1 and not _has_header(text, numeric_index)
        if is_stray_line and numeric_index < rival.block_index:
            return rival  # a count, or an echo of the input, precedes the table
        is_echo = rival.block_index < numeric_index and not _starts_with_digit(text, text.blocks[rival.block_index])
        if is_echo and not is_stray_line:
            return candidates[numeric_shape]  # names and values precede the table
        raise _explain_ambiguity(text, candidates[numeric_shape], rival)
    best, *rivals = (candidates[shape] for shape in mixed_shapes)
    if best.shape not in tabular_shapes and not _has_header(text, best.block_index):
        for block_index, block in enumerate(text.blocks[: best.block_index]):
            if NUMBER in block.shape and len(block.shape) > max(best.column_indices) and _has_header(text, block_index):
                raise _explain_ambiguity(text, TableLayout(block.shape, block_index, ()), best)
    for rival in rivals:
        if line_counts[rival.shape] == line_counts[best.shape]:
            raise _explain_ambiguity(text, best, rival)
    return best


def _find_end_of_first_table(text: TextLines) -> int:
    """Return the index of the first block of text below any rows."""
    has_rows = False
    for block_index, block in enumerate(text.blocks):
        if NUMBER in block.shape and _is_tabular(text, block_index):
            has_rows = True
        elif has_rows and block.shape.strip("*") and not _starts_with_digit(text, block):
            return block_index
    return len(text.blocks)


def _is_tabular(text: TextLines, block_index: int) -> bool:
    """Whether a block looks like the rows of a table, and not like a log line that contains numbers."""
    block = text.blocks[block_index]
    if is_numeric(block.shape):
        return True
    starts_with_number = _starts_with_digit(text, block)
    is_repeated = block.stop - block.start > 1
    if starts_with_number == is_repeated:
        return is_repeated
    return _has_header(text, block_index)


def _starts_with_digit(text: TextLines, block: Block) -> bool:
    """Whether the first field is a number or a date."""
    return block.shape.startswith(NUMBER) or text.lines[block.start].lstrip(b' \t"')[:1].isdigit()


def _has_header(text: TextLines, block_index: int) -> bool:
    """Whether the text directly above a block, back to the previous line with a number, has a header for it."""
    column_count = len(text.blocks[block_index].shape)
    for previous_index in range(block_index - 1, -1, -1):
        block = text.blocks[previous_index]
        if NUMBER in block.shape:
            break
        if block.shape and any(is_header_line(line, column_count) for line in text.lines[block.start : block.stop]):
            return True
    return False


def _list_candidates(text: TextLines, columns: Sequence[int | str], stop_index: int) -> dict[str, TableLayout]:
    headings = [column for column in columns if isinstance(column, str)]
    heading_indices: dict[tuple[str, int], int] = {}  # by heading and column count, from the nearest header above
    candidates: dict[str, TableLayout] = {}
    for block_index, block in enumerate(text.blocks[:stop_index]):
        column_count = len(block.shape)
        if block.shape not in candidates:
            indices = tuple(
                column - 1 if isinstance(column, int) else heading_indices.get((column, column_count), column_count)
                for column in columns
            )
            if all(block.shape[index : index + 1] == NUMBER for index in indices):
                candidates[block.shape] = TableLayout(block.shape, block_index, indices)
        if block.shape not in candidates and not is_numeric(block.shape):
            for heading in headings:
                heading_indices |= _locate_heading(text, block, heading)
    return candidates


def _locate_heading(text: TextLines, block: Block, heading: str) -> dict[tuple[str, int], int]:
    encoded_heading = heading.encode()
    return {
        (heading, len(headings)): headings.index(heading)
        for line in text.lines[block.start : block.stop]
        if encoded_heading in line
        for headings in reversed(list_heading_splits(line))
        if heading in headings
    }


def _explain_ambiguity(text: TextLines, *layouts: TableLayout) -> OutputParseError:
    first, second = (text.quote_line(text.blocks[layout.block_index].start) for layout in layouts)
    return OutputParseError(
        f"the table in {text.file_name} could start at {first} or at {second}. Give `after`, `until` or `skip`"
    )


def _explain_missing_table(text: TextLines, columns: Sequence[int | str], stop_index: int) -> OutputParseError:
    blocks = [block for block in text.blocks[:stop_index] if NUMBER in block.shape]
    if not blocks:
        return OutputParseError(f"{text.file_name} contains no table of numbers")
    block = max(blocks, key=lambda block: (block.shape.count(NUMBER), block.stop - block.start))
    column_count = len(block.shape)
    known_headings = [
        heading
        for line in text.lines[: block.start]
        for headings in list_heading_splits(line)
        if len(headings) == column_count
        for heading in headings
    ]
    table = f"the table in {text.file_name}"
    for column in columns:
        if isinstance(column, str) and column not in known_headings:
            hint = suggest_name(column, known_headings) if known_headings else "Give its number, counting from 1."
            return OutputParseError(f"{table} has no column with the header {column!r}. {hint}")
        if isinstance(column, int) and column > column_count:
            return OutputParseError(
                f"{table} has {column_count} columns, so column {column} is out of range. Text or a date is one column"
            )
    names = " or ".join(map(repr, columns))
    return OutputParseError(f"{table} has no number in column {names}: {text.quote_line(block.start)}")
