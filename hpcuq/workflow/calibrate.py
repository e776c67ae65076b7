"""`hpcuq sample`: build the surrogate, run the chains, and write the results. Each stage resumes from stored work."""

from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits

from hpcuq.analysis import arviz_groups, posterior_summary
from hpcuq.analysis.cross_validation import cross_validate
from hpcuq.analysis.posterior_summary import PosteriorPredictions, split_by_output
from hpcuq.analysis.prediction import Predictor, get_prediction_draw_count
from hpcuq.analysis.thinning import select_draw_indices
from hpcuq.errors import InputError
from hpcuq.io.digest import compute_digest
from hpcuq.io.hdf5.posterior import write_posterior
from hpcuq.probability.density import Density
from hpcuq.probability.posterior import TargetDistribution
from hpcuq.records.diagnostics import Diagnostic, has_errors
from hpcuq.records.posterior import PosteriorRecord
from hpcuq.records.summary import CalibrationSummary, CostSummary
from hpcuq.reporting import fit_verdict, notes, surrogate_verdict, verdict
from hpcuq.reporting.joint_prior_diagnostics import diagnose_joint_prior
from hpcuq.reporting.truncation import assess_truncation
from hpcuq.sampling.chain_pool import ChainPool
from hpcuq.sampling.driver import Sampler, SamplingResult
from hpcuq.surrogate.serialization import compute_surrogate_digest
from hpcuq.workflow.evidence import summarize_evidence
from hpcuq.workflow.learning import LearningOutcome, learn_surrogate
from hpcuq.workflow.reference_runs import guard_direct_chains, store_posterior_references, store_prior_references
from hpcuq.workflow.run_diagnostics import add_run_diagnostics
from hpcuq.workflow.session import Session

MAX_JOINT_DRAWS = 100_000  # held in memory together, for the correlations and the notes
MAX_DIRECT_CROSS_VALIDATION_DRAWS = 500  # without a surrogate, each of them costs a call of the model


@dataclass(frozen=True)
class Calibration:
    posterior: PosteriorRecord
    predict: Predictor  # the surrogate or, with kind = "none", the model


def calibrate(session: Session, demonstration: bool = False) -> Calibration:
    """Calibrate the session's study. `demonstration` adds a diagnostic which says that the model is not TRACE."""
    check_earlier_posterior_is_kept(session)
    with threadpool_limits(1):  # BLAS rounding depends on the number of threads, which MPI launchers change
        target = TargetDistribution(session.study)
        predict: Predictor
        if session.study.spec.surrogate.kind == "none":
            learning = None
            point_function = session.get_point_function()
            predict = point_function
            density = target.build_density(point_function)
            store_prior_references(session)
            model_digest = compute_model_digest(session)
        else:
            learning = learn_surrogate(session, target)
            target = learning.result.target
            predict = learning.result.surrogate
            density = target.build_density(learning.result.surrogate, session.study.spec.sampler.algorithm)
            model_digest = compute_surrogate_digest(learning.result.surrogate)

        with guard_direct_chains(session) if learning is None else nullcontext():
            chains = run_chains(session, target, density, model_digest)
        if learning is None:
            store_posterior_references(session, chains.variables)
        posterior = summarize_calibration(session, target, density, predict, chains, learning, demonstration)
        if session.variant_directory:
            write_posterior(session.variant_directory / "posterior.h5", posterior)
        return Calibration(posterior, partial(predict_at_recorded_conditions, predict, len(target.study.error_priors)))


def predict_at_recorded_conditions(predict: Predictor, error_count: int, points: np.ndarray) -> np.ndarray:
    return predict(np.pad(points, [(0, 0), (0, error_count)]) if error_count else points)


def check_earlier_posterior_is_kept(session: Session) -> None:
    """Refuse to overwrite the prior: every repetition of the command would count the data once more."""
    earlier = session.study.joint_prior_definition.earlier_posterior
    directory = session.variant_directory
    if earlier and directory and earlier.path.resolve() == (directory / "posterior.h5").resolve():
        raise InputError(
            f"joint_prior.posterior: this job would overwrite {earlier.path}. Give it another --out, or a --name."
        )


def compute_model_digest(session: Session) -> str:
    """Identify a model that the chains call directly. The parts and their order are part of the checkpoint format."""
    input_digests = [inputs.digest for inputs in session.experiment_inputs]
    return compute_digest(session.identity.fingerprint, session.study.fixed, input_digests)


def run_chains(session: Session, target: TargetDistribution, density: Density, model_digest: str) -> SamplingResult:
    chain_directory = session.variant_directory / "chains" if session.variant_directory else None
    sampler = Sampler(target, density, session.executor, chain_directory, model_digest)
    diagnose = partial(
        posterior_summary.summarize_convergence,
        chain_count=sampler.settings.chain_count,
        target_ess=sampler.settings.target_ess,
    )
    return sampler.run(diagnose)


