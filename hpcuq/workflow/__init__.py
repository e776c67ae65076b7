"""One module per command, and the session that they share. This layer composes the others and has no numerics."""
