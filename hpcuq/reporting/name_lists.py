"""Lists of names within messages."""

MAX_LISTED_NAMES = 12  # keeps a message to about two lines


def format_names(names: list[str]) -> str:
    """Join `names` with commas, abbreviating a long list."""
    text = ", ".join(names[:MAX_LISTED_NAMES])
    return f"{text} and more" if len(names) > MAX_LISTED_NAMES else text
