"""The reader for `python`: a user's function of the run directory."""

import traceback
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.errors import HpcuqError, suggest_name
from hpcuq.models.model import ExperimentInputs
from hpcuq.models.python.source import FunctionSource, find_function_source, load_function
from hpcuq.models.readers.protocol import OutputParseError, OutputReader, ParseCache, ReaderConfig, Series


class PythonReader(OutputReader):
    """The function returns a number, one number per row, a pair (times, values), or a dictionary of these by output."""

    def __init__(self, config: ReaderConfig) -> None:
        self.output_name = config.output_name
        self.function: FunctionSource | Callable[..., Any]
        reference = config.options["python"]
        if isinstance(reference, str):
            self.function = find_function_source(reference, config.study_directory, config.study_key)
            self.function.load()  # reports an import error before any run
        else:
            self.function = reference

    def read_series(self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache) -> Series:
        function = load_function(self.function)
        cache_key = (PythonReader, id(function))
        if cache_key not in cache:
            cache[cache_key] = _call_reader_function(function, run_directory)
        result = cache[cache_key]
        if isinstance(result, Mapping):
            if self.output_name not in result:
                hint = suggest_name(self.output_name, map(str, result))
                raise OutputParseError(f"the reader returned no {self.output_name!r}. {hint}")
            result = result[self.output_name]
        return _convert_to_series(result)

    def fingerprint_code(self) -> list[Any]:
        # The layout of these lists is part of the file format.
        if isinstance(self.function, FunctionSource):
            return [self.function.function_name, self.function.get_fingerprint_components()]
        from hpcuq.models.python.closures import fingerprint_function

        return [fingerprint_function(self.function)]


def _call_reader_function(function: Callable[..., Any], run_directory: Path) -> Any:
    try:
        return function(run_directory)
    except HpcuqError:
        raise
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        user_frame = frames[min(1, len(frames) - 1)]  # frame 0 is this function
        location = f"{Path(user_frame.filename).name}, line {user_frame.lineno}"
        message = str(error).replace(f"{run_directory}/", "")
        raise OutputParseError(f"{location} raised {type(error).__name__}: {message}") from None


def _convert_to_series(result: Any) -> Series:
    try:
        if isinstance(result, tuple) and len(result) == 2 and np.ndim(result[0]) == 1:
            times, values = np.array(result, float)
            return Series(values, times)
        values = np.array(result, float)
        return Series(values.reshape(max(values.shape)) if values.ndim else values)
    except TypeError, ValueError:
        raise OutputParseError("the reader must return a number, one per row, or a pair (times, values)") from None
