from hpcuq.runtime import random_streams


def test_stream_identifiers_keep_their_values():
    """Stored runs and checkpoints were generated from these streams."""
    assert {name: value for name, value in vars(random_streams).items() if name.endswith("_STREAM")} == {
        "WARMUP_STREAM": 1,
        "CHAIN_START_STREAM": 2,
        "CHAIN_STEP_STREAM": 3,
        "REFIT_STREAM": 4,
        "TRUNCATION_STREAM": 8,
        "INITIAL_DESIGN_STREAM": 11,
        "PILOT_SAMPLE_STREAM": 12,
        "ACQUISITION_STREAM": 13,
        "PREDICTION_STREAM": 14,
        "EVIDENCE_STREAM": 15,
        "SNAPSHOT_STREAM": 16,
    }
