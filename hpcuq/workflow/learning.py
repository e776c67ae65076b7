"""Drive the active learner: load and store its design, and run or request the points that it asks for."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcuq.active_learning.budget import choose_grid_precision, get_max_points
from hpcuq.active_learning.initial_design import StoredPoints, create_design, exclude_design_points
from hpcuq.active_learning.learner import ActiveLearner
from hpcuq.active_learning.log_outputs import convert_to_log_scale, restore_units
from hpcuq.active_learning.result import CorruptRun, LearningResult
from hpcuq.active_learning.training_set import InsufficientRunsError
from hpcuq.errors import HpcuqError
from hpcuq.execution.run_keys import RunKey
from hpcuq.io.digest import compute_digest
from hpcuq.io.hdf5.design import read_design, write_design
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.design import ALL_BLOCKS, ROLE_PURPOSES, DesignState, PointRole
from hpcuq.records.summary import CorruptRunSummary
from hpcuq.sampling.pilot_sample import draw_pilot_sample
from hpcuq.study.blocks import list_block_names, select_block_experiments
from hpcuq.surrogate.serialization import SURROGATE_FILE, SurrogateFile, read_surrogate, write_surrogate
from hpcuq.workflow.learning_loop import count_points_for_ranks, is_asynchronous, run_asynchronously, run_in_rounds
from hpcuq.workflow.request_tracker import RequestTracker
from hpcuq.workflow.session import Session

DESIGN_FILE = "plan.h5"
# Runs with these purposes are never fitted, so that running those commands first changes no draw.
AUXILIARY_PURPOSES = ("check", "screen", "propagate")


@dataclass(frozen=True)
class LearningOutcome:
    result: LearningResult
    request_instructions: str  # how to deliver the runs requested from an offline model; empty if none is pending
    corrupt_runs: list[CorruptRunSummary]


def learn_surrogate(session: Session, target: TargetDistribution) -> LearningOutcome:
    """Run the learner until it finishes, and write `plan.h5` and `surrogate.h5`.

    Raises:
        RunsPendingError: an offline model has yet to deliver the initial design.
    """
    learner = create_learner(session, target)
    try:
        request_instructions = run_learner(session, target, learner)
    except HpcuqError as error:
        if type(error) not in (HpcuqError, InsufficientRunsError) or session.scheduler.is_aborted:
            raise
        failure_reasons = session.find_failing_experiments()
        if not failure_reasons and isinstance(error, InsufficientRunsError) and len(target.study.noise.log_cells):
            raise type(error)(f'{error} With transform = "log", an output that is not positive is a failure.') from None
        if not failure_reasons:
            raise
        hint = describe_failing_experiments(failure_reasons, len(session.experiment_inputs))
        raise type(error)(f"{error}\n{hint}") from None

    save_design(session, learner.design)
    result = restore_units(learner.get_result(), target)
    if session.variant_directory:
        write_surrogate(
            session.variant_directory / SURROGATE_FILE,
            result.surrogate,
            grid_points=result.grid_points,
            training_points=result.training_points,
            fit_digest=result.fit_digest,
            provenance=session.build_provenance(),
        )
    corrupt_runs = [summarize_corrupt_run(session, run) for run in result.corrupt_runs]
    return LearningOutcome(result, request_instructions, corrupt_runs)


def summarize_corrupt_run(session: Session, run: CorruptRun) -> CorruptRunSummary:
    (key,) = session.catalog.compute_run_keys(run.point[None], [run.experiment_index])
    return CorruptRunSummary(
        id=key.run_id,
        experiment=session.study.data.experiments[run.experiment_index].name,
        parameters=dict(zip(session.study.priors, run.point.tolist())),
    )


def create_learner(session: Session, target: TargetDistribution) -> ActiveLearner:
    # The parts of this digest, and their order, are part of the file format.
    target_digest = compute_digest(target.digest, session.identity.readers_digest, session.identity.fingerprint)
    design = load_or_create_design(session, target_digest)
    if is_asynchronous(session):  # the budget never shrinks, so that a resume on fewer ranks can finish
        concurrent_point_count = count_points_for_ranks(session, session.scheduler.rank_count)
        design.concurrent_point_count = max(design.concurrent_point_count, concurrent_point_count)
    return ActiveLearner(
        convert_to_log_scale(target),
        design,
        target_digest=target_digest,
        draw_pilot_sample=lambda noisy_target, surrogate, seed: draw_pilot_sample(
            noisy_target, surrogate, session.executor, seed
        ),
        map_function=session.executor.map,
        stored_points=find_stored_points(session, design),
        previous_surrogate=read_previous_surrogate(session),
        max_points=get_max_points(session.study, design.concurrent_point_count),
    )


def run_learner(session: Session, target: TargetDistribution, learner: ActiveLearner) -> str:
    """Run the ask-and-tell loop. Returns the instructions for any runs that were requested from an offline model."""
    tracker = RequestTracker(session, target.block_cells, save_design=lambda: save_design(session, learner.design))
    if not is_asynchronous(session):
        return run_in_rounds(session, learner, tracker)
    run_asynchronously(session, target, learner, tracker)
    return ""


def describe_failing_experiments(failure_reasons: dict[str, str], experiment_count: int) -> str:
    name = min(failure_reasons)
    others = f" (and of {len(failure_reasons) - 1} more)" if len(failure_reasons) > 1 else ""
    hint = "Fix the model"
    if len(failure_reasons) < experiment_count:
        hint += ", or add the experiment to `exclude`"
    return f"Every run of experiment {name!r}{others} failed: {failure_reasons[name]}. {hint}."


def compute_design_digest(session: Session) -> str:
    """Identify what determines the points, except data, noise and budget: a design stays valid when those change."""
    study = session.study
    spec = study.spec.surrogate
    precision = spec.precision if spec.refine else choose_grid_precision(study)
    # The parts and their order are part of the file format.
    return compute_digest(
        study.input_priors,
        study.fixed,
        list_block_names(study),
        spec.rule,
        precision,
        spec.refine,
        study.spec.seed,
        session.identity.shared_fingerprint,
        *study.joint_prior_definition.digest_parts,
    )


def load_or_create_design(session: Session, target_digest: str) -> DesignState:
    """Of the stored designs that apply, take this variant's, else one for the same target, else the first."""
    study = session.study
    design_digest = compute_design_digest(session)
    fallback = None
    for path in list_design_files(session):
        design = read_design(path)
        if design.design_digest != design_digest or (study.spec.model.offline and not design.history):
            continue
        if path.parent == session.variant_directory or design.target_digest == target_digest:
            return design
        fallback = fallback or design
    if fallback is not None:
        return fallback

    if not study.spec.surrogate.refine or study.spec.surrogate.precision:
        return create_design(study, design_digest)
    stored_points = session.get_stored_points(AUXILIARY_PURPOSES)
    is_complete = np.isfinite(session.get_stored_outputs(stored_points)[:, study.data.measured.ravel()]).all(axis=1)
    return create_design(study, design_digest, stored_points[is_complete])


