"""A small valid study that each test edits."""

import copy

import pytest

from hpcuq.study.study import Study

TABLE = "test,t,load,sigma,y,z\n007,0,10,0.1,1.5,\n007,1,10,0.2,2.5,4\nB,0,20,0.3,3.5,5\n"
UNIFORM_PRIOR = {"prior": "uniform", "lower": 0, "upper": 5}
KEYS = {
    "parameters": {"a": UNIFORM_PRIOR, "b": {"fixed": 2}},
    "data": {"file": "data.csv", "outputs": ["y", "z"], "experiment": "test"},
    "noise": {"sd": "sigma"},
    "model": {"python": "model.py:f"},
}
DELETE = object()


@pytest.fixture(scope="module")
def build_study(tmp_path_factory):
    """Return a function that builds the study after `edits`, a mapping from dotted key paths to values or `DELETE`."""
    directory = tmp_path_factory.mktemp("study")

    def build_edited_study(edits=None, table=TABLE):
        (directory / "data.csv").write_text(table)
        keys = copy.deepcopy(KEYS)
        for key_path, value in (edits or {}).items():
            *section_names, key = key_path.split(".")
            section = keys
            for name in section_names:
                if not isinstance(section.get(name), dict):
                    section[name] = {}
                section = section[name]
            if value is DELETE:
                del section[key]
            else:
                section[key] = copy.deepcopy(value)
        return Study(directory / "study.toml", **keys)

    return build_edited_study
