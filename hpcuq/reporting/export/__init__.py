"""Exports of the posterior for other tools."""
