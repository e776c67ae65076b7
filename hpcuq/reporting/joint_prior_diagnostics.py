"""What each command says about a joint prior."""

import numpy as np

from hpcuq.analysis import settings
from hpcuq.analysis.earlier_posterior_checks import estimate_extrapolated_fraction, estimate_spurious_fraction
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity
from hpcuq.reporting.name_lists import format_names
from hpcuq.study.earlier_posterior import EarlierPosterior
from hpcuq.study.study import Study

JOINT_CALIBRATION_ADVICE = "Calibrate on both sets of data in one study."


def describe_joint_prior(study: Study) -> list[str]:
    """Return a sentence for each part of `[joint_prior]`."""
    definition = study.joint_prior_definition
    sentences = []
    if earlier := definition.earlier_posterior:
        sentences.append(
            f"The prior of {format_names(list(earlier.priors))} is the posterior in {earlier.path.parent}."
        )
        if earlier.population_parameters:
            names = format_names(earlier.population_parameters)
            sentences.append(f"That of {names} includes the spread there, as for a new experiment.")
    if definition.correlated_names:
        sentences.append(f"The priors of {format_names(definition.correlated_names)} are correlated.")
    if definition.constraints:
        sentences.append(
            f"The prior is zero unless {', and '.join(constraint.text for constraint in definition.constraints)}."
        )
    return sentences


def diagnose_joint_prior(target: TargetDistribution, draws: np.ndarray) -> list[Diagnostic]:
    """Describe the prior, and assess an earlier posterior at the `(draws, variables)` of the new one."""
    study = target.study
    if study.joint_prior is None:
        return []
    diagnostics = [Diagnostic(DiagnosticCode.JOINT_PRIOR, Severity.NOTE, " ".join(describe_joint_prior(study)))]
    earlier = study.joint_prior_definition.earlier_posterior
    if earlier is None:
        return diagnostics
    diagnostics += _diagnose_source(study, earlier)

    spurious_fraction = estimate_spurious_fraction(study.joint_prior, earlier)
    if spurious_fraction > settings.MAX_SPURIOUS_PRIOR_FRACTION:
        message = (
            f"The density fitted to the earlier posterior is inaccurate: {100 * spurious_fraction:.0f} % of it lies "
            f"outside the region that holds {100 * settings.COPULA_REGION_PROBABILITY:g} % of the earlier draws."
        )
        advice = f"{JOINT_CALIBRATION_ADVICE} Or raise `ess` in the earlier study."
        diagnostics.append(Diagnostic(DiagnosticCode.EARLIER_POSTERIOR_INACCURATE, Severity.ERROR, message, advice))

    shared_draws = draws[:, [target.variable_names.index(name) for name in earlier.priors]]
    extrapolated_fraction = estimate_extrapolated_fraction(study.joint_prior, earlier, shared_draws)
    if extrapolated_fraction > settings.MAX_EXTRAPOLATED_FRACTION:
        message = (
            f"The new data conflict with the earlier posterior: {100 * extrapolated_fraction:.0f} % of the draws lie "
            f"outside the region that holds {100 * (1 - settings.EARLIER_TAIL_PROBABILITY):g} % of it, where its "
            "density is extrapolated."
        )
        code = DiagnosticCode.EARLIER_POSTERIOR_EXTRAPOLATED
        diagnostics.append(Diagnostic(code, Severity.ERROR, message, JOINT_CALIBRATION_ADVICE))
    return diagnostics


def diagnose_ignored_dependence(study: Study, command: str) -> list[Diagnostic]:
    """Say that `screen` or `sobol` varies the parameters independently."""
    definition = study.joint_prior_definition
    diagnostics = []
    if definition.correlated_names:
        message = (
            f"`{command}` ignores the correlations of {format_names(definition.correlated_names)} in [joint_prior]: "
            "it varies the parameters independently, each over its own prior."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.PRIOR_DEPENDENCE_IGNORED, Severity.WARNING, message))
    if earlier := definition.earlier_posterior:
        message = (
            f"`{command}` ignores the correlations and modes of the earlier posterior in [joint_prior]: it varies "
            f"{format_names(list(earlier.priors))} independently, each over about its range in that posterior."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.PRIOR_DEPENDENCE_IGNORED, Severity.WARNING, message))
    return diagnostics


def _diagnose_source(study: Study, earlier: EarlierPosterior) -> list[Diagnostic]:
    diagnostics = []
    if not earlier.is_trustworthy:
        message = f"The earlier posterior in {earlier.path.parent} is not trustworthy, so neither is this one."
        advice = "Follow the advice in the earlier study's verdict, and sample both studies again."
        diagnostics.append(Diagnostic(DiagnosticCode.POSTERIOR_UNTRUSTWORTHY, Severity.ERROR, message, advice))
    repeated_outputs = [
        name
        for name, values in zip(study.data.outputs, study.data.values.T)
        if np.isfinite(values).any() and np.array_equal(values, earlier.measurements.get(name, []), equal_nan=True)
    ]
    if repeated_outputs:
        message = (
            f"The earlier study has the same measurements of {format_names(repeated_outputs)}. If it fitted them, they "
            "count twice, and this posterior is too narrow."
        )
        diagnostics.append(Diagnostic(DiagnosticCode.MEASUREMENTS_REUSED, Severity.WARNING, message))
    return diagnostics
