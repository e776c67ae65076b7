"""The names, units and descriptions that figures and tables show."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from hpcuq.io.tables.column_names import split_unit
from hpcuq.records.posterior import PosteriorRecord

type Keys = Mapping[str, Any]  # a section of a study, as the provenance stores it

DIMENSIONLESS = "-"
# For each inferred key of [noise] and [noise.discrepancy], by the stem of its variable's name.
NOISE_DESCRIPTIONS = {
    "noise_sd": "Error sd",
    "noise_relative_sd": "Relative error sd",
    "noise_correlation_time": "Correlation time of the errors",
    "noise_systematic_sd": "Systematic error sd",
    "noise_degrees_of_freedom": "Degrees of freedom of the errors",
    "discrepancy_sd": "Discrepancy sd",
    "discrepancy_length": "Correlation length of the discrepancy",
}


@dataclass(frozen=True)
class Label:
    name: str
    unit: str = ""
    description: str = ""

    @property
    def name_with_unit(self) -> str:
        """For example, "T (K)". A name that ends in its unit does not repeat it."""
        if not self.unit or split_unit(self.name)[1] == self.unit:
            return self.name
        return f"{self.name} ({self.unit})"

    def format_text(self, separator: str = "\n") -> str:
        description = " ".join(self.description.split())
        return f"{self.name_with_unit}{separator}{description}" if description else self.name_with_unit


def append_unit(number_text: str, unit: str) -> str:
    """Return, for example, "0.5 K" for use in a sentence."""
    return number_text if unit in ("", DIMENSIONLESS, "1") else f"{number_text} {unit}"


def get_parameter_labels(study_keys: Keys) -> dict[str, Label]:
    """Return the label of every parameter, inferred or fixed."""
    return {
        name: Label(name, keys.get("unit", ""), keys.get("description", ""))
        for name, keys in study_keys.get("parameters", {}).items()
    }


def build_variable_labels(record: PosteriorRecord) -> dict[str, Label]:
    """Return the labels of the parameters, and of the spreads and noise variables, whose units follow from others."""
    labels = {name: Label(name) for name in record.findings.summary} | get_parameter_labels(record.provenance["study"])
    for name in record.findings.parameters:
        spread_name = f"{name}_spread"
        if spread_name in labels and spread_name not in record.findings.parameters:
            if record.findings.priors[name]["logarithmic"]:
                labels[spread_name] = Label(spread_name, "", f"Sd of ln {name} between experiments")
            else:
                labels[spread_name] = Label(spread_name, labels[name].unit, f"Sd of {name} between experiments")
    noise_labels: dict[str, set[Label]] = {}
    for label in _iterate_noise_labels(record):
        noise_labels.setdefault(label.name, set()).add(label)
    for name in noise_labels.keys() & record.findings.summary.keys() - set(record.findings.parameters):
        units = {label.unit for label in noise_labels[name]}
        description = min(label.description for label in noise_labels[name])
        labels[name] = Label(name, units.pop() if len(units) == 1 else "", description)
    if any(labels[name].description for name in record.findings.parameters):
        return labels
    # A study without descriptions gets no column or line for them.
    return labels | {name: replace(labels[name], description="") for name in record.findings.summary}


def get_noise_settings(noise_keys: Keys, output: str) -> dict[str, tuple[Any, str]]:
    """Return each setting that applies to `output`, and the name of its variable if it is inferred.

    The keys are those of `NOISE_DESCRIPTIONS` and, for the other settings, `noise_KEY` and `discrepancy_KEY`.
    """
    own_keys = noise_keys.get("outputs", {}).get(output, {})
    settings: dict[str, tuple[Any, str]] = {}
    for key, value in {**noise_keys, **own_keys}.items():
        suffix = f"_{output}" if key in own_keys else ""
        if key == "discrepancy":
            settings["discrepancy_sd"] = ({}, f"discrepancy_sd_{output}")  # by default, it is inferred
            settings |= {f"{key}_{name}": (own, f"{key}_{name}{suffix}") for name, own in value.items()}
        elif key != "outputs":
            settings[f"noise_{key}"] = (value, f"noise_{key}{suffix}")
    return settings


def has_log_errors(noise_keys: Keys, output: str) -> bool:
    return get_noise_settings(noise_keys, output).get("noise_transform", ("none", ""))[0] == "log"


def _iterate_noise_labels(record: PosteriorRecord) -> Iterator[Label]:
    """Yield a label for each dataset, output and setting. One variable may apply to outputs in different units."""
    datasets = record.provenance.get("datasets", {}).values()
    parts = [(own["provenance"]["study"], own["units"], own["variables"]) for own in datasets]
    for study_keys, units, variable_names in parts or [(record.provenance["study"], dict(record.units), {})]:
        for output in study_keys["data"].get("outputs", ()):
            is_logarithmic = has_log_errors(study_keys["noise"], output)
            for stem, (_, name) in get_noise_settings(study_keys["noise"], output).items():
                if stem not in NOISE_DESCRIPTIONS:
                    continue
                description = NOISE_DESCRIPTIONS[stem]
                unit = ""
                if stem == "noise_correlation_time":
                    unit = units.get(study_keys["data"].get("time", ""), "")
                elif stem in ("noise_sd", "noise_systematic_sd", "discrepancy_sd"):
                    unit = "" if is_logarithmic else units.get(output, "")
                    description += " of the logarithm" if is_logarithmic else ""
                yield Label(variable_names.get(name, name), unit, description)
