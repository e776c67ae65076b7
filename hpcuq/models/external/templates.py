"""Jinja2 templates for decks, commands and file names. All text but the substituted values is preserved byte for byte.

`location` arguments name the template in error messages: a file name or a study key. `literal_names` are the names
that are no identifiers, but can be written without backticks.
"""

import traceback
from collections.abc import Collection
from functools import cache
from typing import Any

import jinja2
import numpy as np

from hpcuq.errors import InputError
from hpcuq.models.external.template_syntax import ParsedTemplate, encode_alias, is_plain_name, parse_template
from hpcuq.models.external.template_values import TEMPLATE_BUILTINS, TEMPLATE_FILTERS, format_value

# Jinja2 cannot disable comments, so they start with a surrogate that no decoded file contains.
UNUSED_COMMENT_START = "\ud800"


@cache
def analyze_template(template: str, location: str, literal_names: frozenset[str] = frozenset()) -> ParsedTemplate:
    """Parse a template, or raise `InputError`."""
    try:
        return parse_template(_get_environment(), template, literal_names)
    except jinja2.TemplateSyntaxError as error:
        hint = "Put text that only looks like Jinja2 between {% raw %} and {% endraw %}."
        raise InputError(f"{location}, line {error.lineno}: {str(error.message).rstrip('.')}. {hint}") from None


def select_literal_names(names: Collection[str]) -> frozenset[str]:
    """Return the `names` that are neither identifiers nor, like `a-b` or `2`, expressions in the other names."""
    known_names = {*names, *TEMPLATE_BUILTINS}
    literal_names = set()
    for name in names:
        if is_plain_name(name) or not any(map(str.isalnum, name)):
            continue
        try:
            used_names = parse_template(_get_environment(), f"{{{{ {name} }}}}", ()).variable_names
        except jinja2.TemplateSyntaxError:
            literal_names.add(name)
        else:
            if not used_names <= known_names or name == "self":
                literal_names.add(name)
    return frozenset(literal_names)


def render_template(
    template: str, variables: dict[str, Any], location: str, literal_names: frozenset[str] = frozenset()
) -> str:
    """Substitute `variables` into a template.

    Raises:
        ArithmeticError: The template is undefined at these values, as after a division by zero. This fails one run.
        InputError: The template itself is invalid. This stops the job.
    """
    if "{" not in template:
        return template
    compiled_template = _compile_template(template, location, literal_names)
    try:
        with np.errstate(all="ignore"):
            return compiled_template.render({encode_alias(name): value for name, value in variables.items()})
    except (ArithmeticError, jinja2.TemplateError, TypeError, ValueError, LookupError, NameError) as error:
        frames = traceback.extract_tb(error.__traceback__)
        line_numbers = [frame.lineno for frame in frames if frame.filename == "<template>"]
        if line_numbers:
            location = f"{location}, line {line_numbers[-1]}"
        if isinstance(error, jinja2.TemplateNotFound):
            raise InputError(f"{location}: a template cannot include another. Insert the text of {error}.") from None
        error_type = ArithmeticError if isinstance(error, ArithmeticError) else InputError
        raise error_type(f"{location}: {str(error).rstrip('.')}.") from None


def check_line_widths(deck: str, template: str, max_columns: int, location: str) -> None:
    """Reject a rendered line wider than `max_columns`, unless it is verbatim in the template, like a long comment."""
    for line_number, line in enumerate(deck.splitlines(), start=1):
        line_width = len(line.rstrip())
        if line_width > max_columns and line not in template:
            raise InputError(
                f"{location}: line {line_number} of the deck would be {line_width} columns wide, and max_columns "
                f"is {max_columns}: {line.strip()!r}. Give its values a width, as in {{{{ x | width(12) }}}}."
            )


@cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        comment_start_string=UNUSED_COMMENT_START,
        undefined=jinja2.StrictUndefined,
        finalize=format_value,
        keep_trailing_newline=True,
        trim_blocks=True,
        lstrip_blocks=True,
        loader=jinja2.DictLoader({}),
        optimized=False,
    )
    environment.globals.clear()
    environment.filters.update(TEMPLATE_FILTERS)
    return environment


@cache
def _compile_template(template: str, location: str, literal_names: frozenset[str]) -> jinja2.Template:
    return _get_environment().from_string(analyze_template(template, location, literal_names).tree)
