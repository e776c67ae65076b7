"""Markov chain Monte Carlo, and the sequential Monte Carlo warm-up that precedes it."""
