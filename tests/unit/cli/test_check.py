"""`hpcuq check` on a copy of the bundled Python example."""

import re

import pytest

from hpcuq.io.tables.reading import read_table


@pytest.fixture
def study_path(run_cli, tmp_path):
    run_cli("init", "python", "my study")
    return tmp_path / "my study" / "study.toml"


def replace_in_file(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def extract_output_table(stdout):
    return stdout[stdout.index("\nexperiment") : stdout.index("\ncommand")]


def test_check_prints_the_nominal_outputs_and_the_cost_estimates(run_cli, study_path):
    replace_in_file(study_path, "nominal = 80.0", "")
    stdout = run_cli("check", study_path).stdout
    assert re.search(r"start +80 +prior median\ntime_constant +20 +nominal", stdout)
    assert re.search(r"indoors +10 +temperature +56.785 +64.1 +-14.6", stdout)  # 21 + 59 exp(-1/2)
    assert re.search(r"screen +5 +10 +\d", stdout)
    assert re.search(r"propagate +59 +118 ", stdout)
    assert re.search(r"fingerprint, \w+, covers: .*source file", stdout)


def test_check_runs_the_nominal_point_every_time(run_cli, study_path, tmp_path):
    replace_in_file(study_path.with_name("model.py"), "    room =", '    open("calls", "a").write("x")\n    room =')
    run_cli("check", study_path)
    run_cli("check", study_path)
    assert [path.read_text() for path in tmp_path.rglob("calls")] == [
        "xxxxx"
    ]  # two experiments twice, and the state check


def test_check_names_a_failed_experiment(run_cli, study_path):
    replace_in_file(study_path.with_name("model.py"), "room + excess", "np.where(room < 10, np.nan, room + excess)")
    process = run_cli("check", study_path, status=1)
    assert "failed on 1 of 2 experiments" in process.stderr
    assert "outdoors, run " in process.stderr
    assert "Traceback" not in process.stderr
    assert "56.785" in process.stdout


def test_check_does_not_run_an_offline_model(run_cli, study_path):
    replace_in_file(study_path, "[model]", "[model]\noffline = true")
    stdout = run_cli("check", study_path).stdout
    assert "offline" in stdout
    assert re.search(r"screen +5 +10 +unknown", stdout)


@pytest.mark.slow
def test_csv_exported_from_a_spreadsheet_gives_the_same_outputs(run_cli, study_path):
    expected = extract_output_table(run_cli("check", study_path).stdout)
    data_path = study_path.with_name("data.csv")
    rows = data_path.read_text().replace(",", ";").replace(".", ",").splitlines()[1:]
    data_path.write_text("\r\n".join(["\ufeffCooling;;;", ";;;", '"Trial";Minutes; Room ;Temperature', *rows]))
    assert extract_output_table(run_cli("check", study_path).stdout) == expected


def test_invalid_study_exits_2_before_any_run(run_cli, study_path):
    replace_in_file(study_path, "nominal = 20.0", "nominal = 200.0")
    stderr = run_cli("check", study_path, status=2).stderr
    assert "study.toml: parameters.time_constant: nominal = 200.0 lies outside" in stderr
    assert "Traceback" not in stderr
    assert not study_path.with_suffix(".results").exists()


def test_cost_estimate_without_a_surrogate_counts_every_step(run_cli, study_path):
    study_path.write_text(study_path.read_text() + '[surrogate]\nkind = "none"\n[sampler]\nchains = 4\nsteps = 500\n')
    stdout = run_cli("check", study_path).stdout
    assert re.search(r"sample +2000 +4000 ", stdout)
    assert "collocate" not in stdout


def test_check_prints_a_screenful_for_a_large_study_and_writes_the_rest(run_cli, tmp_path):
    outputs = [f"y{index}" for index in range(20)]
    rows = [f"test{row // 50},{row % 50}," + ",".join(20 * ["9" if row == 70 else "1"]) for row in range(300)]
    (tmp_path / "data.csv").write_text("\n".join([",".join(["test", "time", *outputs]), *rows]))
    (tmp_path / "model.py").write_text(f"def model(_, conditions):\n    return dict.fromkeys({outputs}, 1.0)")
    parameters = [f"parameters.multiplier_{index} = {{ prior = 'normal', mean = 0, sd = 1 }}" for index in range(36)]
    sections = [
        f"data = {{ file = 'data.csv', outputs = {outputs}, experiment = 'test', time = 'time' }}",
        "noise.sd = 2",
        "model.python = 'model.py:model'",
    ]
    (tmp_path / "study.toml").write_text("\n".join(parameters + sections))
    stdout = run_cli("check", "study.toml").stdout
    assert len(stdout.splitlines()) <= 50
    assert re.search(r"y0 +0.231 +-4 +test1 +71 +1.0000 +9", stdout)  # 4 / sqrt(300)
    table = read_table(tmp_path / "study.results/tables/nominal_outputs.csv")
    assert (len(table["model"]), table["difference/sd"].sum()) == (6000, -80)
    assert "multiplier_35 = 0" in read_table(tmp_path / "study.results/tables/study_overview.csv")["entry"]
