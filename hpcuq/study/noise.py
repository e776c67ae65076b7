"""The noise model: the covariance of the errors, as a sum of terms over the cells of the data table."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from hpcuq.study.covariance_term import CovarianceTerm, Hyperparameter, resolve_hyperparameter
from hpcuq.study.priors import Prior
from hpcuq.study.settings import MIN_RELATIVE_SCALE, REWEIGHTING_SCALE_RANGE

INDEPENDENT_LABEL = -1  # the block label of a cell that is correlated with no other


class StudentGroup(NamedTuple):
    """Cells with independent Student-t errors. The covariance terms give the square of their scale."""

    cells: np.ndarray
    degrees_of_freedom: Hyperparameter


@dataclass(frozen=True, eq=False)
class Noise:
    """A zero-mean error model. `noise_builder.build_noise` creates it from a study's `[noise]`.

    In the methods, `cells` holds sorted indices into `Data.values.ravel()`, and `values` maps the name of each
    inferred hyperparameter to its value.

    Attributes:
        cell_count: The size of `Data.values`.
        terms: The terms that sum to the covariance.
        priors: The priors of the amplitudes and lengths that are inferred, by variable name.
        joins_experiments: Whether errors are correlated between experiments.
        log_cells: The sorted cells whose errors apply to the natural logarithm. Their terms are on that scale.
        student_groups: The cells whose errors are not normal.
    """

    cell_count: int
    terms: list[CovarianceTerm] = field(default_factory=list)
    priors: dict[str, Prior] = field(default_factory=dict)
    joins_experiments: bool = False
    log_cells: np.ndarray = field(default_factory=lambda: np.zeros(0, int))
    student_groups: list[StudentGroup] = field(default_factory=list)

    @property
    def student_mask(self) -> np.ndarray:
        """`(cell_count,)`: whether a cell's error has a Student-t distribution."""
        mask = np.zeros(self.cell_count, bool)
        for group in self.student_groups:
            mask[group.cells] = True
        return mask

    @property
    def has_relative_terms(self) -> bool:
        return any(term.is_relative for term in self.terms)

    def to_error_scale(self, values: np.ndarray) -> np.ndarray:
        """Take the logarithm of `(..., cell_count)` values at `log_cells`; that of a non-positive value is NaN."""
        if not len(self.log_cells):
            return values
        selected = values[..., self.log_cells]
        transformed = values.copy()
        transformed[..., self.log_cells] = np.log(np.where(selected > 0, selected, np.nan))
        return transformed

    def approximate_as_normal(self, measurements: np.ndarray, predictions: np.ndarray) -> Noise:
        """Return normal errors whose likelihood has about the same slope at these `(cell_count,)` predictions.

        This is one step of iteratively reweighted least squares, for a model without inferred or log-scale errors.
        It is damped, since the predictions may still be far from the measurements: a relative scale stays near its
        measurement, and only a residual that is large beside the others loses weight.
        """
        magnitudes = np.abs(measurements)
        lower_ratio, upper_ratio = REWEIGHTING_SCALE_RANGE
        noise = self.fix_relative_scales(
            np.clip(np.abs(predictions), lower_ratio * magnitudes, upper_ratio * magnitudes)
        )
        variances = noise.compute_variances({})
        terms = list(noise.terms)
        for group in self.student_groups:
            freedom = resolve_hyperparameter(group.degrees_of_freedom, {})
            squares = np.nan_to_num(measurements - predictions)[group.cells] ** 2 / variances[group.cells]
            inverse_weights = (freedom + squares / max(1.0, np.median(squares))) / (freedom + 1)
            terms.append(CovarianceTerm(group.cells, np.sqrt(variances[group.cells] * (inverse_weights - 1).clip(0))))
        return replace(noise, terms=terms, student_groups=[])

    def add_errors(self, values: np.ndarray, errors: np.ndarray) -> np.ndarray:
        """Apply errors to `(..., cell_count)` values in the data's units. At `log_cells`, their exp is a factor."""
        result = values + errors
        result[..., self.log_cells] = values[..., self.log_cells] * np.exp(errors[..., self.log_cells])
        return result

    def fix_relative_scales(self, predictions: np.ndarray) -> Noise:
        """Return a copy whose relative terms are replaced by absolute ones, at these `(cell_count,)` predictions."""
        terms = self.anchor_relative_scales(predictions).terms
        return replace(self, terms=[replace(term, is_relative=False) if term.is_relative else term for term in terms])

    def anchor_relative_scales(self, predictions: np.ndarray) -> Noise:
        """Return a copy in which the finite `(cell_count,)` predictions are the `scale` of the relative terms."""
        terms = []
        for term in self.terms:
            if term.is_relative:
                scale = np.abs(predictions[term.cells])
                scale = np.where(np.isfinite(scale), np.maximum(scale, MIN_RELATIVE_SCALE * term.scale), term.scale)
                term = replace(term, scale=scale)
            terms.append(term)
        return replace(self, terms=terms)

    def compute_variances(self, values: Mapping[str, float]) -> np.ndarray:
        """Return the `(cell_count,)` marginal variances, which are zero where nothing was measured."""
        variances = np.zeros(self.cell_count)
        for term in self.terms:
            variances[term.cells] += (resolve_hyperparameter(term.amplitude, values) * term.scale) ** 2
        return variances

    def compute_covariance(self, cells: np.ndarray, values: Mapping[str, float]) -> np.ndarray:
        """Return the `(len(cells), len(cells))` covariance matrix."""
        covariance = np.zeros((len(cells), len(cells)))
        for term, term_indices, cell_indices in self.find_overlapping_terms(cells):
            amplitude = resolve_hyperparameter(term.amplitude, values)
            length = resolve_hyperparameter(term.length, values)
            unit_covariance = term.compute_unit_covariance(term_indices, length)
            covariance[np.ix_(cell_indices, cell_indices)] += amplitude**2 * unit_covariance
        return covariance

    def find_overlapping_terms(self, cells: np.ndarray) -> list[tuple[CovarianceTerm, np.ndarray, np.ndarray]]:
        """Return each term that shares cells with `cells`, and their indices in `term.cells` and in `cells`."""
        index_in_cells = np.full(self.cell_count, -1)
        index_in_cells[cells] = np.arange(len(cells))
        overlaps = []
        for term in self.terms:
            term_indices = np.flatnonzero(index_in_cells[term.cells] >= 0)
            if len(term_indices):
                overlaps.append((term, term_indices, index_in_cells[term.cells[term_indices]]))
        return overlaps

    def split_into_blocks(self, cells: np.ndarray) -> tuple[np.ndarray, list[np.ndarray]]:
        """Split `cells` by the block-diagonal structure of the covariance.

        Returns:
            The cells with independent errors, and a list of blocks that are correlated only within themselves.
        """
        labels = np.full(self.cell_count, INDEPENDENT_LABEL)
        for term_index, term in enumerate(self.terms):
            if not term.is_independent:
                # The term merges every block that it overlaps into its own.
                overlapped_labels = labels[term.cells]
                labels[np.isin(labels, overlapped_labels[overlapped_labels != INDEPENDENT_LABEL])] = term_index
                labels[term.cells] = term_index
        labels = labels[cells]
        is_independent = labels == INDEPENDENT_LABEL
        return cells[is_independent], [cells[labels == label] for label in np.unique(labels[~is_independent])]

    def get_prior_medians(self) -> dict[str, float]:
        return {name: float(prior.quantile(0.5)) for name, prior in self.priors.items()}

    def fix_hyperparameters(self, values: Mapping[str, float]) -> Noise:
        """Return a copy that infers nothing. A hyperparameter that `values` lacks is fixed at its prior median."""
        values = {**self.get_prior_medians(), **values}
        terms = [
            replace(
                term,
                amplitude=resolve_hyperparameter(term.amplitude, values),
                length=resolve_hyperparameter(term.length, values),
            )
            for term in self.terms
        ]
        student_groups = [
            StudentGroup(group.cells, resolve_hyperparameter(group.degrees_of_freedom, values))
            for group in self.student_groups
        ]
        return replace(self, terms=terms, priors={}, student_groups=student_groups)

    def add_independent_term(self, sds: np.ndarray) -> Noise:
        """Return a copy with further independent errors, whose `(cell_count,)` sds may be zero."""
        cells = np.flatnonzero(sds)
        return replace(self, terms=[*self.terms, CovarianceTerm(cells, sds[cells])])

    def drop_discrepancy(self) -> Noise:
        """Return a copy with only the terms of measurement error."""
        return replace(self, terms=[term for term in self.terms if not term.is_discrepancy])
