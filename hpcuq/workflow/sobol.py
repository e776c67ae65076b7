"""`hpcuq sobol`: raise the sparse grid's precision until the Sobol' indices converge or the budget is spent."""

import logging

import numpy as np

from hpcuq.active_learning.budget import choose_grid_precision, get_max_points
from hpcuq.analysis.sensitivity import index_measurements
from hpcuq.analysis.settings import SOBOL_THRESHOLD, SOBOL_VALIDATION_POINT_COUNT
from hpcuq.analysis.sobol_estimation import (
    SobolEstimate,
    estimate_sobol_indices,
    sample_validation_points,
    select_fixable_parameters,
)
from hpcuq.errors import HpcuqError
from hpcuq.io.hdf5.sensitivity import write_sensitivity
from hpcuq.records.diagnostics import has_errors
from hpcuq.records.sensitivity import SobolResult
from hpcuq.reporting.sensitivity_diagnostics import diagnose_sobol
from hpcuq.study.constraints import require_feasible_points
from hpcuq.study.limits import find_max_precision
from hpcuq.study.study import Study
from hpcuq.surrogate.sparse_grid import SparseGrid
from hpcuq.workflow.needed import evaluate_required_points
from hpcuq.workflow.session import Session

logger = logging.getLogger(__name__)


def get_grid_precisions(study: Study) -> range:
    """Return the precisions to try: from the initial grid of `sample`, whose runs are shared, up to the budget."""
    spec = study.spec.surrogate
    min_precision = choose_grid_precision(study)
    max_grid_points = get_max_points(study) - SOBOL_VALIDATION_POINT_COUNT
    max_precision = spec.precision or find_max_precision(len(study.priors), spec.rule, max_grid_points)
    return range(min_precision, max(min_precision, max_precision) + 1)


def run_sobol_analysis(session: Session, threshold: float = SOBOL_THRESHOLD) -> SobolResult:
    """Compute the indices and store them in `sensitivity.h5`.

    A parameter is suggested for fixing if its total index is below `threshold` at every measurement and the data cannot
    detect its effect.
    """
    study = session.study
    measurements = index_measurements(study.data)
    precision, estimate = _refine_until_converged(session, measurements.cells)
    selection = select_fixable_parameters(study, estimate, threshold)
    diagnostics = diagnose_sobol(study, estimate, selection, precision, threshold)
    result = SobolResult(
        parameters=list(study.priors),
        outputs=measurements.outputs,
        experiments=measurements.experiments,
        rows=measurements.rows,
        effect=selection.effects,
        suggested=selection.fixable_parameters,
        trustworthy=not has_errors(diagnostics),
        diagnostics=diagnostics,
        main=estimate.indices.main,
        total=estimate.indices.total,
        variance=estimate.indices.variance,
        error=estimate.relative_errors,
        max_index_change=estimate.max_index_change,
        rule=study.spec.surrogate.rule,
        precision=precision,
        point_count=estimate.grid_point_count,
    )
    if session.variant_directory:
        write_sensitivity(session.variant_directory, result, session.build_provenance())
    return result


def _refine_until_converged(session: Session, cells: np.ndarray) -> tuple[int, SobolEstimate]:
    """Return the last precision that was tried, and its estimate for the measured `cells`."""
    study = session.study
    precisions = get_grid_precisions(study)
    validation_points = sample_validation_points(study)
    if study.constraints:
        finest_grid = SparseGrid(list(study.priors.values()), study.spec.surrogate.rule, precisions[-1])
        hint = (
            "Sobol' indices need parameters that vary independently, and no run is made where a constraint fails. "
            "Use `hpcuq screen`, or infer a difference in place of one of the parameters."
        )
        all_points = np.vstack([finest_grid.points, validation_points])
        require_feasible_points(study.constraints, study.priors, all_points, "a point that `sobol` needs", hint)

    def evaluate_grid(precision: int) -> tuple[SparseGrid, np.ndarray]:
        grid = SparseGrid(list(study.priors.values()), study.spec.surrogate.rule, precision)
        return grid, evaluate_required_points(session, np.vstack([grid.points, validation_points]), "sobol")[:, cells]

    estimate = None
    if precisions[0] > 1:
        # The grids are nested, so a coarser one gives a first comparison without further runs. The finer one is
        # evaluated first, so that an offline study requests all its runs at once.
        evaluate_grid(precisions[0])
        grid, outputs = evaluate_grid(precisions[0] - 1)
        estimate = estimate_sobol_indices(study, grid, validation_points, outputs, previous=None)
    for precision in precisions:
        grid, outputs = evaluate_grid(precision)
        if not np.isfinite(outputs[: len(grid.points)]).any(axis=0).all():
            raise HpcuqError("An experiment failed at every point of the grid. `hpcuq status` shows which, and why.")
        estimate = estimate_sobol_indices(study, grid, validation_points, outputs, previous=estimate)
        logger.info(
            "Precision %d, %d points: error %.1f %% of the sd.", precision, len(grid.points), 100 * estimate.max_error
        )
        if estimate.is_converged:
            break
    assert estimate is not None  # `precisions` is never empty
    return precision, estimate
