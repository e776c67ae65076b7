"""Priors, likelihoods and the posterior density that the samplers evaluate."""
