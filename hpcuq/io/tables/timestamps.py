"""Conversion of a column of dates or clock times to seconds."""

import calendar
import re
from collections.abc import Iterable
from datetime import date

import numpy as np

from hpcuq.io.tables.table import Table

SECONDS_PER_HOUR = 3600
SECONDS_PER_DAY = 24 * SECONDS_PER_HOUR
CENTURY_PIVOT = 69  # POSIX: the two-digit years 69 to 99 are 1969 to 1999, and the others 2000 to 2068
MONTH_NUMBERS = {name.casefold(): month.value for month in calendar.Month for name in (month.name, month.name[:3])} | {
    "sept": 9
}

DATE_PATTERN = r"(?P<first>\d{1,4}|[a-z]{3,9})[-/. ]+(?P<second>\d{1,2}|[a-z]{3,9})[-/., ]+(?P<third>\d{4}|\d{1,2})"
CLOCK_PATTERN = (
    r"(?P<hours>\d{1,5}):(?P<minutes>[0-5]\d)(:(?P<seconds>[0-5]\d([.,]\d+)?))?\s*(?P<meridiem>[ap]m)?"
    r"\s*(?P<zone>z|utc|(?P<zone_sign>[+-])(?P<zone_hours>\d\d):?(?P<zone_minutes>\d\d)?)?"
)
TIMESTAMP_PATTERN = re.compile(rf"({DATE_PATTERN}(t|,?\s+|$))?({CLOCK_PATTERN})?", re.IGNORECASE)


def has_timestamps(cells: Iterable[str]) -> bool:
    """Whether the first non-empty cell is a date or a clock time."""
    first_cell = next(filter(None, cells), "")
    return bool(first_cell and TIMESTAMP_PATTERN.fullmatch(first_cell))


def parse_elapsed_seconds(table: Table, header: str, row_groups: list[np.ndarray]) -> np.ndarray:
    """Return the seconds since the earliest timestamp of each group of rows. A row in no group gets NaN.

    Clock times without a date whose earliest is before 01:00, such as 0:00:10, are durations and count from 0:00.

    Raises:
        InputError: If a cell is no timestamp, or the result depends on whether the day or the month comes first.
    """
    matches = {row: _match_timestamp(table, header, row) for rows in row_groups for row in rows.tolist()}
    first_match = next(iter(matches.values()), None)
    clock_seconds = np.full(table.row_count, np.nan)
    for row, match in matches.items():
        assert first_match is not None
        if any(bool(match[field]) != bool(first_match[field]) for field in ("first", "zone")):
            problem = f"lacks or adds a date or time zone, unlike {first_match[0]!r}. Write all times in one format."
            raise table.make_cell_error(header, row, problem)
        clock_seconds[row] = _compute_clock_seconds(match)
    if first_match is not None and first_match["first"]:
        return _add_dates(table, header, matches, clock_seconds, row_groups)
    for rows in row_groups:
        seconds = _unwrap_midnight(table, header, rows, clock_seconds[rows])
        clock_seconds[rows] = seconds if seconds.min() < SECONDS_PER_HOUR else seconds - seconds.min()
    return _round_to_microseconds(clock_seconds)


def _match_timestamp(table: Table, header: str, row: int) -> re.Match[str]:
    cell = table.cells[header][row]
    match = TIMESTAMP_PATTERN.fullmatch(cell) if cell else None
    if match is None:
        raise table.make_cell_error(header, row, "is not a date or time. Write it as 2024-12-31 23:59:30.")
    return match


def _compute_clock_seconds(match: re.Match[str]) -> float:
    """Return the seconds since midnight, in UTC if the timestamp has a zone."""
    hours = int(match["hours"] or 0)
    minutes = int(match["minutes"] or 0)
    if match["meridiem"]:
        hours = hours % 12 + (12 if match["meridiem"].lower() == "pm" else 0)
    if match["zone_sign"]:
        hours -= int(match["zone_sign"] + match["zone_hours"])
        minutes -= int(match["zone_sign"] + (match["zone_minutes"] or "0"))
    return SECONDS_PER_HOUR * hours + 60 * minutes + float((match["seconds"] or "0").replace(",", "."))


def _unwrap_midnight(table: Table, header: str, rows: np.ndarray, seconds: np.ndarray) -> np.ndarray:
    """Add a day to the clock times after midnight, if they then form one increasing record of less than a day."""
    has_wrapped = np.diff(seconds, prepend=seconds[0]) < -SECONDS_PER_DAY / 2
    if not has_wrapped.any() or seconds.max() >= SECONDS_PER_DAY:
        return seconds
    unwrapped = seconds + SECONDS_PER_DAY * np.cumsum(has_wrapped)
    if (np.diff(unwrapped) < 0).any() or np.ptp(unwrapped) >= SECONDS_PER_DAY:
        problem = "is ambiguous: it may be on the day of the row above it, or on the next. Add the date."
        raise table.make_cell_error(header, rows[has_wrapped.argmax()], problem)
    return unwrapped


def _add_dates(
    table: Table,
    header: str,
    matches: dict[int, re.Match[str]],
    clock_seconds: np.ndarray,
    row_groups: list[np.ndarray],
) -> np.ndarray:
    """Return the elapsed seconds under the one order of day and month that fits every cell."""
    candidates = []
    invalid_rows = []
    for is_day_first in (True, False):
        days = np.full(table.row_count, np.nan)
        days[list(matches)] = [_compute_day_number(match, is_day_first) for match in matches.values()]
        invalid_row = min((row for row in matches if np.isnan(days[row])), default=None)
        if invalid_row is not None:
            invalid_rows.append(invalid_row)
            continue
        for rows in row_groups:
            days[rows] -= days[rows].min()
        seconds = SECONDS_PER_DAY * days + clock_seconds
        for rows in row_groups:
            seconds[rows] -= seconds[rows].min()
        candidates.append(_round_to_microseconds(seconds))
    if not candidates:
        problem = "is not a valid date in the order of those above it. Write dates as 2024-12-31."
        raise table.make_cell_error(header, max(invalid_rows), problem)
    differing_rows = np.flatnonzero(np.abs(candidates[0] - candidates[-1]) > 0)
    if len(differing_rows):
        problem = "is ambiguous: no date in the column shows whether the day or the month comes first. "
        raise table.make_cell_error(header, differing_rows[0], problem + "Write dates as 2024-12-31.")
    return candidates[0]


def _compute_day_number(match: re.Match[str], is_day_first: bool) -> float:
    """Return the date's ordinal, or NaN if it is invalid. `is_day_first` applies only to forms such as 01/02/2024."""
    first, second, third = match.group("first", "second", "third")
    if first.isdigit() and len(first) > 2:
        year, month, day = first, second, third
    elif second.isalpha() or (is_day_first and first.isdigit()):
        day, month, year = first, second, third
    else:
        month, day, year = first, second, third
    try:
        year_number = int(year)
        if len(year) <= 2:
            year_number += 1900 if year_number >= CENTURY_PIVOT else 2000
        return date(year_number, MONTH_NUMBERS.get(month.casefold()) or int(month), int(day)).toordinal()
    except ValueError:
        return np.nan


def _round_to_microseconds(seconds: np.ndarray) -> np.ndarray:
    """Remove the rounding error of a subtraction, so that 0.1 s equals the number 0.1."""
    return np.round(seconds, 6)
