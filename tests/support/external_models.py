"""Data and helpers for the tests of external models and output readers."""

from pathlib import Path

import numpy as np
from hypothesis import settings

from hpcuq.models.readers.protocol import ReaderConfig
from hpcuq.models.readers.registry import create_reader
from tests.support.studies import evaluate_study, make_study

PRINT_OUTPUT = "echo y = {{ a }}"
TWO_EXPERIMENTS = {"test": ["A", "B"], "x": [2, 3], "y": [1.0, 1.0]}
TRANSIENT = {"test": ["A"] * 3, "t": [0.5, 1.0, 2.5], "n": [3, 3, 3], "y": [1.0] * 3}
TABLE_TEXT = "Run of 2024-01-05\n4\n  time  T\n 0.0 1.0D+00\n 1.0 5.0\n\n  time  T\n 2.0 3.0\n 3.0-1.0E+00\n"
TABLE_READER = {"file": "result", "time_column": 1, "column": 2}
HYPOTHESIS_SETTINGS = settings(derandomize=True, deadline=None, database=None)


def get_failure_reason(model):
    outputs, cost = evaluate_study(make_study(model))
    assert np.isnan(outputs).all()
    return cost.failures[0]["reason"]


def read_output(text, reader, table=None, **data):
    """Apply a reader to a file with this content. Return the values, or the failure reason."""
    Path("source").write_bytes(text if isinstance(text, bytes) else text.encode())
    model = {"command": ["cp", "source", "result"], "copy": ["source"], "outputs": {"y": reader}, "retries": 0}
    outputs, cost = evaluate_study(make_study(model, table, **data))
    return cost.failures[0]["reason"] if cost.failed_count else outputs[0].tolist()


def read_series(content, **options):
    """Apply a reader to a file, without a run. With `content=None`, the file `result` already exists."""
    if content is not None:
        Path("result").write_bytes(content if isinstance(content, bytes) else content.encode())
    config = ReaderConfig(output_name="y", options={"file": "result"} | options, study_key="y", study_directory=Path())
    return create_reader(config).read_series(Path(), inputs=None, cache={})
