"""The outputs at the nominal point: `hpcuq check` prints them or a summary, and writes them all to a table."""

from itertools import product
from typing import NamedTuple

import numpy as np

from hpcuq.cli import settings
from hpcuq.cli.formatting import format_table
from hpcuq.reporting.labels import Label
from hpcuq.reporting.tables import Table
from hpcuq.study.data import Data
from hpcuq.study.study import Study
from hpcuq.workflow.check import NominalEvaluation


class DatasetComparison(NamedTuple):
    """One dataset's outputs at the nominal point. The arrays are `(rows, outputs)`, NaN where there is no value."""

    name: str  # empty if the study has a top-level [data]
    study: Study
    outputs: np.ndarray
    differences: np.ndarray  # model minus measured, in noise sd

    @property
    def data(self) -> Data:
        return self.study.data


def compare_outputs(study: Study, evaluation: NominalEvaluation) -> list[DatasetComparison]:
    differences = evaluation.standardized_errors
    parts = [(dataset.name, dataset.study, dataset.cells) for dataset in study.datasets]
    return [
        DatasetComparison(
            name=name,
            study=own_study,
            outputs=evaluation.outputs[cells].reshape(own_study.data.values.shape),
            differences=differences[cells].reshape(own_study.data.values.shape),
        )
        for name, own_study, cells in parts or [("", study, np.arange(len(differences)))]
    ]


def build_outputs_table(comparisons: list[DatasetComparison]) -> Table:
    """Return a row for each cell that has an output or a measurement."""
    rows = []
    for comparison in comparisons:
        data = comparison.data
        experiment_indices = data.row_experiment_indices
        row_numbers = (np.flatnonzero(data.included_rows) + 1).tolist()
        times = data.columns[data.time].tolist() if data.time else [None] * len(row_numbers)
        for row, index in zip(*np.nonzero(np.isfinite(comparison.outputs) | data.measured)):
            output = data.outputs[index]
            location = [comparison.name, data.experiments[experiment_indices[row]].name, row_numbers[row], times[row]]
            values = [table[row, index].item() for table in (comparison.outputs, data.values, comparison.differences)]
            rows.append([*location, output, data.units.get(output, ""), *values])
    header = ["dataset", "experiment", "row", "time", "output", "unit", "model", "measured", "difference/sd"]
    return Table("nominal_outputs", "", header, rows)


def format_outputs(comparisons: list[DatasetComparison], has_failures: bool) -> str:
    """Format every output if they fit on a screen, and otherwise a summary."""
    if not has_failures and all(np.isnan(comparison.outputs).all() for comparison in comparisons):
        return "The model is offline and this point has not been imported, so there are no outputs to show."
    if sum(comparison.outputs.size + 3 for comparison in comparisons) <= settings.MAX_CHECK_OUTPUT_LINES:
        lines = ["\n\n".join(map(_format_dataset, comparisons))]
    else:
        lines = [_format_summary(comparisons), *_describe_distance(comparisons)]
    if any(comparison.study.spec.model.offline for comparison in comparisons):
        lines.append("The outputs of an offline model are those of stored runs.")
    return "\n".join(lines)


def _format_dataset(comparison: DatasetComparison) -> str:
    data = comparison.data
    experiment_indices = data.row_experiment_indices
    show_positions = data.time is not None or len(experiment_indices) > len(data.experiments)
    positions = data.columns[data.time] if data.time else np.flatnonzero(data.included_rows) + 1
    rows = []
    for row, index in product(range(len(data.values)), range(len(data.outputs))):
        row_labels = [data.experiments[experiment_indices[row]].name]
        if show_positions:
            row_labels.append(positions[row].item())
        numbers = [
            _format_number(comparison.outputs[row, index], "#.5g"),
            _format_number(data.values[row, index], ".5g"),
            _format_number(comparison.differences[row, index], "+.1f"),
        ]
        rows.append([*row_labels, data.outputs[index], *numbers, data.units.get(data.outputs[index], "")])
    label_headings = ["experiment", data.time or "row"] if show_positions else ["experiment"]
    unit_heading = "unit" if any(row[-1] for row in rows) else ""
    table = format_table([*label_headings, "output", "model", "measured", "difference/sd", unit_heading], rows)
    title_lines = [f"Dataset {comparison.name}"] if comparison.name else []
    return "\n".join([*title_lines, table, *_describe_distance([comparison])])


def _format_summary(comparisons: list[DatasetComparison]) -> str:
    """Format a line for each of the outputs that are farthest from their measurements, with its worst reading."""
    entries = []
    for comparison in comparisons:
        data = comparison.data
        experiment_indices = data.row_experiment_indices
        for index in np.flatnonzero(np.isfinite(comparison.differences).any(axis=0)):
            differences = comparison.differences[:, index]
            row = int(np.nanargmax(np.abs(differences)))
            label = Label(data.outputs[index], data.units.get(data.outputs[index], "")).name_with_unit
            rms = _compute_rms(differences)
            cells = [
                f"{label} of {comparison.name}" if comparison.name else label,
                f"{rms:.3g}",
                _format_number(differences[row], "+.3g"),
                data.experiments[experiment_indices[row]].name,
                data.get_source_row_number(row),
                _format_number(comparison.outputs[row, index], "#.5g"),
                _format_number(data.values[row, index], ".5g"),
            ]
            entries.append((rms, cells))
    entries.sort(key=lambda entry: -entry[0])
    header = ["output", "RMS difference/sd", "largest", "in experiment", "row", "model", "measured"]
    text = format_table(header, [cells for _, cells in entries[: settings.MAX_CHECK_LIST_LINES]])
    if len(entries) > settings.MAX_CHECK_LIST_LINES:
        text += f"\nThese are the {settings.MAX_CHECK_LIST_LINES} worst of {len(entries):,} outputs."
    return text


def _describe_distance(comparisons: list[DatasetComparison]) -> list[str]:
    differences = np.concatenate([comparison.differences.ravel() for comparison in comparisons])
    if not np.isfinite(differences).any():
        return []
    has_inferred_noise = any(comparison.study.noise.priors for comparison in comparisons)
    qualifier = " (inferred noise at its prior's median)" if has_inferred_noise else ""
    rms = _compute_rms(differences)
    return [f"The model is {rms:.3g} noise sd from the measurements, as a root mean square{qualifier}."]


def _compute_rms(values: np.ndarray) -> float:
    values = values[np.isfinite(values)]
    return np.hypot.reduce(values, initial=0) / np.sqrt(len(values))  # `hypot` cannot overflow


def _format_number(value: float, format_spec: str) -> str:
    return format(value, format_spec).removesuffix(".") if np.isfinite(value) else "-"
