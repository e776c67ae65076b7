"""Metropolis-Hastings proposals: a protocol, a registry, and one implementation per file."""
