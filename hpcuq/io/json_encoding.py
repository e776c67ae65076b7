"""JSON for values that may contain NumPy types."""

import json
from typing import Any


def encode_json(value: Any) -> str:
    """Arrays and NumPy scalars become lists and numbers; any other non-JSON value, such as a path, becomes text."""
    return json.dumps(value, default=_convert_value)


def _convert_value(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
