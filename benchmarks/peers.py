"""Other libraries' samplers on hpcuq's log density: a surrogate, independent errors and uniform priors, in float64.

Each sampler starts from `posterior_draws`, and is given their covariance if it can use one. `box` is
`(parameters, 2)`: the bounds of the priors.
"""

import time
from typing import NamedTuple

import blackjax
import emcee
import jax
import jax.numpy as jnp
import numpy as np

from hpcuq.surrogate.tasmanian import import_tasmanian

jax.config.update("jax_enable_x64", True)


class TimedDraws(NamedTuple):
    draws: np.ndarray  # (chain, draw, parameter)
    seconds: float  # compilation excluded
    step_count: int  # of all chains


def build_jax_surrogate(basis, block):
    """Return the function from one point to the outputs of one block of a surrogate."""
    centre = basis.box.mean(axis=1)
    half_width = np.ptp(basis.box, axis=1) / 2
    degrees = basis.degrees
    # For each term, the indices of its non-constant factors in the flattened table of Legendre polynomials.
    factor_indices = np.zeros((len(degrees), (degrees > 0).sum(axis=1).max()), int)
    for term, term_degrees in enumerate(degrees):
        axes = np.flatnonzero(term_degrees)
        factor_indices[term, : len(axes)] = term_degrees[axes] * len(centre) + axes

    def predict_outputs(point, coefficients=block.coefficients, centres=block.centres, warp=block.warp):
        t = (point - centre) / half_width
        legendre = [jnp.ones_like(t), t]
        for k in range(2, degrees.max() + 1):
            legendre.append(((2 * k - 1) * t * legendre[-1] - (k - 1) * legendre[-2]) / k)
        table = jnp.concatenate(legendre)
        features = table[factor_indices[:, 0]]
        for column in factor_indices.T[1:]:
            features = features * table[column]
        if len(centres):
            warped = warp[0] * jnp.arcsinh(warp[1] * (t - warp[2]))
            r = jnp.sqrt(((warped - centres) ** 2).sum(axis=1))
            matern_features = (1 + r * (1 + r * (2 / 5 + r / 15))) * jnp.exp(-r)
            features = jnp.concatenate([features, matern_features])
        return features @ coefficients

    return predict_outputs


def build_jax_log_likelihood(surrogate, measurements, sd):
    predict_outputs = build_jax_surrogate(surrogate.basis, surrogate.blocks[0])
    return lambda point: -0.5 * jnp.sum(((predict_outputs(point) - measurements) / sd) ** 2)


def run_blackjax_chains(algorithm, initial_positions, step_count):
    """Run one chain per initial position, under `vmap` and `scan`."""
    chain_count = len(initial_positions)

    def advance_chains(states, key):
        states, _ = jax.vmap(algorithm.step)(jax.random.split(key, chain_count), states)
        return states, states.position

    def sample_chains(key):
        initial_states = jax.vmap(algorithm.init)(jnp.asarray(initial_positions))
        return jax.lax.scan(advance_chains, initial_states, jax.random.split(key, step_count))[1]

    compiled = jax.jit(sample_chains).lower(jax.random.key(0)).compile()
    start_time = time.perf_counter()
    draws = compiled(jax.random.key(0)).block_until_ready()
    return TimedDraws(np.swapaxes(draws, 0, 1), time.perf_counter() - start_time, step_count * chain_count)


def run_random_walk(log_likelihood, box, posterior_draws, chain_count, step_count):
    def compute_log_density(point):
        is_inside = jnp.all((point >= box[:, 0]) & (point <= box[:, 1]))
        return jnp.where(is_inside, log_likelihood(point), -jnp.inf)

    proposal_factor = np.linalg.cholesky(np.cov(posterior_draws.T)) * 2.38 / np.sqrt(len(box))
    algorithm = blackjax.normal_random_walk(compute_log_density, jnp.asarray(proposal_factor))
    return run_blackjax_chains(algorithm, posterior_draws[:chain_count], step_count)


def run_nuts(log_likelihood, box, posterior_draws, chain_count, step_count):
    """NUTS on the logits of the parameters, with a dense mass matrix. Its adaptation is not timed."""
    lower = box[:, 0]
    width = box[:, 1] - box[:, 0]

    def compute_log_density(z):
        log_jacobian = jnp.sum(jax.nn.log_sigmoid(z) + jax.nn.log_sigmoid(-z))
        return log_likelihood(lower + width * jax.nn.sigmoid(z)) + log_jacobian

    logits = np.log(posterior_draws - lower) - np.log(lower + width - posterior_draws)
    adaptation = blackjax.window_adaptation(blackjax.nuts, compute_log_density, is_mass_matrix_diagonal=False)
    (_, tuning), _ = adaptation.run(jax.random.key(1), jnp.asarray(logits[0]), 1000)
    result = run_blackjax_chains(blackjax.nuts(compute_log_density, **tuning), logits[:chain_count], step_count)
    return result._replace(draws=lower + width / (1 + np.exp(-result.draws)))


def run_emcee(batch_log_likelihood, box, posterior_draws, chain_count, step_count):
    def compute_log_density(points):
        is_inside = ((points >= box[:, 0]) & (points <= box[:, 1])).all(axis=1)
        return np.where(is_inside, batch_log_likelihood(points), -np.inf)

    moves = emcee.moves.DEMove()
    sampler = emcee.EnsembleSampler(chain_count, len(box), compute_log_density, vectorize=True, moves=moves)
    start_time = time.perf_counter()
    sampler.run_mcmc(posterior_draws[:chain_count], step_count)
    return TimedDraws(sampler.get_chain().swapaxes(0, 1), time.perf_counter() - start_time, step_count * chain_count)


def run_dream(batch_log_likelihood, box, posterior_draws, chain_count, step_count):
    import_tasmanian()
    import TasmanianDREAM as DREAM

    state = DREAM.State(chain_count, len(box))
    state.setState(np.ascontiguousarray(posterior_draws[:chain_count]))
    domain = DREAM.Domain("hypercube", box[:, 0].copy(), box[:, 1].copy())
    jitter = DREAM.IndependentUpdate("gaussian", 1e-4)
    scale = DREAM.DifferentialUpdate(int(168 / np.sqrt(len(box))))  # 2.38 / sqrt(2 d), in percent
    start_time = time.perf_counter()
    DREAM.Sample(0, step_count, batch_log_likelihood, domain, state, jitter, scale, typeForm=DREAM.typeLogform)
    seconds = time.perf_counter() - start_time
    draws = state.getHistory().reshape(step_count, chain_count, -1).swapaxes(0, 1)
    return TimedDraws(draws, seconds, step_count * chain_count)
