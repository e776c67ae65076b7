"""Look for further modes: points outside the posterior at which the model may fit the data after all."""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.acquisition.variance_reduction import CandidateCovariance, list_known_points
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.active_learning.posterior_view import PosteriorView


class ModeSearch:
    """Scores candidates by their expected likelihood, relative to that of a typical posterior draw.

    Let the errors of the residuals r have covariance v Σ, with eigenvalues v λ_j. Then

        E[likelihood] = Π_j (1 + v λ_j)^(-1/2) exp(-r_j² / (2 (1 + v λ_j))).

    A mode can move to make up for errors in as many directions as there are parameters, so the first factors, which
    stand for the chance of a match, are left out for those. With many outputs a chance match is unlikely, so far
    regions are excluded long before the surrogate is accurate there.
    """

    def __init__(self, fit: BlockFit, view: PosteriorView, extra_candidates: np.ndarray) -> None:
        self._fit = fit
        candidates = np.vstack([view.all_stages, extra_candidates])
        candidates = candidates[~fit.predict_failures(candidates)]
        if fit.task.is_local:
            candidates = candidates[(np.abs(candidates) < 1).all(axis=1)]
        residuals = fit.predict_residuals(candidates)
        chi_squares = (residuals**2).sum(axis=1)
        is_outside = chi_squares > view.max_chi_square + settings.OUTSIDE_CHI_SQUARE
        self._candidates = candidates[is_outside]

        errors = fit.left_out_errors / np.sqrt(fit.left_out_variances[:, None] * len(fit.left_out_errors))
        _, singular_values, directions = np.linalg.svd(errors, full_matrices=False)
        self._eigenvalues = (
            settings.MODE_VARIANCE_INFLATION * singular_values**2 / max((singular_values**2).sum(), 1e-300)
        )
        self._squares = (residuals[is_outside] @ directions.T) ** 2
        prior_penalties = fit.prior.compute_penalties(self._candidates) - np.median(
            fit.prior.compute_penalties(view.draws)
        )
        self._offsets = chi_squares[is_outside] - self._squares.sum(axis=1) - view.median_chi_square
        self._offsets += np.maximum(prior_penalties, 0)

        scores = self._compute_scores(fit.predict_variances(self._candidates))
        kept = np.argsort(-scores)[: min(settings.CANDIDATE_COUNT, (scores > settings.MIN_MODE_LOG_SCORE).sum())]
        self._candidates = self._candidates[kept]
        self._squares = self._squares[kept]
        self._offsets = self._offsets[kept]

    @property
    def has_candidates(self) -> bool:
        return len(self._candidates) > 0

    def select_points(self, max_count: int, pending_points: np.ndarray) -> np.ndarray:
        """The best candidates, until the runs at those chosen would exclude the rest."""
        if not self.has_candidates:
            return self._candidates
        covariance = CandidateCovariance(
            self._fit,
            candidates=self._candidates,
            known_points=list_known_points(self._fit, pending_points),
            targets=self._candidates[:0],
            functionals=np.zeros(0),
        )
        selected: list[int] = []
        while len(selected) < max_count:
            scores = self._compute_scores(covariance.variances)
            scores[selected] = -np.inf
            if scores.max() <= settings.MIN_MODE_LOG_SCORE:
                break
            selected.append(int(scores.argmax()))
            covariance.condition_on(selected[-1], nugget=1e-9 * covariance.variances[selected[-1]])
        return self._candidates[selected]

    def _compute_scores(self, variances: np.ndarray) -> np.ndarray:
        inflations = 1 + np.outer(variances, self._eigenvalues)
        log_determinants = np.log(inflations[:, self._candidates.shape[1] :]).sum(axis=1)
        return -((self._squares / inflations).sum(axis=1) + self._offsets + log_determinants) / 2
