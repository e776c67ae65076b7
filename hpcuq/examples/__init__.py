"""Bundled studies, one directory each. Their models, decks and data are hashed into run ids: an edit orphans runs."""
