"""Escaping of text that a spreadsheet would evaluate as a formula, or the table reader skip as a comment."""

import re

# Includes leading apostrophes, so that text which already looks escaped survives a round trip.
NEEDS_ESCAPE_PATTERN = re.compile(r"'*[=+\-@\t\r#]")


def escape_cell(text: str) -> str:
    return "'" + text if NEEDS_ESCAPE_PATTERN.match(text) else text


def unescape_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and NEEDS_ESCAPE_PATTERN.match(text) else text
