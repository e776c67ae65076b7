"""Forward propagation: the posterior draws to run, and the bands and tolerance limits of the model's outputs."""

from dataclasses import dataclass

import numpy as np

from hpcuq.analysis.bands import compute_quantile_bands
from hpcuq.analysis.population import sample_new_experiment
from hpcuq.analysis.prediction import sample_discrepancy
from hpcuq.analysis.thinning import select_draw_indices
from hpcuq.analysis.tolerance_limits import ToleranceSpecification
from hpcuq.errors import InputError
from hpcuq.records.posterior import NamedArrays, PosteriorRecord
from hpcuq.records.propagation import ToleranceLimitRow
from hpcuq.records.summary import CalibrationSummary
from hpcuq.study.data import Data
from hpcuq.study.joint_prior import JointPrior
from hpcuq.study.study import Study

RESULT_KINDS = ("peak", "minimum", "final")  # the scalars that an experiment's rows can be reduced to


@dataclass(frozen=True)
class DrawSelection:
    """The joint posterior draws to propagate."""

    variables: dict[str, np.ndarray]  # (draws,) by variable name
    prediction_indices: np.ndarray | None  # (draws,) into the stored predictions, if every draw has one


@dataclass(frozen=True)
class DiscrepancySample:
    """The model discrepancy at the conditions of a forward study."""

    values: np.ndarray  # (draws, rows, outputs)
    is_logarithmic: np.ndarray  # (outputs,): whether the discrepancy applies to the logarithm
    corrected_outputs: list[str]  # those with a nonzero discrepancy
    uncalibrated_outputs: list[str]  # those that the calibration does not have

    def correct_outputs(self, outputs: np.ndarray) -> np.ndarray:
        """Apply the discrepancy to `(draws, rows, outputs)` outputs."""
        factors = np.exp(np.where(self.is_logarithmic, self.values, 0.0))
        return np.where(self.is_logarithmic, outputs * factors, outputs + self.values)


def select_posterior_draws(posterior: PosteriorRecord, draw_count: int, seed: int) -> DrawSelection:
    """Select draws in a fixed random order, so that a larger `draw_count` reuses the runs of a smaller one.

    The draws with stored predictions come first, because they are far apart in the chains.
    """
    total_count = posterior.posterior[posterior.findings.parameters[0]].size
    prediction_count = len(next(iter(posterior.model_predictions.values())))
    predicted_draw_indices = select_draw_indices(total_count, prediction_count)
    rng = np.random.default_rng([seed, *b"propagate"])  # the label determines which stored runs are reused
    prediction_order = rng.permutation(len(predicted_draw_indices))
    draw_indices = predicted_draw_indices[prediction_order]
    if draw_count > len(draw_indices):
        other_indices = rng.permutation(np.delete(np.arange(total_count), predicted_draw_indices))
        draw_indices = np.concatenate([draw_indices, other_indices])
    draw_indices = np.resize(draw_indices, draw_count)
    return DrawSelection(
        variables={name: draws.ravel()[draw_indices] for name, draws in posterior.posterior.items()},
        prediction_indices=prediction_order[:draw_count] if draw_count <= len(prediction_order) else None,
    )


def sample_forward_points(study: Study, findings: CalibrationSummary, variables: NamedArrays) -> np.ndarray:
    """Return the `(draws, parameters)` points to run the forward `study` at.

    A parameter with a spread is drawn from its population, and one that is not in the posterior from its prior.
    """
    values = sample_new_experiment(findings, variables, create_rng(study, "population"))
    draw_count = len(values[findings.parameters[0]])
    if study.priors.keys() - values.keys() and study.joint_prior is not None:
        return _complete_points(study, study.joint_prior, values)
    for name, prior in study.priors.items():
        if name not in values:
            values[name] = prior.quantile(create_rng(study, f"prior {name}").random(draw_count))
    return np.column_stack([values[name] for name in study.priors])


def _complete_points(study: Study, prior: JointPrior, calibrated_values: NamedArrays) -> np.ndarray:
    """Draw the parameters that are not in the posterior from the forward study's joint prior, given each draw."""
    calibrated_names = [name for name in study.priors if name in calibrated_values]
    if study.joint_prior_definition.links_to_other_variables(calibrated_names):
        raise InputError(
            "[joint_prior] correlates a calibrated parameter with one that is not in the posterior. Delete that "
            "dependence, or add the other parameter to the calibration."
        )
    points = []
    for index in range(len(next(iter(calibrated_values.values())))):
        known_values = {name: float(calibrated_values[name][index]) for name in calibrated_names}
        point = prior.sample_given(known_values, create_rng(study, f"joint prior {index}"))
        if point is None:
            raise InputError(
                f"joint_prior.constraints: no values of the other parameters satisfy them at the draw {known_values}. "
                "Widen their priors, or add the constraints to the calibration."
            )
        points.append(point)
    return np.array(points)


