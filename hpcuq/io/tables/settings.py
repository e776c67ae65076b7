"""Limits and tuning constants of the table reader."""

# Size of one table or matrix file, which is read into memory whole.
MAX_FILE_BYTES = 200_000_000
# Entries in one file. Each is held as a Python string.
MAX_FILE_CELLS = 10_000_000
# Rows of measurements in a study.
MAX_ROWS = 100_000
# A row counts as at least this many cells towards MAX_FILE_CELLS, because it takes as much memory.
ROW_OVERHEAD_CELLS = 5
# Characters in a text column after NumPy has padded every cell to the longest (200 MB).
MAX_TEXT_COLUMN_CHARACTERS = 50_000_000

# Only the start of a file decides the delimiter and the header, so that the cost is independent of its size.
PREVIEW_ROW_COUNT = 200
PREVIEW_CHARACTER_COUNT = 1_000_000
# A delimiter is plausible if at least this fraction of the rows is as wide as the header.
MIN_REGULAR_ROW_FRACTION = 0.5

# An error message quotes at most this much of a cell, to stay on one line.
MAX_QUOTED_CELL_LENGTH = 60
