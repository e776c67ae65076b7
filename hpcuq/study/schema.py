"""The sections of a study file other than `[model]`, with the checks that involve only one section.

`docs/study.md` describes each key.
"""

from math import inf
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import BeforeValidator, Field, field_validator, model_validator

from hpcuq.study import limits, settings
from hpcuq.study.priors import Prior
from hpcuq.study.section import (
    INT64_LIMIT,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    Section,
    StringList,
    coerce_integral_float,
    wrap_scalar_in_list,
)

ExperimentIds = Annotated[list[str | int | float], BeforeValidator(wrap_scalar_in_list)]
# Experiments by id; or all of them; or those with certain values in a column, as `{ campaign = ["A", "B"] }`.
ExperimentSelection = Annotated[
    list[str | int | float] | bool | dict[str, ExperimentIds],
    BeforeValidator(lambda value: value if isinstance(value, bool) else wrap_scalar_in_list(value)),
]
# The two keys that each prior requires. Any prior may also have `lower` and `upper`.
PRIOR_KEYS = {
    "uniform": ("lower", "upper"),
    "loguniform": ("lower", "upper"),
    "normal": ("mean", "sd"),
    "lognormal": ("log_mean", "log_sd"),
    "gamma": ("shape", "scale"),
    "cauchy": ("location", "scale"),
}


class PriorSpec(Section):
    """The keys of a prior, for a parameter, a spread or a noise hyperparameter."""

    prior: Literal["uniform", "loguniform", "normal", "lognormal", "gamma", "cauchy"] | None = None
    lower: float | None = None
    upper: float | None = None
    mean: float | None = None
    sd: PositiveFloat | None = None
    log_mean: float | None = None
    log_sd: PositiveFloat | None = None
    shape: PositiveFloat | None = None
    scale: PositiveFloat | None = None
    location: float | None = None

    def build_prior(self) -> Prior:
        return Prior.from_study_keys(self.get_specified_keys())

    @model_validator(mode="after")
    def _check_prior_keys(self) -> Self:
        keys = [key for key in self.get_specified_keys() if key in PriorSpec.model_fields and key != "prior"]
        if self.prior is None:
            if keys or getattr(self, "fixed", None) is None:
                raise ValueError(f"`prior` is missing. Choose from: {', '.join(PRIOR_KEYS)}.")
            return self
        required_keys = PRIOR_KEYS[self.prior]
        requirement = f"a {self.prior} prior takes `{required_keys[0]}` and `{required_keys[1]}`"
        for key in keys:
            if key not in (*required_keys, "lower", "upper"):
                raise ValueError(f"{requirement}, not `{key}`. Replace or delete it.")
        for key in required_keys:
            if key not in keys:
                raise ValueError(f"{requirement}. Add `{key}`.")
        self._check_bounds()
        self._check_numerical_range()
        return self

    def _check_bounds(self) -> None:
        if self.lower is not None and self.upper is not None and self.lower >= self.upper:
            raise ValueError(f"found lower = {self.lower} and upper = {self.upper}. Put `lower` below `upper`.")
        if self.prior == "loguniform" and self.lower is not None and self.lower <= 0:
            raise ValueError(f"a loguniform prior needs a positive `lower`; found {self.lower}. Give a small one.")

    def _check_numerical_range(self) -> None:
        with np.errstate(all="ignore"):
            prior = self.build_prior()
            if not prior.lower < prior.upper or prior.truncated_mass < settings.MIN_PRIOR_MASS:
                raise ValueError("the prior has no mass between `lower` and `upper`. Widen or delete them.")
            grid_lower, grid_upper = prior.from_coordinate(prior.grid_bounds)
        if (
            not -settings.MAX_MAGNITUDE < grid_lower < grid_upper < settings.MAX_MAGNITUDE
            or prior.scale < settings.MIN_PRIOR_SCALE
            or (prior.logarithmic and grid_lower < settings.MIN_MAGNITUDE)
        ):
            message = "the prior is too wide or narrow to compute with. Rescale the variable."
            if self.prior == "lognormal":
                message += " `log_mean` and `log_sd` are those of the natural logarithm."
            raise ValueError(message)


class ParameterSpec(PriorSpec):
    """`[parameters.NAME]`."""

    nominal: float | None = None
    fixed: Annotated[int, Field(gt=-INT64_LIMIT, lt=INT64_LIMIT)] | float | None = None
    spread: PriorSpec | None = None
    description: str | None = None
    unit: str | None = None

    @model_validator(mode="after")
    def _check_values_within_prior(self) -> Self:
        lower = -inf if self.lower is None else self.lower
        upper = inf if self.upper is None else self.upper
        has_positive_support = self.prior in ("lognormal", "gamma")
        for key, value, remedy in (("nominal", self.nominal, "widen"), ("fixed", self.fixed, "delete")):
            if value is not None and (not lower <= value <= upper or (has_positive_support and value <= 0)):
                support_lower = max(lower, 0) if has_positive_support else lower
                raise ValueError(
                    f"{key} = {value} lies outside the prior, which runs from {support_lower} to {upper}. "
                    f"Move it inside, or {remedy} the prior."
                )
        return self

    @model_validator(mode="after")
    def _check_spread(self) -> Self:
        if self.spread is not None and self.fixed is not None:
            raise ValueError("a fixed parameter is the same in every experiment. Delete `fixed` or `spread`.")
        if self.spread is not None and self.spread.build_prior().bounds[0] < 0:
            raise ValueError("the prior of `spread` allows negative values, but it is an sd. Give it `lower = 0`.")
        return self


