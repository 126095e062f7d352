"""What earlier compilations of one function saw, which decides what is left to run time."""

from __future__ import annotations

from collections.abc import Hashable

# Bounds for a run-time int, narrowest first. Two ints within the first multiply without overflow.
_INT_BOUNDS = (2**30, 2**48, 2**63 - 1)
# Compilations remembered for telling whether two sizes have always been equal.
_MEMORY = 32


class History:
    """Keyed by path: a description of how a number is reached from the arguments and globals."""

    def __init__(self) -> None:
        self._first: dict[str, Hashable] = {}
        self._varied: set[str] = set()
        self._ranges: dict[str, tuple[int, int]] = {}
        self._sizes: list[dict[str, int]] = [{}]

    def begin(self) -> None:
        """Starts the record of another call."""
        self._sizes = [*self._sizes[-_MEMORY:], {}]

    def varies(self, path: str, value: Hashable) -> bool:
        """Records `value`, and says whether the path has ever held another."""
        if self._first.setdefault(path, value) != value:
            self._varied.add(path)
        return path in self._varied

    def int_bounds(self, path: str, value: int) -> tuple[int, int] | None:
        """Records an int. Gives generous bounds if it is to be a run-time value."""
        if abs(value) > _INT_BOUNDS[-1]:
            return None
        low, high = self._ranges.get(path, (value, value))
        low, high = self._ranges[path] = min(low, value), max(high, value)
        if low == high:
            return None
        bound = next(bound for bound in _INT_BOUNDS if max(high, -low) <= bound)
        return (0 if low >= 0 else -bound), bound

    def size_varies(self, path: str, size: int) -> bool:
        self._sizes[-1][path] = size
        return self.varies(path, size)

    def always_equal(self, a: str, b: str) -> bool:
        """Whether two sizes that were both just recorded have been equal in every call."""
        return all(call[a] == call[b] for call in self._sizes if a in call and b in call)
