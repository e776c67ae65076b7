from hpcuq.cli.init import EXAMPLES_DIRECTORY


def test_init_lists_the_examples_and_suggests_the_closest_name(run_cli):
    listed_names = [line.split()[0] for line in run_cli("init").stdout.splitlines()]
    assert listed_names == sorted(path.parent.name for path in EXAMPLES_DIRECTORY.glob("*/study.toml"))
    assert "bfbt" in listed_names
    assert "Did you mean 'bfbt'" in run_cli("init", "bfbd", "destination", status=2).stderr


def test_init_never_overwrites(run_cli, tmp_path):
    (tmp_path / "model.py").write_text("original")
    assert "model.py already exists" in run_cli("init", "python", ".", status=2).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["model.py"]
    assert (tmp_path / "model.py").read_text() == "original"
    assert "Cannot write in" in run_cli("init", "python", "model.py/subdirectory", status=2).stderr
