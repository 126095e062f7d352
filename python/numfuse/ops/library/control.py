"""Loops, branches and checks on traced arrays, for writing composite functions."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from numfuse.hlo.algebra import Index
from numfuse.hlo.ir import DType, Value
from numfuse.hlo.primitives import FLAGS
from numfuse.ops.array import Array, Tensor, allocate
from numfuse.ops.conversion import tensor
from numfuse.ops.rearranging import fixing, picked
from numfuse.ops.registry import xp
from numfuse.ops.scans import for_each
from numfuse.ops.sizes import at_most_value, require
from numfuse.ops.tracing import AlwaysRaises, builder
from numfuse.ops.values import run_in_python_unless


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
    b.errstate(sum(FLAGS.values()), body, (), ())


def mapped(function: Callable[[Value], Value], x: Value, dtype: DType) -> Array:
    """A new array in C order, with `function`, which may hold loops, of each element of `x`."""
    result = allocate(dtype, x.shape)

    def one(place: dict[int, Index]) -> None:
        result.viewed(*fixing(x.shape, place)).write(function(picked(x, place)))

    for_each(x.shape, range(len(x.shape)), one)
    return result


def along(a: Tensor, axis: int, key: Any) -> Any:
    """`a` subscripted with `key` on one axis."""
    return a[(*[slice(None)] * axis, key)]


def unwrapped(a: Tensor) -> Any:
    """A scalar in place of a 0-d array."""
    return a if a.ndim else a[()]
