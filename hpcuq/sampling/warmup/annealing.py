"""The warm-up by annealing, for hierarchical models, in which parameters differ between experiments.

With so many variables, importance weights would collapse onto one particle. The inverse temperature therefore doubles
at each stage without reweighting. Each stage fits a Gaussian approximation to every experiment's likelihood, by
regression over the particles, and a mixture to the shared variables.
"""

from dataclasses import replace

import numpy as np

from hpcuq.probability.position import FIRST_VALUE, LOG_LIKELIHOOD, LOG_PRIOR, get_block_terms, get_value_slice
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.runtime.simd import LANE_COUNT, allocate_lanes
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.chain_state import create_positions, group_chains, ungroup_chains
from hpcuq.sampling.mixture_fitting import fit_mixture
from hpcuq.sampling.proposals.hierarchical import HierarchicalProposal
from hpcuq.sampling.proposals.mixture import MixtureProposal
from hpcuq.sampling.reparameterization import ExperimentApproximations, transform_offsets
from hpcuq.sampling.warmup import settings
from hpcuq.sampling.warmup.state import WarmupState
from hpcuq.sampling.warmup.step_size import adapt_step_size, compute_decorrelation

_CYCLE_STEPS = 4  # for the shared variables: an independence step, two local steps, and a local step of half the size
_MIN_LOG_DENSITY = -1e300  # replaces -inf, between whose values a quantile is undefined
_MIN_SD = 1e-300  # avoids dividing by zero where all particles coincide


