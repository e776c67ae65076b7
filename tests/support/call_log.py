"""A record of a model's calls. A Python model runs in a worker process, so it cannot append to a list of the test."""

import json
import os
import tempfile
from pathlib import Path

_LOG_DIRECTORY = tempfile.TemporaryDirectory(prefix="hpcuq-call-logs-")  # deleted when the test process exits


def create_call_log():
    """Return an empty `CallLog`."""
    descriptor, path = tempfile.mkstemp(dir=_LOG_DIRECTORY.name)
    os.close(descriptor)
    return CallLog(path)


class CallLog:
    """A list of JSON values in a file, which all processes share. A sequence is read back as a tuple.

    Its only attribute is the path, so that appending does not change the fingerprint of a model that references it.
    """

    def __init__(self, path):
        self.path = str(path)

    def append(self, entry):
        with open(self.path, "a") as file:
            file.write(json.dumps(entry, default=lambda value: value.tolist()) + "\n")

    def clear(self):
        Path(self.path).write_text("")

    def read_entries(self):
        entries = map(json.loads, Path(self.path).read_text().splitlines())
        return [tuple(entry) if isinstance(entry, list) else entry for entry in entries]

    def __len__(self):
        return len(self.read_entries())

    def __iter__(self):
        return iter(self.read_entries())

    def __getitem__(self, index):
        return self.read_entries()[index]
