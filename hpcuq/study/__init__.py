"""The validated study: its schema, priors, conditions, observations and noise model."""
