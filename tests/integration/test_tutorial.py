import os
import subprocess

import nbformat
import pytest
from nbclient import NotebookClient

from hpcuq.io.tables.reading import read_table
from tests.support.manual import read_code_blocks
from tests.support.paths import BIN_DIRECTORY


@pytest.mark.slow
@pytest.mark.timeout(900)
def test_tutorial_runs_and_prints_the_quoted_output(tmp_path):
    environment = os.environ | {"PATH": f"{BIN_DIRECTORY}{os.pathsep}{os.environ['PATH']}"}
    command = ["sh", "-ec", "".join(read_code_blocks("docs/tutorial.md", "sh"))]
    process = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=850)
    assert process.returncode == 0, process.stdout + process.stderr
    for line in "".join(read_code_blocks("docs/tutorial.md", "text")).splitlines():
        assert line in process.stdout

    results = tmp_path / "tutorial/study.results"
    samplers = read_table(results / "tables/variant_samplers.csv")
    assert samplers["variant"][samplers["trustworthy"] == "no"].tolist() == ["clenshaw-curtis-4", "leja-4"]
    assert set(read_table(results / "tables/variant_grids.csv")["grid points"]) >= {126, 301}
    expected_figures = {"grid", "variant_grids", "screening", "sobol", "refinement", "variants", "propagation-uprate"}
    assert expected_figures < {path.stem for path in results.glob("figures/*.pdf")}
    assert (results / "report.html").stat().st_size < 5e6

    cells = [nbformat.v4.new_code_cell(code) for code in read_code_blocks("docs/tutorial.md", "python")]
    client = NotebookClient(nbformat.v4.new_notebook(cells=cells), timeout=120)
    table_cell, figure_cell = client.execute(cwd=str(results.parent)).cells
    assert "<td>P1008</td>" in table_cell.outputs[-1].data["text/html"]
    assert "image/png" in figure_cell.outputs[-1].data
