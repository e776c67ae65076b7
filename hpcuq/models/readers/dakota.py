"""The reader for the results file of a Dakota driver, in the standard format."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpcuq.models.model import ExperimentInputs
from hpcuq.models.readers.parsing import NUMBER_PATTERN, parse_number, read_output_file
from hpcuq.models.readers.protocol import OutputParseError, OutputReader, ParseCache, ReaderConfig, Series

RESULTS_FILE_NAME = "results.out"
FAILURE_PATTERN = re.compile(rb"\s*fail", re.IGNORECASE)


class DakotaReader(OutputReader):
    """Reads the functions `responses`, which are among the `functions` that the parameters file requested."""

    def __init__(self, config: ReaderConfig) -> None:
        self.options = config.options

    def read_series(self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache) -> Series:
        if DakotaReader not in cache:
            content = read_output_file(run_directory / RESULTS_FILE_NAME)[:]
            cache[DakotaReader] = _parse_results(content, self.options["functions"])
        values = np.array([cache[DakotaReader][name] for name in self.options["responses"]])
        return Series(values.reshape(()) if values.size == 1 else values)


def has_reported_failure(run_directory: Path) -> bool:
    """Whether the results file starts with `fail`, in any case."""
    path = run_directory / RESULTS_FILE_NAME
    return path.is_file() and bool(FAILURE_PATTERN.match(read_output_file(path)))


def _parse_results(content: bytes, function_names: Sequence[str]) -> dict[str, float]:
    """Values are matched to functions by their labels if those are exactly `function_names`, and else by position."""
    values: list[float] = []
    labels: list[str] = []
    for word in re.split(rb"(?<!\S)\[", content)[0].split():  # gradients and Hessians follow in brackets
        if NUMBER_PATTERN.fullmatch(word):
            values.append(parse_number(word))
        else:
            labels.append(word.decode(errors="replace"))
            if len(labels) > len(values):
                raise OutputParseError(f"{RESULTS_FILE_NAME} has {labels[-1][:40]!r} where a number is expected")
    if len(values) != len(function_names):
        raise OutputParseError(
            f"{RESULTS_FILE_NAME} has {len(values)} values, but {len(function_names)} functions were requested"
        )
    return dict(zip(labels if sorted(labels) == sorted(function_names) else function_names, values))
