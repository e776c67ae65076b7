"""What the steps of active learning share: the design, its runs, the current fit and a sample of its posterior."""

import logging
from collections.abc import Callable

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.history import count_points_used, summarize_batch
from hpcuq.active_learning.posterior_view import PosteriorView
from hpcuq.active_learning.rounds import BlockAssessment
from hpcuq.active_learning.runs import DesignOutputs
from hpcuq.active_learning.surrogate_builder import SurrogateBuilder, SurrogateFit
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.design import DesignState, PointRole
from hpcuq.runtime.random_streams import ACQUISITION_STREAM, PILOT_SAMPLE_STREAM
from hpcuq.sampling.pilot_sample import PilotSample
from hpcuq.study.study import Study
from hpcuq.surrogate.model import Surrogate

logger = logging.getLogger(__name__)

type PilotSampler = Callable[[TargetDistribution, Surrogate, list[int]], PilotSample]  # the list is a seed


class LearningContext:
    def __init__(
        self,
        study: Study,
        design: DesignState,
        *,
        outputs: DesignOutputs,
        builder: SurrogateBuilder,
        draw_pilot_sample: PilotSampler,
        max_points: int,
    ) -> None:
        self.study = study
        self.design = design
        self.outputs = outputs
        self.builder = builder
        self.max_points = max_points
        self.fit: SurrogateFit
        self.has_spare_ranks = False  # whether rounds overlap, so that wall time counts and points do not
        self.max_idle_point_count = 0  # the most points that could start at once in this job
        self._draw_pilot_sample = draw_pilot_sample
        self._cached_pilot: tuple[str, PilotSample] | None = None

    def update_fit(self) -> None:
        self.fit = self.builder.fit_surrogate()

    def get_pilot_sample(self) -> PilotSample:
        """A sample of the current surrogate's posterior, drawn once per surrogate."""
        fit = self.fit
        if self._cached_pilot is None or self._cached_pilot[0] != fit.digest:
            # The seed must not depend on the rounds since the fit, or a resumed job would draw another sample.
            training_point_count = sum(len(block_fit.state.point_indices) for block_fit in fit.block_fits)
            seed = [self.study.spec.seed, PILOT_SAMPLE_STREAM, training_point_count]
            self._cached_pilot = (fit.digest, self._draw_pilot_sample(fit.target, fit.surrogate, seed))
        return self._cached_pilot[1]

    def create_rng(self, block_index: int) -> np.random.Generator:
        return np.random.default_rng([self.study.spec.seed, ACQUISITION_STREAM, len(self.design.history), block_index])

    def count_remaining_points(self, block_index: int) -> int:
        """The default budget starts again for new data or noise; an explicit `max_points` does not."""
        first_index = 0 if self.study.spec.surrogate.max_points else self.design.inherited_point_count
        return self.max_points - count_points_used(self.design, block_index, first_index)

    def get_check_size(self, block_index: int) -> int:
        """The points of the block's next check. They tighten its bound, which saves more in a large fit."""
        is_first = self.design.blocks[block_index].check_count == 0
        size = settings.FIRST_CHECK_POINTS if is_first else settings.LATER_CHECK_POINTS
        expected_error = self.design.history[-1]["error"] if self.design.history else None
        if is_first and expected_error is not None and expected_error < settings.EXACT_FIT_ERROR:
            size = settings.MIN_CHECK_POINTS
        if not self.has_spare_ranks:
            used_count = self.max_points - self.count_remaining_points(block_index)
            size = max(size, min(int(settings.CHECK_POINT_FRACTION * used_count), settings.MAX_CHECK_POINTS))
        return max(size, self.study.spec.surrogate.batch or 0)

    def can_afford_checks(self, block_indices: list[int]) -> bool:
        return all(self.count_remaining_points(index) >= settings.MIN_CHECK_POINTS for index in block_indices)

    def get_unfinished_points(self, block_index: int) -> np.ndarray:
        """In standard coordinates."""
        points = self.design.points[self.outputs.list_unfinished_points(block_index)]
        return self.fit.block_fits[block_index].task.basis.to_standard(points)

    def assess_block(self, block_index: int, check_number: int) -> BlockAssessment:
        fit = self.fit.block_fits[block_index]
        added_noise_sds = np.zeros(len(fit.block.cells))
        if self.design.solver_noise_sds is not None and self.fit.target.study is not self.study:
            added_noise_sds = self.design.solver_noise_sds[fit.block.cells]
        return BlockAssessment(
            fit,
            PosteriorView(fit, self.get_pilot_sample(), self.fit.target.point_indices[block_index]),
            added_noise_sds=added_noise_sds,
            check_number=check_number,
            check_size=self.get_check_size(block_index),
            rng=self.create_rng(block_index),
        )

    def record_moments(self) -> None:
        draws = self.get_pilot_sample().posterior[:, : len(self.fit.target.priors)]
        self.design.moments = np.array([draws.mean(axis=0), draws.std(axis=0)])

    def record_error(self, error: float) -> None:
        """Enter the error after the last round in the history, unless it has one."""
        last_batch = self.design.history[-1]
        if last_batch["error"] is None:
            last_batch["error"] = min(error, settings.MAX_STORED_BOUND)

    def record_round(self, role: PointRole, purposes: str) -> None:
        """Enter the points just added in the history, and log a progress line."""
        history = self.design.history
        error = history[-1]["error"]
        logger.info(
            "Round %d: %d of %d points; error %s, tolerance %g posterior sd; running %s",
            len(history),
            self.max_points - min(map(self.count_remaining_points, range(len(self.design.blocks)))),
            self.max_points,
            "unknown" if error is None else f"{error:.2g}",
            settings.ERROR_TOLERANCE,
            purposes,
        )
        history.append(summarize_batch(self.design, role))
