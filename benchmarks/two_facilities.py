"""Predictions across two facilities under each error model: the BFBT bundle and four campaigns of heated tubes.

python benchmarks/two_facilities.py DATA_DIRECTORY [ERROR_MODEL ...] [--held-out LABEL ...]

DATA_DIRECTORY holds the tubes' `data.csv`, which is not distributed with hpcuq; docs/two-facilities.md describes it.
"""

import argparse
import copy
import time
import tomllib
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import hpcuq
from hpcuq.examples.bfbt import channel
from hpcuq.io.tables.reading import read_table
from hpcuq.records.diagnostics import Severity

STUDY_PATH = Path(__file__).with_suffix(".toml")
SAMPLER = {"ess": 2000}  # a fifth of the default; the scores use at most 2,000 draws
BAND_QUANTILES = (0.025, 0.975)


def make_lognormal_prior(median):
    return {"prior": "lognormal", "log_mean": round(float(np.log(median)), 1), "log_sd": 0.7}


# What each error model adds to the study file, which infers `sd`. The conditions' errors are assumptions.
ERROR_MODELS = {
    "inferred": {},
    "relative": {"noise": {"relative_sd": make_lognormal_prior(0.05)}},
    "student-t": {"noise": {"distribution": "student-t"}},
    "systematic": {"noise": {"systematic_sd": make_lognormal_prior(2), "instrument": "test"}},
    "discrepancy": {"noise": {"discrepancy": {"sd": make_lognormal_prior(2)}}},
    "spread": {"parameters": {"P1012": {"spread": make_lognormal_prior(0.2)}}},
    "conditions": {
        "datasets": {
            "bundle": {"data": {"uncertainty": {"power": {"relative_sd": 0.015}}}},
            "tubes": {"data": {"uncertainty": {"quality": {"sd": 0.01}}}},
        }
    },
}


@dataclass(frozen=True)
class Split:
    """The tests that one calibration holds out: the value of `validate` in `dataset`, and the `(rows,)` it selects."""

    label: str
    dataset: str
    validate: bool | dict[str, str]
    row_mask: np.ndarray


@dataclass(frozen=True)
class Score:
    """Sums over the held-out measurements. The bands are central 95 % prediction intervals, in void points."""

    measurement_count: int
    covered_count: int
    band_width: float
    log_score: float

    def __str__(self):
        coverage = 100 * self.covered_count / self.measurement_count
        mean_width = self.band_width / self.measurement_count
        return f"{coverage:.0f} %, {mean_width:.1f}, {self.log_score / self.measurement_count:.2f}"


def merge_keys(base, additions):
    merged = copy.deepcopy(base)
    for key, value in additions.items():
        merged[key] = merge_keys(merged.get(key, {}), value) if isinstance(value, dict) else value
    return merged


def load_study_keys(data_directory):
    """Return the sections of the study file, with both tables in memory and the tubes' void in per cent."""
    keys = tomllib.loads(STUDY_PATH.read_text("utf-8"))
    tables = {
        "bundle": read_table(Path(channel.__file__).with_name("bfbt.csv")),
        "tubes": read_table(data_directory / "data.csv"),
    }
    tables["tubes"]["void"] = 100 * tables["tubes"]["void"]
    for name, table in tables.items():
        del keys["datasets"][name]["data"]["file"]
        keys["datasets"][name]["data"]["table"] = table
    return keys | {"sampler": SAMPLER}


def list_splits(keys):
    """Hold out all the tubes, then the bundle, then each campaign of tubes. Results stack the bundle's rows first."""
    bundle_row_count = len(keys["datasets"]["bundle"]["data"]["table"]["test"])
    tube_campaigns = keys["datasets"]["tubes"]["data"]["table"]["campaign"].tolist()
    row_campaigns = np.array(["BFBT"] * bundle_row_count + tube_campaigns)
    splits = [
        Split("tubes", "tubes", True, row_campaigns != "BFBT"),
        Split("BFBT", "bundle", True, row_campaigns == "BFBT"),
    ]
    for campaign in dict.fromkeys(tube_campaigns):
        splits.append(Split(campaign, "tubes", {"campaign": campaign}, row_campaigns == campaign))
    return splits


