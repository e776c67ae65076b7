"""Rendering values into decks."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpcuq.errors import InputError
from hpcuq.models.external.template_values import format_fixed_width, format_value
from hpcuq.models.external.templates import render_template
from hpcuq.models.readers.parsing import parse_number
from tests.support.external_models import HYPOTHESIS_SETTINGS, TRANSIENT
from tests.support.studies import STDOUT_READERS, evaluate_study, make_study, write_script_model


def render_deck(template, table=None, value=1 / 3, **keys):
    shutil.rmtree("out", ignore_errors=True)
    Path("deck").write_bytes(template if isinstance(template, bytes) else template.encode())
    evaluate_study(
        make_study({"command": ["echo", "y = 1"], "templates": ["deck"], "outputs": STDOUT_READERS} | keys, table),
        [value],
    )
    return next(Path("out/run-folders").glob("*/deck")).read_bytes()


def test_floats_keep_every_digit_and_integers_stay_integers():
    text = render_deck(
        "{{ a }} {{ n }} {{ n * 2 }} {{ t[1] }} {{ t | max }} {{ t.sum() }} {{ sqrt(4) }} {{ 1e-5 }}", TRANSIENT
    )
    assert text == b"0.3333333333333333 3 6 1.0 2.5 4.0 2.0 1.0e-05"
    assert (
        render_deck("{% for row in rows %}\n{{ row.t }},{{ row.n }}\n{% endfor %}\n", TRANSIENT)
        == b"0.5,3\n1.0,3\n2.5,3\n"
    )
    assert render_template("{{ v }} {{ i }}", {"v": np.float64(0.1), "i": np.int64(7)}, "deck") == "0.1 7"


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("\n{{ t }}", "deck, line 2: cannot print a whole array"),
        ("{{ t * 2 }}", "whole array"),
        ("{{ 'at ' ~ t }}", "whole array"),
        ("{{ t | list }}", "whole list"),
        ("{{ tests }}", "Did you mean 'test'"),
        ("\n\n{{ a", "deck, line 3"),
        ("{{ a | widht(3) }}", "widht"),
        ("{{ a | width(6) }}", "does not fit in 6 columns"),
        ("{{ 123456 | width(5) }}", "does not fit in 5 columns"),
        ("{{ a }} " * 5, "would be 9. columns wide"),
    ],
)
def test_an_invalid_template_is_rejected_before_any_run(template, message):
    with pytest.raises(InputError, match=message):
        render_deck(template, TRANSIENT, max_columns=80)
    assert not Path("out").exists()


def test_five_fixed_width_fields_fit_in_80_columns():
    assert render_deck(" {{ a | width(15) }}" * 5, max_columns=80) == b" 0.3333333333333" * 5


def test_an_arithmetic_error_in_a_template_fails_only_that_run():
    outputs, cost = evaluate_study(make_study(write_script_model("echo y = {{ 1 / a }}")), [0, 0.5])
    assert outputs[1] == 2 and "sim.sh, line 2: division by zero" in cost.failures[0]["reason"]


@HYPOTHESIS_SETTINGS
@given(st.floats(allow_nan=False, min_value=-1e300, max_value=1e300), st.integers(13, 30))
def test_a_float_round_trips_through_a_deck(value, columns):
    assert parse_number(format_value(value).encode()) == value
    field = format_fixed_width(value, columns)
    assert len(field) == columns and "." in field and math.isclose(float(field), value, rel_tol=5.1e-6)


@pytest.mark.parametrize(
    "name", ["trace_simexp/febaTrans216.inp", "pvisor/test_input.inp", "nrc_pipe_force/VAL_001.inp"]
)
def test_a_real_deck_is_unchanged_except_for_the_values(shared_directory, name):
    original = (shared_directory / "trace-files" / name).read_bytes() + b"* 20 \xb0C"
    assert original.count(b" 1.0") > 2
    result = render_deck(original.replace(b" 1.0", b" {{ a }}", 2), value=0.5, max_columns=80)
    assert result == original.replace(b" 1.0", b" 0.5", 2)
