"""The parameter values in an imported table."""

from collections.abc import Sequence
from decimal import Decimal

import numpy as np

from hpcuq.execution.offline.requests import RUN_COLUMN
from hpcuq.execution.settings import IMPORT_RELATIVE_TOLERANCE, MAX_SNAP_DISTANCE, MAX_SNAP_DISTANCE_WITH_ID
from hpcuq.io.tables.column_names import find_matching_names
from hpcuq.io.tables.numbers import FLOAT_TRANSLATION
from hpcuq.io.tables.table import Table
from hpcuq.records.run import Run
from hpcuq.study.priors import Prior

ROUNDOFF_TOLERANCE = 1e-14  # relative; a spreadsheet keeps 15 significant digits
MIN_TOLERANCE = 1e-300  # avoids a division by zero


def parse_points(table: Table, priors: dict[str, Prior]) -> np.ndarray:
    """Return the (line_count, parameter_count) values of the inferred parameters."""
    columns = []
    for name, prior in priors.items():
        header = table.find_header(name, f"the parameter {name}")
        values = table.parse_numbers(header)
        invalid_lines = np.flatnonzero(~np.isfinite(values) | (prior.logarithmic & (values <= 0)))
        if len(invalid_lines):
            raise table.make_cell_error(
                header, invalid_lines[0], "is not a valid value of this parameter. Correct it, or delete the line."
            )
        columns.append(values)
    return np.column_stack(columns)


def match_fixed_values(table: Table, fixed_values: dict[str, float]) -> np.ndarray:
    """Return a (line_count,) mask of the lines run at `fixed_values`. A parameter without a column matches."""
    matches = np.ones(table.row_count, bool)
    for name, value in fixed_values.items():
        for header in find_matching_names(name, table.cells):
            matches &= np.isclose(table.parse_numbers(header), value, rtol=IMPORT_RELATIVE_TOLERANCE, atol=0)
            if not matches.any():
                raise table.make_cell_error(
                    header, 0, f"is not the study's fixed value, {value}. Change `fixed`, or infer it."
                )
    return matches


def snap_to_requested_points(
    table: Table, points: np.ndarray, priors: dict[str, Prior], requested_runs: list[Run]
) -> np.ndarray:
    """Restore the exact values of requested points that were rounded in the table, so that their run ids match.

    A point is replaced by the nearest requested one if each coordinate differs by at most one unit of its last printed
    digit, and by at most a small fraction of the prior's width. `points` is (line_count, parameter_count).
    """
    requested_points = {
        run.id: [run.parameters[name] for name in priors]
        for run in requested_runs
        if set(priors) <= set(run.parameters)
    }
    if not requested_points:
        return points
    all_candidates = np.unique(list(requested_points.values()), axis=0)
    coordinate_widths = np.array([prior.grid_bounds[1] - prior.grid_bounds[0] for prior in priors.values()])
    is_logarithmic = [prior.logarithmic for prior in priors.values()]
    point_texts = zip(*(table.cells[table.find_header(name, name)] for name in priors))
    run_ids = table.cells.get(RUN_COLUMN, [""] * len(points))
    line_keys = list(zip(run_ids, point_texts))

    snapped_points = {}
    for (run_id, texts), point in dict(zip(line_keys, points)).items():
        prior_widths = np.where(is_logarithmic, coordinate_widths * point, coordinate_widths)
        if run_id in requested_points:
            candidates = np.array([requested_points[run_id]])
            max_distances = prior_widths * MAX_SNAP_DISTANCE_WITH_ID
        else:
            candidates = all_candidates
            max_distances = prior_widths * MAX_SNAP_DISTANCE
        snapped_points[run_id, texts] = _snap_point(point, texts, candidates, max_distances)
    return np.array([snapped_points[key] for key in line_keys])


def _snap_point(
    point: np.ndarray, texts: Sequence[str], candidates: np.ndarray, max_distances: np.ndarray
) -> np.ndarray:
    resolutions = [_compute_resolution(text) for text in texts]
    tolerances = np.minimum(resolutions, max_distances) + ROUNDOFF_TOLERANCE * np.abs(point) + MIN_TOLERANCE
    distances = (np.abs(candidates - point) / tolerances).max(axis=1)
    return candidates[distances.argmin()] if distances.min() <= 1 else point


def _compute_resolution(text: str) -> float:
    """Return one unit of the last printed digit: 0.01 for "3.25"."""
    number = Decimal(text.translate(FLOAT_TRANSLATION).replace("−", "-"))
    return 10.0 ** int(number.as_tuple().exponent)
