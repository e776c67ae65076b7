"""Add the evidence behind the verdict to a calibration's record: the check, the outliers, the failures and timings."""

from dataclasses import replace

import numpy as np

from hpcuq.active_learning.result import LearningResult
from hpcuq.analysis.goodness_of_fit import find_outliers
from hpcuq.analysis.posterior_summary import PosteriorPredictions
from hpcuq.analysis.run_diagnostics import tabulate_points, tabulate_rank_usage
from hpcuq.analysis.settings import MAX_STORED_CHECK_VALUES
from hpcuq.records.design import ROLE_PURPOSES
from hpcuq.records.diagnostics import DiagnosticCode
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.workflow.session import Session


def add_run_diagnostics(
    record: PosteriorRecord, session: Session, learning_result: LearningResult | None, predictions: PosteriorPredictions
) -> PosteriorRecord:
    """`learning_result` is None if the chains called the model directly."""
    study = session.study
    if any(diagnostic.code == DiagnosticCode.GROSS_OUTLIERS for diagnostic in record.findings.diagnostics):
        outliers = find_outliers(study, predictions.residual_scores, np.flatnonzero(study.data.fitted))
        record = replace(record, outlier_cells=outliers.cells.tolist())
    if learning_result is None:
        return record

    parameter_names = list(study.priors)
    learner_runs = {}
    points = set()
    failed_points = set()
    for experiment_index, run in session.catalog.iterate_finished_runs():
        if run.purpose in ROLE_PURPOSES:
            learner_runs[run.id] = run
        if run.parameters.keys() >= study.priors.keys():
            point = tuple(run.parameters[name] for name in parameter_names)
            points.add(point)
            if record.findings.cost["failed"] and session.catalog.has_failed(experiment_index, run):
                failed_points.add(point)
    allocated_rank_count = session.executor.size if session.scheduler.timings.finished_count else 1
    return replace(
        record,
        surrogate_check=tabulate_check(learning_result, predictions.error_sds),
        failed_points=tabulate_points(failed_points, parameter_names),
        successful_points=tabulate_points(points - failed_points, parameter_names) if failed_points else {},
        rank_usage=tabulate_rank_usage(list(learner_runs.values()), allocated_rank_count),
    )


def tabulate_check(result: LearningResult, error_sds: np.ndarray) -> dict[str, np.ndarray]:
    """Return the group `surrogate_check` of `PosteriorRecord`, with the same number of cells for each point.

    If a point has more fitted cells than that, it keeps a random sample and its largest error in `error_sds`.
    """
    target = result.target
    point_count = sum(len(outcome.sample.is_used) for outcome in result.outcomes.values())
    max_cell_count = max(MAX_STORED_CHECK_VALUES // max(point_count, 1), 1)
    rng = np.random.default_rng(target.study.spec.seed)
    tables: list[dict[str, np.ndarray]] = []
    for block_index, outcome in sorted(result.outcomes.items()):
        sample = outcome.sample
        cells = target.block_cells[block_index]
        columns = np.flatnonzero(target.fitted_mask[cells])
        for row in range(len(sample.is_used) if len(columns) else 0):
            errors = np.nan_to_num(np.abs(sample.output_errors[row, columns]) / error_sds[cells[columns]])
            priorities = rng.random(len(columns))
            priorities[errors.argmax()] = -1
            selected = columns[np.sort(np.argsort(priorities)[:max_cell_count])]
            table = {
                "point": np.full(len(selected), len(tables)),
                "cell": cells[selected],
                "model": sample.predictions[row, selected] + sample.output_errors[row, selected],
                "surrogate": sample.predictions[row, selected],
                "log_likelihood_error": np.full(len(selected), sample.log_likelihood_errors[row]),
                "is_used": np.full(len(selected), sample.is_used[row], np.int8),
            }
            tables.append(table)
    return {name: np.concatenate([table[name] for table in tables]) for name in tables[0]} if tables else {}
