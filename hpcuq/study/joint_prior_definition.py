"""Validation of `[joint_prior]` against a study's parameters."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from hpcuq.errors import InputError, suggest_name
from hpcuq.io.digest import compute_digest
from hpcuq.records.provenance import JointPriorProvenance, StoredConstraint
from hpcuq.study import settings
from hpcuq.study.constraints import Constraint, parse_constraint
from hpcuq.study.earlier_posterior import EarlierPosterior, load_earlier_posterior
from hpcuq.study.gaussian_mixture import GaussianMixture
from hpcuq.study.joint_prior import JointPrior
from hpcuq.study.priors import Prior
from hpcuq.study.schema import JointPriorSpec
from hpcuq.study.score_mixture import ScoreMixture, ScoreTransform


@dataclass(frozen=True)
class JointPriorDefinition:
    """The validated section. Unlike a `JointPrior`, it needs no fit to the earlier posterior.

    Attributes:
        correlation_matrix: Of the normal scores of `correlated_names`.
        constraints: The study's own, then those of the earlier posterior.
    """

    correlated_names: list[str] = field(default_factory=list)
    correlation_matrix: np.ndarray = field(default_factory=lambda: np.zeros((0, 0)))
    constraints: list[Constraint] = field(default_factory=list)
    earlier_posterior: EarlierPosterior | None = None

    @property
    def is_empty(self) -> bool:
        return not (self.correlated_names or self.constraints or self.earlier_posterior)

    @property
    def digest_parts(self) -> list[str]:
        """What a digest of the priors must add: nothing for independent priors, whose digests predate this section."""
        parts = (self.correlated_names, self.correlation_matrix, self.constraints, self.earlier_posterior)
        return [] if self.is_empty else [compute_digest(*parts)]

    def links_to_other_variables(self, names: Collection[str]) -> bool:
        """Whether a correlation or the earlier posterior makes one of `names` depend on a variable not among them."""
        is_named = np.array([name in names for name in self.correlated_names], bool)
        earlier_names = self.earlier_posterior.priors if self.earlier_posterior else {}
        is_split = len({name in names for name in earlier_names}) > 1
        return is_split or bool(self.correlation_matrix[np.ix_(is_named, ~is_named)].any())

    def to_provenance(self) -> JointPriorProvenance:
        constraints = [
            StoredConstraint(text=own.text, parameters=own.parameters, constants=own.constants)
            for own in self.constraints
        ]
        return JointPriorProvenance(digest=self.digest_parts[0], constraints=constraints)

    def build_joint_prior(self, priors: dict[str, Prior]) -> JointPrior:
        """`priors` are those of the sampled variables, with the inferred parameters first."""
        transforms = {}
        mixture = GaussianMixture(np.ones(1), np.zeros((1, 0)), np.zeros((1, 0, 0)))
        if self.earlier_posterior is not None:
            with threadpool_limits(1):  # BLAS rounding depends on the number of threads
                density = self.earlier_posterior.fit_density()
            transforms = density.transforms
            mixture = density.mixture
        transforms = transforms | {name: ScoreTransform.from_cdf(priors[name]) for name in self.correlated_names}
        dependence = ScoreMixture(transforms, mixture.append_variables(self.correlation_matrix)) if transforms else None
        return JointPrior(priors, dependence, self.constraints)


def define_joint_prior(
    spec: JointPriorSpec, names: list[str], fixed: Mapping[str, float], spread_names: Collection[str], directory: Path
) -> JointPriorDefinition:
    """Validate `spec` for a study that infers `names`. A relative path starts from `directory`."""
    constraints = [parse_constraint(text, names, fixed) for text in spec.constraints]
    earlier_posterior = None
    if spec.posterior is not None:
        try:
            path = directory / os.path.expanduser(spec.posterior)
            earlier_posterior = load_earlier_posterior(path, names, spread_names)
        except InputError as error:
            raise InputError(f"joint_prior.posterior: {error}") from None
        programs = [constraint.program for constraint in constraints]
        constraints += [own for own in earlier_posterior.parse_constraints(names) if own.program not in programs]
    for constraint in constraints:
        for name in constraint.parameters:
            if name in spread_names:
                raise InputError(
                    f"joint_prior.constraints: {constraint.text!r} names {name}, which has a spread. Only `lower` and "
                    "`upper` can truncate the experiments' values. Delete `spread`, or infer a bounded difference."
                )

    correlated_names, correlation_matrix = _build_correlation_matrix(spec.correlations, names, fixed)
    for name in correlated_names:
        if earlier_posterior is not None and name in earlier_posterior.priors:
            raise InputError(
                f"joint_prior.correlations: the prior of {name}, with its correlations, is the posterior "
                f"{spec.posterior!r}. Delete the entries that name {name}."
            )
    return JointPriorDefinition(correlated_names, correlation_matrix, constraints, earlier_posterior)


def _build_correlation_matrix(
    entries: list[tuple[str, str, float]], names: list[str], fixed: Mapping[str, float]
) -> tuple[list[str], np.ndarray]:
    """Return the correlated parameters and their matrix. An entry that names a fixed parameter has no effect."""
    all_names = [*names, *fixed]
    matrix = np.eye(len(all_names))
    known_pairs = set()
    for first, second, correlation in entries:
        location = f"joint_prior.correlations: [{first!r}, {second!r}, {correlation:g}]"
        for name in (first, second):
            if name not in all_names:
                raise InputError(f"{location} names {name!r}, which is no parameter. {suggest_name(name, all_names)}")
        if first == second or frozenset((first, second)) in known_pairs:
            raise InputError(f"{location} repeats a parameter or a pair. List each pair of two parameters once.")
        if not abs(correlation) < 1:
            raise InputError(f"{location} needs a correlation above -1 and below 1.")
        known_pairs.add(frozenset((first, second)))
        indices = [all_names.index(first), all_names.index(second)]
        matrix[indices, indices[::-1]] = correlation

    matrix = matrix[: len(names), : len(names)]
    min_eigenvalue = np.linalg.eigvalsh(matrix).min(initial=1)
    if min_eigenvalue < settings.MIN_COPULA_EIGENVALUE:
        raise InputError(
            f"joint_prior.correlations: the matrix is not positive definite (its smallest eigenvalue is "
            f"{min_eigenvalue:.2g}). A pair that is not listed has correlation 0: add it, or weaken the others."
        )
    is_correlated = np.count_nonzero(matrix, axis=0) > 1
    return [name for name, flag in zip(names, is_correlated) if flag], matrix[np.ix_(is_correlated, is_correlated)]
