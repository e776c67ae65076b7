"""Fit the surrogate of all output blocks to the current design."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace

import numpy as np

from hpcuq.active_learning import reweighting, settings
from hpcuq.active_learning.fitting import BlockFit, fit_block
from hpcuq.active_learning.rounding import detect_rounding, remove_steps
from hpcuq.active_learning.runs import DesignOutputs
from hpcuq.active_learning.training_set import BlockObservations, FitTask
from hpcuq.errors import InputError
from hpcuq.io.digest import compute_digest
from hpcuq.io.hdf5.design import serialize_fit_state
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.design import UNKNOWN_FIT_DIGEST, DesignState, PointRole
from hpcuq.surrogate.basis import PolynomialBasis
from hpcuq.surrogate.hyperparameters import convert_hyperparameters
from hpcuq.surrogate.model import Surrogate
from hpcuq.surrogate.serialization import SurrogateFile
from hpcuq.surrogate.sparse_grid import interpolate_outputs

type MapFunction = Callable[[Callable[[FitTask], BlockFit], list[FitTask]], Iterable[BlockFit]]


@dataclass(frozen=True)
class SurrogateFit:
    surrogate: Surrogate
    digest: str  # of everything that the surrogate was fitted from
    target: TargetDistribution  # with the solver's noise added to the errors
    observations: list[BlockObservations]
    block_fits: list[BlockFit]  # empty without refinement


class SurrogateBuilder:
    """Fits a Gaussian process per block or, without refinement, interpolates the grid. Estimates go into `design`.

    A fit is a function of `design` and the runs. If `previous` was fitted from the same, its surrogate is returned:
    another processor or library would round a new fit differently, which would restart the chains.
    """

    def __init__(
        self,
        target: TargetDistribution,
        design: DesignState,
        outputs: DesignOutputs,
        map_function: MapFunction,
        previous: SurrogateFile | None,
    ) -> None:
        self._plain_target = target
        self._priors = list(target.study.input_priors.values())
        self._design = design
        self._outputs = outputs
        self._map_function = map_function
        self._previous = previous
        self._block_indices = range(len(design.blocks))
        self._noisy_target = self._add_solver_noise()
        self._target = self._noisy_target

    def fit_surrogate(self, updated_blocks: Collection[int] = ()) -> SurrogateFit:
        """Fit each block to its finished runs, except its check's.

        A block that has a check keeps the fit that is being checked, unless its index is in `updated_blocks`.
        """
        design = self._design
        study = self._plain_target.study
        fit_indices = [self._get_fit_indices(index, index in updated_blocks) for index in self._block_indices]
        observations = self._list_observations(fit_indices)
        if study.spec.surrogate.refine:
            block_fits = self._fit_blocks(observations, fit_indices, refit=False)
            is_open = all(state.check is None for state in design.blocks)
            if is_open and self._update_rounding(block_fits):
                block_fits = self._fit_blocks(observations, fit_indices, refit=True)
            if is_open and self._update_solver_noise(block_fits):
                observations = self._list_observations(fit_indices)
                block_fits = self._fit_blocks(observations, fit_indices, refit=True)
            blocks = [fit.block for fit in block_fits]
            all_runs = [fit.task.runs for fit in block_fits]
        else:
            block_fits = []
            grid_indices = design.get_point_indices(0, PointRole.GRID)
            all_runs = [self._outputs.get_runs(index, grid_indices) for index in range(len(design.blocks))]
            blocks = [
                replace(interpolate_outputs(self._get_basis(), runs.points, runs.outputs).blocks[0], cells=own.cells)
                for runs, own in zip(all_runs, observations)
            ]

        digest = compute_digest(
            design.design_digest,
            design.target_digest,
            design.noise_values,
            design.solver_noise_sds,
            [(runs.points, runs.outputs) for runs in all_runs],
            [(state.fit and serialize_fit_state(state.fit), state.chi_square_level) for state in design.blocks],
        )
        surrogate = Surrogate(self._get_basis(), blocks, list(study.input_priors))
        if self._previous is not None and self._is_same_fit(self._previous, surrogate, digest, observations):
            surrogate = self._previous.surrogate
        return SurrogateFit(surrogate, digest, self._target, observations, block_fits)

    def _is_same_fit(
        self, previous: SurrogateFile, surrogate: Surrogate, digest: str, observations: list[BlockObservations]
    ) -> bool:
        """Format 1 computed another digest, so the two are compared at the points of its checks."""
        checks = [
            state.check for state in self._design.blocks if state.check and state.check.fit_digest == UNKNOWN_FIT_DIGEST
        ]
        if previous.fit_digest == digest or len(checks) < len(observations):
            return previous.fit_digest == digest
        if (previous.surrogate.parameters, previous.surrogate.cell_count) != (
            surrogate.parameters,
            surrogate.cell_count,
        ):
            return False
        for check, own in zip(checks, observations):
            points = self._design.points[check.point_indices]
            differences = (previous.surrogate(points) - surrogate(points))[:, own.cells] / own.error_sds
            if np.nansum(differences**2, axis=1).max() > settings.SAME_FIT_TOLERANCE**2:
                return False
        return True

    def update_box(self, block_fits: list[BlockFit]) -> None:
        """Narrow the basis to the best runs, so that the hyperparameters' priors suit a posterior of any width."""
        design = self._design
        if not block_fits or any(state.check for state in design.blocks):
            return
        basis = self._get_basis()
        near_points = np.vstack([get_near_points(fit) for fit in block_fits])
        coordinates = basis.box.mean(axis=1) + near_points * np.ptp(basis.box, axis=1) / 2
        prior_box = np.array([prior.grid_bounds for prior in self._priors])
        widths = np.minimum(settings.BOX_TO_RANGE_RATIO * np.ptp(coordinates, axis=0), np.ptp(prior_box, axis=1))
        widths = np.maximum(widths, settings.MIN_BOX_FRACTION * np.ptp(prior_box, axis=1))
        lower = np.clip(np.median(coordinates, axis=0) - widths / 2, prior_box[:, 0], prior_box[:, 1] - widths)
        has_moved = np.abs(lower - basis.box[:, 0]) > widths / 2
        is_changed = has_moved | (np.abs(np.log(widths / np.ptp(basis.box, axis=1))) > np.log(2))
        if not is_changed.any():
            return
        design.box = np.where(is_changed[:, None], np.column_stack([lower, lower + widths]), basis.box)
        for state in design.blocks:
            if state.fit is not None:
                vector = convert_hyperparameters(state.fit.hyperparameters, basis.box, design.box)
                state.fit = replace(state.fit, hyperparameters=vector)

    def _get_basis(self) -> PolynomialBasis:
        basis = PolynomialBasis.from_priors(self._priors, self._design.degrees)
        box = basis.box if self._design.box is None else self._design.box
        return replace(basis, box=box, rounding=self._design.rounding)

    def _get_fit_indices(self, block_index: int, is_updated: bool) -> np.ndarray:
        state = self._design.blocks[block_index]
        point_indices = self._outputs.list_finished_points(block_index)
        if state.check is None or state.fit is None:
            return point_indices
        return np.setdiff1d(point_indices, state.check.point_indices) if is_updated else state.fit.point_indices

    def _fit_blocks(
        self, observations: list[BlockObservations], fit_indices: list[np.ndarray], refit: bool
    ) -> list[BlockFit]:
        tasks = []
        for block_index, state in enumerate(self._design.blocks):
            point_indices = fit_indices[block_index]
            is_frozen = state.fit is not None and not refit and np.array_equal(state.fit.point_indices, point_indices)
            task = FitTask(
                basis=self._get_basis(),
                priors=self._priors,
                joint_prior=self._plain_target.study.joint_parameter_prior,
                observations=observations[block_index],
                runs=self._outputs.get_runs(block_index, point_indices),
                state=state.fit,
                chi_square_level=state.chi_square_level,
                is_frozen=is_frozen,
            )
            tasks.append(task)
        fits = list(self._map_function(fit_block, tasks))
        for state, fit in zip(self._design.blocks, fits):
            state.fit = fit.state
        return fits

    def _list_observations(self, fit_indices: list[np.ndarray]) -> list[BlockObservations]:
        """Also updates the target, whose relative errors may be anchored at the best run."""
        block_runs = [self._outputs.get_runs(index, fit_indices[index]) for index in self._block_indices]
        self._target = reweighting.anchor_relative_errors(self._noisy_target, block_runs, self._design.noise_values)
        target = reweighting.approximate_as_normal(self._target, block_runs, self._design.noise_values)
        data = target.study.data
        noise_values = target.study.noise.get_prior_medians() | self._design.noise_values
        error_sds = np.sqrt(target.study.noise.compute_variances(noise_values))
        experiment_indices = np.repeat(data.row_experiment_indices, len(data.outputs))
        observations = []
        for cells, standardize in zip(target.block_cells, target.build_standardizers(self._design.noise_values)):
            # A block without fitted cells is scored by its held-out ones.
            is_scored = target.fitted_mask[cells] if target.fitted_mask[cells].any() else data.measured.ravel()[cells]
            block_observations = BlockObservations(
                cells=cells,
                measurements=np.where(is_scored, data.values.ravel()[cells], np.nan),
                error_sds=np.where(is_scored, error_sds[cells], np.inf),
                experiment_indices=np.unique(experiment_indices[cells], return_inverse=True)[1],
                standardize=standardize,
            )
            observations.append(block_observations)
        return observations

    def _update_rounding(self, block_fits: list[BlockFit]) -> bool:
        """Test the block with the roughest fit. If a parameter is rounded, that explains the steps found so far."""
        roughest_fit = max(block_fits, key=lambda fit: np.median(fit.left_out_variances))
        rounding = None if roughest_fit.task.is_frozen else detect_rounding(roughest_fit)
        if rounding is None:
            return False
        self._design.rounding = rounding
        for state, fit in zip(self._design.blocks, block_fits):
            state.fit = remove_steps(fit.state)
        return True

    def _update_solver_noise(self, block_fits: list[BlockFit]) -> bool:
        """Adopt the fits' estimates of the noise, if they change the errors' variances noticeably."""
        design = self._design
        sds = np.zeros(self._plain_target.study.data.values.size)
        old_sds = sds.copy() if design.solver_noise_sds is None else design.solver_noise_sds
        changes = [0.0]
        for fit in block_fits:
            observations = fit.task.observations
            if fit.solver_noise_sds is not None:
                sds[observations.cells] = np.where(observations.is_measured, fit.solver_noise_sds, 0.0)
            variance_changes = (sds**2 - old_sds**2)[observations.cells] / observations.error_sds**2
            changes.append(abs(variance_changes.sum()) / max(observations.is_measured.sum(), 1))
        if max(changes) < settings.NOISE_UPDATE_THRESHOLD and sds.any() == old_sds.any():
            return False
        design.solver_noise_sds = sds if sds.any() else None
        self._noisy_target = self._add_solver_noise()
        return True

    def _add_solver_noise(self) -> TargetDistribution:
        """If the errors cannot take another term, the error bound accounts for the noise instead."""
        sds = self._design.solver_noise_sds
        if sds is not None:
            study = copy(self._plain_target.study)
            study.noise = study.noise.add_independent_term(sds)
            with suppress(InputError):
                return TargetDistribution(study)
        return self._plain_target


def get_near_points(fit: BlockFit) -> np.ndarray:
    """The standard training points that fit the data best."""
    training = fit.training
    count = max((training.chi_squares <= training.near_chi_square).sum(), 2 * len(fit.task.priors) + 4)
    return training.inputs.standard_points[np.argsort(training.chi_squares)[:count]]
