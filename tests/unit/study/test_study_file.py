"""Syntax errors in a study file."""

import re

import pytest

from hpcuq.errors import InputError
from hpcuq.study.study import load_study


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        (r'file = "data\x.csv"', "single quotes"),
        ("refine = False", "lower case"),
        ("sd = 0,5", "like 0.5"),
        ("prior = uniform", "in quotes"),
        ("prior = “uniform”", "straight quotes"),
        ("seed = 2", "once"),
        ("outputs = [", "close every"),
    ],
)
def test_invalid_toml_error_quotes_the_line(tmp_path, line, hint):
    path = tmp_path / "study.toml"
    path.write_text(f"\ufeffseed = 1\r\n{line}\r\n")
    with pytest.raises(InputError, match=f"(?s)study.toml is not valid TOML.*{re.escape(line)}\n.*{hint}"):
        load_study(path)
