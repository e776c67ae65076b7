"""The priors, the fixed parameters and the joint prior."""

from collections.abc import Iterator, Mapping
from math import isfinite

from hpcuq.records.posterior import PosteriorRecord
from hpcuq.reporting.labels import Keys, Label, append_unit
from hpcuq.study.priors import CAUCHY, FLAT, GAMMA, Prior


def format_quantity(value: float, unit: str = "") -> str:
    """Keep all the digits that a user is likely to have typed, and drop those from rounding."""
    return append_unit(f"{value:.10g}", unit)


def describe_prior(prior: Prior, unit: str = "") -> str:
    lower, upper = prior.bounds
    interval = f"between {format_quantity(lower)} and {format_quantity(upper, unit)}"
    if prior.family == FLAT:
        return f"Uniform in the logarithm, {interval}." if prior.logarithmic else f"Uniform {interval}."
    location = format_quantity(prior.location, "" if prior.logarithmic else unit)
    scale = format_quantity(prior.scale, "" if prior.logarithmic else unit)
    if prior.family == GAMMA:
        text = f"Gamma with shape {format_quantity(prior.shape)} and scale {scale}"
    elif prior.family == CAUCHY:
        text = f"Cauchy with location {location} and scale {scale}"
    elif prior.logarithmic:
        text = f"Lognormal: the natural logarithm has mean {location} and sd {scale}"
    else:
        text = f"Normal with mean {location} and sd {scale}"
    has_lower_bound = prior.lower > 0 if prior.family == GAMMA else isfinite(prior.lower)
    if has_lower_bound and isfinite(upper):
        return f"{text}, truncated to values {interval}."
    if has_lower_bound:
        return f"{text}, truncated to values above {format_quantity(lower, unit)}."
    return f"{text}, truncated to values below {format_quantity(upper, unit)}." if isfinite(upper) else f"{text}."


def describe_priors(record: PosteriorRecord, labels: Mapping[str, Label]) -> Iterator[tuple[str, str]]:
    """Yield a subject and a statement for each sampled variable and fixed parameter, and for their dependence."""
    findings = record.findings
    study_keys = record.provenance["study"]
    earlier_path = study_keys.get("joint_prior", {}).get("posterior")
    stated_priors: dict[str, Keys] = {}
    for name, keys in study_keys["parameters"].items():
        stated_priors |= {name: keys, f"{name}_spread": keys.get("spread", {})}
    for name, stored_prior in findings.priors.items():
        prior = Prior.from_record(stored_prior)
        statement = describe_prior(prior, labels[name].unit)
        prior_keys = stated_priors.get(name, {})
        if earlier_path and "prior" in prior_keys and prior != Prior.from_study_keys(prior_keys):
            statement = f"Its posterior in the earlier study, {earlier_path}."
        if name in findings.parameters and stated_priors.get(f"{name}_spread"):
            coordinate = "the logarithm of " if prior.logarithmic else ""
            statement += (
                f" This is the centre of a population: {coordinate}each experiment's own value is normal about it, "
                f"with sd {name}_spread."
            )
        yield labels[name].name_with_unit, _prepend_description(labels[name], statement)
    for name, keys in study_keys["parameters"].items():
        if "fixed" in keys:
            statement = f"Fixed at {format_quantity(keys['fixed'], labels[name].unit)}."
            yield labels[name].name_with_unit, _prepend_description(labels[name], statement)
    if len(findings.priors) > 1 or "joint_prior" in study_keys:
        yield "Dependence", _describe_dependence(record)


def _prepend_description(label: Label, statement: str) -> str:
    return f"{label.description.strip().removesuffix('.')}. {statement}" if label.description else statement


def _describe_dependence(record: PosteriorRecord) -> str:
    keys = record.provenance["study"].get("joint_prior", {})
    sentences = []
    if keys.get("posterior"):
        sentences.append(f"The variables shared with {keys['posterior']} keep their joint posterior from there.")
    if keys.get("correlations"):
        pairs = "; ".join(f"{value:g} for {first} and {second}" for first, second, value in keys["correlations"])
        sentences.append(f"A Gaussian copula joins the priors, with correlation {pairs}.")
    joint_prior = record.provenance.get("joint_prior")
    if joint_prior and joint_prior["constraints"]:
        conditions = ", and ".join(constraint["text"] for constraint in joint_prior["constraints"])
        sentences.append(f"The prior is zero unless {conditions}.")
    sentences.append("Otherwise the priors are independent." if sentences else "The priors are independent.")
    return " ".join(sentences)
