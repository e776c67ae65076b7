"""Parsing of a study's TOML file, with hints for common syntax errors."""

import re
import tomllib
from pathlib import Path
from typing import Any

from hpcuq.errors import InputError
from hpcuq.io.tables.sheets import read_text
from hpcuq.study.settings import MAX_QUOTED_LINE_LENGTH

# The hint for an invalid line is that of the first pattern that matches it.
SYNTAX_HINTS = {
    r"[“”‘’\xa0]": "Use straight quotes and plain spaces, not a word processor's.",
    r'"[^"]*\\': "Put a path or a regular expression with backslashes in 'single quotes'.",
    r"=\s*(True|False)\b": "Write true and false in lower case.",
    r"=\s*-?(\d+,\d|\.\d|\d+\.(\D|$)|[\d.]+[dD])": "Write numbers like 0.5, 2.0 and 1e-3.",
    r"=\s*\[?\s*[A-Za-z]": "Put text in quotes.",
}
DEFAULT_SYNTAX_HINT = "Write `key = value`, each key and [section] once, and close every quote and bracket."


def read_study_keys(path: Path) -> dict[str, Any]:
    """Return the keys of a study file, without validating them."""
    if (path / "study.toml").is_file():
        raise InputError(f"{path} is a directory. Name the study file: {path / 'study.toml'}")
    text = re.sub("\r\n?", "\n", read_text(path))
    try:
        keys = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        line = _find_invalid_line(text, str(error))
        hint = _select_syntax_hint(line, str(error))
        raise InputError(f"{path} is not valid TOML: {error}\n    {line}\n{hint}") from None
    if not keys:
        raise InputError(f"{path} is empty. `hpcuq init python DIR` gives a study to start from.")
    return keys


def _find_invalid_line(text: str, parser_message: str) -> str:
    """Return the line that `parser_message` names, or the last line if it names none."""
    lines = text.rstrip().split("\n")
    match = re.search(r"at line (\d+)", parser_message)
    line_number = int(match[1]) if match else len(lines)
    return lines[line_number - 1].strip()[:MAX_QUOTED_LINE_LENGTH] if line_number <= len(lines) else ""


def _select_syntax_hint(line: str, parser_message: str) -> str:
    if "overwrite" in parser_message or "twice" in parser_message:
        return "Give each key and [section] once."
    return next((hint for pattern, hint in SYNTAX_HINTS.items() if re.search(pattern, line)), DEFAULT_SYNTAX_HINT)
