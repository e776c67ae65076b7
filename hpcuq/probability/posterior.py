"""The posterior distribution of a study: its variables, priors and likelihood."""

import numpy as np

from hpcuq.errors import InputError
from hpcuq.io.digest import compute_digest
from hpcuq.probability.density import Density, evaluate_log_likelihood
from hpcuq.probability.direct_model import DirectFunction, DirectModel
from hpcuq.probability.joint_prior import pack_joint_prior
from hpcuq.probability.likelihoods.mixed_segments import has_anchored_segments
from hpcuq.probability.likelihoods.protocol import LikelihoodTables, Standardizer
from hpcuq.probability.likelihoods.registry import create_likelihood
from hpcuq.probability.position import LOG_LIKELIHOOD, count_position_rows, get_block_terms, get_value_slice
from hpcuq.probability.priors import pack_priors
from hpcuq.probability.shear import Shear
from hpcuq.runtime.simd import LANE_COUNT, allocate_lanes
from hpcuq.study.limits import MAX_FACTORIZED_MEASUREMENTS
from hpcuq.study.priors import compute_quantiles
from hpcuq.study.study import Study
from hpcuq.surrogate.evaluation import PackedSurrogate, pack_surrogate
from hpcuq.surrogate.model import Surrogate


class TargetDistribution:
    """The distribution that the samplers draw from.

    Its variables are, in order: the parameters, the inferred noise variables, the population sds (`NAME_spread`), and
    each experiment's values of the parameters that have a spread and of the errors of its conditions. A *cell* is one
    entry of the flattened data table.
    A *block* is a set of cells that is predicted from one point: a dataset or, if it is hierarchical, one experiment.

    Args:
        study: Supplies the priors, the data and the noise.
        excluded_cells: Indices of cells to leave out of the likelihood, for cross-validation.

    Attributes:
        variable_names: The names of the variables that have a prior, which are all but the experiments' values.
        priors: One per name.
        variable_count: The number of variables, including the experiments' values.
        spread_indices: The indices of the parameters that have a spread.
        local_inputs: The inputs of the model that differ between experiments: those parameters, and the errors.
        block_cells: The cells of each block.
        point_indices: `(blocks, inputs)`, the variable that supplies each input of the model.
        fitted_mask: `(cells,)`, true where a cell enters the likelihood.
        measurements: `(cells,)`, zero where a cell is not fitted.
        digest: Identifies the priors, the data and the noise.
        has_anchored_errors: Whether some relative errors cannot follow each prediction, so that the learner must fix
            their size at its best one.
    """

    def __init__(self, study: Study, excluded_cells: np.ndarray | None = None) -> None:
        self.study = study
        data = study.data
        parameter_count = len(study.priors)
        spread_priors = {f"{name}_spread": prior for name, prior in study.spreads.items()}
        named_priors = study.priors | study.noise.priors | spread_priors
        self.variable_names = list(named_priors)
        self.priors = list(named_priors.values())
        self.spread_indices = np.array([self.variable_names.index(name) for name in study.spreads], int)

        self.block_cells = [
            np.sort(np.concatenate([data.experiments[index].cells for index in block])) for block in study.blocks
        ]
        block_count = len(self.block_cells)
        input_count = len(study.input_priors)
        self.local_inputs = np.append(self.spread_indices, np.arange(parameter_count, input_count))
        self.variable_count = len(self.priors) + block_count * len(self.local_inputs)
        experiment_variables = np.arange(len(self.priors), self.variable_count).reshape(block_count, -1)
        self.point_indices = np.tile(np.arange(input_count), (block_count, 1))
        self.point_indices[:, self.local_inputs] = experiment_variables

        self.fitted_mask = data.fitted.copy()
        if excluded_cells is not None:
            self.fitted_mask[excluded_cells] = False
        self.measurements = np.where(self.fitted_mask, data.values.ravel(), 0.0)
        noise = study.noise
        # A normal error model adds no part, so that it keeps the digest of its stored chains.
        distribution = [noise.log_cells, noise.student_groups] if len(noise.log_cells) or noise.student_groups else []
        self.digest = compute_digest(
            named_priors,
            self.block_cells,
            self.measurements,
            self.fitted_mask,
            noise.terms,
            *distribution,
            *study.joint_prior_definition.digest_parts,
        )

        self.has_anchored_errors = has_anchored_segments(noise, np.flatnonzero(self.fitted_mask))
        if self.has_anchored_errors and (study.spec.surrogate.kind == "none" or not study.spec.surrogate.refine):
            raise InputError(
                f"noise: `relative_sd` among over {MAX_FACTORIZED_MEASUREMENTS} correlated measurements needs a "
                'refined surrogate. Delete `kind` and `refine` under [surrogate], or use `sd` with `transform = "log"`.'
            )
        if study.error_priors:
            self.digest = compute_digest(self.digest, [experiment.condition_errors for experiment in data.experiments])

        self.likelihood = create_likelihood(study.noise)
        self._compiled_likelihood = self.likelihood.compile_for_data(
            data.values.ravel(), self.fitted_mask, self.block_cells, first_noise_index=parameter_count
        )

    @property
    def is_hierarchical(self) -> bool:
        """Whether any input of the model differs between experiments."""
        return len(self.local_inputs) > 0

    def get_points(self, variables: np.ndarray) -> np.ndarray:
        """Select the model's `(n, blocks, parameters)` inputs from `(n, variable_count)` variables."""
        return variables[:, self.point_indices]

    def get_noise_values(self, variables: np.ndarray) -> dict[str, float]:
        """Select the inferred noise variables, by name, from one `(variable_count,)` draw."""
        return {name: float(variables[self.variable_names.index(name)]) for name in self.study.noise.priors}

    def sample_shared_prior(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `(draw_count, len(priors))` values from the prior, without the experiments' values."""
        draws = compute_quantiles(self.priors, rng.random((draw_count, len(self.priors))))
        if joint_prior := self.study.joint_prior:
            draws[:, [self.variable_names.index(name) for name in joint_prior.priors]] = joint_prior.sample(
                draw_count, rng
            )
        return draws

    def sample_prior(self, draw_count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `(draw_count, variable_count)` values from the prior."""
        draws = self.sample_shared_prior(draw_count, rng)
        block_count = len(self.block_cells)
        spread_count = len(self.spread_indices)
        population_sds = draws[:, len(self.priors) - spread_count :]
        experiment_values = np.zeros((draw_count, block_count, spread_count))
        for spread, parameter in enumerate(self.spread_indices):
            experiment_values[:, :, spread] = self.priors[parameter].compute_population_quantiles(
                draws[:, parameter, None], population_sds[:, spread, None], rng.random((draw_count, block_count))
            )
        errors = rng.standard_normal((draw_count, block_count, len(self.study.error_priors)))
        experiment_values = np.concatenate([experiment_values, errors], axis=2)
        return np.hstack([draws, experiment_values.reshape(draw_count, -1)])

    def build_density(self, model: Surrogate | DirectFunction, algorithm: str = "auto") -> Density:
        """Combine this distribution with a model, in the form that the samplers evaluate.

        Args:
            model: A surrogate, into whose coefficients the data and the noise are folded, or a function that is called
                at every step.
            algorithm: The sampler's. Only `auto` works in unconstrained variables, which a shear requires.
        """
        likelihood = self._compiled_likelihood
        if isinstance(model, Surrogate):
            tables, matrices = likelihood.fold_surrogate(model)
            density = self._assemble_density(tables, pack_surrogate(model, matrices, mask_failures=True))
            if algorithm != "auto" or self.is_hierarchical:
                return density
            return density._replace(shear=Shear.from_surrogate(model, self.priors))
        direct_model = DirectModel(
            function=model,
            point_shape=self.point_indices.shape if self.is_hierarchical else self.point_indices.shape[1:],
            compute_residuals=likelihood.compute_residuals,
            cell_count=len(self.measurements),
            residual_count=likelihood.residual_count,
        )
        return self._assemble_density(likelihood.tables, direct_model)

    def compute_log_likelihood(self, variables: np.ndarray, outputs: np.ndarray) -> np.ndarray:
        """Compute the log likelihood of each block from outputs that are already known.

        Args:
            variables: `(n, variable_count)`; only the noise variables are read.
            outputs: `(n, cells)` outputs of the model.

        Returns:
            `(n, blocks)`, NaN where a run failed.
        """
        likelihood = self._compiled_likelihood
        position = allocate_lanes(count_position_rows(self.variable_count, len(self.block_cells)))
        lane_residuals = allocate_lanes(likelihood.residual_count)
        scratch = allocate_lanes(likelihood.tables.scratch_row_count)
        residuals = likelihood.compute_residuals(outputs)
        log_likelihoods = np.zeros((len(outputs), len(self.block_cells)))
        for start in range(0, len(outputs), LANE_COUNT):
            batch = slice(start, start + LANE_COUNT)
            lane_count = len(outputs[batch])
            position[get_value_slice(self.variable_count), :lane_count] = variables[batch].T
            lane_residuals[:, :lane_count] = residuals[:, batch]
            evaluate_log_likelihood(likelihood.tables, self.variable_count, position, lane_residuals, scratch)
            log_likelihoods[batch] = get_block_terms(position, self.variable_count, LOG_LIKELIHOOD)[:, :lane_count].T
        return log_likelihoods

    def build_standardizers(self, noise_values: dict[str, float]) -> list[Standardizer]:
        """Build, per block, the map from outputs to residuals that are standard normal at these `noise_values`."""
        return self._compiled_likelihood.build_standardizers(noise_values)

    def _assemble_density(self, tables: LikelihoodTables, model: PackedSurrogate | DirectModel) -> Density:
        return Density(
            priors=pack_priors(self.priors),
            joint_prior=pack_joint_prior(self.study.joint_prior, self.variable_names),
            spread_indices=self.spread_indices,
            variable_count=self.variable_count,
            point_indices=self.point_indices.ravel(),
            likelihood_tables=tables,
            model=model,
            shear=Shear.create_empty(),
        )
