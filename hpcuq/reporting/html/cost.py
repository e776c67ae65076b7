"""The section on the cost of the calibration."""

import numpy as np

from hpcuq.records.summary import CalibrationSummary
from hpcuq.reporting.html.page import ReportPage


def add_cost_section(page: ReportPage, findings: CalibrationSummary) -> None:
    page.start_section("Cost")
    page.add_paragraph(_describe_cost(findings))


def _describe_cost(findings: CalibrationSummary) -> str:
    cost = findings.cost
    sampler = findings.sampler
    if findings.surrogate is None:
        return (
            f"The chains called the model itself at {sampler['evaluations']:,} points, in {sampler['seconds']:.3g} s."
        )
    return (
        f"The {cost['runs']:,} model runs took {_format_core_hours(cost['core_hours'])}. "
        f"Sampling the model directly, at the chains' {sampler['evaluations']:,} points, "
        f"would have taken about {_format_core_hours(cost['direct_core_hours'])}."
    )


def _format_core_hours(hours: float) -> str:
    if hours >= 100:
        return f"{hours:,.0f} core-hours"
    text = f"{np.format_float_positional(hours, 3, fractional=False, trim='-')} core-hours"
    return f"{text} ({3600 * hours:.3g} s)" if hours < 0.1 else text
