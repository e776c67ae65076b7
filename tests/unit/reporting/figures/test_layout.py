import pytest

from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.reporting.figures.style import use_style
from hpcuq.reporting.html.page import ReportPage
from hpcuq.workflow.report import write_report
from tests.support.synthetic_results import make_paper_like_draws, write_synthetic_results

REQUIRED_FIGURES = {"pairs", "chains", "parity", "residuals", "fitted_densities", "fitted_cdfs", "prior_posterior"}


@pytest.mark.parametrize(
    ("variable_count", "output_count", "rows_per_experiment"),
    [
        (1, 1, 1000),
        pytest.param(1, 61, 5, marks=pytest.mark.slow),
        pytest.param(5, 4, 1, marks=pytest.mark.slow),
        pytest.param(20, 1000, 1, marks=pytest.mark.slow),
    ],
)
def test_every_label_lies_within_its_figure(tmp_path, monkeypatch, variable_count, output_count, rows_per_experiment):
    draws = make_paper_like_draws(variable_count)
    write_synthetic_results(
        tmp_path,
        {f"a rather long name for the multiplier {name}": values for name, values in draws.items()},
        outputs=[f"cladding temperature {index}" for index in range(output_count)],
        rows_per_experiment=rows_per_experiment,
        diagnostics=[Diagnostic(DiagnosticCode.CHAINS_NOT_CONVERGED, Severity.ERROR, "The chains have not converged.")],
    )
    figures = {}
    monkeypatch.setattr(
        ReportPage, "add_figure", lambda _, name, figure, *_arguments, **_keywords: figures.update({name: figure})
    )
    _, headline = write_report(tmp_path)
    assert "Do not trust" in headline
    assert set(figures) > REQUIRED_FIGURES
    with use_style():
        for name, figure in figures.items():
            bounding_box = figure.get_tightbbox()
            assert (bounding_box.min > -0.01).all(), name
            assert (bounding_box.max < figure.get_size_inches() + 0.01).all(), name
