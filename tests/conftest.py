"""Fixtures for every test, and the rule that no test may skip in CI."""

import os
import subprocess
import sys
from contextlib import chdir

import pytest

from hpcuq.cli.main import main
from hpcuq.runtime.logging import disable_console_logging
from tests.support.paths import BIN_DIRECTORY, SHARED_DIRECTORY


@pytest.fixture(scope="session")
def shared_directory():
    """Published reference problems and TRACE files, which are not part of the repository."""
    if not SHARED_DIRECTORY.is_dir():
        pytest.skip(f"{SHARED_DIRECTORY} does not exist")
    return SHARED_DIRECTORY


@pytest.fixture
def run_cli(tmp_path):
    """Run `hpcuq ARGV` in `tmp_path`, under `mpirun` if `ranks` is given. Assert its exit status, unless None."""

    def run_command(*argv, ranks=None, status=0, timeout=200, env=None):
        launcher = [str(BIN_DIRECTORY / "mpirun"), "-n", str(ranks)] if ranks else []
        command = [*launcher, sys.executable, "-m", "hpcuq", *map(str, argv)]
        process = subprocess.run(
            command, cwd=tmp_path, capture_output=True, text=True, timeout=timeout, env=os.environ | (env or {})
        )
        assert status is None or process.returncode == status, process.stdout + process.stderr
        return process

    return run_command


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_if_skipped_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_if_skipped_in_ci((yield))


def fail_if_skipped_in_ci(report):
    """CI installs every optional program, so a skip there means that a test has silently stopped running."""
    is_expected_failure = hasattr(report, "wasxfail")
    if os.environ.get("CI") == "true" and report.skipped and not is_expected_failure:
        _, _, reason = report.longrepr
        report.outcome = "failed"
        report.longrepr = f"Tests must not skip when CI=true. {reason}"
    return report


@pytest.fixture
def run_hpcuq(tmp_path, capsys, monkeypatch):
    """Run the command line within this process, so that the kernels load only once, and return its output."""

    def run_command(command_line, status=0):
        with pytest.raises(SystemExit) as exit_info:
            main(command_line.split())
        output = "".join(capsys.readouterr())
        assert exit_info.value.code == status, output
        return output

    monkeypatch.setattr("hpcuq.cli.main.install_signal_handlers", lambda: None)
    with chdir(tmp_path):
        yield run_command
    disable_console_logging()
