"""The section on the surrogate: its training points, its refinement and its validation error."""

import json
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np

from hpcuq.io.hdf5.files import open_hdf5
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.summary import SurrogateSummary
from hpcuq.reporting.figures.surrogate import DesignProjection, plot_design, plot_refinement_history
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.results import Variant
from hpcuq.reporting.labels import Label, get_parameter_labels
from hpcuq.reporting.tables import Table


class OutputValidation(NamedTuple):
    """The surrogate's error in one output, at prior points that it was not fitted to."""

    output: str
    rms_error: float
    max_error: float
    standardized_rms_error: float  # `rms_error` over the root mean square of the noise sd


def add_surrogate_section(page: ReportPage, variant: Variant) -> None:
    surrogate = variant.findings.surrogate
    if not surrogate:
        return
    page.start_section("Surrogate")
    page.add_paragraph(_describe_design(surrogate))
    design = read_design_projection(variant)
    if design:
        caption = "Where the model was run."
        if len(variant.findings.parameters) > 2:
            caption += " The counts are over all parameters; seen in these two, many points coincide."
        page.add_figure("grid", plot_design(design), caption)
    _add_refinement_history(page, surrogate)
    caption = (
        "The surrogate's error at random prior points that it had not seen. It need be small only where the "
        "posterior is, which the check tests."
    )
    header = ["output", "RMS error", "largest error", "RMS error in noise sd"]
    validations = compute_output_validations(variant.record)
    rows = [list(validation) for validation in validations]
    units = [variant.record.units.get(validation.output, "") for validation in validations]
    page.add_table(Table("validation", caption, header, rows, digits=3).add_text_column("unit", units, after=0))


def compute_output_validations(record: PosteriorRecord) -> list[OutputValidation]:
    """Return the surrogate's validation error for each output that has measurements."""
    surrogate = record.findings.surrogate
    if not surrogate or not surrogate["validation"]:
        return []
    validations = []
    for output, error in surrogate["validation"].items():
        error_sd = record.error_sd[output]
        measured_sd = error_sd[error_sd > 0]
        if len(measured_sd):
            rms_sd = np.sqrt(np.mean(measured_sd**2))
            validations.append(OutputValidation(output, error["rms"], error["max"], error["rms"] / rms_sd))
    return validations


def read_design_projection(variant: Variant) -> DesignProjection | None:
    """Read the training points from `surrogate.h5`; return None if it is absent or has other parameters.

    A parameter with a logarithmic prior is shown as its base-10 logarithm.
    """
    findings = variant.findings
    path = variant.directory / "surrogate.h5"
    if not findings.surrogate or not path.exists():
        return None
    with open_hdf5(path) as file:
        grid_points = file["grid_points"][()]
        training_points = file["points"][()]
        parameter_names = json.loads(file.attrs["parameters"])
    parameter_names = parameter_names[: len(findings.parameters)]  # the errors of conditions follow
    if parameter_names != findings.parameters or not len(training_points):
        return None
    grid_keys = {point.tobytes() for point in grid_points}
    is_added = np.array([point.tobytes() not in grid_keys for point in training_points], bool)
    is_logarithmic = [findings.priors[name]["logarithmic"] for name in parameter_names[:2]]
    labels = get_parameter_labels(variant.record.provenance["study"])
    axis_labels = [
        replace(labels.get(name, Label(name)), name=f"log₁₀ {name}" if is_log else name).format_text()
        for name, is_log in zip(parameter_names, is_logarithmic)
    ]
    return DesignProjection(
        title=f"{findings.surrogate['rule']} {findings.surrogate['precision']}",
        axis_labels=axis_labels,
        grid_points=_project_points(grid_points, is_logarithmic),
        added_points=_project_points(training_points[is_added], is_logarithmic),
        tensor_point_count=prod(len(np.unique(column)) for column in grid_points.T),
    )


def _project_points(points: np.ndarray, is_logarithmic: list[bool]) -> np.ndarray:
    columns = points[:, : len(is_logarithmic)]
    return np.log10(columns, out=columns.copy(), where=is_logarithmic)


def _describe_design(surrogate: SurrogateSummary) -> str:
    if surrogate["grid_points"]:
        initial_design = (
            f"The {surrogate['rule']} grid of precision {surrogate['precision']} has "
            f"{surrogate['grid_points']:,} points"
        )
    else:
        initial_design = "Stored runs took the place of a grid"
    return f"{initial_design}; the surrogate and its checks used {surrogate['points']:,} points in all."


def _add_refinement_history(page: ReportPage, surrogate: SurrogateSummary) -> None:
    batches = surrogate["history"]
    plotted_batches = [batch for batch in batches if batch["error"] is not None and np.isfinite(batch["error"])]
    if plotted_batches:
        caption = "The refinement's history: the surrogate's error in the posterior after each batch of runs."
        page.add_figure("refinement", plot_refinement_history(plotted_batches, surrogate["check"]), caption)
    rows = [[batch["purpose"], batch["points"], batch["error"]] for batch in batches]
    header = ["purpose", "points so far", "error in posterior sd"]
    page.add_table(Table("refinement", "The batches of runs.", header, rows, digits=3), collapsed=True)
