"""Assess one block's fit on the current posterior, and choose the points of its next round."""

from dataclasses import dataclass

import numpy as np

from hpcuq.active_learning import error_bound, settings
from hpcuq.active_learning.acquisition import neighbors, noisy_moments
from hpcuq.active_learning.acquisition.boundaries import BoundaryAnalysis
from hpcuq.active_learning.acquisition.enclosure import select_enclosure_points
from hpcuq.active_learning.acquisition.modes import ModeSearch
from hpcuq.active_learning.acquisition.variance_reduction import reduce_integrated_variance
from hpcuq.active_learning.contradictions import find_contradictions
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.posterior_view import PosteriorView
from hpcuq.active_learning.stopping import combine_errors
from hpcuq.active_learning.training_set import BlockRuns
from hpcuq.records.design import ErrorEstimate, PointRole


@dataclass(frozen=True)
class Selection:
    """Points that serve one purpose."""

    role: PointRole
    purpose: str  # for the progress line
    points: np.ndarray  # (n, parameters), in standard coordinates
    group_indices: np.ndarray | None = None  # for neighbours and noise pairs


@dataclass(frozen=True, kw_only=True)
class RoundLimits:
    usual_count: int  # the size of a round when the error is large
    min_count: int  # to keep the ranks busy
    max_count: int
    may_explore: bool  # whether the budget allows a search for further modes
    enclosure_count: int  # the enclosure points that are left
    exhausted_groups: np.ndarray  # those that get no further neighbour


