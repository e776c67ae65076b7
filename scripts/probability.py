"""The posterior probability that a variable exceeds a threshold, with h5py and NumPy alone.

python scripts/probability.py bfbt.results P1028 1.0
"""

import argparse
import json
from pathlib import Path

import h5py

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results_directory", type=Path)
parser.add_argument("variable")
parser.add_argument("threshold", type=float)
arguments = parser.parse_args()

path = arguments.results_directory / "posterior.h5"
if not path.is_file():
    parser.error(f"{path} does not exist. Give a results directory.")
with h5py.File(path, "r", locking=False) as file:
    findings = json.loads(file.attrs["findings"])
    if arguments.variable not in findings["summary"]:
        parser.error(f"Choose a variable from: {', '.join(findings['summary'])}.")
    draws = file["posterior"][arguments.variable][()]  # (chain, draw)

# The chains are independent, so the variance between their estimates gives the Monte Carlo standard error.
chain_probabilities = (draws > arguments.threshold).mean(axis=1)
standard_error = chain_probabilities.std(ddof=1) / len(chain_probabilities) ** 0.5
print(f"P({arguments.variable} > {arguments.threshold:g}) = {chain_probabilities.mean():.4f} +- {standard_error:.4f}")
if not findings["trustworthy"]:
    print("The posterior is not trustworthy:", *findings["verdict"])
