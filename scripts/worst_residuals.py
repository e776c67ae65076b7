"""The ten measurements with the largest standardized residuals, read with `hpcuq.load_posterior`.

python scripts/worst_residuals.py bfbt.results
"""

import argparse
from pathlib import Path

import numpy as np

import hpcuq

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results_directory", type=Path)
arguments = parser.parse_args()

try:
    result = hpcuq.load_posterior(arguments.results_directory / "posterior.h5")
except hpcuq.InputError as error:
    parser.error(str(error))

residuals = {}  # (output, row) -> measured minus predicted, in error sd
for output, measured in result.observed_data.items():  # (row,); NaN where nothing was measured
    predictions = result.model_predictions[output]  # (draw, row)
    error_sd = result.error_sd[output]  # (row,)
    for row in np.flatnonzero(np.isfinite(measured)):
        residuals[output, row] = (measured[row] - np.nanmedian(predictions[:, row])) / error_sd[row]

for output, row in sorted(residuals, key=lambda cell: -abs(residuals[cell]))[:10]:
    print(f"{residuals[output, row]:+6.2f} sd  {output} in {result.row_experiments[row]} (data row {row + 1})")
