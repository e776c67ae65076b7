"""Numerical analysis of draws and runs: convergence, prediction, sensitivity, distribution fits and limits."""
