"""The registry of output readers."""

from pathlib import Path

import numpy as np

from hpcuq.models.readers.protocol import OutputReader, ReaderConfig, Series
from hpcuq.models.readers.registry import READERS, create_reader


class ConstantReader(OutputReader):
    def __init__(self, config):
        self.value = config.options["constant"]

    def read_series(self, run_directory, inputs, cache):
        return Series(np.array(self.value))


def test_a_registered_reader_is_selected_by_its_key(monkeypatch):
    monkeypatch.setitem(READERS, "constant", ConstantReader)
    config = ReaderConfig(
        output_name="y",
        options={"constant": 3.0},
        study_key="[model.outputs] y",
        study_directory=Path(),
    )
    reader = create_reader(config)
    assert reader.read_series(Path(), inputs=None, cache={}).values == 3.0
    assert reader.fingerprint_code() is None
