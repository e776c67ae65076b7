"""Outputs that release 0.1.0 stored. Its table and XTV readers could misread a file, so kept files are read again.

Output labels have not changed, so that a run that was read correctly stays as it is.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np

from hpcuq.models.external.outputs import OutputExtractor
from hpcuq.models.fingerprint_labels import MISREAD_OUTPUT
from hpcuq.models.model import ExperimentInputs
from hpcuq.models.readers.protocol import ParseCache
from hpcuq.models.readers.series import compute_max_time_tolerance
from hpcuq.models.settings import RELATIVE_TIME_TOLERANCE, REREAD_RELATIVE_TOLERANCE
from hpcuq.records.run import Run, RunStatus

# In a run directory, it lists the labels whose stored values the current readers have confirmed.
CONFIRMATION_FILE_NAME = ".hpcuq-confirmed"


type ExperimentReaders = tuple[ExperimentInputs, list[OutputExtractor]]


def recheck_outputs(experiments: list[ExperimentReaders], run: Run, run_directory: Path) -> bool:
    """Correct the misread outputs of a run, which `experiments` share, and return whether there were any."""
    new_outputs = {}
    reasons = []
    cache: ParseCache = {}
    for inputs, extractor in _list_suspect_outputs(experiments, run, run_directory):
        if _has_source_file(extractor, run_directory):
            new_outputs[extractor.label], reason = extractor.try_extract_values(run_directory, inputs, cache)
            if reason:
                reasons.append(reason)
    corrected_outputs = _correct_outputs(run.outputs, new_outputs)
    if corrected_outputs is None:
        if new_outputs:
            _confirm_labels(run_directory, _read_confirmed_labels(run_directory) | new_outputs.keys())
        return False
    run.outputs = corrected_outputs
    is_usable = all(inputs.get_values(run) is not None for inputs, _ in experiments)
    run.status = RunStatus.OK if is_usable else RunStatus.FAILED
    run.reason = "" if is_usable else next(iter(reasons), run.reason)
    return True


def find_unchecked_labels(experiments: list[ExperimentReaders], run: Run, run_directory: Path) -> list[str]:
    """Return the labels of a successful run's outputs that could be misread, and whose files were not kept."""
    if not run.has_format_1_outputs or run.status != RunStatus.OK:
        return []
    suspect_outputs = _list_suspect_outputs(experiments, run, run_directory)
    return [extractor.label for _, extractor in suspect_outputs if not _has_source_file(extractor, run_directory)]


def _list_suspect_outputs(
    experiments: list[ExperimentReaders], run: Run, run_directory: Path
) -> list[tuple[ExperimentInputs, OutputExtractor]]:
    unconfirmed_labels = run.outputs.keys() - _read_confirmed_labels(run_directory)
    return [
        (inputs, extractor)
        for inputs, extractors in experiments
        for extractor in extractors
        if extractor.label in unconfirmed_labels and _could_be_misread(extractor, inputs.times)
    ]


def _could_be_misread(extractor: OutputExtractor, times: np.ndarray | None) -> bool:
    """Far from the origin of `times`, release 0.1.0 accepted a run that ended early, whatever its reader."""
    if "column" in extractor.options or "channel" in extractor.options:
        return True
    if times is None:
        return False
    return bool(RELATIVE_TIME_TOLERANCE * np.abs(times).max() > compute_max_time_tolerance(times))


def _has_source_file(extractor: OutputExtractor, run_directory: Path) -> bool:
    return (run_directory / extractor.options.get("file", "")).exists()


def _read_confirmed_labels(run_directory: Path) -> set[str]:
    try:
        return set((run_directory / CONFIRMATION_FILE_NAME).read_text("utf-8").splitlines())
    except OSError:
        return set()


def _confirm_labels(run_directory: Path, labels: set[str]) -> None:
    with suppress(OSError):  # the next job then reads the files again
        (run_directory / CONFIRMATION_FILE_NAME).write_text("\n".join(sorted(labels)), "utf-8")


def _correct_outputs(
    outputs: dict[str, np.ndarray], new_outputs: dict[str, np.ndarray]
) -> dict[str, np.ndarray] | None:
    """Return `outputs` with the new values, or None if they are equal. A misread value is kept under another label."""
    corrections = {}
    for label, values in new_outputs.items():
        stored_values, new_values = np.broadcast_arrays(outputs[label], values)
        is_different = ~np.isclose(stored_values, new_values, rtol=REREAD_RELATIVE_TOLERANCE, atol=0, equal_nan=True)
        if is_different.any():
            corrections[label] = values
        if np.isfinite(stored_values[is_different]).any():
            corrections[MISREAD_OUTPUT.format(label)] = outputs[label]
    return outputs | corrections if corrections else None
