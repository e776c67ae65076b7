"""Surrogates of the model: sparse-grid polynomials, Gaussian processes, and the compiled kernel that evaluates both."""
