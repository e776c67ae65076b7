"""The success rule, `[model.success]`: what a run must show before its outputs are read."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from hpcuq.models.external.logs import LOG_FILE_NAMES
from hpcuq.models.readers.dakota import RESULTS_FILE_NAME, has_reported_failure
from hpcuq.models.readers.parsing import compile_pattern, read_output_file
from hpcuq.models.readers.protocol import OutputParseError


@dataclass(frozen=True, kw_only=True)
class SuccessRule:
    """Markers are regular expressions, and file names are relative to the run directory."""

    accepted_statuses: list[int] | Literal["any"]
    marker: str | None
    failure_marker: str | None
    marker_files: list[str]
    required_files: list[str]
    has_dakota_results: bool = False

    def accepts_status(self, exit_status: int) -> bool:
        """A negative status means termination by a signal, which is never accepted."""
        return exit_status >= 0 and (self.accepted_statuses == "any" or exit_status in self.accepted_statuses)

    def find_violation(self, run_directory: Path) -> str | None:
        """Return the failure reason if the files of a run violate the rule."""
        if self.has_dakota_results and has_reported_failure(run_directory):
            return f"the driver wrote FAIL to {RESULTS_FILE_NAME}"
        if self.marker:
            for name in self.marker_files:
                try:
                    content = read_output_file(run_directory / name)
                except OutputParseError as error:
                    return str(error)
                if not compile_pattern(self.marker).search(content):
                    return f"{name} lacks the marker '{self.marker}'"
        if self.failure_marker:
            log_name = self.search_logs(run_directory, self.failure_marker)
            if log_name:
                return f"{log_name} has the failure marker '{self.failure_marker}'"
        for name in self.required_files:
            if not (run_directory / name).exists():
                return f"the run wrote no file {name}"
        return None

    def search_logs(self, run_directory: Path, pattern: str) -> str | None:
        """Return the name of the first log or marker file in which `pattern` matches."""
        for name in (*LOG_FILE_NAMES, *self.marker_files):
            path = run_directory / name
            if path.is_file() and compile_pattern(pattern).search(read_output_file(path)):
                return name
        return None

    def to_digest_fields(self) -> dict[str, Any]:
        # These keys and their order are hashed into output labels, so they are part of the file format.
        return {
            "status": self.accepted_statuses,
            "marker": self.marker,
            "failure_marker": self.failure_marker,
            "marker_file": self.marker_files,
            "files": self.required_files,
        }
