"""Lists of callbacks that users add to and take from."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Generic, TypeVar

T = TypeVar("T")


class Handle:
    """Undoes a registration: by `remove()`, by being called, or at the end of a `with` block."""

    def __init__(self, undo: Callable[[], object]) -> None:
        self._undo = undo

    def remove(self) -> None:
        self._undo()

    __call__ = remove

    def __enter__(self) -> Handle:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()


class Hooks(Generic[T]):
    """Items in the order of their arrival. Any thread may change them while another iterates."""

    def __init__(self) -> None:
        self._items: dict[object, T] = {}

    def add(self, item: T) -> Handle:
        token = object()
        self._items[token] = item
        return Handle(lambda: self._items.pop(token, None))

    def __iter__(self) -> Iterator[T]:
        return iter(self._items.copy().values())

    def __bool__(self) -> bool:
        return bool(self._items)
