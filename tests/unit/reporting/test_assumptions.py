"""The study's keys in words, the units of the variables, and the residuals that follow from the keys."""

from dataclasses import replace

import numpy as np
import pytest

import hpcuq
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.reporting.assumptions.priors import describe_prior
from hpcuq.reporting.assumptions.table import build_assumptions_table
from hpcuq.reporting.labels import build_variable_labels
from hpcuq.reporting.residuals import compute_dataset_fits
from hpcuq.study.priors import Prior
from hpcuq.study.schema import DiscrepancySpec, NoiseSpec
from tests.support.synthetic_results import WIDE_PRIOR, make_paper_like_draws, write_synthetic_results


@pytest.fixture
def record(tmp_path):
    draws = dict(zip(["k", "k_spread", "noise_sd_T"], make_paper_like_draws(3, (2, 20)).values()))
    diagnostics = [Diagnostic(DiagnosticCode.SOLVER_NOISE, Severity.INFO, "Its sd is 0.1 in T.")]
    record = hpcuq.load_posterior(write_synthetic_results(tmp_path, draws, ["T", "p"], diagnostics=diagnostics))
    record.provenance["study"]["parameters"]["k"] = WIDE_PRIOR | {
        "unit": "W/K",
        "description": "Loss",
        "spread": WIDE_PRIOR,
    }
    record.provenance["study"]["data"] = {"outputs": ["T", "p"], "time": "time"}
    return replace(record, units={"T": "K", "p": "bar", "time": "s"})


def get_statements(record):
    return {subject: statement for _, subject, statement in build_assumptions_table(record).rows}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"prior": "loguniform", "lower": 0.1, "upper": 10}, "Uniform in the logarithm, between 0.1 and 10 K."),
        ({"prior": "normal", "mean": 1234567, "sd": 2}, "Normal with mean 1234567 K and sd 2 K."),
        ({"prior": "gamma", "shape": 2, "scale": 3}, "Gamma with shape 2 and scale 3 K."),
        (
            {"prior": "lognormal", "log_mean": 0, "log_sd": 1, "upper": 5},
            "Lognormal: the natural logarithm has mean 0 and sd 1, truncated to values below 5 K.",
        ),
        (
            {"prior": "cauchy", "location": 0, "scale": 1, "lower": 0},
            "Cauchy with location 0 K and scale 1 K, truncated to values above 0 K.",
        ),
    ],
)
def test_prior_in_words(keys, expected):
    assert describe_prior(Prior.from_study_keys(keys), "K") == expected


NOISE_CASES = [
    ({"sd": 2, "relative_sd": 0.07}, "sd is 2 bar plus, in quadrature, 7 % of the prediction. They are independent."),
    ({"sd": "error", "correlation_time": 5}, "column error. Within an experiment their correlation decays"),
    ({"sd": 0.1, "transform": "log"}, "of the natural logarithm are normal. Each reading's sd is 0.1. They"),
    ({"sd": 1, "distribution": "student-t"}, "Student-t, with 4 degrees of freedom. Each reading's scale is 1 bar"),
    ({"distribution": "student-t", "degrees_of_freedom": WIDE_PRIOR}, "with noise_degrees_of_freedom (inferred)"),
    ({"systematic_sd": 3, "instrument": "gauge"}, "the same gauge share an offset with sd 3 bar"),
    ({"covariance": "matrix.csv"}, "The covariance matrix matrix.csv is added."),
    ({"discrepancy": {}}, "over the numeric conditions, with sd discrepancy_sd_p (inferred)"),
    ({"outputs": {"p": {"discrepancy": {"sd": 1, "length": 0.5, "over": ["x"]}}}}, "x, with sd 1 bar and correlation"),
]


@pytest.mark.parametrize(("keys", "expected"), NOISE_CASES)
def test_errors_in_words(record, keys, expected):
    record.provenance["study"]["noise"] = keys
    assert expected in next(text for subject, text in get_statements(record).items() if subject in ("p", "T, p"))


def test_every_noise_key_has_a_case():
    assert {key for keys, _ in NOISE_CASES for key in keys} >= set(NoiseSpec.model_fields)
    assert set(NOISE_CASES[-1][0]["outputs"]["p"]["discrepancy"]) == set(DiscrepancySpec.model_fields)


def test_table_covers_spreads_joint_priors_conditions_and_numerics(record):
    study_keys = record.provenance["study"]
    study_keys["joint_prior"] = {"correlations": [["k", "b", -0.8]]}
    study_keys["data"] |= {"uncertainty": {"power": {"relative_sd": 0.015}}, "exclude": {"campaign": ["A", "B"]}}
    record.provenance["joint_prior"] = {"constraints": [{"text": "k < b"}]}
    statements = get_statements(record)
    assert statements["k (W/K)"].startswith("Loss. Uniform between 0.05 and 5 W/K. This is the centre of a population")
    assert statements["held"] == "Fixed at 2."
    assert "-0.8 for k and b. The prior is zero unless k < b." in statements["Dependence"]
    assert "one per experiment, with sd 1.5 % of its value" in statements["power"]
    assert "those with campaign A or B" in statements["Excluded"]
    assert statements["Solver noise"] == "Its sd is 0.1 in T."


def test_spreads_and_noise_variables_take_the_unit_of_their_quantity(record):
    record.provenance["study"]["noise"] = {"sd": 1, "outputs": {"T": {"sd": WIDE_PRIOR}}}
    labels = build_variable_labels(record)
    assert [labels[name].name_with_unit for name in ("k_spread", "noise_sd_T")] == ["k_spread (W/K)", "noise_sd_T (K)"]


def test_residuals_of_log_errors_are_those_of_the_logarithms(record):
    record.provenance["study"]["noise"] = {"sd": 0.5, "outputs": {"T": {"transform": "log"}}}
    predictions = dict.fromkeys(["T", "p"], np.full((3, 2), 10.0))
    record = replace(
        record,
        observed_data={"T": 10 * np.exp([1.0, -2.0]), "p": np.array([10.5, 9.0])},
        model_predictions=predictions,
        error_sd={"T": np.full(2, 5.0), "p": np.full(2, 0.5)},
        outlier_cells=[3],
    )
    (fit,) = compute_dataset_fits(record)
    assert fit.residuals == pytest.approx(np.array([[2, 1], [-4, -2]]))
    assert fit.is_outlier.tolist() == [[False, False], [True, True]]
