"""Execution of model runs: the scheduler that distributes them and the store that keeps them."""
