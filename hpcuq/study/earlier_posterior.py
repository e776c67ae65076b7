"""The posterior of an earlier calibration, as the prior of the parameters that a study shares with it."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from hpcuq.errors import InputError
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.provenance import StoredConstraint
from hpcuq.study import settings
from hpcuq.study.constraints import Constraint, find_feasible_points, parse_constraint
from hpcuq.study.gaussian_mixture import fit_truncated_mixture
from hpcuq.study.priors import FLAT, NORMAL, Prior, find_supported_points
from hpcuq.study.score_mixture import ScoreMixture, ScoreTransform, to_scores, to_values


@dataclass(frozen=True)
class EarlierPosterior:
    """The joint draws of the shared variables.

    Attributes:
        path: Its `posterior.h5`.
        draws: `(draws, variables)`, chain after chain.
        priors: By variable, a simple distribution with the earlier prior's bounds and about the draws' range. It stands
            for the marginal where one is needed, as for a grid.
        constraints: Those of the earlier study that name only shared parameters.
        population_parameters: They had a spread and now have none, so their draws are those of a new experiment.
        is_trustworthy: The earlier verdict.
        measurements: `(rows,)` by output.
    """

    path: Path
    draws: np.ndarray
    priors: dict[str, Prior]
    constraints: list[StoredConstraint]
    population_parameters: list[str]
    is_trustworthy: bool
    measurements: dict[str, np.ndarray]

    def to_digest_fields(self) -> dict[str, object]:
        return {"variables": list(self.priors), "draws": self.draws}

    def parse_constraints(self, names: list[str]) -> list[Constraint]:
        """Compile the constraints for points whose columns are `names`."""
        return [
            parse_constraint(stored["text"], _mask_names(names, stored["constants"]), stored["constants"])
            for stored in self.constraints
        ]

    def fit_density(self) -> ScoreMixture:
        """Fit a Gaussian mixture to the draws, in whichever of two sets of transforms suits them better.

        Normal scores remove a bound that the draws reach. They also bend a straight ridge, so the second candidate
        leaves strongly correlated variables affine, and truncates the mixture.
        """
        coordinates = _to_coordinates(self.priors, self.draws)
        is_normal = np.array([prior.family == NORMAL for prior in self.priors.values()])
        is_interior = is_normal & list(map(_is_far_from_bounds, self.priors.values(), coordinates.T, strict=True))
        is_on_ridge = is_normal & _find_ridge_variables(coordinates)
        masks = dict.fromkeys([tuple(is_interior), tuple(is_interior | is_on_ridge)])
        return max(map(self._fit_with_transforms, masks), key=lambda candidate: candidate[1])[0]

    def _fit_with_transforms(self, is_affine: tuple[bool, ...]) -> tuple[ScoreMixture, float]:
        """Return the fit, and its mean held-out log density in the priors' coordinates."""
        transforms = {
            name: ScoreTransform.from_location_and_scale(prior) if flag else ScoreTransform.from_cdf(prior)
            for (name, prior), flag in zip(self.priors.items(), is_affine)
        }
        region = partial(_find_supported_scores, transforms, self.parse_constraints(list(self.priors)))
        mixture, score = fit_truncated_mixture(to_scores(transforms, self.draws), region)
        held_out_draws = self.draws[int((1 - settings.MIXTURE_HELD_OUT_FRACTION) * len(self.draws)) :]
        score += sum(own.compute_log_slopes(row).mean() for own, row in zip(transforms.values(), held_out_draws.T))
        return ScoreMixture(transforms, mixture), score


