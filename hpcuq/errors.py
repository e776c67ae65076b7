"""The errors that a user sees as a message and an exit status, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches

EXIT_UNTRUSTWORTHY = 3
MAX_LISTED_NAMES = 30  # keeps a hint readable when a table has hundreds of columns


class HpcuqError(Exception):
    """The job cannot continue. The command line prints the message and exits with `exit_status`."""

    exit_status = 1


class InputError(HpcuqError, ValueError):
    """An invalid study, table or command line. The message gives the location, the value and a hint."""

    exit_status = 2


class RunsPendingError(HpcuqError):
    """The model is offline, and the requested runs must be imported before the job can continue."""

    exit_status = EXIT_UNTRUSTWORTHY


class JobStoppedError(HpcuqError):
    """The job stopped cleanly on a signal. The same command resumes it."""

    exit_status = 75  # EX_TEMPFAIL in sysexits.h


class UntrustworthyWarning(UserWarning):
    """The chains have not converged, or the surrogate failed its check."""


def suggest_name(name: str, known_names: Iterable[str]) -> str:
    """Return a hint for an unknown `name`: the most similar of `known_names`, or else a list of them."""
    names_by_key = {known_name.casefold(): known_name for known_name in known_names}
    similar_keys = get_close_matches(name.casefold(), names_by_key, n=1)
    if similar_keys:
        return f"Did you mean {names_by_key[similar_keys[0]]!r}?"
    return f"Choose from: {', '.join(list(names_by_key.values())[:MAX_LISTED_NAMES])}."