def sample_condition_errors(study: Study, draw_count: int) -> np.ndarray:
    """Return `(draws, errors)` errors of the conditions, in sd. More draws leave the earlier ones unchanged."""
    return create_rng(study, "conditions").standard_normal((draw_count, len(study.error_priors)))


def sample_forward_discrepancy(
    study: Study, calibration_study: Study, variables: NamedArrays, calibration_outputs: np.ndarray
) -> DiscrepancySample:
    """Sample the discrepancy at the conditions of the forward `study`, given `(draws, cells)` `calibration_outputs`."""
    outputs = study.data.outputs
    calibrated_outputs = calibration_study.data.outputs
    rng = create_rng(study, "discrepancy")
    # A tolerance limit needs each draw's own covariance, whatever that costs.
    draws = sample_discrepancy(calibration_study, variables, calibration_outputs, study.data.columns, rng, np.inf)
    log_output_indices = np.unique(calibration_study.noise.log_cells % len(calibrated_outputs))
    values = np.zeros((len(draws), *study.data.values.shape))
    for output_index, name in enumerate(outputs):
        if name in calibrated_outputs:
            values[:, :, output_index] = draws[:, :, calibrated_outputs.index(name)]
    return DiscrepancySample(
        values=values,
        is_logarithmic=np.isin(outputs, [calibrated_outputs[index] for index in log_output_indices]),
        corrected_outputs=[name for index, name in enumerate(outputs) if values[:, :, index].any()],
        uncalibrated_outputs=[name for name in outputs if name not in calibrated_outputs],
    )


def find_inapplicable_cells(data: Data, outputs: np.ndarray) -> np.ndarray:
    """Return a `(rows, outputs)` mask of the required cells that are NaN even in every run that succeeded."""
    has_value = np.isfinite(outputs).any(axis=0)
    is_inapplicable = data.required & ~has_value
    for experiment in data.experiments:
        is_inapplicable[experiment.rows] &= has_value[experiment.rows].any()
    return is_inapplicable


def compute_tolerance_limits(
    data: Data, outputs: np.ndarray, result_kind: str, tolerance: ToleranceSpecification, order: int
) -> list[ToleranceLimitRow]:
    """Return Wilks' limits for each experiment and output.

    Args:
        data: The forward study's table.
        outputs: `(draws, rows, outputs)`; NaN where a run failed.
        result_kind: One of `RESULT_KINDS`.
        tolerance: The coverage, the confidence and the side.
        order: The limits are the `order`-th most extreme results.
    """
    is_included = (data.required & ~find_inapplicable_cells(data, outputs)) | np.isfinite(outputs).any(axis=0)
    limit_rows = []
    for experiment in data.experiments:
        rows = experiment.rows
        if experiment.times is not None:
            rows = rows[np.argsort(experiment.times, kind="stable")]
        for output_index, output_name in enumerate(data.outputs):
            included_rows = rows[is_included[rows, output_index]]
            if len(included_rows) == 0:
                continue
            results = _reduce_rows(outputs[:, included_rows, output_index], result_kind)
            lower, upper = tolerance.compute_limits(results, order)
            limit_rows.append(
                ToleranceLimitRow(
                    experiment=experiment.name,
                    output=output_name,
                    statistic=result_kind if len(included_rows) > 1 else "value",
                    median=float(compute_quantile_bands(results)[1]),
                    lower=None if tolerance.side == "upper" else float(lower),
                    upper=None if tolerance.side == "lower" else float(upper),
                    failed_run_count=int((~np.isfinite(results)).sum()),
                )
            )
    return limit_rows


def _reduce_rows(values: np.ndarray, result_kind: str) -> np.ndarray:
    """Reduce `(draws, rows)` values in time order to `(draws,)`."""
    match result_kind:
        case "peak":
            return values.max(axis=1)
        case "minimum":
            return values.min(axis=1)
        case "final":
            return values[:, -1]
    raise ValueError(f"result_kind must be one of {RESULT_KINDS}, not {result_kind!r}")


def create_rng(study: Study, stream_name: str) -> np.random.Generator:
    """Return an independent random stream. Its label determines the draws, and so which stored runs are reused."""
    return np.random.default_rng([study.spec.seed, *f"propagate {stream_name}".encode()])
