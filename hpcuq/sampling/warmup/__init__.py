"""The warm-up of `auto`, which moves particles from the prior to the posterior and fits the proposal to them."""
