"""The outcome of active learning."""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np

from hpcuq.active_learning.context import LearningContext
from hpcuq.active_learning.history import summarize_initial_batch
from hpcuq.active_learning.runs import DesignOutputs
from hpcuq.active_learning.stopping import CheckOutcome
from hpcuq.active_learning.surrogate_builder import SurrogateFit
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.design import DesignState, PointRole
from hpcuq.records.summary import BatchSummary, OutputError
from hpcuq.surrogate.model import Surrogate


class StopReason(Enum):
    PASSED = auto()
    PENDING = auto()  # an offline model has yet to deliver runs
    BUDGET = auto()
    STALLED = auto()  # more runs have stopped reducing the error
    FAILURES = auto()  # the model fails where the posterior has mass
    NO_REFINEMENT = auto()  # the study asks for a single grid


@dataclass(frozen=True)
class CorruptRun:
    """A run that finished, but that the runs around it contradict. The fit and the check leave it out."""

    point: np.ndarray  # (parameters,)
    experiment_index: int


@dataclass(frozen=True, kw_only=True)
class LearningResult:
    """The surrogate, and the evidence of its accuracy. Point counts are per output block."""

    surrogate: Surrogate
    target: TargetDistribution  # with the solver's noise added to the errors
    fit_digest: str  # of everything that the surrogate was fitted from
    training_points: np.ndarray  # (points, parameters), of all blocks

    grid_precision: int
    grid_points: np.ndarray  # (nodes, parameters); without those that stored runs replaced
    grid_outputs: np.ndarray  # (nodes, cells)

    stop_reason: StopReason
    outcomes: dict[int, CheckOutcome]  # by block index; a block without a check is absent
    checked_moments: np.ndarray | None  # (2, variables): the means and sds of the posterior that was checked
    prior_errors: dict[str, OutputError]  # by output, at unseen draws from the prior
    solver_noise_sds: dict[str, float]  # by output, as a root mean square in its units; empty without noise
    corrupt_runs: list[CorruptRun]
    has_unexplored_regions: bool  # whether candidates for another mode were unvisited at the last check

    history: list[BatchSummary]
    point_count: int  # with finished runs, in the block that has most
    max_points: int  # the budget
    pending_point_count: int  # that an offline model has yet to deliver


def build_result(
    context: LearningContext, outcomes: dict[int, CheckOutcome], stop_reason: StopReason
) -> LearningResult:
    design = context.design
    fit = context.fit
    outputs = context.outputs
    grid_indices = design.get_point_indices(0, PointRole.GRID)
    training_indices = np.unique(np.concatenate([grid_indices, *(own.state.point_indices for own in fit.block_fits)]))
    return LearningResult(
        surrogate=fit.surrogate,
        target=fit.target,
        fit_digest=fit.digest,
        training_points=design.points[training_indices],
        grid_precision=design.precision,
        grid_points=design.points[grid_indices],
        grid_outputs=outputs.get_all_outputs(grid_indices),
        stop_reason=stop_reason,
        outcomes=dict(outcomes),
        checked_moments=design.moments,
        prior_errors=summarize_prior_errors(design, fit, outputs),
        solver_noise_sds=summarize_solver_noise(design, fit.target),
        corrupt_runs=list_corrupt_runs(design, fit, outputs, outcomes),
        has_unexplored_regions=design.has_unexplored_regions,
        history=design.history or [summarize_initial_batch(design)],
        point_count=max(len(outputs.list_finished_points(index)) for index in range(len(design.blocks))),
        max_points=context.max_points,
        pending_point_count=len(outputs.pending_point_indices),
    )


def summarize_prior_errors(design: DesignState, fit: SurrogateFit, outputs: DesignOutputs) -> dict[str, OutputError]:
    """The errors at the prior draws. Those that were fitted are predicted from all the other points."""
    point_indices = design.get_point_indices(0, PointRole.PRIOR_SAMPLE)
    model_outputs = outputs.get_all_outputs(point_indices)
    errors = model_outputs - fit.surrogate(design.points[point_indices])
    for block_fit in fit.block_fits:
        training_indices = block_fit.state.point_indices[block_fit.training.rows]
        _, rows, training_rows = np.intersect1d(point_indices, training_indices, return_indices=True)
        left_out_errors = block_fit.process.cross_validate(block_fit.training.outputs)[0]
        errors[np.ix_(rows, block_fit.block.cells)] = left_out_errors[training_rows]
    errors[~np.isfinite(model_outputs)] = np.nan

    output_names = fit.target.study.data.outputs
    summaries = {}
    for name, column in zip(output_names, np.abs(errors).reshape(-1, len(output_names)).T):
        finite_errors = column[np.isfinite(column)]
        if len(finite_errors):
            summaries[name] = OutputError(rms=float(np.sqrt(np.mean(finite_errors**2))), max=float(finite_errors.max()))
    return summaries


def summarize_solver_noise(design: DesignState, target: TargetDistribution) -> dict[str, float]:
    if design.solver_noise_sds is None:
        return {}
    data = target.study.data
    columns = design.solver_noise_sds.reshape(data.values.shape).T
    return {name: float(np.sqrt(np.mean(sds[sds > 0] ** 2))) for name, sds in zip(data.outputs, columns) if sds.any()}


def list_corrupt_runs(
    design: DesignState, fit: SurrogateFit, outputs: DesignOutputs, outcomes: dict[int, CheckOutcome]
) -> list[CorruptRun]:
    corrupt_runs = []
    for block_index, observations in enumerate(fit.observations):
        keys = set(outcomes[block_index].sample.isolated_runs if block_index in outcomes else [])
        if fit.block_fits:
            block_fit = fit.block_fits[block_index]
            rows, experiments = np.nonzero(block_fit.is_corrupt)
            keys |= set(zip(block_fit.state.point_indices[rows].tolist(), experiments.tolist()))
        for point_index, experiment in sorted(keys):
            run_outputs = outputs.get_runs(block_index, np.array([point_index])).outputs
            if not observations.find_failed_runs(run_outputs)[0, experiment]:
                experiment_index = fit.target.study.blocks[block_index][experiment]
                corrupt_runs.append(CorruptRun(design.points[point_index], experiment_index))
    return corrupt_runs
