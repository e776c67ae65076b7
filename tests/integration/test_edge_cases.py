"""Degenerate studies: each must end with an actionable message, and without a warning from NumPy."""

import numpy as np
import pytest

import hpcuq
from hpcuq.errors import HpcuqError, RunsPendingError
from hpcuq.io.tables.reading import read_table
from hpcuq.io.tables.writing import write_table
from hpcuq.records.diagnostics import DiagnosticCode
from hpcuq.runtime.mpi import Executor
from hpcuq.workflow.importing import import_runs
from hpcuq.workflow.report import write_report
from hpcuq.workflow.session import open_session
from hpcuq.workflow.sobol import run_sobol_analysis
from tests.support.call_log import create_call_log
from tests.support.exact_answers import evaluate_line, run_calibration
from tests.support.reference_cases import make_normal_prior, make_uniform_prior

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

TABLE = {"test": ["p", "q", "r", "s"], "x": [0.0, 1, 2, 3], "y": [0.1, 1.1, 2.1, 3.1]}
STUDY_KEYS = {
    "parameters": {"a": make_normal_prior(0, 3), "b": make_uniform_prior(0, 4)},
    "data": {"table": TABLE, "outputs": ["y"], "experiment": "test", "conditions": ["x"]},
    "noise": {"sd": 0.1},
    "model": evaluate_line,
    "sampler": {"chains": 8, "ess": 800},
}


def join_messages(findings, code):
    """Return the messages of the diagnostics with this code, as one string."""
    return " ".join(diagnostic.message for diagnostic in findings.diagnostics if diagnostic.code == code)


@pytest.mark.parametrize(
    "compute_offset",
    [lambda b: 1e300 if b > 3 else 0.0, lambda b: 10 ** (300 * max(b - 3, 0)) - 1],
    ids=["step", "exponential"],
)
def test_huge_outputs_in_a_corner_of_the_prior_are_failed_runs(compute_offset):
    def evaluate_model(parameters, conditions):
        return {"y": evaluate_line(parameters, conditions)["y"] + compute_offset(parameters["b"])}

    result = run_calibration(**STUDY_KEYS | {"model": evaluate_model})
    assert result.trustworthy
    assert result.draws["b"].mean() == pytest.approx(1, abs=0.01)
    assert "beyond 1e+60" in result.findings.cost["failures"][0]["reason"]


@pytest.mark.slow
def test_outputs_just_below_the_overflow_limit_are_fitted():
    def evaluate_model(parameters, conditions):
        return {"y": evaluate_line(parameters, conditions)["y"] + (9e59 if parameters["b"] > 3 else 0.0)}

    result = run_calibration(**STUDY_KEYS | {"model": evaluate_model})
    assert result.trustworthy
    assert result.draws["b"].mean() == pytest.approx(1, abs=0.01)


def test_experiment_that_always_fails_is_named():
    def evaluate_model(parameters, conditions):
        return {"y": np.where(conditions["x"] == 2, np.nan, evaluate_line(parameters, conditions)["y"])}

    keys = STUDY_KEYS | {"model": evaluate_model}
    with pytest.raises(HpcuqError, match="experiment 'r' failed: not finite.*`exclude`"):
        run_calibration(**keys)

    findings = run_calibration(**keys | {"data": keys["data"] | {"validate": ["r"]}}).findings
    assert "Every run of r failed" in join_messages(findings, DiagnosticCode.EXPERIMENT_ALWAYS_FAILED)

    with open_session(hpcuq.Study(**keys), Executor(), None) as session, pytest.raises(HpcuqError, match="every point"):
        run_sobol_analysis(session)
    assert session.compute_cost().run_count < 200


def test_pending_points_are_not_counted_as_used(tmp_path):
    keys = STUDY_KEYS | {"model": {"offline": True}}
    with pytest.raises(RunsPendingError):
        run_calibration(tmp_path, **keys)
    requested_runs = read_table(tmp_path / "requested" / "runs.csv")
    write_table(tmp_path / "completed.csv", requested_runs | evaluate_line(requested_runs, requested_runs))
    with open_session(hpcuq.Study(**keys), Executor(), tmp_path) as session:
        import_runs(session, tmp_path / "completed.csv")
    findings = run_calibration(tmp_path, **keys).findings
    assert not findings.trustworthy
    assert len(TABLE["test"]) * findings.surrogate["points"] == len(requested_runs["x"])


def test_output_and_experiment_without_measurements_are_named():
    def evaluate_model(parameters, conditions):
        return evaluate_line(parameters, conditions) | {"z": 1}

    table = TABLE | {"y": [0.1, 1.1, 2.1, np.nan], "z": [np.nan] * 4}
    data = STUDY_KEYS["data"] | {"table": table, "outputs": ["y", "z"]}
    findings = run_calibration(**STUDY_KEYS | {"data": data, "model": evaluate_model}).findings
    messages = join_messages(findings, DiagnosticCode.MISSING_MEASUREMENTS)
    assert "not fitted: output z." in messages
    assert "not fitted: experiment s." in messages


def test_unmixed_chains_produce_no_notes():
    sampler = {"algorithm": "metropolis", "chains": 4, "steps": 20, "burn_in": 5, "proposal_sd": 1000.0}
    findings = run_calibration(**STUDY_KEYS | {"sampler": sampler}).findings
    assert not findings.notes
    assert findings.diagnostics[0].code == DiagnosticCode.CHAINS_NOT_CONVERGED
    assert "R-hat is over 2 and must be under 1.01" in findings.diagnostics[0].message


def test_only_the_unmet_convergence_criterion_is_named():
    diagnostic = run_calibration(**STUDY_KEYS | {"sampler": {"chains": 4, "steps": 1000}}).findings.diagnostics[0]
    assert diagnostic.code == DiagnosticCode.CHAINS_NOT_CONVERGED
    assert "must reach 10,000" in diagnostic.message
    assert "R-hat" not in diagnostic.message
    assert "tail" not in diagnostic.message


@pytest.mark.slow
def test_spread_near_zero_is_consistent_with_zero_and_not_at_a_bound(tmp_path):
    parameters = STUDY_KEYS["parameters"] | {"a": make_normal_prior(0, 3) | {"spread": make_uniform_prior(0, 1)}}
    findings = run_calibration(tmp_path, **STUDY_KEYS | {"parameters": parameters}).findings
    assert "a_spread = 0" in join_messages(findings, DiagnosticCode.CONSISTENT_WITH_ZERO)
    assert not join_messages(findings, DiagnosticCode.POSTERIOR_AT_BOUND)
    report_path, _ = write_report(tmp_path)
    assert "The population centre of a lies" in report_path.read_text()


def test_added_experiment_is_run_at_the_stored_points_and_no_run_is_repeated(tmp_path):
    calls = create_call_log()  # (a, b, x)

    def evaluate_model(parameters, conditions):
        calls.append((*parameters.values(), *conditions["x"]))
        return evaluate_line(parameters, conditions)

    keys = STUDY_KEYS | {"model": evaluate_model}
    run_calibration(tmp_path, **keys | {"data": keys["data"] | {"exclude": ["s"]}})
    stored_points = {(a, b) for a, b, _ in calls}
    assert run_calibration(tmp_path, **keys).trustworthy
    assert len(calls) == len(set(calls)) + 4  # the state check, and a repeat of each stored experiment
    assert stored_points <= {(a, b) for a, b, x in calls if x == 3}
