"""Reading a released file and writing it again keeps every dataset and attribute, under its released name."""

import json
import re

import h5py
import numpy as np
import pytest

from hpcuq.errors import HpcuqError, InputError
from hpcuq.io.hdf5.design import read_design, write_design
from hpcuq.io.hdf5.files import FORMAT_VERSION
from hpcuq.io.hdf5.posterior import read_posterior, write_posterior
from hpcuq.io.hdf5.propagation import read_propagation, write_propagation
from hpcuq.io.hdf5.runs import read_runs, write_runs
from hpcuq.io.hdf5.sensitivity import read_screening, read_sobol, write_sensitivity
from tests.support.archives import extract_archive

# The internal state of the learner of format 1, which `migrate_design` converts or which is computed again.
MIGRATED_ENTRY = re.compile(
    r"plan/pieces/\d+(/shape|/check/(moments|likelihood|scores|score_variances)|@(learned|ready|scatter|scouts))"
)


def read_contents(path):
    """Every dataset and text attribute but the provenance, by its path in the file."""
    contents = {}

    def add_member(name, member):
        if isinstance(member, h5py.Dataset):
            contents[name] = member[()]
        for key, value in member.attrs.items():
            if isinstance(value, str) and key != "provenance":
                contents[f"{name}@{key}"] = value

    with h5py.File(path) as file:
        add_member("", file)
        file.visititems(add_member)
    if "@findings" in contents:
        contents |= {f"findings.{key}": value for key, value in json.loads(contents.pop("@findings")).items()}
    return contents


def copy_sensitivity(source, target):
    write_sensitivity(target.parent, read_screening(source.parent), {})
    write_sensitivity(target.parent, read_sobol(source.parent), {})


COPY_FUNCTIONS = {
    "runs.h5": lambda source, target: write_runs(target, *read_runs(source), {}),
    "plan.h5": lambda source, target: write_design(target, read_design(source)),
    "posterior.h5": lambda source, target: write_posterior(target, read_posterior(source)),
    "propagation.h5": lambda source, target: write_propagation(target, read_propagation(source), {}),
    "sensitivity.h5": copy_sensitivity,
}


@pytest.mark.parametrize(
    ("archive", "file_name"),
    [
        *(("format-1", file_name) for file_name in COPY_FUNCTIONS),
        ("format-1-external", "runs.h5"),
        ("format-1-spreads", "plan.h5"),
        ("format-1-spreads", "posterior.h5"),
        ("format-1-offline", "plan.h5"),
        ("format-1-offline", "posterior.h5"),
    ],
)
def test_round_trip_keeps_every_released_entry(archive, file_name, tmp_path):
    source = extract_archive(archive, tmp_path) / file_name
    target = tmp_path / "copy" / file_name
    COPY_FUNCTIONS[file_name](source, target)
    expected = {name: value for name, value in read_contents(source).items() if not MIGRATED_ENTRY.fullmatch(name)}
    actual = read_contents(target)
    np.testing.assert_equal({name: actual[name] for name in expected}, expected)


def test_migration_carries_over_the_fit_and_its_check(tmp_path):
    source = extract_archive("format-1", tmp_path) / "plan.h5"
    released = read_contents(source)
    (block,) = read_design(source).blocks
    hyperparameters = released["plan/pieces/0/shape"]
    np.testing.assert_equal(block.fit.hyperparameters[: len(hyperparameters)], hyperparameters)
    np.testing.assert_equal(block.check.mean, released["plan/pieces/0/check/moments"][0])


def test_later_format_is_refused(tmp_path):
    with h5py.File(tmp_path / "runs.h5", "w") as file:
        file.attrs["format_version"] = FORMAT_VERSION + 1
    with pytest.raises(InputError, match="later hpcuq"):
        read_runs(tmp_path / "runs.h5")


def test_missing_dataset_is_reported_as_damage(tmp_path):
    path = extract_archive("format-1", tmp_path) / "plan.h5"
    with h5py.File(path, "r+") as file:
        del file["plan/roles"]
    with pytest.raises(HpcuqError, match="plan.h5 is damaged"):
        read_design(path)
