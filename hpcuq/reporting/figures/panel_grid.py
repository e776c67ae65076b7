"""The axes for a list of `Panel`s, and the division of many panels among figures that each fit a printed page."""

from itertools import groupby
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hpcuq.reporting.figures import settings
from hpcuq.reporting.figures.layout import (
    create_panel_grid,
    estimate_label_margin,
    set_axis_label,
    set_named_ticks,
    set_title,
)
from hpcuq.reporting.panels import Panel


def create_data_panels(
    panels: list[Panel], legend_rows: int = 1, title_prefixes: bool = False
) -> tuple[Figure, list[Axes]]:
    """Create one axes per panel, with its title and x axis. `title_prefixes` adds each panel's dataset to its title."""
    figure, panel_axes = create_panel_grid(
        len(panels),
        max_columns=_choose_column_count(panels),
        panel_height=settings.PANEL_HEIGHT,
        left_margin=settings.DATA_PANEL_LEFT_MARGIN,
        bottom_margin=_get_bottom_margin(panels),
        legend_rows=legend_rows,
        is_wide=any(panel.is_wide for panel in panels),
    )
    for axes, panel in zip(panel_axes, panels):
        set_title(axes, ", ".join(filter(None, [panel.bands.dataset if title_prefixes else "", panel.title])))
        if panel.tick_labels:
            set_named_ticks(axes, "x", panel.tick_labels, np.arange(1, len(panel.tick_labels) + 1))
            axes.set_xlim(0.4, len(panel.tick_labels) + 0.6)
        else:
            set_axis_label(axes, "x", panel.x_label.name_with_unit)
            axes.locator_params("x", integer=bool((panel.positions % 1 == 0).all()))
    return figure, panel_axes


def paginate_panels(panels: list[Panel]) -> list[list[Panel]]:
    """Divide `panels` among figures, in order. Consecutive panels with one title stay together if they fit."""
    pages: list[list[Panel]] = []
    for _, similar_group in groupby(panels, _get_layout_key):
        similar_panels = list(similar_group)
        row_count = int(settings.MAX_FIGURE_HEIGHT / (settings.PANEL_HEIGHT + _get_bottom_margin(similar_panels) + 0.2))
        capacity = max(row_count, 1) * _choose_column_count(similar_panels)
        pages.append([])
        for _, title_group in groupby(similar_panels, lambda panel: panel.title):
            group = list(title_group)
            for indices in np.array_split(np.arange(len(group)), ceil(len(group) / capacity)):
                if len(pages[-1]) + len(indices) > capacity:
                    pages.append([])
                pages[-1] += [group[index] for index in indices]
    return pages


def _get_layout_key(panel: Panel) -> tuple[bool, bool]:
    """Panels with different keys go in separate figures, so that vertical names do not enlarge every curve's margin."""
    return panel.is_wide, panel.tick_labels is None and panel.series is None


def _choose_column_count(panels: list[Panel]) -> int:
    if any(panel.is_wide for panel in panels):
        return 1
    return 2 if len(panels) <= 4 or len({panel.y_label for panel in panels}) == 2 else 3


def _get_bottom_margin(panels: list[Panel]) -> float:
    tick_labels = [label for panel in panels for label in panel.tick_labels or ()]
    return max(settings.AXIS_LABEL_MARGIN, estimate_label_margin(tick_labels) + 0.05)
