"""What the frontend and the ops share: the builder at work, traced values, and refusals."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, ClassVar

from numfuse.hlo.builder import Builder
from numfuse.hlo.ir import Value

_current: ContextVar[Builder] = ContextVar("numfuse_builder")


def builder() -> Builder:
    """The builder of the function being compiled."""
    return _current.get()


@contextmanager
def building(b: Builder) -> Iterator[Builder]:
    token = _current.set(b)
    try:
        yield b
    finally:
        _current.reset(token)


def is_in_loop() -> bool:
    block = builder().current
    while block.parent and not block.params:
        block = block.parent
    return block.parent is not None


class Unsupported(Exception):
    """This cannot be compiled. The message names the cause and, if there is one, the way out."""


class AlwaysRaises(Exception):
    """The user's code raises `error` whenever it gets here. That is compiled as a check."""

    def __init__(self, error: BaseException) -> None:
        super().__init__(error)
        self.error = error


@dataclass(frozen=True)
class Either:
    """A result whose type depends on the values: `usual()` if `condition` holds, else `other()`.

    If the code after it does not compile for both, the other case is left to Python, for `reason`.
    """

    condition: Value
    usual: Callable[[], Any]
    other: Callable[[], Any]
    reason: str


class Traced:
    """Stands for a Python object whose contents are known only at run time.

    Subclasses implement the operators and methods of that object, and emit HLO as they go.
    """

    @property
    def python_type(self) -> type:
        """The type of the object that this stands for."""
        raise NotImplementedError

    def truth(self) -> Value:
        """`bool(self)`, as a scalar."""
        raise NotImplementedError

    def _held(self) -> tuple[Any, ...]:
        """The traced values inside it, without which it means nothing."""
        return ()

    def __bool__(self) -> bool:
        raise Unsupported(f"this {self.python_type.__name__} must be known when compiling")


class TracedNumber(Traced):
    """A Python `bool`, `int`, `float` or `complex`; `value` is a scalar of the default dtype."""

    kind: ClassVar[type]
    value: Value

    @property
    def python_type(self) -> type:
        return self.kind
