"""Checks that involve more than one section of a study. Each raises `InputError`."""

from hpcuq.errors import InputError, suggest_name
from hpcuq.study import limits
from hpcuq.study.data import Data, select_condition_errors
from hpcuq.study.model_schema import ModelSpec
from hpcuq.study.schema import ParameterSpec, SamplerSpec, SurrogateSpec
from hpcuq.study.settings import DEFAULT_CHAIN_COUNT

POSTERIOR_DIMENSIONS = ("chain", "draw")  # in posterior.h5


def check_parameter_count(inferred_count: int) -> None:
    if not inferred_count:
        raise InputError("parameters: there is nothing to infer. Give one a `prior`, and no `fixed`.")
    if inferred_count > limits.MAX_PARAMETERS:
        raise InputError(
            f"parameters: found {inferred_count} to infer; the limit is {limits.MAX_PARAMETERS}. "
            f"Give at least {inferred_count - limits.MAX_PARAMETERS} of them a `fixed` value."
        )


def check_parameter_names(parameters: dict[str, ParameterSpec], data: Data, noise_variables: list[str]) -> None:
    """Refuse a parameter name that something else has, or that HDF5 cannot store."""
    reserved_names = (
        dict.fromkeys(data.conditions, "a condition in the data; `conditions` under [data] can omit that column")
        | dict.fromkeys(POSTERIOR_DIMENSIONS, "an axis of the posterior")
        | dict.fromkeys(noise_variables, "a variable inferred for the noise")
        | {f"{name}_spread": f"the spread of {name}" for name, parameter in parameters.items() if parameter.spread}
    )
    for name in parameters:
        if name in reserved_names:
            raise InputError(
                f"parameters.{name}: this is also the name of {reserved_names[name]}. Rename the parameter."
            )
        if select_condition_errors({name: 0.0}):
            raise InputError(f"parameters.{name}: this ending is for the errors of conditions. Rename the parameter.")
        if name.strip() in ("", ".") or "/" in name or not name.isprintable():
            raise InputError(f"parameters: {name!r} cannot name a variable in HDF5. Use letters, digits and _.")


def check_model_parameters(model: ModelSpec, parameters: dict[str, ParameterSpec]) -> None:
    for name in model.parameters or ():
        if name not in parameters:
            raise InputError(f"model.parameters: there is no parameter {name!r}. {suggest_name(name, parameters)}")


def check_fitted_measurements(data: Data) -> None:
    if not data.fitted.any():
        raise InputError("data: no measurement is left to fit. Fill in the outputs, or shorten `validate`.")


def check_spreads(spread_parameters: list[str], data: Data, errors_join_experiments: bool) -> None:
    """A hierarchical model needs several fitted experiments, with errors that are independent between them."""
    if not spread_parameters:
        return
    key = f"parameters.{spread_parameters[0]}.spread"
    if sum(not experiment.held_out for experiment in data.experiments) < 2:
        raise InputError(
            f"{key}: only one experiment is fitted, and a spread needs at least two. "
            'Divide the rows with `experiment = "COLUMN"` under [data], or delete `spread`.'
        )
    if errors_join_experiments:
        raise InputError(
            f"{key}: a spread cannot be combined with errors that are correlated between experiments "
            "(`discrepancy`, `covariance` or `systematic_sd`). Try each as a variant and compare their left-out "
            "scores; a `systematic_sd` whose `instrument` is the experiment's column may stay."
        )


def check_condition_errors(uncertain_conditions: list[str], errors_join_experiments: bool) -> None:
    """The errors of the conditions are integrated out for each experiment by itself."""
    if uncertain_conditions and errors_join_experiments:
        raise InputError(
            f"data.uncertainty.{uncertain_conditions[0]}: uncertain conditions cannot be combined with errors that are "
            "correlated between experiments (`discrepancy`, `covariance` or `systematic_sd`). A `systematic_sd` whose "
            "`instrument` is the experiment's column may stay; an offset that all share can be a parameter."
        )


def check_surrogate(spec: SurrogateSpec, model: ModelSpec, parameter_count: int, cell_count: int) -> None:
    """Refuse a surrogate that the model cannot do without, or one whose design exceeds the limits."""
    if spec.kind == "none":
        if model.python is None or model.offline:
            raise InputError(
                'surrogate.kind: "none" calls the model at every step, so it needs a `python` model that is not '
                "offline. Delete `kind` to use a surrogate."
            )
        return
    point_limit = limits.get_max_points(cell_count)
    for key, value in (("max_points", spec.max_points), ("batch", spec.batch)):
        if value is not None and value > point_limit:
            raise InputError(
                f"surrogate.{key}: found {value:,}; {_describe_point_limit(cell_count)}. "
                f"Set {key} = {point_limit} or less."
            )
    _check_grid_size(spec, parameter_count, cell_count)


def check_sampler(spec: SamplerSpec, variable_names: list[str]) -> None:
    """Refuse a `proposal_sd` for an unknown variable, and chains that would retain too many draws."""
    if isinstance(spec.proposal_sd, dict):
        for name in spec.proposal_sd:
            if name not in variable_names:
                raise InputError(f"sampler.proposal_sd: {name!r} is not inferred. {suggest_name(name, variable_names)}")
    if spec.steps is None:
        return
    chain_count = spec.chains or DEFAULT_CHAIN_COUNT
    thin = spec.thin or 1
    sampling_steps = spec.steps - spec.burn_in_steps
    draw_count = chain_count * (sampling_steps // thin)
    max_draws = limits.get_max_draws(len(variable_names))
    if draw_count > max_draws:
        max_draws_per_chain = max_draws // chain_count
        min_thin = (sampling_steps + max_draws_per_chain - 1) // max_draws_per_chain
        max_steps = spec.burn_in_steps + max_draws_per_chain * thin
        raise InputError(
            f"sampler.steps: {chain_count} chains would keep {draw_count:,} draws; the limit is {max_draws:,}. "
            f"Set thin = {min_thin}, or steps = {max_steps}."
        )


def _check_grid_size(spec: SurrogateSpec, parameter_count: int, cell_count: int) -> None:
    point_limit = limits.get_max_points(cell_count)
    point_budget = spec.max_points or point_limit
    precision = spec.precision or 1
    max_precision = limits.find_max_precision(parameter_count, spec.rule, point_budget)
    if precision <= max_precision:
        return
    if precision > limits.MAX_PRECISION:
        problem = f"found {precision}; the limit is {limits.MAX_PRECISION}"
    else:
        point_count = limits.count_grid_points(parameter_count, spec.rule, precision)
        bound = f"`max_points` allows {point_budget:,}"
        if point_count > point_limit:
            bound = _describe_point_limit(cell_count)
        problem = (
            f"a {spec.rule} grid of precision {precision} in {parameter_count} parameters has {point_count:,} points; "
            f"{bound}"
        )
    if max_precision:
        allowed_point_count = limits.count_grid_points(parameter_count, spec.rule, max_precision)
        raise InputError(
            f"surrogate.precision: {problem}. Set precision = {max_precision} ({allowed_point_count:,} points), "
            "or delete `precision` to let the budget decide."
        )
    hint = "Raise `max_points`, or fix some parameters" if spec.max_points else "Keep fewer rows or parameters"
    raise InputError(f"surrogate: {problem}. {hint}.")


def _describe_point_limit(cell_count: int) -> str:
    point_limit = limits.get_max_points(cell_count)
    if point_limit < limits.MAX_POINTS:
        return f"the limit is {point_limit:,} for {cell_count:,} cells (data rows times outputs)"
    return f"the limit is {point_limit:,}"
