"""A report of two variants that has every optional part, and names that need escaping."""

import base64
import csv
import re
import subprocess
import sys
from html.parser import HTMLParser

import numpy as np
import pytest

from hpcuq.io.tables.reading import read_table
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from tests.support.paths import REPOSITORY_ROOT
from tests.support.synthetic_results import make_paper_like_draws, write_synthetic_results

# These are also valid HTML, mathtext or spreadsheet formulas.
OUTPUT_NAME = "<b>$x_1"
EXPERIMENT_NAME = "=1+1"
PARAMETER_NAME = "$k^$"
VARIANT_NAME = "@<i>"

BLOCKED_MODULES = ["mpi4py", "Tasmanian", "numba", "cloudpickle", "hpcuq.models"]
RUN_SCRIPT_WITH_BLOCKED_MODULES = f"""
import runpy, sys
sys.modules |= dict.fromkeys({BLOCKED_MODULES})
runpy.run_path(sys.argv.pop(1), run_name="__main__")
"""


class ParsedPage(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text = ""
        self.tags = set()
        self.links = []
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for key, value in attributes if key in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def make_cross_validation_scores(*log_scores):
    return [
        {"experiment": experiment, "measurements": 2, "covered": 1, "named": False, "log_score": log_score}
        for experiment, log_score in zip((EXPERIMENT_NAME, "b"), log_scores)
    ]


def make_surrogate_summary(rule):
    return {
        "rule": rule,
        "precision": 2,
        "refine": True,
        "grid_points": 6,
        "points": 40,
        "check": {"passed": True, "bound": 0.05, "tolerance": 0.1, "points": 20, "failed": 0},
        "history": [
            {"purpose": "grid", "points": 6, "error": None},
            {"purpose": "posterior check", "points": 40, "error": 0.05},
        ],
        "validation": {OUTPUT_NAME: {"rms": 1.0, "max": 3.0}},
    }


def write_two_variants(directory):
    draws = dict(zip([PARAMETER_NAME, f"{PARAMETER_NAME}_spread", "noise_sd"], make_paper_like_draws(3).values()))
    failure = {
        "id": "1e5",
        "experiment": EXPERIMENT_NAME,
        "parameters": {PARAMETER_NAME: 1.0},
        "reason": "<script>",
        "log": None,
    }
    common_arguments = {
        "outputs": [OUTPUT_NAME, "$a_$b"],
        "experiments": [EXPERIMENT_NAME, "b"],
        "cost": {"runs": 80, "failed": 1, "core_hours": 2.5, "direct_core_hours": 6250.0, "failures": [failure]},
    }
    write_synthetic_results(
        directory,
        draws,
        experiment_parameters={PARAMETER_NAME: np.random.default_rng(0).normal([1, 2], 0.1, (200, 2))},
        surrogate=make_surrogate_summary("leja"),
        left_out=make_cross_validation_scores(-3.0, -5.0),
        **common_arguments,
    )
    write_synthetic_results(
        directory / VARIANT_NAME,
        draws,
        diagnostics=[Diagnostic(DiagnosticCode.CHAINS_NOT_CONVERGED, Severity.ERROR, "The chains have not converged.")],
        surrogate=make_surrogate_summary("rleja"),
        left_out=make_cross_validation_scores(-2.0, -2.0),
        **common_arguments,
    )


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    """The report, written by a process that cannot import `BLOCKED_MODULES` and treats warnings as errors."""
    directory = tmp_path_factory.mktemp("report")
    write_two_variants(directory)
    script_path = REPOSITORY_ROOT / "scripts" / "postprocess.py"
    command = [sys.executable, "-W", "error", "-c", RUN_SCRIPT_WITH_BLOCKED_MODULES, script_path, directory]
    process = subprocess.run(command, capture_output=True, text=True, timeout=200)
    assert (process.returncode, process.stderr) == (0, "")
    assert process.stdout.splitlines()[-1] == str(directory / "report.html")
    return directory


def test_page_is_self_contained(report_directory):
    page = ParsedPage(report_directory / "report.html")
    assert all(link.startswith(("#", "data:image/png;base64,")) for link in page.links)
    embedded_images = {base64.b64decode(link.split(",")[1]) for link in page.links if not link.startswith("#")}
    png_paths = list(report_directory.glob("figures/*.png"))
    assert embedded_images == {path.read_bytes() for path in png_paths}
    assert all(path.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for path in png_paths)


def test_page_opens_with_the_verdict_and_states_the_cost(report_directory):
    page = ParsedPage(report_directory / "report.html")
    expected_order = [
        "Report written on 20",
        "passed its checks",
        "Numerically accurate: yes",
        "Fits the data: yes",
        f"not trustworthy: {VARIANT_NAME}",
        "What did the data teach?",
        "What next?",
        "Table 1. The assumptions",
        "Table 2. Statistics of the draws",
    ]
    assert sorted(expected_order, key=page.text.index) == expected_order
    assert "with hpcuq propagate," in page.text
    assert "kbd" in page.tags
    assert re.search(r"80 model runs took 2.5 core-hours.*6,250 core-hours", page.text)


def test_user_supplied_names_are_escaped_in_html_and_csv(report_directory):
    page = ParsedPage(report_directory / "report.html")
    assert not page.tags & {"b", "i", "script"}
    assert all(name in page.text for name in (OUTPUT_NAME, EXPERIMENT_NAME, "<script>"))
    for path in report_directory.glob("tables/*.csv"):
        cells = [cell for row in csv.reader(path.read_text().splitlines()) for cell in row]
        assert not any(cell.startswith(("=", "@", "+")) for cell in cells), path
    assert read_table(report_directory / "tables/predictions.csv")["experiment"][0] == EXPERIMENT_NAME


def test_error_models_and_variants_are_tabulated(report_directory):
    tables = report_directory / "tables"
    assert read_table(tables / "summary.csv")["role"].tolist() == ["parameter", "spread", "noise"]
    assert read_table(tables / "experiment_parameters.csv")["50 %"] == pytest.approx([1, 2], abs=0.03)
    scores = read_table(tables / "variant_scores.csv")
    expected_scores = {"coverage in %": 50, "log score": -4, "against the best": 4, "standard error": 2}
    assert {column: scores[column][1] for column in expected_scores} == expected_scores
    assert read_table(tables / "variant_samplers.csv")["ESS per second"].tolist() == [4000, 4000]
    assert read_table(tables / "variant_grids.csv")["validation error"].tolist() == [0.5, 0.5]
