"""A mapping of arrays that are loaded on access."""

from collections.abc import Callable, Iterator, Mapping

import numpy as np


class LazyArrays(Mapping[str, np.ndarray]):
    """Calls `load_array(name)` on every access and caches nothing, so that only one array need be in memory."""

    def __init__(self, names: list[str], load_array: Callable[[str], np.ndarray]) -> None:
        self._names = names
        self._load_array = load_array

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self._names:
            raise KeyError(name)
        return self._load_array(name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)
