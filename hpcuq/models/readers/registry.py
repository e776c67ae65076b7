"""The available output readers."""

from collections.abc import Callable

from hpcuq.models.readers.dakota import DakotaReader
from hpcuq.models.readers.protocol import OutputReader, ReaderConfig
from hpcuq.models.readers.python import PythonReader
from hpcuq.models.readers.regex import RegexReader
from hpcuq.models.readers.structured import StructuredReader
from hpcuq.models.readers.table import TableReader
from hpcuq.models.readers.xtv import XtvReader

# By the key of `[model.outputs.NAME]` that selects the reader.
READERS: dict[str, Callable[[ReaderConfig], OutputReader]] = {
    "regex": RegexReader,
    "column": TableReader,
    "channel": XtvReader,
    "path": StructuredReader,
    "python": PythonReader,
    "responses": DakotaReader,  # no study key: `interface = "dakota"` sets it
}


def create_reader(config: ReaderConfig) -> OutputReader:
    """Construct the reader that the options select. The study schema ensures that they select exactly one."""
    (selecting_key,) = READERS.keys() & config.options.keys()
    return READERS[selecting_key](config)
