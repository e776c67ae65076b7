"""The section on a forward analysis by `hpcuq propagate`."""

import re

from hpcuq.analysis.bands import split_propagation
from hpcuq.io.digest import compute_digest
from hpcuq.records.diagnostics import get_messages
from hpcuq.records.propagation import PropagationResult
from hpcuq.records.summary import CalibrationSummary
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.pagination import add_prediction_figures
from hpcuq.reporting.panels import split_into_panels
from hpcuq.reporting.result_tables import build_limits_table, build_propagation_table


def is_propagation_stale(result: PropagationResult, findings: CalibrationSummary | None) -> bool:
    """Return whether `result` was drawn from an earlier version of the posterior that `findings` summarizes."""
    if findings is None or not result.posterior_digest:
        return False
    return result.posterior_digest != compute_digest(findings.summary)


def add_propagation_section(
    page: ReportPage, file_stem: str, result: PropagationResult, findings: CalibrationSummary | None
) -> None:
    """Add the section for `FILE_STEM.h5`. The stem is `propagation` or `propagation-CONDITIONS`."""
    name = re.sub(r"[^\w-]", "_", file_stem)
    conditions_name = file_stem.removeprefix("propagation").lstrip("-")
    page.start_section(f"Forward analysis: {conditions_name}" if conditions_name else "Forward analysis")
    if is_propagation_stale(result, findings):
        page.add_banner("This was drawn from an earlier posterior. Run `hpcuq propagate` again.", is_success=False)
    elif not result.trustworthy:
        page.add_banner("Do not rely on this forward analysis.", is_success=False)
    page.add_list(get_messages(result.diagnostics))
    page.add_table(build_limits_table(f"{name}_limits", result))
    caption = f"Prediction bands from {len(result.points)} joint posterior draws."
    for bands in split_propagation(result):
        figure_name = f"{name}-{bands.dataset}" if bands.dataset else name
        prefix = f"Dataset {bands.dataset}. " if bands.dataset else ""
        add_prediction_figures(page, figure_name, split_into_panels(bands), prefix + caption, "prediction")
    page.add_table(build_propagation_table(result, f"{name}_bands", caption), collapsed=True)