def load_earlier_posterior(path: Path, parameter_names: list[str], spread_names: Collection[str]) -> EarlierPosterior:
    """Read the results at `path` for a study that infers `parameter_names`, of which `spread_names` have a spread."""
    from hpcuq.io.stored_posterior import find_posterior_file, open_posterior

    record = open_posterior(path)
    findings = record.findings
    shared_names = [name for name in parameter_names if name in findings.parameters]
    if not shared_names:
        raise InputError(
            f"{path} has none of the parameters that this study infers. It has {', '.join(findings.parameters)}."
        )
    priors = {name: Prior.from_record(stored) for name, stored in findings.priors.items()}
    draws = {name: _read_thinned_draws(record, name) for name in shared_names}
    population_parameters = []
    for index, name in enumerate(shared_names):
        spread_name = f"{name}_spread"
        if spread_name not in priors or spread_name in findings.parameters:
            continue
        sds = _read_thinned_draws(record, spread_name)
        if name in spread_names:
            draws[spread_name] = sds
        else:
            probabilities = np.random.default_rng(index).random(len(sds))
            draws[name] = priors[name].compute_population_quantiles(draws[name], sds, probabilities)
            population_parameters.append(name)

    distinct_count = min(len(np.unique(values)) for values in draws.values())
    min_count = settings.MIN_EARLIER_DRAWS_PER_VARIABLE * len(draws)
    if distinct_count < min_count:
        raise InputError(
            f"{path} has {distinct_count} distinct draws; at least {min_count} are required. Sample it for longer."
        )
    stored_joint_prior = record.provenance.get("joint_prior")
    constraints = stored_joint_prior["constraints"] if stored_joint_prior else []
    joint_draws = np.column_stack(list(draws.values()))
    return EarlierPosterior(
        path=find_posterior_file(path),
        draws=joint_draws,
        priors=approximate_marginals({name: priors[name] for name in draws}, joint_draws),
        constraints=[stored for stored in constraints if set(stored["parameters"]) <= set(shared_names)],
        population_parameters=population_parameters,
        is_trustworthy=findings.trustworthy,
        measurements=dict(record.observed_data),
    )


def _read_thinned_draws(record: PosteriorRecord, name: str) -> np.ndarray:
    draws = record.posterior[name].ravel()
    return draws[np.linspace(0, len(draws) - 1, min(len(draws), settings.MAX_EARLIER_DRAWS)).astype(int)]


def approximate_marginals(priors: dict[str, Prior], draws: np.ndarray) -> dict[str, Prior]:
    """Replace each earlier prior by a normal one within its bounds, unless the `(draws, variables)` are about as wide.

    A uniform prior on a ridge is always replaced, because only a normal one has an affine score.
    """
    coordinates = _to_coordinates(priors, draws)
    marginals = {}
    for (name, prior), column, is_on_ridge in zip(priors.items(), coordinates.T, _find_ridge_variables(coordinates)):
        is_wide = prior.cdf(prior.from_coordinate(column)).std() > settings.RETAINED_PRIOR_SD_RATIO / np.sqrt(12)
        if is_wide and not (is_on_ridge and prior.family == FLAT):
            marginals[name] = prior
        else:
            marginals[name] = replace(
                prior, family=NORMAL, location=float(column.mean()), scale=float(column.std()), shape=1.0
            )
    return marginals


def _to_coordinates(priors: dict[str, Prior], draws: np.ndarray) -> np.ndarray:
    return np.column_stack([prior.to_coordinate(column) for prior, column in zip(priors.values(), draws.T)])


def _find_ridge_variables(coordinates: np.ndarray) -> np.ndarray:
    """Return a mask of the columns that a linear regression on the others largely explains."""
    unexplained_variances = 1 / np.diag(np.linalg.inv(np.atleast_2d(np.corrcoef(coordinates.T))))
    return unexplained_variances < settings.RIDGE_VARIANCE_FRACTION


def _is_far_from_bounds(prior: Prior, coordinates: np.ndarray) -> bool:
    margin = settings.INTERIOR_MARGIN * coordinates.std()
    return bool(prior.lower < coordinates.min() - margin and coordinates.max() + margin < prior.upper)


def _find_supported_scores(
    transforms: dict[str, ScoreTransform], constraints: list[Constraint], scores: np.ndarray
) -> np.ndarray:
    values = to_values(transforms, scores)
    priors = [transform.prior for transform in transforms.values()]
    return find_supported_points(priors, values) & find_feasible_points(constraints, values)


def _mask_names(names: list[str], masked_names: Collection[str]) -> list[str]:
    """Keep the columns' positions, but hide the names that stand for the earlier study's fixed values."""
    return [f"{name} (inferred)" if name in masked_names else name for name in names]
