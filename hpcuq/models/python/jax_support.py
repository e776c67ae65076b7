"""Lets a model be compiled by `jax.jit`, which takes a subclass of `dict` for an opaque value. JAX is not imported."""

import sys
from typing import Any

import numpy as np

from hpcuq.io.tables.column_names import Columns

type _Structure = tuple[tuple[str, tuple[str, ...] | None], ...]  # each name, with the values of a text column

_is_registered = False


def register_columns_with_jax() -> bool:
    """Register `Columns` as a pytree if the model has imported JAX. Return whether this call did so."""
    global _is_registered
    if _is_registered or "jax" not in sys.modules:
        return False
    sys.modules["jax"].tree_util.register_pytree_node(Columns, _flatten_columns, _unflatten_columns)
    _is_registered = True
    return True


def _flatten_columns(columns: Columns) -> tuple[list[Any], _Structure]:
    """JAX cannot trace text, such as the experiment's name, so text columns are static."""
    structure = tuple((name, tuple(column) if _is_text(column) else None) for name, column in columns.items())
    return [column for column in columns.values() if not _is_text(column)], structure


def _unflatten_columns(structure: _Structure, numeric_columns: list[Any]) -> Columns:
    remaining_columns = iter(numeric_columns)
    return Columns({name: next(remaining_columns) if texts is None else np.array(texts) for name, texts in structure})


def _is_text(column: object) -> bool:
    return isinstance(column, np.ndarray) and column.dtype.kind in "OTU"
