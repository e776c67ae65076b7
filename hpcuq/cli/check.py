"""`hpcuq check STUDY`: validate a study, run its nominal point and estimate each command's cost."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from textwrap import fill

import numpy as np

from hpcuq.cli import settings
from hpcuq.cli.arguments import add_study_arguments, open_study_session
from hpcuq.cli.formatting import format_count, format_table
from hpcuq.cli.nominal_outputs import DatasetComparison, build_outputs_table, compare_outputs, format_outputs
from hpcuq.cli.option_types import make_bounded_type
from hpcuq.cli.wall_times import format_wall_times
from hpcuq.errors import HpcuqError
from hpcuq.reporting.joint_prior_diagnostics import describe_joint_prior
from hpcuq.reporting.labels import Label
from hpcuq.reporting.tables import Table
from hpcuq.runtime.mpi import Executor
from hpcuq.study.data import Data
from hpcuq.study.study import Study
from hpcuq.workflow.check import NominalEvaluation, estimate_run_counts, evaluate_nominal_point
from hpcuq.workflow.provenance import compute_model_identity
from hpcuq.workflow.session import Session

type Overview = dict[str, list[str]]  # the entries of each list, by its title


def add_arguments(parser: ArgumentParser) -> None:
    add_study_arguments(parser)
    parser.add_argument(
        "--ranks",
        dest="rank_count",
        type=make_bounded_type(int, 0, settings.MAX_PRICED_RANKS),
        metavar="N",
        help="estimate wall times for N ranks (default: this job's, if it has several, or else the suggested number)",
    )


def run_command(arguments: Namespace, executor: Executor) -> int:
    with open_study_session(arguments, executor) as session:
        overview = _build_overview(session)
        print(_format_overview(session.study, overview), end="\n\n", flush=True)
        evaluation = evaluate_nominal_point(session)
    comparisons = compare_outputs(session.study, evaluation)
    overview["Nominal point"] = _list_nominal_values(evaluation)
    assert session.variant_directory is not None
    tables_sentence = _write_tables(session.variant_directory / "tables", overview, comparisons)
    sections = [
        _format_nominal_point(session.study, evaluation),
        f"{format_outputs(comparisons, bool(evaluation.failures))}\n{tables_sentence}",
        _format_cost_estimates(session.study, evaluation),
    ]
    if evaluation.seconds_per_point:
        rank_count = arguments.rank_count or (executor.size if executor.size > 1 else None)
        run_seconds = evaluation.seconds_per_point / len(session.study.data.experiments)
        sections.append(format_wall_times(session.study, run_seconds, rank_count))
    print("\n\n".join(sections))
    if evaluation.failures:
        raise HpcuqError(_format_failures(session, evaluation.failures))
    return 0


def _build_overview(session: Session) -> Overview:
    study = session.study
    identity = compute_model_identity(session.model, session.model.experiment_inputs)
    tables = {f"Dataset {dataset.name}": dataset.study.data for dataset in study.datasets} or {"Data": study.data}
    errors = [error for experiment in study.data.experiments for error in experiment.condition_errors]
    overview = {title: _describe_data(data) for title, data in tables.items()}
    if len(overview) > settings.MAX_CHECK_LIST_LINES:
        overview = {"Data": _describe_data(study.data), "Datasets": [dataset.name for dataset in study.datasets]}
    return overview | {
        "Inferred": [*study.priors, *(f"{name}_spread" for name in study.spreads), *study.noise.priors],
        "Fixed": [f"{name} = {value}" for name, value in study.fixed.items()],
        "Conditions": study.data.conditions,
        "Uncertain conditions": list(dict.fromkeys(error.condition for error in errors)),
        f"The model's fingerprint, {identity.fingerprint}, covers": list(identity.fingerprint_components)
        or ["nothing"],
    }


def _format_overview(study: Study, overview: Overview) -> str:
    lines = [f"{study.path} is valid."]
    lines += [_format_list(title, entries) for title, entries in overview.items() if entries]
    lines += map(_wrap_line, describe_joint_prior(study))
    return "\n".join(lines)


def _format_list(title: str, entries: list[str]) -> str:
    """Format as many of `entries` as fit in `MAX_CHECK_WRAPPED_LINES`, and at least one."""
    lengths = np.cumsum([len(entry) + 2 for entry in entries]) + len(title)
    count = max(1, int(np.searchsorted(lengths, (settings.MAX_CHECK_WRAPPED_LINES - 0.5) * settings.LINE_WIDTH)))
    remainder = f", and {len(entries) - count:,} more" if count < len(entries) else ""
    return _wrap_line(f"{title}: {', '.join(entries[:count])}{remainder}.")


def _wrap_line(line: str) -> str:
    return fill(line, settings.LINE_WIDTH, subsequent_indent="  ", break_on_hyphens=False, break_long_words=False)


def _describe_data(data: Data) -> list[str]:
    measurements = format_count(int(data.fitted.sum()), "measurement")
    descriptions = [f"{measurements} to fit, in {format_count(len(data.experiments), 'experiment')}"]
    held_out_count = sum(experiment.held_out for experiment in data.experiments)
    if held_out_count:
        descriptions.append(f"{held_out_count} left out for validation")
    empty_cell_count = np.isnan(data.values).sum()
    if empty_cell_count:
        descriptions.append(f"{empty_cell_count} empty")
    return descriptions


def _format_nominal_point(study: Study, evaluation: NominalEvaluation) -> str:
    if len(evaluation.point) > settings.MAX_CHECK_LIST_LINES:
        return _format_list("Nominal point", _list_nominal_values(evaluation))
    rows = []
    for name, value in evaluation.point.items():
        spec = study.spec.parameters[name]
        label = Label(name, spec.unit or "").name_with_unit
        rows.append([label, value, "prior median" if spec.nominal is None else "nominal"])
    return format_table(["parameter", "value", "from"], rows)


def _list_nominal_values(evaluation: NominalEvaluation) -> list[str]:
    return [f"{name} = {value:.5g}" for name, value in evaluation.point.items()]


def _write_tables(directory: Path, overview: Overview, comparisons: list[DatasetComparison]) -> str:
    """Write in full what the screen may abbreviate, and return a sentence that says where."""
    rows = [[title, entry] for title, entries in overview.items() for entry in entries]
    overview_path = Table("study_overview", "", ["list", "entry"], rows).write_csv(directory)
    outputs_path = build_outputs_table(comparisons).write_csv(directory)
    return f"All outputs are in {outputs_path}, and the full lists in {overview_path.name} beside it."


def _format_cost_estimates(study: Study, evaluation: NominalEvaluation) -> str:
    experiment_count = len(study.data.experiments)
    seconds_per_point = evaluation.seconds_per_point
    rows = []
    for command, point_count in estimate_run_counts(study).items():
        core_hours = f"{point_count * seconds_per_point / 3600:.3g}" if seconds_per_point else "unknown"
        rows.append([command, point_count, point_count * experiment_count, core_hours])
    lines = [format_table(["command", "points", "runs", "core-hours"], rows)]
    if seconds_per_point:
        lines.append(f"A run took {seconds_per_point / experiment_count:.3g} s.")
    if study.spec.surrogate.kind == "none":
        caveat = "its warm-up is extra" if study.spec.sampler.steps else "the estimate assumes a round number of steps"
        lines.append(f"`sample` calls the model at every step; {caveat}. The others are upper limits.")
    else:
        lines.append(
            "These are upper limits: stored runs are shared, and `sobol` and `sample` stop once accurate enough."
        )
    return "\n".join(lines)


def _format_failures(session: Session, failures: dict[str, str]) -> str:
    listed_failures = list(failures.items())[: settings.MAX_LISTED_RUNS]
    lines = [
        f"The nominal point failed on {len(failures)} of {len(session.study.data.experiments)} experiments:",
        *(f"  {experiment}, {reason}" for experiment, reason in listed_failures),
        f"`hpcuq status {session.output_directory} --run ID` shows a run. Fix the model or `nominal`.",
    ]
    return "\n".join(lines)
