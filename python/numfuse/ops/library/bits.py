"""Bits packed into bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from numfuse.ops import layout
from numfuse.ops.array import new_array
from numfuse.ops.conversion import asarray
from numfuse.ops.library.control import leave_empty_to_numpy
from numfuse.ops.python_numbers import to_index
from numfuse.ops.registry import implements, xp
from numfuse.ops.tracing import builder
from numfuse.ops.values import ask

# Multiplying by one of these gathers the bytes of a word, each 0 or 1, into its top byte.
_BIG_FIRST, _LITTLE_FIRST = np.uint64(0x8040201008040201), np.uint64(0x0102040810204080)


def _lines(function: Any, obj: Any, axis: Any, bitorder: str) -> tuple[Any, Any]:
    """The array with its axis last, and whether the most significant bit comes first."""
    a = asarray(obj)
    ask(function, np.zeros(1, a.dtype), bitorder=bitorder)
    leave_empty_to_numpy(to_index(a.size))
    lines = a.reshape(-1) if axis is None or not a.ndim else xp.moveaxis(a, axis, -1)
    return lines, bitorder.startswith("b")


def _restored(lines: Any, obj: Any, axis: Any) -> Any:
    if axis is None:
        return lines
    a, moved = asarray(obj), xp.moveaxis(lines, -1, axis)
    return new_array(moved.read(), layout.named_order("A", moved.ndim, a.ref))


@implements(np.packbits)
def packbits(a: Any, /, axis: Any = None, bitorder: str = "big") -> Any:
    lines, is_big = _lines(np.packbits, a, axis, bitorder)
    *outer, count = lines.shape
    bits = xp.empty((*outer, (count + 7) // 8 * 8), np.uint8)
    bits[..., :count], bits[..., count:] = lines.astype(bool), 0
    words = bits.view(np.uint64) * (_BIG_FIRST if is_big else _LITTLE_FIRST)
    return _restored((words >> 56).astype(np.uint8), a, axis)


@implements(np.unpackbits)
def unpackbits(a: Any, /, axis: Any = None, *, bitorder: str = "big") -> Any:
    lines, is_big = _lines(np.unpackbits, a, axis, bitorder)
    octets = np.arange(256, dtype=np.uint8)
    table = np.unpackbits(octets, bitorder="big" if is_big else "little").view(np.uint64)
    bits = xp.empty((*lines.shape[:-1], lines.shape[-1] * 8), np.uint8)
    bits.view(np.uint64)[...] = new_array(builder().constant(table))[lines]
    return _restored(bits, a, axis)
