"""Parsing of the numbers in table cells."""

import re
from collections.abc import Iterable
from math import nan

MISSING_VALUE_MARKERS = frozenset({"", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "null", "none", "-", "--", "–", "—"})
NUMBER_PATTERN = re.compile(
    r"[+-]?(?:(?:[0-9]+(?:[.,][0-9]*)?|[.,][0-9]+)(?:[ed][+-]?[0-9]+)?|inf|infinity)", re.IGNORECASE
)
# A number such as 1,234 or 1.234, whose separator could mark either decimals or thousands.
THOUSANDS_PATTERN = re.compile(r"[+\-−]?[1-9][0-9]{0,2}[.,][0-9]{3}")
# Converts a decimal comma and a Fortran exponent to the syntax of `float`.
FLOAT_TRANSLATION = str.maketrans(",dD", ".ee")
UNCALCULATED_FORMULA = "#UNCALCULATED!"  # the text of a workbook's formula that has no stored result
# #DIV/0!, #NAME? and their translations, LibreOffice's Err:502, and the #### of a narrow column.
SPREADSHEET_ERROR_PATTERN = re.compile(r"#[^\sa-z]+[!?]|Err:\d{3}|#{3,}")


def is_spreadsheet_error(text: str) -> bool:
    return SPREADSHEET_ERROR_PATTERN.fullmatch(text) is not None


def parse_number(text: str) -> float | None:
    """Parse a number, accepting a decimal comma, a Fortran `D` exponent and a typographic minus.

    Returns:
        The number; NaN if `text` marks a missing value; None if it is neither.
    """
    text = text.strip().replace("−", "-")
    if NUMBER_PATTERN.fullmatch(text):
        return float(text.translate(FLOAT_TRANSLATION))
    return nan if text.casefold() in MISSING_VALUE_MARKERS else None


def find_ambiguous_separator(cells: Iterable[str], is_semicolon_delimited: bool) -> str | None:
    """Return the character ("," or ".") that may be a thousands separator in these cells, if there is one."""
    separated_cells = [cell for cell in cells if ("," in cell or "." in cell) and parse_number(cell) is not None]
    comma_cells = [cell for cell in separated_cells if "," in cell]
    if not comma_cells:
        return None
    if not all(THOUSANDS_PATTERN.fullmatch(cell) for cell in comma_cells):
        return "."
    if is_semicolon_delimited and len(comma_cells) == len(separated_cells):
        return None
    return ","
