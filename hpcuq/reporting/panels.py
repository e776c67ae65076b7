"""Divide the predictions and residuals of one dataset into the panels of figures. No cell is left out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from hpcuq.analysis.bands import PredictionBands
from hpcuq.reporting.labels import Label

MAX_NARROW_TICK_LABELS = 14  # more names overlap in a panel of a third of the page's width
MAX_WIDE_TICK_LABELS = 48  # likewise, across the page
MAX_NAMED_PANELS = 40  # ten pages; if naming every experiment or output takes more panels, they are numbered
MIN_CURVE_POINTS = 3  # a line through fewer suggests a trend that is not there
SCALAR_TOLERANCE = 1e-9  # relative; a surrogate's copies of one value differ by rounding
CATEGORY_WIDTH = 0.6  # of the distance between two ticks: the cells of one category are spread over this


@dataclass(frozen=True, kw_only=True)
class Panel:
    bands: PredictionBands
    title: str
    x_label: Label
    y_label: Label
    cells: np.ndarray  # indices into the flattened table of `bands`, in the order of `positions`
    positions: np.ndarray
    tick_labels: list[str] | None = None  # for the positions 1, 2, 3 and so on
    is_curve: bool = False  # whether the points are joined by a line
    series: np.ndarray | None = None  # for each cell, the name of the series that colors it

    @property
    def is_wide(self) -> bool:
        return len(self.tick_labels or ()) > MAX_NARROW_TICK_LABELS


def get_column_label(bands: PredictionBands, name: str) -> Label:
    return Label(name, bands.units.get(name, ""))


def split_into_panels(bands: PredictionBands, max_named_panels: int = MAX_NAMED_PANELS) -> list[Panel]:
    """Return a curve per experiment and output and then, for each scalar output, a panel over the experiments.

    With very many scalar outputs and fewer rows, each row has a panel over the outputs instead.
    """
    cells = np.arange(bands.measured.size).reshape(bands.measured.shape)
    is_shown = np.isfinite(bands.model_bands[1]) | np.isfinite(bands.measured)
    experiment_rows = _group_indices(bands.row_experiments)
    is_curve = _find_curve_outputs(bands, list(experiment_rows.values()))
    curves = []
    for name, rows in experiment_rows.items():
        rows = rows[np.argsort(bands.positions[rows], kind="stable")]
        for index in np.flatnonzero(is_curve & is_shown[rows].any(axis=0)):
            shown_rows = rows[is_shown[rows, index]]
            curve = Panel(
                bands=bands,
                title=name if len(experiment_rows) > 1 else "",
                x_label=get_column_label(bands, bands.axis_name),
                y_label=get_column_label(bands, bands.outputs[index]),
                cells=cells[shown_rows, index],
                positions=bands.positions[shown_rows],
                is_curve=len(shown_rows) >= MIN_CURVE_POINTS,
            )
            curves.append(curve)

    scalar_indices = np.flatnonzero(~is_curve & is_shown.any(axis=0))
    if len(scalar_indices) > max(MAX_WIDE_TICK_LABELS, len(cells)):
        scalars = _split_by_row(bands, np.where(is_shown, cells, -1)[:, scalar_indices])
    else:
        scalars = [_create_output_panel(bands, experiment_rows, index) for index in scalar_indices.tolist()]
    part_count = sum(ceil(len(panel.tick_labels or ()) / MAX_WIDE_TICK_LABELS) for panel in scalars)
    if part_count > max_named_panels:
        return curves + [limit_tick_labels(panel, MAX_WIDE_TICK_LABELS) for panel in scalars]
    return curves + [part for panel in scalars for part in _split_categories(panel)]


def split_by_output(bands: PredictionBands) -> list[Panel]:
    """Return a panel per output for the measured cells: an output's curves are merged, as a series per experiment."""
    curves: dict[Label, list[Panel]] = {}
    scalars = []
    for panel in split_into_panels(bands, max_named_panels=0):
        if not np.isfinite(bands.measured.flat[panel.cells]).any():
            continue
        if bands.axis_name and panel.tick_labels is None and panel.x_label.name == bands.axis_name:
            curves.setdefault(panel.y_label, []).append(panel)
        else:
            scalars.append(panel)
    merged = [
        replace(
            panels[0],
            title="",
            cells=np.concatenate([panel.cells for panel in panels]),
            positions=np.concatenate([panel.positions for panel in panels]),
            series=np.concatenate([np.full(len(panel.cells), panel.title) for panel in panels]),
        )
        for panels in curves.values()
    ]
    return merged + scalars


def split_by_condition(bands: PredictionBands, conditions: dict[str, np.ndarray]) -> list[Panel]:
    """Return a panel of all measured cells, in a series per output, for the experiment and each varying condition."""
    rows, output_indices = np.nonzero(np.isfinite(bands.measured))
    panels = []
    for name, column in [("experiment", np.array(bands.row_experiments)), *conditions.items()]:
        values = column[rows]
        is_numeric = values.dtype.kind in "iuf"
        if len(np.unique(values[np.isfinite(values)] if is_numeric else values)) < 2:
            continue
        panel = Panel(
            bands=bands,
            title="" if is_numeric else name,
            x_label=get_column_label(bands, name),
            y_label=Label(""),
            cells=rows * len(bands.outputs) + output_indices,
            positions=values,
            series=np.array(bands.outputs)[output_indices],
        )
        if not is_numeric:
            panel = limit_tick_labels(_assign_categories(panel, list(map(str, values))), MAX_NARROW_TICK_LABELS)
        panels.append(panel)
    return panels


