"""The verdict on a posterior that was sampled without a surrogate, from a model that fails at some points."""

from hpcuq.records.diagnostics import Diagnostic, DiagnosticCode, Severity

# Reached when about 1 % of a normal posterior is cut off, which shifts its mean by 0.03 sd and its sd by 3 %.
MAX_TRUNCATED_MASS = 0.005


def assess_truncation(truncated_mass: float) -> list[Diagnostic]:
    """`truncated_mass` is the lower estimate from `hpcuq.sampling.truncation`."""
    if truncated_mass <= MAX_TRUNCATED_MASS:
        return []
    message = (
        f"The model fails where the posterior has mass: at {100 * truncated_mass:.2g} % of the points that were tried "
        "next to posterior draws. The posterior is truncated there."
    )
    advice = "Make the model succeed in that region. If it is impossible physically, exclude it through the prior."
    return [Diagnostic(DiagnosticCode.MODEL_FAILS_IN_POSTERIOR, Severity.ERROR, message, advice)]
