"""The model evidence against closed forms and quadrature, and how it is stored and compared."""

import csv

import h5py
import numpy as np
import pytest
from evidence_problems import PROBLEMS, make_error_model_problem, make_linear_problem
from scipy import stats

import hpcuq
from hpcuq.analysis.settings import MAX_EVIDENCE_SE
from hpcuq.reporting.html.evidence import add_evidence_section
from hpcuq.reporting.html.page import ReportPage
from hpcuq.reporting.html.results import Variant
from tests.support.exact_answers import MAX_Z_SCORE, run_calibration

QUICK_PROBLEMS = ["two modes", "curved ridge", "bounded spread", "datasets", "joint prior", "log errors"]
SLOW_PROBLEMS = [name for name in PROBLEMS if name not in (*QUICK_PROBLEMS, "hierarchical, 60 experiments")]


def compute_z_score(result, problem):
    return abs(result.log_evidence - problem.log_evidence) / result.log_evidence_se


@pytest.mark.parametrize("name", QUICK_PROBLEMS + [pytest.param(own, marks=pytest.mark.slow) for own in SLOW_PROBLEMS])
def test_evidence_is_exact(name):
    problem = PROBLEMS[name]()
    result = run_calibration(**problem.keys)
    assert result.log_evidence_se < (MAX_EVIDENCE_SE if name == "solver noise" else 0.03)
    assert compute_z_score(result, problem) < MAX_Z_SCORE


def test_check_corrects_a_constant_error_of_the_surrogate():
    """The model's second output jumps by 1 sd near the posterior, which a single grid cannot see."""
    result = run_calibration(
        parameters={"a": {"prior": "uniform", "lower": -1, "upper": 1}},
        data={"table": {"y": [0.3, 0.0]}, "outputs": ["y"]},
        noise={"sd": 0.01},
        model=lambda values, conditions: {"y": [values["a"], 0.01 * (0.2 < values["a"] < 0.4)]},
        surrogate={"refine": False, "precision": 2},
    )
    assert result.numerically_accurate
    assert result.findings.evidence.surrogate_correction == pytest.approx(-0.5)
    exact = np.log(0.5) - np.log(0.01 * np.sqrt(2 * np.pi)) - 0.5
    assert abs(result.log_evidence - exact) < MAX_Z_SCORE * result.log_evidence_se


@pytest.mark.slow
def test_variants_are_compared_only_on_the_same_measurements(tmp_path):
    log_problem = make_error_model_problem("log")
    keys = log_problem.keys
    table = keys["data"]["table"]
    variant_keys = {
        "log": keys,
        "additive": keys | {"noise": {"sd": 2}, "parameters": {"a": {"prior": "normal", "mean": 0, "sd": 2}}},
        "rescaled": keys | {"data": keys["data"] | {"table": table | {"y": 1.1 * table["y"]}}},
        "short": keys | {"sampler": {"steps": 20}},
    }
    results = {name: run_calibration(tmp_path / name, **own) for name, own in variant_keys.items()}
    variants = [
        Variant(name=name, directory=tmp_path / name, record=hpcuq.load_posterior(tmp_path / name)) for name in results
    ]
    add_evidence_section(ReportPage(tmp_path), variants)
    with (tmp_path / "tables" / "variant_evidence.csv").open(encoding="utf-8-sig") as file:
        rows = {row["variant"]: row for row in csv.DictReader(file)}

    additive_covariance = 4 * np.eye(6) + 4 * np.outer(table["x"], table["x"])
    exact_factor = stats.multivariate_normal.logpdf(table["y"], cov=additive_covariance) - log_problem.log_evidence
    tolerance = MAX_Z_SCORE * float(rows["additive"]["factor's error"])
    assert float(rows["additive"]["log Bayes factor"]) == pytest.approx(exact_factor, abs=tolerance)
    assert [row["group"] for row in rows.values()] == ["1", "1", "2", ""]
    assert rows["rescaled"]["log Bayes factor"] == ""
    assert "not numerically accurate" in rows["short"]["remark"]
    for name, result in results.items():
        with h5py.File(tmp_path / name / "posterior.h5") as file:
            stored = [file.attrs["log_evidence"], file.attrs["log_evidence_se"]]
        np.testing.assert_array_equal(stored, [result.log_evidence, result.log_evidence_se])
        assert hpcuq.load_posterior(tmp_path / name).findings.evidence == result.findings.evidence
        assert np.isnan(stored).all() == (name == "short")


@pytest.mark.slow
def test_resumed_job_has_the_same_evidence(tmp_path):
    keys = make_linear_problem(2, 5).keys
    assert run_calibration(tmp_path, **keys).log_evidence == run_calibration(tmp_path, **keys).log_evidence
