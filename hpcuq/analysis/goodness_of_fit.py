"""Tests of whether the model can fit the data within the stated errors.

Each test has its own significance level in `settings.py`. Together they reject a correct model in under 1 % of data
sets. A *score* is a residual that is standard normal if the model is correct.
"""

from dataclasses import dataclass
from functools import partial
from math import ceil

import numpy as np
from scipy.special import chdtrc, chdtri, ndtri, stdtr

from hpcuq.analysis import settings
from hpcuq.probability.likelihoods.protocol import ResidualScores
from hpcuq.records.summary import CrossValidationScore
from hpcuq.study.noise import Noise
from hpcuq.study.study import Study


@dataclass(frozen=True)
class ChiSquareTest:
    """A posterior predictive test of the size of the residuals."""

    cells: np.ndarray
    residual_ratio: float  # the RMS score at the median draw, which is about 1 for a correct model
    p_value: float
    output: str | None = None  # if the test covers only one of several


@dataclass(frozen=True)
class Outliers:
    """Readings that the others contradict."""

    cells: np.ndarray  # the worst first
    are_dominant: bool  # whether they stand out from the other residuals too, and so explain any general misfit


def run_chi_square_test(
    noise: Noise, scores: ResidualScores, cells: np.ndarray, output: str | None = None
) -> ChiSquareTest:
    """Test the scores at `cells`. Those of Student-t errors are clipped, since that model is meant for outliers."""
    limits = np.where(noise.student_mask[cells], settings.MAX_STUDENT_SCORE, settings.MAX_SCORE)
    chi_squares = (np.minimum(np.abs(scores.sequential[:, cells]), limits) ** 2).sum(axis=1)
    return ChiSquareTest(
        cells=cells,
        residual_ratio=float(np.sqrt(np.median(chi_squares) / len(cells))),
        p_value=float(chdtrc(len(cells), chi_squares).mean()),
        output=output,
    )


def find_misfit(study: Study, scores: ResidualScores, cells: np.ndarray) -> ChiSquareTest | None:
    """Return the test that shows a plain misfit at `cells`: of all of them or, failing that, of the worst output."""
    overall_test = run_chi_square_test(study.noise, scores, cells)
    if _is_plain_misfit(overall_test, settings.MISFIT_SIGNIFICANCE_LEVEL):
        return overall_test
    output_cells = group_cells_by_output(study, cells)
    if len(output_cells) == 1:
        return None
    level = settings.OUTPUT_MISFIT_SIGNIFICANCE_LEVEL / len(output_cells)
    tests = [run_chi_square_test(study.noise, scores, own_cells, name) for name, own_cells in output_cells.items()]
    failed_tests = [test for test in tests if _is_plain_misfit(test, level)]
    return max(failed_tests, key=lambda test: test.residual_ratio, default=None)


def find_outliers(study: Study, scores: ResidualScores, cells: np.ndarray) -> Outliers:
    """Find those of `cells` that the other readings contradict.

    A reading pulls the fit towards itself, and inflates an inferred sd; the test allows for both. Under Student-t
    errors, outliers count only where they are most of an output's readings.
    """
    noise = study.noise
    centres = np.zeros(noise.cell_count)
    leverages = np.zeros(noise.cell_count)
    clipped_scores = np.clip(scores.conditional[:, cells], -settings.MAX_SCORE, settings.MAX_SCORE)
    centres[cells] = np.abs(np.median(clipped_scores, axis=0))
    leverages[cells] = clipped_scores.var(axis=0)  # in a linear model, the diagonal of the hat matrix
    deleted_scores = centres / np.sqrt(1 - np.minimum(settings.LEVERAGE_DISCOUNT * leverages, settings.MAX_LEVERAGE))

    is_outlier = deleted_scores > get_outlier_threshold(len(cells))
    find_dominant_cells = partial(_find_dominant_cells, deleted_scores, centres, leverages, len(cells))
    for group in _group_by_inferred_amplitude(noise, cells):
        is_outlier[find_dominant_cells(group)] = True
    is_student = noise.student_mask
    for output_cells in group_cells_by_output(study, cells).values():
        if is_outlier[output_cells].mean() <= 0.5:
            is_outlier[output_cells] &= ~is_student[output_cells]

    # A dominant outlier can pull the fit so far that correct readings exceed the threshold as well.
    dominant_cells = find_dominant_cells(cells)
    if is_outlier[dominant_cells].any():
        return Outliers(dominant_cells[is_outlier[dominant_cells]], are_dominant=True)
    outliers = np.flatnonzero(is_outlier)
    return Outliers(outliers[np.argsort(-deleted_scores[outliers])], are_dominant=False)


def get_outlier_threshold(reading_count: int) -> float:
    """Return the score that the largest of this many standard normal ones rarely exceeds."""
    return float(-ndtri(settings.OUTLIER_SIGNIFICANCE_LEVEL / (2 * reading_count)))


def find_remote_predictions(study: Study, predictions: np.ndarray) -> np.ndarray:
    """Return the measured cells at which all `(draws, cells)` predictions dwarf every measurement of their output.

    This test needs no residual in sd, because relative or inferred errors would absorb such a difference.
    """
    data = study.data
    noise = study.noise
    magnitudes = np.abs(np.nan_to_num(data.values.ravel()))
    sds = np.sqrt(noise.compute_variances(noise.get_prior_medians()))
    plausible_values = noise.add_errors(magnitudes, settings.REMOTE_PREDICTION_MARGIN * sds)
    limits = settings.REMOTE_PREDICTION_RATIO * plausible_values.reshape(data.values.shape).max(axis=0)
    is_remote = (np.abs(predictions).min(axis=0).reshape(data.values.shape) > limits) & data.measured
    return np.flatnonzero(is_remote)


