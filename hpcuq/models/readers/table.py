"""The reader for `column`: a column of a table in a text file."""

import logging
from functools import cache
from pathlib import Path

from hpcuq.models.model import ExperimentInputs
from hpcuq.models.readers.parsing import FIELD_SEPARATORS, NUMBER_PATTERN, parse_number
from hpcuq.models.readers.protocol import OutputReader, ParseCache, ReaderConfig, Series
from hpcuq.models.readers.table_fields import split_fields
from hpcuq.models.readers.table_layout import select_layout
from hpcuq.models.readers.table_lines import TextLines
from hpcuq.models.readers.table_rows import RowCollector

logger = logging.getLogger(__name__)


class TableReader(OutputReader):
    """Reads values from `column`, and times from `time_column` if it is given."""

    def __init__(self, config: ReaderConfig) -> None:
        self.options = config.options
        self.study_key = config.study_key

    def read_series(self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache) -> Series:
        path = run_directory / self.options["file"]
        after, until, skip = (self.options.get(key) for key in ("after", "until", "skip"))
        cache_key = (TextLines, path, after, until, skip)
        if cache_key not in cache:
            cache[cache_key] = TextLines(path, after, until, skip)
        text: TextLines = cache[cache_key]

        columns = [self.options[key] for key in ("column", "time_column") if key in self.options]
        takes_first_table = bool(after) and not until
        layout = select_layout(text, columns, takes_first_table)
        uses_headings = any(isinstance(column, str) for column in columns)
        rows = RowCollector(text, layout, takes_first_table, uses_headings).collect_rows()
        for column in columns:
            if isinstance(column, int) and _has_column_shifted(text.lines[rows[0].start], column):
                _warn_of_shift(self.study_key, column)
        return Series(*text.parse_columns(rows, layout.column_indices).T)


def _has_column_shifted(row: bytes, column: int) -> bool:
    """Whether release 0.1.0, which counted the numbers in a row and not its fields, read another value."""
    if NUMBER_PATTERN.sub(b"", row).strip(FIELD_SEPARATORS):
        return False  # it did not read such a row at all
    numbers = NUMBER_PATTERN.findall(row)
    if column > len(numbers):
        return False
    return str(parse_number(numbers[column - 1])) != str(parse_number(split_fields(row)[column - 1]))


@cache  # once per process
def _warn_of_shift(study_key: str, column: int) -> None:
    logger.warning(
        "%s: column %d is now field %d of each row, where a date or an empty field counts as one. hpcuq 0.1.0 counted "
        "only the numbers, and read another value. Check the column, or give its heading.",
        study_key,
        column,
        column,
    )
