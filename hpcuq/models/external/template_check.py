"""Test rendering of an experiment's templates, so that their errors are reported before any run."""

from collections.abc import Iterator

import numpy as np

from hpcuq.errors import InputError
from hpcuq.models.external.run_specification import RunSpecification
from hpcuq.models.settings import TEMPLATE_CHECK_POINT_COUNT, TEMPLATE_CHECK_QUANTILE
from hpcuq.study.study import Study


def check_templates(specification: RunSpecification, study: Study) -> None:
    """Raise `InputError` if a template is invalid, or is undefined throughout the prior.

    A template that is undefined at only some points is accepted, and fails the runs at those points.
    """
    reason = ""
    for quantiles in _generate_quantiles(len(study.priors)):
        point = {name: float(prior.quantile(level)) for (name, prior), level in zip(study.priors.items(), quantiles)}
        point |= study.fixed
        try:
            specification.render_decks(point)
            specification.render_commands(point)
            specification.render_environment(point, expand_variables=False)
        except ArithmeticError as error:
            reason = reason or str(error)
        else:
            return
    raise InputError(f"{reason} The template is undefined at all {TEMPLATE_CHECK_POINT_COUNT} points that were tried.")


def _generate_quantiles(parameter_count: int) -> Iterator[np.ndarray]:
    yield np.full(parameter_count, TEMPLATE_CHECK_QUANTILE)
    yield from np.random.default_rng(0).random((TEMPLATE_CHECK_POINT_COUNT - 1, parameter_count))
