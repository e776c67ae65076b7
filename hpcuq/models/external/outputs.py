"""An output of an external model: its reader, its post-processing, and the label under which it is stored."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from hpcuq.errors import InputError
from hpcuq.io.digest import compute_digest
from hpcuq.models.external.dakota import has_replicate_rows
from hpcuq.models.external.success_rule import SuccessRule
from hpcuq.models.external.template_context import TemplateContext
from hpcuq.models.external.template_values import is_constant
from hpcuq.models.fingerprint import READER_LABEL_FORMAT, normalize_times
from hpcuq.models.model import ExperimentInputs
from hpcuq.models.readers.parsing import compile_pattern
from hpcuq.models.readers.protocol import OutputParseError, OutputReader, ParseCache, ReaderConfig, ReaderOptions
from hpcuq.models.readers.registry import create_reader
from hpcuq.models.readers.series import MISSING_TIME_HINT, compute_row_values
from hpcuq.models.settings import MAX_READER_REASON_LENGTH

# These keys and their order are hashed into output labels, so they are part of the file format.
HASHED_OPTION_ORDER = (
    "file",
    "regex",
    "match",
    "column",
    "time_column",
    "after",
    "channel",
    "height",
    "minus",
    "minus_height",
    "scale",
    "offset",
    "reduce",
    "crosses",
    "direction",
    "steady_within",
    "steady_over",
)


@dataclass(frozen=True, kw_only=True)
class OutputExtractor:
    """Extracts one output of one experiment. `label` changes with anything that could change the extracted values."""

    output_name: str
    output_index: int
    label: str
    reader: OutputReader
    options: ReaderOptions
    rows_are_replicates: bool
    shares_last_value: bool

    def try_extract_values(
        self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache
    ) -> tuple[np.ndarray, str]:
        """Return the values, NaN where they cannot be read, and the failure reason if a required one is NaN."""
        is_required = inputs.required_mask[:, self.output_index]
        try:
            values = self._extract_values(run_directory, inputs, cache)
        except OutputParseError as error:
            reason = f"{self.output_name}: {error}"[:MAX_READER_REASON_LENGTH]
            return np.full(1, np.nan), reason if is_required.any() else ""
        if inputs.times is not None and (missing_times := inputs.times[is_required & np.isnan(values)]).size:
            return values, f"{self.output_name}: the run has no value at time {missing_times[0]:.12g}"
        return values, ""

    def _extract_values(self, run_directory: Path, inputs: ExperimentInputs, cache: ParseCache) -> np.ndarray:
        """Return shape (rows,), or (1,) for a value common to all rows; or raise `OutputParseError`."""
        return compute_row_values(
            self.reader.read_series(run_directory, inputs, cache),
            self.options,
            row_times=inputs.times,
            row_count=inputs.row_count,
            rows_are_replicates=self.rows_are_replicates,
            shares_last_value=self.shares_last_value,
        )


def build_output_extractor(
    output_name: str, reader_keys: ReaderOptions, context: TemplateContext, success_rule: SuccessRule
) -> OutputExtractor:
    """Construct the reader of one output for the experiment of `context`, and compute its label."""
    study_key = f"[model.outputs] {output_name}"
    options = dict(reader_keys)
    if "file" in options:
        options["file"] = context.render_run_path(options["file"], study_key)
    for key in ("channel", "minus", "path", "time_path"):
        if key in options:
            options[key] = context.render_name(options[key], study_key)
    reader = create_reader(
        ReaderConfig(
            output_name=output_name,
            options=options,
            study_key=study_key,
            study_directory=context.study.directory,
        )
    )

    experiment = context.experiment
    rows_are_replicates = has_replicate_rows(experiment)
    shares_last_value = _can_share_last_value(output_name, context)
    if experiment.times is None and not shares_last_value and _reads_transient(options):
        raise InputError(
            f"{study_key} reads a transient, but the {len(experiment.rows)} rows of experiment {experiment.name!r} "
            f"have no times. {MISSING_TIME_HINT}."
        )
    digest = compute_digest(
        _serialize_options(options),
        reader.fingerprint_code(),
        success_rule.to_digest_fields(),
        [len(experiment.rows), rows_are_replicates, normalize_times(experiment)],
    )
    return OutputExtractor(
        output_name=output_name,
        output_index=context.study.data.outputs.index(output_name),
        label=READER_LABEL_FORMAT.format(name=output_name, digest=digest),
        reader=reader,
        options=options,
        rows_are_replicates=rows_are_replicates,
        shares_last_value=shares_last_value,
    )


def _can_share_last_value(output_name: str, context: TemplateContext) -> bool:
    """Whether the output is needed in one row only, or no column of the data distinguishes the rows."""
    data = context.study.data
    rows = context.experiment.rows
    rows = rows[data.required[rows, data.outputs.index(output_name)]]
    return len(rows) <= 1 or all(is_constant(column[rows]) for column in data.columns.values())


def _reads_transient(options: ReaderOptions) -> bool:
    if "reduce" in options or "crosses" in options:
        return False
    if "regex" in options:
        return compile_pattern(options["regex"]).groups == 2 and options.get("match", "all") == "all"
    return not options.keys().isdisjoint({"time_column", "time_path", "channel"})


def _serialize_options(options: ReaderOptions) -> dict[str, Any]:
    """Order the options for hashing: those in `HASHED_OPTION_ORDER`, then any others alphabetically.

    `python` is excluded, because `OutputReader.fingerprint_code` identifies the function by its content.
    """
    other_keys = sorted(options.keys() - {*HASHED_OPTION_ORDER, "python"})
    return {key: options[key] for key in (*HASHED_OPTION_ORDER, *other_keys) if key in options}