class BlockAssessment:
    """The error that the next check is expected to find, by cause.

    Args:
        added_noise_sds: the solver's sd per cell, as the error model includes it.
        check_number, check_size: those of the next check.
    """

    def __init__(
        self,
        fit: BlockFit,
        view: PosteriorView,
        *,
        added_noise_sds: np.ndarray,
        check_number: int,
        check_size: int,
        rng: np.random.Generator,
    ) -> None:
        self.fit = fit
        self.view = view
        self._rng = rng
        risk = error_bound.get_risk(check_number)
        nugget = fit.process.hyperparameters.nugget
        variance = fit.predict_variances(view.tail_weighted_draws).mean() + nugget
        self._is_limited_by_nugget = nugget > settings.MIN_NUGGET_FRACTION * variance
        self.log_likelihood_sd = fit.sensitivity * float(np.sqrt(variance))
        confidence_factor = error_bound.compute_confidence_factor(check_size, risk)
        self.fit_error = self.log_likelihood_sd * confidence_factor * error_bound.compute_score_norm(view.draws)

        noise_error = 0.0
        noise_bias = 0.0
        self._noisy_moments = None
        ready_fraction = settings.READY_FRACTION
        if fit.solver_noise_sds is not None:
            self._noisy_moments = noisy_moments.NoisyMoments(fit, view)
            noise_error = float(np.quantile(self._noisy_moments.sample_largest_shifts(rng), 1 - risk))
            noise_bias = noisy_moments.estimate_noise_bias(fit, added_noise_sds)
            self.fit_error = noise_error
            ready_fraction = settings.NOISY_READY_FRACTION

        self._boundaries = None
        self.estimate = ErrorEstimate(noise=noise_error, noise_bias=noise_bias)
        self.fails_in_posterior = False
        if fit.step_classifiers or fit.failure_classifier:
            self._boundaries = BoundaryAnalysis(fit, view, rng)
            least_failure_error, failure_error = self._boundaries.failure_errors
            self.estimate = ErrorEstimate(
                steps=self._boundaries.step_error, failures=failure_error, noise=noise_error, noise_bias=noise_bias
            )
            self.fails_in_posterior = least_failure_error > settings.ERROR_TOLERANCE
        extra_candidates = view.draws[:0] if self._boundaries is None else self._boundaries.points
        self.modes = ModeSearch(fit, view, extra_candidates)

        # Each failed check shows the estimate to be too low.
        self._target_error = ready_fraction * settings.ERROR_TOLERANCE
        self._target_fit_error = self._target_error * settings.READINESS_DECAY ** (check_number - 1)

    @property
    def expected_bound(self) -> float:
        return combine_errors(self.fit_error, self.estimate)

    def select_points(self, runs: BlockRuns, pending_points: np.ndarray, limits: RoundLimits) -> list[Selection]:
        """The next round; empty if the block is ready for its check. `runs` are all the block's finished runs."""
        selections: list[Selection] = []

        def add(role: PointRole, purpose: str, points: np.ndarray, groups: np.ndarray | None = None) -> None:
            nonlocal pending_points
            room = limits.max_count - count_points(selections)
            if min(len(points), room) > 0:
                selections.append(Selection(role, purpose, points[:room], None if groups is None else groups[:room]))
                pending_points = np.vstack([pending_points, points[:room]])

        fit = self.fit
        is_rough = self.log_likelihood_sd > settings.ROUGH_FIT_SD and fit.solver_noise_sds is None
        contradictions = find_contradictions(fit, runs, self.view.chi_square_level)
        groups = neighbors.find_unresolved_groups(fit, contradictions[:0] if is_rough else contradictions)
        groups = np.setdiff1d(groups, limits.exhausted_groups)[: limits.usual_count]
        add(
            PointRole.NEIGHBOR,
            "to test isolated runs",
            self._displace(runs, groups, settings.NEIGHBOR_DISTANCE),
            groups,
        )
        if self._is_limited_by_nugget and self.fit_error > self._target_fit_error:
            groups = fit.task.runs.point_indices[neighbors.select_noise_pair_rows(fit, runs)]
            groups = np.setdiff1d(groups, limits.exhausted_groups)
            points = self._displace(runs, groups, settings.NOISE_PAIR_DISTANCE)
            add(PointRole.NOISE_PAIR, "to measure solver noise", points, groups)
        is_waiting = bool(selections)

        boundary_count, fit_count = self._divide_round(
            limits, has_contradictions=len(contradictions) > 0 and not is_waiting
        )
        if limits.may_explore:
            mode_count = max(limits.usual_count // (2 if fit_count else 1), limits.min_count // 4)
            add(PointRole.EXPLORATION, "to look for other modes", self.modes.select_points(mode_count, pending_points))
        if not is_rough and limits.enclosure_count > 0:
            points = select_enclosure_points(fit, self.view, limits.enclosure_count, pending_points, self._rng)
            add(PointRole.ENCLOSURE, "to enclose the posterior", points)
        if self._boundaries is not None:
            points = self._boundaries.select_points(boundary_count, pending_points)
            add(PointRole.REFINEMENT, "to locate a boundary", points)
        if fit_count:
            fit_count = max(fit_count - count_points(selections), fit_count // 4 if is_waiting else fit_count // 2)
        if selections or fit_count:
            fit_count = max(fit_count, limits.min_count - count_points(selections))
            add(PointRole.REFINEMENT, "to refine the fit", self.reduce_fit_error(fit_count, pending_points))
        return selections

    def reduce_fit_error(self, point_count: int, pending_points: np.ndarray) -> np.ndarray:
        fit = self.fit
        view = self.view
        if self._noisy_moments is not None and point_count:
            return self._noisy_moments.select_points(point_count, pending_points)
        inside = view.tail_weighted_draws
        around = view.get_tempered_draws(settings.SURROUNDINGS_INVERSE_TEMPERATURE)[: settings.CANDIDATE_COUNT]
        targets = np.vstack([inside, around])
        return reduce_integrated_variance(
            fit,
            targets=targets,
            target_weights=np.r_[np.ones(len(inside)), np.full(len(around), settings.SURROUNDINGS_WEIGHT)],
            candidates=np.unique(np.vstack([targets, view.draws[: max(2 * point_count - len(targets), 0)]]), axis=0),
            pending_points=pending_points,
            point_count=point_count,
        )

    def _divide_round(self, limits: RoundLimits, has_contradictions: bool) -> tuple[int, int]:
        """The numbers of points for the boundaries and for the smooth fit; both zero if the error is small enough."""
        estimate = self.estimate
        boundary_error = estimate.steps + (0.0 if self.fails_in_posterior else estimate.failures)
        noise_bias = estimate.noise_bias if estimate.noise_bias < settings.MAX_NOISE_BIAS else 0.0
        reducible_error = combine_errors(self.fit_error, ErrorEstimate(steps=estimate.steps, noise_bias=noise_bias))
        reducible_error += boundary_error - estimate.steps
        is_fit_ready = self.fit_error < self._target_fit_error and not has_contradictions
        if is_fit_ready and reducible_error < self._target_error:
            return 0, 0

        def get_count(error: float) -> int:
            is_close = error < settings.CLOSE_ERROR_RATIO * self._target_error and self.fit.solver_noise_sds is None
            return limits.usual_count // 2 if is_close else limits.usual_count

        needs_boundary = boundary_error > max(self.fit_error, self._target_error) / 2
        needs_fit = not is_fit_ready or self.fit_error > boundary_error
        boundary_count = max(get_count(boundary_error), limits.min_count // 2) if needs_boundary else 0
        return boundary_count, get_count(self.fit_error) if needs_fit or not needs_boundary else 0

    def _displace(self, runs: BlockRuns, groups: np.ndarray, distance: float) -> np.ndarray:
        points = self.fit.task.basis.to_standard(runs.points[np.searchsorted(runs.point_indices, groups)])
        return neighbors.displace_points(self.fit, points, distance, self._rng)


def count_points(selections: list[Selection]) -> int:
    return sum(len(selection.points) for selection in selections)
