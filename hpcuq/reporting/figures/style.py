"""Colors and Matplotlib settings shared by every figure."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from typing import Any

import matplotlib.style
from matplotlib.backend_bases import RendererBase
from matplotlib.figure import Figure

from hpcuq.reporting.figures import settings

# Okabe and Ito's color-blind-safe palette. No figure relies on color alone.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
PURPLE = "#CC79A7"
SKY_BLUE = "#56B4E9"
RED = "#D55E00"
SERIES_COLORS = (BLUE, ORANGE, GREEN, PURPLE, SKY_BLUE, RED)
SERIES_STYLES = tuple(zip("os^vDP<>XphH", 2 * SERIES_COLORS))  # a marker and a color each

PALE_BLUE = "#CFE5F3"
GRAY = "#666666"
MISSING_VALUE_COLOR = "#BBBBBB"

LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)), (0, (8, 2)), (0, (2, 2)))
RC_PARAMS = {
    "text.parse_math": False,  # a `$` in a user's name is literal
    "font.size": settings.FONT_SIZE,
    "axes.titlesize": settings.FONT_SIZE,
    "axes.titley": 1.0,
    "axes.titlepad": 4,
    "xtick.labelsize": settings.TICK_FONT_SIZE,
    "ytick.labelsize": settings.TICK_FONT_SIZE,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.limits": (-3, 5),
    "lines.linewidth": 1.2,
    "lines.markersize": 3.5,
    "lines.markeredgewidth": 0.8,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # TrueType, because journals reject Type 3 fonts
}


@contextmanager
def use_style() -> Iterator[None]:
    """Apply `RC_PARAMS` in place of the user's settings, and suppress warnings about missing glyphs."""
    with matplotlib.style.context(["default", RC_PARAMS]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from")
        yield


class StyledFigure(Figure):
    """A figure that keeps the style when the user draws or saves it, and shows in Jupyter without pyplot."""

    def draw(self, renderer: RendererBase) -> None:
        with use_style():
            super().draw(renderer)

    def savefig(self, *arguments: Any, **keywords: Any) -> None:
        with use_style():
            super().savefig(*arguments, **keywords)

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue(), {"width": int(settings.PIXELS_PER_INCH * self.get_figwidth())}
