"""Models that are Python functions: loading, fingerprinting and calling them."""
