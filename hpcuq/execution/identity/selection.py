"""The selection of the version of the model whose stored runs a job may use."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice

from hpcuq.errors import HpcuqError
from hpcuq.execution.identity import aliases, settings
from hpcuq.execution.identity.comparison import Difference, StoredRunComparison
from hpcuq.execution.identity.references import rank_references
from hpcuq.execution.identity.repeats import Repeater
from hpcuq.execution.identity.versions import Aliases, ModelVersion, create_revision, list_versions
from hpcuq.models.external.logs import read_log_tail
from hpcuq.models.model import ExperimentInputs
from hpcuq.study.study import Study

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class VersionSelector:
    """Repeats stored runs to find the version that the model now is. It records nothing.

    Attributes:
        model_study: The study itself or, with datasets, the first that has this model.
        reread_outputs: Applies the current readers to the stored runs of the given inputs.
        same_model, rerun: The options --same-model and --rerun.
        preferred_point: The parameters to repeat, if they have a stored run.
    """

    repeater: Repeater
    model_study: Study
    reread_outputs: Callable[[list[ExperimentInputs]], None]
    same_model: bool
    rerun: bool
    preferred_point: dict[str, float] | None

    def select_version(self, versions: list[ModelVersion], is_repeat_waived: bool) -> ModelVersion:
        """Return the first of `versions` if nothing contradicts it; else an alias, an earlier revision or a new one."""
        current_version = versions[0]
        if aliased_version := self._find_aliased_version(current_version):
            return aliased_version
        if is_repeat_waived:
            return current_version
        comparison = self._create_comparison(current_version, min_point_count=1)
        difference = comparison.find_difference() if comparison else None
        if comparison and not difference:
            return current_version
        if difference:
            self._report_difference(difference)
        for version in versions[1 : 1 + settings.MAX_TRIED_VERSION_COUNT]:
            comparison = self._create_comparison(version, settings.MIN_DECLARATION_POINT_COUNT)
            if comparison and not comparison.find_difference():
                logger.warning("The model agrees with an earlier revision again, whose stored runs are used.")
                return version
        return create_revision(self.repeater.store, current_version) if difference else current_version

    def _find_aliased_version(self, current_version: ModelVersion) -> ModelVersion | None:
        if self.model_study.spec.model.offline:  # nothing can be repeated, so only a declaration counts
            return next(self._iterate_aliased_versions(current_version), None) if self.same_model else None
        refutation = None
        for version in islice(self._iterate_aliased_versions(current_version), settings.MAX_TRIED_VERSION_COUNT):
            comparison = self._create_comparison(version, settings.MIN_DECLARATION_POINT_COUNT)
            if comparison is None:
                if self.same_model and self._has_only_imported_runs(version):
                    return version
                continue
            # Scatter could hide the small effect of a column, so unless declared, only equal outputs count.
            if version.new_aliases.digests and not self.same_model and not comparison.is_reproduced():
                continue
            difference = comparison.find_difference()
            if difference is None:
                logger.info("The repeated points agree with the runs stored before the edit, so those are used.")
                return version
            refutation = refutation or difference
        if refutation and self.same_model:
            logger.warning("--same-model is ignored, because the model is not the same: %s.", refutation.description)
        return None

    def _iterate_aliased_versions(self, current_version: ModelVersion) -> Iterator[ModelVersion]:
        store = self.repeater.store
        study = self.model_study
        source_inputs = current_version.source_inputs
        is_allowed = (lambda *_: True) if self.same_model else partial(aliases.is_hashed_differently, store, study)
        for candidate in [*aliases.find_fingerprint_aliases(store, current_version, is_allowed), Aliases()]:
            if not study.spec.model.is_external:
                version = list_versions(store, source_inputs, candidate)[0]
                digests = aliases.find_digest_aliases(store, study, version, is_declared=self.same_model)
                candidate = Aliases(candidate.fingerprints, digests)
            if candidate != Aliases():
                yield from list_versions(store, source_inputs, candidate)

    def _create_comparison(self, version: ModelVersion, min_point_count: int) -> StoredRunComparison | None:
        """Return None if the version has no run to repeat."""
        experiment_inputs = version.build_experiment_inputs()
        self.reread_outputs(experiment_inputs)
        references = rank_references(self.repeater, experiment_inputs, self.preferred_point)
        return StoredRunComparison(self.repeater, references, min_point_count) if references else None

    def _has_only_imported_runs(self, version: ModelVersion) -> bool:
        digests = {inputs.digest for inputs in version.build_experiment_inputs()}
        runs = [run for run in self.repeater.store.runs.values() if run.inputs_digest in digests]
        return bool(runs) and not any(run.attempt_count for run in runs)

    def _report_difference(self, difference: Difference) -> None:
        if difference.failed_run and not self.rerun:
            raise HpcuqError(
                f"The stored runs cannot be verified, because every repeat failed: {difference.description}\n"
                f"{read_log_tail(self.repeater.runs_directory / difference.failed_run.id)}The stored runs are kept. "
                "Fix the cause and run the same command or, if the model was meant to change, add --rerun."
            )
        logger.warning("The model has changed, although its fingerprint has not: %s.", difference.description)
