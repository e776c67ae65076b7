"""Limits on the size of a study. Each is checked before anything of that size is allocated.

A *cell* is one output in one data row. `docs/study.md` lists these limits, and a test compares the two.
"""

from math import ceil, comb

from hpcuq.errors import InputError
from hpcuq.io.tables.settings import MAX_ROWS as MAX_ROWS

MAX_PARAMETERS = 100  # inferred parameters
MAX_POINTS = 10_000  # in a grid, and for `max_points` and `batch`
MAX_PRECISION = 40
MAX_OUTPUTS = 5_000
MAX_CELLS = 500_000
MAX_RUN_VALUES = 50_000_000  # points times cells
MAX_CORRELATED_MEASUREMENTS = 5_000  # in one dense covariance block
MAX_FACTORIZED_MEASUREMENTS = 250  # in a block that is factorized at every sampler step
MAX_CHAINS = 4_096
MAX_DRAWS = 20_000_000  # retained draws, over all chains
MAX_DRAWN_VALUES = 200_000_000  # retained draws times sampled variables
MAX_ESS = 5_000_000


def count_grid_points(dimension_count: int, rule: str, precision: int) -> int:
    """Return the number of points in Tasmanian's `iptotal` sparse grid, without building it."""
    if rule != "clenshaw-curtis":
        return comb(dimension_count + precision, precision)
    # Each Clenshaw-Curtis level is keyed by the lowest polynomial degree that the previous level cannot interpolate.
    new_nodes_by_degree = {0: 1, 1: 2} | {2**level + 1: 2**level for level in range(1, precision.bit_length())}
    points_by_total_degree = [1] + [0] * precision
    for _ in range(dimension_count):
        points_by_total_degree = [
            sum(
                node_count * points_by_total_degree[total_degree - degree]
                for degree, node_count in new_nodes_by_degree.items()
                if degree <= total_degree
            )
            for total_degree in range(precision + 1)
        ]
    return sum(points_by_total_degree)


def get_max_points(cell_count: int) -> int:
    """Return the largest grid or point budget for a table of `cell_count` cells."""
    return min(MAX_POINTS, MAX_RUN_VALUES // cell_count)


def find_max_precision(dimension_count: int, rule: str, max_points: int) -> int:
    """Return the highest precision whose grid has at most `max_points` points, or 0 if there is none."""
    precision = 0
    while precision < MAX_PRECISION and count_grid_points(dimension_count, rule, precision + 1) <= max_points:
        precision += 1
    return precision


def get_max_draws(variable_count: int) -> int:
    """Return the largest number of retained draws, over all chains."""
    return min(MAX_DRAWS, MAX_DRAWN_VALUES // variable_count)


def check_table_size(row_count: int, output_count: int, source: str) -> None:
    if output_count > MAX_OUTPUTS:
        raise InputError(
            f"data.outputs: found {output_count:,} outputs; the limit is {MAX_OUTPUTS:,}. Keep fewer, or give a "
            "transient as one output with a row for each time."
        )
    max_rows = min(MAX_ROWS, MAX_CELLS // output_count)
    if row_count > max_rows:
        raise InputError(
            f"{source}: found {row_count:,} data rows; the limit for {output_count} outputs is {max_rows:,}. "
            f"Keep or average every {ceil(row_count / max_rows)} rows into one."
        )
