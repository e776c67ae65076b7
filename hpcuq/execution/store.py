"""The run store: `runs.h5`, and the journals that have not yet been merged into it."""

import logging
import os
import random
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, TypedDict

from hpcuq.errors import HpcuqError
from hpcuq.execution.activity import JournalActivity
from hpcuq.execution.merging import FileVersion, claim_journals, get_file_version, replace_if_unchanged
from hpcuq.execution.settings import MAX_MERGE_ATTEMPTS, MERGE_RETRY_SECONDS
from hpcuq.io.hdf5.runs import read_runs, write_runs
from hpcuq.io.journal import Journal, deserialize_run, read_journal, serialize_run
from hpcuq.io.paths import JOURNAL_DIRECTORY
from hpcuq.io.stale_handles import retry_if_stale
from hpcuq.records.provenance import Provenance
from hpcuq.records.run import REPEAT_PURPOSE, Run, RunStatus

logger = logging.getLogger(__name__)

RUNS_FILE = "runs.h5"


class StoredConditions(TypedDict):
    """What a Python model received of one experiment. The keys are part of the file format."""

    experiment: str
    shape: str  # a digest of the number of rows and the names of the parameters
    columns: dict[str, str]  # the digest of each condition


class StoredModel(TypedDict, total=False):
    """What the store records about one model fingerprint. The keys are part of the file format.

    `hpcuq.execution.identity.versions` explains aliases and revisions. Format 1 has only the first two keys.
    """

    covers: dict[str, str]  # the components of the fingerprint; always present in the store
    accepted: bool  # whether the user has accepted this model with --rerun
    accepted_digests: list[str]  # the inputs digests with which the user has done so
    stateless: bool  # whether a job's first run was reproduced
    same_as: str  # the fingerprint that replaces this one
    digest_aliases: dict[str, str]  # the inputs digest that replaces each of these
    revisions: dict[str, int]  # by revision, a number that is greater the more recently it was selected
    conditions: dict[str, StoredConditions]  # by inputs digest


