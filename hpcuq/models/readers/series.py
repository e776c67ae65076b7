"""Post-processing common to all readers: from a raw series to the values of an experiment's rows."""

import numpy as np

from hpcuq.models.readers.protocol import OutputParseError, ReaderOptions, Series
from hpcuq.models.settings import (
    DEFAULT_STEADY_FRACTION,
    MAX_TIME_TOLERANCE_PER_SPAN,
    NOMINAL_TIME_SPAN,
    RELATIVE_TIME_TOLERANCE,
)

# The options that use the whole time history, even where the experiment has no measurement times.
TIME_HISTORY_OPTIONS = frozenset({"reduce", "crosses", "steady_within"})
MISSING_TIME_HINT = 'Name the time column in [data] time, or set reduce = "last" to use the last value for all rows'


def compute_row_values(
    raw_series: Series,
    options: ReaderOptions,
    *,
    row_times: np.ndarray | None,
    row_count: int,
    rows_are_replicates: bool,
    shares_last_value: bool,
) -> np.ndarray:
    """Scale and validate a series, then reduce it or interpolate it to the rows of an experiment.

    Args:
        raw_series: What the reader returned.
        options: The reader's options.
        row_times: The (rows,) measurement times, or None.
        row_count: The number of rows of the experiment.
        rows_are_replicates: Whether all rows repeat one measurement.
        shares_last_value: Whether a transient's last value can stand for all rows, if they have no times.

    Returns:
        Shape (rows,), or (1,) for a value common to all rows. Rows at times outside the simulated span are NaN.
    """
    series = _drop_superseded_rows(Series(raw_series.values * options["scale"] + options["offset"], raw_series.times))
    _validate_series(series)
    if "steady_within" in options:
        _check_steady_state(series, options["steady_within"], options.get("steady_over"))
    if "crosses" in options:
        return np.array([_find_crossing_time(series, options["crosses"], options.get("direction"))])
    if "reduce" in options:
        return _reduce_series(series, options["reduce"])
    values, times = series
    if times is not None and row_times is not None:
        return interpolate_in_time(times, values, row_times)
    if times is not None and values.size > 1 and not shares_last_value:
        raise OutputParseError(f"found a transient for {row_count} rows. {MISSING_TIME_HINT}")
    if times is not None or values.ndim == 0 or row_count == 1 or (rows_are_replicates and values.size == 1):
        return values.ravel()[-1:]
    if values.size != row_count:
        noun = "value" if values.size == 1 else "values"
        raise OutputParseError(
            f"found {values.size} {noun} for {row_count} rows. Read times too, or one value per row, "
            'or set reduce = "last" to use the last value for all rows'
        )
    return values


def interpolate_in_time(known_times: np.ndarray, values: np.ndarray, query_times: np.ndarray) -> np.ndarray:
    """Interpolate linearly between ascending `known_times`. Query times outside their span get NaN."""
    rounding_errors = RELATIVE_TIME_TOLERANCE * np.abs(known_times[[0, -1]])
    start_tolerance, end_tolerance = np.minimum(rounding_errors, compute_max_time_tolerance(known_times))
    is_inside = (query_times >= known_times[0] - start_tolerance) & (query_times <= known_times[-1] + end_tolerance)
    return np.where(is_inside, np.interp(query_times, known_times, values), np.nan)


def compute_max_time_tolerance(times: np.ndarray) -> float:
    """Return the largest difference that can count as rounding. It does not depend on the origin of `times`."""
    return MAX_TIME_TOLERANCE_PER_SPAN * (float(np.ptp(times)) or NOMINAL_TIME_SPAN)


def find_current_rows(times: np.ndarray) -> np.ndarray:
    """Return a mask without the rows that a restart supersedes: where `times` steps back, all from that time on."""
    restart_times = np.where(np.diff(times) < 0, times[1:], np.inf)
    next_restart_times = np.minimum.accumulate(restart_times[::-1])[::-1]
    return np.append(times[:-1] < next_restart_times, True)


def _drop_superseded_rows(series: Series) -> Series:
    values, times = series
    if times is None or not np.isfinite(times).all() or (np.diff(times) >= 0).all():
        return series
    is_current = find_current_rows(times)
    if not is_current[0]:  # not a restart: descending times, or one block of rows per probe
        raise OutputParseError(f"the times are not in ascending order: they return to the first, {times[0]:g}")
    return Series(values[is_current], times[is_current])


def _validate_series(series: Series) -> None:
    values, times = series
    if not values.size:
        raise OutputParseError("there are no values")
    if not np.isfinite(values).all():
        raise OutputParseError("a value is not finite (NaN, infinite or asterisks)")
    if times is not None and not np.isfinite(times).all():
        raise OutputParseError("a time is not finite (NaN, infinite or asterisks)")


def _require_times(series: Series, option_name: str) -> np.ndarray:
    if series.times is None:
        raise OutputParseError(
            f"`{option_name}` requires times: give `time_column`, `time_path` or a second group in `regex`"
        )
    return series.times


def _reduce_series(series: Series, reduction: str) -> np.ndarray:
    if reduction == "last":
        index = -1
    elif reduction in ("max", "time_of_max"):
        index = int(series.values.argmax())
    else:
        index = int(series.values.argmin())
    if reduction in ("time_of_max", "time_of_min"):
        return _require_times(series, "reduce")[[index]]
    return series.values.ravel()[[index]]


def _find_crossing_time(series: Series, level: float, direction: str | None) -> float:
    """Return the first time at which `level` is reached from below ("up"), from above ("down") or from either."""
    times = _require_times(series, "crosses")
    values = series.values
    start_offsets = values[:-1] - level
    end_offsets = values[1:] - level
    crosses_up = (start_offsets < 0) & (end_offsets >= 0)
    crosses_down = (start_offsets > 0) & (end_offsets <= 0)
    crosses = {"up": crosses_up, "down": crosses_down, None: crosses_up | crosses_down}[direction]
    if not crosses.any():
        raise OutputParseError(
            f"the value never crosses {level:g}; it lies between {values.min():g} and {values.max():g}"
        )
    step = np.flatnonzero(crosses)[0]
    time_step = times[step + 1] - times[step]
    return float(times[step] + time_step * start_offsets[step] / (start_offsets[step] - end_offsets[step]))


def _check_steady_state(series: Series, tolerance: float, window: float | None) -> None:
    """Require that the values span at most `tolerance` during the last `window` units of time."""
    times = _require_times(series, "steady_within")
    duration = times[-1] - times[0]
    if window is None:
        window = DEFAULT_STEADY_FRACTION * duration
    if not 0 < window <= duration:
        raise OutputParseError("the run is too short to show that it is steady")
    start_index = max(int(np.searchsorted(times, times[-1] - window, "right")) - 1, 0)
    value_range = np.ptp(series.values[start_index:])
    if value_range > tolerance:
        raise OutputParseError(
            f"not steady: the value varied by {value_range:.3g} from time {times[start_index]:g} to {times[-1]:g}"
        )
