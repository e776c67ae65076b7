"""`hpcuq propagate`: run the model itself at joint posterior draws, for prediction bands and tolerance limits."""

from dataclasses import dataclass, field

import numpy as np

from hpcuq.analysis import forward_errors, propagation
from hpcuq.analysis.bands import compute_quantile_bands, select_row_axis
from hpcuq.analysis.joined_propagation import join_propagations
from hpcuq.analysis.prediction import has_discrepancy
from hpcuq.analysis.propagation import RESULT_KINDS, DiscrepancySample, DrawSelection
from hpcuq.analysis.tolerance_limits import ToleranceSpecification
from hpcuq.errors import InputError
from hpcuq.io.digest import compute_digest
from hpcuq.models.composite import CompositeModel
from hpcuq.models.model import Model
from hpcuq.records.diagnostics import has_errors
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.propagation import DatasetLayout, PropagationResult
from hpcuq.reporting.propagation_diagnostics import (
    describe_inferred_noise,
    diagnose_inapplicable_outputs,
    diagnose_propagation,
    format_tolerance,
)
from hpcuq.study.limits import get_max_points
from hpcuq.study.noise import Noise
from hpcuq.study.study import Study
from hpcuq.workflow.calibration_outputs import StoredCalibration, get_calibration_outputs
from hpcuq.workflow.forward import ForwardProblem, check_model_is_current, rebuild_calibration_study
from hpcuq.workflow.needed import evaluate_required_points
from hpcuq.workflow.provenance import compute_model_identity
from hpcuq.workflow.session import Session

__all__ = ["RESULT_KINDS", "PropagationRequest", "run_propagation"]


@dataclass(frozen=True)
class PropagationRequest:
    """The options of `hpcuq propagate`."""

    tolerance: ToleranceSpecification = field(default_factory=ToleranceSpecification)
    order: int | None = None  # by default, the highest that `draw_count` allows
    draw_count: int | None = None  # by default, the minimum that `order` needs
    result_kind: str | None = None  # one of RESULT_KINDS; by default, the extreme on the limit's side
    measurement_error: bool = False  # whether to compute bands for new measurements too
    discrepancy: bool | None = None  # whether to add it; by default, if the model is the calibrated one
    inferred_noise: bool = True  # whether to add the errors whose sd the calibration inferred


@dataclass(frozen=True, kw_only=True)
class _PropagationPlan:
    """Everything about one dataset's propagation that needs no run."""

    forward: ForwardProblem
    order: int
    selection: DrawSelection
    discrepancy: DiscrepancySample | None
    inferred_noise: forward_errors.InferredNoise | None
    measurement_noise: Noise | None  # if bands for new measurements are requested
    points: np.ndarray  # (draws, parameters); the same for all datasets


def run_propagation(
    session: Session,
    problems: list[ForwardProblem],
    request: PropagationRequest,
    calibration: StoredCalibration,
    own_posterior: PosteriorRecord | None = None,
) -> PropagationResult:
    """Run the model of `session` at posterior draws. `problems` has one entry per dataset of its study.

    `own_posterior` is the posterior if it was sampled with the session's study, whose model must then be unchanged.

    Raises:
        InputError: If the request cannot be met. This happens before any run.
    """
    study = session.study
    draw_count, order = _resolve_sample_size(request, study)
    models = session.model.models.values() if isinstance(session.model, CompositeModel) else [session.model]
    plans = [
        _plan_propagation(forward, model, request, calibration, draw_count=draw_count, order=order)
        for forward, model in zip(problems, models)
    ]
    if own_posterior is not None:
        check_model_is_current(session, own_posterior)
    points = np.hstack([plans[0].points, propagation.sample_condition_errors(study, draw_count)])
    outputs = evaluate_required_points(session, points, "propagate")
    if not study.datasets:
        return _summarize_outputs(plans[0], outputs, request)
    results = [
        _summarize_outputs(plan, outputs[:, dataset.cells], request) for plan, dataset in zip(plans, study.datasets)
    ]
    return join_propagations(study, results)


def _plan_propagation(
    forward: ForwardProblem,
    model: Model,
    request: PropagationRequest,
    calibration: StoredCalibration,
    *,
    draw_count: int,
    order: int,
) -> _PropagationPlan:
    study = forward.study
    posterior = forward.posterior
    selection = propagation.select_posterior_draws(posterior, draw_count, study.spec.seed)
    variables = selection.variables
    discrepancy = None
    if _should_add_discrepancy(model, forward, request):
        calibration_study = forward.calibration_study or rebuild_calibration_study(posterior)
        calibration_outputs = get_calibration_outputs(calibration_study, posterior, calibration, selection)
        discrepancy = propagation.sample_forward_discrepancy(study, calibration_study, variables, calibration_outputs)
    return _PropagationPlan(
        forward=forward,
        order=order,
        selection=selection,
        discrepancy=discrepancy,
        inferred_noise=forward_errors.build_inferred_noise(study, posterior),
        measurement_noise=forward_errors.build_measurement_noise(study, variables)
        if request.measurement_error
        else None,
        points=propagation.sample_forward_points(study, posterior.findings, variables),
    )


