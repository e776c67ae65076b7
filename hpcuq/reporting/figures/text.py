"""Fit users' text into a given width without breaking a word."""

import re
from functools import cache
from typing import NamedTuple

import numpy as np
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from hpcuq.reporting.figures import settings

POINTS_PER_INCH = 72
# Each matches the pieces that a line may end after: words or, if those are too long, the parts of an identifier.
PIECE_PATTERNS = (re.compile(r"\S+ ?"), re.compile(r"[_/]*[^\s_/]+[_/]* ?|[_/]+ ?"))


class FittedText(NamedTuple):
    text: str
    font_size: float  # in points


def measure_text(text: str, font_size: float) -> float:
    """Return the width of one line in inches, ignoring kerning."""
    return sum(map(_measure_character, text)) * font_size / POINTS_PER_INCH


def fit_text(text: str, width: float, max_lines: int = 1, font_size: float = settings.FONT_SIZE) -> FittedText:
    """Wrap `text` to `width` inches, in a smaller font if necessary. A newline in it starts a new line.

    What does not fit in the smallest font loses its last words. A single word is shrunk until it fits.
    """
    paragraphs = [" ".join(line.split()) for line in text.splitlines()]
    min_font_size = min(font_size, settings.MIN_FONT_SIZE)
    for pattern in PIECE_PATTERNS:
        for size in np.arange(font_size, min_font_size - 0.25, -0.5).tolist():
            lines = [line for paragraph in paragraphs for line in _wrap(pattern.findall(paragraph), width, size)]
            if len(lines) <= max_lines and all(measure_text(line, size) <= width for line in lines):
                return FittedText("\n".join(lines), size)
    words = [PIECE_PATTERNS[0].findall(paragraph) for paragraph in paragraphs]
    lines = [line for pieces in words for line in _wrap(pieces, width, min_font_size)]
    if len(lines) > max_lines:
        lines = [*lines[: max_lines - 1], f"{lines[max_lines - 1]} …"]
    max_line_width = max(measure_text(line, min_font_size) for line in lines)
    return FittedText("\n".join(lines), min_font_size * min(1, width / max_line_width))


def _wrap(pieces: list[str], width: float, font_size: float) -> list[str]:
    lines: list[str] = []
    for piece in pieces:
        if lines and measure_text((lines[-1] + piece).rstrip(), font_size) <= width:
            lines[-1] += piece
        else:
            lines.append(piece)
    return [line.rstrip() for line in lines]


@cache
def _measure_character(character: str) -> float:
    """Return the advance of a character, as a fraction of the font size."""
    font = FontProperties(family="DejaVu Sans", size=100)
    enclosed_width, _, _ = text_to_path.get_text_width_height_descent(f"|{character}|", font, ismath=False)
    enclosure_width, _, _ = text_to_path.get_text_width_height_descent("||", font, ismath=False)
    return (enclosed_width - enclosure_width) / 100
