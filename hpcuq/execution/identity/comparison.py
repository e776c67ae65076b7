"""The comparison of stored runs with their repeats, which spends further repeats only where the first differ."""

import logging
from dataclasses import dataclass
from math import ceil

import numpy as np

from hpcuq.execution.identity import settings
from hpcuq.execution.identity.decision_rules import Decision, are_equal, detect_shift
from hpcuq.execution.identity.references import Reference, sort_by_distance
from hpcuq.execution.identity.repeats import Repeater
from hpcuq.models.model import NOT_FINITE_REASON, format_point
from hpcuq.records.run import Run

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Difference:
    description: str
    failed_run: Run | None = None  # set if no repeat succeeded, which may be the environment's fault


class StoredRunComparison:
    """Compares the model with `references`, which `rank_references` returns.

    Args:
        min_point_count: The least number of points to repeat, over all experiments. Each gets at least one.
    """

    def __init__(self, repeater: Repeater, references: dict[int, list[Reference]], min_point_count: int = 1) -> None:
        self.repeater = repeater
        self.references = references
        points_per_experiment = ceil(min_point_count / len(references))
        self._selected_references = [
            reference
            for ranked in references.values()
            for reference in ranked[:: ceil(len(ranked) / points_per_experiment)]
        ]

    def is_reproduced(self) -> bool:
        """Return whether every selected run is reproduced exactly."""
        return not self._find_unreproduced_references()

    def find_difference(self) -> Difference | None:
        """Return None if the repeats equal the stored runs or scatter around them."""
        suspects = self._find_unreproduced_references()
        scores = self._score_suspects(suspects)
        for rank, index in enumerate(np.argsort(-scores, kind="stable")[: settings.MAX_EXAMINED_EXPERIMENT_COUNT]):
            if rank > 0 and scores[index] < settings.MIN_EXAMINED_SCORE:
                break
            if difference := self._examine(suspects[index]):
                return difference
        return None

    def _find_unreproduced_references(self) -> list[Reference]:
        """A run gets two repeats to be reproduced, since one may fail or be corrupt."""
        suspects = self._selected_references
        for repeat_count in (1, 2):
            self.repeater.repeat_points([reference.point for reference in suspects], repeat_count)
            suspects = [reference for reference in suspects if not self._has_equal_repeat(reference)]
        return suspects

    def _has_equal_repeat(self, reference: Reference) -> bool:
        repeats = self.repeater.get_repeated_values(reference.point)
        return bool(are_equal(repeats, reference.values, self._compute_tolerance(reference)).any())

    def _score_suspects(self, suspects: list[Reference]) -> np.ndarray:
        """Return each one's largest shift, in units of the output's sd over all suspects' repeats."""
        output_count = len(self.repeater.study.data.outputs)
        sums = np.zeros(output_count)
        counts = np.zeros(output_count)
        shifts = {}
        for index, reference in enumerate(suspects):
            repeats = self.repeater.get_repeated_values(reference.point)
            if len(repeats) > 1 and not are_equal(repeats, repeats[0], self._compute_tolerance(reference)).all():
                output_indices = self.repeater.get_cells(reference.point.experiment_index) % output_count
                np.add.at(sums, output_indices, repeats.var(axis=0, ddof=1))
                np.add.at(counts, output_indices, 1)
                shifts[index] = (output_indices, np.abs(reference.values - repeats.mean(axis=0)))
        sds = np.sqrt(sums / np.maximum(counts, 1))
        scores = np.full(len(suspects), np.inf)  # failures and shifts without scatter come first
        for index, (output_indices, shift) in shifts.items():
            scales = np.maximum(sds[output_indices], self._compute_tolerance(suspects[index]))
            scores[index] = np.divide(shift, scales, out=np.zeros(len(shift)), where=scales > 0).max()
        return scores

    def _examine(self, suspect: Reference) -> Difference | None:
        """Repeat the suspect and its nearest neighbours, which a local change would affect too, until it is decided."""
        neighbours = sort_by_distance(self.references[suspect.point.experiment_index], suspect)
        for round_index, (point_count, repeat_count) in enumerate(settings.ROUNDS):
            references = neighbours[:point_count]
            self.repeater.repeat_points([reference.point for reference in references], repeat_count)
            repeats = {reference: self.repeater.get_repeated_values(reference.point) for reference in references}
            failing = [reference for reference, values in repeats.items() if not len(values)]
            is_last = round_index == len(settings.ROUNDS) - 1
            if len(failing) >= min(2, len(references)):
                if is_last or (round_index > 0 and len(failing) == len(references)):
                    return self._describe_failure(failing[0], is_total=len(failing) == len(references))
                continue
            references = [reference for reference in references if reference not in failing]
            finding = detect_shift(
                stored=np.array([reference.values for reference in references]),
                repeats=[repeats[reference] for reference in references],
                tolerance=self._compute_tolerance(suspect),
                is_last=is_last,
            )
            if finding.decision == Decision.SHIFTED:
                return self._describe_shift(references, finding.cell)
            if finding.decision == Decision.CONSISTENT:
                break
        if all(map(self._has_equal_repeat, neighbours[1 : settings.MIN_POINTS_TO_TRIM])) and len(neighbours) > 1:
            logger.warning("Run %s was not reproduced, but its neighbours were. It may be corrupt.", suspect.run_id)
        return None

    def _describe_shift(self, references: list[Reference], cell: int) -> Difference:
        medians = [np.median(self.repeater.get_repeated_values(item.point)[:, cell]) for item in references]
        index = int(np.argmax([abs(median - item.values[cell]) for median, item in zip(medians, references)]))
        experiment_index, parameters = references[index].point
        cell_name = self.repeater.describe_cell(experiment_index, cell)
        return Difference(
            f"{cell_name} was {references[index].values[cell]:.8g} and is now "
            f"{medians[index]:.8g}, at {format_point(parameters)}"
        )

    def _describe_failure(self, reference: Reference, is_total: bool) -> Difference:
        run = self.repeater.get_repeats(reference.point)[-1]
        description = (
            f"experiment {run.experiment!r} succeeded at {format_point(run.parameters)} and now fails there: "
            f"{run.reason or NOT_FINITE_REASON}"
        )
        return Difference(description, failed_run=run if is_total else None)

    def _compute_tolerance(self, reference: Reference) -> np.ndarray:
        return self.repeater.compute_tolerance(reference.point.experiment_index, reference.values)
