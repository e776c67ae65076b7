"""Upgrade what was read from a file of an earlier format, so that the deserializers know only the current one.

Files on disk are never modified by reading. The versions are:

1. The verdict, the notes and the advice are lists of sentences.
2. They are also stored as `diagnostics`, with a code and a severity, in `posterior.h5`, `sensitivity.h5` and
   `propagation.h5`. `plan.h5` holds the steps, outliers and solver noise of the fit, and `surrogate.h5` may hold
   boundaries.
"""

import numpy as np

from hpcuq.io.hdf5.files import Tree
from hpcuq.records.design import ALL_BLOCKS, UNKNOWN_FIT_DIGEST, PointRole

# In format 1, these verdict sentences made a result untrustworthy. Each had one entry in `advice`, in the same order.
FORMAT_1_ERROR_PREFIXES = (
    "The chains have not converged",
    "The chains found another posterior",
    "The surrogate is not yet checked",
    "The surrogate is unchecked",
    "The surrogate failed its check",
)
# In format 1 this was a note. It now denies the fit to the data.
FORMAT_1_MISFIT_PREFIX = "The model cannot fit the data"
# The logarithms of the nugget's growth, which was zero, and of the step variances, which had no use.
FORMAT_1_MISSING_HYPERPARAMETERS = (-300.0, -3.0, -7.0)


def migrate_findings(findings: Tree, format_version: int) -> Tree:
    """Upgrade the attribute `findings` of `posterior.h5`."""
    if format_version >= 2:
        return findings
    remaining_advice = iter(findings["advice"])
    diagnostics = []
    for message in findings["verdict"]:
        if message.startswith(FORMAT_1_ERROR_PREFIXES):
            diagnostics.append(_make_unclassified_entry("error", message, next(remaining_advice, "")))
        else:
            diagnostics.append(_make_unclassified_entry("info", message))
    for message in findings["notes"]:
        if message.startswith(FORMAT_1_MISFIT_PREFIX):
            diagnostics.append(_make_unclassified_entry("error", message) | {"code": "model_misfit"})
        else:
            diagnostics.append(_make_unclassified_entry("note", message))
    return findings | {"diagnostics": diagnostics}


def migrate_analysis(tree: Tree, format_version: int) -> Tree:
    """Upgrade a group of `sensitivity.h5` or `propagation.h5`. These store `trustworthy` apart from the diagnostics."""
    if format_version >= 2:
        return tree
    return tree | {"diagnostics": [_make_unclassified_entry("info", message) for message in tree["sentences"]]}


def migrate_design(tree: Tree, format_version: int) -> Tree:
    """Upgrade the group `plan` of `plan.h5`. A check stays valid, and counts as the last of all that were drawn."""
    if format_version >= 2:
        return tree
    check_count = sum(batch["purpose"] == "posterior check" for batch in tree["history"])
    is_fitted = np.isin(tree["roles"], (PointRole.GRID, PointRole.REFINEMENT, PointRole.STORED))
    blocks = {}
    for key, block in tree["pieces"].items():
        rows = np.flatnonzero(is_fitted & np.isin(tree["owners"], (ALL_BLOCKS, int(key))))
        blocks[key] = {
            "fit": _migrate_fit(block["shape"], rows if block["check"] else rows[:0]),
            "level": block["level"],
            "check_count": check_count,
            "check": _migrate_check(block["check"], check_count, block["level"]),
        }
    additions = {
        "groups": np.arange(len(tree["roles"])),
        "box": None,
        "rounding": None,
        "solver_noise": None,
        "stalled_budget": 0,
    }
    return tree | additions | {"pieces": blocks}


def _migrate_fit(hyperparameters: np.ndarray | None, rows: np.ndarray) -> Tree:
    if hyperparameters is None:
        return {}
    return {
        "rows": rows,
        "hyperparameters": np.r_[hyperparameters, FORMAT_1_MISSING_HYPERPARAMETERS],
        "noise_variance": 0.0,
        "restart_point_count": 0,
        "step_heights": np.zeros(0),
        "step_log_odds": np.zeros((len(rows), 0)),
        "outliers": np.zeros((len(rows), 0), bool),
    }


def _migrate_check(check: Tree, number: int, chi_square_level: float) -> Tree:
    if not check:
        return {}
    means, sds = check["moments"]
    return check | {
        "origin": UNKNOWN_FIT_DIGEST,
        "number": max(number, 1),
        "score_norm": 1.0,
        "mean": means,
        "covariance": np.atleast_2d(np.corrcoef(check["variables"].T)) * np.outer(sds, sds),
        "errors": [0.0, 0.0, 0.0, 0.0],
        "level": chi_square_level,
    }


def _make_unclassified_entry(severity: str, message: str, advice: str = "") -> dict[str, str]:
    return {"code": "unclassified", "severity": severity, "message": message, "advice": advice}
