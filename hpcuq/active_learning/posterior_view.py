"""A pilot sample as one block sees it: in the standard coordinates of its own parameters."""

import numpy as np

from hpcuq.active_learning import settings
from hpcuq.active_learning.error_bound import compute_oversampling
from hpcuq.active_learning.fitting import BlockFit
from hpcuq.sampling.pilot_sample import PilotSample


class PosteriorView:
    """Each array of draws is `(n, parameters)`, in random order. `columns` are the block's among the variables."""

    def __init__(self, fit: BlockFit, pilot: PilotSample, columns: np.ndarray) -> None:
        self._basis = fit.task.basis
        self._pilot = pilot
        self._columns = columns
        self.draws = self._basis.to_standard(pilot.posterior[:, columns])
        self.all_stages = self._basis.to_standard(pilot.all_stages[:, columns])

        # The tails get the weight that they have in the check.
        probabilities = compute_oversampling(self.draws).cumsum()
        positions = (np.arange(settings.CANDIDATE_COUNT) + 0.5) / settings.CANDIDATE_COUNT * probabilities[-1]
        self.tail_weighted_draws = self.draws[np.searchsorted(probabilities, positions)]

        chi_squares = fit.predict_chi_squares(self.draws[: settings.CHI_SQUARE_DRAW_COUNT])
        self.median_chi_square = float(np.median(chi_squares))
        self.chi_square_level = float(np.quantile(chi_squares, settings.CHI_SQUARE_LEVEL_QUANTILE))
        self.max_chi_square = float(chi_squares.max())

    def get_tempered_draws(self, max_inverse_temperature: float) -> np.ndarray:
        return self._basis.to_standard(self._pilot.get_tempered_draws(max_inverse_temperature)[:, self._columns])
