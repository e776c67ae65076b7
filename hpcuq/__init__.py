"""Inverse uncertainty quantification for expensive simulators.

The public names are imported on first use, so that a rank that only runs the model starts quickly.
"""

from importlib import import_module
from typing import Any

_MODULE_BY_NAME = {
    "Study": "hpcuq.study.study",
    "load_study": "hpcuq.study.study",
    "calibrate": "hpcuq.api",
    "Result": "hpcuq.api",
    "load_posterior": "hpcuq.api",
    "load_surrogate": "hpcuq.api",
    "read_columns": "hpcuq.io.tables.reading",
    "write_table": "hpcuq.io.tables.writing",
    "InputError": "hpcuq.errors",
    "UntrustworthyWarning": "hpcuq.errors",
}
__all__ = list(_MODULE_BY_NAME)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_BY_NAME:
        raise AttributeError(f"module 'hpcuq' has no attribute {name!r}")
    return getattr(import_module(_MODULE_BY_NAME[name]), name)


def __dir__() -> list[str]:
    return __all__
