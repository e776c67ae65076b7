"""The programs in `scripts/`. The tests of the HTML report run `postprocess.py`."""

import subprocess
import sys

import numpy as np
import pytest

from hpcuq.cli.init import EXAMPLES_DIRECTORY
from hpcuq.io.tables.reading import read_table
from tests.support.paths import REPOSITORY_ROOT
from tests.support.synthetic_results import make_paper_like_draws, write_synthetic_results

BFBT_DIRECTORY = EXAMPLES_DIRECTORY / "bfbt"
BFBT_HEADER = "Test Pressure Flow Subcooling Power VoidF1 VoidF2 VoidF3 VoidF4"


def run_script(name, *argv, status=0):
    command = [sys.executable, REPOSITORY_ROOT / "scripts" / name, *argv]
    process = subprocess.run(command, capture_output=True, text=True, timeout=100)
    assert process.returncode == status, process.stderr
    return process


@pytest.fixture
def results_directory(tmp_path):
    return write_synthetic_results(tmp_path, make_paper_like_draws(2), rows_per_experiment=20)


def test_probability_matches_the_normal_tail(results_directory):
    stdout = run_script("probability.py", results_directory, "P2", "1.04").stdout
    assert float(stdout.split()[4]) == pytest.approx(0.159, abs=0.03)


def test_worst_residuals_lists_ten_in_descending_order(results_directory):
    lines = run_script("worst_residuals.py", results_directory).stdout.splitlines()
    magnitudes = [abs(float(line.split()[0])) for line in lines]
    assert len(magnitudes) == 10
    assert magnitudes == sorted(magnitudes, reverse=True)


def test_plot_pair_writes_a_figure(results_directory):
    figure_path = results_directory / "pair.png"
    run_script("plot_pair.py", results_directory, "P1", "P2", figure_path)
    assert figure_path.stat().st_size > 10_000


def test_bundled_bfbt_table_is_the_corrected_published_table(tmp_path):
    output_path = tmp_path / "selected.csv"
    assert "8 of 8" in run_script("select_bfbt_tests.py", BFBT_DIRECTORY / "uncorrected.csv", output_path).stdout
    bundled = read_table(BFBT_DIRECTORY / "bfbt.csv")
    np.testing.assert_equal(read_table(output_path), bundled)
    assert [bundled[f"VoidF{number}"][3] for number in (1, 2, 3, 4)] == [25.4833, 60.6198, 73.3996, 80.7]
    assert bundled["VoidF1"][1] == 17.4


@pytest.mark.parametrize(("delimiter", "decimal_mark"), [(" ", "."), ("\t", "."), (";", ",")])
def test_bfbt_selection_names_the_criterion_that_removed_each_test(tmp_path, delimiter, decimal_mark):
    rows = [
        "A 7.2 55 50 4 5 40 60 65",
        "B 7.2 55 50 5 -1 40 60 65",
        "C 7.2 55 50 6 5 40 66 65",
        "D 7.2 55 50 4 6 41 61 66",
        "E 3.9 55 50 4 5 40 60 65",
        "F 7.2 55 50 3.1 0.5 40 60 65",
    ]
    input_path = tmp_path / "all.txt"
    input_path.write_text("\n".join([BFBT_HEADER, *rows]).replace(" ", delimiter).replace(".", decimal_mark))
    stdout = run_script("select_bfbt_tests.py", input_path, tmp_path / "selected.csv").stdout
    for criterion_number, test_name in enumerate("BCDEF", start=1):
        assert f"{test_name}: removed for criterion {criterion_number}" in stdout
    assert read_table(tmp_path / "selected.csv")["test"].tolist() == ["A"]
    run_script("select_bfbt_tests.py", input_path, input_path, status=2)
    assert input_path.read_text().startswith("Test")


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("", "all.txt"),
        (BFBT_HEADER.replace("Flow", "Rate"), "'flow'"),
        (f"{BFBT_HEADER}\nA 7.2 55", "line 2"),
        (f"{BFBT_HEADER}\nA high 55 50 4 5 40 60 65", "'high'"),
    ],
)
def test_bfbt_selection_rejects_a_malformed_table(tmp_path, text, expected_message):
    (tmp_path / "all.txt").write_text(text)
    process = run_script("select_bfbt_tests.py", tmp_path / "all.txt", tmp_path / "selected.csv", status=2)
    assert expected_message in process.stderr
    assert not (tmp_path / "selected.csv").exists()
