"""The interface of an output reader.

A reader extracts a raw series from the files of a run. Scaling, reduction and interpolation are common to all readers,
and are applied afterwards (`series.py`). To add a reader, subclass `OutputReader` in a new file and list it in
`registry.py`. Its study keys are declared with all others, in `study/model_schema.py`.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np

from hpcuq.models.model import ExperimentInputs

# The keys of `[model.outputs.NAME]` that have a value, with the experiment's conditions substituted.
type ReaderOptions = Mapping[str, Any]
# Lives for one run, so that its outputs can share a parsed file or a function call.
type ParseCache = dict[Hashable, Any]


class OutputParseError(Exception):
    """An output cannot be read from this run. The message becomes the run's failure reason."""


class Series(NamedTuple):
    """Raw `values` of shape (n,), or () for a value common to all rows, and their (n,) `times` if known."""

    values: np.ndarray
    times: np.ndarray | None = None


@dataclass(frozen=True, kw_only=True)
class ReaderConfig:
    """The argument of every reader's constructor."""

    output_name: str
    options: ReaderOptions
    study_key: str  # "[model.outputs] NAME", for error messages
    study_directory: Path


class OutputReader(Protocol):
    """Reads one output of one experiment.

    It is constructed before any run, where it raises `InputError` for invalid options, and is then pickled.
    """

    def read_series(self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache) -> Series:
        """Read the output from the files of one run, or raise `OutputParseError`."""

    def fingerprint_code(self) -> list[Any] | None:
        """Return JSON values that identify any user code that the reader calls. They are hashed with its options."""
        return None