def limit_tick_labels(panel: Panel, max_count: int) -> Panel:
    """Number the categories if there are more than `max_count`."""
    if len(panel.tick_labels or ()) <= max_count:
        return panel
    return replace(panel, tick_labels=None, x_label=Label(f"{panel.x_label.name} number"))


def _group_indices(names: Sequence[str]) -> dict[str, np.ndarray]:
    """Return the indices of each name, in the order of first appearance."""
    groups: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        groups.setdefault(name, []).append(index)
    return {name: np.array(indices) for name, indices in groups.items()}


def _find_curve_outputs(bands: PredictionBands, experiment_rows: list[np.ndarray]) -> np.ndarray:
    """Return an `(outputs,)` mask of those whose prediction varies along the axis within any experiment."""
    is_curve = np.zeros(len(bands.outputs), bool)
    for rows in experiment_rows if bands.axis_name else ():
        is_curve |= _find_varying_columns(bands.model_bands[1][rows])
        # A constant prediction of a series of readings is a curve too.
        is_curve |= _find_varying_columns(bands.measured[rows])
    return is_curve


def _find_varying_columns(values: np.ndarray) -> np.ndarray:
    largest = np.fmax.reduce(values)
    return largest - np.fmin.reduce(values) > SCALAR_TOLERANCE * np.abs(largest)


def _create_output_panel(bands: PredictionBands, experiment_rows: dict[str, np.ndarray], output_index: int) -> Panel:
    """Set one output against the experiments. A value that is repeated in an experiment's rows is shown once."""
    median = bands.model_bands[1][:, output_index]
    is_measured = np.isfinite(bands.measured[:, output_index])
    shown_rows = []
    for rows in experiment_rows.values():
        rows = rows[is_measured[rows] | np.isfinite(median[rows])]
        if len(rows) and not _find_varying_columns(median[rows]):
            rows = rows[is_measured[rows]] if is_measured[rows].any() else rows[:1]
        shown_rows += rows.tolist()
    panel = Panel(
        bands=bands,
        title="",
        x_label=Label("data row"),
        y_label=get_column_label(bands, bands.outputs[output_index]),
        cells=np.array(shown_rows) * len(bands.outputs) + output_index,
        positions=np.array(shown_rows) + 1.0,
    )
    if len(experiment_rows) == 1 and len(shown_rows) > 1:
        return panel
    names = [bands.row_experiments[row] for row in shown_rows]
    return _assign_categories(replace(panel, x_label=Label("experiment")), names)


def _split_by_row(bands: PredictionBands, cells: np.ndarray) -> list[Panel]:
    """Return a panel over the outputs for each row and unit. `cells` is `(rows, n)`, and -1 where there is no value."""
    has_unique_rows = len(set(bands.row_experiments)) == len(cells)
    panels = []
    for row, row_cells in enumerate(cells):
        row_cells = row_cells[row_cells >= 0]
        outputs = np.array(bands.outputs)[row_cells % len(bands.outputs)]
        for unit, indices in _group_indices([bands.units.get(output, "") for output in outputs]).items():
            panel = Panel(
                bands=bands,
                title=bands.row_experiments[row] if has_unique_rows else f"data row {row + 1}",
                x_label=Label("output"),
                y_label=Label("value", unit),
                cells=row_cells[indices],
                positions=indices,
            )
            panels.append(_assign_categories(panel, outputs[indices].tolist()))
    return panels


def _assign_categories(panel: Panel, names: list[str]) -> Panel:
    """Position each cell by its entry in `names`, beside the other cells with that name."""
    groups = _group_indices(names)
    positions = np.empty(len(names))
    for number, indices in enumerate(groups.values(), start=1):
        positions[indices] = number + CATEGORY_WIDTH * ((np.arange(len(indices)) + 0.5) / len(indices) - 0.5)
    return replace(panel, positions=positions, tick_labels=list(groups))


def _split_categories(panel: Panel) -> list[Panel]:
    """Divide the categories evenly among the fewest panels that can name them all."""
    if panel.tick_labels is None:
        return [panel]
    numbers = np.arange(1, len(panel.tick_labels) + 1)
    parts = []
    for part_numbers in np.array_split(numbers, ceil(len(numbers) / MAX_WIDE_TICK_LABELS)):
        is_selected = np.isin(panel.positions.round(), part_numbers)
        part = replace(
            panel,
            cells=panel.cells[is_selected],
            positions=panel.positions[is_selected] - part_numbers[0] + 1,
            tick_labels=[panel.tick_labels[number - 1] for number in part_numbers],
        )
        parts.append(part)
    return parts