def list_design_files(session: Session) -> list[Path]:
    """The design files of all variants, this variant's first."""
    if not (session.variant_directory and session.output_directory):
        return []
    variant_path = session.variant_directory / DESIGN_FILE
    all_paths = {session.output_directory / DESIGN_FILE, *session.output_directory.glob(f"*/{DESIGN_FILE}")}
    return [path for path in (variant_path, *sorted(all_paths - {variant_path})) if path.exists()]


def save_design(session: Session, design: DesignState) -> None:
    if session.variant_directory:
        write_design(session.variant_directory / DESIGN_FILE, design)


def find_stored_points(session: Session, design: DesignState) -> StoredPoints:
    """The points outside the design that have successful runs: imported ones, and those of other variants."""
    study = session.study
    if not study.spec.surrogate.refine:
        return {}
    points = exclude_design_points(design, session.get_stored_points(AUXILIARY_PURPOSES))
    if len(study.blocks) == 1 and not study.error_priors:
        return {ALL_BLOCKS: omit_single_experiment_points(session, points)}
    return {index: select_block_points(session, design, points, index) for index in range(len(study.blocks))}


def select_block_points(session: Session, design: DesignState, points: np.ndarray, block_index: int) -> np.ndarray:
    """Those of `points` at which the block has a successful run that the design lacks, each run once.

    Different points can have the same run, if the block's model does not read all their coordinates.
    """
    catalog = session.catalog

    def list_keys(own_points: np.ndarray) -> list[RunKey]:
        is_selected = select_block_experiments(session.study, [block_index] * len(own_points))
        return catalog.compute_run_keys(own_points, is_selected)

    known_ids = {key.run_id for key in list_keys(design.points[design.get_point_indices(block_index, *PointRole)])}
    point_indices = set()
    for point_index, experiment_index, run_id in list_keys(points):
        run = None if run_id in known_ids else catalog.store.runs.get(run_id)
        if run and catalog.experiment_inputs[experiment_index].get_values(run) is not None:
            point_indices.add(point_index)
            known_ids.add(run_id)
    return points[sorted(point_indices)]


def omit_single_experiment_points(session: Session, points: np.ndarray) -> np.ndarray:
    """A variant with spreads runs each experiment at points of its own. Imported points are kept, even if partial."""
    imported_points = set(map(tuple, session.get_stored_points((*AUXILIARY_PURPOSES, *ROLE_PURPOSES))))
    is_imported = np.array([tuple(point) in imported_points for point in points], bool)
    return points[is_imported | ~session.find_missing_points(points)]


def read_previous_surrogate(session: Session) -> SurrogateFile | None:
    if not session.variant_directory:
        return None
    try:
        stored = read_surrogate(session.variant_directory / SURROGATE_FILE)
    except HpcuqError:  # a missing or damaged file is simply written again
        return None
    # The learner works with the logarithms themselves.
    return replace(stored, surrogate=replace(stored.surrogate, log_cells=np.zeros(0, int)))
