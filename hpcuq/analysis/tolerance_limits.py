"""Distribution-free tolerance limits from order statistics (Wilks 1941)."""

from bisect import bisect_left
from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True)
class ToleranceSpecification:
    """With probability `confidence`, the limits enclose at least the fraction `coverage` of the distribution.

    A limit of *order* k is the k-th most extreme result.
    """

    coverage: float = 0.95
    confidence: float = 0.95
    side: str = "upper"  # or "lower", or "both"

    def compute_confidence(self, run_count: int, order: int) -> float:
        """Return P(Binomial(run_count, 1 - coverage) ≥ m), where m is `order` times the number of sides."""
        excluded_count = 2 * order if self.side == "both" else order
        if run_count < excluded_count:
            return 0.0
        return float(special.betainc(excluded_count, run_count - excluded_count + 1, 1 - self.coverage))

    def compute_min_run_count(self, order: int = 1) -> int:
        """Return the smallest number of runs for which a limit of this order reaches the confidence."""
        insufficient_count = 0
        sufficient_count = 1
        while self.compute_confidence(sufficient_count, order) < self.confidence:
            insufficient_count = sufficient_count
            sufficient_count *= 2
        return bisect_left(
            range(sufficient_count),
            self.confidence,
            lo=insufficient_count,
            key=lambda run_count: self.compute_confidence(run_count, order),
        )

    def compute_max_order(self, run_count: int) -> int:
        """Return the highest order, and so the tightest limit, that `run_count` runs allow; 0 if they allow none."""
        orders = range(1, run_count + 1)
        return bisect_left(orders, True, key=lambda order: self.compute_confidence(run_count, order) < self.confidence)

    def compute_limits(self, results: np.ndarray, order: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the lower and upper limits of `(runs, ...)` results; infinite on a side that is not requested.

        A failed run (NaN) counts as the worst result on each side, so `order` failures make a limit infinite.
        """
        is_failed = ~np.isfinite(results)
        lower = np.sort(np.where(is_failed | (self.side == "upper"), -np.inf, results), axis=0)[order - 1]
        upper = np.sort(np.where(is_failed | (self.side == "lower"), np.inf, results), axis=0)[-order]
        return lower, upper
