"""Matching of column names, ignoring letter case, whitespace, underscores and a unit."""

import re
import unicodedata
from collections.abc import Iterable
from typing import Any

# `T (K)`, `k [W/(m K)]`. A number in brackets, as in `T[3]`, is an index.
HEADER_UNIT_PATTERN = re.compile(r"([^(\[]*[^(\[\s_])[\s_]*(?:\((?![\d.,\s]*\)$)(.+)\)|\[(?![\d.,\s]*\]$)(.+)\])")


def split_unit(header: str) -> tuple[str, str]:
    """Return the name and the unit in `header`. The unit is empty if there is none."""
    match = HEADER_UNIT_PATTERN.fullmatch(header) if header.endswith((")", "]")) else None
    return (match[1], (match[2] or match[3]).strip()) if match else (header, "")


def normalize_bare_name(header: str) -> str:
    """Normalize a header without its unit, and without the % that Dakota and MATLAB write before the first."""
    return normalize_name(split_unit(header)[0].removeprefix("%"))


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_]+", "", unicodedata.normalize("NFC", name)).casefold()


def find_matching_names(name: str, candidates: Iterable[str]) -> list[str]:
    """Return `[name]` if it is a candidate, otherwise the candidates that equal it after normalization.

    Failing that, `T` matches `T (K)` and the reverse, but `T (K)` never matches `T (°C)`.
    """
    candidates = list(candidates)
    if name in candidates:
        return [name]
    normalized_name = normalize_name(name)
    bare_name = normalize_bare_name(name)
    return [candidate for candidate in candidates if normalize_name(candidate) == normalized_name] or [
        candidate
        for candidate in candidates
        if normalize_bare_name(candidate) == normalized_name or normalize_name(candidate) == bare_name
    ]


class Columns(dict[str, Any]):
    """A dictionary with normalized lookup: `conditions["flow_rate"]` finds the column `Flow Rate`."""

    def __missing__(self, name: str) -> Any:
        if isinstance(name, str):
            matching_names = find_matching_names(name, self)
            if len(matching_names) == 1:
                return self[matching_names[0]]
        raise KeyError(name)

    def get(self, name: str, default: Any = None) -> Any:
        """Use the normalized lookup too. `dict.get` bypasses `__missing__`, and would return `default`."""
        return self[name] if name in self else default  # noqa: SIM401

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or (isinstance(name, str) and len(find_matching_names(name, self)) == 1)
