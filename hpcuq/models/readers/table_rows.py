"""Collecting a table's rows. Each line is a row, a damaged row or other text, and a damaged row fails the run.

Where text interrupts the rows, the *index column* (the times, or else the first column) shows whether the rows below
continue the table.
"""

import re
from enum import Enum, auto

from hpcuq.models.readers.parsing import parse_number
from hpcuq.models.readers.protocol import OutputParseError
from hpcuq.models.readers.table_fields import (
    COMMENT_LINE,
    MESSAGE_ANYWHERE,
    NUMBER,
    OVERFLOW,
    TEXT,
    classify_fields,
    find_delimiter,
    is_malformed_number,
    split_fields,
)
from hpcuq.models.readers.table_layout import TableLayout, is_header_line, is_numeric
from hpcuq.models.readers.table_lines import Block, TextLines
from hpcuq.models.settings import MAX_INDEX_STEP_RATIO, MAX_TITLE_LINE_COUNT


class Trend(Enum):
    """What the index column does across an interruption."""

    FORWARD = auto()
    RESET = auto()  # to its first value or below
    UNKNOWN = auto()


class RowCollector:
    """With `takes_first_table`, collection ends where another table starts."""

    def __init__(self, text: TextLines, layout: TableLayout, takes_first_table: bool, uses_headings: bool) -> None:
        self.text = text
        self.layout = layout
        self.takes_first_table = takes_first_table
        self.uses_headings = uses_headings
        self.has_times = len(layout.column_indices) > 1
        self.index_column = layout.column_indices[1] if self.has_times else 0
        self.delimiter = find_delimiter(text.lines[text.blocks[layout.block_index].start])
        self.rows: list[Block] = []
        self.first_block_index = self._find_first_block()
        start = text.blocks[self.first_block_index].start
        self.title_lines = set(map(_mask_digits, text.lines[max(start - MAX_TITLE_LINE_COUNT, 0) : start]))

    def collect_rows(self) -> list[Block]:
        gap: list[bytes] = []  # the text since the last row
        for block in self.text.blocks[self.first_block_index :]:
            is_row = self._is_row(block)
            damaged_index = None if is_row else self._find_damaged_row(block)
            if not is_row and damaged_index is None:
                gap += filter(bytes.strip, self.text.lines[block.start : block.stop][-MAX_TITLE_LINE_COUNT:])
                continue
            if damaged_index is not None:
                gap += filter(bytes.strip, self.text.lines[block.start : damaged_index])
            if gap and not self._continues_table(gap, block, is_row):
                break
            if damaged_index is not None:
                raise self._explain_damage(block, damaged_index)
            self.rows.append(block)
            gap = []
        return self.rows

    def _find_first_block(self) -> int:
        """Rows of another shape, or damaged ones, can lie between the header and the first row of the table's shape."""
        first_index = self.layout.block_index
        damaged_block = None
        column_count = len(self.layout.shape)
        for block_index in range(first_index - 1, max(first_index - MAX_TITLE_LINE_COUNT, -1), -1):
            block = self.text.blocks[block_index]
            if self._is_row(block) and block_index == first_index - 1:
                first_index = block_index
            elif len(block.shape) == column_count and self._is_damaged_first_row(block):
                damaged_block = block
            elif damaged_block and block.shape and is_header_line(self.text.lines[block.stop - 1], column_count):
                raise self._explain_damage(damaged_block, damaged_block.start)
            elif is_numeric(block.shape) or (damaged_block and block.shape):
                break
        return first_index

    def _is_damaged_first_row(self, block: Block) -> bool:
        """Stricter than `_resembles_row`, since a title such as "Case 3" is above the rows too."""
        value_field = split_fields(self.text.lines[block.start])[self.layout.column_indices[0] :][:1]
        is_row_start = block.shape[0] == self.layout.shape[0] or any(
            is_malformed_number(field) or field.startswith(b"*") for field in value_field
        )
        return self._lacks_value(block.shape) and (is_row_start or block.shape.count(NUMBER) > 1)

    def _is_row(self, block: Block) -> bool:
        """Whether the requested columns have numbers, and the fields line up with the table's."""
        expected = self.layout.shape
        shape = block.shape.replace(OVERFLOW, NUMBER) if self.rows else block.shape
        if TEXT in shape and find_delimiter(self.text.lines[block.start]) != self.delimiter:
            return False
        if shape == expected:
            return True
        if any(shape[index : index + 1] != NUMBER for index in self.layout.column_indices):
            return False
        if len(shape) == len(expected):
            if self.delimiter is not None or (TEXT in expected and shape[0] == NUMBER):
                return shape[0] in (NUMBER, expected[0])
            return bool(self.rows) and self._is_next_index(self.text.parse_field(block.start, 0), 0)
        # A remark can follow the last number of any row.
        numeric_part = expected[: expected.rindex(NUMBER) + 1]
        remark = shape.removeprefix(numeric_part)
        return numeric_part.count(NUMBER) > 1 and remark != shape and not remark.startswith(NUMBER)

    def _find_damaged_row(self, block: Block) -> int | None:
        """Return the index of the first line that is no valid row, but is too much like one to be ignored."""
        if not block.shape.strip(OVERFLOW):
            return None
        if is_numeric(block.shape):
            return block.start
        for line_index in range(block.start, block.stop):
            line = self.text.lines[line_index]
            is_title = not block.shape.startswith(NUMBER) and _mask_digits(line) in self.title_lines
            if not is_title and not COMMENT_LINE.match(line) and self._resembles_row(line, block.shape):
                return line_index
        return None

    def _resembles_row(self, line: bytes, shape: str) -> bool:
        expected = self.layout.shape
        fields = split_fields(line)
        starts_with_number = shape[0] == NUMBER == expected[0]
        if self._ends_with_next_row(fields) or (starts_with_number and self._is_next_index(parse_number(fields[0]), 0)):
            return True
        if len(fields) > 1 and find_delimiter(line) != self.delimiter:
            return False
        if expected[0] == TEXT and fields[0] == split_fields(self.text.lines[self.rows[-1].stop - 1])[0]:
            return True
        if starts_with_number and 2 * shape.count(NUMBER) > len(shape):
            return True
        value_index = self.layout.column_indices[0]
        if value_index and expected[0] == NUMBER != shape[0]:  # a log line, unless only its first field is garbled
            return shape[1:] == expected[1:] and is_malformed_number(fields[0]) and not fields[0].isalpha()
        if len(shape) == len(expected):
            if is_malformed_number(fields[value_index]):
                return True
            if self._lacks_value(shape):  # as in "100 iterations", if the index column rules out a row
                return not (
                    starts_with_number and shape.count(NUMBER) == 1 and is_numeric(expected) and self._has_index_step()
                )
        return NUMBER in shape and TEXT in expected and _is_similar_shape(shape, expected)

    def _ends_with_next_row(self, fields: list[bytes]) -> bool:
        """A message without a line end can precede a row."""
        expected = self.layout.shape
        last_fields = fields[-len(expected) :]
        if expected.count(NUMBER) < 2 or expected[self.index_column] != NUMBER or not fields[-1].strip(b"*"):
            return False
        if classify_fields(last_fields) != expected:
            return False
        return self._is_next_index(parse_number(last_fields[self.index_column]), self.index_column)

    def _has_index_step(self) -> bool:
        previous, last = (self.text.parse_field(index, 0) for index in self._get_last_line_indices())
        return self.index_column == 0 and previous < last

    def _lacks_value(self, shape: str) -> bool:
        """Whether a line of the table's width has some of the table's numbers, but not the requested one."""
        shares_number = (NUMBER, NUMBER) in zip(shape, self.layout.shape)
        return shares_number and shape[self.layout.column_indices[0]] != NUMBER

    def _is_next_index(self, value: float, column_index: int) -> bool:
        previous, last = (self.text.parse_field(index, column_index) for index in self._get_last_line_indices())
        return last < value <= last + MAX_INDEX_STEP_RATIO * (last - previous)

    def _get_last_line_indices(self) -> tuple[int, int]:
        """Return the indices of the last two rows. They are equal if there is only one."""
        block = self.rows[-1]
        if block.stop - block.start > 1:
            return block.stop - 2, block.stop - 1
        return self.rows[max(len(self.rows) - 2, 0)].stop - 1, block.start

    def _find_trend(self, block: Block) -> Trend:
        line_indices = (self.rows[0].start, *self._get_last_line_indices(), block.start)
        first, previous, last, following = (self.text.parse_field(index, self.index_column) for index in line_indices)
        if self.has_times or previous < last:
            if following > last:
                return Trend.FORWARD
            return Trend.RESET if following <= first else Trend.UNKNOWN
        if line_indices[1] == line_indices[2] and block.stop - block.start > 1:  # only one row so far
            second_following = self.text.parse_field(block.start + 1, self.index_column)
            return Trend.FORWARD if last < following < second_following else Trend.UNKNOWN
        return Trend.UNKNOWN

    def _continues_table(self, gap: list[bytes], block: Block, is_row: bool) -> bool:
        """Whether `block`, which follows the text `gap`, belongs to the table. Raises if that is ambiguous."""
        if not (self.takes_first_table or self.has_times or self.uses_headings):
            return True
        words = [line for line in gap if re.search(rb"[A-Za-z]", line)]
        other_text = [line for line in words if _mask_digits(line) not in self.title_lines]
        unknown_text = [line for line in other_text if not MESSAGE_ANYWHERE.search(line)]
        has_message = len(unknown_text) < len(other_text)
        is_benign = bool(words) and not unknown_text  # only messages and the table's own title
        if not self.takes_first_table and (not unknown_text or not is_row):
            return True
        trend = self._find_trend(block)
        if not is_row and is_numeric(block.shape) and trend != Trend.FORWARD and not is_benign:
            # A table of another width, unless the next line continues this one.
            return self.has_times and self._is_next_index(
                self.text.parse_field(block.stop, self.index_column), self.index_column
            )
        has_other_header = any(is_header_line(line, len(self.layout.shape)) for line in unknown_text[-2:])

        if not self.takes_first_table:
            if trend == Trend.FORWARD or not (has_other_header or (self.has_times and trend == Trend.RESET)):
                return True
        elif trend == Trend.FORWARD:
            if is_benign or (not has_other_header and (self.has_times or has_message)):
                return True
            if not words or len(block.shape) != len(self.layout.shape):
                return False  # totals below a rule, or a table of another width
        elif trend == Trend.RESET:
            if not (is_benign and has_message):
                return False
        elif is_benign:
            return True
        elif not (has_message or self.has_times):
            return False
        quoted_text = (unknown_text or gap)[-1].decode(errors="replace").strip()[:60]
        raise OutputParseError(
            f"in {self.text.file_name}, the rows below {quoted_text!r} could continue the table or start another. "
            "Give `skip` to ignore that line, or `after` and `until` to select one table"
        )

    def _explain_damage(self, block: Block, line_index: int) -> OutputParseError:
        row = f"a row of {self.text.file_name}"
        quoted_line = self.text.quote_line(line_index)
        column_count = len(self.layout.shape)
        if is_numeric(block.shape) and len(block.shape) != column_count:
            return OutputParseError(
                f"{row} has {len(block.shape)} of {column_count} numbers: {quoted_line}. The file is truncated, or "
                "the reader needs `after` or `until`"
            )
        return OutputParseError(f"{row} cannot be read: {quoted_line}. If it is no row, give `skip` or `until`")


def _mask_digits(line: bytes) -> bytes:
    """Make the repetitions of a title equal, whatever their page numbers and spacing."""
    return b" ".join(re.sub(rb"\d+", b"0", line).split())


def _is_similar_shape(shape: str, expected: str) -> bool:
    """Whether `shape` is `expected` with one field missing or changed, or with spaces in its text."""
    if re.sub(f"{TEXT}+", TEXT, shape) == re.sub(f"{TEXT}+", TEXT, expected):
        return True
    return any(
        expected[:index] + expected[index + 1 :] in (shape, shape[:index] + shape[index + 1 :])
        for index in range(len(expected))
    )