def summarize_calibration(
    session: Session,
    target: TargetDistribution,
    density: Density,
    predict: Predictor,
    chains: SamplingResult,
    learning: LearningOutcome | None,
    demonstration: bool,
) -> PosteriorRecord:
    """Assemble the contents of `posterior.h5`. `learning` is None if the chains called the model directly."""
    study = session.study
    data = study.data
    joint_draws = posterior_summary.select_joint_draws(chains.variables, MAX_JOINT_DRAWS)
    validation_draw_count = get_prediction_draw_count(study)
    if learning is None:
        validation_draw_count = min(validation_draw_count, MAX_DIRECT_CROSS_VALIDATION_DRAWS)
    validation_draws = joint_draws[select_draw_indices(len(joint_draws), validation_draw_count)]
    cross_validation_scores = cross_validate(target, predict, validation_draws, session.executor)
    predictions = posterior_summary.predict_measurements(target, predict, chains)
    cost = summarize_cost(session, chains)

    diagnostics = collect_verdict(session, chains, learning, cost)
    diagnostics += diagnose_joint_prior(target, joint_draws)
    is_numerically_accurate = not has_errors(diagnostics)
    pool = ChainPool(session.executor, density)
    evidence = summarize_evidence(
        target,
        pool,
        chains,
        joint_draws,
        learning.result if learning else None,
        is_numerically_accurate=is_numerically_accurate,
    )
    diagnostics += fit_verdict.assess_fit(
        study,
        predictions,
        cross_validation_scores,
        have_chains_mixed=verdict.have_chains_mixed(chains.summary),
        is_numerically_accurate=is_numerically_accurate,
    )
    if demonstration:
        diagnostics.append(verdict.DEMONSTRATION_DIAGNOSTIC)
    diagnostics += collect_notes(target, chains, learning, joint_draws, predictions)

    findings = CalibrationSummary(
        diagnostics=diagnostics,
        summary=chains.summary,
        correlations=posterior_summary.compute_correlations(joint_draws),
        priors={name: prior.to_record() for name, prior in zip(target.variable_names, target.priors)},
        parameters=list(study.priors),
        sampler=chains.sampler_summary,
        surrogate=surrogate_verdict.summarize_surrogate(study, learning.result, learning.corrupt_runs)
        if learning
        else None,
        cost=cost,
        left_out=cross_validation_scores,
        evidence=evidence,
    )
    record = PosteriorRecord(
        posterior=chains.variables,
        sample_stats=chains.sample_stats,
        experiment_parameters=posterior_summary.get_experiment_parameters(target, chains),
        condition_errors=posterior_summary.get_condition_errors(target, chains),
        observed_data=split_by_output(data, data.values.ravel()),
        constant_data=data.columns,
        model_predictions=split_by_output(data, predictions.model_outputs),
        measurement_predictions=split_by_output(data, predictions.replicated_measurements),
        error_sd=split_by_output(data, predictions.error_sds),
        row_experiments=[data.experiments[index].name for index in data.row_experiment_indices],
        findings=findings,
        provenance=session.build_provenance(),
        units=data.units,
        prior=arviz_groups.tabulate_prior(target),
        joint_prior_variables=posterior_summary.list_joint_prior_variables(study),
        posterior_predictive=arviz_groups.tabulate_posterior_predictive(data, predictions.replicated_measurements),
        log_likelihood=arviz_groups.tabulate_log_likelihood(target, pool, predict, chains),
        fitted_cells=np.flatnonzero(target.fitted_mask),
        created_at=datetime.now(UTC).isoformat(timespec="seconds"),
    )
    return add_run_diagnostics(record, session, learning.result if learning else None, predictions)


def summarize_cost(session: Session, chains: SamplingResult) -> CostSummary:
    cost = session.compute_cost()
    experiment_count = len(session.study.data.experiments)
    return CostSummary(
        runs=cost.run_count,
        failed=cost.failed_count,
        core_hours=cost.core_hours,
        failures=cost.failures,
        direct_core_hours=cost.seconds_per_run * chains.sampler_summary["evaluations"] * experiment_count / 3600,
    )


def collect_verdict(
    session: Session, chains: SamplingResult, learning: LearningOutcome | None, cost: CostSummary
) -> list[Diagnostic]:
    diagnostics = [verdict.assess_chains(session.study, chains)]
    diagnostics += assess_truncation(chains.truncated_mass)
    if learning:
        diagnostics += surrogate_verdict.assess_surrogate(learning.result, learning.request_instructions)
        if not has_errors(diagnostics):
            diagnostics += surrogate_verdict.assess_posterior_agreement(learning.result, chains.summary)
        diagnostics += surrogate_verdict.describe_model_behaviour(learning.result, learning.corrupt_runs)
    failing_experiments = session.find_failing_experiments() if cost["failed"] else {}
    # With a surrogate, a proposal fails only beyond the learned failure boundary, which the check has assessed.
    failed_proposal_fraction = 0.0 if learning else chains.sampler_summary["failed"]
    return diagnostics + verdict.assess_failures(cost, failing_experiments, failed_proposal_fraction)


def collect_notes(
    target: TargetDistribution,
    chains: SamplingResult,
    learning: LearningOutcome | None,
    joint_draws: np.ndarray,
    predictions: PosteriorPredictions,
) -> list[Diagnostic]:
    """The notes on the parameters and on the fit. Those that interpret the draws require chains that have mixed."""
    study = target.study
    is_mixed = verdict.have_chains_mixed(chains.summary)
    diagnostics = []
    if is_mixed:
        joint_names = posterior_summary.list_joint_prior_variables(study)
        prior_draws = arviz_groups.tabulate_prior(target) if joint_names else {}
        for name, prior, draws in zip(target.variable_names, target.priors, joint_draws.T):
            marginal_draws = prior_draws[name] if name in joint_names else None
            diagnostics += notes.diagnose_marginal(name, prior, draws, name in study.priors, marginal_draws)
    if learning:
        result = learning.result
        diagnostics += notes.diagnose_inactive_parameters(list(study.priors), result.grid_points, result.grid_outputs)
        if result.has_unexplored_regions:
            diagnostics.append(surrogate_verdict.UNEXPLORED_REGIONS_DIAGNOSTIC)
    if is_mixed:
        diagnostics += notes.diagnose_residual_correlation(study, predictions.mean_residuals)
    return diagnostics + notes.diagnose_error_model(study) + notes.diagnose_missing_measurements(study.data)
