"""Format fitted marginals and their rank correlations as a Dakota `variables` block."""

import re
from itertools import batched
from math import isfinite

import numpy as np
from scipy import special

from hpcuq.analysis.marginal_fits import MarginalFit
from hpcuq.study.priors import Prior

# Dakota numbers its variables by type in this order, whatever their order in the file. The correlations must match.
VARIABLE_TYPES = ("normal", "lognormal", "gamma", "histogram_bin")
MAX_GAMMA_TRUNCATION = 1e-9  # probability beyond the bounds that Dakota's unbounded gamma may have
HISTOGRAM_BIN_COUNT = 80  # equally spaced in normal scores, so that the tails are resolved
HISTOGRAM_MAX_NORMAL_SCORE = 4  # omits tails of probability 3e-5
OPEN_BOUND_NORMAL_SCORE = 9  # stands for an infinite bound: no draw reaches it
NUMBERS_PER_LINE = 6  # keeps the lines readable
CORRELATION_COMMENT = (
    "These are rank (Spearman) correlations, and only Dakota's `sampling` method reads the matrix as such.",
    "Reliability and stochastic expansion methods read it as linear (Pearson) correlations.",
)

NUMBER_PATTERN = re.compile(r"[-+.\d]+([eEdD][-+]?\d+)?|(?i:nan|inf|infinity)")
FORBIDDEN_CHARACTER_PATTERN = re.compile(r"[\s'\"\\#]")


def format_variables_block(
    fits: dict[str, MarginalFit], rank_correlations: np.ndarray, fixed_values: dict[str, float], comments: list[str]
) -> str:
    """Return the text of the block.

    Args:
        fits: The uncertain variables, by name.
        rank_correlations: `(variables, variables)`, in the order of `fits`.
        fixed_values: The fixed parameters, which become state variables.
        comments: Written above the block, one line each.
    """
    descriptors = format_descriptors([*fits, *fixed_values])
    lines = [f"# {' '.join(comment.split())}" for comment in comments]
    lines.append("variables")
    dakota_order: list[int] = []
    for variable_type in VARIABLE_TYPES:
        distributions = {
            index: fit.distribution
            for index, fit in enumerate(fits.values())
            if _select_variable_type(fit) == variable_type
        }
        if not distributions:
            continue
        dakota_order.extend(distributions)
        lines.append(f"  {variable_type}_uncertain = {len(distributions)}")
        for keyword, values in _build_keywords(variable_type, list(distributions.values())).items():
            lines.append(f"    {keyword} = {_format_numbers(values)}")
        lines.append("    descriptors = " + " ".join(descriptors[index] for index in distributions))
    if len(dakota_order) > 1:
        lines += [f"  # {line}" for line in CORRELATION_COMMENT]
        lines.append("  uncertain_correlation_matrix =")
        lines += [f"    {_format_numbers(row)}" for row in rank_correlations[np.ix_(dakota_order, dakota_order)]]
    if fixed_values:
        lines.append(f"  continuous_state = {len(fixed_values)}")
        lines.append(f"    initial_state = {_format_numbers(list(fixed_values.values()))}")
        lines.append("    descriptors = " + " ".join(descriptors[len(fits) :]))
    return "\n".join(lines) + "\n"


def format_descriptors(names: list[str]) -> list[str]:
    """Return distinct, quoted descriptors. Dakota rejects spaces, quotes, and descriptors that parse as numbers."""
    descriptors: list[str] = []
    for name in names:
        descriptor = FORBIDDEN_CHARACTER_PATTERN.sub("_", name)
        if NUMBER_PATTERN.fullmatch(descriptor):
            descriptor = "_" + descriptor
        while descriptor in descriptors:
            descriptor += "_"
        descriptors.append(descriptor)
    return [f"'{descriptor}'" for descriptor in descriptors]


def _select_variable_type(fit: MarginalFit) -> str:
    """Return the fit's family if Dakota can represent it, and otherwise a histogram.

    Dakota's gamma takes no bounds, and its bounded normal and lognormal need their centre between the bounds.
    """
    distribution = fit.distribution
    if fit.family == "gamma":
        is_supported = distribution.truncated_mass > 1 - MAX_GAMMA_TRUNCATION
    else:
        is_supported = distribution.lower < distribution.location < distribution.upper
    return fit.family if is_supported else "histogram_bin"


def _build_keywords(variable_type: str, distributions: list[Prior]) -> dict[str, list[float]]:
    """Return Dakota's keywords for variables of one type, each with its values for all those variables."""
    if variable_type == "histogram_bin":
        return _build_histogram_keywords(distributions)
    scales = [distribution.scale for distribution in distributions]
    if variable_type == "gamma":
        return {"alphas": [distribution.shape for distribution in distributions], "betas": scales}
    locations = [distribution.location for distribution in distributions]
    if variable_type == "normal":
        return {"means": locations, "std_deviations": scales} | _build_bound_keywords(distributions)
    return {"lambdas": locations, "zetas": scales} | _build_bound_keywords(distributions)


def _build_histogram_keywords(distributions: list[Prior]) -> dict[str, list[float]]:
    edge_count = HISTOGRAM_BIN_COUNT + 1
    probabilities = special.ndtr(np.linspace(-HISTOGRAM_MAX_NORMAL_SCORE, HISTOGRAM_MAX_NORMAL_SCORE, edge_count))
    return {
        "pairs_per_variable": [edge_count] * len(distributions),
        "abscissas": [edge for distribution in distributions for edge in distribution.quantile(probabilities)],
        "counts": [*np.diff(probabilities), 0] * len(distributions),
    }


def _build_bound_keywords(distributions: list[Prior]) -> dict[str, list[float]]:
    """Return the keyword of each side on which any of the variables is bounded."""
    keywords = {}
    if any(isfinite(distribution.lower) for distribution in distributions):
        keywords["lower_bounds"] = [_compute_finite_bounds(distribution)[0] for distribution in distributions]
    if any(isfinite(distribution.upper) for distribution in distributions):
        keywords["upper_bounds"] = [_compute_finite_bounds(distribution)[1] for distribution in distributions]
    return keywords


def _compute_finite_bounds(distribution: Prior) -> tuple[float, float]:
    """Replace an infinite bound, which Dakota rejects for a lognormal, by one far in the tail."""
    tail_coordinates = distribution.location + distribution.scale * OPEN_BOUND_NORMAL_SCORE * np.array([-1, 1])
    tail_values = distribution.from_coordinate(np.clip(tail_coordinates, distribution.lower, distribution.upper))
    lower = distribution.bounds[0] if isfinite(distribution.lower) else tail_values[0]
    upper = distribution.bounds[1] if isfinite(distribution.upper) else tail_values[1]
    return lower, upper


def _format_numbers(values: list[float]) -> str:
    tokens = [f"{value:.15g}" for value in values]
    return "\n      ".join(" ".join(line) for line in batched(tokens, NUMBERS_PER_LINE, strict=False))
