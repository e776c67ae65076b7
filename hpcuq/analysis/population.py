"""Parameter values of a new experiment, in a hierarchical model whose parameters have a `spread`."""

from collections.abc import Mapping

import numpy as np

from hpcuq.records.posterior import NamedArrays
from hpcuq.records.summary import CalibrationSummary
from hpcuq.study.priors import Prior


def get_spread_parameters(findings: CalibrationSummary) -> list[str]:
    """Return the names of the parameters that vary between experiments."""
    hyperparameter_names = findings.summary.keys() - findings.parameters
    return [name for name in findings.parameters if f"{name}_spread" in hyperparameter_names]


def compute_population_points(
    priors: Mapping[str, Prior], variables: NamedArrays, probabilities: NamedArrays
) -> np.ndarray:
    """Return the `(draws, parameters)` values of a new experiment.

    Args:
        priors: The prior of each parameter, in column order.
        variables: Joint posterior draws, `(draws,)` by variable name.
        probabilities: For each parameter with a spread, the `(draws,)` quantile levels within its population.
            The other parameters keep their posterior draws.
    """
    columns = []
    for name, prior in priors.items():
        values = variables[name]
        if name in probabilities:
            values = prior.compute_population_quantiles(values, variables[f"{name}_spread"], probabilities[name])
        columns.append(values)
    return np.column_stack(columns)


def sample_new_experiment(
    findings: CalibrationSummary, variables: NamedArrays, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Sample a new experiment's parameters, `(draws,)` by name, for each joint draw in `variables`.

    Appending draws to `variables` leaves the values for the earlier draws unchanged.
    """
    priors = {name: Prior.from_record(findings.priors[name]) for name in findings.parameters}
    spread_names = get_spread_parameters(findings)
    draw_count = len(variables[findings.parameters[0]])
    uniform_draws = rng.random((draw_count, len(spread_names)))
    points = compute_population_points(priors, variables, dict(zip(spread_names, uniform_draws.T)))
    return dict(zip(priors, points.T))
