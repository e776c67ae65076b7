"""Runs made outside hpcuq: the requests of an offline job, and the import of their results."""
