"""The reader for `regex`: numbers that a regular expression captures in a text file."""

from pathlib import Path

import numpy as np

from hpcuq.models.model import ExperimentInputs
from hpcuq.models.readers.parsing import compile_pattern, parse_number, read_output_file
from hpcuq.models.readers.protocol import OutputParseError, OutputReader, ParseCache, ReaderConfig, Series


class RegexReader(OutputReader):
    """One group captures a value; two groups capture a time and a value."""

    def __init__(self, config: ReaderConfig) -> None:
        self.options = config.options

    def read_series(self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache) -> Series:
        path = run_directory / self.options["file"]
        pattern = compile_pattern(self.options["regex"])
        matches = pattern.findall(read_output_file(path))
        if not matches:
            raise OutputParseError(f"nothing in {path.name} matches '{self.options['regex']}'")

        has_times = pattern.groups == 2
        expects_one_value = inputs.row_count == 1 and not has_times and "reduce" not in self.options
        selection = self.options.get("match", "last" if expects_one_value else "all")
        if selection != "all":
            selected_match = matches[0] if selection == "first" else matches[-1]
            return Series(np.array(parse_number(selected_match[1] if has_times else selected_match)))
        if not has_times:
            return Series(np.array([parse_number(value) for value in matches]))
        return Series(
            values=np.array([parse_number(value) for _, value in matches]),
            times=np.array([parse_number(time) for time, _ in matches]),
        )
