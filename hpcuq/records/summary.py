"""The summary of a calibration: what the closing table, the report and `Result.findings` show.

The sub-records are dictionaries, because users' programs index them. Their keys are part of the public API and of the
file format.
"""

from dataclasses import astuple, dataclass, field
from math import nan
from typing import NotRequired, TypedDict

from hpcuq.records.diagnostics import MISFIT_CODES, Diagnostic, Severity, has_errors


class VariableSummary(TypedDict):
    """The marginal posterior of one variable, and the convergence diagnostics of its chains."""

    mean: float
    sd: float
    q05: float
    q50: float
    q95: float
    rhat: float
    ess_bulk: float
    ess_tail: float


class PriorSummary(TypedDict):
    """The definition of a prior. `hpcuq.study.priors.Prior` explains the fields."""

    family: int
    logarithmic: bool
    location: float
    scale: float
    shape: float
    lower: float
    upper: float


class SamplerSummary(TypedDict):
    algorithm: str
    chains: int
    steps: int
    thin: int
    burn_in: int
    acceptance: float  # fraction of the proposals
    failed: NotRequired[float]  # fraction of the proposals at which the model returned NaN
    evaluations: int  # of the density, warm-up included
    seconds: float


class CheckSummary(TypedDict):
    """The comparison of the surrogate with the model at posterior draws that it was not fitted to."""

    passed: bool
    bound: float  # upper confidence bound on the error, in posterior sd
    tolerance: float  # the largest bound that passes
    points: int
    failed: int  # points at which the model failed


class BatchSummary(TypedDict):
    """One batch of runs in the history of refinement."""

    purpose: str
    points: int  # cumulative
    error: float | None  # of the surrogate after this batch, in posterior sd; None if not estimated


class OutputError(TypedDict):
    """The surrogate's error in one output at unseen points from the prior, in the output's units."""

    rms: float
    max: float


class CorruptRunSummary(TypedDict):
    id: str
    experiment: str
    parameters: dict[str, float]


class SurrogateSummary(TypedDict):
    rule: str
    precision: int
    refine: bool
    grid_points: int
    points: int  # all that were used, checks included
    check: CheckSummary | None  # None if no check was run
    history: list[BatchSummary]
    validation: dict[str, OutputError]  # by output
    solver_noise: NotRequired[dict[str, float]]  # by output: the sd that was added to its errors, in its units
    corrupt_runs: NotRequired[list[CorruptRunSummary]]


class RunFailure(TypedDict):
    id: str
    experiment: str
    parameters: dict[str, float]
    reason: str
    log: str | None  # path of the log file, if there is one


class CostSummary(TypedDict):
    runs: int
    failed: int
    core_hours: float
    failures: list[RunFailure]  # the first hundred
    direct_core_hours: float  # estimated cost if the chains had called the model in place of the surrogate


class CrossValidationScore(TypedDict):
    """The prediction of one experiment that was left out of the fit."""

    experiment: str
    named: bool  # whether `validate` lists it, as opposed to its being left out in turn
    measurements: int
    covered: int  # measurements within their central 95 % prediction intervals
    log_score: float  # log predictive density
    chi_square: NotRequired[float]  # the sum of the squared normal scores of the measurements; absent in format 1
    dependence: NotRequired[float]  # plus 1, bounds the eigenvalues of those scores' correlation matrix; likewise


@dataclass(frozen=True, kw_only=True)
class Evidence:
    """The density of the fitted measurements in their own units, averaged over the prior."""

    log_evidence: float = nan  # a natural logarithm
    log_evidence_se: float = nan
    surrogate_correction: float = nan  # the part of `log_evidence` that the check's runs of the model supply
    unavailable_reason: str = ""  # why the numbers are NaN, as a clause; empty if they are not

    def __eq__(self, other: object) -> bool:
        """Ignore the NaN of a missing estimate, so that findings equal their stored copy."""
        if not isinstance(other, Evidence):
            return NotImplemented
        if self.unavailable_reason:
            return self.unavailable_reason == other.unavailable_reason
        return astuple(self) == astuple(other)


MISSING_EVIDENCE = Evidence(unavailable_reason="an earlier version wrote these results; run `hpcuq sample` again")


@dataclass(frozen=True)
class CalibrationSummary:
    """The verdict, its two parts, the notes and the advice are derived from `diagnostics`."""

    diagnostics: list[Diagnostic]
    summary: dict[str, VariableSummary]  # by sampled variable
    correlations: list[list[float]]  # in the order of `summary`
    priors: dict[str, PriorSummary]  # by sampled variable
    parameters: list[str]  # the variables that the model receives; the others are noise variables and `NAME_spread`
    sampler: SamplerSummary
    surrogate: SurrogateSummary | None  # None for kind = "none"
    cost: CostSummary
    left_out: list[CrossValidationScore] = field(default_factory=list)
    evidence: Evidence = MISSING_EVIDENCE

    @property
    def numerically_accurate(self) -> bool:
        """Whether the draws are from the posterior of the stated model, priors and errors."""
        return not has_errors(diagnostic for diagnostic in self.diagnostics if diagnostic.code not in MISFIT_CODES)

    @property
    def fits_data(self) -> bool:
        """Whether the model agrees with the data within the stated errors."""
        return not any(diagnostic.code in MISFIT_CODES for diagnostic in self.diagnostics)

    @property
    def trustworthy(self) -> bool:
        return self.numerically_accurate and self.fits_data

    @property
    def verdict(self) -> list[str]:
        """The reasons why the result is, or is not, trustworthy."""
        return [diagnostic.message for diagnostic in self.diagnostics if diagnostic.severity != Severity.NOTE]

    @property
    def notes(self) -> list[str]:
        """What the data determine, and what they do not."""
        return [diagnostic.message for diagnostic in self.diagnostics if diagnostic.severity == Severity.NOTE]

    @property
    def advice(self) -> list[str]:
        """What to do next."""
        return [diagnostic.advice for diagnostic in self.diagnostics if diagnostic.advice]
