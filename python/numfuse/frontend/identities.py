"""Tells at run time whether two arrays or containers that have crossed regions are one object.

A view and a container cross a region by value, and are new objects on the other side. That shows
only if one comes back to the caller under two names. Then the function is traced again, and each
carries a token: a hash of the place that made it, and of the trips of the loops around that place.
"""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator, Sequence

from numfuse.frontend.values import Mutable
from numfuse.hlo.aliasing import Aliasing, root
from numfuse.hlo.ir import Value
from numfuse.ops.array import Array
from numfuse.ops.tracing import builder

_MIXER = 0x5851F42D4C957F2D  # Knuth's multiplier for 64 bits. No small multiple of it is near zero.


class Identities:
    """Unless they `are_tracked`, no form has a slot for a token. No token is zero."""

    def __init__(self, are_tracked: bool = False) -> None:
        self.are_tracked = are_tracked
        self.repeats_a_container = False  # Whether a list in memory may hold one several times.
        self._numbers: dict[int, int] = {}  # By serial, which differs from process to process.
        self._loops: list[tuple[int, Value]] = []

    @contextlib.contextmanager
    def inside_loop(self, time: int, trip: Value) -> Iterator[None]:
        self._loops.append((time, trip))
        try:
            yield
        finally:
            self._loops.pop()

    def token_of(self, obj: Array | Mutable) -> Value:
        if obj.token is not None:
            return obj.token
        b = builder()
        token = b.index(self._numbers.setdefault(obj.serial, len(self._numbers) + 1))
        for time, trip in self._loops:
            if time < obj.serial:
                token = b.elementwise("multiply", token, b.index(_MIXER))
                token = b.elementwise("add", token, trip)
        return token


def may_be_one_view(arrays: Sequence[Array], aliasing: Aliasing) -> bool:
    """Whether two of these may be one view. The dispatcher itself knows a whole array again."""
    views = [x for x in arrays if _may_be_view(x.ref, aliasing)]
    crossed = [x for x in views if aliasing.arrivals(x.ref)]
    return any(
        are_alike(x, y) and x is not y and aliasing.may_alias(x.ref, y.ref)
        for x, y in itertools.product(crossed, views)
    )


def are_alike(x: Array, y: Array) -> bool:
    return (x.dtype, x.ndim, x.writable) == (y.dtype, y.ndim, y.writable)


def _may_be_view(ref: Value, aliasing: Aliasing) -> bool:
    found = [ref]
    for each in found:
        if root(each) is not each or each.opcode == "reinterpret":
            return True
        found += (x for x in aliasing.arrivals(each) if x not in found)
    return False
