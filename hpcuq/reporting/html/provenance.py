"""The section on provenance: the command, study, data, model and versions behind each results file."""

import json

from hpcuq.records.provenance import Provenance
from hpcuq.reporting.html import settings
from hpcuq.reporting.html.page import ReportPage


def add_provenance_section(page: ReportPage, provenances: dict[str, Provenance]) -> None:
    """Add the provenance of each file. `provenances` is keyed by file name."""
    page.start_section("Provenance")
    for file_name, provenance in provenances.items():
        origin = f"Command: {_format_value(provenance['command'])}" if "command" in provenance else "From Python."
        versions = ", ".join(f"{name} {version}" for name, version in provenance.get("versions", {}).items())
        page.add_list([origin, f"Versions: {versions}."] if versions else [origin], file_name)
        for key, value in provenance.items():
            if key in ("command", "versions"):
                continue
            text = _format_tree(value)
            if len(text) > settings.MAX_LISTING_LENGTH:
                text = f"{text[: settings.MAX_LISTING_LENGTH]}\n… the rest is in {file_name}"
            page.add_listing(key, text)


def _format_tree(tree: object, depth: int = 0) -> str:
    """Format nested dictionaries with one key per line, indented by depth."""
    if not isinstance(tree, dict):
        return _format_value(tree)
    indent = "  " * depth
    lines = []
    for key, value in tree.items():
        if value and isinstance(value, dict):
            lines.append(f"{indent}{key}:\n{_format_tree(value, depth + 1)}")
        else:
            lines.append(f"{indent}{key}: {_format_value(value)}")
    return "\n".join(lines)


def _format_value(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
