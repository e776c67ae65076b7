"""`hpcuq screen`: one-at-a-time screening around the nominal point."""

from hpcuq.analysis.screening import build_screening_points, compute_screening_effects
from hpcuq.analysis.sensitivity import index_measurements
from hpcuq.io.hdf5.sensitivity import write_sensitivity
from hpcuq.records.diagnostics import has_errors
from hpcuq.records.sensitivity import ScreeningResult
from hpcuq.reporting.sensitivity_diagnostics import diagnose_screening
from hpcuq.workflow.needed import evaluate_required_points
from hpcuq.workflow.session import Session


def run_screening(session: Session, step_count: int = 1) -> ScreeningResult:
    """Vary each parameter by `step_count` steps in each direction, and store the result in `sensitivity.h5`."""
    study = session.study
    measurements = index_measurements(study.data)
    points = build_screening_points(study, step_count)
    outputs = evaluate_required_points(session, points, "screen")[:, measurements.cells]
    screening = compute_screening_effects(study, points, outputs)
    diagnostics = diagnose_screening(study, screening, len(points))
    result = ScreeningResult(
        parameters=list(study.priors),
        outputs=measurements.outputs,
        experiments=measurements.experiments,
        rows=measurements.rows,
        effect=screening.effects,
        suggested=screening.undetectable_parameters,
        trustworthy=not has_errors(diagnostics),
        diagnostics=diagnostics,
        measured=study.data.values.ravel()[measurements.cells],
        nominal_point=points[0],
        nominal_outputs=outputs[0],
        steps=screening.steps,
        changes=screening.changes,
    )
    if session.variant_directory:
        write_sensitivity(session.variant_directory, result, session.build_provenance())
    return result
