"""The outcome of a call, which is a value or an exception, and its serialization between ranks."""

import pickle
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple

from hpcuq.errors import HpcuqError

type SerializedOutcome = tuple[bytes, str]  # the pickle (empty if pickling failed), and the traceback as text


class Outcome(NamedTuple):
    value: Any
    error: BaseException | None

    def get_value(self) -> Any:
        """Return the call's value, or raise its exception."""
        if self.error is not None:
            raise self.error
        return self.value


def capture_outcome(function: Callable[..., Any], *arguments: Any) -> Outcome:
    """Call `function(*arguments)`, capturing any exception, `SystemExit` included."""
    try:
        return Outcome(function(*arguments), None)
    except BaseException as error:
        return Outcome(None, error)


def serialize_object(value: Any) -> bytes:
    """Pickle `value` with cloudpickle, which also handles closures and functions defined in a notebook."""
    import cloudpickle

    return bytes(cloudpickle.dumps(value))


def serialize_outcome(outcome: Outcome) -> SerializedOutcome:
    """The traceback is sent as text, because pickling drops tracebacks and fails for some exceptions."""
    payload, pickling_error = capture_outcome(serialize_object, tuple(outcome))
    error = outcome.error or pickling_error
    traceback_text = "".join(traceback.format_exception(error)) if error else ""
    return payload or b"", traceback_text


def deserialize_outcome(message: SerializedOutcome) -> Outcome:
    """Restore another rank's outcome. An unexpected exception gets the remote traceback as a note."""
    payload, traceback_text = message
    fields, unpickling_error = capture_outcome(pickle.loads, payload)
    if unpickling_error:
        return Outcome(None, HpcuqError(f"Another rank failed:\n{traceback_text or unpickling_error}"))
    outcome = Outcome(*fields)
    if outcome.error is not None and not isinstance(outcome.error, HpcuqError):
        outcome.error.add_note(f"On another rank:\n{traceback_text}")
    return outcome
