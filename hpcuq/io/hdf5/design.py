"""`plan.h5`, which holds the `DesignState`. Every key here is part of the file format."""

from pathlib import Path

from hpcuq.io.hdf5.files import Tree, create_hdf5, open_hdf5, read_tree, write_tree
from hpcuq.io.hdf5.migrations import migrate_design
from hpcuq.records.design import BlockState, CheckDesign, DesignState, ErrorEstimate, FitState


def write_design(path: Path, design: DesignState) -> None:
    tree = {
        "design": design.design_digest,
        "target": design.target_digest,
        "degrees": design.degrees,
        "points": design.points,
        "roles": design.roles,
        "owners": design.block_indices,
        "groups": design.group_indices,
        "box": design.box,
        "rounding": design.rounding,
        "solver_noise": design.solver_noise_sds,
        "concurrent_points": design.concurrent_point_count,
        "stalled_budget": design.stalled_budget,
        "pieces": {str(index): _serialize_block(block) for index, block in enumerate(design.blocks)},
        "variables": design.variable_names,
        "precision": design.precision,
        "moments": design.moments,
        "noise": [design.noise_values],  # in a list, so that it is one JSON attribute and not a group
        "unexplored": design.has_unexplored_regions,
        "inherited": design.inherited_point_count,
        "history": design.history,
    }
    with create_hdf5(path) as file:
        write_tree(file, {"plan": tree})


def read_design(path: Path) -> DesignState:
    with open_hdf5(path) as file:
        tree = migrate_design(read_tree(file["plan"]), file.attrs["format_version"])
        return DesignState(
            design_digest=tree["design"],
            target_digest=tree["target"],
            degrees=tree["degrees"],
            points=tree["points"],
            roles=tree["roles"],
            block_indices=tree["owners"],
            group_indices=tree["groups"],
            box=tree["box"],
            rounding=tree["rounding"],
            solver_noise_sds=tree["solver_noise"],
            concurrent_point_count=tree.get("concurrent_points", 0),
            stalled_budget=tree["stalled_budget"],
            blocks=[_deserialize_block(tree["pieces"][str(index)]) for index in range(len(tree["pieces"]))],
            variable_names=tree["variables"],
            precision=tree["precision"],
            moments=tree["moments"],
            noise_values=tree["noise"][0],
            has_unexplored_regions=tree["unexplored"],
            inherited_point_count=tree["inherited"],
            history=tree["history"],
        )


def _serialize_block(block: BlockState) -> Tree:
    return {
        "fit": serialize_fit_state(block.fit) if block.fit else {},
        "level": block.chi_square_level,
        "check_count": block.check_count,
        "check": _serialize_check(block.check) if block.check else {},
    }


def _deserialize_block(tree: Tree) -> BlockState:
    return BlockState(
        fit=_deserialize_fit_state(tree["fit"]) if tree["fit"] else None,
        chi_square_level=tree["level"],
        check_count=tree["check_count"],
        check=_deserialize_check(tree["check"]) if tree["check"] else None,
    )


def serialize_fit_state(state: FitState) -> Tree:
    return {
        "rows": state.point_indices,
        "hyperparameters": state.hyperparameters,
        "noise_variance": state.noise_variance,
        "restart_point_count": state.restart_point_count,
        "step_heights": state.step_heights,
        "step_log_odds": state.step_log_odds,
        "outliers": state.is_outlier,
    }


def _deserialize_fit_state(tree: Tree) -> FitState:
    return FitState(
        point_indices=tree["rows"],
        hyperparameters=tree["hyperparameters"],
        noise_variance=tree["noise_variance"],
        restart_point_count=tree["restart_point_count"],
        step_heights=tree["step_heights"],
        step_log_odds=tree["step_log_odds"],
        is_outlier=tree["outliers"],
    )


def _serialize_check(check: CheckDesign) -> Tree:
    estimate = check.error_estimate
    return {
        "origin": check.fit_digest,
        "number": check.number,
        "rows": check.point_indices,
        "columns": check.variable_indices,
        "variables": check.variables,
        "weights": check.weights,
        "score_norm": check.score_norm,
        "mean": check.mean,
        "covariance": check.covariance,
        "shared": check.shared_scores,
        "shared_variances": check.shared_score_variances,
        "errors": [estimate.steps, estimate.failures, estimate.noise, estimate.noise_bias],
        "level": check.chi_square_level,
    }


def _deserialize_check(tree: Tree) -> CheckDesign:
    steps, failures, noise, noise_bias = tree["errors"]
    return CheckDesign(
        fit_digest=tree["origin"],
        number=tree["number"],
        point_indices=tree["rows"],
        variable_indices=tree["columns"],
        variables=tree["variables"],
        weights=tree["weights"],
        score_norm=tree["score_norm"],
        mean=tree["mean"],
        covariance=tree["covariance"],
        shared_scores=tree["shared"],
        shared_score_variances=tree["shared_variances"],
        error_estimate=ErrorEstimate(steps=steps, failures=failures, noise=noise, noise_bias=noise_bias),
        chi_square_level=tree["level"],
    )
