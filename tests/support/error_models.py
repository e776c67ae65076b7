"""A linear model with two outputs and two experiments, and its exact covariance under each kind of `[noise]`."""

import numpy as np

from tests.support.reference_cases import make_normal_prior, make_uniform_prior

X = np.tile(np.arange(4.0), 2)
EXPERIMENTS = np.repeat(["first", "second"], 4)
TABLE = {
    "run": EXPERIMENTS,
    "x": X,
    "row_sd": np.linspace(0.2, 0.9, 8),
    "y": [1.1, 1.7, np.nan, 4.4, 0.6, 2.3, 2.8, 3.7],
    "w": [0.9, 0.2, -1.3, -1.9, 1.2, np.nan, -0.8, -2.2],
}
MEASUREMENTS = np.column_stack([TABLE["y"], TABLE["w"]]).ravel()
IS_MEASURED = np.isfinite(MEASUREMENTS)
DESIGN = np.column_stack([np.ones(16), np.outer(X, [1, -1]).ravel()])
PRIOR_SD = 2
PRIOR_PREDICTIVE_COVARIANCE = PRIOR_SD**2 * DESIGN @ DESIGN.T

IDENTITY = np.eye(16)
IS_W = np.tile([0.0, 1.0], 8)
SAME_OUTPUT = np.equal.outer(IS_W, IS_W)
SAME_INSTRUMENT = SAME_OUTPUT * np.equal.outer(np.repeat(EXPERIMENTS, 2), np.repeat(EXPERIMENTS, 2))
DISTANCES = np.abs(np.subtract.outer(np.repeat(X, 2), np.repeat(X, 2)))
_RANDOM_FACTOR = np.random.default_rng(0).normal(size=(16, 16))
FULL_COVARIANCE = _RANDOM_FACTOR @ _RANDOM_FACTOR.T / 30 + 0.05 * IDENTITY


def compute_matern_correlation(length):
    scaled_distances = 3**0.5 * DISTANCES / np.ptp(X) / length
    return SAME_OUTPUT * (1 + scaled_distances) * np.exp(-scaled_distances)


def compute_time_correlation(correlation_time):
    return SAME_INSTRUMENT * np.exp(-DISTANCES / correlation_time)


def evaluate_two_lines(values, conditions):
    return {"y": values["a"] + values["b"] * conditions["x"], "w": values["a"] - values["b"] * conditions["x"]}


def make_study_keys(noise, **data_keys):
    return {
        "parameters": {"a": make_normal_prior(0, PRIOR_SD), "b": make_normal_prior(0, PRIOR_SD)},
        "data": {"table": TABLE, "outputs": ["y", "w"], "experiment": "run", "time": "x", "conditions": ["x"]}
        | data_keys,
        "noise": noise,
        "model": evaluate_two_lines,
    }


def select_measured(matrix):
    return matrix[np.ix_(IS_MEASURED, IS_MEASURED)]


# The `[noise]` section and the covariance matrix.
FIXED_NOISE = {
    "column": ({"sd": "row_sd"}, np.diag(np.repeat(TABLE["row_sd"], 2) ** 2)),
    "per output": ({"sd": 0.3, "outputs": {"w": {"sd": 0.8}}}, np.diag((0.3 + 0.5 * IS_W) ** 2)),
    "matrix": ({"covariance": FULL_COVARIANCE}, FULL_COVARIANCE),
    "time": ({"sd": 0.5, "correlation_time": 2}, 0.25 * compute_time_correlation(2)),
    "systematic": ({"sd": 0.3, "systematic_sd": 0.6}, 0.09 * IDENTITY + 0.36 * SAME_OUTPUT),
    "instrument": ({"sd": 0.3, "systematic_sd": 0.6, "instrument": "run"}, 0.09 * IDENTITY + 0.36 * SAME_INSTRUMENT),
    "discrepancy": (
        {"sd": 0.3, "discrepancy": {"sd": 0.7, "length": 0.5}},
        0.09 * IDENTITY + 0.49 * compute_matern_correlation(0.5),
    ),
}