class RunStore:
    """Every run of an output directory, for all models and variants.

    Reading requires no lock. With `output_directory=None` the store exists in memory only.

    Attributes:
        runs: The current revision of each run, by id.
        repeats: The repeats of this job, by id. They are never written to `runs.h5`.
        models: By model fingerprint.
        activity: What the unmerged journals said of their job when they were last read.
        journal_prefix: Distinguishes the journal files of this job from those of any other.
    """

    def __init__(self, output_directory: Path | None) -> None:
        self.output_directory = output_directory
        self.runs: dict[str, Run] = {}
        self.repeats: dict[str, Run] = {}
        self.models: dict[str, StoredModel] = {}
        self.activity = JournalActivity()
        self.journal_prefix = _generate_journal_prefix()
        self._journal: Journal | None = None
        self._damaged_journals: list[Path] = []
        self._runs_file_version: FileVersion = None
        if output_directory is not None:
            self._load_files(output_directory / RUNS_FILE)

    def add(self, run: Run) -> None:
        """Add a run that is already in a journal, unless the store has a later revision."""
        if run.purpose == REPEAT_PURPOSE:
            self.repeats[run.id] = run
        elif run.id not in self.runs or run.revision >= self.runs[run.id].revision:
            self.runs[run.id] = run

    def record(self, run: Run) -> None:
        """Write a run to the journal as its next revision, and add it."""
        run.revision = self.runs[run.id].revision + 1 if run.id in self.runs else 0
        self.append_entry(serialize_run(run))
        self.add(run)

    def get_model(self, fingerprint: str) -> StoredModel:
        """Return an empty record for an unknown fingerprint."""
        return self.models.get(fingerprint, {})

    def update_model(self, fingerprint: str, changes: StoredModel) -> None:
        """Set some keys of a model's record, and write it to the journal if it has changed."""
        model = self.get_model(fingerprint) | changes
        if model != self.get_model(fingerprint):
            self.append_entry({"models": {fingerprint: model}})
            self.models[fingerprint] = model

    def append_entry(self, entry: dict[str, Any]) -> None:
        """Append an entry to the journal of the job. Each worker has a separate journal."""
        if self.output_directory is None:
            return
        if self._journal is None:
            self._journal = Journal(self.output_directory / JOURNAL_DIRECTORY / f"{self.journal_prefix}-job.log")
        self._journal.append(entry)

    @property
    def has_unmerged_journals(self) -> bool:
        return bool(self._list_journals())

    @property
    def has_foreign_journals(self) -> bool:
        """Whether another job has written a journal since this job's last merge."""
        return any(not path.name.startswith(self.journal_prefix) for path in self._list_journals())

    def merge_journals(self, provenance: Provenance) -> None:
        """Rewrite `runs.h5` with all runs, and then delete the journals.

        The runs include those that this store has not seen: ones that a rank journaled but did not report, and ones of
        a second job that the lock has failed to exclude.
        """
        assert self.output_directory
        journal_paths = claim_journals(self._list_journals())
        self._journal = None
        self.journal_prefix = _generate_journal_prefix()
        self._rewrite_runs_file(self.output_directory / RUNS_FILE, provenance)
        for path in journal_paths:
            with suppress(FileNotFoundError):  # another job has claimed it
                self._remove_journal(path)
        with suppress(OSError):
            (self.output_directory / JOURNAL_DIRECTORY).rmdir()

    def _rewrite_runs_file(self, runs_path: Path, provenance: Provenance) -> None:
        def write_file(path: Path) -> None:
            write_runs(path, list(self.runs.values()), self.models, provenance)

        for _ in range(MAX_MERGE_ATTEMPTS):
            self._load_files(runs_path)
            new_version = replace_if_unchanged(runs_path, self._runs_file_version, write_file)
            if new_version:
                self._runs_file_version = new_version
                return
            time.sleep(random.SystemRandom().uniform(0, MERGE_RETRY_SECONDS))
        raise HpcuqError(f"Cannot write {runs_path}, because another job keeps replacing it. Finished runs are kept.")

    def _remove_journal(self, path: Path) -> None:
        if path not in self._damaged_journals:
            path.unlink()
            return
        renamed_path = path.replace(path.with_name(f"{path.name.partition('.')[0]}.damaged"))
        logger.warning(
            "%s is a damaged journal. Its valid runs were merged; the others will be repeated.", renamed_path
        )

    def _load_files(self, runs_path: Path) -> None:
        """Add what the files hold. `runs.h5` is read only if it has changed."""
        # Journals are read first, because a running job deletes them only after their runs are in runs.h5.
        entries = retry_if_stale(self._read_journals)
        version = retry_if_stale(lambda: get_file_version(runs_path))
        if version and version != self._runs_file_version:
            runs, models = retry_if_stale(lambda: read_runs(runs_path))
            self.models = models | self.models
            for run in runs:
                self._add_if_newer(run)
        self._runs_file_version = version
        self.activity = JournalActivity()
        for entry in entries:  # these keys are part of the file format
            if "run" in entry:
                self._add_if_newer(deserialize_run(entry))
            elif "models" in entry:
                self.models |= entry["models"]
            else:
                self.activity.add_entry(entry)

    def _add_if_newer(self, run: Run) -> None:
        """Two executions of a run can have the same revision. A success then takes precedence, and else the first."""
        stored_run = self.runs.get(run.id)
        if stored_run is None or _get_precedence(run) > _get_precedence(stored_run):
            self.add(run)

    def _list_journals(self) -> list[Path]:
        if self.output_directory is None:
            return []
        return sorted((self.output_directory / JOURNAL_DIRECTORY).glob("*.log"))

    def _read_journals(self) -> list[dict[str, Any]]:
        """The directory is listed again until it has no new name, because a merge renames journals."""
        all_entries = []
        listed_paths: set[Path] = set()
        while new_paths := sorted(set(self._list_journals()) - listed_paths):
            listed_paths.update(new_paths)
            for path in new_paths:
                all_entries += self._read_journal(path)
        return all_entries

    def _read_journal(self, path: Path) -> list[dict[str, Any]]:
        try:
            entries, damaged_count = read_journal(path)
        except FileNotFoundError:
            return []  # a running job has just renamed or merged it
        except OSError as error:
            raise HpcuqError(
                f"Cannot read {path}: {error.strerror}. It contains finished runs; make it readable."
            ) from None
        if damaged_count:
            self._damaged_journals.append(path)
        return entries


def _get_precedence(run: Run) -> tuple[int, bool]:
    return run.revision, run.status == RunStatus.OK


def _generate_journal_prefix() -> str:
    return os.urandom(4).hex()
