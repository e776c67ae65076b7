"""Active learning: choose the points at which to run the model, fit the surrogate to them, and check its accuracy."""
