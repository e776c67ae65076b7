"""Limits on console output, and the delay that lets rank 0 report a startup error."""

MAX_TABLE_ROWS = 120  # of an analysis command's table; the report's CSV files have all rows
MAX_CHECK_OUTPUT_LINES = 40  # `check` summarizes outputs that would take more lines; its table has them all
MAX_CHECK_LIST_LINES = 9  # of its other lists, with a line per parameter, output or dataset
MAX_CHECK_WRAPPED_LINES = 4  # of a list of names in running text
MAX_LISTED_RUNS = 20  # failed or running runs; fills about one screen
MAX_LISTED_VARIABLES = 12  # a correlation matrix with more columns would wrap in a terminal
MAX_LISTED_CORRELATIONS = 10  # the strongest pairs, printed in place of a matrix that is too wide
LOG_TAIL_LINE_COUNT = 20  # usually includes a simulator's error message
MAX_PRICED_RANKS = 1_000_000  # a larger `check --ranks` is a typing error
LINE_WIDTH = 120  # characters; a wide terminal

# A launcher may kill every process as soon as one exits, so the other ranks wait for rank 0 to print the error.
STARTUP_ERROR_DELAY_SECONDS = 2
