"""What follows from reading the run directories of release 0.1.0 again; see `models/external/format_1_outputs.py`."""

import logging
from dataclasses import replace
from pathlib import Path

from hpcuq.execution.store import RunStore
from hpcuq.execution.worker import RunTask
from hpcuq.models.fingerprint_labels import MISREAD_OUTPUT
from hpcuq.models.model import Model

logger = logging.getLogger(__name__)


def resolve_format_1_outputs(tasks: list[RunTask], model: Model, store: RunStore, runs_directory: Path) -> None:
    """Report the outputs that rereading `tasks` has corrected, and decide on those whose files were not kept.

    Such an output stays in use, with a warning, unless the same reader is known to have misread another run.
    """
    stored_labels = {label for run in store.runs.values() for label in run.outputs}
    corrected_count = 0
    set_aside_count = 0
    unchecked_count = 0
    for experiment_index, previous_run in tasks:
        run = store.runs[previous_run.id]
        was_updated = run.revision == previous_run.revision
        corrected_count += was_updated and any(MISREAD_OUTPUT.format(label) in run.outputs for label in run.outputs)
        labels = model.find_unchecked_labels(experiment_index, run, runs_directory)
        new_labels = {label: MISREAD_OUTPUT.format(label) for label in labels}
        if stored_labels.isdisjoint(new_labels.values()):
            unchecked_count += bool(labels)
            continue
        outputs = {new_labels.get(label, label): values for label, values in run.outputs.items()}
        store.record(replace(run, outputs=outputs))
        set_aside_count += 1

    if corrected_count:
        logger.warning(
            "%d stored runs now give other outputs than hpcuq 0.1.0 read from their files. The new outputs are used, "
            "and `hpcuq status` lists any run that now fails. Earlier results from these runs may be wrong.",
            corrected_count,
        )
    if set_aside_count:
        logger.warning(
            "%d more runs went through the same readers, and their files were not kept. They are not used.",
            set_aside_count,
        )
    if unchecked_count:
        logger.warning(
            "%d stored runs were read by hpcuq 0.1.0, and cannot be read again because their files were not kept. "
            "They are used. If the model can print dates, -nan(ind) or warnings within a table, or if a reader names "
            "a static XTV channel, their outputs may be wrong: start again with another --out.",
            unchecked_count,
        )