def _summarize_outputs(plan: _PropagationPlan, outputs: np.ndarray, request: PropagationRequest) -> PropagationResult:
    """`outputs` are the `(draws, cells)` outputs of the plan's dataset."""
    forward = plan.forward
    study = forward.study
    data = study.data
    posterior = forward.posterior
    discrepancy = plan.discrepancy
    tolerance = request.tolerance
    draw_count = len(outputs)
    variables = plan.selection.variables
    outputs = outputs.reshape(draw_count, *data.values.shape)
    corrected_outputs = outputs if discrepancy is None else discrepancy.correct_outputs(outputs)
    outputs = corrected_outputs
    if plan.inferred_noise is not None and request.inferred_noise:
        rng = propagation.create_rng(study, "inferred noise")
        outputs = forward_errors.add_sampled_errors(plan.inferred_noise.noise, corrected_outputs, variables, rng)

    bands = compute_quantile_bands(outputs)
    measurement_bands = None
    if plan.measurement_noise is not None:  # it has the inferred terms too
        rng = propagation.create_rng(study, "errors")
        measurement_bands = forward_errors.compute_measurement_bands(
            plan.measurement_noise, corrected_outputs, bands, variables, rng
        )
    result_kind = request.result_kind or ("minimum" if tolerance.side == "lower" else "peak")
    limit_rows = propagation.compute_tolerance_limits(data, outputs, result_kind, tolerance, plan.order)
    diagnostics = diagnose_propagation(study, posterior, discrepancy, limit_rows, draw_count)
    diagnostics += diagnose_inapplicable_outputs(data, propagation.find_inapplicable_cells(data, outputs))
    diagnostics += describe_inferred_noise(plan.inferred_noise, is_added=request.inferred_noise)

    row_experiments = [data.experiments[index].name for index in data.row_experiment_indices]
    axis_columns = {name: data.columns[name] for name in [*data.conditions, data.time] if name is not None}
    axis_name, positions = select_row_axis(axis_columns, row_experiments, data.time)
    units = dict(posterior.units) | dict(data.units)
    return PropagationResult(
        parameters=list(study.priors),
        points=plan.points,
        outputs=data.outputs,
        row_experiments=row_experiments,
        axis=axis_name,
        positions=positions,
        measured=data.values,
        values=outputs,
        bands=bands,
        measurement_bands=measurement_bands,
        tolerance=format_tolerance(tolerance, plan.order, draw_count),
        limits=limit_rows,
        posterior_digest=compute_digest(posterior.findings.summary) if forward.calibration_study else "",
        trustworthy=not has_errors(diagnostics),
        diagnostics=diagnostics,
        datasets=[DatasetLayout(name="", rows=[0, len(positions)], axis=axis_name, units=units)],
    )


def _resolve_sample_size(request: PropagationRequest, study: Study) -> tuple[int, int]:
    """Return the number of draws and the order of the tolerance limit."""
    min_draw_count = request.tolerance.compute_min_run_count(request.order or 1)
    max_draw_count = get_max_points(study.data.values.size)
    draw_count = request.draw_count or min_draw_count
    if draw_count < min_draw_count:
        raise InputError(
            f"--draws {draw_count} is too few for this tolerance limit. Give {min_draw_count} or more, or lower "
            "--coverage."
        )
    if draw_count > max_draw_count:
        raise InputError(
            f"This would run {draw_count:,} draws; the limit for this table is {max_draw_count:,}. Lower --draws or "
            "--coverage."
        )
    return draw_count, request.order or request.tolerance.compute_max_order(draw_count)


def _should_add_discrepancy(model: Model, forward: ForwardProblem, request: PropagationRequest) -> bool:
    if not has_discrepancy(forward.posterior):
        return False
    if request.discrepancy is not None:
        return request.discrepancy
    if forward.calibration_study is not None:
        return True
    components = compute_model_identity(model, model.experiment_inputs).fingerprint_components
    calibrated_model = forward.posterior.provenance["model"]
    return components in (calibrated_model["covers"], calibrated_model.get("source"))