NOISE_PRIOR_BOUNDS = (0.1, 1.1)
NOISE_PRIOR = make_uniform_prior(*NOISE_PRIOR_BOUNDS)

# The `[noise]` section and the covariance matrix as a function of the inferred variables.
INFERRED_NOISE = {
    "shared sd": ({"sd": NOISE_PRIOR}, lambda sd: sd**2 * IDENTITY),
    "one output's sd": (
        {"sd": 0.3, "outputs": {"w": {"sd": NOISE_PRIOR}}},
        lambda sd: np.diag(np.where(IS_W, sd, 0.3) ** 2),
    ),
    "matrix and sd": (
        {"covariance": FULL_COVARIANCE, "sd": NOISE_PRIOR},
        lambda sd: FULL_COVARIANCE + sd**2 * IDENTITY,
    ),
    "time": ({"sd": 0.4, "correlation_time": NOISE_PRIOR}, lambda time: 0.16 * compute_time_correlation(time)),
    "sd and time": (
        {"sd": NOISE_PRIOR, "correlation_time": NOISE_PRIOR},
        lambda sd, time: sd**2 * compute_time_correlation(time),
    ),
    "sd and discrepancy": (
        {"sd": NOISE_PRIOR, "discrepancy": {"sd": NOISE_PRIOR}},
        lambda sd, discrepancy_sd: sd**2 * IDENTITY + discrepancy_sd**2 * compute_matern_correlation(0.3),
    ),
    "length": (
        {"sd": 0.2, "discrepancy": {"sd": NOISE_PRIOR, "length": NOISE_PRIOR}},
        lambda discrepancy_sd, length: 0.04 * IDENTITY + discrepancy_sd**2 * compute_matern_correlation(length),
    ),
    "three terms": (
        {"sd": NOISE_PRIOR, "covariance": FULL_COVARIANCE / 4, "systematic_sd": NOISE_PRIOR},
        lambda sd, systematic_sd: sd**2 * IDENTITY + FULL_COVARIANCE / 4 + systematic_sd**2 * SAME_OUTPUT,
    ),
}

# The `[noise]` section, and the covariance as a function of |f fᵀ| for the prediction f, and of the inferred variables.
RELATIVE_NOISE = {
    "alone": ({"relative_sd": 0.2}, lambda products: 0.04 * products * IDENTITY),
    "with sd": ({"sd": 0.1, "relative_sd": NOISE_PRIOR}, lambda products, sd: (0.01 + sd**2 * products) * IDENTITY),
    "one output": (
        {"sd": NOISE_PRIOR, "correlation_time": NOISE_PRIOR, "outputs": {"w": {"relative_sd": 0.3}}},
        lambda products, sd, time: (sd**2 + 0.09 * products * IS_W) * compute_time_correlation(time),
    ),
    "time": (
        {"relative_sd": NOISE_PRIOR, "correlation_time": NOISE_PRIOR},
        lambda products, sd, time: sd**2 * products * compute_time_correlation(time),
    ),
    "offsets": (
        {"sd": "row_sd", "relative_sd": 0.1, "systematic_sd": NOISE_PRIOR, "instrument": "run"},
        lambda products, sd: (
            (np.repeat(TABLE["row_sd"], 2) ** 2 + 0.01 * products) * IDENTITY + sd**2 * SAME_INSTRUMENT
        ),
    ),
    "time and offsets": (
        {"sd": 0.4, "relative_sd": 0.2, "correlation_time": 2, "systematic_sd": 0.3},
        lambda products: (0.16 + 0.04 * products) * compute_time_correlation(2) + 0.09 * SAME_OUTPUT,
    ),
    "discrepancy": (
        {"sd": 0.2, "relative_sd": NOISE_PRIOR, "discrepancy": {"sd": 0.7, "length": NOISE_PRIOR}},
        lambda products, sd, length: (0.04 + sd**2 * products) * IDENTITY + 0.49 * compute_matern_correlation(length),
    ),
    "matrix and time": (
        {"covariance": FULL_COVARIANCE, "relative_sd": 0.2, "correlation_time": 2},
        lambda products: FULL_COVARIANCE + 0.04 * products * compute_time_correlation(2),
    ),
}
