"""Content digests, which decide whether stored runs, surrogates and chains still apply.

The encoding is part of the file format. Run ids derive from it, so any change would orphan every stored run.
"""

import hashlib
import json
from typing import Any, Protocol, runtime_checkable

import numpy as np

DIGEST_LENGTH = 20  # hexadecimal digits: 80 bits


@runtime_checkable
class Digestible(Protocol):
    def to_digest_fields(self) -> dict[str, Any]:
        """The object's content. The keys and their order are hashed, so they must be literals that never change."""


def compute_digest(*parts: Any) -> str:
    """Hash JSON values, arrays, NumPy scalars and `Digestible` objects, nested in any way.

    The order of dictionary keys is significant. An array contributes its shape and bytes, but not its dtype.
    """
    text = json.dumps(parts, default=_convert_part)
    return hashlib.sha256(text.encode()).hexdigest()[:DIGEST_LENGTH]


def _convert_part(part: Any) -> Any:
    if isinstance(part, np.ndarray):
        return [part.shape, hashlib.sha256(part.tobytes()).hexdigest()]
    if isinstance(part, np.generic):
        return part.item()
    if isinstance(part, Digestible):
        return part.to_digest_fields()
    raise TypeError(f"Cannot compute the digest of a {type(part).__name__}: it has no to_digest_fields() method.")
