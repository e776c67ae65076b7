"""The error model of one dataset, and the uncertainty of its conditions."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from hpcuq.records.posterior import PosteriorRecord
from hpcuq.reporting.assumptions.priors import format_quantity
from hpcuq.reporting.labels import get_noise_settings, has_log_errors
from hpcuq.reporting.name_lists import format_names
from hpcuq.study.settings import DEFAULT_DEGREES_OF_FREEDOM


@dataclass(frozen=True)
class _OutputErrors:
    """The settings of one output, as `get_noise_settings` returns them but with the posterior's variable names."""

    settings: dict[str, tuple[Any, str]]
    is_logarithmic: bool
    unit: str  # of an sd; never "%", which would read as a relative error
    time_unit: str

    def get_value(self, stem: str) -> Any:
        return self.settings[stem][0] if stem in self.settings else None

    def format_value(self, stem: str, unit: str = "") -> str:
        value, variable_name = self.settings[stem]
        if isinstance(value, str):
            return f"as in the column {value}"
        return f"{variable_name} (inferred)" if isinstance(value, dict) else format_quantity(value, unit)


def describe_errors(record: PosteriorRecord, variable_names: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yield a subject and a statement for each group of outputs with the same errors, and each uncertain condition.

    Args:
        record: The posterior, as one dataset sees it.
        variable_names: The posterior's name for each noise variable of the dataset, where it differs.
    """
    study_keys = record.provenance["study"]
    outputs_by_statement: dict[str, list[str]] = {}
    for output in record.observed_data:
        settings = get_noise_settings(study_keys["noise"], output)
        is_logarithmic = has_log_errors(study_keys["noise"], output)
        unit = record.units.get(output, "")
        errors = _OutputErrors(
            settings={stem: (value, variable_names.get(name, name)) for stem, (value, name) in settings.items()},
            is_logarithmic=is_logarithmic,
            unit="" if is_logarithmic else "percentage points" if unit == "%" else unit,
            time_unit=record.units.get(study_keys["data"].get("time", ""), ""),
        )
        sentences = [_describe_distribution(errors), *_describe_sizes(errors), *_describe_correlations(errors)]
        outputs_by_statement.setdefault(" ".join([*sentences, _describe_discrepancy(errors)]), []).append(output)
    for statement, outputs in outputs_by_statement.items():
        yield format_names(outputs), statement

    uncertainties = study_keys["data"].get("uncertainty", {})
    for condition, keys in uncertainties.items():
        sizes = []
        for key, value in keys.items():
            if isinstance(value, str):
                sizes.append(f"{'sd' if key == 'sd' else 'relative sd'} as in the column {value}")
            elif key == "sd":
                sizes.append(f"sd {format_quantity(value, record.units.get(condition, ''))}")
            else:
                sizes.append(f"sd {format_quantity(100 * value, '%')} of its value")
        size = " and, in quadrature, ".join(sizes)
        yield condition, f"This condition has a normal error, one per experiment, with {size}. It is integrated out."
    yield "Other conditions" if uncertainties else "Conditions", "Known exactly."


def _describe_distribution(errors: _OutputErrors) -> str:
    subject = "The errors of the natural logarithm" if errors.is_logarithmic else "The errors"
    if errors.get_value("noise_distribution") != "student-t":
        return f"{subject} are normal."
    freedom = format_quantity(DEFAULT_DEGREES_OF_FREEDOM)
    if "noise_degrees_of_freedom" in errors.settings:
        freedom = errors.format_value("noise_degrees_of_freedom")
    return f"{subject} are Student-t, with {freedom} degrees of freedom."


def _describe_sizes(errors: _OutputErrors) -> Iterator[str]:
    size_name = "scale" if errors.get_value("noise_distribution") == "student-t" else "sd"
    sizes = []
    if "noise_sd" in errors.settings:
        sizes.append(errors.format_value("noise_sd", errors.unit))
    relative_sd = errors.get_value("noise_relative_sd")
    if isinstance(relative_sd, dict):
        sizes.append(f"the fraction {errors.format_value('noise_relative_sd')} of the prediction")
    elif relative_sd is not None:
        sizes.append(f"{format_quantity(100 * relative_sd, '%')} of the prediction")
    if sizes:
        yield f"Each reading's {size_name} is {' plus, in quadrature, '.join(sizes)}."


def _describe_correlations(errors: _OutputErrors) -> list[str]:
    sentences = []
    if "noise_correlation_time" in errors.settings:
        time = errors.format_value("noise_correlation_time", errors.time_unit)
        sentences.append(f"Within an experiment their correlation decays exponentially, with time constant {time}.")
    if "noise_systematic_sd" in errors.settings:
        instrument = errors.get_value("noise_instrument")
        readings = f"The readings with the same {instrument}" if instrument else "All readings of an output"
        sentences.append(
            f"{readings} share an offset with sd {errors.format_value('noise_systematic_sd', errors.unit)}."
        )
    if "noise_covariance" in errors.settings:
        sentences.append(f"The covariance matrix {errors.get_value('noise_covariance')} is added.")
    return sentences or ["They are independent."]


def _describe_discrepancy(errors: _OutputErrors) -> str:
    if "discrepancy_sd" not in errors.settings:
        return "The model has no bias."
    conditions = ", ".join(errors.get_value("discrepancy_over") or ["the numeric conditions"])
    text = (
        f"The model's bias is a Gaussian process (Matérn 3/2) over {conditions}, "
        f"with sd {errors.format_value('discrepancy_sd', errors.unit)}"
    )
    if "discrepancy_length" not in errors.settings:
        return f"{text} and the default correlation length."
    return f"{text} and correlation length {errors.format_value('discrepancy_length')}, as a fraction of their ranges."
