"""`hpcuq export`: write the joint posterior for other tools, from `posterior.h5` alone."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcuq.analysis.copula import CopulaApproximation, fit_copula
from hpcuq.analysis.population import get_spread_parameters, sample_new_experiment
from hpcuq.io.files import write_atomically
from hpcuq.io.stored_posterior import open_posterior
from hpcuq.records.diagnostics import Diagnostic, get_messages
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.reporting.export.dakota import format_variables_block
from hpcuq.reporting.export.diagnostics import describe_exported_files, diagnose_export
from hpcuq.reporting.export.draws import write_draws
from hpcuq.reporting.result_tables import build_fits_table, build_rank_correlations_table
from hpcuq.reporting.tables import Table


@dataclass(frozen=True)
class ExportResult:
    fits_table: Table
    diagnostics: list[Diagnostic]
    trustworthy: bool


def export_posterior(
    results_path: Path, output_directory: Path | None = None, max_draws: int | None = None
) -> ExportResult:
    """Write `draws.csv`, `dakota.in`, `marginals.csv` and `rank_correlations.csv`.

    Args:
        results_path: A results directory, a variant's directory, or a posterior file.
        output_directory: By default, `export` beside the posterior file.
        max_draws: The maximum number of rows in `draws.csv`; by default, all draws are written.
    """
    posterior = open_posterior(results_path)
    findings = posterior.findings
    if output_directory is None:
        output_directory = (results_path if results_path.is_dir() else results_path.parent) / "export"

    variables = {name: draws.ravel() for name, draws in posterior.posterior.items()}
    parameter_draws = sample_new_experiment(findings, variables, np.random.default_rng(0))
    draws_path = output_directory / "draws.csv"
    draw_count = write_draws(draws_path, parameter_draws, variables, get_spread_parameters(findings), max_draws)

    copula = fit_copula(findings, parameter_draws)
    diagnostics = diagnose_export(posterior, copula.loss)
    dakota_path = output_directory / "dakota.in"
    _write_dakota_input(dakota_path, posterior, copula, diagnostics)
    fits_table = build_fits_table(copula.fits, name="marginals")
    fits_table.write_csv(output_directory)
    build_rank_correlations_table(list(copula.fits), copula.rank_correlations).write_csv(output_directory)
    return ExportResult(
        fits_table=fits_table,
        diagnostics=describe_exported_files(draws_path, draw_count, dakota_path) + diagnostics,
        trustworthy=findings.trustworthy,
    )


def _write_dakota_input(
    path: Path, posterior: PosteriorRecord, copula: CopulaApproximation, diagnostics: list[Diagnostic]
) -> None:
    parameter_keys = posterior.provenance.get("study", {}).get("parameters", {})
    fixed_values = {name: keys["fixed"] for name, keys in parameter_keys.items() if "fixed" in keys}
    comments = ["The posterior from hpcuq, as fitted marginals with rank correlations.", *get_messages(diagnostics)]
    text = format_variables_block(copula.fits, copula.rank_correlations, fixed_values, comments)
    with write_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8")
