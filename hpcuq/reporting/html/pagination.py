"""Splitting a figure with many panels into several numbered figures."""

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure

from hpcuq.analysis.marginals import Marginal
from hpcuq.reporting.figures.panel_grid import paginate_panels
from hpcuq.reporting.figures.predictions import plot_prediction_bands
from hpcuq.reporting.figures.settings import MAX_FULL_SIZE_PANELS, THUMBNAILS_PER_FIGURE
from hpcuq.reporting.figures.thumbnails import plot_thumbnails
from hpcuq.reporting.html import settings
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.name_lists import format_names
from hpcuq.reporting.panels import Panel


class FigurePart(NamedTuple):
    plot: Callable[[], Figure]
    contents: str = ""  # a sentence for the caption, so that a reader can search the page for a name


def add_paginated_figure(
    page: ReportPage,
    name: str,
    plot: Callable[[list[Marginal]], Figure],
    marginals: list[Marginal],
    caption: str,
    max_per_figure: int = settings.MAX_MARGINALS_PER_FIGURE,
) -> None:
    """Divide `marginals` evenly among the fewest figures."""
    if not marginals:
        return
    index_groups = np.array_split(np.arange(len(marginals)), ceil(len(marginals) / max_per_figure))
    parts = [FigurePart(partial(plot, [marginals[index] for index in indices])) for indices in index_groups]
    add_figure_parts(page, name, parts, caption)


def add_prediction_figures(page: ReportPage, name: str, panels: list[Panel], caption: str, band_label: str) -> None:
    """Add figures that have every one of `panels`. If there are very many curves, these are thumbnails."""
    curves = [panel for panel in panels if panel.is_curve]
    groups = []
    if len(curves) > MAX_FULL_SIZE_PANELS:
        panels = [panel for panel in panels if not panel.is_curve]
        for start in range(0, len(curves), THUMBNAILS_PER_FIGURE):
            groups.append((plot_thumbnails, curves[start : start + THUMBNAILS_PER_FIGURE]))
    groups += [(plot_prediction_bands, own_panels) for own_panels in paginate_panels(panels)]
    parts = [
        FigurePart(partial(plot, own_panels, band_label), _list_contents(own_panels)) for plot, own_panels in groups
    ]
    add_figure_parts(page, name, parts, caption)


def _list_contents(panels: list[Panel]) -> str:
    """Name the experiments of curves, and the outputs of the other panels."""
    return f"{format_names(list(dict.fromkeys(panel.title or panel.y_label.name for panel in panels)))}."


def add_figure_parts(page: ReportPage, name: str, parts: Sequence[FigurePart], caption: str) -> None:
    """Add figures named `NAME`, `NAME_2` and so on. The number precedes a suffix such as `-DATASET`."""
    stem, hyphen, suffix = name.partition("-")
    for number, (plot, contents) in enumerate(parts, start=1):
        part_name = f"{stem}_{number}{hyphen}{suffix}" if number > 1 else name
        part_caption = caption
        if len(parts) > 1:
            part_caption += f" Part {number} of {len(parts)}{': ' + contents if contents else '.'}"
        page.add_figure(part_name, plot(), part_caption, part_number=number)