def apply_split(keys, split):
    return merge_keys(keys, {"datasets": {split.dataset: {"data": {"validate": split.validate}}}})


def calibrate_split(keys, split=None):
    """Calibrate without the tests of `split`, or on all of them, and print the verdict and the posterior."""
    if split:
        keys = apply_split(keys, split)
    start_time = time.process_time()
    result = hpcuq.calibrate(hpcuq.Study(STUDY_PATH, **keys))
    findings = result.findings
    error_codes = [entry.code for entry in findings.diagnostics if entry.severity == Severity.ERROR]
    moments = [f"{name} {row['mean']:.2f} ± {row['sd']:.2f}" for name, row in findings.summary.items()]
    print(
        f"  Held out: {split.label if split else 'nothing'}; {', '.join(error_codes) or 'trustworthy'}; "
        f"{findings.cost['runs']} runs; {time.process_time() - start_time:.1f} s\n    {', '.join(moments)}",
        flush=True,
    )
    return result


def compute_score(result, row_mask):
    """Score the held-out rows. Coverage and log score are hpcuq's own; the width is that of its predictive draws."""
    replicates = np.hstack([draws[:, row_mask] for draws in result.predict(noise=True).values()])
    lower, upper = np.quantile(replicates[:, np.isfinite(replicates[0])], BAND_QUANTILES, axis=0)
    experiment_scores = result.findings.left_out
    measurement_count = sum(row["measurements"] for row in experiment_scores)
    assert measurement_count == len(lower)
    return Score(
        measurement_count=measurement_count,
        covered_count=sum(row["covered"] for row in experiment_scores),
        band_width=float((upper - lower).sum()),
        log_score=sum(row["log_score"] for row in experiment_scores),
    )


def score_splits(keys, splits):
    """Return one table cell per split. An asterisk marks a result that is not trustworthy."""
    cells = []
    for split in splits:
        result = calibrate_split(keys, split)
        score = compute_score(result, split.row_mask)
        print(f"    {score}", flush=True)
        cells.append(f"{score}" if result.trustworthy else f"{score} \\*")
    return cells


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data_directory", nargs="?", type=Path)
    parser.add_argument("error_models", nargs="*", choices=list(ERROR_MODELS))
    parser.add_argument("--held-out", nargs="+", metavar="LABEL", help="only these columns, such as: tubes BFBT")
    arguments = parser.parse_args()
    if arguments.data_directory is None:  # as under `make benchmarks`
        print("Skipped: data_directory is required. See docs/two-facilities.md.")
        return
    warnings.simplefilter("ignore", hpcuq.UntrustworthyWarning)
    try:
        keys = load_study_keys(arguments.data_directory)
    except hpcuq.InputError as error:
        parser.error(str(error))
    splits = list_splits(keys)
    labels = [split.label for split in splits]
    if not set(arguments.held_out or []) <= set(labels):
        parser.error(f"--held-out takes any of: {', '.join(labels)}")
    splits = [split for split in splits if split.label in (arguments.held_out or labels)]
    rows = [["Error model", *(split.label for split in splits)], ["---"] * (len(splits) + 1)]
    for name in arguments.error_models or ERROR_MODELS:
        print(name, flush=True)
        variant_keys = merge_keys(keys, ERROR_MODELS[name])
        if not arguments.held_out:
            calibrate_split(variant_keys)
        rows.append([name, *score_splits(variant_keys, splits)])
    print("\nCoverage, mean band width and log score per measurement of the held-out tests:\n")
    for row in rows:
        print(f"| {' | '.join(row)} |")


if __name__ == "__main__":
    main()