def has_poor_coverage(scores: list[CrossValidationScore]) -> bool:
    """Whether too few left-out measurements lie within their intervals, and too far outside for chance.

    Their scores are correlated, through the errors and the parameters' uncertainty. If λ bounds the eigenvalues of
    that correlation, the sum of n squares has no heavier a tail than λ χ²(n / λ). If one posterior predicts them all,
    λ also bounds the total excess of the eigenvalues over 1, and the heaviest tail is that of λ χ²(1) + χ²(n - λ).
    """
    measurement_count = sum(score["measurements"] for score in scores)
    if sum(score["covered"] for score in scores) >= settings.MIN_LEFT_OUT_COVERAGE * measurement_count:
        return False
    dependences = [score["dependence"] for score in scores]
    chi_square = sum(score["chi_square"] for score in scores)
    if scores[0]["named"]:
        eigenvalue_bound = min(1 + sum(dependences), measurement_count)
        probabilities = (np.arange(settings.COVERAGE_QUADRATURE_SIZE) + 0.5) / settings.COVERAGE_QUADRATURE_SIZE
        independent_sums = chdtri(max(measurement_count - eigenvalue_bound, 1), probabilities)
        p_value = chdtrc(1, np.maximum(chi_square - independent_sums, 0) / eigenvalue_bound).mean()
    else:
        eigenvalue_bound = (1 + max(dependences)) * len(scores) / max(len(scores) - 1, 1)
        eigenvalue_bound = min(eigenvalue_bound, measurement_count)
        p_value = chdtrc(measurement_count / eigenvalue_bound, chi_square / eigenvalue_bound)
    return bool(p_value < settings.COVERAGE_SIGNIFICANCE_LEVEL)


def do_residuals_grow_with_prediction(scores: np.ndarray, predictions: np.ndarray) -> bool:
    """Whether the `(n,)` scores at the larger half of the `(n,)` predictions far exceed those at the smaller half."""
    if len(scores) < settings.MIN_READINGS_FOR_TREND:
        return False
    lower_half, upper_half = np.array_split(np.abs(scores[np.argsort(np.abs(predictions))]), 2)
    return bool(np.median(upper_half) > settings.GROWING_RESIDUAL_RATIO * np.median(lower_half))


def group_cells_by_output(study: Study, cells: np.ndarray) -> dict[str, np.ndarray]:
    """Return the share of `cells` of each output that has any. In each dataset, an output is a separate one."""
    outputs = study.data.outputs
    parts = {f" of {dataset.name}": np.intersect1d(cells, dataset.cells) for dataset in study.datasets} or {"": cells}
    groups: dict[str, np.ndarray] = {}
    for suffix, own_cells in parts.items():
        output_indices = own_cells % len(outputs)
        groups |= {outputs[index] + suffix: own_cells[output_indices == index] for index in np.unique(output_indices)}
    return groups


def _is_plain_misfit(test: ChiSquareTest, significance_level: float) -> bool:
    return test.p_value < significance_level and test.residual_ratio > settings.MIN_MISFIT_RATIO


def _group_by_inferred_amplitude(noise: Noise, cells: np.ndarray) -> list[np.ndarray]:
    """Return, for each inferred sd, those of `cells` that it applies to and that have independent normal errors."""
    is_eligible = np.zeros(noise.cell_count, bool)
    is_eligible[noise.split_into_blocks(cells)[0]] = True
    is_eligible &= ~noise.student_mask
    groups: dict[str, list[np.ndarray]] = {}
    for term in noise.terms:
        if isinstance(term.amplitude, str):
            groups.setdefault(term.amplitude, []).append(term.cells[is_eligible[term.cells]])
    return [np.concatenate(parts) for parts in groups.values()]


def _find_dominant_cells(
    deleted_scores: np.ndarray, centres: np.ndarray, leverages: np.ndarray, reading_count: int, cells: np.ndarray
) -> np.ndarray:
    """Return those of `cells` whose scores far exceed the RMS of the smaller ones, the largest first.

    This is Rosner's (1983) generalized ESD test, which needs no scale. The other arrays cover the whole table.
    """
    cells = cells[np.argsort(-deleted_scores[cells])]
    remaining_squares = np.cumsum(centres[cells[::-1]] ** 2)[::-1]
    parameter_count = np.minimum(leverages[cells], 1).sum()  # that these readings determine
    outlier_count = 0
    for index, cell in enumerate(cells[: ceil(settings.MAX_OUTLIER_FRACTION * len(cells))]):
        freedom = len(cells) - index - 1 - parameter_count
        if freedom < 1 or deleted_scores[cell] < settings.MIN_MASKED_OUTLIER_SCORE:
            break
        statistic = deleted_scores[cell] / np.sqrt(remaining_squares[index + 1] / freedom + np.finfo(float).tiny)
        if 2 * stdtr(freedom, -statistic) * reading_count < settings.OUTLIER_SIGNIFICANCE_LEVEL:
            outlier_count = index + 1
    return cells[:outlier_count]
