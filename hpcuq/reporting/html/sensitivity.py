"""The section on screening and Sobol' indices."""

from hpcuq.records.diagnostics import get_messages
from hpcuq.records.sensitivity import ScreeningResult, SobolResult
from hpcuq.reporting.figures.sensitivity import plot_screening, plot_sobol_by_measurement, plot_sobol_indices
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.labels import Label
from hpcuq.reporting.result_tables import build_screening_table, build_sobol_summary_table, build_sobol_table


def add_sensitivity_section(
    page: ReportPage, screening: ScreeningResult | None, sobol: SobolResult | None, labels: dict[str, Label]
) -> None:
    if screening or sobol:
        page.start_section("Which parameters matter")
    if screening:
        _add_screening(page, screening, labels)
    if sobol:
        _add_sobol_indices(page, sobol, labels)


def _add_screening(page: ReportPage, result: ScreeningResult, labels: dict[str, Label]) -> None:
    page.add_list(get_messages(result.diagnostics), "One parameter at a time")
    caption = "The effect of moving each parameter alone from its nominal value."
    page.add_figure("screening", plot_screening(result, labels), caption)
    page.add_table(build_screening_table(result).add_label_columns(labels), collapsed=True)


def _add_sobol_indices(page: ReportPage, result: SobolResult, labels: dict[str, Label]) -> None:
    page.add_list(get_messages(result.diagnostics), "Sobol' indices")
    caption = (
        "Sobol' indices: the share of each output's variance over the prior that a parameter causes alone (main) "
        "and with others (total). Grey is undefined."
    )
    page.add_figure("sobol", plot_sobol_indices(result, labels), caption)
    has_repeated_outputs = len(set(result.outputs)) < len(result.outputs)
    if has_repeated_outputs:
        caption = "Total indices at every measurement, by output and then in the order of the data rows."
        page.add_figure("sobol_by_measurement", plot_sobol_by_measurement(result, labels), caption)
    page.add_table(build_sobol_summary_table(result).add_label_columns(labels))
    page.add_table(build_sobol_table(result).add_label_columns(labels, name_column=1), collapsed=True)
