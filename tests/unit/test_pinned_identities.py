"""Run ids, fingerprints and digests keep the values that release 0.1.0 computed.

If one of these tests fails, the change would orphan users' stored runs, surrogates or chains. Do not update a literal.
"""

import numpy as np
import pytest

import hpcuq
from hpcuq.io.digest import compute_digest
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.mpi import Executor
from hpcuq.surrogate.serialization import compute_surrogate_digest
from hpcuq.workflow.session import open_session
from tests.support.archives import extract_archive
from tests.support.pinned_studies import MODEL_KEYS, write_pinned_study

# Of the point (1.25, 0.3) on the experiments A and B.
RUN_IDS = {
    "python": ["c3e82da4a856bb48", "c1e1fb0fa5a5705c"],
    "versioned": ["c0e9e47d2b25c502", "87c3965cc0a9b89e"],
    "offline": ["7217f66ee56d1887", "de9e2780ba5dfb69"],
    "external": ["9fbe864e317e8c48", "109d21e7d3d0acff"],
}
# The fingerprint, the part of it that all experiments share, and the digest of the readers.
MODEL_DIGESTS = {
    "python": ("88aaa68fb8a4936d1d86", "c237156c300b7477bf7e", ""),
    "versioned": ("83f2bf2cdd7a0190c76d", "837c42ce8ea22a45f3af", ""),
    "offline": ("df314827aa8b61760785", "cf1cbb66a638b4860a51", ""),
    "external": ("6003f67b89b6614a0e5d", "8257bddb94c411cc5573", "942d2d8bba7b7c7300ed"),
}
FINGERPRINT_COMPONENTS = {
    "python": {
        "file tables": "4149463dbdf8696fe6c1",
        "function name": "predict",
        "source file": "12683f281fb43ed2364c",
        "module pinned_helper": "fbeb82c034590c6bce50",
    },
    "versioned": {"version": "1.2", "function name": "predict"},
    "offline": {},
    "external": {
        "template A.inp": "13b6e11e5c4565c75f3c",
        "template control.inp": "76fad726c27ec699fdce",
        "file mesh.dat": "d22e4eedac11ff27934c",
        "file tables/steam.dat": "82dc91607017df549882",
        "environment POWER": "{{ power }}",
        "stdin": "control.inp",
        "program solver.py": "89fa642f39f36d5f498f",
        "module pinned_helper": "57c2fd4d65c970528272",
        "command": "solver.py '{{ test }}.inp'; solver.py '--order={{ order }}'",
        "template B.inp": "91e9e3e15a5af6a6c5b8",
    },
}


@pytest.mark.parametrize("model_kind", MODEL_KEYS)
def test_run_ids_and_fingerprints_are_pinned(model_kind, tmp_path):
    study = hpcuq.load_study(write_pinned_study(tmp_path, model_kind))
    with open_session(study, Executor(), None) as session:
        identity = session.identity
        run_keys = session.catalog.compute_run_keys(np.array([[1.25, 0.3]]))
    assert identity.fingerprint_components == FINGERPRINT_COMPONENTS[model_kind]
    assert (identity.fingerprint, identity.shared_fingerprint, identity.readers_digest) == MODEL_DIGESTS[model_kind]
    assert [key.run_id for key in run_keys] == RUN_IDS[model_kind]


def test_output_labels_are_pinned(tmp_path):
    study = hpcuq.load_study(write_pinned_study(tmp_path, "external"))
    with open_session(study, Executor(), None) as session:
        inputs = session.experiment_inputs[0]
    assert inputs.output_labels == ["y@e4dfa6bc96ea", "peak@738f3f64df27"]
    assert inputs.imported_labels == ["y@imported-2016c509", "peak@imported-2016c509"]


def test_prior_noise_and_target_digests_are_pinned(tmp_path):
    study = hpcuq.load_study(write_pinned_study(tmp_path, "offline"))
    assert compute_digest(study.priors) == "1bd2893dfc9ea290a939"
    assert compute_digest(study.noise.terms) == "08e63aaf66c758877b3d"
    assert TargetDistribution(study).digest == "33e579673b70633e6468"


def test_surrogate_digest_is_pinned(tmp_path):
    surrogate = hpcuq.load_surrogate(extract_archive("format-1", tmp_path))
    assert compute_surrogate_digest(surrogate) == "9dccb8c0b9010ba9b279"
