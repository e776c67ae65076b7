"""The study's `[sampler]` section with its defaults, and the rules for the length and thinning of the chains."""

from math import ceil

import numpy as np

from hpcuq.probability.posterior import TargetDistribution
from hpcuq.sampling import settings
from hpcuq.study.limits import get_max_draws
from hpcuq.study.settings import DEFAULT_CHAIN_COUNT


class SamplerSettings:
    """Step counts are per chain and include the burn-in. An `efficiency` is the warm-up's estimate of ESS per step."""

    def __init__(self, target: TargetDistribution, is_direct: bool) -> None:
        spec = target.study.spec.sampler
        self._spec = spec
        self._target = target
        self._is_direct = is_direct
        self.seed = target.study.spec.seed
        self.algorithm = spec.algorithm
        self.fixed_step_count = spec.steps  # None: run until the diagnostics pass
        self.chain_count = spec.chains or DEFAULT_CHAIN_COUNT
        self.target_ess = spec.ess or settings.DEFAULT_TARGET_ESS
        self.burn_in_steps = spec.burn_in_steps
        self.can_extend_burn_in = spec.burn_in is None
        is_expensive = is_direct or target.is_hierarchical
        self.block_steps = settings.EXPENSIVE_BLOCK_STEPS if is_expensive else settings.BLOCK_STEPS

    def build_checkpoint_key(self, model_digest: str) -> dict[str, int | str]:
        """Collect what the draws depend on. A larger `steps` or `ess` only extends them, so neither is included.

        The keys are part of the file format, and are shown to the user when their values change.
        """
        return {
            "seed": self.seed,
            "algorithm": self.algorithm,
            "chains": self.chain_count,
            "burn_in": self.burn_in_steps,
            "proposal_sd": repr(self._spec.proposal_sd),
            "priors, data or noise": self._target.digest,
            "model or surrogate": model_digest,
        }

    def compute_initial_sds(self) -> np.ndarray:
        """Compute the `(variables,)` sds of a random walk's first steps: `proposal_sd`, or a part of the prior's."""
        target = self._target
        specified = self._spec.proposal_sd
        sds = np.array([prior.sd * settings.INITIAL_SD_FRACTION for prior in target.priors])
        for index, name in enumerate(target.variable_names):
            specified_sd = specified.get(name) if isinstance(specified, dict) else specified
            sds[index] = specified_sd or sds[index]
        error_sds = np.full(len(target.study.error_priors), settings.INITIAL_SD_FRACTION)
        return np.append(sds, np.tile(np.append(sds[target.spread_indices], error_sds), len(target.block_cells)))

    def choose_thinning(self, efficiency: float) -> int:
        """Choose the steps per kept draw. Draws are thinned automatically only if neither `thin` nor `steps` is set."""
        if self._spec.thin or self.fixed_step_count:
            return self._spec.thin or 1
        ess_per_draw = settings.AUTO_ESS_PER_DRAW if self.algorithm == "auto" else settings.RANDOM_WALK_ESS_PER_DRAW
        return int(np.clip(ess_per_draw / self._estimate_efficiency(efficiency), 1, settings.MAX_THINNING))

    def compute_max_steps(self, thinning: int) -> int:
        """Compute the limit that applies if `steps` is not set."""
        if self._is_direct:
            max_steps = settings.MAX_DIRECT_STEPS
        elif self._target.is_hierarchical:
            max_steps = settings.MAX_HIERARCHICAL_STEPS
        else:
            max_steps = settings.MAX_STEPS
        max_steps *= max(1, self.target_ess // settings.DEFAULT_TARGET_ESS)
        max_draws = get_max_draws(len(self._target.variable_names)) // self.chain_count
        return self._round_up_to_block(self.burn_in_steps + min(max_steps, max_draws * thinning))

    def plan_initial_steps(self, efficiency: float) -> int:
        """Estimate the steps that reach the target ESS."""
        thinning = self.choose_thinning(efficiency)
        has_long_adaptation = self.algorithm != "auto" and not self._is_direct
        min_chain_ess = settings.MIN_ADAPTIVE_CHAIN_ESS if has_long_adaptation else settings.MIN_CHAIN_ESS
        chain_ess = max(self.target_ess / self.chain_count, min_chain_ess)
        kept_steps = chain_ess / min(self._estimate_efficiency(efficiency), 1 / thinning)
        return min(self._round_up_to_block(self.burn_in_steps + kept_steps), self.compute_max_steps(thinning))

    def plan_extended_steps(self, step_count: int, shortfall: float, thinning: int) -> int:
        """Estimate the steps for chains that, after `step_count` steps, are too short by the factor `shortfall`."""
        factor = float(np.clip(settings.EXTENSION_MARGIN * shortfall, *settings.EXTENSION_FACTOR_RANGE))
        return min(self._round_up_to_block(step_count * factor), self.compute_max_steps(thinning))

    def _estimate_efficiency(self, warmup_efficiency: float) -> float:
        if self.algorithm == "auto":
            return max(warmup_efficiency, settings.MIN_EFFICIENCY)
        return settings.RANDOM_WALK_EFFICIENCY / self._target.variable_count

    def _round_up_to_block(self, step_count: float) -> int:
        return ceil(step_count / self.block_steps) * self.block_steps
