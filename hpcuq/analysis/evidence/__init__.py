"""The model evidence Z = ∫ prior · likelihood, by bridge sampling between the posterior and the warm-up's mixture."""
