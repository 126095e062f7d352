"""Loops, branches and checks on traced arrays, for writing composite functions."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from numfuse.hlo.algebra import Index
from numfuse.hlo.primitives import ALL_FLAGS
from numfuse.ops.array import Tensor
from numfuse.ops.conversion import tensor
from numfuse.ops.python_numbers import static_int
from numfuse.ops.registry import xp
from numfuse.ops.sizes import at_most_value, require
from numfuse.ops.tracing import AlwaysRaises, builder
from numfuse.ops.values import ask, run_in_python_unless


def require_all(condition: Any, error: type[Exception] | None, message: str) -> None:
    """Raises unless every element is true. With no `error`, the Python function runs instead."""
    ok = tensor(condition)
    require((xp.all(ok) if ok.ndim else ok).read(), error, message)


def leave_empty_to_numpy(n: Index) -> None:
    """For functions that warn, or take a path of their own, when there are no elements."""
    require(at_most_value(1, n), None, "an array is empty")


@contextmanager
def without_warnings() -> Iterator[None]:
    """Drops the floating-point flags of the work inside, which gives its results by writing."""
    b = builder()
    try:
        with b.inside(b.errstate_block()) as body:
            yield
    except AlwaysRaises:
        # The checks inside are dropped with the block, and one may have come first.
        run_in_python_unless(b.constant(False), "the arguments are invalid")
        raise
    b.errstate(ALL_FLAGS, body, (), ())


def axis_in_shape(axis: Any, a: Tensor) -> int:
    """An axis that NumPy first looks up in `a.shape`, so that a bad one is a plain IndexError."""
    position: int = ask(range(a.ndim).__getitem__, static_int(axis))
    return position


def unwrapped(a: Tensor) -> Any:
    """A scalar in place of a 0-d array."""
    return a if a.ndim else a[()]