class JointPriorSpec(Section):
    """`[joint_prior]`."""

    correlations: list[tuple[str, str, float]] = []
    constraints: StringList = []
    posterior: str | None = None

    @field_validator("correlations", mode="before")
    @classmethod
    def _convert_correlations(cls, entries: Any) -> Any:
        if not isinstance(entries, list) or not all(isinstance(own, list) and len(own) == 3 for own in entries):
            raise ValueError('give a list of entries, each with two parameters and a number: [["a", "b", -0.8]].')
        return [tuple(entry) for entry in entries]


class UncertaintySpec(Section):
    """One entry of `[data.uncertainty]`."""

    sd: PositiveFloat | str | None = None
    relative_sd: PositiveFloat | str | None = None

    @model_validator(mode="after")
    def _check_has_sd(self) -> Self:
        if self.sd is None and self.relative_sd is None:
            raise ValueError("give `sd` or `relative_sd`.")
        return self


class DataSpec(Section):
    """`[data]`."""

    file: Any = None
    table: Any = None
    outputs: StringList
    conditions: StringList | None = None
    experiment: str | None = None
    time: str | None = None
    exclude: ExperimentSelection = []
    held_out: ExperimentSelection = Field([], alias="validate")
    units: dict[str, str] | None = None
    uncertainty: dict[str, UncertaintySpec] | None = None

    @model_validator(mode="after")
    def _check_source_and_outputs(self) -> Self:
        if (self.file is None) == (self.table is None):
            raise ValueError('give either `file = "NAME.csv"` or, from Python, `table`.')
        if not self.outputs:
            raise ValueError("`outputs` is empty. Name the measured columns.")
        return self


class DiscrepancySpec(Section):
    """`[noise.discrepancy]`."""

    sd: PositiveFloat | PriorSpec | None = None
    length: PositiveFloat | PriorSpec | None = None
    over: StringList | None = None


class ErrorSpec(Section):
    """`[noise.outputs.NAME]`: the keys of `[noise]` that one output can override."""

    sd: PositiveFloat | str | PriorSpec | None = None
    relative_sd: PositiveFloat | PriorSpec | None = None
    correlation_time: PositiveFloat | PriorSpec | None = None
    systematic_sd: PositiveFloat | PriorSpec | None = None
    instrument: str | None = None
    discrepancy: DiscrepancySpec | None = None
    transform: Literal["none", "log"] | None = None
    distribution: Literal["normal", "student-t"] | None = None
    degrees_of_freedom: PositiveFloat | PriorSpec | None = None


class NoiseSpec(ErrorSpec):
    """`[noise]`."""

    covariance: Any = None
    outputs: dict[str, ErrorSpec] = {}

    @field_validator("covariance")
    @classmethod
    def _convert_covariance(cls, value: Any) -> Any:
        try:
            return value if value is None or isinstance(value, str) else np.array(value, float)
        except TypeError, ValueError, OverflowError:
            raise ValueError("give a file name in quotes or, from Python, a square array of numbers.") from None


class SurrogateSpec(Section):
    """`[surrogate]`."""

    kind: Literal["sparse-grid", "none"] = "sparse-grid"
    rule: Literal["leja", "rleja", "clenshaw-curtis"] = "leja"
    precision: PositiveInt | None = None
    refine: bool = True
    max_points: PositiveInt | None = None
    batch: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_no_unused_keys(self) -> Self:
        unused_keys = sorted((self.model_fields_set & set(self.get_specified_keys())) - {"kind"})
        if self.kind == "none" and unused_keys:
            key_list = ", ".join(f"`{key}`" for key in unused_keys)
            raise ValueError(f'kind = "none" builds no surrogate. Delete {key_list}.')
        return self


class SamplerSpec(Section):
    """`[sampler]`."""

    algorithm: Literal["auto", "metropolis", "am", "rb-am", "scaled-am"] = "auto"
    chains: Annotated[int, Field(ge=2, le=limits.MAX_CHAINS), BeforeValidator(coerce_integral_float)] | None = None
    steps: PositiveInt | None = None
    burn_in: NonNegativeInt | None = None
    thin: PositiveInt | None = None
    ess: Annotated[int, Field(gt=0, le=limits.MAX_ESS), BeforeValidator(coerce_integral_float)] | None = None
    proposal_sd: PositiveFloat | dict[str, PositiveFloat] | None = None

    @property
    def burn_in_steps(self) -> int:
        """`burn_in`, or its default for the algorithm."""
        if self.burn_in is not None:
            return self.burn_in
        return 0 if self.algorithm == "auto" else settings.DEFAULT_BURN_IN

    @model_validator(mode="after")
    def _check_proposal_sd(self) -> Self:
        if self.proposal_sd is not None and self.algorithm != "metropolis":
            raise ValueError(
                f'{self.algorithm!r} adapts its own proposal. Delete `proposal_sd`, or set algorithm = "metropolis".'
            )
        return self

    @model_validator(mode="after")
    def _check_step_count(self) -> Self:
        thin = self.thin or 1
        min_steps = self.burn_in_steps + settings.MIN_DRAWS_PER_CHAIN * thin
        if self.steps is not None and self.steps < min_steps:
            default_note = " (the default)" if self.burn_in is None else ""
            raise ValueError(
                f"steps = {self.steps} with burn_in = {self.burn_in_steps}{default_note} and thin = {thin} keeps "
                f"fewer than {settings.MIN_DRAWS_PER_CHAIN} draws per chain. `steps` includes the burn-in: raise it "
                f"well above {min_steps}, or lower `burn_in` or `thin`."
            )
        return self
