"""Error models: a protocol, a registry, and one implementation per file."""
