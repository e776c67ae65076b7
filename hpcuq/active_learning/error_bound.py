"""Bound the distance between the surrogate's posterior and the model's, from runs of the model at posterior draws.

Let w be the model's likelihood over the surrogate's, scaled to mean 1. The model's posterior mean of a *score* g is
E[w g], so its shift is Cov(w, g). The draws come from the posterior times an oversampling factor s of mean 1, which
favours the tails. Under that distribution, the Cauchy-Schwarz inequality gives

    |Cov(w, g)| ≤ sd(w) · rms((g - E g) / s).

The first factor is bounded from the runs. The second, the *score norm*, is known from the pilot sample.

Check number j may err with probability α / (j (j + 1)). These sum to α, so the confidence holds for the whole job,
however many checks it draws.
"""

import numpy as np
from scipy.special import ndtri, stdtrit

from hpcuq.active_learning import settings


def compute_scores(draws: np.ndarray) -> np.ndarray:
    """The standardized variables, then half their squares, whose shifts are the relative changes of the sds."""
    standardized = (draws - draws.mean(axis=0)) / (draws.std(axis=0) + 1e-300)
    return np.hstack([standardized, standardized**2 / 2])


def compute_oversampling(draws: np.ndarray) -> np.ndarray:
    """s. A distant mode gets points in proportion to its share of a variance, however small its share of the mass."""
    factors = 1 + compute_scores(draws)[:, draws.shape[1] :].max(axis=1)
    return factors / factors.mean()


def compute_score_norm(draws: np.ndarray) -> float:
    scores = compute_scores(draws)
    return float(
        np.sqrt(((scores - scores.mean(axis=0)) ** 2 / compute_oversampling(draws)[:, None]).mean(axis=0).max())
    )


def get_risk(check_number: int) -> float:
    return settings.SIGNIFICANCE_LEVEL / (check_number * (check_number + 1))


def compute_confidence_factor(point_count: int, risk: float, kurtosis: float = settings.MIN_KURTOSIS) -> float:
    """The ratio of an upper confidence bound on an sd to its estimate; the log of that is about normal."""
    return float(np.exp(-ndtri(risk) * np.sqrt((kurtosis - 1) / point_count) / 2))


def compute_weight_deviations(log_likelihood_errors: np.ndarray) -> np.ndarray:
    """w - 1. A failed run counts as w = 0, since the model's likelihood there is unknown."""
    errors = np.nan_to_num(log_likelihood_errors, nan=-np.inf)
    ratios = np.exp(errors - errors.max())
    return ratios / ratios.mean() - 1


def bound_weight_sd(log_likelihood_errors: np.ndarray, risk: float, density_ratio_sd: float = 0.0) -> float:
    """An upper confidence bound on sd(w).

    If the posterior has changed since the points were drawn, let ρ be its density over the old one's. Then
    E[ρ (w - 1)²] ≤ E[(w - 1)²] (1 + sd(ρ) √(kurtosis - 1)), which carries the bound over.
    """
    finite_errors = log_likelihood_errors[np.isfinite(log_likelihood_errors)]
    if len(finite_errors) < settings.MIN_CHECK_POINTS * 2 / 3 or np.isinf(density_ratio_sd):
        return np.inf
    deviations = compute_weight_deviations(log_likelihood_errors)
    # sd(w) saturates in a small sample, so a large error is measured by the sd of the log likelihood's error.
    sd = max(deviations.std(ddof=1), finite_errors.std(ddof=1))
    kurtosis = max((deviations**4).mean() / (deviations.var() ** 2 + 1e-300), settings.MIN_KURTOSIS)
    transfer_factor = np.sqrt(1 + density_ratio_sd * np.sqrt(kurtosis - 1))
    return float(sd * compute_confidence_factor(len(deviations), risk, kurtosis) * transfer_factor)


def estimate_density_ratio_sd(old_mean: np.ndarray, old_covariance: np.ndarray, draws: np.ndarray) -> float:
    """sd(ρ), for Gaussians with the moments of the old posterior and of the new one's `draws`."""
    whitening = np.linalg.inv(np.linalg.cholesky(old_covariance + np.diag(1e-12 * np.diag(old_covariance) + 1e-300)))
    whitened_draws = (draws - old_mean) @ whitening.T
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(whitened_draws.T)))
    if variances.max() >= 2 or variances.min() <= 0:
        return np.inf
    shifts = whitened_draws.mean(axis=0) @ axes
    log_second_moment = (shifts**2 / (2 - variances) - np.log(variances * (2 - variances)) / 2).sum()
    return float(np.sqrt(np.expm1(min(log_second_moment, 700))))


def estimate_shifts(
    log_likelihood_errors: np.ndarray, weights: np.ndarray, scores: np.ndarray, score_variances: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Estimates of Cov(w, g), as the slope of w on g times g's known variance, and their sampling variances."""
    weights = weights / weights.sum()
    deviations = compute_weight_deviations(log_likelihood_errors)
    deviations = (deviations - weights @ deviations)[:, None]
    centred_scores = scores - weights @ scores
    sample_variances = weights @ centred_scores**2 + 1e-300
    slopes = weights @ (deviations * centred_scores) / sample_variances
    squared_residuals = (deviations - slopes * centred_scores) ** 2
    sandwich_estimate = weights**2 @ (squared_residuals * centred_scores**2) / sample_variances
    homoscedastic_estimate = weights @ squared_residuals / max(1 / (weights @ weights) - 2, 1)
    slope_variances = np.maximum(sandwich_estimate, homoscedastic_estimate) / sample_variances
    return slopes * score_variances, slope_variances * score_variances**2


def bound_largest_shift(shifts: np.ndarray, variances: np.ndarray, point_count: int, risk: float) -> float:
    """The largest true shift is one of these, so their individual Student-t bounds need no multiplicity correction."""
    return float((np.abs(shifts) - stdtrit(point_count - 1, risk / 2) * np.sqrt(variances)).max(initial=0))
