"""A figure of your own: the joint draws of two variables.

python scripts/plot_pair.py bfbt.results P1008 P1012 pair.pdf
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt

import hpcuq

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("results_directory", type=Path)
parser.add_argument("variables", nargs=2)
parser.add_argument("figure_path", type=Path)
arguments = parser.parse_args()

try:
    draws = hpcuq.load_posterior(arguments.results_directory / "posterior.h5").posterior  # name -> (chain, draw)
except hpcuq.InputError as error:
    parser.error(str(error))
if not set(arguments.variables) <= set(draws):
    parser.error(f"Choose variables from: {', '.join(draws)}.")

x_name, y_name = arguments.variables
plt.rcParams["text.parse_math"] = False  # a `$` in a name is literal
figure, axes = plt.subplots(figsize=(4.5, 3.5), layout="constrained")
histogram = axes.hexbin(draws[x_name].ravel(), draws[y_name].ravel(), gridsize=40, mincnt=1, cmap="cividis")
axes.set(xlabel=x_name, ylabel=y_name)
figure.colorbar(histogram, label="draws")
figure.savefig(arguments.figure_path, dpi=200)