def initialize_particles(target: TargetDistribution, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Draw the particles from the prior, and evaluate them."""
    shared_count = len(target.priors)
    parameter_count = len(target.study.priors)
    local_count = len(target.local_inputs)
    experiment_count = len(target.block_cells)
    coefficient_count = (local_count + 1) * (target.point_indices.shape[1] + 2)
    group_count = max(settings.MIN_ANNEALING_GROUPS, coefficient_count // settings.COEFFICIENTS_PER_GROUP)

    # A population mean keeps the scale of its experiments' values, so that their linear relation is preserved.
    affine_indices = [
        index for index in target.spread_indices if np.isfinite(target.priors[index].upper - target.priors[index].lower)
    ]
    uses_affine_transform = np.isin(np.arange(shared_count), affine_indices)
    values = target.sample_prior(LANE_COUNT * group_count, np.random.default_rng(seed))
    positions = create_positions(pool.density, target.priors, values, affine_indices)
    proposal = HierarchicalProposal(
        shared=MixtureProposal.from_standard_normal(shared_count)._replace(uses_affine_transform=uses_affine_transform),
        approximations=ExperimentApproximations(
            spread_indices=target.spread_indices,
            curvatures=np.zeros((experiment_count, local_count, local_count)),
            slopes=np.zeros((experiment_count, local_count, 1 + parameter_count)),
        ),
        offset_step_sizes=np.full(experiment_count, settings.INITIAL_STEP_SIZE),
    )
    return WarmupState(
        positions=_recompute_offsets(positions, proposal, pool),
        proposal=proposal,
        visited_points=np.zeros((0, shared_count)),
        uses_affine_transform=uses_affine_transform,
    )


def run_stage(state: WarmupState, target: TargetDistribution, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Run one stage. Once `inverse_temperature` reaches 1, it counts the stages at the posterior."""
    assert isinstance(state.proposal, HierarchicalProposal)
    stage_seed = [*seed, state.stage + 1]
    rng = np.random.default_rng(stage_seed)
    positions = state.positions
    log_likelihoods = get_block_terms(positions.T, target.variable_count, LOG_LIKELIHOOD)
    progress = _advance_schedule(state.inverse_temperature, log_likelihoods)
    if progress <= settings.LAST_OUTLIER_STAGE:
        positions = _replace_outliers(positions, log_likelihoods, rng)

    approximations = _fit_approximations(target, positions, min(progress, 1.0))
    points = state.visited_points if state.stage else positions[:, _get_shared_rows(target)]
    component_count = next(count for limit, count in settings.ANNEALING_COMPONENTS if progress < limit)
    mixture = fit_mixture(points, np.ones(len(points)), component_count, settings.ANNEALING_ITERATIONS, rng)
    proposal = state.proposal._replace(approximations=approximations)
    state = replace(
        state,
        positions=_recompute_offsets(positions, proposal, pool),
        proposal=proposal._replace(shared=mixture._replace(uses_affine_transform=state.uses_affine_transform)),
        stage=state.stage + 1,
        inverse_temperature=progress,
        is_finished=progress >= settings.POSTERIOR_STAGES,
    )
    return _mutate_particles(state, target, pool, stage_seed)


def _advance_schedule(inverse_temperature: float, log_likelihoods: np.ndarray) -> float:
    if inverse_temperature >= 1:
        return inverse_temperature + 1
    if inverse_temperature > 0:
        return min(1.0, settings.ANNEALING_FACTOR * inverse_temperature)
    finite = log_likelihoods[np.isfinite(log_likelihoods)]
    log_likelihood_range = np.ptp(np.quantile(finite, [settings.INITIAL_RANGE_QUANTILE, 1]))
    return float(min(1.0, settings.INITIAL_TEMPERED_RANGE / (1 + log_likelihood_range)))


def _mutate_particles(state: WarmupState, target: TargetDistribution, pool: ChainPool, seed: list[int]) -> WarmupState:
    """Move the particles, and tune the step sizes after each move."""
    proposal = state.proposal
    assert isinstance(proposal, HierarchicalProposal)
    if pool.is_direct:
        cycle_count = settings.DIRECT_ANNEALING_CYCLES
    elif state.inverse_temperature < 1:
        cycle_count = settings.TEMPERED_ANNEALING_CYCLES
    else:
        cycle_count = settings.POSTERIOR_ANNEALING_CYCLES

    positions = state.positions
    local_size = state.local_step_size
    visited_points = []
    for move in range(settings.ANNEALING_MOVES):
        step_sizes = np.array([1.0, local_size, local_size, local_size / 2])
        proposal = proposal._replace(shared=proposal.shared._replace(step_sizes=step_sizes))
        positions, acceptance_sums, trace = pool.move_particles(
            proposal,
            positions,
            inverse_temperature=min(state.inverse_temperature, 1.0),
            step_count=_CYCLE_STEPS * cycle_count,
            seed=[*seed, move],
            recorded_rows=_get_shared_rows(target),
        )
        visited_points.append(trace[:, :: settings.ANNEALING_THINNING].reshape(-1, len(target.priors)))
        shared_rates = acceptance_sums[:_CYCLE_STEPS] / cycle_count
        offset_rates = acceptance_sums[_CYCLE_STEPS:] / (_CYCLE_STEPS * cycle_count)
        local_size = float(adapt_step_size(local_size, shared_rates[1]))
        adapted_sizes = adapt_step_size(proposal.offset_step_sizes, offset_rates)
        offset_step_sizes = np.where(offset_rates > settings.INDEPENDENT_OFFSET_RATE, 1.0, adapted_sizes)
        proposal = proposal._replace(offset_step_sizes=offset_step_sizes)

    shared_decorrelation = compute_decorrelation(step_sizes, shared_rates).mean()
    offset_decorrelation = np.median(compute_decorrelation(offset_step_sizes, offset_rates))
    if shared_rates[0] > settings.INDEPENDENT_SHARED_RATE:
        proposal = proposal._replace(shared=proposal.shared._replace(step_sizes=np.array([1.0, 1.0, 1.0, local_size])))
    return replace(
        state,
        positions=positions,
        proposal=proposal,
        visited_points=np.vstack(visited_points),
        local_step_size=local_size,
        efficiency=float(min(shared_decorrelation, offset_decorrelation) / settings.DECORRELATIONS_PER_ESS),
    )


def _get_shared_rows(target: TargetDistribution) -> np.ndarray:
    """Return the rows of a position that hold the unconstrained shared variables."""
    return FIRST_VALUE + target.variable_count + np.arange(len(target.priors))


def _replace_outliers(positions: np.ndarray, log_likelihoods: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Replace particles of outlying low density, in total or in one experiment, with copies of other particles."""
    log_posteriors = positions[:, LOG_PRIOR] + positions[:, LOG_LIKELIHOOD]
    scores = np.nan_to_num(np.vstack([log_likelihoods, log_posteriors]), neginf=_MIN_LOG_DENSITY)
    lower, upper = np.quantile(scores, settings.OUTLIER_QUANTILES, axis=1, keepdims=True)
    deficits = ((lower - scores) / (upper - lower + 1)).max(axis=0)
    is_outlier = deficits > max(settings.OUTLIER_DEFICIT, np.median(deficits))
    positions = positions.copy()
    positions[is_outlier] = positions[rng.choice(np.flatnonzero(~is_outlier), is_outlier.sum())]
    return positions


def _fit_approximations(
    target: TargetDistribution, positions: np.ndarray, inverse_temperature: float
) -> ExperimentApproximations:
    """Fit a quadratic to each experiment's tempered log likelihood at the particles."""
    spread_indices = target.spread_indices
    values = positions[:, get_value_slice(target.variable_count)]
    points = target.get_points(values)
    local_inputs = target.local_inputs
    input_priors = target.study.input_priors.values()
    experiment_count = points.shape[1]
    parameter_count = len(target.study.priors)
    log_noise = np.log(values[:, parameter_count : len(target.priors) - len(spread_indices)])
    curvatures = np.zeros((experiment_count, len(local_inputs), len(local_inputs)))
    slopes = np.zeros((experiment_count, len(local_inputs), 1 + parameter_count))
    for experiment, log_likelihoods in enumerate(get_block_terms(positions.T, target.variable_count, LOG_LIKELIHOOD)):
        threshold = np.quantile(np.maximum(log_likelihoods, _MIN_LOG_DENSITY), settings.REGRESSION_TRIM_QUANTILE)
        is_used = log_likelihoods > threshold
        if is_used.sum() < settings.MIN_REGRESSION_POINTS:
            continue
        columns = points[is_used, experiment].T
        coordinates = np.column_stack([prior.to_coordinate(column) for prior, column in zip(input_priors, columns)])
        gradient, precision = _fit_concave_quadratic(coordinates, log_noise[is_used], log_likelihoods[is_used])
        curvatures[experiment] = precision[np.ix_(local_inputs, local_inputs)]
        slopes[experiment] = np.column_stack([gradient, -precision[:, :parameter_count]])[local_inputs]
        slopes[experiment][:, 1 + spread_indices] = 0  # those terms are in the curvature
    return ExperimentApproximations(spread_indices, inverse_temperature * curvatures, inverse_temperature * slopes)


def _fit_concave_quadratic(
    points: np.ndarray, covariates: np.ndarray, responses: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Fit response ≈ gᵀ x - xᵀ P x / 2 + a linear function of the covariates by least squares; return g and P.

    Negative eigenvalues of P are set to zero. `points` is `(n, dimension)` and `covariates` is `(n, any)`.
    """
    dimension = points.shape[1]
    rows, columns = np.triu_indices(dimension)
    mean = points.mean(axis=0)
    sd = points.std(axis=0) + _MIN_SD
    standard = (points - mean) / sd
    design = np.hstack([standard, standard[:, rows] * standard[:, columns], covariates])
    design -= design.mean(axis=0)
    gram = design.T @ design
    ridge = settings.REGRESSION_RIDGE * np.diag(1 + np.diag(gram))
    coefficients = np.linalg.solve(gram + ridge, design.T @ responses)

    triangle = np.zeros((dimension, dimension))
    triangle[rows, columns] = -coefficients[dimension:][: len(rows)]
    eigenvalues, eigenvectors = np.linalg.eigh(triangle + triangle.T)
    precision = (eigenvectors * eigenvalues.clip(0)) @ eigenvectors.T / np.outer(sd, sd)
    return coefficients[:dimension] / sd + precision @ mean, precision


def _recompute_offsets(positions: np.ndarray, proposal: HierarchicalProposal, pool: ChainPool) -> np.ndarray:
    """Return the same particles, evaluated, with the offsets that represent their values under `proposal`."""
    density = pool.density
    groups = group_chains(positions)
    scratch = allocate_lanes(proposal.approximations.scratch_row_count)
    for group in groups:
        transform_offsets(proposal.approximations, density.priors, group, density.variable_count, scratch, True)
    return pool.evaluate_positions(proposal, ungroup_chains(groups))
