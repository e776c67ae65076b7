"""The examples in the README and the manual's shorter pages, and the links between pages."""

import re
import subprocess
import sys
import tomllib

import pytest

import hpcuq
from tests.support.manual import read_code_blocks
from tests.support.paths import REPOSITORY_ROOT

README = REPOSITORY_ROOT / "README.md"


def test_minimal_study_runs_and_its_results_load(run_cli, tmp_path):
    model_source, script = read_code_blocks("README.md", "python")
    (tmp_path / "study.toml").write_text(read_code_blocks("README.md", "toml")[0])
    (tmp_path / "data.csv").write_text(read_code_blocks("README.md", "csv")[0])
    (tmp_path / "model.py").write_text(model_source)
    for line in read_code_blocks("README.md", "sh")[1].splitlines():
        _, *argv = line.split("#")[0].split()
        run_cli(*argv)
    assert (tmp_path / "study.results" / "report.html").exists()

    code = "\n".join([script, *read_code_blocks("docs/results.md", "python")])
    process = subprocess.run(
        [sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, timeout=120, check=True
    )
    trustworthy, rate = process.stdout.split()[:2]
    assert trustworthy == "True"
    assert float(rate) == pytest.approx(0.5, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("block", read_code_blocks("docs/errors.md", "toml"))
def test_documented_error_model_recovers_the_true_value(block):
    path = REPOSITORY_ROOT / "hpcuq" / "examples" / "python" / "study.toml"
    keys = tomllib.loads(path.read_text())
    for name, section in tomllib.loads(block).items():
        keys[name] |= section
    result = hpcuq.calibrate(hpcuq.Study(path, **keys))
    start = result.summary()["start"]
    assert result.trustworthy
    assert abs(start["mean"] - 85) < 4 * start["sd"]


@pytest.mark.parametrize("page", [README, *sorted(REPOSITORY_ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_page_is_listed_and_its_links_resolve(page):
    assert page == README or f"docs/{page.name}" in README.read_text("utf-8")
    for relative_path, anchor in re.findall(r"\]\(([\w./]+)#?([\w-]*)\)", page.read_text("utf-8")):
        target = page.parent / relative_path
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
