"""Runs for later jobs to repeat when `kind = "none"`: chains store no run, yet a resumed job reuses their draws."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

import numpy as np

from hpcuq.analysis.thinning import select_draw_indices
from hpcuq.errors import HpcuqError
from hpcuq.execution.identity.settings import REFERENCE_POINT_COUNT
from hpcuq.models.file_guard import verify_files_unmodified
from hpcuq.records.run import REFERENCE_PURPOSE
from hpcuq.workflow.session import Session


def store_prior_references(session: Session) -> None:
    """Store runs at draws from the prior, and check that the model keeps no state before the chains call it."""
    if _is_repeat_waived(session):
        return
    priors = session.study.priors.values()
    probabilities = np.random.default_rng(0).uniform(size=(len(priors), REFERENCE_POINT_COUNT))
    points = np.column_stack([prior.quantile(row) for prior, row in zip(priors, probabilities)])
    if joint_prior := session.study.joint_parameter_prior:
        points = joint_prior.reference_points[:REFERENCE_POINT_COUNT]
    session.evaluate_points(points, REFERENCE_PURPOSE)
    session.verifier.check_state()


def store_posterior_references(session: Session, draws: Mapping[str, np.ndarray]) -> None:
    """Store runs at posterior draws, where a change matters most. `draws` are (chains, draws) arrays by name."""
    if _is_repeat_waived(session) or session.output_directory is None:
        return
    columns = [draws[name].ravel() for name in session.study.priors]
    indices = select_draw_indices(len(columns[0]), REFERENCE_POINT_COUNT)
    session.evaluate_points(np.column_stack([column[indices] for column in columns]), REFERENCE_PURPOSE)


@contextmanager
def guard_direct_chains(session: Session) -> Iterator[None]:
    """Delete the stored chains if a file under `depends` is written within the block, even if the job is stopped."""
    try:
        yield
    finally:
        try:
            for inputs in session.model.experiment_inputs:
                verify_files_unmodified(inputs.hashed_files)
        except HpcuqError:
            if session.variant_directory:
                shutil.rmtree(session.variant_directory / "chains", ignore_errors=True)
            raise


def _is_repeat_waived(session: Session) -> bool:
    return all(study.spec.model.version is not None for study in session.study.dataset_studies)
