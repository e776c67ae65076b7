"""The errors that `propagate` adds to the model's outputs: inferred noise, and the errors of a new measurement."""

from dataclasses import dataclass, replace
from math import ceil

import numpy as np

from hpcuq.analysis.bands import compute_quantile_bands
from hpcuq.analysis.settings import MAX_MEASUREMENT_ERROR_VALUES, MIN_MEASUREMENT_ERROR_SAMPLES
from hpcuq.errors import InputError
from hpcuq.records.posterior import NamedArrays, PosteriorRecord
from hpcuq.study.data import Data
from hpcuq.study.noise import Noise
from hpcuq.study.noise_builder import assemble_noise, build_noise, get_noise_columns
from hpcuq.study.schema import NoiseSpec, PriorSpec
from hpcuq.study.study import Study


@dataclass(frozen=True)
class InferredNoise:
    """The errors whose size the calibration inferred, on the table of a forward study. They may be the model's own."""

    noise: Noise
    variable_names: list[str]  # the inferred sds
    outputs: list[str]  # those that it applies to
    uncalibrated_outputs: list[str]  # those that the calibration does not have


def build_inferred_noise(study: Study, posterior: PosteriorRecord) -> InferredNoise | None:
    """Return None unless the calibration inferred the sd of an error other than the discrepancy."""
    calibration_keys = posterior.provenance["study"]
    spec = _omit_key(NoiseSpec.model_validate(calibration_keys["noise"]), "discrepancy")
    spec = spec.model_copy(update={"covariance": None})
    sections = [spec, *spec.outputs.values()]
    sds = [sd for section in sections for sd in (section.sd, section.relative_sd, section.systematic_sd)]
    if not any(isinstance(sd, PriorSpec) for sd in sds):
        return None

    # The forward table needs none of the columns that only the errors use.
    data = study.data
    if data.time is None:
        spec = _omit_key(spec, "correlation_time")
    ones = np.ones(len(data.values))
    columns = {section.instrument: ones for section in sections if section.instrument} | data.columns
    columns |= dict.fromkeys(get_noise_columns(spec), ones)
    is_calibrated = np.isin(data.outputs, calibration_keys["data"]["outputs"])
    values = np.outer(ones, np.where(is_calibrated, 1.0, np.nan))
    noise = assemble_noise(spec, replace(data, values=values, columns=columns), study.directory)

    terms = [term for term in noise.terms if isinstance(term.amplitude, str) and len(term.cells)]
    return InferredNoise(
        noise=replace(noise, terms=terms),
        variable_names=list(dict.fromkeys(str(term.amplitude) for term in terms)),
        outputs=list(dict.fromkeys(data.outputs[term.cells[0] % len(data.outputs)] for term in terms)),
        uncalibrated_outputs=[name for name, is_known in zip(data.outputs, is_calibrated) if not is_known],
    )


def build_measurement_noise(study: Study, variables: NamedArrays) -> Noise:
    """Build the errors, without discrepancy, of single new measurements on the table of the forward `study`.

    Raises:
        InputError: If the table lacks a column that the errors need, or the posterior an inferred variable.
    """
    data = study.data
    spec = _omit_key(study.spec.noise, "discrepancy")
    output_specs = {name: output_spec for name, output_spec in spec.outputs.items() if name in data.outputs}
    spec = spec.model_copy(update={"outputs": output_specs})
    try:
        noise = build_noise(spec, data if spec.covariance is not None else _fill_cells(data), study.directory)
    except InputError as error:
        raise InputError(f"--measurement-error needs the errors of this table. {error}") from None
    for name in noise.priors:
        if name not in variables:
            raise InputError(f"--measurement-error: {name} is not in the posterior. Give a number under [noise].")
    # A band describes each cell alone, so the correlations have no effect on it.
    return replace(noise, terms=[replace(term, matrix=None, positions=None) for term in noise.terms])


def add_sampled_errors(
    noise: Noise, outputs: np.ndarray, variables: NamedArrays, rng: np.random.Generator
) -> np.ndarray:
    """Return `(draws, rows, outputs)` `outputs` with errors drawn at each draw's noise variables."""
    from hpcuq.probability.likelihoods.registry import create_likelihood  # lazy, because it imports Numba

    predictions = outputs.reshape(len(outputs), -1)
    samples = create_likelihood(noise).sample_measurements(predictions, variables, np.arange(noise.cell_count), rng)
    return samples.reshape(outputs.shape)


def compute_measurement_bands(
    noise: Noise, outputs: np.ndarray, model_bands: np.ndarray, variables: NamedArrays, rng: np.random.Generator
) -> np.ndarray:
    """Return `(3, rows, outputs)` bands for new measurements, never narrower than `model_bands`.

    Several independent errors are added to each run in `outputs`, which is `(draws, rows, outputs)`. A band is NaN
    where `noise` has no term.
    """
    repeat_count = min(ceil(MIN_MEASUREMENT_ERROR_SAMPLES / len(outputs)), MAX_MEASUREMENT_ERROR_VALUES // outputs.size)
    measurements = np.vstack([add_sampled_errors(noise, outputs, variables, rng) for _ in range(max(1, repeat_count))])
    has_errors = noise.compute_variances(noise.get_prior_medians()).reshape(outputs.shape[1:]) > 0
    lower, median, upper = compute_quantile_bands(np.where(has_errors, measurements, np.nan))
    return np.array([np.minimum(lower, model_bands[0]), median, np.maximum(upper, model_bands[2])])


def _fill_cells(data: Data) -> Data:
    """Return the table with a placeholder measurement in every cell."""
    return replace(data, values=np.ones(data.values.shape))


def _omit_key(spec: NoiseSpec, key: str) -> NoiseSpec:
    """Return `spec` without `key`, in its shared section and in those of the outputs."""
    output_specs = {name: section.model_copy(update={key: None}) for name, section in spec.outputs.items()}
    return spec.model_copy(update={key: None, "outputs": output_specs})
