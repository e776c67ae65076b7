"""The table of assumptions: priors, errors, data, model, and what was found out about the model's numerics."""

import shlex
from collections.abc import Iterator

import numpy as np

from hpcuq.analysis.dataset_views import list_datasets, select_dataset
from hpcuq.records.diagnostics import DiagnosticCode
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.summary import CalibrationSummary
from hpcuq.reporting.assumptions.errors import describe_errors
from hpcuq.reporting.assumptions.priors import describe_priors
from hpcuq.reporting.labels import Label, append_unit, build_variable_labels
from hpcuq.reporting.name_lists import format_names
from hpcuq.reporting.residuals import find_held_out_rows, get_conditions
from hpcuq.reporting.tables import Table

# The diagnostics that state how the posterior allows for the model's behaviour, each with its subject.
MODEL_BEHAVIOUR_SUBJECTS = {
    DiagnosticCode.SOLVER_NOISE: "Solver noise",
    DiagnosticCode.RESPONSE_STEPS: "Steps",
    DiagnosticCode.PARAMETER_ROUNDED: "Rounding",
    DiagnosticCode.CORRUPT_RUNS: "Corrupt runs",
    DiagnosticCode.RUNS_FAILED: "Failed runs",
    DiagnosticCode.PROPOSALS_FAILED: "Failed runs",
}


def build_assumptions_table(record: PosteriorRecord) -> Table:
    topics = {"Priors": describe_priors(record, build_variable_labels(record))}
    for name in list_datasets(record) or [""]:
        dataset_record = select_dataset(record, name) if name else record
        variable_names = record.provenance["datasets"][name]["variables"] if name else {}
        suffix = f" of {name}" if name else ""
        topics[f"Data{suffix}"] = _describe_data(dataset_record)
        topics[f"Errors{suffix}"] = describe_errors(dataset_record, variable_names)
        topics[f"Model{suffix}"] = _describe_model(dataset_record)
    if len(list_datasets(record)) > 1:
        topics["Datasets"] = iter([("Dependence", "They share the parameters, and their errors are independent.")])
    topics["Numerics"] = _describe_numerics(record.findings)
    rows = [[topic, subject, statement] for topic, entries in topics.items() for subject, statement in entries]
    caption = "The assumptions. The posterior holds only as far as they do."
    return Table("assumptions", caption, ["topic", "subject", "assumption"], rows)


def _describe_data(record: PosteriorRecord) -> Iterator[tuple[str, str]]:
    keys = record.provenance["study"]["data"]
    is_measured = np.isfinite(np.column_stack(list(record.observed_data.values())))
    is_held_out = find_held_out_rows(record)
    row_experiments = np.array(record.row_experiments)
    source = keys.get("file", "A table given from Python")
    yield (
        "Source",
        f"{source}. Fitted measurements: {is_measured[~is_held_out].sum():,}. "
        f"Fitted experiments: {len(set(row_experiments[~is_held_out])):,}.",
    )
    outputs = [Label(name, record.units.get(name, "")).name_with_unit for name in record.observed_data]
    yield "Outputs", f"{format_names(outputs)}."
    ranges = [
        _describe_range(name, values[~is_held_out], record.units.get(name, ""))
        for name, values in get_conditions(record).items()
        if not is_held_out.all()
    ]
    if ranges:
        yield "Fitted range", f"{'; '.join(ranges)}."
    if is_held_out.any():
        names = ", ".join(dict.fromkeys(row_experiments[is_held_out].tolist()))
        yield "Validation", f"These experiments are predicted, but not fitted: {names}."
    if keys.get("exclude"):
        yield "Excluded", f"These experiments are not used: {_describe_selection(keys['exclude'])}."


def _describe_range(name: str, values: np.ndarray, unit: str) -> str:
    if values.dtype.kind not in "iuf":
        return f"{name} {format_names([text for text in dict.fromkeys(map(str, values)) if text])}"
    values = values[np.isfinite(values)]
    if not len(values):
        return f"{name} not given"
    interval = f"{values.min():.6g} to {values.max():.6g}" if np.ptp(values) else f"{values[0]:.6g}"
    return f"{name} {append_unit(interval, unit)}"


def _describe_selection(selection: list | dict[str, list]) -> str:
    if isinstance(selection, list):
        return ", ".join(map(str, selection))
    conditions = [f"{column} {' or '.join(map(str, values))}" for column, values in selection.items()]
    return f"those with {', and '.join(conditions)}"


def _describe_model(record: PosteriorRecord) -> Iterator[tuple[str, str]]:
    keys = record.provenance["study"].get("model", {})
    sentences = []
    if keys.get("python"):
        sentences.append(f"The Python function {keys['python']}.")
    if keys.get("command"):
        sentences.append(f"The command {', then '.join(map(shlex.join, keys['command']))}.")
    if keys.get("offline"):
        sentences.append("It was run outside hpcuq, and its outputs were imported.")
    if keys.get("templates"):
        sentences.append(f"Deck templates: {format_names(keys['templates'])}.")
    if keys.get("parameters"):
        sentences.append(f"It reads {', '.join(keys['parameters'])}.")
    if keys.get("version"):
        sentences.append(f"Its stated version is {keys['version']}.")
    if sentences:
        yield "Code", " ".join(sentences)
    if "model" in record.provenance:
        model = record.provenance["model"]
        yield (
            "Fingerprint",
            f"{model['fingerprint']}, which covers: {format_names(list(model['covers'])) or 'nothing'}.",
        )


def _describe_numerics(findings: CalibrationSummary) -> Iterator[tuple[str, str]]:
    surrogate = findings.surrogate
    if surrogate is None:
        yield "Surrogate", "None: the chains called the model itself."
    else:
        yield "Surrogate", f"The chains called a surrogate, which used {surrogate['points']:,} points of the model."
    statements = [
        (MODEL_BEHAVIOUR_SUBJECTS[diagnostic.code], diagnostic.message)
        for diagnostic in findings.diagnostics
        if diagnostic.code in MODEL_BEHAVIOUR_SUBJECTS
    ]
    yield from statements
    if surrogate and "solver_noise" in surrogate and not statements:  # format 1 did not test for these
        yield "Model's behaviour", "No solver noise, step, rounded parameter, corrupt run or failed run was found."
