"""The template language: arithmetic, names, and the text between the tags."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hpcuq.errors import InputError
from hpcuq.models.build import build_model
from hpcuq.models.external.template_values import TEMPLATE_BUILTINS
from hpcuq.models.external.templates import render_template
from tests.support.external_models import HYPOTHESIS_SETTINGS
from tests.support.studies import STDOUT_READERS, UNIT_UNIFORM_PRIOR, make_study

VARIABLES = {"x": 2.0, "y": -0.75, "n": 3}
FUNCTIONS = {"sqrt": math.sqrt, "sin": math.sin, "abs": abs}


def build_deck_model(template, parameter_names=("x",), **conditions):
    Path("deck").write_bytes(template.encode())
    table = {"test": ["A"], "y": [1.0]} | {name: [value] for name, value in conditions.items()}
    model = {"command": ["true"], "templates": ["deck"], "outputs": STDOUT_READERS}
    return build_model(make_study(model, table, dict.fromkeys(parameter_names, UNIT_UNIFORM_PRIOR)))


def render_deck(template, parameters=None, **conditions):
    parameters = parameters or {"x": 2.0}
    return build_deck_model(template, parameters, **conditions).run_specifications[0].render_decks(parameters)["deck"]


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("{{ exp(-x**2) }}", str(np.exp(-4.0))),
        ("{{ 2**x**3 }} {{ (2**x)**3 }} {{ (-x)**2 }} {{ 2**-x }}", "256.0 64.0 4.0 0.25"),
        ("1 {{-x}}", "1 -2.0"),
        ("1 {{- x -}} 2", "12.02"),
        ("{{ (2 * x) | width(9) }}{{ x | width(9) ~ x | width(9) }}", "      4.0      2.0      2.0"),
        ("{{ 2 * (x | int) }} {{ 1 + [x, 5] | max }} {{ '-' * 3 }} {{ '12' | float }}", "4 6 --- 12.0"),
        ("a {# b\n{{ x }}\nc #} ${#list}\n", "a {# b\n2.0\nc #} ${#list}\n"),
        ("a\r\n{{ x }}\nb\rc\r\n", "a\r\n2.0\nb\rc\r\n"),
        ("a\n  {% for i in range(2) %}\r\n{{ i }}\r\n-\n{% endfor %}\nb\r\n", "a\n0\r\n-\n1\r\n-\nb\r\n"),
        ("a\r\n\n{%- if x -%}\n\nb\r\n{% endif %}{% raw %}{{-x}}\r\n{% endraw %}", "ab\r\n{{-x}}\r\n"),
    ],
)
def test_a_deck_has_the_intended_text(template, expected):
    assert render_deck(template) == expected


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("{{ 2 * x | width(10) }}", "Add parentheses"),
        ("{{ x / 3 | round(2) }}", "Add parentheses"),
        ("{{ 1 - x | abs }}", "Add parentheses"),
        ("{{ x | width(10) * 2 }}", "cannot multiply the text"),
        ("{{ 2 * pressure }}", "cannot multiply the text '12 bar'"),
        ("{{ pressure | float }}", "'12 bar' is not a number"),
        ("{{ pressure | int }}", "'12 bar' is not a number"),
        ("{{ (-x)**0.5 }}", "not a real number"),
        ("{{ '%f' % sqrt(-x) }}", "undefined at all"),
        ("\n1 {{- x }}", "line 2: `{{- ` could be a minus sign"),
    ],
)
def test_a_misleading_expression_is_refused_before_any_run(template, message):
    with pytest.raises(InputError, match=message):
        build_deck_model(template, pressure="12 bar")


def test_a_template_that_is_defined_in_part_of_the_prior_is_accepted():
    assert render_deck("{{ (x - 0.75)**0.5 }}", {"x": 1.0}) == "0.5"


@pytest.mark.parametrize("name", ["T:scale", "k-eff", "wall drag", "rod.gap", "k'", "h[1]", "2nd", "lambda", "self"])
def test_any_parameter_name_can_be_used(name):
    template = f"{name} {{{{ {name} }}}} {{{{ -{name}**2 }}}} {{{{ `{name}` }}}} {{{{ 'T:scale' }}}}"
    assert render_deck(template, {name: 3.0}) == f"{name} 3.0 -9.0 3.0 T:scale"


@pytest.mark.parametrize("name", ["a-b", "1008", "none"])
def test_a_parameter_name_that_is_also_an_expression_needs_backticks(name):
    parameters = {"a": 5.0, "b": 1.0, name: 3.0}
    assert render_deck(f"{{{{ `{name}` }}}} {{{{ a - b }}}}", parameters) == "3.0 4.0"
    with pytest.raises(InputError, match="both a parameter and an expression"):
        render_deck(f"{{{{ {name} }}}}", parameters)


@pytest.mark.parametrize(
    ("template", "is_new_model"),
    [
        ("{{ -x**2 }}", True),
        ("{{ 2**-x**3 }}", True),
        ("{{-x}}", True),
        ("{# {{ x }} #}", True),
        ("{{ -(x**2) }} {{ (-x)**2 }} {{ -x**3 }} {{ 2**(x**2) }} {{ 2**-x }} {% raw %}{#{% endraw %}\r\n\n", False),
    ],
)
def test_only_a_deck_that_release_0_1_rendered_differently_changes_the_fingerprint(template, is_new_model):
    components = build_deck_model(template).experiment_inputs[0].fingerprint_components
    assert ("template syntax" in components) == is_new_model


def extend_expressions(operands):
    operators = st.sampled_from(["+", " - ", "*", "/", "//", " % ", "**", " ** "])
    wrappers = st.sampled_from(["-{}", "+{}", "({})", "sqrt({})", "sin({})", "abs({})"])
    return st.tuples(operands, operators, operands).map("".join) | st.builds(str.format, wrappers, operands)


@settings(HYPOTHESIS_SETTINGS, max_examples=300)
@given(
    st.recursive(st.sampled_from(["x", "y", "n", "2", "0.5", "1e-3"]), extend_expressions, max_leaves=6).filter(
        lambda expression: expression.count("**") <= 2  # a higher tower of integers would exhaust the memory
    ),
    st.sampled_from(["", " "]),
)
def test_any_arithmetic_expression_has_pythons_value_or_is_refused(expression, padding):
    try:
        expected = eval(expression, FUNCTIONS | VARIABLES)
    except ArithmeticError, ValueError, TypeError:
        expected = None
    try:
        text = render_template(f"1 {{{{{padding}{expression}{padding}}}}}", TEMPLATE_BUILTINS | VARIABLES, "deck")
    except ArithmeticError as error:
        assert expected is None or "not a real number" in str(error) or not math.isfinite(expected)
    else:
        assert float(text.removeprefix("1 ")) == pytest.approx(expected, rel=1e-12)
