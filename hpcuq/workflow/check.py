"""`hpcuq check`: evaluate the model at the nominal point, and estimate the cost of each command."""

from dataclasses import dataclass

import numpy as np

from hpcuq.active_learning.budget import choose_grid_precision, get_max_points
from hpcuq.analysis.settings import SOBOL_VALIDATION_POINT_COUNT
from hpcuq.analysis.tolerance_limits import ToleranceSpecification
from hpcuq.records.run import Run
from hpcuq.study.constraints import require_feasible_points
from hpcuq.study.limits import count_grid_points
from hpcuq.study.settings import DEFAULT_CHAIN_COUNT
from hpcuq.study.study import Study
from hpcuq.workflow.session import Session
from hpcuq.workflow.sobol import get_grid_precisions

TYPICAL_STEP_COUNT = 1_000_000  # order of magnitude, over all chains, when they run until convergence


@dataclass(frozen=True)
class NominalEvaluation:
    point: dict[str, float]
    outputs: np.ndarray  # (cell_count,); NaN where a run failed or, offline, is missing
    standardized_errors: np.ndarray  # (cell_count,): output less measurement, in noise sd at the prior medians
    failures: dict[str, str]  # by experiment: the id and the reason of its failed run
    seconds_per_point: float | None  # None if no run was timed


def evaluate_nominal_point(session: Session) -> NominalEvaluation:
    """Execute every experiment at the nominal point, unless the model is offline. A stored run is repeated."""
    study = session.study
    point = _get_nominal_point(study)
    outputs = np.full(study.data.values.shape, np.nan)
    failures = {}
    seconds_by_run = {}  # by id, because experiments with identical inputs share one run
    for experiment_index, run in _execute_point(session, point).items():
        experiment = study.data.experiments[experiment_index]
        values = session.experiment_inputs[experiment_index].get_values(run)
        if values is not None:
            outputs[experiment.rows] = values
        elif session.catalog.has_failed(experiment_index, run):
            failures[experiment.name] = f"run {run.id}: {run.reason or 'not finite'}"
        if run.attempt_count:
            seconds_by_run[run.id] = run.seconds / run.attempt_count
    return NominalEvaluation(
        point=point,
        outputs=outputs.ravel(),
        standardized_errors=_standardize_errors(study, outputs.ravel()),
        failures=failures,
        seconds_per_point=sum(seconds_by_run.values()) or None,
    )


def estimate_run_counts(study: Study) -> dict[str, int]:
    """Return, by command, the maximum number of runs per experiment with default options and an empty store."""
    parameter_count = len(study.priors)
    rule = study.spec.surrogate.rule
    sobol_grid_size = count_grid_points(parameter_count, rule, get_grid_precisions(study)[-1])
    run_counts = {
        "screen": 2 * parameter_count + 1,
        "sobol": sobol_grid_size + SOBOL_VALIDATION_POINT_COUNT,
        "collocate": count_grid_points(len(study.input_priors), rule, choose_grid_precision(study)),
        "sample": get_max_points(study),
        "propagate": ToleranceSpecification().compute_min_run_count(order=1),
    }
    if study.spec.surrogate.kind == "none":
        sampler = study.spec.sampler
        chain_count = sampler.chains or DEFAULT_CHAIN_COUNT
        run_counts["sample"] = sampler.steps * chain_count if sampler.steps else TYPICAL_STEP_COUNT
        del run_counts["collocate"]
    return run_counts


def _execute_point(session: Session, point: dict[str, float]) -> dict[int, Run]:
    """Return a run of this job for each experiment index or, for an offline model, each stored one."""
    parameters = {name: float(value) for name, value in point.items()} | session.study.fixed
    session.verify_model(preferred_point=parameters)
    catalog = session.catalog
    points = np.array([list(point.values())])
    keys = catalog.compute_run_keys(points)
    stored_indices = set()
    for _, experiment_index, run_id in keys:
        if catalog.is_offline[experiment_index]:
            continue
        stored_run = session.store.runs.get(run_id)
        if stored_run and session.experiment_inputs[experiment_index].get_values(stored_run) is not None:
            stored_indices.add(experiment_index)
        else:
            catalog.retry_ids.add(run_id)
    repeats = session.verifier.repeat_point(parameters, stored_indices)
    session.evaluate_points(points, "check")
    runs = session.store.runs
    return {key.experiment_index: runs[key.run_id] for key in keys if key.run_id in runs} | repeats


def _standardize_errors(study: Study, outputs: np.ndarray) -> np.ndarray:
    """Relative errors are taken at the measurements, since the nominal outputs may be far from them."""
    noise = study.noise
    sds = np.sqrt(noise.compute_variances(noise.get_prior_medians()))
    differences = noise.to_error_scale(outputs) - noise.to_error_scale(study.data.values.ravel())
    return differences / np.where(sds > 0, sds, np.nan)


def _get_nominal_point(study: Study) -> dict[str, float]:
    """A parameter without `nominal` takes its prior median or, with constraints, a feasible value near it."""
    point = {}
    for name, prior in study.priors.items():
        nominal = study.spec.parameters[name].nominal
        point[name] = float(prior.quantile(0.5)) if nominal is None else nominal
    if not study.constraints or study.joint_prior is None:
        return point
    nominal_values = {name: value for name, value in point.items() if study.spec.parameters[name].nominal is not None}
    central_point = study.joint_prior.find_central_point(nominal_values)
    if central_point is not None:
        point = dict(zip(study.priors, central_point.tolist()))
    points = np.array([list(point.values())])
    require_feasible_points(study.constraints, study.priors, points, "the nominal point", "Change `nominal`.")
    return point
