"""The record of one model run."""

from dataclasses import dataclass, field
from enum import StrEnum

import numpy as np

IMPORT_PURPOSE = "import"  # `Run.purpose` of a run that `hpcuq import` read from a table
REPEAT_PURPOSE = "repeat"  # of a run that is only compared with another, and is not stored
REFERENCE_PURPOSE = "reference"  # of a run that is stored only so that later jobs can repeat it


class RunStatus(StrEnum):
    """The values are part of the file format."""

    OK = "ok"
    FAILED = "failed"
    TIMEOUT = "timeout"
    REQUESTED = "requested"  # of an offline model: written to a request table, and not yet imported


@dataclass
class Run:
    """One evaluation of the model, at one point and for one experiment. The worker fills in the outcome."""

    id: str  # digest of `inputs_digest` and the parameter values that the model receives
    model_fingerprint: str
    inputs_digest: str  # digest of the fingerprint and the conditions that the model receives
    experiment: str
    purpose: str  # the stage that requested the run, such as "grid" or "screen"
    parameters: dict[str, float]
    status: RunStatus = RunStatus.OK
    reason: str = ""  # why the run failed
    outputs: dict[str, np.ndarray] = field(default_factory=dict)  # by output label, which identifies the reader too
    exit_statuses: str = ""  # of the commands that terminated, separated by spaces
    attempt_count: int = 0
    seconds: float = 0.0  # wall time of all attempts
    start_time: float = 0.0  # Unix time; 0 if unknown, as for an imported run or one stored in format 1
    finish_time: float = 0.0  # Unix time
    rank: int = -1  # that executed the run; -1 if unknown
    host: str = ""
    final: bool = True  # False for a failure that the next job retries without --retry-failed
    revision: int = 0  # of two records with the same `id`, the one with the higher revision is current

    @property
    def has_format_1_outputs(self) -> bool:
        """Whether release 0.1.0 executed this run of an external model, and read its outputs."""
        return bool(self.attempt_count and self.exit_statuses and self.outputs) and not self.start_time
