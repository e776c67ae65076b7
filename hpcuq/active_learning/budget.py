"""The number of points that a study may run, and the precision of its initial sparse grid."""

from hpcuq.active_learning import settings
from hpcuq.errors import InputError
from hpcuq.study import limits
from hpcuq.study.study import Study

RESERVED_POINT_COUNT = settings.LATER_CHECK_POINTS + settings.VALIDATION_POINT_COUNT  # needed after the grid


def get_max_points(study: Study, concurrent_point_count: int = 0) -> int:
    """The budget per output block: `max_points` if the study sets it, and otherwise the default.

    The default grows with `concurrent_point_count`, since points for idle ranks are chosen with less knowledge.
    """
    spec = study.spec.surrogate
    parameter_count = len(study.input_priors)
    budget = settings.BASE_BUDGET + settings.BUDGET_PER_PARAMETER * parameter_count
    budget += settings.BUDGET_PER_CONCURRENT_POINT * min(concurrent_point_count, get_max_concurrent_points(study))
    budget = min(budget, settings.MAX_DEFAULT_BUDGET)
    if spec.precision:
        node_count = limits.count_grid_points(parameter_count, spec.rule, spec.precision)
        if spec.refine:
            budget = max(budget, settings.BUDGET_TO_GRID_RATIO * node_count)
        else:
            budget = max(budget, node_count + 4 * RESERVED_POINT_COUNT)
    return spec.max_points or min(budget, limits.get_max_points(study.data.values.size))


def get_max_concurrent_points(study: Study) -> int:
    """Beyond this number, points that are chosen without each other's results add nothing but fitting time."""
    return max(settings.MIN_CONCURRENT_POINTS, settings.CONCURRENT_POINTS_PER_PARAMETER * len(study.input_priors))


def choose_grid_precision(study: Study) -> int:
    """`precision` if the study sets it, and otherwise the default. Raises InputError if the grid exceeds the budget."""
    spec = study.spec.surrogate
    budget = get_max_points(study)
    precision = max(spec.precision or choose_default_precision(study, budget), 1)
    node_count = limits.count_grid_points(len(study.input_priors), spec.rule, precision)
    if node_count > budget:
        raise InputError(
            f"surrogate.max_points: found {budget}, but the grid of precision {precision} alone has {node_count} "
            f"points. Set `max_points = {node_count + RESERVED_POINT_COUNT}` or more."
        )
    return precision


def choose_default_precision(study: Study, budget: int) -> int:
    """Refinement starts from a small grid, since runs near the posterior are worth more. A single grid is large."""
    spec = study.spec.surrogate
    parameter_count = len(study.input_priors)
    if not spec.refine:
        affordable_precision = limits.find_max_precision(parameter_count, spec.rule, budget - RESERVED_POINT_COUNT)
        return min(affordable_precision, settings.MAX_DEFAULT_PRECISION)
    if parameter_count == 1:
        max_precision = 4
    elif parameter_count < 7:
        max_precision = 2
    else:
        max_precision = 1
    max_node_count = budget // settings.BUDGET_TO_GRID_RATIO
    return min(limits.find_max_precision(parameter_count, spec.rule, max_node_count), max_precision)
